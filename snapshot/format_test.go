package snapshot_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/snapshot"
)

// The store in testdata/format1 must open for ever. Never write it again.
func TestFormat1(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("testdata/format1")))
	s, err := snapshot.Open(snapshot.Config{Dir: dir})
	check(err)
	if freed, err := s.Collect(t.Context()); freed != 0 || err != nil {
		t.Fatalf("collected %d bytes, %v", freed, err)
	}
	history, err := s.List(t.Context(), "box")
	if err != nil || len(history) != 2 || !history[0].Pinned || history[1].Parent != history[0].ID || history[1].SystemBase != "example-base" {
		t.Fatalf("got %+v, %v", history, err)
	}
	if changes, err := s.Changes(t.Context(), history[0].ID, "box"); err != nil || len(changes) != 2 || changes[1].Path != "hard" {
		t.Errorf("changes: %v, %v", changes, err)
	}

	short := strings.NewReplacer(strings.Repeat("0123456789abcde\n", 100_000), "(lines)", strings.Repeat("\x00", 1<<20), "(MiB)")
	for system, want := range map[bool][]string{
		false: {
			"./ drwxr-xr-x ", "big -rw------- (lines)", "caf\xe9 urwxr-xr-x second", "dir/ dr-xr-xr-x ", "dir/empty -rw-r--r-- ",
			"fifo prw-r----- ", "hard ---------- caf\xe9", "link Lrwxrwxrwx /usr/bin/python3", "sparse -rw-r--r-- (MiB)(MiB)data(MiB)",
		},
		true: {"./ drwxr-xr-x ", ".wh.gone ---------- ", "opt/ drwxr-xr-x ", "opt/.wh..wh..opq ---------- ", "opt/tool -rwxr-xr-x installed"},
	} {
		var tarball bytes.Buffer
		check(s.Export(t.Context(), "box", &tarball, snapshot.ExportOptions{System: system}))
		var got []string
		for r := tar.NewReader(&tarball); ; {
			h, err := r.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			check(err)
			content, err := io.ReadAll(r)
			check(err)
			got = append(got, fmt.Sprint(h.Name, " ", h.FileInfo().Mode(), " ", h.Linkname, short.Replace(string(content))))
			if h.Size > 0 && (h.Uid != 1000 || h.Gid != 100 || h.ModTime.UnixNano() != 1767323045000000006) {
				t.Errorf("%q belongs to %d:%d, and is from %v", h.Name, h.Uid, h.Gid, h.ModTime)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %.100q", got)
		}
	}
}
