package script

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/pool"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

const maxScope = 1024

// run is one call of Run. One goroutine at a time touches it: see relay.
type run struct {
	runner  *Runner
	caller  context.Context
	ctx     context.Context // also ends with the run
	cancel  context.CancelFunc
	began   time.Time
	nesting int

	limits    Limits
	scope     string
	functions Functions
	loader    Loader
	start     protocol.Start

	conversation
	schedule
	result Result
}

func (r *Runner) newRun(ctx context.Context) *run {
	run := &run{runner: r, caller: ctx, began: time.Now()}
	if outer, ok := ctx.Value(callKey{}).(*callContext); ok {
		run.nesting = outer.nesting + 1
	}
	var id [16]byte
	rand.Read(id[:])
	rand.Read(run.start.Seed[:])
	run.result.RunID = hex.EncodeToString(id[:])
	return run
}

// prepare checks a request before it costs a worker.
func (r *run) prepare(req Request) *Error {
	var err error
	if r.limits, err = req.Limits.over(r.runner.limits); err == nil {
		r.start.Functions, err = req.Functions.table()
	}
	switch {
	case err != nil:
		return newError(CodeInvalid, nil, "%v", err)
	case len(req.Scope) > maxScope:
		return newError(CodeInvalid, nil, "the scope has %d bytes, and the limit is %d", len(req.Scope), maxScope)
	case req.Language < LanguageAuto || req.Language > LanguageTypeScript:
		return newError(CodeInvalid, nil, "there is no Language %d", req.Language)
	case r.nesting > pool.MaxNesting:
		return newError(CodeLimit, nil, "runs are nested deeper than the limit of %d", pool.MaxNesting)
	case len(req.Source) > r.limits.SourceBytes:
		return newError(CodeLimit, nil, "the source has %d bytes, and the limit is %d", len(req.Source), r.limits.SourceBytes)
	case !utf8.ValidString(req.Source):
		return invalidText(req.Source)
	}
	r.scope, r.functions, r.loader = req.Scope, req.Functions, req.Loader
	l := &r.limits
	r.start.Source, r.start.Language, r.start.Loader = req.Source, protocol.Language(req.Language), req.Loader != nil
	r.start.Limits = protocol.Limits{
		Memory: l.MemoryBytes, Depth: l.StackDepth, Calls: l.Calls,
		Arguments: l.ArgumentBytes, Result: l.ResultBytes, Console: l.ConsoleBytes,
	}
	var input value.Raw
	if req.Input != nil {
		if input, _, err = value.Encode(req.Input, l.OutputBytes); errors.Is(err, wire.ErrTooLarge) {
			return newError(CodeLimit, nil, "the input is larger than the limit of %d bytes", l.OutputBytes)
		} else if err != nil {
			return newError(CodeSerialization, err, "the input cannot enter the program: %v", err)
		}
	}
	r.start.Input = input.Bytes()
	return nil
}

func invalidText(source string) *Error {
	e := newError(CodeSyntax, nil, "the source is not valid UTF-8")
	e.Line, e.Column = 1, 1
	for source != "" {
		c, size := utf8.DecodeRuneInString(source)
		if c == utf8.RuneError && size == 1 {
			break
		}
		if source, e.Column = source[size:], e.Column+1; c == '\n' {
			e.Line, e.Column = e.Line+1, 1
		}
	}
	return e
}

// execute returns nil if the run completed.
func (r *run) execute() *Error {
	r.ctx, r.cancel = context.WithDeadline(r.caller, r.began.Add(r.limits.Timeout))
	defer r.cancel()
	for {
		if r.ctx.Err() != nil {
			return r.expired()
		}
		if err := r.acquire(); err != nil {
			return err
		}
		err := r.converse()
		r.release()
		// A worker that died while it was idle is no fault of this run's.
		if !r.stillborn {
			return err
		}
	}
}

func (r *run) acquire() *Error {
	need := pool.Need{Scope: r.scope, Capacity: int64(max(r.limits.MemoryBytes, r.runner.limits.MemoryBytes)), Nesting: r.nesting}
	w, err := r.runner.pool.Acquire(r.ctx, need)
	defer func() { r.result.Stats.Queued = time.Since(r.began) }()
	switch {
	case errors.Is(err, pool.ErrFull):
		return newError(CodeBusy, nil, "all workers are busy and the queue is full: try again later")
	case err != nil && r.caller.Err() == nil && !errors.Is(err, pool.ErrClosed):
		return newError(CodeBusy, context.DeadlineExceeded, "no worker became free within the time limit of %v", r.limits.Timeout)
	case err != nil:
		return r.expired()
	}
	if err = w.Ready(r.ctx); err != nil {
		r.runner.pool.Release(w, false)
		if r.ended() {
			return r.expired()
		}
		return newError(CodeWorker, err, "%v", err)
	}
	r.conversation = conversation{worker: w}
	return nil
}

// ended reports whether the run must stop for a reason outside the program.
func (r *run) ended() bool { return r.ctx.Err() != nil || r.runner.pool.Closed() }

// expired names that reason, or else the time limit that is nearest.
func (r *run) expired() *Error {
	deadline, _ := r.ctx.Deadline()
	switch {
	case errors.Is(r.caller.Err(), context.Canceled):
		return newError(CodeCanceled, errors.Join(context.Canceled, context.Cause(r.caller)), "the run was canceled")
	case r.runner.pool.Closed():
		return newError(CodeCanceled, context.Canceled, "the runner is closed")
	case r.ctx.Err() == nil && r.limits.Compute-r.result.Stats.Compute < time.Until(deadline):
		return newError(CodeTimeout, context.DeadlineExceeded, "the program computed for longer than the limit of %v", r.limits.Compute)
	case deadline.Before(r.began.Add(r.limits.Timeout)):
		return newError(CodeTimeout, context.DeadlineExceeded, "the run reached its caller's deadline")
	}
	return newError(CodeTimeout, context.DeadlineExceeded, "the run took longer than the limit of %v", r.limits.Timeout)
}

func (r *run) conclude(err *Error) (*Result, error) {
	result := r.result // a copy, so that the Result does not keep the run alive
	result.Calls, result.Stats.Duration = r.callRecords(), time.Since(r.began)
	if err != nil {
		result.Status, result.Error, result.Value = StatusFailed, err, Value{}
		return &result, err
	}
	return &result, nil
}
