package route

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// Caller is whoever holds a key.
type Caller struct {
	api.Key
	// Quotas are those of the tenant, with every default filled in.
	Quotas api.Quotas
}

// Need is what a route asks of a key: one of these roles. The zero value admits nobody.
type Need []api.Role

// The needs.
var (
	AnyKey  = Need{api.Agent, api.Approver, api.Admin, api.Operator}
	Work    = Need{api.Agent, api.Admin, api.Operator}
	Approve = Need{api.Approver, api.Admin, api.Operator}
	Manage  = Need{api.Admin, api.Operator}
	Operate = Need{api.Operator}
)

// Has reports whether the caller's role is enough.
func (c Caller) Has(need Need) bool { return slices.Contains(need, c.Role) }

// Require returns an error unless the caller's role is enough to do what is described.
func (c Caller) Require(need Need, what string) error {
	if c.Has(need) {
		return nil
	}
	return api.Forbidden.Errorf("a key with the role %s cannot %s: that takes the role %s", c.Role, what, need[0])
}

// Gate decides who is calling, and whether the tenant may make one more request now.
type Gate interface {
	// Admit returns a context that also ends when the key is revoked. The request
	// counts against the tenant's quota until done is called.
	Admit(ctx context.Context, key string) (_ context.Context, _ Caller, done func(), _ error)
	// AdmitTenant counts a request that has been authenticated in another way.
	AdmitTenant(ctx context.Context, tenant string) (_ api.Quotas, done func(), _ error)
}
