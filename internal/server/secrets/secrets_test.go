package secrets_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/secrets"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// value starts every value of these tests. Its length suits base64.
const value = "sk-7Hq2Zx9Lm4Vb8Rt"

func TestMain(m *testing.M) { testkit.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func secret(suffix string, domains ...string) api.NewSecret {
	return api.NewSecret{Value: value + suffix, Domains: domains}
}

var spellings = []string{value, hex.EncodeToString([]byte(value)), base64.StdEncoding.EncodeToString([]byte(value))}

func wantHidden(t *testing.T, place string, data []byte) {
	t.Helper()
	for _, spelling := range spellings {
		if bytes.Contains(data, []byte(spelling)) {
			t.Errorf("%s holds %s", place, spelling)
		}
	}
}

// want checks an answer, which must never hold the value.
func want(t *testing.T, c servertest.Client, route string, body any, status int, part string) {
	t.Helper()
	a := c.Do(t, route, body)
	if wantHidden(t, route, fmt.Append(a.Body, a.Header)); a.Status != status || !bytes.Contains(a.Body, []byte(part)) {
		t.Errorf("%s: %d %.500s\nwant %d with %q", route, a.Status, a.Body, status, part)
	}
}

func TestVault(t *testing.T) {
	for name, database := range map[string]func(testing.TB) string{"SQLite": func(testing.TB) string { return "" }, "PostgreSQL": storetest.StartPostgres} {
		t.Run(name, func(t *testing.T) {
			postgres := database(t)
			s := servertest.Start(t, servertest.Options{Args: []string{"--log-level", "debug"}, Env: []string{"PADDOCK_DATABASE=" + postgres}})
			st := must(state.Open(t.Context(), filepath.Join(s.Home, "server"), postgres))
			defer func() { _ = st.Close() }()
			t.Run("Routes", func(t *testing.T) { testRoutes(t, s) })
			t.Run("BadInput", func(t *testing.T) { testBadInput(t, s) })
			t.Run("Quota", func(t *testing.T) { testQuota(t, s) })
			t.Run("Sealing", func(t *testing.T) { testSealing(t, s, st) })
			wantHidden(t, "the log", []byte(s.Log()))
		})
	}
}

func testRoutes(t *testing.T, s *servertest.Server) {
	admin, stranger := s.Tenant(t), s.Tenant(t)
	agent := admin.As(t, api.Agent)
	want(t, admin, "PUT /v1/secrets/KEY", secret("", "API.example.com.", "api.example.com", "*.example.co.uk:443"), 200, `"domains":["api.example.com","*.example.co.uk:443"]`)
	want(t, admin, "PUT /v1/secrets/KEY", api.NewSecret{Value: value, Domains: []string{"s3.amazonaws.com"}, Ask: true}, 200, `"name":"KEY"`)
	want(t, agent, "GET /v1/secrets", nil, 200, `{"items":[{"name":"KEY","domains":["s3.amazonaws.com"],"ask":true,`)
	want(t, agent, "PUT /v1/secrets/KEY", secret("", "evil.test"), 403, "")
	want(t, agent, "DELETE /v1/secrets/KEY", nil, 403, "")
	want(t, stranger, "GET /v1/secrets", nil, 200, `{"items":[]}`)
	want(t, stranger, "DELETE /v1/secrets/KEY", nil, 404, "")
	want(t, stranger, "GET /v1/audit?subject=KEY", nil, 200, `{"items":[]}`)
	want(t, agent, "GET /v1/audit", nil, 403, "")
	want(t, admin, "DELETE /v1/secrets/KEY", nil, 204, "")
	want(t, admin, "DELETE /v1/secrets/KEY", nil, 404, "")
	want(t, admin, "GET /v1/audit?subject=KEY&action=secret.set", nil, 200, `"detail":{"domains":["s3.amazonaws.com"],"ask":true}`)
	if all := servertest.Call[api.List[api.AuditRecord]](t, admin, "GET /v1/audit?subject=KEY", nil).Items; len(all) != 3 || all[0].Action != "secret.delete" || all[0].Key == "" {
		t.Errorf("records: %+v", all)
	}
}

func testBadInput(t *testing.T, s *servertest.Server) {
	c := s.Tenant(t)
	for _, wide := range []string{"*", "*:443", "*.com", "*.*", "*.co.uk", "*.github.io", "api.*.com", "example.*", "*.example.*", "*.ck", "*.internal"} {
		want(t, c, "PUT /v1/secrets/KEY", secret("", "example.com", wide), 400, "domains[1]: "+wide+" covers names that anyone can get")
	}
	for _, body := range []any{
		secret(""), secret("", "https://example.com"), secret("", "10.0.0.1"), secret("", value+"!"), secret(strings.Repeat("x", 16384), "example.com"),
		api.NewSecret{Value: " \n", Domains: []string{"example.com"}}, value, `"` + value + `"`, `{"value": "` + value,
		`{"value": ["` + value + `"], "domains": "` + value + `", "ask": "` + value + `"}`, `{"value": "` + value + `", "domains": []}`,
	} {
		want(t, c, "PUT /v1/secrets/KEY", body, 400, "invalid")
	}
	for _, name := range []string{value, "a%00", "a%2Fb", strings.Repeat("N", 101)} {
		want(t, c, "PUT /v1/secrets/"+name, secret("", "example.com"), 400, "letters, digits and _")
		want(t, c, "DELETE /v1/secrets/"+name, nil, 404, "")
	}
	want(t, c, "GET /v1/secrets", nil, 200, `{"items":[]}`)
}

func testQuota(t *testing.T, s *servertest.Server) {
	c := s.Tenant(t)
	s.SetQuotas(t, c, api.Quotas{Secrets: 2})
	var all sync.WaitGroup
	var refused atomic.Int32
	for i := range 6 {
		all.Go(func() {
			if c.Do(t, fmt.Sprint("PUT /v1/secrets/K", i), secret("", "example.com")).Status == api.Quota.Status {
				refused.Add(1)
			}
		})
	}
	all.Wait()
	kept := servertest.Call[api.List[api.Secret]](t, c, "GET /v1/secrets", nil).Items
	if len(kept) != 2 || refused.Load() != 4 {
		t.Fatalf("%d were refused, and these kept: %v", refused.Load(), kept)
	}
	want(t, c, "PUT /v1/secrets/"+kept[0].Name, secret("2", "example.com"), 200, "")
}

func testSealing(t *testing.T, s *servertest.Server, st *state.State) {
	vault := must(secrets.Open(t.Context(), st, nil))
	for i, change := range []string{`name = 'OTHER'`, `tenant = tenant || '-thief'`, `bounds = '{"domains":["evil.test"]}'`} {
		c := s.Tenant(t)
		tenant := servertest.Call[api.Identity](t, c, "GET /v1/me", nil).Key.Tenant
		want(t, c, "PUT /v1/secrets/KEY", secret("", "example.com"), 200, "")
		if got := must(vault.For(t.Context(), tenant))["KEY"]; got.Value != value || fmt.Sprint(got.Domains) != "[example.com]" {
			t.Errorf("read back %v", got)
		}
		must(st.Exec(t.Context(), `UPDATE paddock_secrets SET `+change+` WHERE tenant = $1`, tenant))
		if i == 1 {
			tenant += "-thief"
		}
		if _, err := vault.For(t.Context(), tenant); !strings.Contains(fmt.Sprint(err), "does not open") {
			t.Errorf("after SET %s: %v", change, err)
		}
	}
}

func TestASecretReachesOnlyItsDomain(t *testing.T) {
	_, err := exec.LookPath("curl")
	testkit.Need(t, err == nil, "curl")
	upstream := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, strings.TrimPrefix(r.Header.Get("X-Key"), value), " ", r.Header.Get("X-Key"))
	})
	roots := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(roots, testserver.Authority().PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	s := servertest.Start(t, servertest.Options{Args: []string{"--log-level", "debug", "--resolve", "*=" + upstream.String(), "--upstream-ca", roots}})
	sendsTo := func(host string) api.JSON {
		return json.RawMessage(`{"allow": {"` + host + `": [{"transform": [{"headers": {"X-Key": "${secret:KEY}"}}]}]}}`)
	}
	want(t, s.Client, "PUT /v1/secrets/KEY", secret("1", "api.test"), 200, "")
	want(t, s.Tenant(t), "POST /v1/sandboxes", api.NewSandbox{Policy: sendsTo("api.test")}, 400, "KEY was not given")
	want(t, s.Client, "POST /v1/sandboxes", api.NewSandbox{Policy: sendsTo("evil.test")}, 400, "could send it to evil.test")
	box := s.Sandbox(t, api.NewSandbox{Policy: sendsTo("api.test")})
	want(t, s.Client, "PUT "+box+"/policy", api.NewPolicy{Policy: sendsTo("*")}, 400, "could send it to *")
	visit := func(want string) {
		t.Helper()
		if got := s.Sh(t, box, "curl -s https://api.test/ || printf refused"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	masked := " " + strings.Repeat("*", len(value)+1)
	visit("1" + masked)
	want(t, s.Client, "PUT /v1/secrets/KEY", secret("2", "api.test"), 200, "")
	visit("2" + masked)
	want(t, s.Client, "PUT /v1/secrets/KEY", secret("3", "other.test"), 200, "")
	visit("refused")
	want(t, s.Client, "PUT /v1/secrets/KEY", secret("4", "api.test"), 200, "")

	s.Kill()
	if found := testkit.FilesWith(s.Home, spellings...); found != nil || testkit.FilesWith(s.Home, `["other.test"]`) == nil {
		t.Errorf("the value is in %q, or the database was not among the files", found)
	}
	s.Restart(t)
	if all := servertest.Call[api.List[api.AuditRecord]](t, s.Client, "GET /v1/audit?action=secret.set", nil).Items; len(all) != 4 {
		t.Errorf("records after a kill: %+v", all)
	}
	visit("4" + masked)
	want(t, s.Client, "DELETE /v1/secrets/KEY", nil, 204, "")
	visit("refused")
	want(t, s.Client, "GET /v1/audit?action=egress", nil, 200, `"headers":["X-Key"]`)
	wantHidden(t, "the log", []byte(s.Log()))
}
