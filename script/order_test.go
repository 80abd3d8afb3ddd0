package script_test

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// In each program the call named quick fails long before the one named slow would,
// if nothing paused. A round lists the calls that one resume answers.
func TestAnsweredCallKeepsItsPlace(t *testing.T) {
	type failing struct {
		Name               string
		Asks, Before, Work int // Before is the time before its first question
	}
	functions := script.Functions{
		"work": script.Func(func(ctx context.Context, ms int) error { return sleep(ctx, ms) }),
		"fail": script.Func(func(ctx context.Context, f failing) error {
			call, _ := script.CallFrom(ctx)
			if len(call.Answers) == 0 {
				_ = sleep(ctx, f.Before)
			}
			if len(call.Answers) < f.Asks {
				return script.Interrupt(f.Name)
			}
			_ = sleep(ctx, f.Work)
			return js.Errorf("%s", f.Name)
		}),
	}
	functions["now.work"] = functions["work"].Sync()
	const prelude = `
		const first = (...sides) => Promise.all(sides).catch(async e => { await Promise.allSettled(sides); return e.message })
		const quick = (asks, work = 0) => fail({name: 'quick', asks, work}), slow = (asks, work) => fail({name: 'slow', asks, work})
		const other = (name, asks, before = 0) => fail({name, asks, before}).catch(() => {})
		const beside = async (...branches) => (await Promise.all(branches))[0]
		return await `
	for name, c := range map[string]struct{ source, rounds string }{
		"another branch went on":                 {`beside(first(quick(1, GAP), slow(0, 3 * GAP)), work(2.5 * GAP))`, "quick"},
		"another branch went on, and it asks on": {`beside(first(quick(2, GAP), slow(0, 3 * GAP)), work(2.5 * GAP))`, "quick quick"},
		"a synchronous call took long":           {`beside(first(quick(1), slow(0, GAP)), now.work(2 * GAP))`, "quick"},
		"a later question stays open":            {`beside(first(quick(1, GAP), slow(0, 2 * GAP)), other('late', 1, 3 * GAP))`, "quick late"},
		"the slow one asked late":                {`beside(first(quick(0, GAP), fail({name: 'slow', asks: 1, before: 2 * GAP})), other('early', 1))`, "early,slow"},
		"a third call is answered in between":    {`beside(first(quick(2), slow(1, GAP)), other('third', 1))`, "quick,slow third quick"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachKind(t, func(t *testing.T, config script.Config) {
				runner := newRunner(t, config)
				patiently(t, 200*time.Millisecond, func(gap time.Duration) error {
					source := prelude + strings.ReplaceAll(c.source, "GAP", fmt.Sprint(gap.Milliseconds()))
					res := mustRun(t, runner, script.Request{Source: source, Functions: functions})
					for round := range strings.FieldsSeq(c.rounds) {
						req := script.ResumeRequest{Continuation: res.Continuation, Functions: functions, Answers: map[string]any{}}
						for _, in := range res.Interruptions {
							if slices.Contains(strings.Split(round, ","), strings.Trim(in.Payload.String(), `"`)) {
								req.Answers[in.ID] = true
							}
						}
						res = mustResume(t, runner, req)
					}
					if res.Value.String() != `"quick"` {
						return fmt.Errorf("at a gap of %v, got %s %s", gap, res.Status, res.Value)
					}
					return nil
				})
			})
		})
	}
}

// The slow call finished before the pause, later than the question came.
func TestResumeSkipsNoTimeThatATimerNeeds(t *testing.T) {
	var w world
	runner := newRunner(t, pausable(nil))
	res := mustRun(t, runner, script.Request{Functions: w.functions(), Source: `
		const nap = async () => { const began = Date.now(); await new Promise(r => setTimeout(r, 400)); return Date.now() - began }
		const slow = work('slow', 300).then(() => 'slow')
		return await Promise.race([ask('a').then(nap), slow.then(() => new Promise(() => {}))])`})
	var slept int
	if err := mustResume(t, runner, answering(res, w.functions())).Decode(&slept); err != nil || slept < 400 {
		t.Errorf("a timer of 400 ms took %d: %v", slept, err)
	}

	// A timer from before the pause has lived through that time, which does not pass twice.
	patiently(t, 300*time.Millisecond, func(gap time.Duration) error {
		res := mustRun(t, runner, script.Request{Functions: w.functions(), Input: gap.Milliseconds(), Source: `
			const limit = setTimeout(() => {}, 20000)
			await Promise.all([ask('a'), work('slow', input)])
			clearTimeout(limit)`})
		if took := mustResume(t, runner, answering(res, w.functions())).Stats.Duration; took > gap/2 {
			return fmt.Errorf("the resume took %v", took)
		}
		return nil
	})
}

// The answered calls are all behind the run's clock, and more than may be in flight.
func TestCatchingUpBatchesItsWrites(t *testing.T) {
	store := openSQLite(t, filepath.Join(t.TempDir(), "db"))
	patiently(t, 10*time.Millisecond, func(write time.Duration) error {
		var w world
		var writes atomic.Int64
		runner := newRunner(t, pausable(faultyStore{Store: store, before: func(int) error {
			writes.Add(1)
			time.Sleep(write)
			return nil
		}}))
		req := answering(mustRun(t, runner, script.Request{Functions: w.functions(), Limits: script.Limits{InFlight: 10}, Source: `
			const asks = Array.from({length: 100}, (_, i) => ask('a' + i))
			return (await Promise.all([...asks, work('slow', 200)])).length`}), w.functions())
		writes.Store(0)
		if wantValue(t, mustResume(t, runner, req), "101"); writes.Load() > 50 {
			return fmt.Errorf("100 answers, 10 at a time, took %d writes", writes.Load())
		}
		return nil
	})
}

// The pause comes at 4 gaps. Catching up takes 3 more, which a retry must not count.
func TestCatchingUpTakesNoTimeFromARetry(t *testing.T) {
	store := openSQLite(t, filepath.Join(t.TempDir(), "db"))
	patiently(t, 100*time.Millisecond, func(gap time.Duration) error {
		var w world
		var caughtUp atomic.Bool
		functions := w.functions()
		functions["long"] = script.Func(func(ctx context.Context) error {
			if call, _ := script.CallFrom(ctx); len(call.Answers) == 0 {
				return script.Interrupt("long")
			}
			defer caughtUp.Store(true)
			return sleep(ctx, 3*int(gap.Milliseconds()))
		})
		runner := newRunner(t, pausable(faultyStore{Store: store, after: func(int) error {
			if caughtUp.Swap(false) {
				return io.ErrUnexpectedEOF
			}
			return nil
		}}))
		req := answering(mustRun(t, runner, script.Request{Functions: functions, Input: gap.Milliseconds(), Limits: script.Limits{InFlight: 1}, Source: `
			let limit
			const setLimit = () => { limit = new Promise(r => setTimeout(r, 2 * input, 'late')) }
			await Promise.all([long(), ask('a'), work('slow', 4 * input).then(setLimit)])
			return await Promise.race([limit, work('in time', input)])`}), functions)
		_, err := runner.Resume(t.Context(), req)
		wantCode(t, err, script.CodeContinuation, "unexpected EOF")
		if res := mustResume(t, runner, req); res.Value.String() != `"in time"` {
			return fmt.Errorf("at a gap of %v, got %s %s", gap, res.Status, res.Value)
		}
		return nil
	})
}
