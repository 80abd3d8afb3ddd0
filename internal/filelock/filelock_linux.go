package filelock

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Mode is how a lock is held.
type Mode int16

// The modes.
const (
	Shared    Mode = unix.F_RDLCK
	Exclusive Mode = unix.F_WRLCK
)

// Set takes the lock of f, or changes its mode in one step, without waiting.
func Set(f *os.File, mode Mode) error {
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: int16(mode)})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return ErrHeld
	} else if err != nil {
		return &os.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return nil
}

// Try opens and locks the file at path, which it makes if need be. Whoever holds
// the exclusive lock may delete the file.
func Try(path string, mode Mode) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		var stat unix.Stat_t
		if err = Set(f, mode); err == nil {
			err = unix.Fstat(int(f.Fd()), &stat)
		}
		if err == nil && stat.Nlink > 0 {
			return f, nil
		}
		f.Close()
		if err != nil {
			return nil, err
		}
	}
}

// Take holds the exclusive lock at path until it is closed, without waiting.
func Take(path string) (io.Closer, error) { return Try(path, Exclusive) }

// Held reports whether anyone has the lock at path, without taking it.
func Held(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
