package js

import (
	"errors"
	"fmt"
)

// Error is a JavaScript Error. It is also how a host function says that the
// guest may read an error: of any other Go error the guest learns only that
// there was one.
type Error struct {
	// Name is the error's class, such as "TypeError". Empty means "Error".
	Name string
	// Message is the error's message.
	Message string
	// Cause is the cause property, or nil if there is none. A cause that is
	// null appears in Fields.
	Cause any
	// Fields holds the other properties, such as an AggregateError's "errors".
	Fields map[string]any

	wrapped error // what Errorf's %w named; it stays on the host
}

// Errorf returns an [*Error] named "Error" whose message is formatted as by
// [fmt.Errorf]. The guest can read the whole message. An operand of %w stays
// reachable by [errors.Is] and [errors.As], but does not become the Cause.
func Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	e := &Error{Name: "Error", Message: err.Error(), wrapped: errors.Unwrap(err)}
	if _, several := err.(interface{ Unwrap() []error }); several {
		e.wrapped = err
	}
	return e
}

// Error returns the name and the message, as JavaScript's toString does.
func (e *Error) Error() string {
	name := e.Name
	if name == "" {
		name = "Error"
	}
	if e.Message == "" {
		return name
	}
	return name + ": " + e.Message
}

// Unwrap returns the Cause if it is an error, and what [Errorf] wrapped. It
// returns nil if the causes form a cycle or run to hundreds, so that
// [errors.Is] ends promptly on any error a guest can build.
func (e *Error) Unwrap() error {
	next, steps := e.next(), maxCauses
	if !ends(next, &steps) {
		return nil
	}
	return next
}

const maxCauses = 256

func (e *Error) next() error {
	if e == nil {
		return nil
	}
	cause, _ := e.Cause.(error)
	switch {
	case cause == nil:
		return e.wrapped
	case e.wrapped == nil:
		return cause
	}
	return errors.Join(e.wrapped, cause)
}

// ends reports whether all that err wraps can be visited in the steps left.
func ends(err error, steps *int) bool {
	if err == nil {
		return true
	}
	if *steps--; *steps < 0 {
		return false
	}
	switch err := err.(type) { //nolint:errorlint // one step of the chain at a time
	case interface{ next() error }: // *Error, and types that embed it
		return ends(err.next(), steps)
	case interface{ Unwrap() error }:
		return ends(err.Unwrap(), steps)
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			if !ends(each, steps) {
				return false
			}
		}
	}
	return true
}
