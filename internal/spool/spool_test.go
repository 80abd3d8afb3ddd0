package spool

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func fill(s *Spool, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for piece := range slices.Chunk(data, 50_001) {
		_, _ = s.Write(piece)
	}
	return data
}

// holds checks that all is there in order, but for one gap that is owned up to.
func holds(t *testing.T, s *Spool, data []byte, whole bool) {
	t.Helper()
	got, err := io.ReadAll(s.Reader())
	before, after, gap := bytes.Cut(got, fmt.Appendf(nil, "\n[… %d bytes were not kept …]\n", s.Lost()))
	if err != nil || gap == whole || !bytes.HasPrefix(data, before) || !bytes.HasSuffix(data, after) ||
		len(before)+len(after)+int(s.Lost()) != len(data) || s.Size() != int64(len(data)) || len(before)+len(after) > int(s.Limit)+Edge {
		t.Errorf("%d bytes: got %d and %d around %d lost: %v", len(data), len(before), len(after), s.Lost(), err)
	}
	first, last := s.Ends(Edge)
	if len(data) <= 2*Edge && (!bytes.Equal(first, data) || last != nil) ||
		len(data) > 2*Edge && (!bytes.Equal(first, data[:Edge]) || !bytes.Equal(last, data[len(data)-Edge:])) {
		t.Errorf("%d bytes: wrong ends of %d and %d", len(data), len(first), len(last))
	}
	if memory := cap(s.head) + cap(s.tail); memory > 5*Edge {
		t.Errorf("%d bytes: %d are in memory", len(data), memory)
	}
}

func TestSizes(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const limit = 4 << 20
	var budget Budget
	for _, size := range []int{0, 1, Edge, 2 * Edge, 2*Edge + 1, 3 * Edge, limit, 3 * limit} {
		s := &Spool{Limit: limit, Budget: &budget}
		holds(t, s, fill(s, size), size <= limit)
		s.Close()
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 || budget.used.Load() != 0 {
		t.Errorf("%v and %d bytes are left", left, budget.used.Load())
	}
}

func TestWithoutRoomTheEndsAreKept(t *testing.T) {
	s := &Spool{Limit: 64 << 20, Budget: new(Budget)}
	s.Budget.used.Store(budgetSize - 1<<20)
	holds(t, s, fill(s, 4<<20), false)
	s.Close()

	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	s = &Spool{Limit: 64 << 20, Budget: new(Budget)}
	holds(t, s, fill(s, 4<<20), false)
}
