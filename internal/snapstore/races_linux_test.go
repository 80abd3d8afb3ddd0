package snapstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

// hooked is a real store that calls before ahead of each operation.
type hooked struct {
	snapblob.Store
	before func(op string) error
}

func (h hooked) Put(ctx context.Context, key string, parts ...[]byte) error {
	if err := h.before("put " + key); err != nil {
		return err
	}
	return h.Store.Put(ctx, key, parts...)
}

func (h hooked) Delete(ctx context.Context, key string) error {
	if err := h.before("delete " + key); err != nil {
		return err
	}
	return h.Store.Delete(ctx, key)
}

func (h hooked) Read(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if err := h.before("read " + key); err != nil {
		return nil, err
	}
	return h.Store.Read(ctx, key, offset, length)
}

func (h hooked) Keys(ctx context.Context, prefix string) ([]string, error) {
	if err := h.before("list " + prefix); err != nil {
		return nil, err
	}
	return h.Store.Keys(ctx, prefix)
}

// task is work by another process, which stops before its operation number at.
type task struct {
	stopped, done chan struct{}
	resume        func()
	err           error
}

func startTask(s *Store, at int, work func(*Store) error) *task {
	k := &task{stopped: make(chan struct{}), done: make(chan struct{})}
	resumed := make(chan struct{})
	k.resume = sync.OnceFunc(func() { close(resumed) })
	var count atomic.Int64
	own := New(hooked{s.blobs, func(string) error {
		n := count.Add(1)
		if n == int64(at) {
			close(k.stopped)
		}
		if n >= int64(at) {
			<-resumed
		}
		return nil
	}}, fstree.Limits{})
	go func() {
		defer close(k.done)
		k.err = work(own)
	}()
	return k
}

// interleave stops each of two tasks before each of its operations in turn, and lets
// the other run as far as it can meanwhile.
func interleave(t *testing.T, scene func(s *Store) (a, b func(*Store) error, check func())) {
	for _, swap := range []bool{false, true} {
		for at, more := 1, true; more; at++ {
			s := newStore(t)
			a, b, check := scene(s)
			if swap {
				a, b = b, a
			}
			first := startTask(s, at, a)
			select {
			case <-first.stopped:
			case <-first.done:
				more = false
			}
			second := startTask(s, 1<<30, b)
			select {
			case <-second.done:
			case <-time.After(100 * time.Millisecond): // it waits for the first
			}
			first.resume()
			<-first.done
			<-second.done
			must(t, errors.Join(first.err, second.err))
			if check(); t.Failed() {
				t.Fatalf("stopped at operation %d, swapped: %v", at, swap)
			}
		}
	}
}

func collect(s *Store) error {
	_, err := s.Collect(context.Background())
	return err
}

func verifyAll(t *testing.T, s *Store) {
	t.Helper()
	records, err := s.List(t.Context(), "")
	for _, r := range records {
		err = errors.Join(err, s.Verify(t.Context(), r))
	}
	heads, headsErr := s.Heads(t.Context())
	for _, head := range heads {
		_, getErr := s.Get(t.Context(), head.ID)
		err = errors.Join(err, getErr)
	}
	if err = errors.Join(err, headsErr); err != nil {
		t.Error(err)
	}
}

func twoFiles(t *testing.T) string {
	dir := t.TempDir()
	treetest.Write(t, dir, map[string]string{"a": treetest.Noise(1, 700_000), "b": treetest.Noise(2, 700_000)})
	settle()
	return dir
}

func TestCollectBesideASaveOfTheSameContent(t *testing.T) {
	t.Parallel()
	dir := twoFiles(t)
	interleave(t, func(s *Store) (a, b func(*Store) error, check func()) {
		must(t, s.Delete(t.Context(), saveFolder(t, s, dir, Label{}).ID))
		return collect, func(s *Store) error {
			_, err := s.SaveFolder(t.Context(), dir, Filter{}, Label{Name: "new"})
			return err
		}, func() { verifyAll(t, s) }
	})
}

func TestCollectBesideASaveWhoseParentIsDeleted(t *testing.T) {
	t.Parallel()
	source := Folder{Path: twoFiles(t)}
	interleave(t, func(s *Store) (a, b func(*Store) error, check func()) {
		parent, err := s.Save(t.Context(), Request{Workspace: Input{Source: source}})
		must(t, err)
		return func(s *Store) error { return errors.Join(s.Delete(t.Context(), parent.ID), collect(s)) },
			func(s *Store) error {
				_, err := s.Save(t.Context(), Request{Label: Label{Parent: parent.ID}, Workspace: Input{Source: source, Stamps: parent.WorkspaceStamps}})
				return err
			}, func() { verifyAll(t, s) }
	})
}

// heldSave starts a save, and returns once it has chosen its chunks. It then waits for finish.
func heldSave(t *testing.T, s *Store, req Request) (finish func()) {
	captured, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
	req.Captured = func() {
		close(captured)
		<-release
	}
	go func() {
		_, err := s.Save(t.Context(), req)
		done <- err
	}()
	<-captured
	return sync.OnceFunc(func() {
		close(release)
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestCollectWaitsForASaveThatMissedItsNotice(t *testing.T) {
	s, source := newStore(t), Folder{Path: twoFiles(t)}
	must(t, s.Delete(t.Context(), saveFolder(t, s, source.Path, Label{}).ID))
	var finish func()
	must(t, collect(New(hooked{s.blobs, func(op string) error {
		if strings.HasPrefix(op, "put "+noticePrefix) {
			finish = heldSave(t, s, Request{Workspace: Input{Source: source}})
			time.AfterFunc(200*time.Millisecond, finish)
		}
		return nil
	}}, fstree.Limits{})))
	finish()
	verifyAll(t, s)
}

// A parent that took up dead frames just before the notice is deleted before the second
// look, while its child is being saved under a lease that the collection never sees.
func TestASaveTakesNothingFromADoomedParent(t *testing.T) {
	s, source := newStore(t), Folder{Path: twoFiles(t)}
	must(t, s.Delete(t.Context(), saveFolder(t, s, source.Path, Label{}).ID))
	var parent *Saved
	var finish func()
	must(t, collect(New(hooked{s.blobs, func(op string) (err error) {
		if strings.HasPrefix(op, "put "+noticePrefix) {
			parent, err = s.Save(t.Context(), Request{Workspace: Input{Source: source}})
		} else if op == "list "+recordPrefix && parent != nil {
			finish = heldSave(t, s, Request{Label: Label{Parent: parent.ID}, Workspace: Input{Source: source, Stamps: parent.WorkspaceStamps}})
			err = s.Delete(t.Context(), parent.ID)
		}
		return err
	}}, fstree.Limits{})))
	finish()
	verifyAll(t, s)
}

func TestPruneAndCollectBesideAFork(t *testing.T) {
	t.Parallel()
	dir, empty := twoFiles(t), t.TempDir()
	interleave(t, func(s *Store) (a, b func(*Store) error, check func()) {
		old := saveFolder(t, s, dir, Label{Name: "box"})
		saveFolder(t, s, empty, Label{Name: "box"})
		return func(s *Store) error {
				_, err := s.Prune(t.Context(), Retention{KeepLast: 1})
				return errors.Join(err, collect(s))
			}, func(s *Store) error {
				if _, err := s.Derive(t.Context(), Label{Name: "fork", Parent: old.ID}); !errors.Is(err, ErrNotFound) {
					return err
				}
				return nil
			}, func() { verifyAll(t, s) }
	})
}

func TestPruneBesideASave(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	interleave(t, func(s *Store) (a, b func(*Store) error, check func()) {
		return func(s *Store) error {
				_, err := s.Prune(t.Context(), Retention{KeepLast: 1})
				return err
			}, func(s *Store) error {
				_, err := s.SaveFolder(t.Context(), dir, Filter{}, Label{Name: "box"})
				return err
			}, func() { verifyAll(t, s) }
	})
}

// halfDead leaves a pack whose first frames are dead, and returns what uses the rest.
func halfDead(t *testing.T, s *Store) *Record {
	dir := twoFiles(t)
	old := saveFolder(t, s, dir, Label{})
	must(t, os.Remove(dir+"/a"))
	r := saveFolder(t, s, dir, Label{Name: "box", Parent: old.ID})
	must(t, s.Delete(t.Context(), old.ID))
	return r
}

func TestCollectBesideARestore(t *testing.T) {
	t.Parallel()
	interleave(t, func(s *Store) (a, b func(*Store) error, check func()) {
		r := halfDead(t, s)
		return func(s *Store) error {
				freed, err := s.Collect(t.Context())
				if freed < 250_000 {
					return fmt.Errorf("freed %d bytes: %w", freed, err)
				}
				return err
			},
			func(s *Store) error { return s.Stream(t.Context(), io.Discard, r.Workspace) },
			func() { verifyAll(t, s) }
	})
}

func TestStoppingAtAnyOperationLeavesTheStoreWhole(t *testing.T) {
	t.Parallel()
	errStop := errors.New("stopped")
	dir := twoFiles(t)
	for at, stopped := int64(1), true; stopped; at++ {
		s := newStore(t)
		halfDead(t, s)
		var count atomic.Int64
		dying := New(hooked{s.blobs, func(op string) error {
			if !strings.HasPrefix(op, "read") && !strings.HasPrefix(op, "list") && count.Add(1) >= at {
				return errStop
			}
			return nil
		}}, fstree.Limits{})
		_, err := dying.SaveFolder(t.Context(), dir, Filter{Exclude: []string{"b"}}, Label{Name: "box"})
		if err == nil {
			_, err = dying.Prune(t.Context(), Retention{KeepLast: 1})
		}
		if err == nil {
			err = collect(dying)
		}
		if stopped = errors.Is(err, errStop); !stopped {
			must(t, err)
		}
		verifyAll(t, s)
		r := saveFolder(t, s, dir, Label{Name: "box"})
		_, err = s.Prune(t.Context(), Retention{KeepLast: 1})
		must(t, errors.Join(err, collect(s), s.Verify(t.Context(), r)))
		ids, _ := s.ids(t.Context())
		if notices, _ := s.blobs.Keys(t.Context(), noticePrefix); len(notices) > 0 || len(ids) != 1 {
			t.Fatalf("after a stop at %d, %v and %v are left", at, notices, ids)
		}
	}
}
