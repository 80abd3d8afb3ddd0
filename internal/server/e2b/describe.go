package e2b

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// E2B's states.
const (
	running = "running"
	paused  = "paused"
)

// stateOf goes by the deadline, which a sandbox keeps if only a restart of the server has stopped it.
func stateOf(i fleet.Info) string {
	if i.Expires.IsZero() {
		return paused
	}
	return running
}

func originOf(i fleet.Info) (o origin) {
	_ = json.Unmarshal(i.Extra, &o) // One from Paddock's own API has none.
	return o
}

func summary(i fleet.Info) e2bwire.Sandbox {
	return e2bwire.Sandbox{TemplateID: cmp.Or(originOf(i).Template, i.Image, defaultTemplates[0]), SandboxID: i.ID, ClientID: "paddock", EnvdVersion: envd.Version}
}

// access has all that it takes to use a sandbox.
func (s *service) access(i fleet.Info) e2bwire.Sandbox {
	sb := summary(i)
	sb.AccessToken, sb.TrafficToken, sb.Domain = accessToken(i), trafficToken(i), s.ports.Domain(i)
	if originOf(i).Private { // Without the secret, no host below it leads to a port.
		_, base, _ := strings.Cut(sb.Domain, ".")
		sb.Domain = "private." + base
	}
	return sb
}

func detail(i fleet.Info) e2bwire.Detail {
	d := e2bwire.Detail{
		Sandbox: summary(i), StartedAt: i.Created, EndAt: i.Expires, State: stateOf(i), Metadata: i.Metadata,
		CPUCount: int(math.Ceil(i.Limits.CPUs)), MemoryMB: i.Limits.MemoryBytes >> 20, DiskSizeMB: i.Limits.DiskBytes >> 20,
		Lifecycle: e2bwire.Lifecycle{OnTimeout: "kill"},
	}
	if d.State == paused {
		d.EndAt = i.Created
	}
	if i.OnExpiry == api.ExpiryPause {
		d.Lifecycle = e2bwire.Lifecycle{OnTimeout: "pause", AutoResume: true}
	}
	return d
}

func (s *service) get(r *request) error {
	i, err := s.fleet.Get(r.Context(), r.by.Tenant, r.sandbox())
	if err != nil {
		return err
	}
	var kept rules
	_ = json.Unmarshal(i.Network().Source, &kept) // A policy from Paddock's own API has none.
	d := detail(i)
	d.Sandbox, d.Network, d.AllowInternet = s.access(i), kept.Network, kept.AllowInternet
	d.Network.AllowPublicTraffic = new(!originOf(i).Private)
	return route.WriteJSON(r.w, http.StatusOK, d)
}
