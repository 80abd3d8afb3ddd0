package script_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
	"github.com/paddock-sandbox/paddock/script/sqlitestore"
)

func key(c byte) []byte { return bytes.Repeat([]byte{c}, 32) }

func pausable(store script.Store) script.Config {
	return script.Config{Continuations: script.ContinuationConfig{Keys: [][]byte{key('k')}, Store: store}}
}

func openSQLite(t testing.TB, path string) script.Store {
	store, err := sqlitestore.Open(context.Background(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// eachKind runs a test with tokens that hold the run, and with a store.
func eachKind(t *testing.T, test func(t *testing.T, config script.Config)) {
	t.Run("token", func(t *testing.T) { test(t, pausable(nil)) })
	t.Run("stored", func(t *testing.T) { test(t, pausable(openSQLite(t, filepath.Join(t.TempDir(), "db")))) })
}

// world records the effects of host functions.
type world struct {
	mu      sync.Mutex
	effects []string
}

func (w *world) did(effect string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.effects = append(w.effects, effect)
}

func (w *world) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(w.effects)), " ")
}

func (w *world) want(t *testing.T, effects string) {
	t.Helper()
	if got := w.String(); got != effects {
		t.Errorf("the effects are %q, want %q", got, effects)
	}
}

// functions adds to tools: work(name, ms), and ask(name), which needs an approval.
func (w *world) functions() script.Functions {
	f := tools()
	f["work"] = script.Func(func(ctx context.Context, name string, ms *int) (string, error) {
		if w.did(name); ms != nil {
			return name, sleep(ctx, *ms)
		}
		return name, nil
	})
	f["ask"] = script.Func(func(ctx context.Context, name string) (string, error) {
		call, _ := script.CallFrom(ctx)
		if len(call.Answers) == 0 {
			return "", fmt.Errorf("wrapped: %w", script.Interrupt("may I "+name))
		}
		if call.Answers[0].Value.String() != "true" {
			return "", js.Errorf("%s was denied", name)
		}
		w.did(name)
		return name, nil
	})
	f["now.ask"], f["now.work"] = f["ask"].Sync(), f["work"].Sync()
	return f
}

// asked returns the first arguments of a paused run's interruptions.
func asked(t testing.TB, res *script.Result) string {
	t.Helper()
	if res.Status != script.StatusInterrupted || res.Continuation == "" {
		t.Fatalf("got %s %s %v, want a pause", res.Status, res.Value, res.Error)
	}
	var names []string
	for _, i := range res.Interruptions {
		names = append(names, strings.Trim(i.Arguments.String(), `[]"`))
	}
	return strings.Join(names, " ")
}

func wantAsked(t testing.TB, res *script.Result, want string) {
	t.Helper()
	if got := asked(t, res); got != want {
		t.Fatalf("the run asks for %q, want %q", got, want)
	}
}

// answering approves the interruptions with the given indices, or all.
func answering(res *script.Result, functions script.Functions, indices ...int) script.ResumeRequest {
	req := script.ResumeRequest{Continuation: res.Continuation, Functions: functions, Answers: map[string]any{}}
	for i, in := range res.Interruptions {
		if len(indices) == 0 || slices.Contains(indices, i) {
			req.Answers[in.ID] = true
		}
	}
	return req
}

func mustResume(t testing.TB, runner *script.Runner, req script.ResumeRequest) *script.Result {
	t.Helper()
	res, err := runner.Resume(context.Background(), req)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func TestPauseAndResumeElsewhere(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		var w world
		first := newRunner(t, config)
		res := mustRun(t, first, script.Request{Functions: w.functions(), Input: 7, Source: `
			console.log('before'); const a: string = await work('a')
			try { return [input, a, await ask('b')] } catch { await work('caught') } finally { console.log('after') }`})
		wantAsked(t, res, "b")
		if in := res.Interruptions[0]; in.Function != "ask" || in.Payload.String() != `"may I b"` || res.Decode(new(any)) == nil || fmt.Sprint(res.Logs) != "[{log before}]" {
			t.Errorf("got %+v", res)
		}
		first.Close()
		w.want(t, "a")

		done := mustResume(t, newRunner(t, config), answering(res, w.functions()))
		wantValue(t, done, `[7,"a","b"]`)
		w.want(t, "a b")
		if done.RunID != res.RunID || fmt.Sprint(done.Logs) != "[{log after}]" || !done.Calls[0].Replayed || done.Calls[1].Replayed {
			t.Errorf("got %+v", done)
		}
	})
}

func TestProgramCannotFakeAnInterruption(t *testing.T) {
	runner := newRunner(t, pausable(nil))
	_, err := runner.Run(t.Context(), script.Request{Source: `throw await tools.echo(Object.assign(new Error('the call waits for an answer'), {payload: 1}))`, Functions: tools()})
	wantCode(t, err, script.CodeException, "")
	wantValue(t, mustRun(t, runner, script.Request{Source: `return {status: 'interrupted'}`}), `{"status":"interrupted"}`)
}

func TestInterruptionThatCannotBeKeptFailsTheRun(t *testing.T) {
	var w world
	req := script.Request{Source: `try { await ask('a') } catch { return 'caught' }`, Functions: w.functions()}
	_, err := newRunner(t, script.Config{}).Run(t.Context(), req)
	wantCode(t, err, script.CodeContinuation, "has no Keys")

	eachKind(t, func(t *testing.T, config script.Config) {
		config.Continuations.MaxBytes = 100
		res, err := newRunner(t, config).Run(t.Context(), req)
		if wantCode(t, err, script.CodeContinuation, "the limit is 100"); res.Continuation != "" {
			t.Error("a failed run has a continuation")
		}
	})
	req.Functions["ask"] = script.Func(func(string) error { return script.Interrupt(func() {}) })
	_, err = newRunner(t, pausable(nil)).Run(t.Context(), req)
	wantCode(t, err, script.CodeContinuation, "payload")
}

func TestBatchAndSubsets(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		var w world
		runner := newRunner(t, config)
		res := mustRun(t, runner, script.Request{Functions: w.functions(), Source: `
			return await Promise.all(['a', 'b', 'c'].map(async (n, i) => {
				await work('get-' + n, 20 * i)
				return await ask(n).then(() => work('then-' + n), e => e.message)
			}))`})
		wantAsked(t, res, "a b c")
		next := mustResume(t, runner, answering(res, w.functions(), 1))
		if fmt.Sprint(next.Interruptions) != fmt.Sprint([]script.Interruption{res.Interruptions[0], res.Interruptions[2]}) {
			t.Errorf("%v became %v", res.Interruptions, next.Interruptions)
		}
		w.want(t, "b get-a get-b get-c then-b")

		req := answering(next, w.functions())
		req.Answers[next.Interruptions[0].ID] = false
		wantValue(t, mustResume(t, runner, req), `["a was denied","then-b","then-c"]`)
		w.want(t, "b c get-a get-b get-c then-b then-c")
	})
}

func TestBatchIsLargerThanWhatMayBeInFlight(t *testing.T) {
	var w world
	res := mustRun(t, newRunner(t, pausable(nil)), script.Request{Functions: w.functions(), Source: `await Promise.all(Array.from({length: 100}, (_, i) => ask('n' + i)))`})
	if len(res.Interruptions) != 100 {
		t.Errorf("got %d interruptions", len(res.Interruptions))
	}
}

func TestRaces(t *testing.T) {
	runner := newRunner(t, pausable(nil))
	for source, want := range map[string]string{
		`const first = await Promise.any([ask('a'), ask('b')]); await new Promise(r => setTimeout(r, 1)); await tools.refuse('x').catch(() => {}); return first`: `"a"`,
		`const s = work('slow', 20), a = ask('a'); await work('slowest', GAP); return await Promise.race([a, s])`:                                                `"a"`,
		`return await Promise.race([ask('a'), work('slow', GAP)])`:                                                                                               `"a"`,
		`return await Promise.race([ask('a'), new Promise(r => setTimeout(r, GAP, 0))])`:                                                                         `"a"`,
		`return await Promise.any([ask('a'), ask('never answered')])`:                                                                                            `"a"`,
		`const p = Promise.race([work('slow', GAP), work('quick')]); await p; await ask('a'); return p`:                                                          `"quick"`,
	} {
		patiently(t, 400*time.Millisecond, func(gap time.Duration) error {
			var w world
			res := mustRun(t, runner, script.Request{Source: strings.ReplaceAll(source, "GAP", fmt.Sprint(gap.Milliseconds())), Functions: w.functions()})
			if strings.Contains(source, "setTimeout") {
				time.Sleep(gap + 100*time.Millisecond) // the person takes longer than the timer
			}
			if res.Status != script.StatusInterrupted {
				return fmt.Errorf("%s: it did not pause", source)
			}
			if res = mustResume(t, runner, answering(res, w.functions(), 0)); res.Status != script.StatusCompleted || res.Value.String() != want {
				return fmt.Errorf("%s: got %s %s, want %s", source, res.Status, res.Value, want)
			}
			return nil
		})
	}
}

func TestCallsInFlightFinishFirst(t *testing.T) {
	var w world
	runner := newRunner(t, pausable(nil))
	res := mustRun(t, runner, script.Request{Source: `return await Promise.all([work('slow', 100), ask('a')])`, Functions: w.functions()})
	if res.Calls[0].Status != script.CallCompleted || res.Calls[1].Status != script.CallInterrupted {
		t.Errorf("got %+v", res.Calls)
	}
	wantValue(t, mustResume(t, runner, answering(res, w.functions())), `["slow","a"]`)
	w.want(t, "a slow")

	_, err := runner.Run(t.Context(), script.Request{Source: `await Promise.all([tools.never(), ask('a')])`, Functions: w.functions(), Limits: script.Limits{Timeout: 200 * time.Millisecond}})
	wantCode(t, err, script.CodeTimeout, "")
}

func TestTwoHundredRounds(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		var w world
		runner, ids := newRunner(t, config), map[string]bool{}
		res := mustRun(t, runner, script.Request{Functions: w.functions(), Source: `let n = 0; for (let i = 0; i < 200; i++) { await ask('x'); n = await tools.inc(n) } return n`})
		for res.Status == script.StatusInterrupted {
			ids[res.Interruptions[0].ID] = true
			res = mustResume(t, runner, answering(res, w.functions()))
		}
		if wantValue(t, res, "200"); len(ids) != 200 || len(w.effects) != 200 {
			t.Errorf("%d rounds had %d effects", len(ids), len(w.effects))
		}
	})
}

func TestCallThatAsksTwice(t *testing.T) {
	var keys []string
	functions := script.Functions{"pay": script.Func(func(ctx context.Context) (any, error) {
		call, _ := script.CallFrom(ctx)
		if keys = append(keys, call.IdempotencyKey); len(call.Answers) < 2 {
			return nil, script.Interrupt([]string{"approve", "log in"}[len(call.Answers)])
		}
		return []any{call.Answers, call.Labels}, nil
	})}
	runner := newRunner(t, pausable(nil))
	one := mustRun(t, runner, script.Request{Source: `return [await pay(), await pay()]`, Functions: functions, Labels: []string{"a"}})
	req := answering(one, functions)
	req.Labels = []string{"b", "a"}
	two := mustResume(t, runner, req)

	req.Continuation = two.Continuation
	_, err := runner.Resume(t.Context(), req)
	wantCode(t, err, script.CodeContinuation, "no open interruption")

	req.Answers, req.Labels = map[string]any{two.Interruptions[0].ID: map[string]int{"token": 5}}, nil
	three := mustResume(t, runner, req)
	if got := three.Calls[0].Value.String(); got != `[[{"Payload":"approve","Value":true},{"Payload":"log in","Value":{"token":5}}],["a","b"]]` {
		t.Errorf("the function saw %s", got)
	}
	if len(keys) != 4 || keys[0] != keys[1] || keys[0] != keys[2] || keys[0] == keys[3] || len(keys[0]) != 32 {
		t.Errorf("the keys are %q", keys)
	}
}

// Whatever the program saw before the pause goes into a call, where a replay
// that differed would be refused.
func TestReplayIsExact(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		var w world
		loader := func(ctx context.Context, name string) (string, error) { w.did(name); return loadModule(ctx, name) }
		runner := newRunner(t, config)
		res := mustRun(t, runner, script.Request{Functions: w.functions(), Loader: loader, Source: `
			import { base } from './lib/base.js'
			const seen = [base, Math.random(), crypto.randomUUID(), [...crypto.getRandomValues(new Uint8Array(3))], performance.now(), Date(), new Date(), now.work('sync'), await tools.refuse('no').catch(e => [e.name, e.status, e.stack])]
			let spins = 0; for (const t = Date.now(); Date.now() < t + 3;) spins++
			await Promise.all([5, 0, 3, 1].flatMap(ms => [
				tools.after(ms, ms).then(v => seen.push('call' + v, now.inc(v), Date.now())),
				new Promise(r => setTimeout(r, ms)).then(() => seen.push('timer' + ms, Math.random())),
			]))
			seen.push(spins, await import('./none.js').catch(e => e.message))
			const recorded = JSON.stringify(await tools.echo(seen)), before = Date.now()
			now.ask('first')
			await ask('second')
			return [recorded === JSON.stringify(seen), Date.now() - before >= 100]`})
		time.Sleep(100 * time.Millisecond)
		for _, name := range []string{"first", "second"} {
			wantAsked(t, res, name)
			req := answering(res, w.functions())
			req.Loader = loader
			res = mustResume(t, runner, req)
		}
		wantValue(t, res, `[true,true]`)
		w.want(t, "first lib/base.js none.js second sync")
	})
}

func TestLargeLedgerReplaysInSeveralTurns(t *testing.T) {
	var w world
	runner := newRunner(t, pausable(nil))
	res := mustRun(t, runner, script.Request{Functions: w.functions(), Limits: script.Limits{Calls: 20_000}, Source: `
		let n = 0; for (let i = 0; i < 10000; i++) n = i % 1000 ? await tools.inc(n) : now.inc(n + (await tools.big(2e5)).length)
		await ask('a'); return n`})
	wantValue(t, mustResume(t, runner, answering(res, w.functions())), "2010000")
}

func TestDivergenceIsRefusedBeforeAnyEffect(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		runner := newRunner(t, config)
		for change, why := range map[string]string{
			`await ping()`:                          "call 1 is of ping, and was of work",
			`name = 'other'`:                        "call 1, of work, has other arguments",
			`return 1`:                              "it returned",
			`throw 'x'`:                             "it failed",
			`Date.now()`:                            "clock",
			`extra = true`:                          "a new call, of work",
			`await new Promise(r => setTimeout(r))`: "the program does not replay",
		} {
			var w world
			res := mustRun(t, runner, script.Request{Functions: w.functions(), Source: `
				let name = 'a', extra; if (typeof added === 'function') { ` + change + ` }
				await work(name); await Promise.all([ask('b'), extra && work('new')])`})
			more := w.functions()
			more["added"] = more["ping"]
			_, err := runner.Resume(t.Context(), answering(res, more))
			wantCode(t, err, script.CodeContinuation, why)
			w.want(t, "a")
			mustResume(t, runner, answering(res, w.functions())) // nothing is lost
			w.want(t, "a b")
		}
	})
}

func TestBadContinuationsHaveNoEffect(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		var w world
		runner := newRunner(t, config)
		res := mustRun(t, runner, script.Request{Source: `now.work('a'); await ask('secret-argument')`, Functions: w.functions(), Scope: "acme"})
		good := func() script.ResumeRequest {
			req := answering(res, w.functions())
			req.Scope = "acme"
			return req
		}
		refuse := func(runner *script.Runner, why string, change func(*script.ResumeRequest)) {
			t.Helper()
			req := good()
			change(&req)
			_, err := runner.Resume(t.Context(), req)
			wantCode(t, err, script.CodeContinuation, why)
		}
		for i := range res.Continuation {
			refuse(runner, "", func(r *script.ResumeRequest) { r.Continuation = r.Continuation[:i] })
			refuse(runner, "", func(r *script.ResumeRequest) {
				r.Continuation = r.Continuation[:i] + string(r.Continuation[i]^1) + r.Continuation[i+1:]
			})
		}
		refuse(runner, "changed or cut", func(r *script.ResumeRequest) { r.Continuation += "AAAA" })
		refuse(runner, "the limit is 33554432", func(r *script.ResumeRequest) { r.Continuation += strings.Repeat("A", 32<<20) })
		refuse(runner, "another scope", func(r *script.ResumeRequest) { r.Scope = "evil" })
		refuse(runner, "now.work, which is not offered", func(r *script.ResumeRequest) { delete(r.Functions, "now.work") })
		refuse(runner, "synchronous", func(r *script.ResumeRequest) { r.Functions["now.work"] = r.Functions["work"] })
		refuse(runner, `no open interruption "x"`, func(r *script.ResumeRequest) { r.Answers["x"] = true })
		refuse(runner, "no interruption is answered", func(r *script.ResumeRequest) { r.Answers = nil })
		refuse(runner, "the answer to", func(r *script.ResumeRequest) { r.Answers[res.Interruptions[0].ID] = func() {} })
		for why, change := range map[string]func(*script.ContinuationConfig){
			"another audience":     func(c *script.ContinuationConfig) { c.Audience = "other" },
			"key that is not":      func(c *script.ContinuationConfig) { c.Keys = [][]byte{key('x')} },
			"Continuations has no": func(c *script.ContinuationConfig) { *c = script.ContinuationConfig{} },
		} {
			foreign := config
			change(&foreign.Continuations)
			refuse(newRunner(t, foreign), why, func(*script.ResumeRequest) {})
		}
		if config.Continuations.Store != nil {
			refuse(newRunner(t, pausable(nil)), "none is configured", func(*script.ResumeRequest) {})
			refuse(newRunner(t, pausable(openSQLite(t, filepath.Join(t.TempDir(), "db")))), "does not have it", func(*script.ResumeRequest) {})
		}
		w.want(t, "a")

		rotated := config
		rotated.Continuations.Keys = [][]byte{key('n'), key('k')}
		mustResume(t, newRunner(t, rotated), good())
		w.want(t, "a secret-argument")
	})
}

func TestContinuationsExpire(t *testing.T) {
	eachKind(t, func(t *testing.T, config script.Config) {
		var w world
		req := script.Request{Source: `await ask('a')`, Functions: w.functions()}
		runner := newRunner(t, config)
		paused, err := runner.Inspect(t.Context(), mustRun(t, runner, req).Continuation, "")
		if err != nil || time.Until(paused.Expires).Round(time.Hour) != 7*24*time.Hour {
			t.Errorf("got %+v, %v", paused, err)
		}
		config.Continuations.TTL = time.Millisecond
		res := mustRun(t, newRunner(t, config), req)
		time.Sleep(5 * time.Millisecond)
		_, err = runner.Resume(t.Context(), answering(res, w.functions()))
		wantCode(t, err, script.CodeContinuation, "expired at")
		w.want(t, "")
	})
}

func TestLimitsOutlastThePause(t *testing.T) {
	runner := newRunner(t, pausable(nil))
	patiently(t, time.Second, func(timeout time.Duration) error {
		var w world
		res, err := runner.Run(t.Context(), script.Request{
			Source: `await ask('a'); await ping(); await ping()`, Functions: w.functions(), Limits: script.Limits{Calls: 2, Timeout: timeout},
		})
		if err != nil {
			return err
		}
		time.Sleep(timeout + 100*time.Millisecond)
		req := answering(res, w.functions())
		if _, err = runner.Resume(t.Context(), req); errors.Is(err, script.CodeTimeout) {
			return err
		}
		wantCode(t, err, script.CodeLimit, "limit of 2 calls")
		req.Limits.Calls = 3
		if _, err = runner.Resume(t.Context(), req); err != nil {
			return err
		}
		w.want(t, "a a") // without a store, a token can be presented twice
		return nil
	})
}

func TestBadContinuationConfig(t *testing.T) {
	for why, c := range map[string]script.ContinuationConfig{
		"key 2 has 5 bytes": {Keys: [][]byte{key('k'), []byte("short")}},
		"needs Keys":        {Store: openSQLite(t, filepath.Join(t.TempDir(), "db"))},
		"out of range":      {Keys: [][]byte{key('k')}, TTL: -1},
	} {
		if _, err := script.NewRunner(script.Config{Continuations: c}); !errors.Is(err, script.CodeInvalid) || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
}
