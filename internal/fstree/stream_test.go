package fstree

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
)

var must = treetest.Must

func regular(path, content string) Entry {
	return Entry{Path: path, Kind: File, Mode: 0o644, Size: int64(len(content)), Target: content}
}

func directory(path string, mode uint32) Entry { return Entry{Path: path, Kind: Dir, Mode: mode} }

func link(kind Kind, path, target string) Entry { return Entry{Path: path, Kind: kind, Target: target} }

// stream writes entries, in which a file's Target stands for its content.
func stream(t testing.TB, entries ...Entry) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	w := NewWriter(&b)
	for _, e := range entries {
		content := e.Target
		if e.Kind == File {
			e.Target = ""
		}
		must(t, w.Add(e, strings.NewReader(content)))
	}
	must(t, w.Close())
	return &b
}

// entries is the reverse of stream.
func entries(r *Reader) (list []Entry, err error) {
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return list, nil
		} else if err != nil {
			return list, err
		}
		content, err := io.ReadAll(r)
		if e.Target += string(content); err != nil {
			return list, err
		}
		list = append(list, e)
	}
}

var sample = []Entry{
	directory(".", 0o755),
	{Path: "d", Kind: Dir, Mode: 0o3777, UID: 1<<32 - 1, GID: 7, ModTime: -5, Opaque: true},
	regular("d/\xff\n", "text"),
	regular("d/empty", ""),
	regular("d/holes", "x"+strings.Repeat("\x00", 1<<20)+"y"+strings.Repeat("\x00", 9000)),
	link(Hardlink, "e", "d/empty"),
	link(Symlink, "f", "/../\xfe"),
	{Path: "g", Kind: FIFO, Stamp: Stamp{1 << 63, 1}},
	{Path: "h", Kind: Whiteout},
}

func TestStreamCarriesEverythingButZeros(t *testing.T) {
	b := stream(t, sample...)
	if b.Len() > 3*blockSize {
		t.Errorf("the stream has %d bytes", b.Len())
	}
	got, err := entries(NewReader(iotest.OneByteReader(bytes.NewReader(b.Bytes())), Limits{}))
	if err != nil || !slices.Equal(got, sample) {
		t.Errorf("got %d entries, %v", len(got), err)
	}
	var again bytes.Buffer
	w := NewWriter(&again)
	must(t, errors.Join(Copy(w, NewReader(iotest.HalfReader(bytes.NewReader(b.Bytes())), Limits{})), w.Close()))
	if !bytes.Equal(again.Bytes(), b.Bytes()) {
		t.Error("a copy of the stream differs")
	}
}

func TestReaderDoesNotWaitAfterTheEndMark(t *testing.T) {
	endless := iotest.ErrReader(errors.New("read past the end mark"))
	_, err := entries(NewReader(io.MultiReader(stream(t, sample...), endless), Limits{}))
	must(t, err)
}

func TestEveryCutIsAnError(t *testing.T) {
	whole := stream(t, sample...).Bytes()
	for size := range whole {
		r := NewReader(bytes.NewReader(whole[:size]), Limits{})
		_, err := r.Next()
		for err == nil {
			_, err = r.Next()
		}
		if !errors.Is(err, ErrInvalid) || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut at %d of %d: %v", size, len(whole), err)
		}
	}
}

func TestInvalidEntries(t *testing.T) {
	for _, e := range []Entry{
		regular("", ""), regular("/a", ""), regular("../a", ""), regular("a/../b", ""), regular("a/", ""), regular("./a", ""),
		regular("a\x00", ""), {Path: "a"}, {Path: "a", Kind: 9}, {Path: "a", Kind: Dir, Size: 1}, {Path: "a", Kind: File, Size: -1},
		directory("a", 0o10000), link(Symlink, ".", "x"), link(Symlink, "a", ""), link(Hardlink, "a", "../b"), link(Hardlink, "a", "a"),
		link(Dir, "a", "b"), {Path: "a", Kind: File, Opaque: true},
	} {
		if err := NewWriter(io.Discard).Add(e, nil); !errors.Is(err, ErrInvalid) {
			t.Errorf("writing %+v: %v", e, err)
		}
		forged := append(appendEntry([]byte(treeMagic), &e, ""), 0)
		if got, err := entries(NewReader(bytes.NewReader(forged), Limits{})); len(got) > 0 || e.Kind != 0 && !errors.Is(err, ErrInvalid) {
			t.Errorf("reading %+v: %v", e, err)
		}
	}
	if err := NewWriter(io.Discard).Add(Entry{Path: "a", Kind: File, Size: 3}, strings.NewReader("ab")); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("short content: %v", err)
	}
}

func TestLimits(t *testing.T) {
	b := stream(t, regular("ab", "123"), regular("cd", "4567")).Bytes()
	exact := Limits{Entries: 2, Bytes: 7, FileSize: 4, NameBytes: 4}
	_, err := entries(NewReader(bytes.NewReader(b), exact))
	must(t, err)
	for _, l := range []Limits{{Entries: 1}, {Bytes: 6}, {FileSize: 3}, {NameBytes: 3}} {
		if _, err := entries(NewReader(bytes.NewReader(b), l)); !errors.Is(err, ErrLimit) {
			t.Errorf("%+v: %v", l, err)
		}
	}
}

func TestCompare(t *testing.T) {
	sorted := []string{".", "!", "a", "a/b", "a/b/c", "a/b.c", "a!", "a.b", "ab", "\xff"}
	for i, a := range sorted {
		for j, b := range sorted {
			if got := Compare(a, b); got != max(-1, min(1, i-j)) {
				t.Errorf("Compare(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(stream(f, sample[:4]...).Bytes())
	f.Add(stream(f, append(sample[5:], regular("z", strings.Repeat("\x00", 5000)+"z"))...).Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		limits := Limits{FileSize: 1 << 20, Entries: 50}
		got, err := entries(NewReader(bytes.NewReader(data), limits))
		if err != nil {
			if !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrLimit) {
				t.Fatal(err)
			}
			return
		}
		if again, err := entries(NewReader(stream(t, got...), limits)); err != nil || !slices.Equal(got, again) {
			t.Fatalf("what was read does not survive writing: %v", err)
		}
	})
}
