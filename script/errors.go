package script

import (
	"errors"
	"fmt"
	"strings"
)

// Code is the stable kind of an [Error]. A program cannot choose its code.
// A Code is an error itself, for use as the target of [errors.Is].
type Code string

// The codes. Later releases may add to them.
const (
	// CodeSyntax: the source does not parse.
	CodeSyntax Code = "syntax"
	// CodeException: the program threw, or left a rejection unhandled.
	CodeException Code = "exception"
	// CodeUnawaited: the program returned without awaiting a call.
	CodeUnawaited Code = "unawaited"
	// CodeStalled: the program waits for a promise that nothing can settle.
	CodeStalled Code = "stalled"
	// CodeTimeout: a time limit or the context's deadline passed. Such an
	// error also matches [context.DeadlineExceeded].
	CodeTimeout Code = "timeout"
	// CodeMemory: the heap is exhausted.
	CodeMemory Code = "memory"
	// CodeLimit: any other limit was reached.
	CodeLimit Code = "limit"
	// CodeSerialization: a value cannot cross between the program and the host.
	CodeSerialization Code = "serialization"
	// CodeCanceled: the context was canceled or the Runner closed. Such an
	// error also matches [context.Canceled].
	CodeCanceled Code = "canceled"
	// CodeBusy: no worker was to be had. The program did not start.
	CodeBusy Code = "busy"
	// CodeContinuation: the run cannot be paused, or resumed.
	CodeContinuation Code = "continuation"
	// CodeInvalid: the Config or the Request is wrong.
	CodeInvalid Code = "invalid"
	// CodeWorker: the worker process could not start, died or misbehaved.
	CodeWorker Code = "worker"
)

func (c Code) Error() string { return string(c) }

// Error says why a run failed, in words meant for the program's author.
//
// If the program let a host function's error through, Unwrap returns that error.
type Error struct {
	Code Code `json:"code"`
	// Name is the class of a thrown error, such as "TypeError".
	Name    string `json:"name,omitempty"`
	Message string `json:"message"`
	// Stack has one line for each frame, innermost first.
	Stack string `json:"stack"`
	// Line and Column, from 1, are in the submitted text, or 0 if unknown.
	// Columns count Unicode code points.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`

	cause error
}

func newError(code Code, cause error, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), cause: cause}
}

func (e *Error) Error() string {
	var text strings.Builder
	text.WriteString(string(e.Code) + ": ")
	if e.Name != "" {
		text.WriteString(e.Name + ": ")
	}
	text.WriteString(e.Message)
	if e.Line > 0 {
		fmt.Fprintf(&text, " (line %d, column %d)", e.Line, e.Column)
	}
	return text.String()
}

// Is reports whether target is e's Code.
func (e *Error) Is(target error) bool { return target == e.Code }

// Unwrap returns the Go error behind e, or nil.
func (e *Error) Unwrap() error { return e.cause }

// nestedError hides the Code of a run that a host function started from
// [errors.Is]: a caller that retries on CodeBusy must not repeat the outer run.
type nestedError struct{ inner error }

func (e nestedError) Error() string      { return e.inner.Error() }
func (e nestedError) As(target any) bool { return errors.As(e.inner, target) }

func (e nestedError) Is(target error) bool {
	_, isCode := target.(Code)
	return !isCode && errors.Is(e.inner, target)
}
