// Package ports serves the HTTP ports of sandboxes, each on an origin of its own.
package ports

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// Proxy is safe for concurrent use.
type Proxy struct{}

// New returns a proxy for the hosts below base, a URL such as http://localhost:8930.
func New(f *fleet.Fleet, gate route.Gate, base string) (*Proxy, error) { return &Proxy{}, nil }

// Domain returns the domain, with its port, below which PORT-ID reaches any port of a sandbox.
func (p *Proxy) Domain(s fleet.Info) string { return "" }

// Around serves the requests for a port, and passes on those for other hosts.
func (p *Proxy) Around(next http.Handler) http.Handler { return next }

// Routes adds the route that gives a port's URL.
func (p *Proxy) Routes(a *route.API) {}
