package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// act is with, for something that the audit log tells of once it is done.
func (f *Fleet) act(ctx context.Context, by route.Caller, ref, action string, detail any, work func(*entry) error) (Info, error) {
	return f.with(ctx, by.Tenant, ref, func(e *entry) error {
		if err := work(e); err != nil {
			return err
		}
		return f.c.Audit.Record(by, action, e.key, detail)
	})
}

// Pause freezes a sandbox, saves its files and takes its deadline away.
func (f *Fleet) Pause(ctx context.Context, by route.Caller, ref string) (Info, error) {
	return f.act(ctx, by, ref, "sandbox.pause", nil, f.recalling("paused", f.pause))
}

// freezeWait is how long a pause waits for the writes in progress, which their clients can draw out.
const freezeWait = 10 * time.Second

var errBusy = api.Conflict.Errorf("the sandbox cannot be paused while a file is being written to it")

func (f *Fleet) pause(e *entry) (err error) {
	l := e.live.Load()
	if l != nil && !l.frozen.Load() {
		l.frozenAt.Store(time.Now().UnixMilli())
		err = f.interruptibly(f.life, e.info(), false, func(ctx context.Context) error {
			ctx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			go func() {
				for tick := time.Tick(freezeWait); ctx.Err() == nil; {
					select {
					case <-ctx.Done():
					case <-tick:
						if !l.Paused() {
							cancel(errBusy)
						}
					}
				}
			}()
			if err := l.Pause(ctx); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			return nil
		})
		if !l.Paused() {
			return cmp.Or[error](f.Explain(err), errBusy)
		}
		l.frozen.Store(true)
	}
	return errors.Join(f.Explain(err), f.save(e, func(i *Info) {
		if i.Expires = (time.Time{}); l != nil {
			i.State = api.Paused
		}
	}))
}

// Resume wakes a sandbox.
func (f *Fleet) Resume(ctx context.Context, by route.Caller, ref string) (Info, error) {
	return f.act(ctx, by, ref, "sandbox.resume", nil, func(e *entry) error { return f.wake(ctx, e) })
}

// Stop ends a sandbox's processes, saves its files and takes its deadline away.
func (f *Fleet) Stop(ctx context.Context, by route.Caller, ref string) (Info, error) {
	f.interruptStart(ctx, by.Tenant, ref, "a stop")
	return f.act(ctx, by, ref, "sandbox.stop", nil, f.recalling("stopped", f.rest))
}

func (f *Fleet) rest(e *entry) error {
	return errors.Join(f.stop(e), f.save(e, func(i *Info) { i.Expires = time.Time{} }))
}

// RevokeTokens changes every [Info.Token] of a sandbox. Connections that are open stay.
func (f *Fleet) RevokeTokens(ctx context.Context, by route.Caller, ref string) error {
	_, err := f.act(ctx, by, ref, "sandbox.revoke", nil, func(e *entry) error {
		return f.save(e, func(i *Info) { i.detail.Seed = newSeed() })
	})
	return err
}

// Renew wakes a sandbox, and has it expire that long from now. Once it has returned,
// the old deadline does nothing.
func (f *Fleet) Renew(ctx context.Context, by route.Caller, ref string, timeout time.Duration) (Info, error) {
	return f.renew(ctx, by, ref, timeout, false)
}

// Extend is Renew, except that a later deadline stays.
func (f *Fleet) Extend(ctx context.Context, by route.Caller, ref string, timeout time.Duration) (Info, error) {
	return f.renew(ctx, by, ref, timeout, true)
}

func (f *Fleet) renew(ctx context.Context, by route.Caller, ref string, timeout time.Duration, onlyLater bool) (Info, error) {
	if err := checkTimeout(timeout); err != nil {
		return Info{}, err
	}
	return f.act(ctx, by, ref, "sandbox.renew", map[string]float64{"timeoutSeconds": timeout.Seconds()}, func(e *entry) error {
		later := e.info().Expires.After(after(timeout))
		if err := f.wake(ctx, e); err != nil || later && onlyLater {
			return err
		}
		return f.save(e, func(i *Info) { i.Expires, i.detail.TimeoutMS = after(timeout), timeout.Milliseconds() })
	})
}

// Rollback replaces a sandbox's files with those of a snapshot, and starts it again.
func (f *Fleet) Rollback(ctx context.Context, by route.Caller, ref string, to api.Rollback) (Info, error) {
	var previous string
	i, err := f.act(ctx, by, ref, "sandbox.rollback", to, f.recalling("rolled back", func(e *entry) error {
		err := f.rollBack(ctx, e, to)
		if err == nil {
			previous = e.live.Load().Restored().Previous
		}
		return err
	}))
	i.Previous = previous
	return i, err
}

func (f *Fleet) rollBack(ctx context.Context, e *entry, to api.Rollback) error {
	store, err := f.Store(e.info().Tenant)
	if err = cmp.Or(err, checkSnapshot(to.Snapshot)); err != nil {
		return err
	}
	l := e.live.Load()
	if l == nil {
		return f.restart(ctx, e, sandbox.Config{From: to.Snapshot, Rollback: &sandbox.RollbackOptions{Discard: to.Discard}})
	} else if err := store.Verify(ctx, to.Snapshot); err != nil {
		return f.Explain(err)
	}
	version := f.secretsVersion.Load() - 1 // they may change meanwhile
	var next *sandbox.Sandbox
	err = f.interruptibly(ctx, e.info(), true, func(ctx context.Context) (err error) {
		next, err = l.Rollback(ctx, to.Snapshot, sandbox.RollbackOptions{Discard: to.Discard})
		return err
	})
	if err != nil {
		return f.Explain(err)
	}
	f.adopt(e, &Live{Sandbox: next, secretsVersion: version})
	return f.save(e, func(i *Info) {
		i.run()
		i.detail.Generation, i.detail.Notices = i.Generation+1, notices(next)
	})
}

// Delete removes a sandbox, with its files and its automatic snapshots.
func (f *Fleet) Delete(ctx context.Context, by route.Caller, ref string) error {
	f.interruptStart(ctx, by.Tenant, ref, "a deletion")
	_, err := f.act(ctx, by, ref, "sandbox.delete", nil, f.recalling("deleted", f.delete))
	return err
}

// delete hides the row first. What it then fails to remove is tried again.
func (f *Fleet) delete(e *entry) error {
	ctx, i := context.Background(), e.info()
	if i.detail.Task != "" && i.State != deleting {
		if err := f.c.Deleting(i.Tenant, i.detail.Task, i.Network()); err != nil {
			return err
		}
	}
	i.State, i.Expires = deleting, after(retryAfter)
	e.saving.Lock()
	err := f.update(i, `name = NULL, idempotency_key = NULL`)
	if err == nil {
		e.row.Store(&i)
	}
	if e.saving.Unlock(); err != nil {
		return err
	}
	if l := e.live.Load(); l != nil {
		err = l.Destroy(ctx)
		f.drop(e)
	} else {
		err = f.remove(ctx, i)
	}
	if err == nil && f.c.Replica.ID != "" {
		_, err = f.state.Exec(ctx, `INSERT INTO paddock_deleted_sandboxes (id, deleted) VALUES ($1, $2) ON CONFLICT DO NOTHING`, i.ID, time.Now().UnixMilli())
	}
	if err == nil {
		_, err = f.state.Exec(ctx, `DELETE FROM paddock_sandboxes WHERE id = $1`, i.ID)
	}
	f.logged("remove a sandbox", i.ID, err)
	return nil
}

// remove deletes the files of a sandbox that is not open.
func (f *Fleet) remove(ctx context.Context, i Info) error {
	store, err := f.Store(i.Tenant)
	if err == nil {
		err = sandbox.Remove(ctx, f.c.Backend, i.StoreName(), sandbox.RemoveOptions{Store: store})
	}
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil
	}
	return err
}
