// Package access knows the tenants, their keys and their quotas, and admits requests.
package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	// FirstTenant is that of the first key.
	FirstTenant = "default"
	firstID     = "first"
	// keyPrefix is the one that E2B's clients insist on.
	keyPrefix = "e2b_"
	maxKey    = 512
)

var schema = []string{
	`CREATE TABLE paddock_tenants (name TEXT NOT NULL PRIMARY KEY, quotas TEXT NOT NULL)`,
	`CREATE TABLE paddock_keys (
		id TEXT NOT NULL PRIMARY KEY,
		hash TEXT NOT NULL UNIQUE,
		tenant TEXT NOT NULL,
		name TEXT NOT NULL,
		role TEXT NOT NULL,
		created BIGINT NOT NULL)`,
}

var tenantForm = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

// CheckTenant returns an error unless name can be a tenant's.
func CheckTenant(name string) error {
	if len(name) > 40 || !tenantForm.MatchString(name) {
		return api.Invalid.Errorf("%.60q cannot name a tenant: use up to 40 lower-case letters, digits and '-'", name)
	}
	return nil
}

// hash needs no salt or stretching, since a key that the server makes has 160 random bits.
func hash(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func newKey() string { return keyPrefix + state.NewID(20) }

func insert(ctx context.Context, tx state.Conn, k api.Key) error {
	if _, err := tx.Exec(ctx, `INSERT INTO paddock_tenants (name, quotas) VALUES ($1, '{}') ON CONFLICT DO NOTHING`, k.Tenant); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `INSERT INTO paddock_keys (id, hash, tenant, name, role, created) VALUES ($1, $2, $3, $4, $5, $6)`,
		k.ID, hash(k.Key), k.Tenant, k.Name, string(k.Role), k.Created.UnixMilli())
	return err
}

func keys(ctx context.Context, c state.Conn, where string, args ...any) ([]api.Key, error) {
	all := []api.Key{}
	err := c.Each(ctx, func(scan state.Scan) error {
		var k api.Key
		var created int64
		err := scan(&k.ID, &k.Tenant, &k.Name, (*string)(&k.Role), &created)
		k.Created = time.UnixMilli(created).UTC()
		all = append(all, k)
		return err
	}, `SELECT id, tenant, name, role, created FROM paddock_keys WHERE `+where+` ORDER BY created, id`, args...)
	return all, err
}

// First makes an operator's key if there is no key, or else if replace is set: then the
// former first key stops working. It returns the key that it made, which is the given
// one unless that is empty.
func (g *Gate) First(ctx context.Context, given string, replace bool) (made string, err error) {
	k := api.Key{ID: firstID, Name: "first", Tenant: FirstTenant, Role: api.Operator, Created: time.Now(), Key: cmp.Or(given, newKey())}
	err = g.state.Exclusive(ctx, func(tx state.Conn) error {
		made = ""
		var n int
		if err := tx.Get(ctx, []any{&n}, `SELECT count(*) FROM paddock_keys`); err != nil || n > 0 && !replace {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM paddock_keys WHERE id = $1`, firstID); err != nil {
			return err
		}
		if same, err := keys(ctx, tx, "hash = $1", hash(k.Key)); err != nil || len(same) > 0 {
			return cmp.Or[error](err, api.Conflict.Errorf("the key that was given is in use with another role, and cannot become the first"))
		}
		made = k.Key
		return insert(ctx, tx, k)
	})
	if err != nil || made == "" {
		return "", err
	}
	return made, g.record(route.Caller{}, FirstTenant, "key.create", k.ID, map[string]any{"role": k.Role})
}

func (g *Gate) create(r *route.Request, in *api.NewKey) (*api.Key, error) {
	ctx := r.Context()
	k := api.Key{ID: state.NewID(8), Name: in.Name, Tenant: cmp.Or(in.Tenant, r.Caller.Tenant), Role: in.Role, Key: newKey()}
	k.Created = time.Now().UTC().Truncate(time.Millisecond)
	if k.Tenant != r.Caller.Tenant || k.Role == api.Operator {
		if err := r.Caller.Require(route.Operate, "make an operator's key, or another tenant's"); err != nil {
			return nil, err
		}
	}
	if !printable.MatchString(k.Name) {
		return nil, api.Invalid.Errorf("a key's name may have no control characters")
	} else if err := CheckTenant(k.Tenant); err != nil {
		return nil, err
	}
	quotas, err := g.Quotas(ctx, k.Tenant)
	if err != nil {
		return nil, err
	}
	err = g.state.Exclusive(ctx, func(tx state.Conn) error {
		var n int
		if err := tx.Get(ctx, []any{&n}, `SELECT count(*) FROM paddock_keys WHERE tenant = $1`, k.Tenant); err != nil {
			return err
		} else if n >= quotas.Keys {
			return api.Quota.Errorf("the tenant has %d keys, which is its quota: revoke one", quotas.Keys)
		}
		return insert(ctx, tx, k)
	})
	if err != nil {
		return nil, err
	}
	return &k, g.record(r.Caller, k.Tenant, "key.create", k.ID, map[string]any{"role": k.Role, "name": k.Name})
}

var printable = regexp.MustCompile(`^\P{Cc}*$`)

// record writes, durably, in the log of the tenant that is concerned.
func (g *Gate) record(by route.Caller, tenant, action, subject string, detail any) error {
	by.Tenant = tenant
	return cmp.Or(g.audit.Record(by, action, subject, detail), g.audit.Sync(context.Background()))
}

// visible returns the keys that a caller manages: an operator all, and an admin those of
// its tenant that are not an operator's.
func visible(ctx context.Context, c state.Conn, by route.Caller) ([]api.Key, error) {
	if by.Has(route.Operate) {
		return keys(ctx, c, "true")
	}
	return keys(ctx, c, "tenant = $1 AND role <> 'operator'", by.Tenant)
}

func (g *Gate) revoke(r *route.Request, _ *route.None) (*route.None, error) {
	ctx, id := r.Context(), r.PathValue("key")
	var revoked api.Key
	err := g.state.Exclusive(ctx, func(tx state.Conn) error {
		all, err := visible(ctx, tx, r.Caller)
		operators := 0
		for _, k := range all {
			if k.ID == id {
				revoked = k
			} else if k.Role == api.Operator {
				operators++
			}
		}
		switch {
		case err != nil:
		case revoked.ID == "":
			err = api.NotFound.Errorf("there is no key %.40q", id)
		case revoked.Role == api.Operator && operators == 0:
			err = api.Conflict.Errorf("that is the last operator's key: make another first")
		default:
			_, err = tx.Exec(ctx, `DELETE FROM paddock_keys WHERE id = $1`, id)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return nil, cmp.Or(g.reload(context.WithoutCancel(ctx)), g.record(r.Caller, revoked.Tenant, "key.revoke", id, nil))
}
