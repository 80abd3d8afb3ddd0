package docker_test

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(ownerVariable); job != "" {
		own(job)
	}
	rig.Main(m)
}

func suite(t *testing.T, root bool) sandboxtest.Config {
	return sandboxtest.Config{
		Backend: backend(t, docker.Config{Root: root}), Image: rig.Tools, Unprivileged: !root, NoSystemLayer: true,
		Skip: map[string]string{"Limits/Inodes": "a neighbour that deletes can hide empty files for a while: see TestDiskIsMeasured"},
	}
}

func TestBehaviour(t *testing.T) { sandboxtest.Run(t, suite(t, false)) }

func TestBehaviourAsRoot(t *testing.T) {
	testkit.Slow(t)
	sandboxtest.Run(t, suite(t, true))
}

func TestPortable(t *testing.T) {
	forEachUser(t, func(t *testing.T, _ *docker.Backend, root bool) {
		sandboxtest.Portable(t, sandboxtest.Config{Backend: localtest.Backend(t)}, suite(t, root))
	})
}

func TestFirewall(t *testing.T) {
	egresstest.Run(t, backend(t, docker.Config{}), egresstest.Options{Image: rig.Tools, Unprivileged: true, NoSystemLayer: true, SlowChannel: true})
}

var open = localtest.OpenOn

func sh(t *testing.T, sb *sandbox.Sandbox, script string) string {
	t.Helper()
	return strings.TrimSuffix(localtest.Sh(t, sb, script), "\n")
}

// backend is on the rig's engine, unless c names another.
func backend(t *testing.T, c docker.Config) *docker.Backend {
	t.Helper()
	c.Host, c.Dir, c.Image = cmp.Or(c.Host, rig.Docker(t).Host), cmp.Or(c.Dir, t.TempDir()), cmp.Or(c.Image, rig.Tools)
	b, err := docker.New(c)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// forEachUser runs a test with an unprivileged workload, and with root.
func forEachUser(t *testing.T, test func(t *testing.T, b *docker.Backend, root bool)) {
	for name, root := range map[string]bool{"User": false, "Root": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, backend(t, docker.Config{Root: root}), root)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func failsSaying(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// refusal is why a sandbox does not open.
func refusal(t *testing.T, b *docker.Backend, c sandbox.Config) error {
	t.Helper()
	sb, err := sandbox.Open(t.Context(), b, c)
	if err == nil {
		must(t, sb.Close())
	}
	return err
}

func python(t *testing.T, sb *sandbox.Sandbox, source string) string {
	t.Helper()
	return sh(t, sb, "python3 -S - <<'END'\n"+source+"\nEND")
}

// cli runs the docker command on the rig's engine.
func cli(t *testing.T, args ...string) string {
	t.Helper()
	return rig.Run(t, "docker", append([]string{"--host", rig.Docker(t).Host}, args...)...)
}
