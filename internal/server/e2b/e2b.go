// Package e2b serves E2B's wire API, for its unmodified clients.
package e2b

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/ports"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// Mount adds the routes. Paths below /v1/ and /console/ are not its to take.
func Mount(mux *http.ServeMux, gate route.Gate, f *fleet.Fleet, p *ports.Proxy) {}
