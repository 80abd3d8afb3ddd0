package script_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/script"
)

// hostile programs, each with the codes that may stop it.
var hostile = []struct{ name, source, codes string }{
	{"endless loop", `for (;;);`, "timeout"},
	{"loop that catches", `for (;;) try { for (;;); } catch {} finally { continue }`, "timeout"},
	{"loop that promises swallow", `for (;;) new Promise(() => { for (;;); }).catch(() => {})`, "timeout"},
	{"endless microtasks", `for (;;) await null`, "timeout"},
	{"endless timers", `await new Promise(() => setInterval(() => {}))`, "timeout"},
	{"endless getter in the result", `return { get a() { for (;;); } }`, "timeout"},
	{"endless thenable", `return { then(r) { r(this) } }`, "timeout"},
	{"endless console", `for (;;) console.log('x'.repeat(1000))`, "timeout"},
	{"backtracking", `/^(a+)+$/.test('a'.repeat(60) + 'b')`, "timeout"},
	{"BigInt", `const n = 7n ** 300000n; for (;;) n.toString()`, "timeout"},
	{"sparse join", `new Array(2 ** 32 - 1).join('')`, "timeout"},
	{"sparse reverse", `Array.prototype.reverse.call({ length: 2 ** 53 - 1 })`, "timeout"},
	{"sparse sort", `new Array(2 ** 32 - 1).sort()`, "timeout"},
	{"sparse indexOf", `new Array(2 ** 32 - 1).indexOf(1)`, "timeout"},
	{"long search", `'a'.repeat(4e6).indexOf('a'.repeat(2e6) + 'b')`, "timeout"},
	{"host that never answers", `await tools.never()`, "timeout"},
	{"host that ignores its context", `await stuck()`, "timeout"},
	{"synchronous host that ignores its context", `stuckNow()`, "timeout"},
	{"parser stall", "let x: any = " + strings.Repeat("a?(b):c=>", 40) + "1", "timeout"},
	{"recursion", `(function f() { f() })()`, "limit"},
	{"recursion that catches", `(function f() { try { f() } finally { f() } })()`, "timeout"},
	{"recursion through proxies", `let p = {}; for (let i = 0; i < 3e4; i++) p = new Proxy(p, {}); p.x`, "limit timeout"},
	{"recursion through host calls", `(function f() { return now.inc({ get a() { return f() } }) })()`, "limit timeout"},
	{"recursion with wide frames", "function f() { f(" + strings.Repeat("0,", 60000) + ") } f()", "memory timeout"},
	{"nested brackets", strings.Repeat("[", 250_000), "limit memory timeout"},
	{"nested types", "let a: " + strings.Repeat("(", 250_000), "limit memory syntax timeout"},
	{"nested JSON", `JSON.parse('['.repeat(1e6))`, "exception"},
	{"nested data", `let a = []; for (let i = 0; i < 5e4; i++) a = [a]; JSON.stringify(a)`, "limit timeout"},
	{"nested pattern", `new RegExp('('.repeat(1e5))`, "exception"},
	{"objects", `for (const a = [];;) a.push({})`, "memory timeout"},
	{"buffers", `for (const a = [];;) try { a.push(new ArrayBuffer(1e6)) } catch {}`, "memory timeout"},
	{"strings", `for (let s = 'x';;) s = (s + s).toUpperCase()`, "memory timeout"},
	{"doubling JSON", `let a = [1]; for (let i = 0; i < 60; i++) a = [a, a]; JSON.stringify(a)`, "memory timeout"},
	{"doubling string as the result", `let s = 'x'.repeat(1000); for (let i = 0; i < 19; i++) s += s; return s`, "limit"},
	{"rejections", `for (;;) Promise.reject(1)`, "memory timeout"},
	{"timers", `for (;;) setTimeout(() => {}, 1e6)`, "limit timeout"},
	{"calls", `for (;;) tools.inc(1)`, "limit"},
	{"arguments that cannot cross", `for (;;) await tools.echo(ping).catch(() => {})`, "memory timeout"},
}

func TestLimitsHoldAgainstHostilePrograms(t *testing.T) {
	const limit, slack = 250 * time.Millisecond, 100 * time.Millisecond
	runner, functions := newRunner(t, script.Config{}), tools()
	functions["stuck"] = script.Func(func() { <-t.Context().Done() })
	functions["stuckNow"] = functions["stuck"].Sync()
	for _, p := range hostile {
		t.Run(p.name, func(t *testing.T) {
			// A busy machine can delay the attempts of one stall, so they are spread over
			// half a minute. A limit that does not hold delays all.
			var took time.Duration
			var err error
			for attempt := range 8 {
				time.Sleep(time.Duration(attempt) * time.Second)
				began := time.Now()
				var res *script.Result
				res, err = runner.Run(t.Context(), script.Request{Source: p.source, Functions: functions, Limits: script.Limits{Timeout: limit}})
				took = time.Since(began)
				wantValue(t, mustRun(t, runner, script.Request{Source: `return await tools.inc(1)`, Functions: functions}), "2")
				if err != nil && slices.Contains(strings.Fields(p.codes), string(res.Error.Code)) && took < limit+slack {
					return
				}
			}
			t.Errorf("got %v after %v, want one of: %s", err, took, p.codes)
		})
	}
}

func TestMemoryOutsideTheHeapIsBounded(t *testing.T) {
	runner := newRunner(t, script.Config{})
	for _, p := range hostile {
		if p.name == "recursion with wide frames" || p.name == "nested brackets" || p.name == "buffers" {
			_, err := runner.Run(t.Context(), script.Request{Source: p.source})
			if !errors.Is(err, script.CodeMemory) && !errors.Is(err, script.CodeLimit) {
				t.Errorf("%s: got %v", p.name, err)
			}
		}
	}
}

// TestSizeLimits tries each default just inside and just outside, then a lower
// limit on the request and on the runner.
func TestSizeLimits(t *testing.T) {
	runner := newRunner(t, script.Config{})
	for _, c := range []struct {
		name       string
		source     func(n int) string
		fits, over int
		lower      script.Limits
		code       script.Code
	}{
		{"source", func(n int) string { return strings.Repeat(" ", n) }, 256 << 10, 256<<10 + 1, script.Limits{SourceBytes: 100}, script.CodeLimit},
		{"result", format(`return 'x'.repeat(%d)`), 1<<20 - 4, 1<<20 - 3, script.Limits{ResultBytes: 100}, script.CodeLimit},
		{"arguments", format(`try { await tools.echo('x'.repeat(%d)) } catch {}`), 1<<20 - 6, 1<<20 - 5, script.Limits{ArgumentBytes: 100}, script.CodeLimit},
		{"result is larger", format(`try { await tools.big(%d) } catch {} return 1`), 4<<20 - 5, 4<<20 - 4, script.Limits{OutputBytes: 100}, script.CodeLimit},
		{"in all", format(`for (let i = 0; i < %d; i++) await tools.big(4e6)`), 67, 68, script.Limits{LedgerBytes: 1 << 20}, script.CodeLimit},
		{"calls", format(`for (let i = 0; i < %d; i++) try { await ping() } catch {}`), 1000, 1001, script.Limits{Calls: 5}, script.CodeLimit},
		{"memory", format(`void new ArrayBuffer(%d << 20)`), 63, 64, script.Limits{MemoryBytes: 1 << 20}, script.CodeMemory},
		{"stack", format(`(function f(n) { if (n) f(n - 1) })(%d)`), 9950, 10_000, script.Limits{StackDepth: 100}, script.CodeLimit},
	} {
		t.Run(c.name, func(t *testing.T) {
			mustRun(t, runner, script.Request{Source: c.source(c.fits), Functions: tools()})
			_, err := runner.Run(t.Context(), script.Request{Source: c.source(c.over), Functions: tools()})
			wantCode(t, err, c.code, c.name)
			_, err = runner.Run(t.Context(), script.Request{Source: c.source(c.fits), Functions: tools(), Limits: c.lower})
			wantCode(t, err, c.code, c.name)
			_, err = newRunner(t, script.Config{Limits: c.lower}).Run(t.Context(), script.Request{Source: c.source(c.fits), Functions: tools()})
			wantCode(t, err, c.code, c.name)
		})
	}
}

func format(pattern string) func(int) string {
	return func(n int) string { return fmt.Sprintf(pattern, n) }
}

func TestRequestCanRaiseTheHeap(t *testing.T) {
	runner := newRunner(t, script.Config{Limits: script.Limits{MemoryBytes: 1 << 20}})
	req := script.Request{Source: `return new ArrayBuffer(8 << 20).byteLength`, Limits: script.Limits{MemoryBytes: 16 << 20}}
	if peak := mustRun(t, runner, req).Stats.PeakMemoryBytes; peak < 8<<20 || peak > 9<<20 {
		t.Errorf("the peak is %d", peak)
	}
	req.Limits = script.Limits{}
	_, err := runner.Run(t.Context(), req)
	wantCode(t, err, script.CodeMemory, "1048576")
}

func TestConsoleIsCut(t *testing.T) {
	runner := newRunner(t, script.Config{})
	for _, source := range []string{
		`for (let i = 0; i < 1e5; i++) console.log('é'.repeat(99))`,
		`for (let i = 0; i < 1e5; i++) console.log()`,
		`let a = 'x'; for (let i = 0; i < 5; i++) a = Array(100).fill(a); console.log(a)`,
	} {
		res, size := mustRun(t, runner, script.Request{Source: source}), 0
		for _, entry := range res.Logs {
			size += len(entry.Text) + 1
		}
		if size < 64<<10 || size > 64<<10+100 || !strings.HasSuffix(res.Logs[len(res.Logs)-1].Text, "cut at the limit of 65536 bytes)") {
			t.Errorf("%s: %d bytes of logs", source, size)
		}
	}
}

func TestComputeLimitLeavesOutWaiting(t *testing.T) {
	patiently(t, 300*time.Millisecond, func(limit time.Duration) error {
		runner, wait := newRunner(t, script.Config{Limits: script.Limits{Compute: limit}}), limit+50*time.Millisecond
		waits := fmt.Sprintf(`await tools.after(%d); await new Promise(r => setTimeout(r, %[1]d))`, wait.Milliseconds())
		res, err := runner.Run(t.Context(), script.Request{Source: waits, Functions: tools()})
		if err != nil {
			return err
		}
		if res.Stats.Duration < 2*wait {
			t.Errorf("the run took %v", res.Stats.Duration)
		}
		for _, source := range []string{
			`console.log('kept'); for (;;) { for (let i = 0; i < 1e6; i++); await ping() }`,
			`console.log('kept'); new Array(2 ** 32 - 1).join('')`,
		} {
			res, err := runner.Run(t.Context(), script.Request{Source: source, Functions: tools()})
			wantCode(t, err, script.CodeTimeout, "computed for longer than the limit of "+limit.String())
			if !errors.Is(err, context.DeadlineExceeded) || len(res.Logs) != 1 {
				return fmt.Errorf("got %w with the logs %v", err, res.Logs)
			}
		}
		return nil
	})
}

func TestTimeoutSaysWhere(t *testing.T) {
	runner := newRunner(t, script.Config{Limits: script.Limits{Compute: 50 * time.Millisecond}})
	var line int
	for try := 0; try < 8 && line == 0; try++ { // a stalled worker is killed before it can say
		time.Sleep(time.Duration(try) * time.Second)
		_, err := runner.Run(t.Context(), script.Request{Source: "await 1\nconst spin = async () => {\n  for (let i = 0; i >= 0; i++) i--\n}\nawait spin()"})
		line = wantCode(t, err, script.CodeTimeout, "").Line
	}
	if line != 3 {
		t.Errorf("got line %d, want 3", line)
	}
}

func TestCallersContextEndsTheRun(t *testing.T) {
	runner, why := newRunner(t, script.Config{}), errors.New("the user left")
	for _, source := range []string{`for (;;);`, `await tools.never().catch(() => {})`, `await Promise.all([tools.never(), tools.never()])`} {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(50*time.Millisecond, func() { cancel(why) })
		_, err := runner.Run(ctx, script.Request{Source: source, Functions: tools()})
		if wantCode(t, err, script.CodeCanceled, ""); !errors.Is(err, context.Canceled) || !errors.Is(err, why) {
			t.Errorf("%v does not match its causes", err)
		}
		_, err = runner.Run(ctx, script.Request{Source: `return 1`})
		wantCode(t, err, script.CodeCanceled, "")

		ctx, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err = runner.Run(ctx, script.Request{Source: source, Functions: tools()})
		stop()
		wantCode(t, err, script.CodeTimeout, "caller's deadline")
	}
}
