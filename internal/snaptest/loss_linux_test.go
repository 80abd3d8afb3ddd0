package snaptest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// These are the ways in which work could be lost without a word.

func parse(t *testing.T, dir, text string) *sandbox.Manifest {
	m, err := sandbox.ParseManifest([]byte(text), dir)
	must(t, err)
	return m
}

// do opens a sandbox for one script.
func (w world) do(backend sandbox.Backend, c sandbox.Config, script string) *sandbox.Sandbox {
	w.Helper()
	sb := w.openOn(backend, c)
	sh(w.T, sb, script)
	must(w, sb.Close())
	return sb
}

func TestSetupOnAnotherBaseLeavesTheWorkspaceAlone(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	treetest.Write(t, dir, map[string]string{"list": "fetched"})
	m := parse(t, dir, "entries: {list: {type: local_file, src: list}}\nsetup: ['echo default > config; cp list /usr/tool']")
	w.do(localtest.Backend(t), sandbox.Config{Name: "rebased", Manifest: m, Fetch: hostPaths}, "echo edited > config; printf mine > list")
	image := imagetest.Busybox(t)
	want(t, w.open(sandbox.Config{From: "rebased", Image: image, Fetch: hostPaths}), "cat config /usr/tool", "edited\nfetched")
	must(t, os.Remove(dir+"/list"))
	w.lose("rebased")
	must(t, w.open(sandbox.Config{Name: "rebased", Image: image, Fetch: hostPaths}).Close())
	want(t, w.open(sandbox.Config{From: "rebased", Fetch: hostPaths}), "cat config /usr/tool; [ -e /bin/busybox ]", "edited\nmine")
}

func TestAStopSavesNoHalfPatch(t *testing.T) {
	w := newWorld(t)
	sb := w.open(sandbox.Config{Name: "patched"})
	sh(t, sb, "for i in $(seq 200); do echo old > $i; done")
	patch := "*** Begin Patch\n"
	for i := range 200 {
		patch += fmt.Sprintf("*** Update File: %d\n-old\n+new\n", i+1)
	}
	var patching sync.WaitGroup
	defer patching.Wait()
	patching.Go(func() { _, _ = sb.ApplyPatch(t.Context(), patch+"*** End Patch\n") })
	testkit.Eventually(t, "the patch has begun", func() bool {
		text, _ := sb.ReadFile(t.Context(), "1")
		return string(text) != "old\n"
	})
	must(t, sb.Close())
	want(t, w.open(sandbox.Config{From: "patched"}), "ls -A | wc -l; cat * | sort -u | wc -l", "200\n1")
}

func TestABlockedEphemeralEntryIsWithheld(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	treetest.Write(t, dir, map[string]string{"env": "x"})
	m := parse(t, dir, "entries: {app/.env: {type: local_file, src: env, ephemeral: true}, other: {type: local_file, src: env, ephemeral: true}}")
	sb := w.open(sandbox.Config{Name: "blocked", Manifest: m, Fetch: hostPaths})
	sh(t, sb, "rm -r app; mkdir v2; ln -s v2 app")
	id := w.snapshot(sb).ID
	back, err := sb.Rollback(t.Context(), id, sandbox.RollbackOptions{})
	must(t, err)
	defer back.Close() //nolint:errcheck // the test is over
	for _, sb := range []*sandbox.Sandbox{back, w.open(sandbox.Config{From: id, Fetch: hostPaths})} {
		if want(t, sb, "ls -A . v2", ".:\napp\nother\nv2\n\nv2:"); !slices.Equal(sb.Restored().Withheld, []string{"app/.env"}) {
			t.Errorf("withheld: %q", sb.Restored().Withheld)
		}
	}
}

func TestAFailedRollbackLeavesTheSandboxAsItWas(t *testing.T) {
	w, dir, here := newWorld(t), t.TempDir(), localtest.Backend(t)
	treetest.Write(t, dir, map[string]string{"env": "x"})
	seed := w.open(sandbox.Config{})
	sh(t, seed, "mkdir -p env/full") // which the manifest's file cannot replace
	c := sandbox.Config{Name: "stays", Manifest: parse(t, dir, "entries: {env: {type: local_file, src: env, ephemeral: true}}"), Fetch: hostPaths}
	head := w.do(here, c, "echo work > f; echo scratch > env").LastSnapshot()
	bad := c
	bad.From, bad.Rollback = w.snapshot(seed).ID, &sandbox.RollbackOptions{Discard: true}
	if _, err := w.try(here, bad); err == nil {
		t.Fatal("the rollback succeeded")
	}
	if latest, err := w.store.Get(t.Context(), "stays"); err != nil || latest.ID != head {
		t.Errorf("the history has moved to %s, %v", latest.ID, err)
	}
	want(t, w.open(c), "cat f env", "work\nscratch")
}

func TestAForkLargerThanItsDiskRollsBack(t *testing.T) {
	w := newWorld(t)
	seed := w.open(sandbox.Config{})
	sh(t, seed, "yes | head -c 80M > big")
	id := w.snapshot(seed).ID
	c := sandbox.Config{From: id, Limits: sandbox.Limits{Disk: 64 << 20}}
	names := []string{""}
	if os.Geteuid() == 0 { // no one else can limit the disk of a named sandbox
		names = append(names, "small")
	}
	for _, c.Name = range names {
		sb := w.open(c)
		sh(t, sb, "touch junk")
		back, err := sb.Rollback(t.Context(), id, sandbox.RollbackOptions{})
		must(t, err)
		want(t, back, "ls; wc -c < big", "big\n83886080")
		must(t, back.Close())
	}
}

func TestARollbackCanDiscardWhatCannotBeSaved(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"", "discards"} {
		sb := w.open(sandbox.Config{Name: name})
		sh(t, sb, "echo good > f")
		id := w.snapshot(sb).ID
		sh(t, sb, "for i in $(seq 30); do d=$(printf %0200d 0); mkdir $d; cd $d; done")
		_, err := sb.Rollback(t.Context(), id, sandbox.RollbackOptions{})
		if err == nil {
			t.Fatal("files were discarded unasked")
		} else if name != "" {
			sb = w.open(sandbox.Config{Name: name})
		}
		back, err := sb.Rollback(t.Context(), id, sandbox.RollbackOptions{Discard: true})
		must(t, err)
		want(t, back, "ls", "f")
		must(t, back.Close())
	}
}

// A record that is put back is what a copy of the state folder has.
func TestAnOldCopyOfTheStateFolderIsBehind(t *testing.T) {
	w, here, c := newWorld(t), localtest.Backend(t), sandbox.Config{Name: "twin"}
	w.do(here, c, "echo 1 > f")
	path := filepath.Join(localtest.Config(t).Dir, "sandboxes", "twin", "record.json")
	record, err := os.ReadFile(path)
	w.do(here, c, "echo 2 > f")
	c.Snapshots.When = sandbox.SnapshotNever
	w.do(here, c, "echo twin > f")
	must(t, errors.Join(err, os.WriteFile(path, record, 0o600)))
	sb := w.open(c)
	want(t, sb, "cat f", "2")
	want(t, w.open(sandbox.Config{From: sb.Restored().Previous}), "cat f", "twin")
}

func TestNoOtherStoreReplacesTheFiles(t *testing.T) {
	w, here, c := newWorld(t), localtest.Backend(t), sandbox.Config{Name: "stores"}
	other := w
	var err error
	other.store, err = snapshot.Open(snapshot.Config{Dir: t.TempDir()})
	must(t, err)
	w.do(here, c, "echo first > f")
	id := other.do(here, c, "echo moved > f").LastSnapshot()
	other.do(here, sandbox.Config{Name: "stores", From: id, Rollback: &sandbox.RollbackOptions{}}, "echo live > f")
	if r := w.do(here, c, "[ $(cat f) = live ]").Restored(); r.Snapshot != "" {
		t.Errorf("back in the first store: %+v", r)
	}
	other.do(elsewhere(t), c, "echo theirs > f")
	if _, err := other.try(here, c); err == nil || !strings.Contains(err.Error(), "another store") {
		t.Errorf("with a store that has moved on: %v", err)
	}
	w.do(here, c, "[ $(cat f) = live ]")
	taken := other.do(here, sandbox.Config{Name: "stores", From: "stores", Rollback: &sandbox.RollbackOptions{}}, "[ $(cat f) = theirs ]")
	want(t, other.open(sandbox.Config{From: taken.Restored().Previous}), "cat f", "live")
}

func TestOfTwoSavesAtOnceOneYields(t *testing.T) {
	w, here, c := newWorld(t), localtest.Backend(t), sandbox.Config{Name: "overlap"}
	w.do(here, c, "echo common > f")
	quick := w.openOn(elsewhere(t), c)
	sh(t, quick, "echo quick > f")
	slow := w.openOn(relayBackend{here, relay{wanted: new(atomic.Int64), meanwhile: func() { must(t, quick.Close()) }}}, c)
	sh(t, slow, "echo slow > f")
	if err := slow.Close(); !errors.Is(err, sandbox.ErrConflict) {
		t.Errorf("the later save: %v", err)
	}
	sb := w.open(c)
	want(t, sb, "cat f", "quick")
	_, err := w.store.Prune(t.Context(), snapshot.Retention{KeepLast: 1})
	must(t, err)
	for _, id := range []string{slow.LastSnapshot(), sb.Restored().Previous} {
		want(t, w.open(sandbox.Config{From: id}), "cat f", "slow")
	}
}

func TestReplacedFilesAreSavedByTheirOwnManifest(t *testing.T) {
	w, there := newWorld(t), elsewhere(t)
	ephemeral := func(path string) sandbox.Config {
		return sandbox.Config{Name: "manifests", Manifest: parse(t, "", "entries: {"+path+": {type: file, content: x, ephemeral: true}}")}
	}
	mine := ephemeral("secret")
	mine.Snapshots.When = sandbox.SnapshotNever
	w.do(localtest.Backend(t), mine, "echo work > notes")
	w.do(there, ephemeral("notes"), "true")
	changes, err := w.store.Changes(t.Context(), "", w.open(sandbox.Config{Name: "manifests"}).Restored().Previous)
	if err != nil || len(changes) != 1 || changes[0].Path != "notes" {
		t.Errorf("saved %v, %v", changes, err)
	}
}

func TestFilesThatWereAsideComeBackAfterAKill(t *testing.T) {
	w, here, c := newWorld(t), localtest.Backend(t), sandbox.Config{Name: "aside", Snapshots: sandbox.SnapshotConfig{When: sandbox.SnapshotNever}}
	w.do(here, c, "echo work > f")
	dir := filepath.Join(localtest.Config(t).Dir, "sandboxes")
	must(t, errors.Join(os.Rename(dir+"/aside", dir+"/.aside"), os.Mkdir(dir+"/aside", 0o700)))
	infos, err := sandbox.List(t.Context(), here)
	if err != nil || !slices.ContainsFunc(infos, func(i sandbox.Info) bool { return i.Name == "aside" && i.Err == nil }) {
		t.Errorf("listed %v, %v", infos, err)
	}
	want(t, w.open(c), "cat f", "work")
}
