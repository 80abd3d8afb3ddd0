package script_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

func TestCallsRunConcurrentlyUpToTheLimit(t *testing.T) {
	var running, most atomic.Int64
	var full sync.WaitGroup
	full.Add(32)
	res := mustRun(t, newRunner(t, script.Config{}), script.Request{
		Source: `return (await Promise.all(Array.from({length: 100}, (_, i) => work(i)))).reduce((a, b) => a + b)`,
		Functions: script.Functions{"work": script.Func(func(i int) int {
			n := running.Add(1)
			defer running.Add(-1)
			for old := most.Load(); n > old && !most.CompareAndSwap(old, n); old = most.Load() {
			}
			if i < 32 { // none returns until 32 are in flight
				full.Done()
				full.Wait()
				time.Sleep(10 * time.Millisecond)
			}
			return i
		})},
	})
	wantValue(t, res, "4950")
	if most.Load() != 32 {
		t.Errorf("%d calls were in flight at once, want 32", most.Load())
	}
}

func TestCallStartsWhileTheProgramComputes(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := newRunner(t, script.Config{}).Run(ctx, script.Request{
		Source: `stop(); for (;;);`, Functions: script.Functions{"stop": script.Func(func() { cancel() })},
	})
	wantCode(t, err, script.CodeCanceled, "")
}

func TestContextOfACall(t *testing.T) {
	type key struct{}
	var seen context.Context
	res, err := newRunner(t, script.Config{}).Run(context.WithValue(t.Context(), key{}, "caller's"), script.Request{
		Source: `await a.look(); return await a.look()`, Scope: "acme",
		Functions: script.Functions{"a.look": script.Func(func(ctx context.Context) error { seen = ctx; return ctx.Err() })},
	})
	if err != nil {
		t.Fatal(err)
	}
	info, ok := script.CallFrom(seen)
	if !ok || info.RunID != res.RunID || len(info.RunID) != 32 || info.ID != 2 || info.Function != "a.look" || info.Scope != "acme" {
		t.Errorf("CallFrom gave %+v, %v", info, ok)
	}
	if _, bounded := seen.Deadline(); seen.Err() == nil || !bounded || seen.Value(key{}) != "caller's" {
		t.Error("the context must come from the caller's, have a deadline, and end with the run")
	}
	if _, ok := script.CallFrom(t.Context()); ok {
		t.Error("CallFrom found a call outside one")
	}
}

type quotaError struct{ left int }

func (quotaError) Error() string { return "over quota" }

func TestHostErrorsReachTheHostWhole(t *testing.T) {
	runner, functions := newRunner(t, script.Config{}), tools()
	functions["quota"] = script.Func(func() error { return fmt.Errorf("billing: %w", js.Errorf("wait: %w", quotaError{3})) })
	functions["exit"] = script.Func(func() { runtime.Goexit() })
	run := func(source string) (*script.Result, error) {
		return runner.Run(t.Context(), script.Request{Source: source, Functions: functions})
	}
	for _, name := range []string{"tools.leak", "tools.panic"} {
		res, err := run("await " + name + "()")
		wantCode(t, err, script.CodeException, "HostError: "+name+" failed")
		printed, _ := json.Marshal(res)
		if !errors.Is(err, errSecret) || !errors.Is(res.Calls[0].Err, errSecret) || strings.Contains(err.Error()+string(printed), "hunter2") {
			t.Errorf("the cause must be reachable and not printed: %v %s", err, printed)
		}
	}
	_, err := run(`await quota()`)
	if q, _ := errors.AsType[quotaError](err); q.left != 3 || wantCode(t, err, script.CodeException, "").Message != "wait: over quota" {
		t.Errorf("got %v", err)
	}
	if _, err = run(`await tools.leak().catch(e => { throw new Error(e.message) })`); errors.Is(err, errSecret) {
		t.Error("an error of the program's own has the host's as its cause")
	}
	res, _ := run(`const all = await Promise.allSettled([exit(), exit()]); return [all[1].status, await exit().catch(e => e.name), await ping()]`)
	wantValue(t, res, `["rejected","HostError","pong"]`)
}

func TestFailedRunKeepsLogsAndCalls(t *testing.T) {
	res, err := newRunner(t, script.Config{}).Run(t.Context(), script.Request{
		Functions: tools(),
		Source: `console.warn('first'); await tools.inc(1); await tools.refuse('no').catch(() => {})
			await Promise.race([tools.never(), tools.after(5, 0)]); ping(); throw new Error('end')`,
	})
	if wantCode(t, err, script.CodeException, "end") != *res.Error || res.Decode(new(any)) == nil {
		t.Error("the result must carry the error, and no value")
	}
	var printed struct {
		Status, Error, Logs any
		Calls               []map[string]any
	}
	data, _ := json.Marshal(res)
	if err := json.Unmarshal(data, &printed); err != nil {
		t.Fatal(err)
	}
	for _, c := range printed.Calls {
		delete(c, "durationMs")
	}
	got, _ := json.Marshal(printed)
	want := `{"Status":"failed","Error":{"code":"exception","column":83,"line":2,"message":"end","name":"Error","stack":"    at \u003cscript\u003e:2:83"},` +
		`"Logs":[{"level":"warn","text":"first"}],"Calls":[` +
		`{"arguments":[1],"function":"tools.inc","id":1,"status":"completed","value":2},` +
		`{"arguments":["no"],"error":{"message":"no","name":"Refused"},"function":"tools.refuse","id":2,"status":"failed"},` +
		`{"arguments":[],"function":"tools.never","id":3,"status":"canceled"},` +
		`{"arguments":[5,0],"function":"tools.after","id":4,"status":"completed","value":0},` +
		`{"arguments":[],"function":"ping","id":5,"status":"skipped"}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestGoValuesStayExact(t *testing.T) {
	type record struct {
		When   time.Time `json:"when"`
		Data   []byte    `json:"data"`
		Big    *big.Int  `json:"big"`
		Min    int64     `json:"min"`
		Max    uint64    `json:"max"`
		Small  int64     `json:"small"`
		Hidden string    `json:"-"`
	}
	when := time.Date(2026, 3, 5, 12, 0, 0, 123456789, time.FixedZone("", 5*3600+1800))
	sent := record{when, []byte{0, 255}, new(big.Int).Lsh(big.NewInt(-3), 200), math.MinInt64, math.MaxUint64, 7, "secret"}
	res := mustRun(t, newRunner(t, script.Config{}), script.Request{
		Input: sent, Functions: tools(),
		Source: `const same = await tools.echo(input), moved = await tools.echo(input.when); moved.setTime(0)
			return { same, moved, kinds: Object.values(input).map(v => v.constructor.name) }`,
	})
	var got struct {
		Same  record
		Moved time.Time
		Kinds []string
	}
	if err := res.Decode(&got); err != nil {
		t.Fatal(err)
	}
	if got.Same.When.Format(time.RFC3339Nano) != when.Format(time.RFC3339Nano) || got.Moved.UnixNano() != 0 {
		t.Errorf("got the times %v and %v", got.Same.When, got.Moved)
	}
	got.Same.When, sent.Hidden = when, ""
	if !reflect.DeepEqual(got.Same, sent) || fmt.Sprint(got.Kinds) != "[Date Uint8Array BigInt BigInt BigInt Number]" {
		t.Errorf("got %+v", got)
	}
	wantCode(t, res.Decode(new(struct{ Kinds []int })), script.CodeSerialization, ".kinds[0]")
}

func TestLanguageSettlesWhatIsAmbiguous(t *testing.T) {
	runner := newRunner(t, script.Config{})
	const source = `const f = Object.assign(x => 'call', {valueOf: () => 0}), T = 1; return f<T>(0)`
	wantValue(t, mustRun(t, runner, script.Request{Source: source}), `"call"`)
	wantValue(t, mustRun(t, runner, script.Request{Source: source, Language: script.LanguageJavaScript}), `true`)
	_, err := runner.Run(t.Context(), script.Request{Source: `let a: number`, Language: script.LanguageJavaScript})
	wantCode(t, err, script.CodeSyntax, "column 6")
}

func TestRandomnessDiffersBetweenRuns(t *testing.T) {
	runner, seen := newRunner(t, script.Config{}), map[float64]bool{}
	for range 50 {
		var f float64
		if err := mustRun(t, runner, script.Request{Source: `return Math.random()`}).Decode(&f); err != nil || f < 0 || f >= 1 || seen[f] {
			t.Fatal(f, err)
		}
		seen[f] = true
	}
}

func TestEveryGlobalIsReservedOrYields(t *testing.T) {
	runner := newRunner(t, script.Config{})
	var globals map[string]bool
	source := `return Object.fromEntries(Object.entries(Object.getOwnPropertyDescriptors(globalThis)).map(([name, d]) => [name, 'get' in d]))`
	if err := mustRun(t, runner, script.Request{Source: source}).Decode(&globals); err != nil || len(globals) < 70 {
		t.Fatal(globals, err)
	}
	for name, lazy := range globals {
		res, err := runner.Run(t.Context(), script.Request{Source: "return await " + name + ".f()", Functions: script.Functions{name + ".f": script.Func(func() int { return 1 })}})
		if lazy {
			wantValue(t, res, "1")
		} else {
			wantCode(t, err, script.CodeInvalid, name+" belongs to JavaScript")
		}
	}
}

func TestFunctionCanHaveMembers(t *testing.T) {
	say := func(s string) script.Function { return script.Func(func() string { return s }) }
	wantValue(t, mustRun(t, newRunner(t, script.Config{}), script.Request{
		Source:    `return await Promise.all([a.b(), a.b.name(), a.b.c.d(), a.toString(), a.__proto__(), a.b.c.d.name])`,
		Functions: script.Functions{"a.b": say("1"), "a.b.name": say("2"), "a.b.c.d": say("3"), "a.toString": say("4"), "a.__proto__": say("5")},
	}), `["1","2","3","4","5","a.b.c.d"]`)
}

func TestBadRequests(t *testing.T) {
	runner, ok := newRunner(t, script.Config{}), script.Func(func() {})
	for _, c := range []struct {
		req  script.Request
		code script.Code
		text string
	}{
		{script.Request{Functions: script.Functions{"a": {}}}, script.CodeInvalid, "script.Func"},
		{script.Request{Functions: script.Functions{"a": script.Func(3)}}, script.CodeInvalid, "not int"},
		{script.Request{Functions: script.Functions{"a": script.Func(nil)}}, script.CodeInvalid, "a function is needed"},
		{script.Request{Functions: script.Functions{"a": script.Func(func() (a, b int) { return })}}, script.CodeInvalid, "at most a value"},
		{script.Request{Functions: script.Functions{"a..b": ok}}, script.CodeInvalid, "empty"},
		{script.Request{Functions: script.Functions{strings.Repeat("a", 257): ok}}, script.CodeInvalid, "256 bytes"},
		{script.Request{Limits: script.Limits{Calls: -1}}, script.CodeInvalid, "limit Calls is -1"},
		{script.Request{Limits: script.Limits{StackDepth: 1 << 20}}, script.CodeInvalid, "limit StackDepth"},
		{script.Request{Scope: strings.Repeat("s", 1025)}, script.CodeInvalid, "scope"},
		{script.Request{Language: 9}, script.CodeInvalid, "Language"},
		{script.Request{Source: "1\n'é\xff'"}, script.CodeSyntax, "not valid UTF-8 (line 2, column 3)"},
		{script.Request{Input: map[string]any{"f": func() {}}}, script.CodeSerialization, ".f"},
		{script.Request{Input: js.RegExp{Source: "("}}, script.CodeSerialization, "the input"},
	} {
		res, err := runner.Run(t.Context(), c.req)
		if wantCode(t, err, c.code, c.text); res.Status != script.StatusFailed {
			t.Errorf("got the status %s", res.Status)
		}
	}
	for text, config := range map[string]script.Config{
		"GuestPath": {GuestPath: "/no/such/guest"}, "MaxWorkers": {MaxWorkers: -1}, "limit Timeout": {Limits: script.Limits{Timeout: -1}},
	} {
		_, err := script.NewRunner(config)
		wantCode(t, err, script.CodeInvalid, text)
	}
}

func TestMissingReturnIsNotAZero(t *testing.T) {
	res := mustRun(t, newRunner(t, script.Config{}), script.Request{Source: `const n = 1`})
	wantCode(t, res.Decode(new(int)), script.CodeSerialization, "a return is missing")
	if err := errors.Join(res.Decode(new(*int)), res.Decode(new(any)), res.Decode(new(script.Value))); err != nil {
		t.Error(err)
	}
}

func TestArgumentsForwardedAsJSON(t *testing.T) {
	forward := script.Func(func(v map[string]any) (string, error) { data, err := json.Marshal(v); return string(data), err })
	wantValue(t, mustRun(t, newRunner(t, script.Config{}), script.Request{
		Source: `return await forward({ a: undefined, b: [, 1] })`, Functions: script.Functions{"forward": forward},
	}), `"{\"a\":null,\"b\":[null,1]}"`)
}

func TestSmallArgumentsCannotCostMuch(t *testing.T) {
	_, err := newRunner(t, script.Config{}).Run(t.Context(), script.Request{Source: `await tools.viaGo(new Array(9e5))`, Functions: tools()})
	wantCode(t, err, script.CodeException, "TypeError: tools.viaGo: argument 1")
}
