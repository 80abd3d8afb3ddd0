package snaptest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func policy(t *testing.T, host string) (p egress.Policy) {
	must(t, p.UnmarshalJSON([]byte(`{"allow": ["`+host+`"]}`)))
	return p
}

func wantPolicy(t *testing.T, sb *sandbox.Sandbox, host string) {
	t.Helper()
	if got, _ := sb.Policy().MarshalJSON(); !strings.Contains(string(got), host) {
		t.Errorf("the policy is %s, and lacks %s", got, host)
	}
}

func manifest(t *testing.T) *sandbox.Manifest {
	source := filepath.Join(t.TempDir(), "source")
	must(t, os.WriteFile(source, []byte("fetched\n"), 0o644))
	m, err := sandbox.ParseManifest(fmt.Appendf(nil, `{"environment": {"value": {"WORD": "set"}}, "entries": {
		"given": {"type": "file", "content": "given\n"}, "passing": {"type": "local_file", "src": %q, "ephemeral": true}}}`, source), "")
	must(t, err)
	return m
}

var hostPaths = sandbox.FetchConfig{HostPaths: true}

func TestAutomaticSnapshots(t *testing.T) {
	w := newWorld(t)
	count := func(when, name string, n int) {
		t.Helper()
		if got := w.history(name); len(got) != n {
			t.Fatalf("%s: there are %d snapshots, want %d", when, len(got), n)
		}
	}
	unnamed := w.open(sandbox.Config{})
	sh(t, unnamed, "touch x")
	must(t, errors.Join(unnamed.Pause(t.Context()), unnamed.Close()))
	never := w.open(sandbox.Config{Name: "never", Snapshots: sandbox.SnapshotConfig{When: sandbox.SnapshotNever}})
	sh(t, never, "touch x")
	must(t, never.Close())
	count("without a name, or never", "", 0)

	sb := w.open(sandbox.Config{Name: "auto"})
	sh(t, sb, "echo 1 > f")
	count("after a step", "auto", 0)
	must(t, errors.Join(sb.Pause(t.Context()), sb.Resume(t.Context()), sb.Pause(t.Context()), sb.Resume(t.Context())))
	count("after two pauses", "auto", 1)
	sh(t, sb, "echo 2 > f")
	must(t, sb.Close())
	count("after a stop", "auto", 2)
	sb = w.open(sandbox.Config{Name: "auto", Limits: sandbox.Limits{Idle: time.Second}})
	sh(t, sb, "echo 3 > f")
	<-sb.Done()
	count("when idle", "auto", 3)
	want(t, w.open(sandbox.Config{From: "auto"}), "cat f", "3")

	sb = w.open(sandbox.Config{Snapshots: sandbox.SnapshotConfig{When: sandbox.SnapshotEachStep, Keep: 2}})
	for i := range 10 {
		sh(t, sb, fmt.Sprint("echo ", i, " > f"))
	}
	if n := len(w.history("")) - 3; n < 2 || n > 4 {
		t.Errorf("%d of ten steps are kept", n)
	}
	want(t, w.open(sandbox.Config{From: sb.LastSnapshot()}), "cat f", "9")
	must(t, sb.Close())
	count("after the end of one without a name", "", 3)
}

func TestANameMovesBetweenMachines(t *testing.T) {
	w, here, there := newWorld(t), localtest.Backend(t), elsewhere(t)
	c := sandbox.Config{Name: "moves", Fetch: hostPaths}
	first := c
	first.Manifest, first.Egress.Policy = manifest(t), policy(t, "kept.example")
	a := w.openOn(here, first)
	sh(t, a, "echo a > f; echo edited > passing; echo tool > /opt/tool")
	must(t, a.Close())

	b := w.openOn(there, c)
	want(t, b, "cat f given passing /opt/tool; echo $WORD; echo b > f", "a\ngiven\nfetched\ntool\nset")
	wantPolicy(t, b, "kept.example")
	must(t, b.Close())
	if r := b.Restored(); !r.Rebuilt || r.Snapshot != a.LastSnapshot() || r.Previous != "" {
		t.Errorf("rebuilt: %+v", r)
	}
	again := w.openOn(here, c)
	want(t, again, "cat f; echo again > f", "b")
	if r := again.Restored(); !r.Rebuilt || !w.pinned(r.Previous) {
		t.Errorf("behind: %+v", r)
	}

	// With both open, the first to save wins, and the other says so and loses nothing.
	b = w.openOn(there, c)
	sh(t, b, "echo first > f")
	must(t, b.Close())
	if err := again.Close(); !errors.Is(err, sandbox.ErrConflict) || !strings.Contains(err.Error(), again.LastSnapshot()) {
		t.Errorf("the second to save: %v", err)
	}
	last := w.openOn(here, c)
	want(t, last, "cat f", "first")
	want(t, w.open(sandbox.Config{From: last.Restored().Previous, Fetch: hostPaths}), "cat f", "again")
	pinned := w.snapshot(last)
	must(t, last.Close())

	if err := sandbox.Remove(t.Context(), here, "moves", sandbox.RemoveOptions{}); err == nil {
		t.Error("it was removed without its store")
	}
	must(t, sandbox.Remove(t.Context(), here, "moves", sandbox.RemoveOptions{Store: w.store}))
	want(t, w.openOn(here, c), "ls", "")
	must(t, w.store.Verify(t.Context(), pinned.ID))
}

func TestForksAreIndependent(t *testing.T) {
	w := newWorld(t)
	source := w.open(sandbox.Config{Name: "source", Egress: egress.Config{Policy: policy(t, "source.example")}})
	sh(t, source, padding)
	id := w.snapshot(source).ID
	a, b := w.open(sandbox.Config{From: id, Name: "fork-a"}), w.open(sandbox.Config{From: "source", Egress: egress.Config{Policy: policy(t, "own.example")}})
	sh(t, a, "echo a > pad/1")
	want(t, b, "cat pad/1; rm pad/2", "1")
	want(t, source, "cat pad/1 pad/2", "1\n2")
	wantPolicy(t, a, "source.example")
	wantPolicy(t, b, "own.example")
	idle := w.open(sandbox.Config{From: id, Name: "fork-idle"})
	sh(t, idle, "true")
	if must(t, idle.Close()); len(w.history("fork-idle")) != 1 {
		t.Error("a fork that changed nothing took a snapshot")
	}
	must(t, a.Close())
	a = w.open(sandbox.Config{From: id[:8], Name: "fork-a"})
	want(t, a, "cat pad/1 pad/2", "a\n2")
	must(t, a.Close())
	for cause, c := range map[string]sandbox.Config{
		"is no fork of":    {From: w.snapshot(b).ID, Name: "fork-a"},
		"no such snapshot": {From: "missing", Name: "fork-b"},
		"no such sandbox":  {From: id, Name: "fork-b", Rollback: &sandbox.RollbackOptions{}},
	} {
		if _, err := w.try(localtest.Backend(t), c); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", cause, err)
		}
	}
}

func (w world) changes(sb *sandbox.Sandbox, since string) string {
	w.Helper()
	changes, err := sb.Changes(w.Context(), since)
	must(w, err)
	var paths []string
	for _, c := range changes {
		paths = append(paths, map[bool]string{true: "+"}[c.Before == nil]+map[bool]string{true: "-"}[c.After == nil]+c.Path)
	}
	return strings.Join(paths, " ")
}

func TestRollbackAndChanges(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"", "rolls"} {
		sb := w.open(sandbox.Config{Name: name, Manifest: manifest(t), Fetch: hostPaths, Egress: egress.Config{Policy: policy(t, "wide.example")}})
		sh(t, sb, "echo good > f; echo 1 > /opt/tool; echo edit > passing")
		good := w.snapshot(sb)
		sh(t, sb, "echo bad > f; rm given; touch junk; echo 2 > /opt/tool; rm /usr/bin/tac")
		must(t, sb.SetPolicy(policy(t, "narrow.example")))
		if all, since := w.changes(sb, ""), w.changes(sb, good.ID); all != "+f -given +junk" || since != "f -given +junk" || good.Entries != 3 {
			t.Errorf("since creation: %s; since the snapshot: %s; it has %d entries", all, since, good.Entries)
		}
		sh(t, sb, "echo worse > f")
		back, err := sb.Rollback(t.Context(), good.ID, sandbox.RollbackOptions{})
		must(t, err)
		want(t, back, "ls; cat f passing /opt/tool; ls /usr/bin/tac", "f\ngiven\npassing\ngood\nfetched\n1\n/usr/bin/tac")
		wantPolicy(t, back, "narrow.example")
		if got := w.changes(back, ""); got != "+f" || !errors.Is(sb.Err(), sandbox.ErrClosed) {
			t.Errorf("after the rollback: %s, and the old sandbox says %v", got, sb.Err())
		}
		undone, err := back.Rollback(t.Context(), back.Restored().Previous, sandbox.RollbackOptions{})
		must(t, err)
		want(t, undone, "cat f /opt/tool", "worse\n2")
		must(t, undone.Close())
	}
	w.lose("rolls")
	rebuilt := w.open(sandbox.Config{Name: "rolls", Fetch: hostPaths})
	want(t, rebuilt, "cat f", "worse")
	wantPolicy(t, rebuilt, "narrow.example")
}

func TestDamageReplacesNothing(t *testing.T) {
	w := newWorld(t)
	seed := w.open(sandbox.Config{})
	sh(t, seed, "head -c 1M /dev/urandom > big")
	id := w.snapshot(seed).ID
	packs, _ := filepath.Glob(w.dir + "/packs/*")
	pack, err := os.ReadFile(packs[0])
	pack[len(pack)/2] ^= 1
	must(t, errors.Join(err, os.WriteFile(packs[0], pack, 0o600)))
	damaged := func(err error) {
		t.Helper()
		if !errors.Is(err, snapshot.ErrDamaged) || !strings.Contains(err.Error(), filepath.Base(packs[0])) || !strings.Contains(err.Error(), "big") {
			t.Errorf("got %v", err)
		}
	}
	for _, name := range []string{"", "unharmed"} {
		sb := w.open(sandbox.Config{Name: name})
		sh(t, sb, "echo mine > f")
		_, err := sb.Rollback(t.Context(), id, sandbox.RollbackOptions{})
		damaged(err)
		want(t, sb, "ls", "f")
		must(t, sb.Close())
	}
	for _, c := range []sandbox.Config{{Name: "unharmed", From: id, Rollback: &sandbox.RollbackOptions{}}, {Name: "half-made", From: id}, {From: id, Snapshots: sandbox.SnapshotConfig{Copy: true}}} {
		_, err := w.try(localtest.Backend(t), c)
		damaged(err)
	}
	want(t, w.open(sandbox.Config{Name: "unharmed"}), "ls", "f")
	if _, err := w.try(localtest.Backend(t), sandbox.Config{Name: "half-made", Existing: true}); !errors.Is(err, sandbox.ErrNotFound) {
		t.Errorf("after a failed fork: %v", err)
	}
}

func TestATreeBeyondTheLimitsCanBeMended(t *testing.T) {
	need(t, "python3")
	w := newWorld(t)
	var err error
	w.store, err = snapshot.Open(snapshot.Config{Dir: w.dir, Limits: snapshot.Limits{Entries: 3000}})
	must(t, err)
	c := sandbox.Config{Name: "excess"}
	spoil := func(cause, script string) {
		t.Helper()
		sb := w.open(c)
		sh(t, sb, "echo work >> f; mkdir x; cd x; "+script)
		if err := sb.Close(); err == nil || !strings.Contains(err.Error(), cause) || len(err.Error()) > 300 {
			t.Fatalf("%s: %.400v", cause, err)
		}
	}
	const deep = "python3 -c 'import os\nfor _ in range(2500): os.mkdir(\"d\"); os.chdir(\"d\")'"
	for cause, script := range map[string]string{"over 4095 bytes": deep, "over 3000 entries": "touch $(seq 3000)"} {
		spoil(cause, script)
		sb := w.open(c)
		sh(t, sb, "rm -r x")
		must(t, sb.Close())
	}
	want(t, w.open(sandbox.Config{From: "excess"}), "cat f", "work\nwork")
	spoil("over 4095 bytes", deep)
	must(t, sandbox.Remove(t.Context(), localtest.Backend(t), "excess", sandbox.RemoveOptions{Store: w.store}))
}

const ownerVariable = "SNAPTEST_OWNER"

// beOwner writes numbers, and prints each once it is saved. After each it rolls back
// to that snapshot, so that a kill can come at any point of either.
func beOwner(job []string) {
	check := func(err error) {
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	ctx := context.Background()
	backend, err := local.New(local.Config{Dir: job[0], GuestPath: job[1]})
	check(err)
	store, err := snapshot.Open(snapshot.Config{Dir: job[2]})
	check(err)
	sb, err := sandbox.Open(ctx, backend, sandbox.Config{Name: "killed", Snapshots: sandbox.SnapshotConfig{Store: store}})
	check(err)
	for {
		res, err := sb.Run(ctx, sandbox.Shell("n=$(( $(cat n) + 1 )); { echo $n; head -c 1M /dev/urandom; } > new; sha256sum < new > sum.$n; mv new big.$n; echo $n > new; mv new n; rm -f *.$((n-1)); cat n"))
		check(err)
		info, err := sb.Snapshot(ctx)
		check(err)
		fmt.Print(string(res.Stdout))
		if job[3] == "true" {
			sb, err = sb.Rollback(ctx, info.ID, sandbox.RollbackOptions{})
			check(err)
		}
	}
}

func TestTheOwnerIsKilled(t *testing.T) {
	w, c := newWorld(t), localtest.Config(t)
	sb := w.open(sandbox.Config{Name: "killed"})
	sh(t, sb, "echo 0 > n")
	must(t, sb.Close())
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 6 {
		owner := exec.Command(os.Args[0])
		owner.Env = append(os.Environ(), ownerVariable+"="+strings.Join([]string{c.Dir, c.GuestPath, w.dir, fmt.Sprint(round%2 == 0)}, "\n"))
		out, err := owner.StdoutPipe()
		must(t, errors.Join(err, owner.Start()))
		saved, last := 0, time.Now()
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n, last = n+1, time.Now() {
			if saved, err = strconv.Atoi(lines.Text()); err != nil {
				t.Fatal(lines.Text())
			} else if n == 1 { // somewhere in a turn as long as the last
				time.AfterFunc(time.Duration(r.Int64N(int64(time.Since(last)))), func() { _ = owner.Process.Kill() })
			}
		}
		_ = owner.Wait()
		whole := fmt.Sprintf("n=$(cat n); [ $n -ge %d ]; sha256sum < big.$n | cmp - sum.$n", saved)
		sb := w.open(sandbox.Config{Name: "killed"})
		sh(t, w.open(sandbox.Config{From: "killed"}), whole)
		sh(t, sb, whole)
		must(t, sb.Close())
	}
}
