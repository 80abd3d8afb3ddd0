//go:build unix

package server_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
)

func keysFile(t *testing.T) string {
	key := make([]byte, 32)
	rand.Read(key)
	return fileOf(t, []byte("paddock-key-1:"+base64.StdEncoding.EncodeToString(key)))
}

func refusesToStart(t *testing.T, text string, env []string, args ...string) {
	t.Helper()
	binary, _ := servertest.Binary(t)
	cmd := exec.CommandContext(t.Context(), binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Env = append([]string{"PADDOCK_HOME=" + t.TempDir()}, env...)
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), text) {
		t.Errorf("%v: %v: %s\nwant %s", args, err, out, text)
	}
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	var token atomic.Value
	upstream := testserver.HTTPS(t, func(_ http.ResponseWriter, r *http.Request) { token.Store(r.Header.Get("X-Token")) })
	bucket, keys := blobtest.S3(t), keysFile(t)
	options := servertest.Options{
		Args: []string{
			"--replica", "127.0.0.1:0", "--lease", "6s", "--keys", keys, "--store", bucket.URL("snapshots"),
			"--resolve", "api.example=" + upstream.String(), "--upstream-ca", fileOf(t, testserver.Authority().PEM()),
		},
		Env:          append(bucket.Env, "PADDOCK_DATABASE="+storetest.StartPostgres(t), "PADDOCK_API_KEY=e2b_00112233"),
		MayLogErrors: true,
	}
	a, b := servertest.Start(t, options), servertest.Start(t, options)
	refusesToStart(t, "--replica too", options.Env, "--keys", keys)
	refusesToStart(t, "not sealed with the keys", options.Env)
	refusesToStart(t, "all replicas share", nil, "--replica", "127.0.0.1:0")

	secret := func(c servertest.Client, value string) {
		servertest.Call[any](t, c, "PUT /v1/secrets/TOKEN", api.NewSecret{Value: value, Domains: []string{"api.example"}})
	}
	secret(a.Client, "the first value")
	box := a.Sandbox(t, api.NewSandbox{Policy: injecting("api.example", "TOKEN")})

	t.Run("any replica serves any request", func(t *testing.T) {
		a.Sh(t, box, startSleeper)
		want(t, "the process, through the other", b.Sh(t, box, hasSleeper), "1\n")
		content := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
		servertest.Call[any](t, b.Client, "PUT "+box+"/files?path=large", content)
		want(t, "the file comes back", bytes.Equal(b.Do(t, "GET "+box+"/files?path=large", nil).Body, content), true)
		b.Refused(t, api.NotFound, "", "GET "+box+"/files?path=missing", nil)
		b.Tenant(t).Refused(t, api.NotFound, "no sandbox", "POST "+box+"/commands", api.Command{Shell: ":"})

		stream := b.Open(t, "POST "+box+"/commands?stream=true", api.Command{Shell: "echo early; sleep 600"})
		var first api.Event
		if err := json.NewDecoder(stream.Body).Decode(&first); err != nil || first.Text != "early\n" {
			t.Errorf("a stream began with %+v: %v", first, err)
		}
		_ = stream.Body.Close()

		servertest.Call[any](t, b.Client, "POST "+box+"/processes", api.Command{Shell: "python3 -m http.server 8000"})
		port, _ := url.Parse(servertest.Call[api.Port](t, a.Client, "POST "+box+"/ports/8000", nil).URL)
		testkit.Eventually(t, "the port, through the other", func() bool {
			req, _ := http.NewRequest(http.MethodGet, b.URL+"/large", nil)
			req.Host = port.Host
			res, err := http.DefaultClient.Do(req)
			return err == nil && res.Body.Close() == nil && res.ContentLength == int64(len(content))
		})

		mcp := func(c servertest.Client, body, session string) servertest.Answer {
			return c.Do(t, "POST /v1/mcp", body, "Content-Type", "application/json", "Accept", "application/json, text/event-stream", "Mcp-Session-Id", session)
		}
		session := mcp(a.Client, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`, "").Header.Get("Mcp-Session-Id")
		const ping = `{"jsonrpc":"2.0","id":2,"method":"ping"}`
		want(t, "an MCP session on each", [2]int{mcp(a.Client, ping, session).Status, mcp(b.Client, ping, session).Status}, [2]int{200, 200})
		want(t, "a session of a replica that has gone", mcp(b.Client, ping, strings.Repeat("0", 16)+session[16:]).Status, http.StatusNotFound)
	})

	t.Run("changes reach the other", func(t *testing.T) {
		secret(b.Client, "the second value")
		testkit.Eventually(t, "the new secret", func() bool {
			a.Sh(t, box, "curl -s https://api.example/")
			return token.Load() == "the second value"
		})
		agent := a.As(t, api.Agent)
		servertest.Call[any](t, b.Client, "DELETE /v1/keys/"+servertest.Call[api.Identity](t, agent, "GET /v1/me", nil).Key.ID, nil)
		testkit.Eventually(t, "the revocation", func() bool { return agent.Do(t, "GET /v1/me", nil).Status == http.StatusUnauthorized })
	})

	t.Run("one of them wakes a sandbox", func(t *testing.T) {
		generation := post(t, b.Client, box+"/stop", nil).Generation
		var all sync.WaitGroup
		for i, s := range []*servertest.Server{a, b, a, b} {
			all.Go(func() { s.Sh(t, box, fmt.Sprint("touch /tmp/woke", i)) })
		}
		all.Wait()
		want(t, "the commands that ran in one place", b.Sh(t, box, "ls /tmp/woke* | wc -l"), "4\n")
		want(t, "the generation", describe(t, a.Client, box).Generation, generation+1)
	})

	t.Run("a killed replica's work carries on", func(t *testing.T) {
		box := a.Sandbox(t, api.NewSandbox{Policy: api.JSON(`"allow-all"`)})
		a.Sh(t, box, "echo by a command > f")
		servertest.Call[any](t, a.Client, "PUT "+box+"/files?path=g", "by a write\n")
		servertest.Call[any](t, a.Client, "PUT "+box+"/policy", api.NewPolicy{Policy: api.JSON(`"deny-all"`)})
		run := servertest.Call[api.Run](t, a.Client, "POST /v1/runs", api.NewRun{Tools: "demo", Source: `await shop.sendEmail({to: 'a@example.com', subject: 's', body: 'b'}); return 'sent'`})
		brief := a.Sandbox(t, api.NewSandbox{TimeoutSeconds: 2, OnExpiry: api.ExpiryDelete})
		a.Kill()
		want(t, "what was written", string(b.Do(t, "GET "+box+"/files?path=g", nil).Body), "by a write\n")
		want(t, "a command's file, and the policy", b.Sh(t, box, "cat f; getent hosts api.example || true"), "by a command\n")
		if notices := fmt.Sprint(describe(t, b.Client, box).Notices); !strings.Contains(notices, "rebuilt from snapshot") {
			t.Errorf("the notices are %s", notices)
		}
		answered := servertest.Call[api.Answered](t, b.Client, "POST /v1/approvals/"+run.Interruptions[0].Approval, api.Verdict{Approved: true})
		want(t, "the run's value", string(answered.Run.Value), `"sent"`)
		testkit.Eventually(t, "the expiry", func() bool { return b.Do(t, "GET "+brief, nil).Status == http.StatusNotFound })

		// The older files on the first must give way when the sandbox comes back to it.
		a.Restart(t)
		b.Sh(t, box, "echo later > f")
		post(t, a.Client, box+"/stop", nil)
		want(t, "the file, back on the first", a.Sh(t, box, "cat f"), "later\n")

		// One that only stalled must not go on as the owner.
		if err := syscall.Kill(a.PID(), syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		testkit.Eventually(t, "the takeover", func() bool { return describe(t, b.Client, box).State == api.Stopped })
		b.Sh(t, box, "echo last > f")
		_ = syscall.Kill(a.PID(), syscall.SIGCONT)
		testkit.Eventually(t, "the stalled one's end", func() bool { return strings.Contains(a.Log(), "took this one for dead") })
		post(t, b.Client, box+"/stop", nil)
		want(t, "the file", b.Sh(t, box, "cat f"), "last\n")
	})
}
