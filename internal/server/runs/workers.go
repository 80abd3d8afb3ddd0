package runs

import (
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
)

// workers are one tenant's. A runner lets only a few scripts compute at once, so in a
// shared one a tenant's endless loops would keep all others in the queue.
type workers struct {
	runner *script.Runner
	box    *toolbox.Box
}

func (s *Service) workersOf(tenant string) *workers {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.tenants[tenant]; w != nil {
		return w
	}
	// The service's own runner is closed with it, and reports a guest program that has gone.
	w := &workers{runner: s.runner}
	if s.life.Err() == nil {
		if own, err := script.NewRunner(s.config); err == nil {
			w.runner = own
		}
	}
	w.box = toolbox.Open(toolbox.Config{
		Runner: w.runner, Servers: s.servers[tenant], Scope: tenant, Rules: s.options.Ask, Logins: s.logins(tenant), Warn: s.warner(tenant),
	})
	s.tenants[tenant] = w
	return w
}

// box returns a tenant's own connections to its MCP servers, of which it may have none.
func (s *Service) box(tenant string) *toolbox.Box { return s.workersOf(tenant).box }
