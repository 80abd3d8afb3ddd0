package mcpserver

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
)

func TestTenantsShareNoLogin(t *testing.T) {
	file := filepath.Join(newAuthority(t).site().dir, "mcp.json")
	s := servertest.Start(t, servertest.Options{Args: []string{"--mcp", "one=" + file, "--mcp", "two=" + file}})
	agent := func(tenant string) model {
		key := servertest.Call[api.Key](t, s.Client, "POST /v1/keys", api.NewKey{Tenant: tenant, Role: api.Agent}).Key
		client := &http.Client{Transport: servertest.Client{Key: key}}
		return connect(t, &mcp.StreamableClientTransport{Endpoint: s.URL + "/v1/mcp", HTTPClient: client, DisableStandaloneSSE: true}, nil)
	}
	want(t, agent("one").logIn(pay), "payment 1")
	s.Kill()
	s.Restart(t)
	want(t, agent("one").execute(pay), "payment 2")
	want(t, agent("two").execute(pay), "is parked", "log in")
	if entries, _ := os.ReadDir(s.Home); len(entries) != 1 {
		t.Errorf("the server has touched the command line's state: %v", entries)
	}
}
