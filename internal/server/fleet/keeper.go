package fleet

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	sweepEvery = 250 * time.Millisecond
	tidyEvery  = time.Minute
	// retryAfter is when the files of a deleted sandbox are removed again, if any are left.
	retryAfter = time.Minute
)

// removeOrphans deletes the files that have no row: those of a creation that a crash cut
// short, and this replica's copy of a sandbox that another has deleted.
func (f *Fleet) removeOrphans(ctx context.Context) error {
	kept, err := sandbox.List(ctx, f.c.Backend)
	for _, sb := range kept {
		i := Info{Sandbox: api.Sandbox{ID: SandboxOf(sb.Name)}}
		if i.Tenant, _, _ = strings.Cut(sb.Name, "."); i.ID == "" || sb.InUse {
			continue
		}
		e, err := f.lock(ctx, i.ID)
		if err != nil {
			return err
		}
		if errors.Is(f.state.Get(ctx, []any{new(int)}, `SELECT 1 FROM paddock_sandboxes WHERE id = $1`, i.ID), state.ErrNoRows) {
			f.logged("remove the files of a sandbox that does not exist", i.ID, f.remove(ctx, i))
		}
		f.unlock(e)
	}
	return err
}

// keep does what is due, until the fleet closes.
func (f *Fleet) keep() {
	var expiring sync.Map // ids
	sweep, tidy := time.NewTicker(sweepEvery), time.NewTicker(tidyEvery)
	defer sweep.Stop()
	defer tidy.Stop()
	for {
		select {
		case <-f.life.Done():
			return
		case <-tidy.C:
			f.working.Go(f.collect)
		case now := <-sweep.C:
			once := func(id string, work func()) {
				if _, busy := expiring.LoadOrStore(id, nil); !busy {
					f.working.Go(func() {
						defer expiring.Delete(id)
						work()
					})
				}
			}
			if f.c.Replica.Check() != nil {
				continue
			} else if f.c.Replica.ID != "" {
				_ = f.free(f.life) // The replica's own beat reports the database.
			}
			for _, id := range f.due(now) {
				once(id, func() { f.logged("expire a sandbox", id, f.expire(id)) })
			}
			before := now.Add(-f.c.Frozen)
			for _, l := range f.Awake() {
				if l.Info().State == api.Paused && l.frozenAt.Load() <= before.UnixMilli() {
					once(l.entry.key, func() { f.stopFrozen(f.life, l, before) })
				}
			}
		}
	}
}

func (f *Fleet) due(now time.Time) (ids []string) {
	err := f.state.Each(f.life, func(scan state.Scan) error {
		ids = append(ids, "")
		return scan(&ids[len(ids)-1])
	}, `SELECT id FROM paddock_sandboxes WHERE expires BETWEEN 1 AND $1 AND owner IN ('', $2) ORDER BY expires LIMIT 64`, now.UnixMilli(), f.c.Replica.ID)
	if err != nil && f.life.Err() == nil {
		f.c.Logger.Error("could not look for sandboxes that have expired", "error", err)
	}
	return ids
}

// expire reads the deadline again in the sandbox's turn, so a renewal comes wholly
// before it or wholly after.
func (f *Fleet) expire(id string) error {
	e, err := f.lock(f.life, id)
	if err != nil {
		return nil // the fleet is closing
	}
	defer f.unlock(e)
	if f.own(f.life, e) != nil {
		return nil // it is gone or another's, or else the next sweep finds it
	}
	i := e.info()
	switch {
	case i.Expires.IsZero() || i.Expires.After(time.Now()):
		return nil
	case i.State == deleting:
		return f.delete(e)
	case i.OnExpiry == api.ExpiryDelete:
		err = f.delete(e)
	default:
		err = f.pause(e)
	}
	return errors.Join(err, f.c.Audit.Record(route.Caller{Key: api.Key{Tenant: i.Tenant}}, "sandbox.expire", id, map[string]string{"onExpiry": i.OnExpiry}))
}

// stopFrozen stops a sandbox if it has been paused since before a time.
func (f *Fleet) stopFrozen(ctx context.Context, l *Live, before time.Time) {
	e, err := f.lock(ctx, l.entry.key)
	if err != nil {
		return
	}
	defer f.unlock(e)
	if e.live.Load() == l && e.info().State == api.Paused && l.frozenAt.Load() <= before.UnixMilli() {
		f.logged("save a sandbox", e.key, f.stop(e))
	}
}

// collect frees the space of deleted snapshots, in each store at most once an hour.
func (f *Fleet) collect() {
	f.mu.Lock()
	stores := maps.Clone(f.stores)
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(f.life, 10*time.Minute)
	defer cancel()
	if err := f.removeOrphans(ctx); err != nil && ctx.Err() == nil {
		f.c.Logger.Error("could not look for files that no sandbox has", "error", err)
	}
	for tenant, store := range stores {
		if err := (*snapstore.Store)(store).CollectEvery(ctx, time.Hour); err != nil && ctx.Err() == nil {
			f.c.Logger.Error("could not free the space of deleted snapshots", "tenant", tenant, "error", err)
		}
	}
}
