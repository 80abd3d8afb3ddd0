//go:build linux

package snapshot_test

import (
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func expectList(t *testing.T, s *snapshot.Store, name string, want ...snapshot.Info) {
	t.Helper()
	got, err := s.List(t.Context(), name)
	if err != nil || !slices.EqualFunc(got, want, func(a, b snapshot.Info) bool { return a.ID == b.ID }) {
		t.Fatalf("%q has\n%v, %v; want\n%v", name, got, err, want)
	}
}

func TestRetention(t *testing.T) {
	s, store := newStore(t)
	ctx, dir := t.Context(), folderWith(t, map[string]string{"f": "x"})
	unnamed, first, plain := save(t, s, dir, ""), save(t, s, dir, "a"), save(t, s, dir, "a")
	pinned, err := s.Save(ctx, dir, snapshot.SaveOptions{Name: "a", Pinned: true})
	must(t, err)
	derive := func(name string) snapshot.Info {
		r, err := (*snapstore.Store)(s).Derive(ctx, snapstore.Label{Name: name, Parent: first.ID, Origin: true})
		must(t, err)
		return snapshot.Info{ID: r.ID}
	}
	origin := derive("fork")
	derive(snapstore.TempName("abandoned", time.Now().Add(-time.Minute)))
	second, last := save(t, s, dir, "a"), save(t, s, dir, "a")
	forkOld, forkLast := save(t, s, dir, "fork"), save(t, s, dir, "fork")
	prune := func(keep snapshot.Retention) {
		t.Helper()
		_, err := s.Prune(ctx, keep)
		must(t, err)
	}
	if _, err := s.Prune(ctx, snapshot.Retention{}); err == nil {
		t.Error("a retention without a rule was accepted")
	}
	prune(snapshot.Retention{KeepLast: 1, KeepFor: time.Hour})
	expectList(t, s, "a", first, plain, pinned, second, last)
	prune(snapshot.Retention{Name: "a", KeepLast: 2})
	expectList(t, s, "a", pinned, second, last)
	expectList(t, s, "", unnamed, pinned, origin, second, last, forkOld, forkLast)
	prune(snapshot.Retention{KeepFor: time.Nanosecond})
	expectList(t, s, "", unnamed, pinned, origin, last, forkLast)

	if err := s.Delete(ctx, last.ID); !errors.Is(err, snapshot.ErrInUse) {
		t.Errorf("deleting the latest: %v", err)
	}
	must(t, s.Delete(ctx, origin.ID))
	expectList(t, s, "fork", forkLast)
	if err := s.Delete(ctx, origin.ID); !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("deleting twice: %v", err)
	}
	_, err = s.Forget(ctx, "a")
	must(t, err)
	expectList(t, s, "", unnamed, pinned, forkLast)
	if names, err := s.Names(ctx); err != nil || !maps.Equal(names, map[string]string{"fork": forkLast.ID}) {
		t.Errorf("names: %v, %v", names, err)
	}

	others := []string{
		"heads/a/notes.txt", "leases/flat.pdf", "notices/delete-me", "packs/0123456789abcdef0123456789abcdef", "packs/notes.txt",
		"snapshots/holiday.jpg", "tmp/abcdefghijklmnopqrstuvwxyz", "tmp/sub/abcdefghijklmnopqrstuvwxyz.paddock",
	}
	for _, path := range others {
		treetest.Write(t, store, map[string]string{path: "somebody else's"})
	}
	prune(snapshot.Retention{KeepLast: 1})
	_, err = s.Forget(ctx, "fork")
	must(t, errors.Join(err, s.Delete(ctx, unnamed.ID), s.Delete(ctx, pinned.ID)))
	_, err = s.Collect(ctx)
	if left, _ := filesIn(t, store); err != nil || !slices.Equal(left, others) {
		t.Errorf("%v are left, %v", left, err)
	}
}

func TestCollectFreesPartsOfPacks(t *testing.T) {
	s, store := newStore(t)
	dir := folderWith(t, map[string]string{"a": "small", "big": treetest.Noise(1, 6<<20), "z": "small too"})
	save(t, s, dir, "box")
	must(t, os.Remove(dir+"/big"))
	save(t, s, dir, "box")
	_, err := s.Prune(t.Context(), snapshot.Retention{KeepLast: 1})
	must(t, err)
	_, before := filesIn(t, store)
	freed, err := s.Collect(t.Context())
	if _, after := filesIn(t, store); err != nil || after != before-freed || after > 1<<20 {
		t.Errorf("from %d to %d bytes, with %d freed, %v", before, after, freed, err)
	}
	treetest.Equal(t, restore(t, s, "box"), treetest.Describe(t, dir))

	// This Store has seen the collected chunks, and must not count on them.
	treetest.Write(t, dir, map[string]string{"big": treetest.Noise(1, 6<<20)})
	must(t, s.Verify(t.Context(), save(t, s, dir, "").ID))
}
