package access

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// reloadEvery is how long a change that another server made may go unnoticed.
const reloadEvery = 2 * time.Second

// Gate implements [route.Gate].
type Gate struct {
	state *state.State
	audit *audit.Log

	// loading is shared by reads of one key or tenant, so that none is cached after a reload has missed it.
	loading sync.RWMutex
	keys    sync.Map // of *knownKey, by hash
	tenants sync.Map // of *tenant, by name
}

type knownKey struct {
	api.Key
	valid  context.Context
	revoke context.CancelCauseFunc
}

type tenant struct {
	quotas atomic.Pointer[api.Quotas]
	// Each role has its own allowance, so that agents cannot keep anyone from stopping them.
	roles map[api.Role]*allowance
}

type allowance struct {
	rate     *rate.Limiter
	requests atomic.Int64
}

// Open returns a gate, which follows the database until ctx ends.
func Open(ctx context.Context, st *state.State, log *audit.Log) (*Gate, error) {
	g := &Gate{state: st, audit: log}
	if err := st.Migrate(ctx, "access", schema); err != nil {
		return nil, err
	}
	go func() {
		for tick := time.Tick(reloadEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				_ = g.reload(ctx) // The next one may fare better, and health tells of the database.
			}
		}
	}()
	return g, nil
}

var errRevoked = api.Unauthorized.Errorf("the key has been revoked")

// reload drops the keys that are gone, and takes up new quotas.
func (g *Gate) reload(ctx context.Context) error {
	g.loading.Lock()
	defer g.loading.Unlock()
	exist := map[string]bool{}
	err := g.state.Each(ctx, func(scan state.Scan) error {
		var hash string
		err := scan(&hash)
		exist[hash] = true
		return err
	}, `SELECT hash FROM paddock_keys`)
	if err != nil {
		return err
	}
	for hash, k := range g.keys.Range {
		if !exist[hash.(string)] {
			g.keys.Delete(hash)
			k.(*knownKey).revoke(errRevoked)
		}
	}
	return g.state.Each(ctx, func(scan state.Scan) error {
		var name, stored string
		if err := scan(&name, &stored); err != nil {
			return err
		}
		q, err := parseQuotas(stored)
		if t, ok := g.tenants.Load(name); ok && err == nil {
			t.(*tenant).quotas.Store(&q)
			for _, a := range t.(*tenant).roles {
				a.rate.SetLimit(rate.Limit(q.RequestsPerSecond))
				a.rate.SetBurst(q.RequestsPerSecond)
			}
		}
		return err
	}, `SELECT name, quotas FROM paddock_tenants`)
}

// Knows reports whether key is a key of this server.
func (g *Gate) Knows(ctx context.Context, key string) bool {
	_, err := g.key(ctx, key)
	return err == nil
}

func (g *Gate) key(ctx context.Context, key string) (*knownKey, error) {
	if key == "" || len(key) > maxKey {
		return nil, api.Unauthorized.Errorf("send an API key, as a bearer token")
	}
	h := hash(key)
	k, ok := g.keys.Load(h)
	if !ok {
		g.loading.RLock()
		defer g.loading.RUnlock()
		found, err := keys(ctx, g.state.Conn, "hash = $1", h)
		if err != nil {
			return nil, err
		} else if len(found) == 0 {
			return nil, api.Unauthorized.Errorf("that is not a key of this server")
		}
		fresh := &knownKey{Key: found[0]}
		fresh.valid, fresh.revoke = context.WithCancelCause(context.Background())
		k, _ = g.keys.LoadOrStore(h, fresh)
	}
	return k.(*knownKey), nil
}

func (g *Gate) tenant(ctx context.Context, name string) (*tenant, error) {
	t, ok := g.tenants.Load(name)
	if !ok {
		g.loading.RLock()
		defer g.loading.RUnlock()
		q, err := g.readQuotas(ctx, name)
		if err != nil {
			return nil, err
		}
		fresh := &tenant{roles: map[api.Role]*allowance{}}
		for _, role := range route.AnyKey {
			fresh.roles[role] = &allowance{rate: rate.NewLimiter(rate.Limit(q.RequestsPerSecond), q.RequestsPerSecond)}
		}
		fresh.quotas.Store(&q)
		t, _ = g.tenants.LoadOrStore(name, fresh)
	}
	return t.(*tenant), nil
}

// Quotas returns those of a tenant.
func (g *Gate) Quotas(ctx context.Context, tenant string) (api.Quotas, error) {
	t, err := g.tenant(ctx, tenant)
	if err != nil {
		return api.Quotas{}, err
	}
	return *t.quotas.Load(), nil
}

// AdmitTenant implements [route.Gate].
func (g *Gate) AdmitTenant(ctx context.Context, tenant string) (api.Quotas, func(), error) {
	return g.admit(ctx, tenant, api.Agent)
}

func (g *Gate) admit(ctx context.Context, tenant string, role api.Role) (api.Quotas, func(), error) {
	t, err := g.tenant(ctx, tenant)
	if err != nil {
		return api.Quotas{}, nil, err
	}
	a := t.roles[role]
	q, done := *t.quotas.Load(), func() { a.requests.Add(-1) }
	if a.requests.Add(1) > int64(q.Requests) {
		done()
		return q, nil, api.Quota.Errorf("the tenant has %d requests in progress, which is its quota", q.Requests)
	} else if !a.rate.Allow() {
		done()
		return q, nil, api.RateLimited.Errorf("the tenant may make %d requests a second", q.RequestsPerSecond)
	}
	return q, done, nil
}

// Admit implements [route.Gate].
func (g *Gate) Admit(ctx context.Context, key string) (context.Context, route.Caller, func(), error) {
	k, err := g.key(ctx, key)
	if err != nil {
		return nil, route.Caller{}, nil, err
	}
	quotas, done, err := g.admit(ctx, k.Tenant, k.Role)
	if err != nil {
		return nil, route.Caller{}, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(k.valid, func() { cancel(errRevoked) })
	return ctx, route.Caller{Key: k.Key, Quotas: quotas}, func() {
		stop()
		cancel(nil)
		done()
	}, nil
}
