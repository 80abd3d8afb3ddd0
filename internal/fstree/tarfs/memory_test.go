package tarfs

import (
	"archive/tar"
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

func TestEntriesDoNotHoldTheirHeaders(t *testing.T) {
	const count, padding = 40, 500 << 10
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for i := range count {
		long := fmt.Sprint(strings.Repeat("x", 200), i)
		header := tar.Header{Typeflag: tar.TypeSymlink, Name: long, Linkname: long, PAXRecords: map[string]string{"comment": strings.Repeat(" ", padding)}}
		if err := w.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	r, err := NewReader(t.Context(), &archive, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, entries := live(), make([]fstree.Entry, count)
	for i := range entries {
		if entries[i], err = r.Next(); err != nil {
			t.Fatal(err)
		}
	}
	if grown := live() - before; grown > count*padding/4 {
		t.Errorf("%d entries hold %d bytes", len(entries), grown)
	}
	runtime.KeepAlive(entries)
}
