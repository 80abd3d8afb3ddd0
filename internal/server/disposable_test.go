package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// The back end here is another server, through E2B's API.
func TestALostMachineIsToldOf(t *testing.T) {
	t.Parallel()
	provider := servertest.Shared(t).Tenant(t)
	s := servertest.Start(t, servertest.Options{
		Args: []string{"--backend", "e2b"},
		Env:  []string{"E2B_API_URL=" + provider.URL, "E2B_SANDBOX_URL=" + provider.URL, "E2B_API_KEY=" + provider.Key},
	})
	box := s.Sandbox(t, api.NewSandbox{})
	cell := func(code string) api.CellResult {
		return servertest.Call[api.CellResult](t, s.Client, "POST "+box+"/cells", api.Cell{Code: code})
	}
	cell("x = 1; open('f', 'w').write('kept')")
	servertest.Call[any](t, provider, "DELETE /v1/sandboxes/"+sandboxes(t, provider)[0].ID, nil)
	s.Refused(t, api.Lost, "snapshot", "POST "+box+"/commands", api.Command{Shell: "cat f"})
	want(t, "the file", s.Sh(t, box, "cat f"), "kept")
	if res := cell("x"); res.Error == nil || res.Error.Name != "NameError" {
		t.Errorf("a cell after the loss gave %+v", res)
	}
	testkit.Eventually(t, "the notice", func() bool {
		now := describe(t, s.Client, box)
		return now.Generation == 2 && strings.Contains(fmt.Sprint(now.Notices), "was lost")
	})
}
