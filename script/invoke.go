package script

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/hostfunc"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// invocation is a host function at work. It may outlive its run, and shares
// nothing with it but a channel that always has room.
type invocation struct {
	callContext
	ctx      context.Context
	fn       Function
	limit    int
	finished chan<- *outcome
}

type outcome struct {
	id       int
	status   CallStatus
	value    Value
	size     int
	err      error
	fatal    *Error // ends the run
	late     bool   // the function failed after the run had ended, and presumably for that reason
	at       time.Time
	duration time.Duration
}

// outputError is a host function's value that cannot enter the program.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func (r *run) newInvocation(c *call) *invocation {
	in := &invocation{fn: c.fn, limit: r.limits.OutputBytes, finished: r.finished}
	in.callContext = callContext{CallInfo{RunID: r.result.RunID, ID: c.ID, Function: c.Function, Scope: r.scope, Labels: r.labels, Answers: c.answers}, c.Arguments, r.nesting}
	in.ctx = context.WithValue(r.ctx, callKey{}, &in.callContext)
	if c.Function == importFunction {
		in.limit = r.limits.SourceBytes + 8 // a string's tag and length
	}
	return in
}

var errGoexit = errors.New("the function called runtime.Goexit")

func (in *invocation) run() {
	began := time.Now()
	o := outcome{id: in.info.ID}
	defer func() {
		if o.status == "" {
			err := errGoexit
			if p := recover(); p != nil {
				cause, ok := p.(error)
				if !ok {
					cause = fmt.Errorf("%v", p)
				}
				err = fmt.Errorf("panic: %w\n%s", cause, debug.Stack())
			}
			in.reject(&o, err, in.opaque())
		}
		o.at = time.Now()
		o.duration, o.late = o.at.Sub(began), o.status == CallFailed && in.ctx.Err() != nil
		in.finished <- &o
	}()
	v, err := in.fn.call(in.ctx, value.Raw(in.args))
	status := CallCompleted
	if asked, ok := errors.AsType[*interrupt](err); ok {
		status, v = CallInterrupted, asked.payload
	} else if err != nil {
		in.reject(&o, err, in.visible(err))
		return
	}
	raw, size, err := value.Encode(v, in.limit)
	if err != nil {
		in.unsendable(&o, err)
		if status == CallInterrupted { // the program must not get to handle an interruption
			o.fatal = newError(CodeContinuation, err, "%s interrupted the run with a payload that cannot be kept", in.info.Function)
		}
		return
	}
	o.status, o.value, o.size = status, Value(raw), size
}

func unknownOutcome(c *call) *outcome {
	seen := &js.Error{Name: "OutcomeUnknownError", Message: "outcome unknown: " + c.Function +
		" was running when the host stopped, and may have had its effect. Check before calling it again"}
	raw, _, _ := value.Encode(seen, protocol.MaxText) // a short error always encodes
	return &outcome{status: CallUnknown, value: Value(raw), err: seen}
}

func (in *invocation) opaque() *js.Error {
	what := in.info.Function
	if what == importFunction {
		what += " " + in.module()
	}
	return &js.Error{Name: "HostError", Message: what + " failed on the host, which gives no details"}
}

// visible returns what the program may learn of err.
func (in *invocation) visible(err error) *js.Error {
	if wrong, ok := err.(hostfunc.ArgumentError); ok { //nolint:errorlint // a nested run's is not this call's
		return &js.Error{Name: "TypeError", Message: in.info.Function + ": " + protocol.Shorten(wrong.Error(), protocol.MaxText)}
	}
	if public, ok := errors.AsType[*js.Error](err); ok && public != nil {
		return public
	}
	if in.info.Function == importFunction && errors.Is(err, fs.ErrNotExist) {
		return &js.Error{Name: "Error", Message: "there is no module " + in.module()}
	}
	return in.opaque()
}

// module returns the quoted name that an import asks for.
func (in *invocation) module() string { return strings.Trim(in.args.String(), "[]") }

func (in *invocation) reject(o *outcome, err error, seen *js.Error) {
	raw, size, encodeErr := value.Encode(seen, max(in.limit, 2*protocol.MaxText))
	if encodeErr != nil {
		in.unsendable(o, encodeErr)
		o.err = errors.Join(err, o.err)
		return
	}
	o.status, o.value, o.size, o.err = CallFailed, Value(raw), size, err
}

// unsendable gives the program only the path: the reason may quote host errors.
func (in *invocation) unsendable(o *outcome, err error) {
	name := in.info.Function
	message := name + " ran, but its result cannot enter the program"
	if fault, ok := errors.AsType[*value.Error](err); ok {
		message = fmt.Sprintf("%s ran, but result%s cannot enter the program", name, protocol.Shorten(fault.Path, 1000))
	}
	if errors.Is(err, wire.ErrTooLarge) {
		message = fmt.Sprintf("%s ran, but its result is larger than the limit of %d bytes", name, in.limit)
		if name == importFunction {
			message = fmt.Sprintf("a module is larger than the limit of %d bytes", in.limit-8)
		}
		o.fatal = newError(CodeLimit, nil, "%s", message)
	}
	in.reject(o, outputError{err}, &js.Error{Name: "TypeError", Message: message})
}
