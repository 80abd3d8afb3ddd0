package sandboxtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func init() {
	groups = append(groups, group{"Snapshots", map[string]func(suite, *testing.T){
		"ForkAndRollback": suite.forkAndRollback, "EachStep": suite.eachStep, "Setup": suite.setup,
	}})
}

// makeVariety makes one of each kind of file that every back end must carry.
const makeVariety = `set -e; mkdir -p d/empty closed; printf 'a\0b' > d/f; ln d/f d/hard; ln -s ../nowhere d/link; : > "$(printf 'odd \377\n*')"
echo 'echo ran' > tool; chmod 750 tool; echo kept > closed/f; chmod 400 closed/f; chmod 500 closed; touch -d @1000000000.25 d/f`

// showVariety also shows what is not the user's own.
const showVariety = `find . -mindepth 1 \( -type f -printf '%p %m %s %n\n' -o -printf '%p %y %m %l\n' \) | LC_ALL=C sort
stat -c %.2Y d/f; cat d/hard closed/f; find . -mindepth 1 ! -user "$(id -u)"`

func newStore(t *testing.T) sandbox.SnapshotConfig {
	store, err := snapshot.Open(snapshot.Config{Dir: t.TempDir()})
	must(t, err)
	return sandbox.SnapshotConfig{Store: store}
}

// nameIn is name for a sandbox with its own store.
func (s suite) nameIn(t *testing.T, c sandbox.SnapshotConfig, name string) {
	t.Cleanup(func() {
		_ = sandbox.Remove(context.Background(), s.Backend, name, sandbox.RemoveOptions{Store: c.Store})
	})
}

func (s suite) forkAndRollback(t *testing.T) {
	ctx, store, name := t.Context(), newStore(t), "test-"+rand.Text()
	s.nameIn(t, store, name)
	sb := s.open(t, sandbox.Config{Name: name, Snapshots: store})
	sh(t, sb, makeVariety)
	want := sh(t, sb, showVariety)
	first, err := sb.Snapshot(ctx)
	must(t, err)
	equal(t, "it has no system layer", first.SystemBase == "", s.NoSystemLayer)
	sh(t, sb, "echo later > d/f; rm tool")

	fork := s.open(t, sandbox.Config{From: first.ID, Snapshots: store})
	equal(t, "the fork", sh(t, fork, showVariety), want)
	equal(t, "it is told that only the workspace came", fork.Restored().OtherBase, s.NoSystemLayer)

	sb, err = sb.Rollback(ctx, first.ID, sandbox.RollbackOptions{})
	must(t, err)
	defer func() { must(t, sb.Close()) }()
	equal(t, "after a rollback", sh(t, sb, showVariety), want)
	equal(t, "the files that it replaced", storedText(t, store.Store, sb.Restored().Previous, "later\n"), true)
}

// storedText reports whether a snapshot's workspace holds a text.
func storedText(t *testing.T, store *snapshot.Store, id, text string) bool {
	t.Helper()
	var all bytes.Buffer
	must(t, store.Export(t.Context(), id, &all, snapshot.ExportOptions{}))
	return strings.Contains(all.String(), text)
}

func (s suite) eachStep(t *testing.T) {
	ctx, store := t.Context(), newStore(t)
	store.When = sandbox.SnapshotEachStep
	sb := s.open(t, sandbox.Config{Snapshots: store})
	saved := func(text string) bool { return storedText(t, store.Store, sb.LastSnapshot(), text) }
	must(t, sb.WriteFile(ctx, "a", []byte("written")))
	equal(t, "a write is saved", saved("written"), true)
	must(t, sb.Move(ctx, "a", "renamed"))
	equal(t, "a move is saved", saved("renamed"), true)
	must(t, sb.Remove(ctx, "renamed"))
	equal(t, "a removed file is saved", saved("written"), false)
	_, err := start(t, sb, sandbox.Shell("echo background > b")).Attach(ctx, nil, nil)
	must(t, err)
	equal(t, "a background process's work is saved", saved("background"), true)
	last := sb.LastSnapshot()
	sh(t, sb, "cat b")
	equal(t, "the snapshot after a step that changed nothing", sb.LastSnapshot(), last)
}

// installing has a setup that is not fit to run twice, and that leaves a process behind.
// What it installs is in a folder that is neither the workspace nor /tmp.
const installing = `
entries: {input: {type: file, content: original}}
setup:
  - cat input >> log; cp input "$HOME/.installed"
  - setsid sleep 70008 >/dev/null 2>&1 &
`

func parseManifest(t *testing.T, text string) *sandbox.Manifest {
	m, err := sandbox.ParseManifest([]byte(text), "")
	must(t, err)
	return m
}

func (s suite) setup(t *testing.T) {
	store := newStore(t)
	sb := s.open(t, sandbox.Config{Manifest: parseManifest(t, installing), Snapshots: store})
	equal(t, "what the setup made", sh(t, sb, "cat log ~/.installed; printf edited > input"), "originaloriginal")
	equal(t, "its processes", countProcesses(t, sb, "70008"), "0")
	info, err := sb.Checkpoint(t.Context())
	must(t, err)
	fork := s.open(t, sandbox.Config{From: info.ID, Snapshots: store})
	equal(t, "a fork", sh(t, fork, "cat input log ~/.installed"), "editedoriginaloriginal")

	_, err = sandbox.Open(t.Context(), s.Backend, sandbox.Config{Image: s.Image, Manifest: parseManifest(t, "setup: ['echo why; exit 3']"), Snapshots: store})
	if failure, ok := errors.AsType[*sandbox.SetupError](err); !ok || failure.Status.ExitCode != 3 || string(failure.Output) != "why\n" {
		t.Errorf("a setup that fails: %v", err)
	}
}

// Portable checks that a name and a snapshot from each of two back ends continue on the
// other, with their files, manifest and policy.
func Portable(t *testing.T, a, b Config) {
	store, name := newStore(t), "test-"+rand.Text()
	ends := []suite{{Config: a}, {Config: b}}
	for _, s := range ends {
		s.nameIn(t, store, name)
	}
	policy, err := egress.ParsePolicy([]byte("allow: [portable.test]"))
	must(t, err)
	sb := ends[0].open(t, sandbox.Config{Name: name, Snapshots: store, Manifest: parseManifest(t, installing), Egress: egress.Config{Policy: policy}})
	sh(t, sb, makeVariety)
	for i, s := range []suite{ends[1], ends[0]} {
		sh(t, sb, fmt.Sprintf("echo %d | tee -a d/f input > d/empty/new%[1]d", i)+"; touch -d @1000000000.25 d/f")
		want := sh(t, sb, showVariety)
		info, err := sb.Snapshot(t.Context())
		must(t, errors.Join(err, sb.Close()))

		fork := s.open(t, sandbox.Config{From: info.ID, Snapshots: store})
		sb = s.open(t, sandbox.Config{Name: name, Existing: true, Snapshots: store})
		for what, got := range map[string]*sandbox.Sandbox{"the fork": fork, "the name": sb} {
			what = fmt.Sprint(what, " after move ", i+1)
			equal(t, what, sh(t, got, showVariety), want)
			equal(t, what+" has what the setup installs", sh(t, got, "cat ~/.installed"), "original")
			equal(t, what+" has the policy", got.Policy().String(), policy.String())
			equal(t, what+" is told that only the workspace came", got.Restored().OtherBase || !a.NoSystemLayer && !b.NoSystemLayer, true)
		}
		must(t, fork.Close())
	}
}
