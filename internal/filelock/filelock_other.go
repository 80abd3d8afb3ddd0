//go:build !linux

package filelock

import (
	"errors"
	"io"

	"github.com/gofrs/flock"
)

// Take holds the exclusive lock at path until it is closed, without waiting.
func Take(path string) (io.Closer, error) {
	lock := flock.New(path)
	taken, err := lock.TryLock()
	if err == nil && !taken {
		err = ErrHeld
	}
	return lock, err
}

// Held reports whether anyone has the lock at path. It takes the lock for a moment.
func Held(path string) bool {
	lock, err := Take(path)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, ErrHeld)
}
