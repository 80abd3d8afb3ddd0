package fleet

import (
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
	return f.act(ctx, by, ref, "sandbox.pause", nil, f.pause)
}

func (f *Fleet) pause(e *entry) (err error) {
	l := e.live.Load()
	if l != nil && !l.Paused() {
		// A write that its client never finishes would hold a freeze up.
		ctx, cancel := context.WithTimeout(f.life, 10*time.Minute)
		defer cancel()
		l.frozenAt.Store(time.Now().UnixMilli())
		if err = l.Pause(ctx); !l.Paused() {
			f.logged("freeze a sandbox", e.key, err)
			err = f.stop(e)
		}
	}
	return errors.Join(f.Explain(err), f.save(e, func(i *Info) {
		if i.Expires = (time.Time{}); e.live.Load() != nil {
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
	return f.act(ctx, by, ref, "sandbox.stop", nil, func(e *entry) error {
		return errors.Join(f.stop(e), f.save(e, func(i *Info) { i.Expires = time.Time{} }))
	})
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
	return f.with(ctx, by.Tenant, ref, func(e *entry) error {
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
	i, err := f.act(ctx, by, ref, "sandbox.rollback", to, func(e *entry) error {
		err := f.rollBack(ctx, e, to)
		if err == nil {
			previous = e.live.Load().Restored().Previous
		}
		return err
	})
	i.Previous = previous
	return i, err
}

func (f *Fleet) rollBack(ctx context.Context, e *entry, to api.Rollback) error {
	store, err := f.Store(e.info().Tenant)
	if err != nil {
		return err
	}
	l := e.live.Load()
	if l == nil {
		return f.restart(ctx, e, sandbox.Config{From: to.Snapshot, Rollback: &sandbox.RollbackOptions{Discard: to.Discard}})
	} else if err := store.Verify(ctx, to.Snapshot); err != nil {
		return f.Explain(err)
	}
	version := f.secretsVersion.Load() - 1 // they may change meanwhile
	next, err := l.Sandbox.Rollback(ctx, to.Snapshot, sandbox.RollbackOptions{Discard: to.Discard})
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
	_, err := f.act(ctx, by, ref, "sandbox.delete", nil, f.delete)
	return err
}

// delete hides the row first. What it then fails to remove is tried again.
func (f *Fleet) delete(e *entry) error {
	ctx, i := context.Background(), e.info()
	i.State, i.Expires = deleting, after(retryAfter)
	if err := f.update(i, `name = NULL, idempotency_key = NULL`); err != nil {
		return err
	}
	e.row.Store(&i)
	var err error
	if l := e.live.Load(); l != nil {
		err = l.Destroy(ctx)
		f.drop(e)
	} else {
		err = f.remove(ctx, i)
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
