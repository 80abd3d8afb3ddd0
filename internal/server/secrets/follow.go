package secrets

import (
	"context"
	"maps"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Follow also calls Changed for what other servers change, within a second, until ctx ends.
func (v *Vault) Follow(ctx context.Context) {
	seen := map[string]string{}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		now := map[string]string{}
		if v.st.Each(ctx, func(scan state.Scan) error {
			var tenant, digest string
			err := scan(&tenant, &digest)
			now[tenant] = digest
			return err
		}, `SELECT tenant, md5(string_agg(substr(sealed, 1, 32), '' ORDER BY name)) FROM paddock_secrets GROUP BY tenant`) != nil { // Each seal starts with a new salt.
			continue
		}
		all := maps.Clone(now)
		maps.Copy(all, seen)
		for tenant := range all {
			if now[tenant] != seen[tenant] && v.Changed(ctx, tenant) != nil {
				now[tenant] = "not yet"
			}
		}
		seen = now
	}
}
