// Package fleet keeps the sandboxes of all tenants: it makes them, wakes them when they
// are needed, and puts them to rest or deletes them when their time is up.
//
// The database says which sandboxes exist, and when they expire. Each is a named
// sandbox of the back end, with its snapshots in its tenant's store.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/replica"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// DefaultImage is the name of the image for a sandbox that names none.
const DefaultImage = "default"

// Config is what the operator and the rest of the server give a fleet.
type Config struct {
	Backend sandbox.Backend
	// Store opens a tenant's snapshots.
	Store func(tenant string) (*snapshot.Store, error)
	// Images are the only ones that callers can use, by name.
	Images map[string]string
	// Limits are the most that a caller may ask for, and what it gets by default.
	Limits api.Limits
	// Egress is the operator's part of each firewall.
	Egress egress.Config
	// Frozen is how long a paused sandbox keeps its processes. The default is 30 minutes.
	Frozen time.Duration

	// EachStep takes a snapshot before each change is answered.
	EachStep bool

	Replica *replica.Self
	Quotas  func(ctx context.Context, tenant string) (api.Quotas, error)
	Secrets func(ctx context.Context, tenant string) (egress.Secrets, error)
	Ask     func(ctx context.Context, tenant, sandbox string, a egress.Approval) error
	// Deleting comes before a task's sandbox is deleted, and its error prevents that.
	Deleting func(tenant, task string, last Network) error
	Audit    *audit.Log
	Logger   *slog.Logger
}

// Fleet is safe for concurrent use. A ref is a sandbox's id or its name.
type Fleet struct {
	c     Config
	state *state.State

	// life ends when the fleet starts to close.
	life    context.Context
	end     context.CancelCauseFunc
	working sync.WaitGroup

	// secretsVersion rises whenever any tenant's secrets change.
	secretsVersion atomic.Int64
	starts         sync.Map // of *starting
	loans          sync.Map // of *Loan, by id
	running        singleflight.Group

	mu      sync.Mutex
	entries map[string]*entry // by id, or by what else must be done one at a time
	awake   map[string]int    // each tenant's sandboxes that hold processes, or soon will
	stores  map[string]*snapshot.Store
}

// Open takes over the sandboxes in the state. The fleet must be closed.
func Open(ctx context.Context, st *state.State, c Config) (_ *Fleet, err error) {
	f := &Fleet{c: c, state: st, entries: map[string]*entry{}, awake: map[string]int{}, stores: map[string]*snapshot.Store{}}
	if f.c.Frozen == 0 {
		f.c.Frozen = 30 * time.Minute
	}
	if _, err := egress.Dialer(c.Egress); err != nil { // the operator's part of every firewall
		return nil, err
	}
	if err := st.Migrate(ctx, "sandboxes", schema); err != nil {
		return nil, err
	}
	f.life, f.end = context.WithCancelCause(context.Background())
	if err := errors.Join(f.free(ctx), f.removeUnfinished(ctx)); err != nil {
		return nil, err
	}
	f.working.Go(f.keep)
	return f, nil
}

// Close saves and stops the sandboxes. They keep their deadlines.
func (f *Fleet) Close() error {
	f.mu.Lock()
	f.end(api.Unavailable.Errorf("the server is shutting down"))
	ids := slices.Collect(maps.Keys(f.entries))
	f.mu.Unlock()
	turns := make(chan struct{}, 8)
	for _, id := range ids {
		turns <- struct{}{}
		f.working.Go(func() {
			defer func() { <-turns }()
			e, _ := f.lock(context.Background(), id)
			defer f.unlock(e)
			f.logged("save a sandbox", id, f.stop(e))
		})
	}
	f.working.Wait()
	return nil
}

// Store returns a tenant's snapshots.
func (f *Fleet) Store(tenant string) (*snapshot.Store, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stores[tenant] == nil {
		store, err := f.c.Store(tenant)
		if err != nil {
			return nil, err
		}
		f.stores[tenant] = store
	}
	return f.stores[tenant], nil
}

// Awake returns the sandboxes that hold processes here, of every tenant.
func (f *Fleet) Awake() (all []*Live) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.entries {
		if l := e.live.Load(); l != nil {
			all = append(all, l)
		}
	}
	return all
}

func (f *Fleet) logged(what, id string, err error) {
	if err != nil {
		f.c.Logger.Error("could not "+what, "sandbox", id, "error", err)
	}
}
