package tasklog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/snapblob"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

func written(t *testing.T, entries ...string) (snapblob.Folder, *Log) {
	t.Helper()
	blobs := snapblob.Folder(t.TempDir())
	l := New(blobs, "a")
	for _, entry := range entries {
		if err := l.Append(t.Context(), []byte(entry)); err != nil {
			t.Fatal(err)
		}
	}
	return blobs, l
}

func read(t *testing.T, l *Log) string {
	t.Helper()
	var entries [][]byte
	if err := l.Read(t.Context(), func(data []byte) error {
		entries = append(entries, data)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%s", entries)
}

func TestAtMostOneWriterWins(t *testing.T) {
	for range 30 {
		blobs, _ := written(t, "first")
		logs, errs := []*Log{New(blobs, "a"), New(blobs, "a"), New(blobs, "a")}, make([]error, 3)
		var writers sync.WaitGroup
		for _, l := range logs {
			read(t, l)
		}
		for i, l := range logs {
			writers.Go(func() { errs[i] = l.Append(t.Context(), fmt.Append(nil, i)) })
		}
		writers.Wait()
		want := "[first]"
		for i, err := range errs {
			if err == nil {
				want = fmt.Sprintf("%s %d]", want[:len(want)-1], i)
			} else if !errors.Is(err, ErrConflict) {
				t.Fatal(err)
			}
		}
		if got := read(t, New(blobs, "a")); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestALoserThatCrashedIsPassedOver(t *testing.T) {
	blobs, l := written(t, "1")
	first := l.last
	if err := errors.Join(l.Append(t.Context(), []byte("2")), l.Append(t.Context(), []byte("3")),
		blobs.Put(t.Context(), l.path(key{2, "ffffffffffffffff", first.id}), []byte("lost")), l.Append(t.Context(), []byte("4"))); err != nil {
		t.Fatal(err)
	}
	if got := read(t, New(blobs, "a")); got != "[1 2 3 4]" {
		t.Errorf("got %s", got)
	}
}

func TestDamageIsNamed(t *testing.T) {
	for i := range 5 {
		blobs, l := written(t, "1", "2", "3")
		keys, _ := l.keys(t.Context())
		file := filepath.Join(string(blobs), l.path(keys[i%3]))
		if err := os.Remove(file); err != nil || i < 3 && os.WriteFile(file, []byte("something else"), 0o600) != nil {
			t.Fatal("cannot change", file)
		}
		if err := New(blobs, "a").Read(t.Context(), func([]byte) error { return nil }); !errors.Is(err, snapstore.ErrDamaged) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestRemovalStopsAWriter(t *testing.T) {
	blobs, l := written(t, "1")
	if err := New(blobs, "A").Append(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if existed, err := New(blobs, "a").Remove(t.Context()); !existed || err != nil {
		t.Fatal(existed, err)
	}
	if err := l.Append(t.Context(), []byte("2")); !errors.Is(err, ErrConflict) {
		t.Errorf("got %v", err)
	}
	if names, err := Names(t.Context(), blobs); err != nil || !slices.Equal(names, []string{"A"}) {
		t.Errorf("got %v, %v", names, err)
	}
}

// interrupted does something before its first deletion, and after it.
type interrupted struct {
	snapblob.Store
	before, after func()
}

func (s *interrupted) Delete(ctx context.Context, key string) error {
	before, after := s.before, s.after
	s.before, s.after = func() {}, func() {}
	before()
	defer after()
	return s.Store.Delete(ctx, key)
}

func TestAWriterDoesNotOutrunARemoval(t *testing.T) {
	blobs, l := written(t, "1", "2")
	var early, late error
	slow := &interrupted{blobs, func() { early = l.Append(t.Context(), []byte("3")) }, func() { late = l.Append(t.Context(), []byte("4")) }}
	if _, err := New(slow, "a").Remove(t.Context()); err != nil || early != nil || !errors.Is(late, ErrConflict) {
		t.Errorf("the removal gave %v, and the writer %v and %v", err, early, late)
	}
	if names, err := Names(t.Context(), blobs); err != nil || len(names) > 0 {
		t.Errorf("got %v, %v", names, err)
	}
}
