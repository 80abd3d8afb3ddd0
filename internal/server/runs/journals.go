package runs

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/script"
)

// journals is the store of continuations. It marks its errors as the server's own, and
// asks a run's context before the first pause, so that one beyond the quota takes no room.
type journals struct{ script.Store }

// roomKey holds a func(context.Context) error.
type roomKey struct{}

type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func (j journals) Append(ctx context.Context, id string, index int, record []byte, expires time.Time) (made bool, err error) {
	if room, ok := ctx.Value(roomKey{}).(func(context.Context) error); ok {
		err = room(ctx)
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
