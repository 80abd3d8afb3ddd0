package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	sweepEvery = 250 * time.Millisecond
	tidyEvery  = time.Minute
	// retryAfter is when an expiry or a removal that failed is tried again.
	retryAfter = 10 * time.Second
)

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
			f.working.Go(f.tidy)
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
			for _, id := range slices.DeleteFunc(f.due(now), f.lent) {
				once(id, func() {
					if err := f.expire(id); err != nil && f.life.Err() == nil {
						f.logged("expire a sandbox", id, err)
						select {
						case <-time.After(retryAfter):
						case <-f.life.Done():
						}
					}
				})
			}
			before := now.Add(-f.c.Frozen)
			for _, l := range f.Awake() {
				if i := l.Info(); i.State == api.Paused && l.frozenAt.Load() <= before.UnixMilli() {
					once(i.ID, func() { f.stopFrozen(f.life, l, before) })
				} else if i.State == api.Running && l.restarted() { // A turn notes that.
					once(i.ID, func() { _, _ = f.with(f.life, i.Tenant, i.ID, func(*entry) error { return nil }) })
				}
			}
		}
	}
}

func (f *Fleet) due(now time.Time) (ids []string) {
	err := f.state.Each(f.life, func(scan state.Scan) error {
		ids = append(ids, "")
		return scan(&ids[len(ids)-1])
	}, `SELECT id FROM paddock_sandboxes WHERE expires BETWEEN 1 AND $1 AND owner IN ('', $2)`, now.UnixMilli(), f.c.Replica.ID)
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
	if err := f.own(f.life, e); err != nil {
		if _, known := errors.AsType[*api.Error](err); known {
			return nil // it is gone, or another replica's
		}
		return err
	}
	i := e.info()
	switch {
	case i.Expires.IsZero() || i.Expires.After(time.Now()) || f.lent(id):
		return nil
	case i.State == deleting:
		return f.delete(e)
	case i.OnExpiry == api.ExpiryDelete:
		err = f.delete(e)
	default:
		if err = f.pause(e); err != nil {
			err = f.rest(e)
		}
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
