package local_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/userns"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(ownerVariable); job != "" {
		beOwner(job)
	}
	testkit.Main(m)
}

func TestSuite(t *testing.T) { sandboxtest.Run(t, sandboxtest.Config{Backend: localtest.Backend(t)}) }

var sh = localtest.Sh

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantOutput(t *testing.T, sb *sandbox.Sandbox, script, want string) {
	t.Helper()
	if got := strings.TrimSpace(sh(t, sb, script)); got != want {
		t.Errorf("%s:\ngot  %q\nwant %q", script, got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func hasRange(t *testing.T) bool {
	ids, _, err := userns.Detect()
	must(t, err)
	return ids.Range()
}

// backendWith returns a back end of its own, on the shared folder.
func backendWith(t *testing.T, change func(*local.Config)) *local.Backend {
	localtest.Backend(t)
	config := localtest.Config(t)
	change(&config)
	b, err := local.New(config)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// rerun returns a command that runs tests of this binary again, after a script that ends in exec.
func rerun(t *testing.T, script, pattern string) *exec.Cmd {
	testkit.Need(t, os.Geteuid() == 0, "root")
	dir, err := os.MkdirTemp("", "paddock-test-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	self, err := os.Executable()
	must(t, errors.Join(err, os.Chmod(dir, 0o755)))
	must(t, exec.Command("install", "-m755", self, localtest.Config(t).GuestPath, dir).Run())
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", script, "sh", filepath.Join(dir, filepath.Base(self)), "-test.v", "-test.run", pattern, "-test.timeout", "5m")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PADDOCK_GUEST="+filepath.Join(dir, "paddock-guest"), "TMPDIR=/tmp")
	return cmd
}

func wantPass(t *testing.T, cmd *exec.Cmd, lines ...string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	for _, line := range lines {
		if !strings.Contains(string(out), line) {
			err = errors.Join(err, errors.New("the output lacks: "+line))
		}
	}
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestExecutableIsItsOwnGuest(t *testing.T) {
	if os.Getenv("PADDOCK_GUEST") != "" {
		t.Skip("paddock-guest is beside this executable")
	}
	sb, err := sandbox.Open(t.Context(), backendWith(t, func(c *local.Config) { c.GuestPath = "" }), sandbox.Config{})
	must(t, err)
	wantOutput(t, sb, "id -u; pwd", "0\n/workspace")
	must(t, sb.Close())
}

// There is no way to run a command but through a guest that has confined itself.
func TestWrongGuestIsAnError(t *testing.T) {
	for program, want := range map[string]string{"/bin/true": "GuestPath", "/bin/cat": "unrecognized option"} {
		_, err := sandbox.Open(t.Context(), backendWith(t, func(c *local.Config) { c.GuestPath = program }), sandbox.Config{Name: "never-made"})
		wantError(t, err, want)
	}
	if err := sandbox.Remove(t.Context(), localtest.Backend(t), "never-made", sandbox.RemoveOptions{}); !errors.Is(err, sandbox.ErrNotFound) {
		t.Errorf("a failed start left a sandbox: %v", err)
	}
}

func TestClosingTheBackendEndsItsSandboxes(t *testing.T) {
	b := backendWith(t, func(*local.Config) {})
	sb, err := sandbox.Open(t.Context(), b, sandbox.Config{})
	must(t, errors.Join(err, b.Close()))
	if _, err := sb.Run(t.Context(), sandbox.Shell("true")); !errors.Is(err, sandbox.ErrClosed) {
		t.Errorf("got %v", err)
	}
	_, err = sandbox.Open(t.Context(), b, sandbox.Config{})
	wantError(t, err, "closed")
}

func TestDamagedSandboxIsNamedAndCanBeRemoved(t *testing.T) {
	b := localtest.Backend(t)
	for _, c := range [][3]string{
		{"record.json", "", "damaged"}, {"record.json", `{"version":2}`, "format 2"}, {"local.json", "{", "damaged"}, {"local.json", `{"version":2}`, "format 2"},
	} {
		must(t, localtest.Open(t, sandbox.Config{Name: "damaged"}).Close())
		must(t, os.WriteFile(filepath.Join(localtest.Config(t).Dir, "sandboxes", "damaged", c[0]), []byte(c[1]), 0o600))
		for range 2 { // a failed open must not take it for new, and wipe it
			_, err := sandbox.Open(t.Context(), b, sandbox.Config{Name: "damaged"})
			wantError(t, err, c[2])
		}
		must(t, sandbox.Remove(t.Context(), b, "damaged", sandbox.RemoveOptions{}))
	}
}

func TestCertificateAuthorityIsNewAtEachStart(t *testing.T) {
	const script = `cat $NODE_EXTRA_CA_CERTS; grep -c "$(sed -n 5p $NODE_EXTRA_CA_CERTS)" /etc/ssl/certs/ca-certificates.crt >&2
touch $NODE_EXTRA_CA_CERTS /etc/ssl/certs/ca-certificates.crt`
	var seen []string
	for range 2 {
		sb := localtest.Open(t, sandbox.Config{Name: "authority"})
		seen = append(seen, sh(t, sb, "set -e; "+script))
		must(t, sb.Close())
	}
	if seen[0] == seen[1] {
		t.Error("the second start has the first one's authority")
	}
}
