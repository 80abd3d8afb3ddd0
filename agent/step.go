package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/excerpt"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const (
	maxParallel = 8
	// maxLosses is how many sandboxes one step may cost before the model is told.
	maxLosses = 3
	// effectBytes bounds what the journal keeps of an effect's call, and of its outcome.
	effectBytes = 2 << 10
)

// outcome is how one call of a step ended.
type outcome struct {
	out  Output
	err  error // the tool's own
	wait *park
}

// step makes the next calls, and saves their results together with a snapshot.
func (r *run) step(ctx context.Context) error {
	if lost := r.lost(); lost != nil {
		if err := r.revive(ctx, lost); err != nil {
			return err
		}
	}
	calls := r.batch()
	outcomes, err := r.perform(ctx, calls)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	e := entry{Park: outcomes[0].wait}
	switch e.Snapshot, err = r.save(ctx, r.snapshot, false); {
	case err == nil:
	case r.losses == maxLosses:
		return err
	case errors.Is(err, errLost):
		if r.losses++; r.losses == maxLosses {
			r.setback = fmt.Sprintf("The sandbox was lost each of the %d times that this call was made.", maxLosses)
		}
		return nil // the next step revives it
	case errors.Is(err, snapshot.ErrLimit):
		r.losses, r.setback = maxLosses, fmt.Sprintf("This call has been taken back, as %v.", err)
		return r.revive(ctx, err)
	case errors.Is(err, errUnsaved):
		// If the store is at fault, going back or the next save fails too. The error may name it.
		r.losses, r.setback = r.losses+1, "This call has been taken back, as it left files that cannot be saved, such as one with a path of over 4,095 bytes."
		return r.revive(ctx, err)
	default:
		return err
	}
	if r.journal.machine == "" {
		e.Machine = r.stage.machine()
	}
	if e.Park != nil {
		e.Park.Identity = r.identity()
	} else {
		used := r.messages[len(r.messages)-1].resultBytes()
		for i, call := range calls {
			if used >= maxReplyResults {
				outcomes[i].out = outcomes[i].out.abridged()
			}
			used += outcomes[i].out.bytes()
			e.Results = append(e.Results, ToolResult{CallID: call.ID, Output: outcomes[i].out})
		}
	}
	if err := r.add(ctx, e); err != nil {
		return err
	}
	r.losses, r.setback = 0, ""
	for i := range e.Results {
		r.observe(Event{Kind: EventResult, Call: &calls[i], Output: &outcomes[i].out, Err: outcomes[i].err})
	}
	return nil
}

// batch returns the calls of the next step: one, or several that may run at once.
func (r *run) batch() []ToolCall {
	n := slices.IndexFunc(r.pending, func(call ToolCall) bool {
		t, _ := r.kit.tool(call.Name)
		_, asks := r.ruleFor(call.Name)
		return !t.Parallel || !t.Idempotent || asks || r.parked != nil || len(r.effects) > 0
	})
	if n < 0 {
		n = len(r.pending)
	}
	return slices.Clone(r.pending[:min(max(n, 1), maxParallel)])
}

func (r *run) perform(ctx context.Context, calls []ToolCall) ([]outcome, error) {
	outcomes := make([]outcome, len(calls))
	var group errgroup.Group
	for i, call := range calls {
		r.observe(Event{Kind: EventCall, Call: &call})
		group.Go(func() (err error) {
			outcomes[i], err = r.call(ctx, call)
			outcomes[i].out.Value = nil
			return err
		})
	}
	return outcomes, group.Wait()
}

// call changes the journal only if it is alone in its step. An error ends the run.
func (r *run) call(ctx context.Context, call ToolCall) (o outcome, err error) {
	switch {
	case len(r.effects) > 0:
		return outcome{out: r.cutOff(cmp.Or(r.setback, "This call was cut off, and has not been made again."))}, nil
	case r.losses == maxLosses:
		return outcome{out: r.cutOff(r.setback)}, nil
	case call.ID == r.cut:
		return outcome{out: failure("The reply was cut off at the limit on its length, so this call was not made. Send less at a time.")}, nil
	}
	t, args, refusal := r.kit.check(ctx, call.Name, []byte(call.Arguments))
	isProgram := r.kit.programs != nil && call.Name == executeTool
	if r.parked != nil && (refusal != nil || r.parked.Continuation != "" && !isProgram) {
		if r.denied() {
			return outcome{out: r.cutOff("This call waited for an approval, which was denied.")}, nil
		}
		return o, fmt.Errorf("the call that waits needs the tool %s, as it was", call.Name)
	} else if refusal != nil {
		return outcome{out: refusal.fitted()}, nil
	}
	effects := &recorder{journal: r.journal}
	if r.parked == nil || r.parked.Continuation == "" {
		if wait, denial := r.verdict(t.Name, args); wait != nil {
			return outcome{wait: wait}, nil
		} else if denial != nil {
			return outcome{out: denial.fitted()}, nil
		}
	}
	if isProgram {
		return r.program(ctx, args, effects)
	}
	end := func(string) {}
	if !t.Idempotent || r.parked != nil { // an approval is good for one attempt
		if end, err = effects.begin(ctx, t.Name, args); err != nil {
			return o, err
		}
	}
	if o.out, o.err = t.invoke(ctx, r.sb, args); o.err == nil || ctx.Err() == nil && r.lost() == nil {
		end("it returned: " + o.out.Text)
	}
	return o, effects.close()
}

// cutOff tells the model what is known of a step that cannot be finished.
func (r *run) cutOff(why string) Output {
	effects := r.effects
	if r.parked != nil {
		effects = slices.Concat(r.parked.Effects, effects)
	}
	lines := []string{why + " The sandbox's files are back at the last saved step."}
	if len(effects) > 0 {
		lines = append(lines, "Whatever these did outside the sandbox is not undone:")
	}
	for _, e := range effects {
		if e.Outcome == "" {
			e.Outcome = "its outcome is unknown, and it may have had its effect"
		}
		lines = append(lines, "- "+e.Call+": "+e.Outcome)
	}
	return failure("%s", strings.Join(lines, "\n")).fitted()
}

// recorder writes down the calls of one step that must not be made twice. It is safe
// for concurrent use.
type recorder struct {
	mu      sync.Mutex
	journal *journal // nil once the step has ended
	err     error
}

// begin must succeed before the call is made. Without end, its outcome is unknown.
func (c *recorder) begin(ctx context.Context, function string, args script.Value) (end func(outcome string), err error) {
	e := effect{Number: -1, Call: excerpt.Ends(function+"("+string(approval.Sent(args))+")", effectBytes, "")}
	write := func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.journal == nil {
			return errors.New("the step has ended")
		} else if c.err != nil {
			return c.err
		} else if e.Number < 0 {
			e.Number = len(c.journal.effects)
		}
		c.err = c.journal.add(ctx, entry{Effect: &e})
		return c.err
	}
	return func(outcome string) {
		e.Outcome = excerpt.Ends(outcome, effectBytes, "")
		_ = write() // close reports it
	}, write()
}

// close keeps calls that outlive their step from the journal, and returns its first failure.
func (c *recorder) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.journal = nil
	return c.err
}
