// Package workspace serves the work in a sandbox: commands, cells, files and patches.
package workspace

import (
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// Routes adds the routes.
func Routes(a *route.API, f *fleet.Fleet) {}
