package access

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

func parseQuotas(stored string) (q api.Quotas, err error) {
	err = json.Unmarshal([]byte(stored), &q)
	return api.Quotas{
		Sandboxes: cmp.Or(q.Sandboxes, 1000), LiveSandboxes: cmp.Or(q.LiveSandboxes, 100), Snapshots: cmp.Or(q.Snapshots, 1000),
		Runs: cmp.Or(q.Runs, 128), PausedRuns: cmp.Or(q.PausedRuns, 10000), Secrets: cmp.Or(q.Secrets, 200), Keys: cmp.Or(q.Keys, 200),
		Requests: cmp.Or(q.Requests, 1024), RequestsPerSecond: cmp.Or(q.RequestsPerSecond, 20000), Tasks: cmp.Or(q.Tasks, 1000),
	}, err
}

func (g *Gate) readQuotas(ctx context.Context, tenant string) (api.Quotas, error) {
	stored := "{}"
	if err := g.state.Get(ctx, []any{&stored}, `SELECT quotas FROM paddock_tenants WHERE name = $1`, tenant); err != nil && !errors.Is(err, state.ErrNoRows) {
		return api.Quotas{}, err
	}
	return parseQuotas(stored)
}

func (g *Gate) listTenants(r *route.Request, _ *route.None) (*api.List[api.Tenant], error) {
	list := &api.List[api.Tenant]{}
	return list, g.state.Each(r.Context(), func(scan state.Scan) (err error) {
		var t api.Tenant
		var stored string
		if err = scan(&t.Name, &stored); err == nil {
			t.Quotas, err = parseQuotas(stored)
		}
		list.Items = append(list.Items, t)
		return err
	}, `SELECT name, quotas FROM paddock_tenants ORDER BY name`)
}

func (g *Gate) setQuotas(r *route.Request, in *api.Quotas) (*api.Tenant, error) {
	ctx, t := r.Context(), &api.Tenant{Name: r.PathValue("tenant")}
	stored, err := json.Marshal(in)
	if err = cmp.Or(err, CheckTenant(t.Name)); err != nil {
		return nil, err
	}
	if n, err := g.state.Exec(ctx, `UPDATE paddock_tenants SET quotas = $1 WHERE name = $2`, string(stored), t.Name); err != nil || n == 0 {
		return nil, cmp.Or[error](err, api.NotFound.Errorf("there is no tenant %s: making a key for it makes it", t.Name))
	}
	t.Quotas, err = parseQuotas(string(stored))
	return t, cmp.Or(err, g.reload(ctx), g.record(r.Caller, t.Name, "tenant.quotas", "", in))
}

// Routes adds the routes for keys and tenants.
func (g *Gate) Routes(a *route.API) {
	op := func(id, pattern string, need route.Need, summary string) route.Op {
		return route.Op{ID: id, Pattern: pattern, Need: need, Tag: "Access", Summary: summary, MaxBody: 64 << 10}
	}
	route.Handle(a, op("getIdentity", "GET /v1/me", route.AnyKey, "Describe the caller's key"),
		func(r *route.Request, _ *route.None) (*api.Identity, error) {
			return &api.Identity{Key: r.Caller.Key, Quotas: r.Caller.Quotas}, nil
		})
	route.Handle(a, op("listKeys", "GET /v1/keys", route.Manage, "List the keys that the caller manages"),
		func(r *route.Request, _ *route.None) (*api.List[api.Key], error) {
			all, err := visible(r.Context(), g.state.Conn, r.Caller)
			return &api.List[api.Key]{Items: all}, err
		})
	create := op("createKey", "POST /v1/keys", route.Manage, "Make a key")
	create.Status = 201
	route.Handle(a, create, g.create)
	route.Handle(a, op("revokeKey", "DELETE /v1/keys/{key}", route.Manage, "Revoke a key, and end its requests"), g.revoke)
	route.Handle(a, op("listTenants", "GET /v1/tenants", route.Operate, "List the tenants"), g.listTenants)
	route.Handle(a, op("setQuotas", "PUT /v1/tenants/{tenant}/quotas", route.Operate, "Replace a tenant's quotas; one that is left out has its default"), g.setQuotas)
}
