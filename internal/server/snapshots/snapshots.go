// Package snapshots serves a tenant's snapshots.
package snapshots

import (
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// Routes adds the routes.
func Routes(a *route.API, f *fleet.Fleet, log *audit.Log) {}
