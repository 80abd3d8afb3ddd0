//go:build unix

package patch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// A folder is an FS on disk. It does nothing to keep a name inside, so that the tests see an escape.
type folder struct {
	dir string
	// hook, if set, is asked before and after each change, and its error is the change's.
	hook func(done bool) error
	log  *folder
}

func (f *folder) at(name string) string { return f.dir + "/" + name }

func (f *folder) change(do func() error) error {
	if f.hook == nil {
		return do()
	}
	if err := f.hook(false); err != nil {
		return err
	}
	return errors.Join(do(), f.hook(true))
}

func (f *folder) Lstat(_ context.Context, name string) (Info, error) {
	info, err := os.Lstat(f.at(name))
	if err != nil {
		return Info{}, err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		return Info{Mode: fs.ModeSymlink | 0o777, Size: info.Size(), ModTime: info.ModTime()}, nil
	}
	return Info{Mode: info.Mode(), Size: info.Size(), ModTime: info.ModTime()}, nil
}

func (f *folder) Read(_ context.Context, name string, limit int64) ([]byte, error) {
	if target, err := os.Readlink(f.at(name)); err == nil {
		return []byte(target), nil
	}
	data, err := os.ReadFile(f.at(name))
	return data[:min(int64(len(data)), limit)], err
}

func (f *folder) Create(_ context.Context, name string, file File) error {
	return f.change(func() error {
		if file.isLink() {
			return os.Symlink(string(file.Data), f.at(name))
		}
		return errors.Join(os.WriteFile(f.at(name), file.Data, 0o600), os.Chmod(f.at(name), file.Mode))
	})
}

func (f *folder) Rename(_ context.Context, from, to string) error {
	return f.change(func() error { return os.Rename(f.at(from), f.at(to)) })
}

func (f *folder) Remove(_ context.Context, name string) error {
	return f.change(func() error { return os.Remove(f.at(name)) })
}

func (f *folder) Mkdir(_ context.Context, name string) error {
	return f.change(func() error { return os.Mkdir(f.at(name), 0o755) })
}

func (f *folder) List(context.Context) (map[string]int64, error) {
	entries, err := os.ReadDir(f.dir)
	sizes := map[string]int64{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			sizes[entry.Name()] = info.Size()
		}
	}
	return sizes, err
}

func (f *folder) setHook(hook func(done bool) error) { f.hook, f.log.hook = hook, hook }

// files describes a tree. A content may start with "link:", or with a mode such as "755:".
type files map[string]string

func fileOf(content string) *File {
	if target, ok := strings.CutPrefix(content, "link:"); ok {
		return &File{Mode: fs.ModeSymlink | 0o777, Data: []byte(target)}
	}
	var mode fs.FileMode
	if _, err := fmt.Sscanf(content, "%3o:", &mode); err == nil && content[3:4] == ":" {
		return &File{Mode: mode, Data: []byte(content[4:])}
	}
	return &File{Mode: 0o644, Data: []byte(content)}
}

func newFolder(t testing.TB, tree files) *folder {
	f := &folder{dir: filepath.Join(t.TempDir(), "workspace"), log: &folder{dir: t.TempDir()}}
	must(t, os.Mkdir(f.dir, 0o755))
	f.put(t, tree)
	return f
}

func (f *folder) put(t testing.TB, tree files) {
	for name, content := range tree {
		must(t, os.MkdirAll(filepath.Dir(f.at(name)), 0o755))
		must(t, f.Create(t.Context(), name, *fileOf(content)))
	}
}

// list returns the files and, with folders, the empty folders too.
func (f *folder) list(t testing.TB, folders bool) files {
	tree := files{}
	must(t, filepath.WalkDir(f.dir, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == f.dir {
			return err
		}
		name := full[len(f.dir)+1:]
		if entry.IsDir() {
			if inside, _ := os.ReadDir(full); len(inside) == 0 && folders {
				tree[name+"/"] = ""
			}
			return nil
		}
		info, _ := f.Lstat(t.Context(), name)
		data, err := f.Read(t.Context(), name, 1<<30)
		switch tree[name] = string(data); {
		case info.Mode&fs.ModeSymlink != 0:
			tree[name] = "link:" + string(data)
		case info.Mode != 0o644:
			tree[name] = fmt.Sprintf("%o:%s", info.Mode, data)
		}
		return err
	}))
	return tree
}

func (f *folder) workspace() Workspace { return Workspace{f, f.log, "/workspace"} }

func (f *folder) apply(ctx context.Context, patch string) (*Entry, error) {
	return f.workspace().Apply(ctx, patch)
}

func (f *folder) undo(ctx context.Context, id int) error {
	_, err := f.workspace().Undo(ctx, id)
	return err
}

// roundTrip checks that a patch turns before into after, and that it can be undone.
func roundTrip(t *testing.T, before files, patch string, after files) {
	t.Helper()
	f := newFolder(t, before)
	if _, err := f.apply(t.Context(), patch); err != nil {
		t.Fatalf("%v\n%q\n%s", err, before, patch)
	}
	sameFiles(t, f.list(t, false), after, patch)
	must(t, f.undo(t.Context(), 0))
	sameFiles(t, f.list(t, true), before, "undoing "+patch)
}

func sameFiles(t testing.TB, got, want files, cause string) {
	t.Helper()
	if !maps.Equal(got, want) {
		got, want = maps.Clone(got), maps.Clone(want)
		for name, content := range got {
			if other, ok := want[name]; ok && other == content {
				delete(got, name)
				delete(want, name)
			}
		}
		t.Fatalf("got  %q\nwant %q\nafter %s", got, want, cause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs git or diff, for which status 1 only means that files differ.
func run(t *testing.T, dir, input string, argv ...string) string {
	t.Helper()
	_, err := exec.LookPath(argv[0])
	testkit.Need(t, err == nil, argv[0])
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(input), &stderr
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir), "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a"}
	out, err := cmd.Output()
	if err != nil && (argv[0] != "diff" || cmd.ProcessState.ExitCode() != 1) {
		t.Fatalf("%v: %v\n%s\n%s", argv, err, &stderr, input)
	}
	return string(out)
}

func v4a(sections string) string { return "*** Begin Patch\n" + sections + "*** End Patch\n" }

func update(hunks string) string { return v4a("*** Update File: f\n" + hunks) }

func unified(hunks string) string { return "--- a/f\n+++ b/f\n" + hunks }
