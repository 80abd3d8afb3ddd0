package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
)

// ResumeRequest is a paused run to go on with.
type ResumeRequest struct {
	// Continuation is [Result.Continuation].
	Continuation string
	// Scope must be that of the first Request.
	Scope string
	// Answers holds, by [Interruption.ID], at least one answer. The other
	// interruptions stay open. It is for the caller to authorise whoever answers.
	Answers map[string]any
	// Functions must include all that the program has called so far.
	Functions Functions
	// Loader is needed if the program has loaded a module.
	Loader Loader
	// Limits replace the first Request's, field by field. Time limits start afresh.
	Limits Limits
	// Labels are added to the run's.
	Labels []string
}

// Resume replays a paused run, without calling any function that has finished,
// and goes on with it. Its results are those of [Runner.Run]: Calls covers the
// whole run, and Logs only what is new.
//
// A stored continuation is used up when the program completes, throws or pauses
// again, or a call's result is lost to Limits.OutputBytes. After a crash, a
// cancellation or another limit it can be resumed once more.
func (r *Runner) Resume(ctx context.Context, req ResumeRequest) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run := r.newRun(ctx)
	err := run.reopen(req)
	if err == nil && run.journal != nil {
		run.journal.beat(ctx, cancel)
	}
	if err == nil {
		err = run.execute()
	}
	if run.journal != nil {
		cancel()
		err = run.closeJournal(err)
	}
	return run.conclude(err)
}

// PausedRun is what a continuation holds.
type PausedRun struct {
	RunID   string
	Expires time.Time
	Labels  []string
	// Interruptions are those that the continuation was issued with.
	Interruptions []Interruption
	// Resumed is nil until a stored continuation is used up. Then it is that
	// resume's result, for a caller that crashed before it could act on it.
	Resumed *Result
}

// Inspect opens a continuation without resuming it. Show people its
// Interruptions rather than a copy that may have been changed.
func (r *Runner) Inspect(ctx context.Context, continuation, scope string) (*PausedRun, error) {
	run := r.newRun(ctx)
	j, err := run.load(continuation, scope)
	if err != nil {
		return nil, run.unusable(err)
	}
	paused := &PausedRun{RunID: run.result.RunID, Expires: j.expires, Interruptions: run.interruptions()}
	var asked []answer
	for _, c := range run.calls {
		if c.Status == CallInterrupted {
			asked = append(asked, answer{call: c, round: len(c.answers)})
		}
	}
	if err := run.restore(j.entries[j.first:]); err != nil {
		return nil, run.unusable(err)
	}
	for i, a := range asked {
		if !j.ended && len(a.call.answers) > a.round {
			paused.Interruptions[i].Answer = &a.call.answers[a.round].Value
		}
	}
	paused.Labels = run.labels
	if j.ended {
		if paused.Resumed, _ = run.conclude(run.result.Error); paused.Resumed.Status == StatusInterrupted {
			paused.Resumed.Interruptions = run.interruptions()
		}
	}
	return paused, nil
}

func (r *run) unusable(err error) *Error {
	if cause := r.caller.Err(); errors.Is(cause, context.Canceled) {
		return newError(CodeCanceled, cause, "the resume was canceled")
	}
	return newError(CodeContinuation, err, "the continuation cannot be used: %v", err)
}

// load restores the run as it was at its pause.
func (r *run) load(token, scope string) (*journal, error) {
	v := r.runner.vault
	if v == nil {
		return nil, errors.New("Config.Continuations has no Keys")
	}
	t, err := v.ticket(token, scope)
	if err != nil {
		return nil, err
	}
	j := &journal{vault: v, ticket: t, first: len(t.entries)}
	if t.id != "" {
		ctx, cancel := context.WithTimeout(r.caller, r.runner.limits.Timeout)
		defer cancel()
		if _, err := j.read(ctx); err != nil {
			return nil, err
		}
	}
	if j.first == 0 || j.entries[0].Kind != ledger.Source || j.entries[j.first-1].Kind != ledger.Pause {
		return nil, ledger.ErrMalformed
	}
	return j, r.restore(j.entries[:j.first])
}

// reopen checks all that it can before it claims the continuation.
func (r *run) reopen(req ResumeRequest) *Error {
	j, err := r.load(req.Continuation, req.Scope)
	if err == nil && j.ended {
		err = ErrAlreadyResumed
	}
	if err != nil {
		r.calls = nil
		return r.unusable(err)
	}
	if err := r.configure(req.Limits, req.Functions, req.Loader, req.Scope); err != nil {
		return err
	}
	answers, err := r.readAnswers(req.Answers)
	if err == nil {
		err = r.bindFunctions()
	}
	if err == nil && j.id != "" {
		err = r.claim(j)
	}
	if err == nil {
		err = r.takeUp(answers)
	}
	if err != nil {
		return r.unusable(err)
	}
	r.noteLimits(req.Limits)
	return r.addLabels(req.Labels)
}

// claim also restores what earlier resumes did before they stopped.
func (r *run) claim(j *journal) error {
	ctx, cancel := context.WithTimeout(r.caller, j.lease+r.limits.Timeout)
	defer cancel()
	if err := j.claim(ctx); err != nil {
		return err
	}
	r.journal, r.began = j, time.Now()
	// Their limits were their own.
	err := r.restore(slices.DeleteFunc(j.entries[j.first:], func(e ledger.Entry) bool { return e.Kind == ledger.Limit }))
	r.persisted = len(r.entries)
	if err != nil {
		return err
	}
	return r.bindFunctions()
}

// answer is a reply to the round'th question of a call.
type answer struct {
	call  *call
	round int
	value Value
}

func (r *run) readAnswers(given map[string]any) (answers []answer, err error) {
	left := maps.Clone(given)
	for _, c := range r.calls {
		if c.Status != CallInterrupted {
			continue
		}
		id := r.interruptionID(c)
		if v, ok := left[id]; ok {
			raw, _, err := value.Encode(v, r.limits.OutputBytes)
			if err != nil {
				return nil, fmt.Errorf("the answer to %s: %w", id, err)
			}
			answers = append(answers, answer{c, len(c.answers), Value(raw)})
			delete(left, id)
		}
	}
	if len(left) > 0 {
		return nil, fmt.Errorf("it has no open interruption %q", protocol.Shorten(slices.Min(slices.Collect(maps.Keys(left))), 100))
	}
	if len(answers) == 0 {
		return nil, errors.New("no interruption is answered")
	}
	return answers, nil
}

func (r *run) bindFunctions() error {
	for _, c := range r.calls {
		fn, ok := r.functions[c.Function]
		if c.Function == importFunction && r.loader != nil {
			fn, ok = r.importer(), true
		}
		switch {
		case !ok && c.Function == importFunction:
			return errors.New("the program has loaded a module, and there is no Loader")
		case !ok:
			return fmt.Errorf("the program has called %s, which is not offered now", c.Function)
		case fn.sync != c.fn.sync:
			return fmt.Errorf("%s was synchronous and is not now, or the reverse", c.Function)
		}
		c.fn = fn
	}
	return nil
}

// takeUp queues the calls that can go on, and settles those that a crash cut off.
func (r *run) takeUp(answers []answer) error {
	for _, a := range answers {
		if c := a.call; len(c.answers) == a.round {
			c.reply = &a.value
		} else if !sameValue(c.answers[a.round].Value, a.value) {
			return fmt.Errorf("an earlier resume has acted on another answer for %s: %s", c.Function, protocol.Shorten(c.answers[a.round].Value.String(), 200))
		}
	}
	for _, c := range r.calls {
		switch {
		case c.Status == CallCanceled && !c.fn.idempotent:
			r.finish(c, unknownOutcome(c), r.clock)
		case c.Status == CallCanceled, c.Status == CallSkipped, c.reply != nil:
			r.queued = append(r.queued, c)
		case c.Status == CallInterrupted:
			r.addOpen(c)
		}
	}
	return nil
}

// ending is the part of a result that the ledger does not hold otherwise.
type ending struct {
	Status       Status `json:"status"`
	Error        *Error `json:"error,omitempty"`
	Logs         []Log  `json:"logs,omitempty"`
	Continuation string `json:"continuation,omitempty"`
}

// closeJournal uses the continuation up, unless it was not the program that failed.
// A result whose record cannot be written is withheld: a later resume will
// reach it again, and two continuations of one run must never both get out.
func (r *run) closeJournal(failure *Error) *Error {
	if r.journal.stopped != nil {
		<-r.journal.stopped
	}
	r.drain()
	end := ending{r.result.Status, failure, r.result.Logs, r.result.Continuation}
	final := failure == nil
	if failure != nil {
		end.Status = StatusFailed
		final = isProgramsOwn(failure.Code) || r.doomed
	}
	ctx, cancel := r.closingContext()
	defer cancel()
	if !final {
		// A pause that came to nothing is not part of the run.
		if last := len(r.entries) - 1; last >= r.persisted && r.entries[last].Kind == ledger.Pause {
			r.entries = r.entries[:last]
		}
		// If this fails, the lease runs out instead.
		_ = r.writeJournal(ctx, ledger.Entry{Kind: ledger.Release})
		return failure
	}
	data, err := json.Marshal(end)
	if err == nil {
		err = r.writeJournal(ctx, ledger.Entry{Kind: ledger.Value, Data: r.result.Value.bytes()}, ledger.Entry{Kind: ledger.End, Data: data})
	}
	if err != nil {
		return journalError(err)
	}
	return failure
}
