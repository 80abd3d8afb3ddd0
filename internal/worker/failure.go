package worker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
	"github.com/paddock-sandbox/paddock/internal/source"
)

// failure is a reason to abort a run.
type failure struct {
	cause         protocol.Cause
	name, message string
	stack         []quickjs.Frame // in compiled code; nil means where the program is now
	place         *quickjs.Frame  // in submitted text, instead of a stack
	call          int
}

func (f *failure) Error() string { return f.message }

// fail ends the run where the program is now. The program cannot catch it.
func (r *run) fail(cause protocol.Cause, format string, args ...any) {
	r.vm.Abort(&failure{cause: cause, message: fmt.Sprintf(format, args...), call: protocol.None})
}

// uncaught ends the run with a value that the program threw. The cause never
// depends on the value's properties, which the program controls.
func (r *run) uncaught(thrown quickjs.Value, note string) {
	vm := r.vm
	f := &failure{cause: protocol.Exception, call: protocol.None}
	switch {
	case thrown.IsError():
		f.name, f.message = vm.ErrorText(thrown, protocol.MaxText)
		f.stack = vm.ErrorStack(thrown)
		f.message = r.explain(f)
	case thrown.IsString():
		f.message = quickjs.Text(thrown, protocol.MaxText)
	default:
		f.message = vm.Inspect(thrown, protocol.MaxText)
	}
	if vm.IsEngineLimit(thrown) {
		f.cause = protocol.OverLimit
		if f.message == "stack overflow" {
			f.message = fmt.Sprintf("stack overflow: calls are nested deeper than the limit of %d", r.start.Limits.Depth)
		}
	}
	for _, e := range r.raised {
		if e.value.Same(thrown) {
			f.cause, f.call = e.cause, e.call
		}
	}
	f.message += note
	vm.Abort(f)
}

func (r *run) checkRejections() {
	if reason, found := r.vm.UnhandledRejection(); found {
		r.uncaught(reason, " (unhandled rejection: nothing awaited or caught this promise)")
	}
}

// report describes an abort, without calling into the engine.
func (r *run) report(abort *quickjs.Abort) protocol.Failure {
	var f *failure
	switch {
	case errors.As(abort.Reason, &f):
	case errors.Is(abort.Reason, errOutOfTime):
		f = &failure{cause: protocol.OutOfTime, call: protocol.None}
	default:
		f = &failure{cause: protocol.OutOfMemory, call: protocol.None}
	}
	if f.stack == nil {
		f.stack = abort.Stack
	}
	stack := r.originalStack(f.stack)
	if f.place != nil && f.place.Line > 0 {
		stack = []quickjs.Frame{*f.place}
	}
	out := protocol.Failure{Cause: f.cause, Name: f.name, Message: f.message, Call: f.call}
	lines := make([]string, len(stack))
	for i, frame := range stack {
		lines[i] = frame.String()
		if out.Line == 0 && frame.File == mainFile {
			out.Line, out.Column = frame.Line, frame.Column
		}
	}
	out.Stack = strings.Join(lines, "\n")
	return out
}

// originalStack gives positions in the submitted texts, and drops frames that have none.
func (r *run) originalStack(stack []quickjs.Frame) (mapped []quickjs.Frame) {
	for _, frame := range stack {
		f := r.files[frame.File]
		if f == nil {
			continue
		}
		if frame.Line == 1 {
			frame.Column -= f.prefix
		}
		if frame.Column < 1 {
			continue
		}
		if f.origin != nil {
			frame.Line, frame.Column = f.origin.Original(frame.Line, frame.Column)
		}
		if source.Line(f.text, frame.Line) != "" {
			mapped = append(mapped, frame)
		}
	}
	return mapped
}
