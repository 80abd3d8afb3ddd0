package servertest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Client calls a server with one key.
type Client struct{ URL, Key string }

// Answer is a whole answer.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Open sends a request such as "POST /v1/runs". A body that is a string, a []byte or a
// reader goes as it is, and any other as JSON. Headers are names and values in turn.
// The answer is closed at the end of the test.
func (c Client) Open(t testing.TB, route string, body any, headers ...string) *http.Response {
	t.Helper()
	var content io.Reader
	switch b := body.(type) {
	case nil:
	case string:
		content = strings.NewReader(b)
	case []byte:
		content = bytes.NewReader(b)
	case io.Reader:
		content = b
	default:
		data, err := json.Marshal(b)
		check(t, err)
		content = bytes.NewReader(data)
	}
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, c.URL+path, content)
	check(t, err)
	if c.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.Key)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	check(t, err)
	t.Cleanup(func() { _ = res.Body.Close() })
	return res
}

// Do is Open that reads the answer.
func (c Client) Do(t testing.TB, route string, body any, headers ...string) Answer {
	t.Helper()
	res := c.Open(t, route, body, headers...)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	check(t, err)
	return Answer{res.StatusCode, res.Header, data}
}

// Call is Do for a request that must succeed. An empty answer gives the zero T.
func Call[T any](t testing.TB, c Client, route string, body any, headers ...string) (result T) {
	t.Helper()
	a := c.Do(t, route, body, headers...)
	if a.Status/100 != 2 {
		t.Fatalf("%s: %d %s", route, a.Status, a.Body)
	} else if len(a.Body) > 0 {
		check(t, json.Unmarshal(a.Body, &result))
	}
	return result
}

// Refused is Do for a request that must fail with a code, and a message that holds some text.
func (c Client) Refused(t testing.TB, code api.Code, text, route string, body any, headers ...string) {
	t.Helper()
	a := c.Do(t, route, body, headers...)
	var e api.Error
	if json.Unmarshal(a.Body, &e) != nil || a.Status != code.Status || e.Code != code.Name || !strings.Contains(e.Message, text) {
		t.Errorf("%s: %d %.500s\nwant %d %s, with %q", route, a.Status, a.Body, code.Status, code.Name, text)
	}
}

// Tenant makes a new tenant, and returns an admin of it.
func (s *Server) Tenant(t testing.TB) Client {
	t.Helper()
	return Client{s.URL, Call[api.Key](t, s.Client, "POST /v1/keys", api.NewKey{Tenant: "t" + state.NewID(6), Role: api.Admin}).Key}
}

// As returns a client with a new key of the same tenant.
func (c Client) As(t testing.TB, role api.Role) Client {
	t.Helper()
	return Client{c.URL, Call[api.Key](t, c, "POST /v1/keys", api.NewKey{Role: role}).Key}
}

// SetQuotas replaces the quotas of a client's tenant.
func (s *Server) SetQuotas(t testing.TB, of Client, q api.Quotas) {
	t.Helper()
	Call[api.Tenant](t, s.Client, "PUT /v1/tenants/"+Call[api.Identity](t, of, "GET /v1/me", nil).Key.Tenant+"/quotas", q)
}

// Sandbox creates one, and returns its path.
func (c Client) Sandbox(t testing.TB, spec api.NewSandbox) string {
	t.Helper()
	return "/v1/sandboxes/" + Call[api.Sandbox](t, c, "POST /v1/sandboxes", spec).ID
}

// Sh runs a script that must succeed in the sandbox at a path, and returns its standard output.
func (c Client) Sh(t testing.TB, sandbox, script string) string {
	t.Helper()
	res := Call[api.CommandResult](t, c, "POST "+sandbox+"/commands", api.Command{Shell: script})
	if res.ExitCode != 0 {
		t.Fatalf("%s: exit status %d: %s%s", script, res.ExitCode, res.Stderr.Data(), res.Message)
	}
	return string(res.Stdout.Data())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
