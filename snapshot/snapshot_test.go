//go:build linux

package snapshot_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/snapshot"
)

var must = treetest.Must

func open(t testing.TB, c snapshot.Config) *snapshot.Store {
	t.Helper()
	s, err := snapshot.Open(c)
	must(t, err)
	return s
}

func newStore(t *testing.T) (s *snapshot.Store, dir string) {
	dir = t.TempDir()
	return open(t, snapshot.Config{Dir: dir}), dir
}

func save(t testing.TB, s *snapshot.Store, dir, name string) snapshot.Info {
	t.Helper()
	info, err := s.Save(t.Context(), dir, snapshot.SaveOptions{Name: name, KeepOwners: true})
	must(t, err)
	return info
}

func restore(t testing.TB, s *snapshot.Store, ref string) string {
	t.Helper()
	dir := treetest.Dir(t)
	must(t, s.Restore(t.Context(), ref, dir, snapshot.RestoreOptions{Privileged: true}))
	return dir
}

func folderWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	treetest.Write(t, dir, files)
	return dir
}

func filesIn(t testing.TB, dir string) (paths []string, size int64) {
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			paths, size = append(paths, strings.TrimPrefix(path, dir+"/")), size+info.Size()
		}
		return err
	}))
	return paths, size
}

// roundTrips saves a random tree as it changes, and checks what is left after pruning.
func roundTrips(t *testing.T, s, other *snapshot.Store, seed uint64) {
	r, dir, name := rand.New(rand.NewPCG(seed, 1)), treetest.Dir(t), fmt.Sprint("Tenant/../é ", seed)
	var ids []string
	var trees []treetest.Tree
	for _, changes := range []int{400, 1, 60, 10} {
		treetest.Change(t, dir, r, changes)
		time.Sleep(time.Duration(r.IntN(30)) * time.Millisecond) // with stamps and without
		ids, trees = append(ids, save(t, s, dir, name).ID), append(trees, treetest.Describe(t, dir))
	}
	treetest.Equal(t, restore(t, other, ids[0]), trees[0])
	pruned, err := other.Prune(t.Context(), snapshot.Retention{Name: name, KeepLast: 2})
	must(t, err)
	if freed, err := other.Collect(t.Context()); err != nil || freed == 0 || len(pruned) != 2 {
		t.Fatalf("pruned %v and freed %d bytes: %v", pruned, freed, err)
	}
	treetest.Equal(t, restore(t, other, ids[2][:10]), trees[2])
	treetest.Equal(t, restore(t, s, name), trees[3])
}

func TestRandomTreesRestoreExactly(t *testing.T) {
	t.Parallel()
	s, dir := newStore(t)
	for seed := range uint64(5) {
		roundTrips(t, s, open(t, snapshot.Config{Dir: dir}), seed)
	}
}

func TestExportAndImport(t *testing.T) {
	t.Parallel()
	s, _ := newStore(t)
	dir := treetest.Dir(t)
	treetest.Change(t, dir, rand.New(rand.NewPCG(7, 7)), 300)
	treetest.Write(t, dir, map[string]string{" gnu.sparse.realsize=1 gnu.sparse.name=": "x"})
	must(t, os.Truncate(dir+"/ gnu.sparse.realsize=1 gnu.sparse.name=", 100<<20))
	want, saved := treetest.Describe(t, dir), save(t, s, dir, "")
	var tarball bytes.Buffer
	must(t, s.Export(t.Context(), saved.ID, &tarball, snapshot.ExportOptions{}))
	if tarball.Len() > 50<<20 {
		t.Errorf("the tarball has %d bytes", tarball.Len())
	}
	gnu := exec.Command("tar", "-xp", "--numeric-owner")
	gnu.Dir, gnu.Stdin = treetest.Dir(t), bytes.NewReader(tarball.Bytes())
	if out, err := gnu.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	treetest.Equal(t, gnu.Dir, want)
	imported, err := s.Import(t.Context(), &tarball, snapshot.SaveOptions{KeepOwners: true})
	must(t, err)
	treetest.Equal(t, restore(t, s, imported.ID), want)
	if changes, err := s.Changes(t.Context(), saved.ID, imported.ID); len(changes) > 0 || err != nil || imported.Stored > 0 {
		t.Errorf("the import stored %d bytes, and differs by %v, %v", imported.Stored, changes, err)
	}
}

// archive makes a tarball in which a regular file's Linkname stands for its content.
func archive(t *testing.T, headers ...tar.Header) io.Reader {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		var content string
		if h.Mode = 0o644; h.Typeflag == 0 {
			content, h.Size, h.Linkname = h.Linkname, int64(len(h.Linkname)), ""
		}
		must(t, w.WriteHeader(&h))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	must(t, w.Close())
	return &b
}

// describe gives changes as "path: before > after", with "-" for nothing.
func describe(t *testing.T, s *snapshot.Store, from, to string) (lines []string) {
	t.Helper()
	changes, err := s.Changes(t.Context(), from, to)
	must(t, err)
	side := func(f *snapshot.File) string {
		if f == nil {
			return "-"
		} else if !f.Mode.IsRegular() {
			return f.Mode.String()[:1] + f.Target
		}
		r, err := f.Open(t.Context())
		must(t, err)
		defer r.Close()
		content, err := io.ReadAll(r)
		must(t, err)
		return fmt.Sprintf("%o %s", f.Mode, content)
	}
	for _, c := range changes {
		lines = append(lines, c.Path+": "+side(c.Before)+" > "+side(c.After))
	}
	return lines
}

func TestImportPutsATarballInOrder(t *testing.T) {
	s, _ := newStore(t)
	info, err := s.Import(t.Context(), archive(t,
		tar.Header{Name: "/z/deep/f", Linkname: "one"}, tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "z/deep/f"},
		tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}, tar.Header{Name: "./z/deep/f", Linkname: "two"}, tar.Header{Name: "skip/x"},
	), snapshot.SaveOptions{Exclude: []string{"./skip/"}, KeepOwners: true})
	must(t, err)
	want := []string{"a: - > 644 one", "b: - > 644 one", "z: - > d", "z/deep: - > d", "z/deep/f: - > 644 two"}
	if got := describe(t, s, "", info.ID); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	dir := treetest.Dir(t)
	must(t, s.Restore(t.Context(), info.ID, dir, snapshot.RestoreOptions{}))
	if line := treetest.Describe(t, dir)["b"]; !strings.Contains(line, "same as a") {
		t.Errorf("b is %q", line)
	}
}

func TestImportRefusesWhatReachesOutside(t *testing.T) {
	s, _ := newStore(t)
	link := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/tmp"}
	for cause, tarball := range map[string]io.Reader{
		`"../x"`:       archive(t, tar.Header{Name: "../x"}),
		`"l/x"`:        archive(t, link, tar.Header{Name: "l/x"}),
		`"l/y"`:        archive(t, tar.Header{Name: "l/y"}, link),
		`"etc/passwd"`: archive(t, tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "/etc/passwd"}),
		"cut short":    io.LimitReader(archive(t, tar.Header{Name: "x"}), 512),
	} {
		if _, err := s.Import(t.Context(), tarball, snapshot.SaveOptions{}); !errors.Is(err, snapshot.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", cause, err)
		}
	}
	if list, err := s.List(t.Context(), ""); len(list) > 0 || err != nil {
		t.Errorf("stored %v, %v", list, err)
	}
}

func TestWhatComesFromOutsideBelongsToRoot(t *testing.T) {
	s, _ := newStore(t)
	dir := folderWith(t, map[string]string{"f": "x"})
	_ = os.Chown(dir+"/f", 1000, 1000) // for an ordinary user it has another owner anyway
	must(t, os.Chmod(dir+"/f", fs.ModeSetuid|0o755))
	var tarball bytes.Buffer
	must(t, s.Export(t.Context(), save(t, s, dir, "").ID, &tarball, snapshot.ExportOptions{}))
	imported, importErr := s.Import(t.Context(), &tarball, snapshot.SaveOptions{})
	saved, err := s.Save(t.Context(), dir, snapshot.SaveOptions{})
	must(t, errors.Join(importErr, err))
	for _, id := range []string{imported.ID, saved.ID} {
		tarball.Reset()
		must(t, s.Export(t.Context(), id, &tarball, snapshot.ExportOptions{}))
		r := tar.NewReader(&tarball)
		_, _ = r.Next()
		if h, err := r.Next(); err != nil || h.Uid != 0 || h.Gid != 0 || h.Mode != 0o755 {
			t.Errorf("got %+v, %v", h, err)
		}
	}
}

func TestADiffIsBounded(t *testing.T) {
	s, _ := newStore(t)
	dir := t.TempDir()
	for i := range 17 {
		path := fmt.Sprint(dir, "/", i)
		must(t, errors.Join(os.WriteFile(path, nil, 0o644), os.Truncate(path, 64<<20)))
	}
	changes, err := s.Changes(t.Context(), "", save(t, s, dir, "").ID)
	must(t, err)
	var out bytes.Buffer
	if err := snapshot.WriteDiff(t.Context(), &out, changes); !errors.Is(err, snapshot.ErrLimit) || out.Len() > 0 {
		t.Errorf("wrote %d bytes, %v", out.Len(), err)
	}
}

func TestChanges(t *testing.T) {
	s, _ := newStore(t)
	dir := folderWith(t, map[string]string{"edit": "1", "gone/x": "2", "mode": "3", "touched": "4", "kind": "5", "twin": "6"})
	must(t, errors.Join(os.Symlink("a", dir+"/link"), os.Link(dir+"/twin", dir+"/twin2")))
	before := save(t, s, dir, "box")
	treetest.Write(t, dir, map[string]string{"edit": "7", "new": "", "touched": "4", "twin": "8"})
	must(t, errors.Join(os.RemoveAll(dir+"/gone"), os.Chmod(dir+"/mode", 0o755), os.Remove(dir+"/kind"), os.Mkdir(dir+"/kind", 0o755),
		os.Remove(dir+"/link"), os.Symlink("b", dir+"/link")))
	if after := save(t, s, dir, "box"); after.Parent != before.ID {
		t.Errorf("the parent is %q", after.Parent)
	}
	want := []string{
		"edit: 644 1 > 644 7", "gone: d > -", "gone/x: 644 2 > -", "kind: 644 5 > d", "link: La > Lb", "mode: 644 3 > 755 3",
		"new: - > 644 ", "twin: 644 6 > 644 8", "twin2: 644 6 > 644 8",
	}
	if got := describe(t, s, before.ID, "box"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestContentIsStoredOnce(t *testing.T) {
	s, store := newStore(t)
	big := treetest.Noise(1, 8<<20)
	dir := folderWith(t, map[string]string{"big": big, "copy": big, "text": strings.Repeat("compresses well\n", 1<<18)})
	if first := save(t, s, dir, "a"); first.Stored > 9<<20 || first.Bytes != 20<<20 || first.Entries != 4 {
		t.Errorf("first: %+v", first)
	}
	treetest.Write(t, dir, map[string]string{"big": big[:3<<20] + "inserted" + big[3<<20:]})
	if edit := save(t, s, dir, "a"); edit.Stored > 1<<20 {
		t.Errorf("an insertion stored %d bytes", edit.Stored)
	}
	other := folderWith(t, map[string]string{"elsewhere": big})
	if unrelated := save(t, open(t, snapshot.Config{Dir: store}), other, "b"); unrelated.Stored > 10_000 {
		t.Errorf("another process stored %d bytes for the same content", unrelated.Stored)
	}
}

func TestRestoreReplacesOnlyWhenTold(t *testing.T) {
	s, _ := newStore(t)
	source := folderWith(t, map[string]string{"new": "1"})
	must(t, os.Chmod(source+"/new", fs.ModeSetuid|0o755))
	save(t, s, source, "box")
	base := folderWith(t, map[string]string{"dir/old": "2", "file": "3"})
	before := treetest.Describe(t, base)
	if err := s.Restore(t.Context(), "box", base+"/dir", snapshot.RestoreOptions{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("over a folder: %v", err)
	}
	if err := s.Restore(t.Context(), "box", base+"/file", snapshot.RestoreOptions{Replace: true}); err == nil {
		t.Error("a file was replaced")
	}
	if err := s.Restore(t.Context(), "other", base+"/dir", snapshot.RestoreOptions{Replace: true}); !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("an unknown name: %v", err)
	}
	treetest.Equal(t, base, before)
	must(t, s.Restore(t.Context(), "box", base+"/dir", snapshot.RestoreOptions{Replace: true}))
	info, err := os.Stat(base + "/dir/new")
	if files, _ := filesIn(t, base); err != nil || info.Mode() != 0o755 || !slices.Equal(files, []string{"dir/new", "file"}) {
		t.Errorf("got %v, %v, %v", files, info, err)
	}
}

func TestLimits(t *testing.T) {
	s, store := newStore(t)
	dir := folderWith(t, map[string]string{"a": "123", "b/c": "45"})
	save(t, open(t, snapshot.Config{Dir: store, Limits: snapshot.Limits{Entries: 4, Bytes: 5}}), dir, "box")
	var tarball bytes.Buffer
	must(t, s.Export(t.Context(), "box", &tarball, snapshot.ExportOptions{}))
	for _, limits := range []snapshot.Limits{{Entries: 3}, {Bytes: 4}} {
		small := open(t, snapshot.Config{Dir: store, Limits: limits})
		_, saveErr := small.Save(t.Context(), dir, snapshot.SaveOptions{})
		_, importErr := small.Import(t.Context(), bytes.NewReader(tarball.Bytes()), snapshot.SaveOptions{})
		for _, err := range []error{saveErr, importErr, small.Restore(t.Context(), "box", t.TempDir(), snapshot.RestoreOptions{})} {
			if !errors.Is(err, snapshot.ErrLimit) {
				t.Errorf("%+v: %v", limits, err)
			}
		}
	}
	for _, opts := range []snapshot.SaveOptions{{Name: strings.Repeat("n", 129)}, {Exclude: []string{"../x"}}, {Parent: "unknown"}} {
		if _, err := s.Save(t.Context(), dir, opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
	save(t, s, dir, strings.Repeat("n", 128))
}

func TestTheDefaultStoreIsInPaddockHome(t *testing.T) {
	home := t.TempDir()
	t.Setenv("PADDOCK_HOME", home)
	save(t, open(t, snapshot.Config{}), t.TempDir(), "box")
	must(t, open(t, snapshot.Config{Dir: home + "/snapshots"}).Verify(t.Context(), "box"))
}
