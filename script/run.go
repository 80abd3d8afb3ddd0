package script

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/pool"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

const (
	maxScope  = 1024
	maxLabels = 1000
	maxLabel  = 4096
)

// run is one call of Run or Resume. One goroutine at a time touches it: see relay.
type run struct {
	runner  *Runner
	caller  context.Context
	ctx     context.Context // also ends with the run
	cancel  context.CancelFunc
	began   time.Time
	nesting int

	limits    Limits
	sealed    Limits // those that requests have set, which a continuation keeps
	scope     string
	labels    []string
	functions Functions
	loader    Loader
	start     protocol.Start

	entries   []ledger.Entry
	journal   *journal // nil unless this resume has claimed a stored continuation
	persisted int      // entries that the journal has

	conversation
	callBook
	schedule
	replay
	result Result
}

func (r *Runner) newRun(ctx context.Context) *run {
	run := &run{runner: r, caller: ctx, began: time.Now(), schedule: schedule{askedAt: never}}
	if outer, ok := ctx.Value(callKey{}).(*callContext); ok {
		run.nesting = outer.nesting + 1
	}
	return run
}

// configure checks what Run and Resume have in common.
func (r *run) configure(limits Limits, functions Functions, loader Loader, scope string) *Error {
	limits, err := limits.over(r.sealed)
	if err == nil {
		r.limits, err = limits.over(r.runner.limits)
	}
	if err == nil {
		r.start.Functions, err = functions.table()
	}
	switch {
	case err != nil:
		return newError(CodeInvalid, nil, "%v", err)
	case len(scope) > maxScope:
		return newError(CodeInvalid, nil, "the scope has %d bytes, and the limit is %d", len(scope), maxScope)
	case r.nesting > pool.MaxNesting:
		return newError(CodeLimit, nil, "runs are nested deeper than the limit of %d", pool.MaxNesting)
	}
	r.scope, r.functions, r.loader, r.start.Loader = scope, functions, loader, loader != nil
	l := &r.limits
	r.start.Limits = protocol.Limits{
		Memory: l.MemoryBytes, Depth: l.StackDepth, Calls: l.Calls,
		Arguments: l.ArgumentBytes, Result: l.ResultBytes, Console: l.ConsoleBytes,
	}
	return nil
}

// prepare checks a request before it costs a worker, and starts the ledger.
func (r *run) prepare(req Request) *Error {
	var id [16]byte
	rand.Read(id[:])
	rand.Read(r.start.Seed[:])
	r.result.RunID = hex.EncodeToString(id[:])
	switch err := r.configure(req.Limits, req.Functions, req.Loader, req.Scope); {
	case err != nil:
		return err
	case req.Language < LanguageAuto || req.Language > LanguageTypeScript:
		return newError(CodeInvalid, nil, "there is no Language %d", req.Language)
	case len(req.Source) > r.limits.SourceBytes:
		return newError(CodeLimit, nil, "the source has %d bytes, and the limit is %d", len(req.Source), r.limits.SourceBytes)
	case !utf8.ValidString(req.Source):
		return invalidText(req.Source)
	}
	var input value.Raw
	if req.Input != nil {
		var err error
		if input, _, err = value.Encode(req.Input, r.limits.OutputBytes); errors.Is(err, wire.ErrTooLarge) {
			return newError(CodeLimit, nil, "the input is larger than the limit of %d bytes", r.limits.OutputBytes)
		} else if err != nil {
			return newError(CodeSerialization, err, "the input cannot enter the program: %v", err)
		}
	}
	r.start.Source, r.start.Language, r.start.Input = req.Source, protocol.Language(req.Language), input.Bytes()
	r.note(ledger.Entry{Kind: ledger.Source, Index: ledger.Semantics, Number: int64(req.Language), Name: r.result.RunID, Data: []byte(req.Source)})
	r.note(ledger.Entry{Kind: ledger.Seed, Data: r.start.Seed[:]})
	r.note(ledger.Entry{Kind: ledger.Input, Data: r.start.Input})
	r.noteLimits(req.Limits)
	return r.addLabels(req.Labels)
}

func (r *run) noteLimits(limits Limits) {
	for _, f := range limits.fields() {
		if n := f.get(); n != 0 {
			r.note(ledger.Entry{Kind: ledger.Limit, Name: f.name, Number: n})
		}
	}
}

func (r *run) addLabels(labels []string) *Error {
	all := slices.Clone(r.labels)
	for _, label := range labels {
		if len(all) <= maxLabels && !slices.Contains(all, label) {
			all = append(all, label)
		}
	}
	if len(all) > maxLabels || slices.ContainsFunc(labels, func(s string) bool { return len(s) > maxLabel }) {
		return newError(CodeInvalid, nil, "a run may have %d labels of %d bytes each", maxLabels, maxLabel)
	}
	for _, label := range all[len(r.labels):] {
		r.note(ledger.Entry{Kind: ledger.Label, Name: label})
	}
	r.labels = all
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

// execute returns nil if the run completed or paused.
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
		if err == nil && r.result.Status == StatusInterrupted {
			return r.pause()
		}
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
	case r.journal != nil && r.journal.lost.Load():
		return journalError(ErrResumeInProgress)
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
		result.Continuation, result.Interruptions = "", nil
		return &result, err
	}
	return &result, nil
}
