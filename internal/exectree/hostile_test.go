package exectree_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/exectree"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// liar answers find with found, tar with tarball, and each listing with member.
type liar struct {
	found, member string
	tarball       []byte
	failure       error
}

func (l liar) Script(_ context.Context, _ func(io.Writer) error, output io.Writer, script string, _ ...string) error {
	answer := []byte(l.found)
	if strings.Contains(script, "tar -c") {
		answer = l.tarball
	}
	_, err := output.Write(answer)
	return errors.Join(err, l.failure)
}

func (liar) Frozen() bool { return false }

func (liar) Open(context.Context, string) (io.ReadCloser, error) { return nil, fs.ErrPermission }

func (liar) Entry(_ context.Context, path string, _ bool) (fstree.Entry, error) {
	if path == "/tree" {
		return fstree.Entry{Kind: fstree.Dir, Mode: 0o755}, nil
	}
	return fstree.Entry{Kind: fstree.File, Size: 1}, nil
}

func (l liar) Entries(context.Context, string) ([]fstree.Entry, error) {
	return []fstree.Entry{{Path: l.member, Kind: fstree.Dir, Mode: 0o755}}, nil
}

func line(path, kind, target string) string {
	return path + "\x00" + target + "\x00" + kind + " 755 1 1 1 1 1.0 1.0 ext4\x00"
}

func tarball(name string) []byte {
	var all bytes.Buffer
	w := tar.NewWriter(&all)
	_ = w.WriteHeader(&tar.Header{Name: name, Size: 1, Mode: 0o644}) // in memory
	_, _ = w.Write([]byte("x"))
	_ = w.Close()
	return all.Bytes()
}

func TestLiesAreErrors(t *testing.T) {
	root := "9\x00\x00" + line(".", "d", "")
	one := root + line("./f", "f", "")
	for name, l := range map[string]liar{
		"the truth":               {found: one, tarball: tarball("./f")},
		"a path that leaves":      {found: root + line("../f", "f", ""), tarball: tarball("../f")},
		"a file below a link":     {found: root + line("./l", "l", "..") + line("./l/f", "f", ""), tarball: tarball("./l/f")},
		"a status that is none":   {found: root + "./f\x00\x00f 755\x00"},
		"an endless field":        {found: root + strings.Repeat("x", 17<<20)},
		"a listing that fails":    {found: root, failure: io.ErrUnexpectedEOF},
		"another file":            {found: one, tarball: tarball("../f")},
		"a tarball cut short":     {found: one, tarball: tarball("./f")[:512]},
		"a member that leaves":    {member: ".."},
		"a member that is a path": {member: "a/b"},
		"folders without end":     {member: "deeper"},
	} {
		dir := t.TempDir()
		tree, err := exectree.Trees{Machine: l}.PackTree(t.Context(), "/tree")
		if err == nil {
			err = errors.Join(fstree.Unpack(t.Context(), tree, filepath.Join(dir, "out"), fstree.UnpackOptions{}), tree.Close())
		}
		if (err == nil) != (name == "the truth") {
			t.Errorf("%s: got the error %.200v", name, err)
		}
		if _, err := os.Lstat(filepath.Join(dir, "f")); err == nil {
			t.Errorf("%s: a file was written outside", name)
		}
	}
}
