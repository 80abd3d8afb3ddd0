package server_test

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func stored(s *servertest.Server, text string) bool { return testkit.FilesWith(s.Home, text) != nil }

func TestFirstKey(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	first := s.Client
	me := servertest.Call[api.Identity](t, first, "GET /v1/me", nil).Key
	want(t, "the first key", [2]string{me.Tenant, string(me.Role)}, [2]string{"default", "operator"})
	agent := first.As(t, api.Agent)
	first.Refused(t, api.Conflict, "last operator", "DELETE /v1/keys/"+me.ID, nil)
	want(t, "a tenant's name is stored", stored(s, "default"), true)
	want(t, "a key is stored or logged", stored(s, first.Key) || stored(s, agent.Key) || strings.Contains(s.Log(), first.Key), false)

	binary, _ := servertest.Binary(t)
	second := exec.Command(binary, "serve", "--listen", "127.0.0.1:0")
	second.Env = []string{"PADDOCK_HOME=" + s.Home}
	if out, err := second.CombinedOutput(); err == nil || !strings.Contains(string(out), "another server is using") {
		t.Errorf("a second server on the folder: %v: %s", err, out)
	}
	want(t, "the exit status", s.Stop(), 0)

	// A key in the environment gains nothing from a later start.
	const stray = "e2b_0123456789abcdef"
	again := servertest.Start(t, servertest.Options{Home: s.Home, Env: []string{"PADDOCK_API_KEY=" + stray}})
	again.Refused(t, api.Unauthorized, "not a key", "GET /v1/me", nil)
	first.URL = again.URL
	servertest.Call[api.Identity](t, first, "GET /v1/me", nil)
	again.Stop()

	reset := servertest.Start(t, servertest.Options{Home: s.Home, Args: []string{"--reset-first-key"}, Env: []string{"PADDOCK_API_KEY=" + stray}})
	first.URL, agent.URL = reset.URL, reset.URL
	first.Refused(t, api.Unauthorized, "not a key", "GET /v1/me", nil)
	want(t, "the new first key's role", servertest.Call[api.Identity](t, reset.Client, "GET /v1/me", nil).Key.Role, api.Operator)
	want(t, "the other key's role", servertest.Call[api.Identity](t, agent, "GET /v1/me", nil).Key.Role, api.Agent)
}

func TestAdminsStayInTheirTenant(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	admin := s.Tenant(t)
	admin.Refused(t, api.Forbidden, "operator", "POST /v1/keys", api.NewKey{Role: api.Operator})
	admin.Refused(t, api.Forbidden, "operator", "POST /v1/keys", api.NewKey{Role: api.Agent, Tenant: "default"})
	s.Refused(t, api.Invalid, "cannot name a tenant", "POST /v1/keys", api.NewKey{Role: api.Agent, Tenant: "../x"})
	s.Refused(t, api.Invalid, "control", "POST /v1/keys", api.NewKey{Role: api.Agent, Name: "a\x00b"})
	s.As(t, api.Admin).Refused(t, api.NotFound, "no key", "DELETE /v1/keys/first", nil)
	keys := servertest.Call[api.List[api.Key]](t, admin, "GET /v1/keys", nil).Items
	if len(keys) != 1 || keys[0].Key != "" {
		t.Errorf("an admin's listing is %+v", keys)
	}
}

func TestRevokingAKeyEndsItsStreams(t *testing.T) {
	t.Parallel()
	admin := servertest.Shared(t).Tenant(t)
	agent := admin.As(t, api.Agent)
	id := servertest.Call[api.Identity](t, agent, "GET /v1/me", nil).Key.ID
	stream := agent.Open(t, "POST "+agent.Sandbox(t, api.NewSandbox{})+"/commands?stream=true", api.Command{Shell: "echo up; sleep 600"})
	defer stream.Body.Close()
	servertest.Call[any](t, admin, "DELETE /v1/keys/"+id, nil)
	if rest, _ := io.ReadAll(stream.Body); !bytes.Contains(rest, []byte("has been revoked")) {
		t.Errorf("the stream ended with %s", rest)
	}
	agent.Refused(t, api.Unauthorized, "not a key", "GET /v1/me", nil)
}

func TestQuotasAndRate(t *testing.T) {
	t.Parallel()
	s := servertest.Shared(t)
	c, other := s.Tenant(t), s.Tenant(t)
	s.SetQuotas(t, c, api.Quotas{Keys: 1, Sandboxes: 2, LiveSandboxes: 1})
	c.Refused(t, api.Quota, "1 keys", "POST /v1/keys", api.NewKey{Role: api.Agent})
	one := c.Sandbox(t, api.NewSandbox{})
	c.Refused(t, api.Quota, "running sandboxes", "POST /v1/sandboxes", nil)
	post(t, c, one+"/pause", nil)
	two := c.Sandbox(t, api.NewSandbox{})
	want(t, "the sandbox that made room", describe(t, c, one).State, api.Stopped)
	c.Refused(t, api.Quota, "running sandboxes", "POST "+one+"/resume", nil)
	c.Refused(t, api.Quota, "2 sandboxes", "POST /v1/sandboxes", nil)

	s.SetQuotas(t, c, api.Quotas{Requests: 1})
	agent := c.As(t, api.Agent)
	stream := agent.Open(t, "POST "+two+"/commands?stream=true", api.Command{Shell: "echo up; sleep 600"})
	agent.Refused(t, api.Quota, "in progress", "GET /v1/me", nil)
	servertest.Call[any](t, c, "DELETE "+two, nil) // An agent cannot lock its admin out.
	s.Refused(t, api.Invalid, "sandboxes", "PUT /v1/tenants/default/quotas", `{"sandboxes":0}`)
	_ = stream.Body.Close()

	s.SetQuotas(t, other, api.Quotas{RequestsPerSecond: 1})
	for i := 0; ; i++ {
		if a := other.Do(t, "GET /v1/me", nil); a.Status == http.StatusTooManyRequests {
			want(t, "Retry-After", a.Header.Get("Retry-After"), "1")
			break
		} else if i == 100 {
			t.Fatal("the rate was never limited")
		}
	}
	servertest.Call[api.Identity](t, s.Client, "GET /v1/me", nil)
}

func TestBadRequestsAreExplained(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	for body, text := range map[string]string{
		`{"name":`:                               "not JSON",
		`[]`:                                     "expected object",
		`{"nmae":"a"}`:                           "nmae: unexpected property",
		"{\"name\":\"\xff\"}":                    "not UTF-8",
		`{"name":"../a"}`:                        "cannot name a sandbox",
		`{"name":"0123456789abcdef0123"}`:        "cannot name a sandbox",
		`{"timeoutSeconds":86401}`:               "at most 86400",
		`{"timeoutSeconds":9223372036854775807}`: "at most 86400",
		`{"timeoutSeconds":1e30}`:                "timeoutSeconds",
		`{"onExpiry":"never"}`:                   "onExpiry",
		`{"limits":{"cpus":3}}`:                  "cpus may be at most 2",
		`{"image":"/etc/image.tar"}`:             "offers no image",
		`{"policy":{"alow":[]}}`:                 "alow",
		`{"policy":"allow:\n  - a*.example"}`:    "the policy",
		`{"manifest":{"entrys":{}}}`:             "entrys",
		`{"metadata":{"a":"` + strings.Repeat("x", 17<<10) + `"}}`: "metadata is larger",
	} {
		c.Refused(t, api.Invalid, text, "POST /v1/sandboxes", body)
	}
	c.Refused(t, api.Failed, "memory limit", "POST /v1/sandboxes", `{"limits":{"memoryBytes":1}}`)
	c.Refused(t, api.NotFound, "", "POST /v1/sandboxes", `{"from":"../../keys"}`)
	c.Refused(t, api.Invalid, "no parameter", "GET /v1/sandboxes?limt=1", nil)
	c.Refused(t, api.Invalid, "from 1 to 1000", "GET /v1/sandboxes?limit=0", nil)
	c.Refused(t, api.NotFound, "no sandbox", "GET /v1/sandboxes/a%00b", nil)
	c.Refused(t, api.NotFound, "no such route", "GET /v1/nothing", nil)
	want(t, "Allow", c.Do(t, "PUT /v1/sandboxes", nil).Header.Get("Allow"), "GET, POST")
	c.Refused(t, api.Invalid, "not a cursor", "GET /v1/sandboxes?cursor=x", nil)
	c.Refused(t, api.TooLarge, "values", "POST /v1/sandboxes", `{"manifest":[`+strings.Repeat("{},", 1<<20)+`0]}`)
	big := strings.Repeat(" ", 64<<10+1)
	c.Refused(t, api.TooLarge, "65536 bytes", "POST /v1/keys", big)
	c.Refused(t, api.TooLarge, "65536 bytes", "POST /v1/keys", io.MultiReader(strings.NewReader(big))) // of unknown length
	want(t, "the number of sandboxes", len(sandboxes(t, c)), 0)
	c.Sandbox(t, api.NewSandbox{Policy: api.JSON(`"\ufeff# YAML\r\nallow: [example.com]\r\n"`)})
}
