package snapstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

var must = treetest.Must

func newStore(t testing.TB) *Store { return New(snapblob.Folder(t.TempDir()), fstree.Limits{}) }

// settle waits until files that were just written can have stamps.
func settle() { time.Sleep(30 * time.Millisecond) }

func saveFolder(t testing.TB, s *Store, dir string, label Label) *Record {
	t.Helper()
	r, err := s.SaveFolder(context.Background(), dir, Filter{KeepOwners: true}, label)
	must(t, err)
	return r
}

func restored(t *testing.T, s *Store, r *Record) string {
	t.Helper()
	dir := treetest.Dir(t) + "/tree"
	must(t, s.RestoreFolder(t.Context(), r.Workspace, dir, false, fstree.UnpackOptions{Owners: fstree.KeepOwners, KeepSetID: true}))
	return dir
}

// watched is a folder that notes what it is asked for.
type watched struct {
	Folder
	asked  []string
	before func() // runs between the listing and the contents
}

func (w *watched) Contents(ctx context.Context, wanted []byte) (io.ReadCloser, error) {
	for r := fstree.NewListingReader(bytes.NewReader(wanted), fstree.Limits{}); ; {
		e, err := r.Next()
		if err != nil {
			break
		}
		w.asked = append(w.asked, e.Path)
	}
	if w.before != nil {
		w.before()
	}
	return w.Folder.Contents(ctx, wanted)
}

func manyFiles(t *testing.T, count int) string {
	dir, files := t.TempDir(), map[string]string{}
	for i := range count {
		files[fmt.Sprintf("d%02d/f%d", i%40, i)] = treetest.Noise(uint64(i), 2000)
	}
	treetest.Write(t, dir, files)
	settle()
	return dir
}

func TestOnlyWhatChangedIsReadAndStored(t *testing.T) {
	s, dir := newStore(t), manyFiles(t, 2000)
	step := func(dir string, parent *Saved, stamps *Stamps, want ...string) *Saved {
		t.Helper()
		settle()
		src := &watched{Folder: Folder{Path: dir}}
		saved, err := s.Save(t.Context(), Request{Label: Label{Parent: parent.ID}, Workspace: Input{Source: src, Stamps: stamps}, Redundant: func(*Record) bool { return true }})
		must(t, err)
		if !slices.Equal(src.asked, want) || saved.ID != parent.ID && saved.Stored > 80_000 {
			t.Fatalf("asked for %d files, first %q, and stored %d bytes", len(src.asked), src.asked[:min(3, len(src.asked))], saved.Stored)
		}
		return saved
	}
	first, err := s.Save(t.Context(), Request{Workspace: Input{Source: Folder{Path: dir}}})
	must(t, err)
	if keys, _ := s.blobs.Keys(t.Context(), packPrefix); len(keys) != 1 {
		t.Errorf("there are %d packs", len(keys))
	}
	if same := step(dir, first, first.WorkspaceStamps); same.ID != first.ID {
		t.Error("an unchanged tree got a new snapshot")
	}

	// This edit keeps the size and the time.
	info, err := os.Stat(dir + "/d07/f7")
	must(t, err)
	treetest.Write(t, dir, map[string]string{"d07/f7": treetest.Noise(9999, 2000), "d20/new": "new"})
	must(t, errors.Join(os.Chtimes(dir+"/d07/f7", time.Time{}, info.ModTime()), os.Remove(dir+"/d30/f30")))
	stamps, err := DecodeStamps(first.WorkspaceStamps.Encode())
	must(t, err)
	second := step(dir, first, stamps, "d07/f7", "d20/new")
	fork := restored(t, s, second.Record)
	treetest.Equal(t, fork, treetest.Describe(t, dir))

	settle()
	var listing bytes.Buffer
	must(t, fstree.List(t.Context(), &listing, fork, fstree.PackOptions{}))
	adopted, err := s.Adopt(t.Context(), second.Workspace, &listing)
	must(t, err)
	treetest.Write(t, fork, map[string]string{"d01/f1": "edit"})
	third := step(fork, second, adopted, "d01/f1")

	// These stamps vouch for the tree of third, and would hide its edit if used with second.
	src := &watched{Folder: Folder{Path: fork}}
	again, err := s.Save(t.Context(), Request{Label: Label{Parent: second.ID}, Workspace: Input{Source: src, Stamps: third.WorkspaceStamps}})
	must(t, err)
	if len(src.asked) != 2000 || again.Stored > 80_000 {
		t.Errorf("with the stamps of another tree, asked for %d files and stored %d bytes", len(src.asked), again.Stored)
	}
	treetest.Equal(t, restored(t, s, again.Record), treetest.Describe(t, fork))
}

func TestFilesThatChangeDuringASave(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	treetest.Write(t, dir, map[string]string{"gone": "1", "grows": "2", "last": "3"})
	src := &watched{Folder: Folder{Path: dir}, before: func() {
		treetest.Write(t, dir, map[string]string{"grows": "longer"})
		must(t, os.Remove(dir+"/gone"))
	}}
	saved, err := s.Save(t.Context(), Request{Workspace: Input{Source: src}})
	must(t, err)
	out := restored(t, s, saved.Record)
	want := treetest.Describe(t, dir)
	want["."] = treetest.Describe(t, out)["."]
	treetest.Equal(t, out, want)

	must(t, os.Link(dir+"/grows", dir+"/link"))
	src.before = func() { must(t, os.Remove(dir+"/grows")) }
	if _, err := s.Save(t.Context(), Request{Workspace: Input{Source: src}}); err == nil || !strings.Contains(err.Error(), `"grows"`) {
		t.Errorf("the target of a hard link vanished: %v", err)
	}
}

// canned is a guest that says what it likes.
type canned struct{ listing, contents []byte }

func (c canned) List(context.Context) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(c.listing)), nil
}

func (c canned) Contents(context.Context, []byte) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(c.contents)), nil
}

func encoded(t testing.TB, start func(io.Writer) *fstree.Writer, entries ...fstree.Entry) []byte {
	var b bytes.Buffer
	w := start(&b)
	for _, e := range entries {
		must(t, w.Add(e, strings.NewReader(treetest.Noise(1, int(e.Size)))))
	}
	must(t, w.Close())
	return b.Bytes()
}

var (
	root  = fstree.Entry{Path: ".", Kind: fstree.Dir, Mode: 0o755}
	fileA = fstree.Entry{Path: "a", Kind: fstree.File, Mode: 0o644, Size: 100}
	fileB = fstree.Entry{Path: "b", Kind: fstree.File, Mode: 0o644, Size: 100}
)

func TestAGuestCannotStoreWhatWouldNotRestore(t *testing.T) {
	list := func(entries ...fstree.Entry) []byte { return encoded(t, fstree.NewListingWriter, entries...) }
	contents := encoded(t, fstree.NewWriter, fileA)
	s := newStore(t)
	for name, c := range map[string]canned{
		"nothing":            {list(), nil},
		"no root":            {list(fileA), contents},
		"twice":              {list(root, fileA, fileA), contents},
		"out of order":       {list(root, fileB, fileA), contents},
		"no folder":          {list(root, fstree.Entry{Path: "d/f", Kind: fstree.File}), nil},
		"below a link":       {list(root, fstree.Entry{Path: "l", Kind: fstree.Symlink, Target: "/"}, fstree.Entry{Path: "l/f", Kind: fstree.File}), nil},
		"a link to nothing":  {list(root, fstree.Entry{Path: "h", Kind: fstree.Hardlink, Target: "x"}), nil},
		"a whiteout":         {list(root, fstree.Entry{Path: "w", Kind: fstree.Whiteout}), nil},
		"a cut listing":      {list(root, fileA)[:20], contents},
		"cut contents":       {list(root, fileA), contents[:len(contents)-1]},
		"unwanted contents":  {list(root, fileA), encoded(t, fstree.NewWriter, fileA, fileB)},
		"a listing for data": {list(root, fileA), list(fileA)},
	} {
		if _, err := s.Save(t.Context(), Request{Label: Label{Name: "box"}, Workspace: Input{Source: c}}); !errors.Is(err, fstree.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if ids, err := s.ids(t.Context()); len(ids) > 0 || err != nil {
		t.Errorf("stored %v, %v", ids, err)
	}
}

func FuzzSave(f *testing.F) {
	f.Add(encoded(f, fstree.NewListingWriter, root, fileA, fileB, fstree.Entry{Path: "h", Kind: fstree.Hardlink, Target: "a"}), encoded(f, fstree.NewWriter, fileA, fileB))
	f.Fuzz(func(t *testing.T, listing, contents []byte) {
		s := New(snapblob.Folder(t.TempDir()), fstree.Limits{Entries: 100, Bytes: 1 << 20})
		if saved, err := s.Save(t.Context(), Request{Workspace: Input{Source: canned{listing, contents}}}); err == nil {
			must(t, s.Verify(t.Context(), saved.Record))
		}
	})
}

func TestSystemLayerAndMeta(t *testing.T) {
	s := newStore(t)
	layer := []fstree.Entry{root, fileA, {Path: "d", Kind: fstree.Dir, Opaque: true}, {Path: "gone", Kind: fstree.Whiteout}}
	captured := 0
	_, err := s.Save(t.Context(), Request{
		Label:     Label{Name: "box", Meta: []byte("policy")},
		Workspace: Input{Source: Folder{Path: t.TempDir()}},
		System:    &Input{Source: canned{encoded(t, fstree.NewListingWriter, layer...), encoded(t, fstree.NewWriter, fileA)}, Base: "debian"},
		Captured:  func() { captured++ },
	})
	must(t, err)
	r, err := s.Find(t.Context(), "box")
	must(t, err)
	var got bytes.Buffer
	must(t, s.Stream(t.Context(), &got, r.System))
	if !bytes.Equal(got.Bytes(), encoded(t, fstree.NewWriter, layer...)) || r.System.Base != "debian" || string(r.Meta) != "policy" || captured != 1 {
		t.Errorf("got %+v, captured %d times", r, captured)
	}
}

func TestStampsNoticeDamage(t *testing.T) {
	saved, err := newStore(t).Save(t.Context(), Request{Workspace: Input{Source: Folder{Path: manyFiles(t, 3)}}})
	must(t, err)
	b := saved.WorkspaceStamps.Encode()
	for i := range b {
		changed := slices.Clone(b)
		changed[i] ^= 4
		_, cutErr := DecodeStamps(b[:i])
		if _, err := DecodeStamps(changed); err == nil || cutErr == nil {
			t.Fatalf("damage at byte %d went unnoticed", i)
		}
	}
}

// FuzzStore reads objects whose hashes are right, and whose contents are anything.
func FuzzStore(f *testing.F) {
	var e encoder
	for _, entry := range []fstree.Entry{root, fileA, {Path: "h", Kind: fstree.Hardlink, Target: "a"}} {
		e.entry(&entry)
		e.extents(nil)
	}
	f.Add(e.b, uint8(3))
	f.Add((&Record{Workspace: &Part{index: []extent{{ref: ref{length: 1}}}}, uses: frameSet{{1}: 1}}).encode(), uint8(0))
	f.Add(bytes.Join(encodePack([]ref{{length: 1}}, [][]byte{{1}}), nil), uint8(0))
	s := New(snapblob.Folder(f.TempDir()), fstree.Limits{})
	f.Fuzz(func(t *testing.T, data []byte, entries uint8) {
		_, _ = decodeRecord(idOf(data), data)
		_, _ = DecodeStamps(data)
		_, _ = parseStep(string(data))
		if h, err := parseHeader(packID{}, data); err == nil {
			_, _ = h.parseIndex(packID{}, data[headerSize:])
		}
		p := s.newPacker(t.Context())
		defer p.close()
		blob, err := p.blob(data)
		must(t, err)
		asPage, err := p.index([]page{{first: ".", entries: int64(entries), blob: blob}}, frameSet{})
		must(t, errors.Join(err, p.finish()))
		for _, part := range []*Part{asPage, {index: blob}} {
			err := s.Stream(t.Context(), io.Discard, part)
			if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, fstree.ErrLimit) {
				t.Fatal(err)
			} else if err == nil {
				empty, _ := s.Tree(t.Context(), nil)
				tree, _ := s.Tree(t.Context(), part)
				_, _ = Changes(empty, tree)
			}
		}
	})
}
