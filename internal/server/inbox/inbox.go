// Package inbox holds the approvals that wait for a person.
package inbox

import (
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Inbox is safe for concurrent use.
type Inbox struct{}

// Open returns the inbox. Its background work ends with ctx.
func Open(ctx context.Context, st *state.State, log *audit.Log) (*Inbox, error) { return &Inbox{}, nil }

// Ask holds a sandbox's request until it is answered, as egress.Config.Ask does.
func (in *Inbox) Ask(ctx context.Context, tenant, sandbox string, a egress.Approval) error {
	return errors.New("nobody can be asked")
}

// Routes adds the inbox's routes.
func (in *Inbox) Routes(a *route.API) {}
