package manifest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/manifest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError also checks that the tests' credential is not in the message.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func parse(t *testing.T, dir, format string, args ...any) *manifest.Manifest {
	t.Helper()
	m, err := manifest.Parse(fmt.Appendf(nil, format, args...), dir)
	check(t, err)
	return m
}

// folder makes files, and links for content that starts with "-> ".
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, link := strings.CutPrefix(content, "-> "); link {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o644))
			check(t, os.Chmod(path, 0o644))
		}
	}
	return dir
}

var withPaths = manifest.Options{Access: manifest.Access{Paths: true}}

// fetch returns the stream of a manifest, and checks that nothing stays in the staging area.
func fetch(t *testing.T, m *manifest.Manifest, options manifest.Options) ([]byte, error) {
	t.Helper()
	options.StagingDir = t.TempDir()
	defer func() {
		if left := must(os.ReadDir(options.StagingDir)); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}()
	tree, err := m.Fetch(t.Context(), options)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	var stream bytes.Buffer
	check(t, tree.Write(t.Context(), &stream))
	return stream.Bytes(), nil
}

func fetchError(t *testing.T, m *manifest.Manifest, options manifest.Options) error {
	t.Helper()
	_, err := fetch(t, m, options)
	return err
}

// wantTree compares what a manifest gives with lines such as "a/ 755", "a/b 644 text" and "c -> a".
func wantTree(t *testing.T, m *manifest.Manifest, options manifest.Options, want ...string) {
	t.Helper()
	stream, err := fetch(t, m, options)
	check(t, err)
	var got []string
	for r := fstree.NewReader(bytes.NewReader(stream), fstree.Limits{}); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		switch check(t, err); e.Kind {
		case fstree.Dir:
			got = append(got, fmt.Sprintf("%s/ %o", e.Path, e.Mode))
		case fstree.Symlink:
			got = append(got, e.Path+" -> "+e.Target)
		default:
			got = append(got, fmt.Sprintf("%s %o %s", e.Path, e.Mode, must(io.ReadAll(r))))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// unpack makes a workspace as the guest would.
func unpack(t *testing.T, m *manifest.Manifest, options manifest.Options) string {
	t.Helper()
	stream, err := fetch(t, m, options)
	check(t, err)
	dir := t.TempDir()
	check(t, fstree.Unpack(t.Context(), bytes.NewReader(stream), dir, fstree.UnpackOptions{}))
	return dir
}

func setupKey(t *testing.T, m *manifest.Manifest, options manifest.Options) string {
	t.Helper()
	tree, err := m.Fetch(t.Context(), options)
	check(t, err)
	defer tree.Close()
	return append(m.Setup(), manifest.Setup{})[0].Key(tree, must(m.Environment(options.Access)), m.Ephemeral()...)
}

func lookup(values map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := values[name]
		return value, ok
	}
}
