package runs

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/script"
)

// journals is the store of continuations. It marks its errors as the server's own.
type journals struct{ script.Store }

type guardKey struct{}

// guarded has check asked before each write of a run's journal: at a pause and, in a
// resume, before any call starts. An error stops the run there.
func guarded(ctx context.Context, check func(context.Context) error) context.Context {
	return context.WithValue(ctx, guardKey{}, check)
}

type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func (j journals) Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (made bool, err error) {
	if check, ok := ctx.Value(guardKey{}).(func(context.Context) error); ok {
		err = check(ctx)
	}
	if err == nil {
		made, err = j.Store.Append(ctx, id, index, record, expires)
	}
	if err != nil {
		return false, storeError{err}
	}
	return made, nil
}

func (j journals) Read(ctx context.Context, id string, index int) ([][]byte, error) {
	if name, ok := ctx.Value(nameKey{}).(*string); ok {
		*name = id
		return nil, nil
	}
	records, err := j.Store.Read(ctx, id, index)
	if err != nil {
		return nil, storeError{err}
	}
	return records, nil
}

// nameKey has Read give a journal's name, and none of its records.
type nameKey struct{}

// retire lets the journal of a continuation that no run refers to expire now. The store
// keeps it for an hour more, so a resume on another server still finds its place taken.
func (s *Service) retire(ctx context.Context, c state.Conn, tenant, continuation string) error {
	var name string
	if _, _ = s.runner.Inspect(context.WithValue(ctx, nameKey{}, &name), continuation, tenant); name == "" {
		return nil // There is none, or it has expired.
	}
	_, err := c.Exec(ctx, `UPDATE paddock_continuations SET expires = $1 WHERE id = $2`, time.Now().Unix(), name)
	return err
}
