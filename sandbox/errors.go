package sandbox

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrClosed is matched by the error of any call on a sandbox that has ended.
	// If a limit or a fault ended it, the error says that too.
	ErrClosed = errors.New("the sandbox is closed")
	// ErrPaused is the error for starting a command or a connection in a paused sandbox.
	ErrPaused = errors.New("the sandbox is paused")
	// ErrNotFound is matched by the error for a name that no sandbox has.
	ErrNotFound = errors.New("there is no such sandbox")
)

// LimitError says that a limit ended a command, a call or the sandbox. For the
// timeout it also matches [context.DeadlineExceeded].
type LimitError struct {
	Limit Limit
	value string
}

func (e *LimitError) Error() string {
	what := map[Limit]string{
		LimitMemory:     "the sandbox ran out of memory",
		LimitProcesses:  "the sandbox could not start another process or thread",
		LimitDisk:       "the sandbox's disk is full",
		LimitOutput:     "there was too much output",
		LimitTimeout:    "the command timed out",
		LimitBackground: "too many background processes are running",
		LimitIdle:       "the sandbox was not used",
		LimitLifetime:   "the sandbox's time is up",
	}[e.Limit]
	if e.value == "" {
		return fmt.Sprintf("%s (%s limit)", what, e.Limit)
	}
	return fmt.Sprintf("%s (%s limit: %s)", what, e.Limit, e.value)
}

// Is implements errors.Is.
func (e *LimitError) Is(target error) bool {
	return e.Limit == LimitTimeout && target == context.DeadlineExceeded
}

func (l Limits) exceeded(limit Limit) *LimitError { return &LimitError{limit, l.show(limit)} }

// ProgramError says that a command's program could not be executed. It matches
// [io/fs.ErrNotExist] if there is no such program.
type ProgramError struct{ Err error }

func (e *ProgramError) Error() string { return e.Err.Error() }

// Unwrap implements errors.Unwrap.
func (e *ProgramError) Unwrap() error { return e.Err }

func unsupported(what string) error {
	return fmt.Errorf("this back end cannot %s: %w", what, errors.ErrUnsupported)
}
