package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// entry is a sandbox that holds processes, or that someone is changing. Whoever
// changes it holds its turn.
type entry struct {
	key   string
	turn  chan struct{}
	users int // guarded by the fleet's mu

	// network is held to change the firewall, and to let go of the sandbox.
	network sync.Mutex
	// saving is held to change the row, which a new policy does without the turn.
	saving sync.Mutex
	row    atomic.Pointer[Info]
	live   atomic.Pointer[Live]
}

func (e *entry) info() Info { return *e.row.Load() }

// Live is a sandbox for as long as it holds its processes. Only the fleet may pause,
// close or roll back the Sandbox, or set its policy.
type Live struct {
	*sandbox.Sandbox
	entry *entry
	// frozen says that the fleet has paused it, and frozenAt when, in Unix milliseconds.
	// The Sandbox also counts as paused during each snapshot.
	frozen   atomic.Bool
	frozenAt atomic.Int64
	// secretsVersion is that of the secrets that it was opened with.
	secretsVersion int64
	// restarts is how many of the Sandbox's have been added to the generation.
	restarts atomic.Int64

	attaching  sync.Mutex
	attached   map[any]any
	attachedAt int // in restarts
}

// Info describes the sandbox as it is now.
func (l *Live) Info() Info { return l.entry.info() }

// Attached returns the sandbox's one *T, which starts as zero and ends with its processes.
func Attached[T any](l *Live) *T {
	l.attaching.Lock()
	defer l.attaching.Unlock()
	if restarts := l.Restarts(); l.attached == nil || l.attachedAt != restarts {
		l.attached, l.attachedAt = map[any]any{}, restarts
	}
	key := (*T)(nil)
	if l.attached[key] == nil {
		l.attached[key] = new(T)
	}
	return l.attached[key].(*T)
}

func (f *Fleet) liveByID(id string) *Live {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.entries[id]; e != nil {
		if l := e.live.Load(); l != nil && l.Info().State != deleting {
			return l
		}
	}
	return nil
}

// lock waits for the turn of an entry, which it makes if need be.
func (f *Fleet) lock(ctx context.Context, key string) (*entry, error) {
	f.mu.Lock()
	e := f.entries[key]
	if e == nil {
		e = &entry{key: key, turn: make(chan struct{}, 1)}
		f.entries[key] = e
	}
	e.users++
	f.mu.Unlock()
	select {
	case e.turn <- struct{}{}:
		return e, nil
	case <-ctx.Done():
		f.leave(e)
		return nil, context.Cause(ctx)
	}
}

func (f *Fleet) unlock(e *entry) {
	f.disown(e)
	<-e.turn
	f.leave(e)
}

func (f *Fleet) leave(e *entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.users--; e.users == 0 && e.live.Load() == nil {
		delete(f.entries, e.key)
	}
}

// with does work in a sandbox's turn, on its row as that is then.
func (f *Fleet) with(ctx context.Context, tenant, ref string, work func(*entry) error) (Info, error) {
	i, err := f.Get(ctx, tenant, ref)
	if err != nil {
		return Info{}, err
	}
	e, err := f.lock(ctx, i.ID)
	if err != nil {
		return Info{}, err
	}
	defer f.unlock(e)
	if err := f.own(ctx, e); err != nil {
		return Info{}, err
	} else if e.info().State == deleting {
		return Info{}, notFound(ref)
	}
	if l := e.live.Load(); l != nil && l.Err() != nil {
		f.logged("keep a sandbox running", i.ID, f.stop(e))
	} else if l != nil && l.restarted() && !l.frozen.Load() {
		f.logged("note a loss", i.ID, f.countRestarts(e, l, "its machine was lost, with its processes and all that changed after snapshot "+l.LastSnapshot()))
	}
	if err := work(e); err != nil {
		return Info{}, err
	}
	return e.info(), nil
}

// reserve counts one more of a tenant's sandboxes as awake. At the quota it first stops
// the one that has been paused longest.
func (f *Fleet) reserve(ctx context.Context, tenant string) error {
	quotas, err := f.c.Quotas(ctx, tenant)
	if err != nil {
		return err
	}
	for range 3 {
		f.mu.Lock()
		closed, room := context.Cause(f.life), f.awake[tenant] < quotas.LiveSandboxes
		if closed == nil && room {
			f.awake[tenant]++
		}
		f.mu.Unlock()
		if closed != nil || room {
			return closed
		}
		var oldest *Live
		for _, l := range f.Awake() {
			if i := l.Info(); i.Tenant == tenant && i.State == api.Paused && (oldest == nil || l.frozenAt.Load() < oldest.frozenAt.Load()) {
				oldest = l
			}
		}
		if oldest == nil {
			break
		}
		// The caller has a turn too, so this wait is bounded.
		brief, cancel := context.WithTimeout(ctx, time.Second)
		f.stopFrozen(brief, oldest, time.Now())
		cancel()
	}
	return api.Quota.Errorf("the tenant has %d running sandboxes, which is its quota: pause or delete one", quotas.LiveSandboxes)
}

func (f *Fleet) unreserve(tenant string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.awake[tenant]--; f.awake[tenant] == 0 {
		delete(f.awake, tenant)
	}
}

func (l *Live) restarted() bool { return int64(l.Restarts()) != l.restarts.Load() }

// countRestarts notes that the processes have ended while the Sandbox stayed open.
func (f *Fleet) countRestarts(e *entry, l *Live, notice ...string) error {
	now := int64(l.Restarts())
	more := now - l.restarts.Swap(now)
	if more == 0 {
		return nil
	}
	return f.save(e, func(i *Info) {
		i.detail.Generation, i.detail.Notices = i.Generation+int(more), append(unenforced(l.Sandbox), notice...)
	})
}
