package sandbox_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestNameIsItsSnapshots(t *testing.T) {
	t.Parallel()
	p, ctx, dir := newProvider(t), t.Context(), t.TempDir()
	loose, tight := egresstest.Policy(t, "allow: [a.test, b.test]"), egresstest.Policy(t, "allow: [a.test]")
	c := sandbox.Config{Name: "truth", Snapshots: storeIn(t, dir), Egress: egress.Config{Policy: loose}}
	c.Snapshots.When = sandbox.SnapshotNever
	// afterCrash opens what the store has at this moment, with nothing else of this machine's.
	afterCrash := func() string {
		copied := filepath.Join(t.TempDir(), "store")
		ok(t, os.CopyFS(copied, os.DirFS(dir)))
		sb, err := sandbox.Open(ctx, localtest.Backend(t), sandbox.Config{Name: c.Name, Existing: true, Snapshots: storeIn(t, copied)})
		ok(t, err)
		ok(t, sb.Destroy(ctx))
		return sb.Policy().String()
	}
	for i, step := range []func(*sandbox.Sandbox) egress.Policy{
		func(*sandbox.Sandbox) egress.Policy { return loose },
		func(sb *sandbox.Sandbox) egress.Policy { ok(t, sb.SetPolicy(tight)); return tight },
		func(*sandbox.Sandbox) egress.Policy { return egress.DenyAll() },
	} {
		if i == 2 {
			c.Egress.Policy = egress.DenyAll()
		}
		sb := localtest.OpenOn(t, p, c)
		if want, got := step(sb), afterCrash(); got != want.String() {
			t.Errorf("step %d: the policy is %s, want %s", i, got, want)
		}
		prints(t, sb, "printf x >> file; cat file", strings.Repeat("x", i+1))
		ok(t, sb.Close())
	}
	_, err := sandbox.Open(ctx, p, sandbox.Config{Name: c.Name})
	says(t, err, "another store")
	says(t, sandbox.Remove(ctx, p, c.Name, sandbox.RemoveOptions{}), "another store")
	ok(t, sandbox.Remove(ctx, p, c.Name, sandbox.RemoveOptions{Store: c.Snapshots.Store}))
}

func TestNameKeepsItsRuntime(t *testing.T) {
	const whichKernel = `printf %s $(grep -c '^none / 9p ' /proc/mounts)`
	t.Setenv("PATH", filepath.Dir(localtest.Runsc(t))+":"+os.Getenv("PATH"))
	dir, ctx := t.TempDir(), t.Context()
	c := sandbox.Config{Name: "confined", Snapshots: storeIn(t, dir)}
	first := localtest.OpenOn(t, localtest.GVisor(t), c)
	prints(t, first, "touch file; "+whichKernel, "1")
	ok(t, first.Close())

	back, err := localtest.Open(t, c).Rollback(ctx, first.LastSnapshot(), sandbox.RollbackOptions{})
	ok(t, err)
	prints(t, back, whichKernel, "1")
	ok(t, back.Close())

	_, err = sandbox.Open(ctx, newProvider(t), c)
	says(t, err, `the runtime "gvisor" of the local back end`)
	prints(t, localtest.Open(t, sandbox.Config{From: c.Name, Snapshots: c.Snapshots}), whichKernel, "0")

	copied := filepath.Join(t.TempDir(), "store")
	ok(t, os.CopyFS(copied, os.DirFS(dir)))
	ok(t, sandbox.Remove(ctx, localtest.Backend(t), c.Name, sandbox.RemoveOptions{Store: c.Snapshots.Store}))
	c.Snapshots, c.Existing = storeIn(t, copied), true
	rebuilt := localtest.Open(t, c)
	prints(t, rebuilt, whichKernel, "1")
	ok(t, rebuilt.Destroy(ctx))
}

func TestImageOfAnotherBackEnd(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	var asked string
	p.with = func(spec *sandbox.Spec) error {
		asked, spec.Image = spec.Image, ""
		return nil
	}
	c := sandbox.Config{Name: "templated", Image: "my-template", Snapshots: storeIn(t, t.TempDir())}
	ok(t, localtest.OpenOn(t, p, c).Close())
	c.Image = ""
	here := localtest.Open(t, c)
	if got := here.Restored().OtherImage; got != "my-template" {
		t.Errorf("the caller is told of the image %q", got)
	}
	ok(t, errors.Join(here.WriteFile(t.Context(), "file", nil), here.Close()))
	if back := localtest.OpenOn(t, p, c); asked != "my-template" || back.Restored().OtherImage != "" {
		t.Errorf("back there it has the image %q, and %+v", asked, back.Restored())
	}
}
