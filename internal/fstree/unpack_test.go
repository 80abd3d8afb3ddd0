//go:build linux

package fstree

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
)

// The tests in this file also pass with the tag fstree_portable.

// contents gives each file's text, each link's target after "->", and "/" for a folder.
func contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	got := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		switch rel, _ := filepath.Rel(dir, path); {
		case err != nil || rel == ".":
		case d.IsDir():
			got[rel] = "/"
		case d.Type().IsRegular():
			text, _ := os.ReadFile(path)
			got[rel] = string(text)
		default:
			target, _ := os.Readlink(path)
			got[rel] = "->" + target
		}
		return err
	}))
	return got
}

func expect(t testing.TB, dir string, want map[string]string) {
	t.Helper()
	if got := contents(t, dir); !maps.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func mode(t testing.TB, path string) uint32 {
	t.Helper()
	var st syscall.Stat_t
	must(t, syscall.Lstat(path, &st))
	return st.Mode & 0o7777
}

// trap makes a target with every kind of link to a folder beside it, and returns a
// check that this folder is untouched.
func trap(t *testing.T) (target, outside string, check func()) {
	base := treetest.Dir(t)
	target, outside = base+"/target", base+"/outside"
	treetest.Write(t, base, map[string]string{"outside/secret": "secret", "target/own": "own"})
	must(t, errors.Join(os.Symlink(outside, target+"/abs"), os.Symlink("../outside", target+"/rel"),
		os.Symlink("../outside/secret", target+"/soft"), os.Link(outside+"/secret", target+"/hard")))
	before := treetest.Describe(t, outside)
	return target, outside, func() {
		t.Helper()
		treetest.Equal(t, outside, before)
		if beside, err := os.ReadDir(base); err != nil || len(beside) != 2 {
			t.Fatalf("beside the target: %v, %v", beside, err)
		}
	}
}

var escapes = map[string]struct {
	entries []Entry
	refused bool
}{
	"below an absolute link":    {[]Entry{regular("abs/secret", "x")}, true},
	"below a relative link":     {[]Entry{directory("rel/new", 0o777)}, true},
	"below its own link":        {[]Entry{link(Symlink, "l", "../outside"), regular("l/secret", "x")}, true},
	"over a symbolic link":      {[]Entry{regular("soft", "x")}, false},
	"over a hard link":          {[]Entry{regular("hard", "x")}, false},
	"a folder over a link":      {[]Entry{directory("rel", 0o777), regular("rel/secret", "x")}, false},
	"a link over its folder":    {[]Entry{directory("d", 0o777), link(Symlink, "d", "../outside")}, false},
	"a hard link through links": {[]Entry{link(Hardlink, "h", "rel/secret")}, true},
	"a hard link to a stranger": {[]Entry{link(Hardlink, "h", "own")}, true},
	"a hard link to a folder":   {[]Entry{directory("d", 0o755), link(Hardlink, "h", "d")}, true},
	"a hard link after a swap":  {[]Entry{regular("d/secret", "x"), link(Symlink, "d", "../outside"), link(Hardlink, "h", "d/secret")}, true},
	"a hard link to a link":     {[]Entry{link(Symlink, "l", "../outside/secret"), link(Hardlink, "h", "l"), regular("h", "x")}, false},
	"a whiteout below a link":   {[]Entry{{Path: "rel/secret", Kind: Whiteout}, {Path: "abs", Kind: Whiteout}}, false},
	"an opaque link":            {[]Entry{{Path: "rel", Kind: Dir, Opaque: true}}, false},
	"a second root":             {[]Entry{regular("a", ""), regular(".", "x")}, true},
}

func TestNothingIsWrittenOutside(t *testing.T) {
	for name, c := range escapes {
		t.Run(name, func(t *testing.T) {
			target, _, check := trap(t)
			if err := Unpack(t.Context(), stream(t, c.entries...), target, UnpackOptions{Whiteouts: ApplyWhiteouts}); (err != nil) != c.refused {
				t.Errorf("got %v", err)
			}
			check()
		})
	}
}

func FuzzUnpack(f *testing.F) {
	for _, c := range escapes {
		f.Add(stream(f, c.entries...).Bytes(), uint8(ApplyWhiteouts))
	}
	f.Fuzz(func(t *testing.T, data []byte, whiteouts uint8) {
		target, _, check := trap(t)
		_ = Unpack(t.Context(), bytes.NewReader(data), target, UnpackOptions{Whiteouts: Whiteouts(whiteouts % 3), Limits: Limits{Entries: 20, NameBytes: 2000}})
		check()
	})
}

func TestUnpackMerges(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"kept": "1", "d/old": "2", "same": "3", "was-file": "4"})
	must(t, errors.Join(os.Mkdir(dir+"/was-empty", 0o755), os.Chmod(dir, 0o700)))
	setID := regular("same", "new")
	setID.Mode = 0o7755
	must(t, Unpack(t.Context(), stream(t, directory(".", 0o777), regular("d/x/y/z", "5"), setID, directory("was-file", 0o755),
		regular("was-empty", "6"), link(Hardlink, "h", "same"), link(Hardlink, "h", "same")), dir, UnpackOptions{}))
	expect(t, dir, map[string]string{
		"kept": "1", "d": "/", "d/old": "2", "d/x": "/", "d/x/y": "/", "d/x/y/z": "5", "same": "new", "h": "new", "was-file": "/", "was-empty": "6",
	})
	if root, file, implied := mode(t, dir), mode(t, dir+"/same"), mode(t, dir+"/d/x"); root != 0o700 || file != 0o1755 || implied != 0o755 {
		t.Errorf("modes: root %o, file %o, implied folder %o", root, file, implied)
	}
}

func TestAFailedEntryLosesNothing(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"f": "old", "d/member": "kept"})
	want := contents(t, dir)
	cut := func(e Entry) io.Reader { return io.LimitReader(stream(t, e), 100) }
	long := strings.Repeat("x", 1000)
	for name, err := range map[string]error{
		"cut, over a file":    Unpack(t.Context(), cut(regular("f", long)), dir, UnpackOptions{}),
		"cut, new":            Unpack(t.Context(), cut(regular("new", long)), dir, UnpackOptions{}),
		"cut, alone":          Unpack(t.Context(), cut(regular(".", long)), dir+"/f", UnpackOptions{}),
		"not alone":           Unpack(t.Context(), stream(t, regular(".", "x"), regular("y", "")), dir+"/f", UnpackOptions{}),
		"alone over a folder": Unpack(t.Context(), stream(t, regular(".", "x")), dir+"/d", UnpackOptions{}),
		"over a folder":       Unpack(t.Context(), stream(t, regular("d", "x")), dir, UnpackOptions{}),
		"whiteout":            Unpack(t.Context(), stream(t, Entry{Path: "f", Kind: Whiteout}), dir, UnpackOptions{}),
		"opaque":              Unpack(t.Context(), stream(t, Entry{Path: "d", Kind: Dir, Opaque: true}), dir, UnpackOptions{}),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	expect(t, dir, want)
}

func TestApplyWhiteouts(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"gone/deep/x": "", "o/old": "", "o/sub/old": "", "kept": "k", "replaced/x": ""})
	must(t, Unpack(t.Context(), stream(t,
		Entry{Path: "gone", Kind: Whiteout}, Entry{Path: "never/there", Kind: Whiteout}, regular("replaced", "r"),
		regular("o/sub/new", "n"), Entry{Path: "o", Kind: Dir, Mode: 0o755, Opaque: true},
		regular("own", "o"), Entry{Path: "own", Kind: Whiteout},
	), dir, UnpackOptions{Whiteouts: ApplyWhiteouts}))
	expect(t, dir, map[string]string{"kept": "k", "replaced": "r", "o": "/", "o/sub": "/", "o/sub/new": "n", "own": "o"})
}

func TestPackAndUnpack(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"src/a/b": "1", "src/skip/x": "2", "src/skipper": "3", "src/a/x.tmp": "4", "other/y": "5"})
	must(t, errors.Join(os.Symlink("../other", dir+"/src/link"), os.Symlink("src", dir+"/alias"), syscall.Mknod(dir+"/src/socket", syscall.S_IFSOCK, 0)))
	copyTree := func(from, to string) {
		var b bytes.Buffer
		must(t, Pack(t.Context(), &b, dir+from, PackOptions{Exclude: []string{"skip"}, Skip: func(p string) bool { return strings.HasSuffix(p, ".tmp") }}))
		must(t, Unpack(t.Context(), &b, dir+to, UnpackOptions{}))
	}
	copyTree("/alias", "/out/tree")
	copyTree("/src/a/b", "/out/new/single")
	expect(t, dir+"/out", map[string]string{
		"tree": "/", "tree/a": "/", "tree/a/b": "1", "tree/skipper": "3", "tree/link": "->../other", "new": "/", "new/single": "1",
	})
	if err := Pack(t.Context(), io.Discard, dir+"/missing", PackOptions{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing path: %v", err)
	}
	if err := Pack(t.Context(), io.Discard, dir+"/src", PackOptions{Limits: Limits{Bytes: 3}}); !errors.Is(err, ErrLimit) {
		t.Errorf("over the limit: %v", err)
	}
}

func TestReadOnlyFoldersAsAnOrdinaryUser(t *testing.T) {
	if !treetest.Unprivileged(t) {
		return
	}
	dir := treetest.Dir(t) + "/tree"
	for _, text := range []string{"first", "second"} {
		must(t, Unpack(t.Context(), stream(t, directory(".", 0o555), directory("a", 0o500), directory("a/b", 0), regular("a/b/f", text),
			directory("a/c", 0), link(Hardlink, "h", "a/b/f")), dir, UnpackOptions{SetRoot: true}))
	}
	must(t, Unpack(t.Context(), stream(t, regular("a/b/g", "")), dir, UnpackOptions{}))
	if err := os.WriteFile(dir+"/a/x", nil, 0o644); !errors.Is(err, fs.ErrPermission) {
		t.Fatalf("the test has privileges: %v", err)
	}
	if text, _ := os.ReadFile(dir + "/h"); string(text) != "second" || mode(t, dir) != 0o555 || mode(t, dir+"/a") != 0o500 || mode(t, dir+"/a/b") != 0 {
		t.Errorf("got %q, or the wrong modes", text)
	}
	must(t, RemoveAll(dir))
	expect(t, filepath.Dir(dir), map[string]string{})
}

func TestAFullDiskKeepsItsErrno(t *testing.T) {
	if !treetest.InNamespace(t) {
		return
	}
	dir := treetest.Mount(t, "tmpfs", "size=64k")
	err := Unpack(t.Context(), stream(t, regular("big", treetest.Noise(1, 1<<20))), dir, UnpackOptions{})
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "big") {
		t.Errorf("got %v", err)
	}
	expect(t, dir, map[string]string{})
}
