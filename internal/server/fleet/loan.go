package fleet

import (
	"context"
	"errors"
	"net/http"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Loan is a sandbox in which the server itself works. It does not expire meanwhile.
type Loan struct {
	f      *Fleet
	by     route.Caller
	id     string
	recall context.CancelCauseFunc
}

// Lend wakes a sandbox for one borrower, who must end the loan. If anyone pauses, stops,
// rolls back or deletes the sandbox, recall is called first.
func (f *Fleet) Lend(ctx context.Context, by route.Caller, id string, recall context.CancelCauseFunc) (*Loan, error) {
	loan := &Loan{f, by, id, recall}
	_, err := f.with(ctx, by.Tenant, id, func(e *entry) error {
		err := f.wake(ctx, e)
		if err == nil {
			f.loans.Store(id, loan)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return loan, nil
}

func (f *Fleet) lent(id string) bool {
	_, ok := f.loans.Load(id)
	return ok
}

// recalling returns work that first tells a borrower what has been done to its sandbox.
func (f *Fleet) recalling(done string, work func(*entry) error) func(*entry) error {
	return func(e *entry) error {
		if loan, ok := f.loans.Load(e.key); ok {
			loan.(*Loan).recall(api.Conflict.Errorf("the sandbox was %s by another request", done))
		}
		return work(e)
	}
}

// Sandbox returns it running, also after it has ended by itself.
func (l *Loan) Sandbox(ctx context.Context) (*sandbox.Sandbox, error) {
	return l.after(ctx, func(e *entry) error { return l.f.wake(ctx, e) })
}

// Restore replaces its files with those of a snapshot, and does not save the present ones.
func (l *Loan) Restore(ctx context.Context, snapshot string) (*sandbox.Sandbox, error) {
	to := api.Rollback{Snapshot: snapshot, Discard: true}
	return l.after(ctx, func(e *entry) error {
		if err := l.f.rollBack(ctx, e, to); err != nil {
			return err
		}
		return l.f.c.Audit.Record(l.by, "sandbox.rollback", l.id, to)
	})
}

func (l *Loan) after(ctx context.Context, work func(*entry) error) (sb *sandbox.Sandbox, err error) {
	_, err = l.f.with(ctx, l.by.Tenant, l.id, func(e *entry) error {
		if ctx.Err() != nil { // A recall may have had the turn before.
			return context.Cause(ctx)
		} else if err := work(e); err != nil {
			return err
		}
		sb = e.live.Load().Sandbox
		return nil
	})
	return sb, err
}

// End stops the sandbox, if it still exists.
func (l *Loan) End() error {
	defer l.f.loans.Delete(l.id)
	_, err := l.f.with(context.Background(), l.by.Tenant, l.id, l.f.rest)
	if gone, ok := errors.AsType[*api.Error](err); ok && gone.Status == http.StatusNotFound {
		return nil
	}
	return err
}

// DeleteKeyed deletes the sandbox that an idempotency key has made, if there is one.
func (f *Fleet) DeleteKeyed(ctx context.Context, by route.Caller, key string) error {
	made, err := f.query(ctx, "tenant = $1 AND idempotency_key = $2", by.Tenant, key)
	if err != nil || len(made) == 0 {
		return err
	}
	return f.Delete(ctx, by, made[0].ID)
}

// Firewall returns the configuration for the server's own requests on a tenant's behalf,
// with no policy and no secrets. Its records have the subject.
func (f *Fleet) Firewall(tenant, subject string) egress.Config {
	c := f.c.Egress
	c.Audit = func(r egress.Record) error { return f.c.Audit.Egress(tenant, subject, r) }
	return c
}
