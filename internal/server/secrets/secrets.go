// Package secrets keeps each tenant's secrets, encrypted and bound to domains.
package secrets

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

var schema = []string{`CREATE TABLE paddock_secrets (
	tenant TEXT NOT NULL, name TEXT NOT NULL, bounds TEXT NOT NULL, sealed $BYTES NOT NULL, updated BIGINT NOT NULL,
	PRIMARY KEY (tenant, name))`}

// Vault is safe for concurrent use.
type Vault struct {
	// Changed is called after a tenant's secrets have changed, and before that is answered.
	// Its calls for one tenant take turns, and go on if the client leaves.
	Changed func(ctx context.Context, tenant string) error

	st    *state.State
	log   *audit.Log
	turns sync.Map // a *sync.Mutex for each tenant
}

// Open returns the vault.
func Open(ctx context.Context, st *state.State, log *audit.Log) (*Vault, error) {
	if err := st.Migrate(ctx, "secrets", schema); err != nil {
		return nil, err
	}
	return &Vault{st: st, log: log}, nil
}

// bounds are stored in the clear, so that a listing opens no value.
type bounds struct {
	Domains []string `json:"domains"`
	Ask     bool     `json:"ask,omitempty"`
}

// purpose ties a value to its row: it does not open under another tenant, name or bounds.
func purpose(tenant, name, bounds string) string {
	return fmt.Sprintf("secret %q %q %s", tenant, name, bounds)
}

// For returns all of a tenant's secrets, in a map that the caller may change.
func (v *Vault) For(ctx context.Context, tenant string) (egress.Secrets, error) {
	all := egress.Secrets{}
	err := v.each(ctx, tenant, func(s api.Secret, sealed []byte, purpose string) error {
		secret := egress.Secret{Domains: s.Domains, Ask: s.Ask}
		if err := v.st.Unseal(sealed, purpose, &secret.Value); err != nil {
			return fmt.Errorf("the secret %s does not open, and must be set again or deleted: %w", s.Name, err)
		}
		all[s.Name] = secret
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (v *Vault) each(ctx context.Context, tenant string, f func(s api.Secret, sealed []byte, purpose string) error) error {
	return v.st.Each(ctx, func(scan state.Scan) error {
		var name, text string
		var sealed []byte
		var updated int64
		var b bounds
		if err := scan(&name, &text, &sealed, &updated); err != nil {
			return err
		} else if err := json.Unmarshal([]byte(text), &b); err != nil {
			return fmt.Errorf("the domains of the secret %s: %w", name, err)
		}
		return f(api.Secret{Name: name, Domains: b.Domains, Ask: b.Ask, Updated: time.UnixMilli(updated).UTC()}, sealed, purpose(tenant, name, text))
	}, `SELECT name, bounds, sealed, updated FROM paddock_secrets WHERE tenant = $1`, tenant)
}

// store adds a secret if the tenant has fewer than quota, or replaces one.
func (v *Vault) store(ctx context.Context, tenant string, quota int, s api.Secret, value string) error {
	text, err := json.Marshal(bounds{s.Domains, s.Ask})
	if err != nil {
		return err
	}
	sealed, err := v.st.Seal(value, purpose(tenant, s.Name, string(text)))
	if err != nil {
		return err
	}
	row := []any{tenant, s.Name, string(text), sealed, s.Updated.UnixMilli()}
	return v.st.Exclusive(ctx, func(tx state.Conn) error {
		n, err := tx.Exec(ctx, `UPDATE paddock_secrets SET bounds = $3, sealed = $4, updated = $5 WHERE tenant = $1 AND name = $2`, row...)
		if err != nil || n > 0 {
			return err
		}
		if err := tx.Get(ctx, []any{&n}, `SELECT count(*) FROM paddock_secrets WHERE tenant = $1`, tenant); err != nil {
			return err
		} else if n >= int64(quota) {
			return api.Quota.Errorf("the tenant may have %d secrets: delete one first", quota)
		}
		_, err = tx.Exec(ctx, `INSERT INTO paddock_secrets (tenant, name, bounds, sealed, updated) VALUES ($1, $2, $3, $4, $5)`, row...)
		return err
	})
}
