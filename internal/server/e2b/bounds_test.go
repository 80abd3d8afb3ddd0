package e2b_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestTheCeilingHolds(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("curl")
	testkit.Need(t, err == nil, "curl")
	upstream := testserver.HTTP(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = fmt.Fprint(w, "ok"); r.Host != "within.test" {
			t.Errorf("%s was reached", r.Host)
		}
	})
	ceiling := filepath.Join(t.TempDir(), "ceiling.yaml")
	if err := os.WriteFile(ceiling, []byte("allow: [within.test]"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "*=" + upstream.String(), "--ceiling", ceiling}})
	visit := func(what string, b box) {
		t.Helper()
		if got := b.sh(t, "curl -fs http://within.test/; curl -fs http://beyond.test/ || echo ,no"); got != "ok,no\n" {
			t.Errorf("%s: got %q", what, got)
		}
	}
	const both = `{"allowOut": ["within.test", "beyond.test"], "denyOut": ["0.0.0.0/0"]}`
	visit("with rules", create(t, s.Client, `{"network": `+both+`}`))
	b := create(t, s.Client, nil)
	visit("by default", b)
	for _, network := range []string{both, `{"allowOut": ["*"], "denyOut": ["0.0.0.0/0"]}`, `{"allow_internet_access": true}`} {
		servertest.Call[any](t, s.Client, "PUT /sandboxes/"+b.SandboxID+"/network", network)
		visit(network, b)
	}
	b.Sandbox = *servertest.Call[[]e2bwire.Forked](t, s.Client, "POST /sandboxes/"+b.SandboxID+"/fork", nil)[0].Sandbox
	visit("a fork", b)
}

func TestPrivatePortsCannotBeReached(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	for public, status := range map[bool]int{true: http.StatusUnprocessableEntity, false: http.StatusNotFound} {
		b := create(t, c, fmt.Sprintf(`{"network": {"allowPublicTraffic": %t}}`, public))
		d := servertest.Call[e2bwire.Detail](t, c, "GET /sandboxes/"+b.SandboxID, nil)
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, c.URL, nil)
		r.Host = "8000-" + b.SandboxID + "." + b.Domain
		res, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if _ = res.Body.Close(); res.StatusCode != status || *d.Network.AllowPublicTraffic != public || d.Domain != b.Domain {
			t.Errorf("public %t: status %d, and %+v", public, res.StatusCode, d)
		}
	}
}

func TestCommandsKnowTheirSandbox(t *testing.T) {
	t.Parallel()
	b := create(t, servertest.Shared(t).Tenant(t), nil)
	if got := b.sh(t, "echo $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"); got != "true "+b.SandboxID+" base\n" {
		t.Errorf("got %q", got)
	}
}

func TestLittleOutlivesARequest(t *testing.T) {
	t.Parallel()
	b, long := create(t, servertest.Shared(t).Tenant(t), nil), strings.Repeat("./", 3000)
	frame, _ := e2bwire.Frame(e2bwire.Start{Process: e2bwire.ProcessConfig{Cmd: "true", Cwd: long}})
	want(t, "a command's long folder", b.do(t, "POST "+e2bwire.ProcessService+"Start", frame, "Content-Type", e2bwire.StreamType), 200, "folder may have")
	want(t, "a context's long folder", b.do(t, "POST /contexts", e2bwire.Context{Cwd: long}), 400, "folder may have")

	// A client leaves while a command has read one byte of its input.
	const size = 5 << 20
	var started e2bwire.ProcessMessage
	stream := b.start(t, "head -c 1 >first; until [ -e go ]; do sleep 0.01; done; wc -c >count.new; mv count.new count")
	if _, err := e2bwire.ReadFrame(stream, 1<<20, &started); err != nil {
		t.Fatal(err)
	}
	process := e2bwire.Control{Process: *started.Event.Start}
	body, _ := json.Marshal(e2bwire.Control{Process: process.Process, Input: e2bwire.Input{Stdin: make([]byte, size)}})
	ctx, leave := context.WithCancel(t.Context())
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, b.keyless.URL+e2bwire.ProcessService+"SendInput", bytes.NewReader(body))
	r.Header.Set(e2bwire.HeaderSandbox, b.SandboxID)
	r.Header.Set(e2bwire.HeaderAccessToken, b.AccessToken)
	go func() {
		if res, err := http.DefaultClient.Do(r); err == nil {
			_ = res.Body.Close()
		}
	}()
	b.sh(t, "until [ -s first ]; do sleep 0.01; done")
	leave()
	testkit.Eventually(t, "the server has logged the request", func() bool {
		return strings.Contains(servertest.Shared(t).Log(), "SendInput")
	})
	b.sh(t, "touch go")
	b.do(t, "POST "+e2bwire.ProcessService+"CloseStdin", process)
	if n, err := strconv.Atoi(strings.TrimSpace(b.sh(t, "until [ -e count ]; do sleep 0.01; done; cat count"))); err != nil || n > size/2 {
		t.Errorf("%d bytes were kept for the command: %v", n, err)
	}
}
