package e2b_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/e2b"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsSaying(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func newBackend(t *testing.T, c e2b.Config) *e2b.Backend {
	t.Helper()
	c.Dir = t.TempDir()
	b, err := e2b.New(c)
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

// on returns a back end for a new tenant of a server.
func on(t *testing.T, s *servertest.Server, c e2b.Config) (*e2b.Backend, servertest.Client) {
	t.Helper()
	tenant := s.Tenant(t)
	s.SetQuotas(t, tenant, api.Quotas{Requests: 1000, RequestsPerSecond: 10_000})
	c.APIURL, c.SandboxURL, c.APIKey = s.URL, s.URL, tenant.Key
	return newBackend(t, c), tenant
}

func listed(t *testing.T, tenant servertest.Client) []e2bwire.Detail {
	t.Helper()
	return servertest.Call[[]e2bwire.Detail](t, tenant, "GET /v2/sandboxes", nil)
}

func policy(t *testing.T, text string) egress.Policy {
	t.Helper()
	p, err := egress.ParsePolicy([]byte(text))
	must(t, err)
	return p
}

func suiteConfig(t *testing.T) sandboxtest.Config {
	b, _ := on(t, servertest.Shared(t), e2b.Config{Accept: []e2b.Gap{e2b.GapDomains, e2b.GapConnections}})
	return sandboxtest.Config{
		Backend: b, NoSystemLayer: true, PauseBySnapshot: true, Lacks: []sandboxtest.Feature{sandboxtest.Ports, sandboxtest.Home},
		Skip: map[string]string{
			"Isolation/SurvivesItsWorkload": "root can stop the shell that reports on its command, as it can E2B's daemon",
			"Patches/CutShort":              "its thousands of calls on files are slow here, and package sandbox does all that it tests",
		},
	}
}

func TestBackend(t *testing.T) {
	t.Parallel()
	sandboxtest.Run(t, suiteConfig(t))
}

func TestPortable(t *testing.T) {
	t.Parallel()
	sandboxtest.Portable(t, sandboxtest.Config{Backend: localtest.Backend(t)}, suiteConfig(t))
}

func TestCommands(t *testing.T) {
	t.Parallel()
	b, _ := on(t, servertest.Shared(t), e2b.Config{})
	sb := localtest.OpenOn(t, b, sandbox.Config{})
	localtest.Sh(t, sb, `printf '#!/bin/sh\nprintf %%s "$1"' >a=b; chmod +x a=b`)
	binary := strings.Repeat("\xff\\é", 30_000)
	for want, cmd := range map[string]sandbox.Command{
		binary:         {Args: []string{"./a=b", binary}},
		"1\n2\n3\n":    {Args: []string{"printenv", "a.b", "UID"}, Env: map[string]string{"a.b": "1\n2", "UID": "3"}},
		"no traces\n":  sandbox.Shell(`env | grep PADDOCK_[0-9] || ls /proc/$$/fd/3 2>/dev/null || echo no traces`),
		"\xc1":         {Args: []string{"printf", `\301`}},
		"not ignored ": sandbox.Shell(`grep -q 'SigIgn:.0*$' /proc/self/status && printf 'not ignored '`),
	} {
		res, err := sb.Run(t.Context(), cmd)
		if must(t, err); string(res.Stdout) != want {
			t.Errorf("%.40q: got %.40q, and %s", cmd.Args, res.Stdout, res.Stderr)
		}
	}

	// Output that looks like the start of a note arrives although the command runs on.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := sandbox.Shell(`printf '\301'; sleep 1000`)
	r, w := io.Pipe()
	go func() { _, _ = r.Read(make([]byte, 1)); cancel() }()
	cmd.Stdout = w
	if _, err := sb.Run(ctx, cmd); !errors.Is(err, context.Canceled) {
		t.Errorf("the byte was held: %v", err)
	}
}

func TestABrokenStreamEndsItsCommand(t *testing.T) {
	t.Parallel()
	b, _ := on(t, servertest.Shared(t), e2b.Config{})
	var last atomic.Pointer[net.Conn]
	b.Transport().DisableKeepAlives = true
	b.Transport().DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		last.Store(&conn)
		return conn, err
	}
	sb := localtest.OpenOn(t, b, sandbox.Config{})
	p, err := sb.Start(t.Context(), sandbox.Command{Args: []string{"sleep", "70007"}})
	must(t, errors.Join(err, (*last.Load()).Close()))
	_, err = p.Wait(t.Context())
	failsSaying(t, err, "read a stream")
	localtest.Sh(t, sb, `! grep -aq '[7]0007' /proc/[0-9]*/cmdline`)
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	binary, _ := servertest.Binary(t)
	file := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(file, []byte("allow: [a.test]"), 0o600))
	for want, flags := range map[string][]string{`gap "domains"`: nil, "/workspace\n": {"--e2b-accept", "domains"}} {
		cmd := exec.CommandContext(t.Context(), binary, slices.Concat([]string{"exec", "--backend", "e2b", "--policy", file}, flags, []string{"--", "pwd"})...)
		cmd.Env = []string{"PADDOCK_HOME=" + t.TempDir(), "E2B_API_URL=" + s.URL, "E2B_SANDBOX_URL=" + s.URL, "E2B_API_KEY=" + s.Tenant(t).Key}
		if out, err := cmd.CombinedOutput(); (err == nil) != (flags != nil) || !strings.Contains(string(out), want) {
			t.Errorf("%v: %v\n%s", flags, err, out)
		}
	}
}

func TestAServerMustBeAbleToTakeASecretBack(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	binary, _ := servertest.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "serve", "--listen", "127.0.0.1:0", "--backend", "e2b", "--e2b-accept", "domains,secrets,audit")
	cmd.Env = []string{"PADDOCK_HOME=" + t.TempDir(), "E2B_API_URL=" + s.URL, "E2B_SANDBOX_URL=" + s.URL, "E2B_API_KEY=" + s.Tenant(t).Key}
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "needs connections too") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLease(t *testing.T) {
	t.Parallel()
	b, tenant := on(t, servertest.Shared(t), e2b.Config{Lease: 20 * time.Second})
	sb := localtest.OpenOn(t, b, sandbox.Config{})
	first := listed(t, tenant)[0]
	if time.Until(first.EndAt) > 21*time.Second || first.Lifecycle.OnTimeout != "kill" {
		t.Errorf("the sandbox would outlive this process: %+v", first)
	}
	testkit.Eventually(t, "the lease is renewed", func() bool { return listed(t, tenant)[0].EndAt.After(first.EndAt) })
	must(t, sb.Close())
	localtest.OpenOn(t, b, sandbox.Config{Limits: sandbox.Limits{Idle: time.Hour}})
	if must(t, b.Close()); len(listed(t, tenant)) != 0 {
		t.Errorf("left after Close: %+v", listed(t, tenant))
	}
}

func TestALostSandboxIsRebuilt(t *testing.T) {
	t.Parallel()
	b, tenant := on(t, servertest.Shared(t), e2b.Config{})
	sb := localtest.OpenOn(t, b, sandbox.Config{})
	localtest.Sh(t, sb, "echo saved >file")
	must(t, sb.Pause(t.Context()))
	if left := listed(t, tenant); len(left) != 0 {
		t.Errorf("while it is paused, the provider has %+v", left)
	}
	must(t, sb.Resume(t.Context()))
	localtest.Sh(t, sb, "echo lost >file")
	servertest.Call[struct{}](t, tenant, "DELETE /sandboxes/"+listed(t, tenant)[0].SandboxID, nil)
	_, err := sb.Run(t.Context(), sandbox.Shell("true"))
	if _, lost := errors.AsType[*sandbox.LostError](err); !lost {
		t.Errorf("got %v, want a LostError", err)
	}
	failsSaying(t, err, "no longer runs on E2B")
	if got := localtest.Sh(t, sb, "cat file"); strings.TrimSpace(got) != "saved" {
		t.Errorf("the file has %q", got)
	}
}

func TestRefusalsLeaveNothing(t *testing.T) {
	t.Parallel()
	b, tenant := on(t, servertest.Shared(t), e2b.Config{})
	for want, c := range map[string]sandbox.Config{
		"memory limit":     {Limits: sandbox.Limits{Memory: 1 << 30}},
		`gap "domains"`:    {Egress: egress.Config{Policy: policy(t, `{"allow": ["a.test"]}`)}},
		"also be at /home": {Home: "/home/other"},
		"no template":      {Image: "missing"},
	} {
		_, err := sandbox.Open(t.Context(), b, c)
		if failsSaying(t, err, want); errors.Is(err, errors.ErrUnsupported) == (c.Image != "") {
			t.Errorf("%v is of the wrong kind", err)
		}
	}
	if left := listed(t, tenant); len(left) != 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestFirewall(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("curl")
	testkit.Need(t, err == nil, "curl")
	const key = "open-sesame"
	upstream := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, strings.TrimPrefix("ok"+r.Header.Get("X-Key"), "ok"+key))
	})
	roots := filepath.Join(t.TempDir(), "roots.pem")
	must(t, os.WriteFile(roots, testserver.Authority().PEM(), 0o600))
	s := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "*=" + upstream.String(), "--upstream-ca", roots}})
	// Every name leads to the upstream, which answers "ok", or what follows the key.
	visit := func(sb *sandbox.Sandbox, want string) {
		t.Helper()
		got := localtest.Sh(t, sb, `for host in a.test b.a.test c.test; do curl -fsk https://$host/ || printf no; printf ,; done`)
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	exact, _ := on(t, s, e2b.Config{})
	sb := localtest.OpenOn(t, exact, sandbox.Config{})
	visit(sb, "no,no,no,")
	failsSaying(t, sb.SetPolicy(policy(t, `{"allow": ["a.test"]}`)), `gap "domains"`)
	visit(sb, "no,no,no,")
	must(t, sb.SetPolicy(egress.AllowAll()))
	visit(sb, "ok,ok,ok,")
	failsSaying(t, sb.SetPolicy(egress.DenyAll()), `gap "connections"`)
	visit(sb, "ok,ok,ok,")

	loose, _ := on(t, s, e2b.Config{Accept: []e2b.Gap{e2b.GapDomains, e2b.GapSecrets, e2b.GapConnections}})
	sb = localtest.OpenOn(t, loose, sandbox.Config{Egress: egress.Config{
		Policy:  policy(t, `{"allow": {"*.a.test": [], "c.test": [{"transform": [{"headers": {"X-Key": "${secret:KEY}"}}]}]}}`),
		Secrets: egress.Secrets{"KEY": {Value: key + "1"}}, Ceiling: policy(t, `{"allow": ["*.a.test", "c.test"]}`),
	}})
	visit(sb, "no,ok,1,")
	must(t, sb.SetSecrets(egress.Secrets{"KEY": {Value: key + "2"}}))
	visit(sb, "no,ok,2,")
	must(t, sb.SetPolicy(egress.AllowAll()))
	visit(sb, "no,ok,ok,")
	must(t, sb.SetPolicy(egress.DenyAll()))
	visit(sb, "no,no,no,")

	manifest, err := sandbox.ParseManifest([]byte(`setup: {policy: allow-all, commands: ["curl -fsk https://a.test/ >got"]}`), "")
	must(t, err)
	_, err = sandbox.Open(t.Context(), exact, sandbox.Config{Manifest: manifest})
	failsSaying(t, err, `gap "connections"`)
	sb = localtest.OpenOn(t, loose, sandbox.Config{Manifest: manifest})
	if visit(sb, "no,no,no,"); localtest.Sh(t, sb, "cat got") != "ok" {
		t.Error("the setup did not have its own policy")
	}
}
