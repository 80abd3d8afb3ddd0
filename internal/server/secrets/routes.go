package secrets

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/template"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

const (
	maxName       = 100
	maxBody       = 256 << 10
	changeTimeout = time.Minute
)

// Routes adds the vault's routes.
func (v *Vault) Routes(a *route.API) {
	route.Handle(a, route.Op{
		ID: "listSecrets", Pattern: "GET /v1/secrets", Need: route.Work, Tag: "secrets", Summary: "List secrets, without their values",
	}, v.list)
	route.Handle(a, route.Op{
		ID: "setSecret", Pattern: "PUT /v1/secrets/{secret}", Need: route.Manage, Tag: "secrets", Summary: "Add or replace a secret", MaxBody: maxBody,
	}, v.set)
	route.Handle(a, route.Op{
		ID: "deleteSecret", Pattern: "DELETE /v1/secrets/{secret}", Need: route.Manage, Tag: "secrets", Summary: "Delete a secret",
	}, v.delete)
}

func (v *Vault) list(r *route.Request, _ *route.None) (*api.List[api.Secret], error) {
	all := []api.Secret{}
	err := v.each(r.Context(), r.Caller.Tenant, func(s api.Secret, _ []byte, _ string) error {
		all = append(all, s)
		return nil
	})
	slices.SortFunc(all, func(a, b api.Secret) int { return strings.Compare(a.Name, b.Name) })
	return &api.List[api.Secret]{Items: all}, err
}

func validName(name string) bool { return len(name) <= maxName && template.ValidName(name) }

func (v *Vault) set(r *route.Request, in *api.NewSecret) (_ *api.Secret, err error) {
	s := api.Secret{Name: r.PathValue("secret"), Ask: in.Ask, Updated: time.Now().UTC().Truncate(time.Millisecond)}
	if !validName(s.Name) {
		return nil, api.Invalid.Errorf("a secret's name has up to %d letters, digits and _", maxName)
	} else if strings.TrimSpace(in.Value) == "" {
		return nil, api.Invalid.Errorf("the value is blank")
	} else if s.Domains, err = cleanDomains(in.Domains); err != nil {
		return nil, err
	} else if s.Domains == nil { // to a gateway that would mean anywhere
		return nil, api.Invalid.Errorf("a secret needs at least one domain")
	}
	return &s, v.change(r, "secret.set", s.Name, bounds{s.Domains, s.Ask}, func(ctx context.Context) error {
		return v.store(ctx, r.Caller.Tenant, r.Caller.Quotas.Secrets, s, in.Value)
	})
}

func (v *Vault) delete(r *route.Request, _ *route.None) (*route.None, error) {
	name, missing := r.PathValue("secret"), api.NotFound.Errorf("there is no secret of that name")
	if !validName(name) {
		return nil, missing
	}
	return nil, v.change(r, "secret.delete", name, nil, func(ctx context.Context) error {
		n, err := v.st.Exec(ctx, `DELETE FROM paddock_secrets WHERE tenant = $1 AND name = $2`, r.Caller.Tenant, name)
		if err == nil && n == 0 {
			return missing
		}
		return err
	})
}

// change makes a change, records it and passes it on. Neither a client that leaves nor a
// failing audit log may keep an old value in use.
func (v *Vault) change(r *route.Request, action, name string, detail any, write func(context.Context) error) error {
	turn, _ := v.turns.LoadOrStore(r.Caller.Tenant, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	if err := context.Cause(r.Context()); err != nil { // the key may have been revoked meanwhile
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), changeTimeout)
	defer cancel()
	if err := write(ctx); err != nil {
		return err
	}
	err := v.log.Record(r.Caller, action, name, detail)
	if v.Changed != nil {
		err = errors.Join(err, v.Changed(ctx, r.Caller.Tenant))
	}
	if err != nil {
		return err
	}
	return v.log.Sync(ctx)
}
