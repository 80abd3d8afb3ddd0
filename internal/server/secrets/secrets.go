// Package secrets keeps each tenant's secrets, encrypted and bound to domains.
package secrets

import (
	"context"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Vault is safe for concurrent use.
type Vault struct {
	// Changed is called after a tenant's secrets have changed, and before that is answered.
	Changed func(ctx context.Context, tenant string) error
}

// Open returns the vault.
func Open(ctx context.Context, st *state.State, log *audit.Log) (*Vault, error) { return &Vault{}, nil }

// For returns all of a tenant's secrets, in a map that the caller may change.
func (v *Vault) For(ctx context.Context, tenant string) (egress.Secrets, error) {
	return egress.Secrets{}, nil
}

// Routes adds the vault's routes.
func (v *Vault) Routes(a *route.API) {}
