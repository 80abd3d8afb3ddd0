package runs

import (
	"context"
	"time"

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
	records, err := j.Store.Read(ctx, id, index)
	if err != nil {
		return nil, storeError{err}
	}
	return records, nil
}
