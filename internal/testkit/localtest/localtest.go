// Package localtest gives tests real local sandboxes, from one state folder for each
// test binary, so that the base layer is made once.
package localtest

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// Config returns the configuration of the shared back end. Its guest is the program
// that PADDOCK_GUEST names, and without that, one that it builds.
func Config(t testing.TB) local.Config {
	t.Helper()
	testkit.NeedLinux(t)
	guest := os.Getenv("PADDOCK_GUEST")
	if guest == "" {
		guest = testkit.Build(t, "cmd/paddock-guest")
	}
	return local.Config{Dir: testkit.SharedDir("state"), GuestPath: guest, Cgroup: os.Getenv("PADDOCK_CGROUP")}
}

var shared struct {
	sync.Mutex
	backend *local.Backend
	failure error
}

// Backend returns the shared back end. TestMain must call [testkit.Main]. Names are
// shared too, so each test needs its own.
func Backend(t testing.TB) *local.Backend {
	t.Helper()
	config := Config(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.backend == nil && shared.failure == nil {
		if shared.backend, shared.failure = local.New(config); shared.failure == nil {
			testkit.AtExit(func() { Empty(shared.backend) })
			var sb *sandbox.Sandbox
			if sb, shared.failure = sandbox.Open(context.Background(), shared.backend, sandbox.Config{}); shared.failure == nil {
				shared.failure = sb.Close()
			}
		}
	}
	if shared.failure != nil {
		testkit.Need(t, false, "a machine that can run sandboxes: "+shared.failure.Error())
	}
	return shared.backend
}

// Empty closes a back end and deletes its sandboxes and layers, which an ordinary
// user cannot do with plain file operations.
func Empty(b *local.Backend) {
	_ = b.Close()
	infos, _ := sandbox.List(context.Background(), b)
	for _, info := range infos {
		_ = sandbox.Remove(context.Background(), b, info.Name, sandbox.RemoveOptions{})
	}
	_, _ = b.Prune(context.Background())
}

// Open opens a sandbox on the shared back end until the end of the test.
func Open(t testing.TB, c sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	return OpenOn(t, Backend(t), c)
}

// OpenOn is [Open] on another back end.
func OpenOn(t testing.TB, backend sandbox.Backend, c sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	sb, err := sandbox.Open(t.Context(), backend, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sb.Close(); err != nil {
			t.Errorf("close the sandbox: %v", err)
		}
	})
	return sb
}

// Sh runs a script that must succeed, and returns its standard output.
func Sh(t testing.TB, sb *sandbox.Sandbox, script string) string {
	t.Helper()
	res, err := sb.Run(t.Context(), sandbox.Shell(script))
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	if res.ExitCode != 0 {
		t.Fatalf("%s: status %d\n%s%s", script, res.ExitCode, res.Stdout, res.Stderr)
	}
	return string(res.Stdout)
}
