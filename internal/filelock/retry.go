package filelock

import (
	"context"
	"errors"
	"time"
)

// ErrHeld is the error of a lock that another holds.
var ErrHeld = errors.New("the lock is held")

// Retry calls try until its error is not [ErrHeld]. If it has to wait, it calls
// waiting, if that is set, once.
func Retry[T any](ctx context.Context, waiting func(), try func() (T, error)) (T, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		v, err := try()
		if !errors.Is(err, ErrHeld) {
			return v, err
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return v, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
