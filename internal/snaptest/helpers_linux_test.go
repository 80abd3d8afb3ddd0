package snaptest

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree/treetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(ownerVariable); job != "" {
		beOwner(strings.Split(job, "\n"))
	}
	testkit.Main(m)
}

var must = treetest.Must

func sh(t *testing.T, sb *sandbox.Sandbox, script string) string {
	t.Helper()
	return strings.TrimSpace(localtest.Sh(t, sb, "set -e; "+script))
}

func want(t *testing.T, sb *sandbox.Sandbox, script, output string) {
	t.Helper()
	if got := sh(t, sb, script); got != output {
		t.Fatalf("%s\ngot:\n%s\nwant:\n%s", script, got, output)
	}
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := os.Stat("/usr/bin/" + program)
		testkit.Need(t, err == nil, "/usr/bin/"+program)
	}
}

// world is a test's own store, for sandboxes on either of two machines.
type world struct {
	*testing.T
	dir   string
	store *snapshot.Store
}

func newWorld(t *testing.T) world {
	t.Parallel()
	w := world{T: t, dir: t.TempDir()}
	var err error
	w.store, err = snapshot.Open(snapshot.Config{Dir: w.dir})
	must(t, err)
	return w
}

func (w world) try(backend sandbox.Backend, c sandbox.Config) (*sandbox.Sandbox, error) {
	c.Snapshots.Store = w.store
	sb, err := sandbox.Open(w.Context(), backend, c)
	if err == nil {
		w.Cleanup(func() { _ = sb.Close() })
	}
	return sb, err
}

func (w world) openOn(backend sandbox.Backend, c sandbox.Config) *sandbox.Sandbox {
	w.Helper()
	sb, err := w.try(backend, c)
	must(w, err)
	return sb
}

func (w world) open(c sandbox.Config) *sandbox.Sandbox {
	w.Helper()
	return w.openOn(localtest.Backend(w), c)
}

func (w world) snapshot(sb *sandbox.Sandbox) snapshot.Info {
	w.Helper()
	info, err := sb.Snapshot(w.Context())
	must(w, err)
	return info
}

func (w world) history(name string) []snapshot.Info {
	w.Helper()
	list, err := w.store.List(w.Context(), name)
	must(w, err)
	return list
}

func (w world) pinned(id string) bool {
	info, err := w.store.Get(w.Context(), id)
	return err == nil && info.Pinned
}

// lose deletes a named sandbox's files behind its back.
func (w world) lose(name string) {
	w.Helper()
	claim, err := localtest.Backend(w).Native().Keeper.Claim(w.Context(), name, func() {})
	must(w, err)
	must(w, claim.Discard())
	must(w, claim.Release())
}

var second struct {
	sync.Once
	backend *local.Backend
	err     error
}

// elsewhere returns a back end with a state folder of its own.
func elsewhere(t *testing.T) *local.Backend {
	c := localtest.Config(t)
	second.Do(func() {
		c.Dir = testkit.SharedDir("elsewhere")
		if second.backend, second.err = local.New(c); second.err == nil {
			testkit.AtExit(func() { localtest.Empty(second.backend) })
		}
	})
	must(t, second.err)
	return second.backend
}

// padding makes a workspace large enough for a fork to share it.
const padding = "mkdir pad; for i in $(seq 50); do echo $i > pad/$i; done; "

// describe prints all that a restore must keep.
const describe = `{ find . -printf '%p %y %m %U:%G %T@ %l\n'; find . -type f -printf '%p %s\n'; find . -type f -size -10M -exec sha256sum {} +; } | LC_ALL=C sort | cat -v`
