package sandbox_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func prints(t *testing.T, sb *sandbox.Sandbox, script, want string) {
	t.Helper()
	if got := localtest.Sh(t, sb, script); got != want {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func storeIn(t *testing.T, dir string) sandbox.SnapshotConfig {
	store, err := snapshot.Open(snapshot.Config{Dir: dir})
	ok(t, err)
	return sandbox.SnapshotConfig{Store: store}
}

func TestLossIsToldOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", "evicted"} {
		p, ctx := newProvider(t), t.Context()
		if name != "" {
			p.dress = withGuest
		}
		m, err := sandbox.ParseManifest([]byte(`{entries: {note: {type: file, content: fetched, ephemeral: true}}, setup: ['echo tool > ~/tool']}`), "")
		ok(t, err)
		sb := localtest.OpenOn(t, p, sandbox.Config{Name: name, Manifest: m})
		localtest.Sh(t, sb, "echo saved > file")
		info, err := sb.Checkpoint(ctx)
		ok(t, err)
		localtest.Sh(t, sb, "echo later > file")
		background, err := sb.Start(ctx, sandbox.Shell("sleep 1000"))
		ok(t, err)

		p.last().evict()
		testkit.Eventually(t, "the loss is counted", func() bool { return sb.Restarts() == 1 })
		_, err = background.Wait(ctx)
		says(t, err, "evicted")
		err = sb.WriteFile(ctx, "file", []byte("not done"))
		says(t, err, "evicted", info.ID, "earlier", "processes and later changes are gone")
		if lost, is := errors.AsType[*sandbox.LostError](err); !is || lost.Snapshot != info.ID || lost.Saved.After(info.Time) || lost.Saved.IsZero() {
			t.Errorf("got %#v for a snapshot of %v", err, info.Time)
		}
		prints(t, sb, "cat file ~/tool note", "saved\ntool\nfetched")

		cmd := sandbox.Shell("echo; sleep 1000")
		cmd.Stdout = onWrite(p.last().evict)
		_, err = sb.Run(ctx, cmd)
		says(t, err, "evicted", info.ID)
		prints(t, sb, "cat file", "saved\n") // the call under way was told
		if sb.Restarts() != 2 || sb.Err() != nil {
			t.Errorf("%d restarts, and the error %v", sb.Restarts(), sb.Err())
		}
	}
}

type onWrite func()

func (f onWrite) Write(b []byte) (int, error) {
	f()
	return len(b), nil
}

func TestAcknowledgedStepsSurvive(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	p.dress = withGuest
	sb := localtest.OpenOn(t, p, sandbox.Config{Snapshots: sandbox.SnapshotConfig{When: sandbox.SnapshotEachStep}})
	const writers = 4
	acknowledged, count := make(chan []string), new(atomic.Int32)
	for w := range writers {
		go func() {
			var names []string
			for i := 0; sb.Restarts() < 2 && t.Context().Err() == nil; i++ {
				name := fmt.Sprint(w, "-", i)
				if err := sb.WriteFile(t.Context(), name, []byte(name)); err == nil {
					names = append(names, name)
					count.Add(1)
				} else if !errors.As(err, new(*sandbox.LostError)) {
					t.Error(err)
				}
			}
			acknowledged <- names
		}()
	}
	for i := range 2 {
		target := count.Load() + 3*writers
		testkit.Eventually(t, "writes are acknowledged", func() bool { return count.Load() >= target })
		p.last().evict()
		testkit.Eventually(t, "the loss is counted", func() bool { return sb.Restarts() > i })
	}
	var all []string
	for range writers {
		all = append(all, <-acknowledged...)
	}
	_, _ = sb.Stat(t.Context(), ".") // which may be told of the loss
	prints(t, sb, "cat "+strings.Join(all, " "), strings.Join(all, ""))
}

func TestRebuildingFailsAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	p, ctx := newProvider(t), t.Context()
	var full atomic.Bool
	p.with = func(*sandbox.Spec) error {
		if full.Load() {
			return errors.New("no node has room")
		}
		return nil
	}
	sb, err := sandbox.Open(ctx, p, sandbox.Config{Name: "no-room"})
	ok(t, err)
	ok(t, errors.Join(sb.WriteFile(ctx, "file", []byte("work")), sb.Pause(ctx)))
	full.Store(true)
	says(t, sb.Resume(ctx), "no node has room")
	if !sb.Paused() {
		t.Error("it is no longer paused")
	}
	full.Store(false)
	ok(t, sb.Resume(ctx))

	full.Store(true)
	p.last().evict()
	_, err = sb.Stat(ctx, "file")
	says(t, err, "evicted", "no node has room")
	says(t, sb.Close(), "evicted", "later changes are gone")
	full.Store(false)
	prints(t, localtest.OpenOn(t, p, sandbox.Config{Name: "no-room", Existing: true}), "cat file", "work")
}

func TestForkOutlivesItsSnapshot(t *testing.T) {
	t.Parallel()
	p, c := newProvider(t), sandbox.Config{Snapshots: storeIn(t, t.TempDir())}
	parent := localtest.OpenOn(t, p, c)
	localtest.Sh(t, parent, "echo inherited > file")
	info, err := parent.Checkpoint(t.Context())
	ok(t, err)
	c.From = info.ID
	fork := localtest.OpenOn(t, p, c)
	ok(t, parent.Close())
	_, err = c.Snapshots.Store.Collect(t.Context())
	ok(t, err)
	p.last().evict()
	_, err = fork.Stat(t.Context(), ".")
	says(t, err, "evicted", "goes back")
	prints(t, fork, "cat file", "inherited\n")
}

func TestFailedPauseLosesNothing(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	p.dress = withGuest
	store, err := snapshot.Open(snapshot.Config{Dir: t.TempDir(), Limits: snapshot.Limits{Entries: 3}})
	ok(t, err)
	sb := localtest.OpenOn(t, p, sandbox.Config{Snapshots: sandbox.SnapshotConfig{Store: store}})
	localtest.Sh(t, sb, "touch a b c d")
	says(t, sb.Pause(t.Context()), "too large")
	prints(t, sb, "echo *", "a b c d\n")
}

func TestChangesDoNotPileUpSnapshots(t *testing.T) {
	t.Parallel()
	c := sandbox.Config{Snapshots: storeIn(t, t.TempDir())}
	c.Snapshots.Keep = 2
	sb := localtest.Open(t, c)
	first, err := sb.Checkpoint(t.Context())
	ok(t, err)
	for i := range 12 {
		ok(t, sb.WriteFile(t.Context(), fmt.Sprint(i), nil))
		if changes, err := sb.Changes(t.Context(), first.ID); err != nil || len(changes) != i+1 {
			t.Fatalf("%d changes after %d writes: %v", len(changes), i+1, err)
		}
	}
	if all, err := c.Snapshots.Store.List(t.Context(), ""); err != nil || len(all) > 4 {
		t.Errorf("%d snapshots: %v", len(all), err)
	}
}
