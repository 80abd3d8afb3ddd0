package channel

import (
	"errors"
	"io/fs"
	"syscall"
)

// ErrProtocol is wrapped by the error for bytes that break the protocol.
var ErrProtocol = errors.New("the sandbox's channel carried nonsense")

// Linux's numbers, which the host's system may not share.
const (
	errnoPerm         = 1
	errnoNoEnt        = 2
	errnoAgain        = 11
	errnoNoMemory     = 12
	errnoAccess       = 13
	errnoExist        = 17
	errnoNoSpace      = 28
	errnoNotSupported = 95
)

const maxErrorText = 4096

// Error is a failure in the guest.
type Error struct {
	Message string
	Errno   int `json:",omitempty"`
	// Program means that a command's program could not be found or executed.
	Program bool `json:",omitempty"`
}

// ErrorOf prepares an error of the guest for sending.
func ErrorOf(err error) *Error {
	var inner *Error
	var errno syscall.Errno
	e := &Error{Message: err.Error()}
	if errors.As(err, &inner) {
		e.Errno, e.Program = inner.Errno, inner.Program
	} else if errors.As(err, &errno) {
		e.Errno = int(errno)
	}
	return e
}

func (e *Error) Error() string { return e.Message[:min(len(e.Message), maxErrorText)] }

// Is matches the errors of package fs.
func (e *Error) Is(target error) bool {
	switch e.Errno {
	case errnoPerm, errnoAccess:
		return target == fs.ErrPermission
	case errnoNoEnt:
		return target == fs.ErrNotExist
	case errnoExist:
		return target == fs.ErrExist
	case errnoNotSupported:
		return target == errors.ErrUnsupported
	}
	return false
}

// NoSpace reports a full disk.
func (e *Error) NoSpace() bool { return e.Errno == errnoNoSpace }

// NoProcess reports a refused fork.
func (e *Error) NoProcess() bool { return e.Errno == errnoAgain }

// NoMemory reports a refused allocation.
func (e *Error) NoMemory() bool { return e.Errno == errnoNoMemory }
