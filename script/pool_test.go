package script_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

func TestSlowWaitersDoNotStarveQuickRuns(t *testing.T) {
	runner, g := newRunner(t, script.Config{Limits: script.Limits{Timeout: 2 * time.Minute}}), newGate()
	var waiters []<-chan *script.Result
	for range 200 {
		waiters = append(waiters, start(t.Context(), runner, script.Request{Source: `await wait(); return 1`, Functions: g.functions()}))
	}
	for range 200 {
		<-g.entered
	}
	for range 100 {
		wantValue(t, mustRun(t, runner, script.Request{Source: `return await tools.inc(1)`, Functions: tools()}), "2")
	}
	close(g.open)
	for _, done := range waiters {
		wantValue(t, <-done, "1")
	}
}

func TestHostFunctionStartsARun(t *testing.T) {
	runner := newRunner(t, script.Config{MaxWorkers: 2, MaxComputing: 1})
	functions := script.Functions{}
	run := func(ctx context.Context, n int) (depth int, err error) {
		res, _ := runner.Run(ctx, script.Request{Source: `return input ? 1 + await nest(input - 1) : 0`, Input: n, Functions: functions})
		return depth, res.Decode(&depth)
	}
	functions["nest"] = script.Func(run)
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			if depth, err := run(t.Context(), 3); depth != 3 {
				t.Errorf("got %d, %v", depth, err)
			}
		})
	}
	wg.Wait()
	_, err := run(t.Context(), 9)
	if errors.Is(err, script.CodeLimit) {
		t.Error("the outer run's error matches an inner run's code")
	}
	for range 9 {
		outer := wantCode(t, err, script.CodeException, "")
		err = outer.Unwrap()
	}
	wantCode(t, err, script.CodeLimit, "nested deeper")
}

func TestFullQueueIsBusy(t *testing.T) {
	runner, g := newRunner(t, script.Config{MaxWorkers: 1, MaxQueue: 2}), newGate()
	holder := start(t.Context(), runner, script.Request{Source: `await wait(); return 1`, Functions: g.functions()})
	<-g.entered
	_, err := runner.Run(t.Context(), script.Request{Limits: script.Limits{Timeout: 200 * time.Millisecond}})
	wantCode(t, err, script.CodeBusy, "no worker became free")

	results := make(chan *script.Result, 5)
	for range 5 {
		go func() { results <- <-start(t.Context(), runner, script.Request{Source: `return 1`}) }()
	}
	for range 3 {
		wantCode(t, (<-results).Error, script.CodeBusy, "the queue is full")
	}
	close(g.open)
	for _, res := range []*script.Result{<-holder, <-results, <-results} {
		wantValue(t, res, "1")
	}
}

func TestComputingRunsAreBounded(t *testing.T) {
	runner, g := newRunner(t, script.Config{MaxComputing: 1, MaxQueue: -1}), newGate()
	ctx, cancel := context.WithCancel(t.Context())
	hog := start(ctx, runner, script.Request{Source: `wait(); for (;;);`, Functions: g.functions()})
	<-g.entered
	_, err := runner.Run(t.Context(), script.Request{})
	wantCode(t, err, script.CodeBusy, "")
	cancel()
	<-hog
	mustRun(t, runner, script.Request{})
}

// servedBy returns the only worker that exists during a run.
func servedBy(t *testing.T, runner *script.Runner, scope, then string) (pid int) {
	t.Helper()
	look := script.Func(func() {
		pids := workers()
		if pid = pids[0]; len(pids) != 1 {
			t.Errorf("there are %d workers", len(pids))
		}
	})
	res, _ := runner.Run(t.Context(), script.Request{Source: `await look(); ` + then, Scope: scope, Functions: script.Functions{"look": look}})
	if pid == 0 {
		t.Fatal(res.Error)
	}
	return pid
}

func TestWhenAWorkerIsReused(t *testing.T) {
	testkit.NeedLinux(t)
	runner := newRunner(t, script.Config{MaxWorkers: 1, MaxQueue: -1, Limits: script.Limits{Compute: 4 * time.Second}})
	last := servedBy(t, runner, "a", "")
	for _, c := range []struct {
		scope, then string
		same        bool // as the worker of the run before
	}{
		{"a", "throw 1", true}, {"a", "", true}, {"b", "", false}, {"a", "new ArrayBuffer(1e9)", false},
		{"a", "for (;;);", false}, {"a", "(function f() { f() })()", false}, {"a", "", false}, {"a", "", true},
	} {
		pid := servedBy(t, runner, c.scope, c.then)
		if (pid == last) != c.same {
			t.Errorf("%+v ran in process %d after %d", c, pid, last)
		}
		last = pid
	}
}

func TestProcessPerRun(t *testing.T) {
	testkit.NeedLinux(t)
	runner := newRunner(t, script.Config{ProcessPerRun: true, MaxWorkers: 1})
	var seen []int
	for range 5 {
		var ahead []int
		testkit.Eventually(t, "a new worker waits", func() bool {
			ahead = workers()
			return len(ahead) == 1 && !slices.Contains(seen, ahead[0])
		})
		if seen = append(seen, servedBy(t, runner, "", "")); seen[len(seen)-1] != ahead[0] {
			t.Errorf("the run used %v, and not the waiting %v", seen, ahead)
		}
	}
}

func TestManyScopesShareASmallPool(t *testing.T) {
	testkit.NeedLinux(t)
	runner := newRunner(t, script.Config{MaxWorkers: 3})
	count := script.Functions{"count": script.Func(func() int { return len(workers()) })}
	var wg sync.WaitGroup
	for i := range 60 {
		wg.Go(func() {
			res, err := runner.Run(t.Context(), script.Request{Source: `return await count() <= 3`, Scope: fmt.Sprint(i % 7), Functions: count})
			if res.Value.String() != "true" {
				t.Errorf("got %s, %v", res.Value, err)
			}
		})
	}
	wg.Wait()
}

func TestIdleWorkersExit(t *testing.T) {
	testkit.NeedLinux(t)
	runner := newRunner(t, script.Config{IdleTimeout: 20 * time.Millisecond})
	for range 2 {
		mustRun(t, runner, script.Request{})
		testkit.Eventually(t, "no worker is left", func() bool { return len(workers()) == 0 })
	}
}

func TestLargeRunGivesItsPagesBack(t *testing.T) {
	testkit.NeedLinux(t)
	runner := newRunner(t, script.Config{})
	pid := servedBy(t, runner, "", `new Uint8Array(50 << 20).fill(1); return 1`)
	if servedBy(t, runner, "", "") != pid {
		t.Fatal("the worker was not kept")
	}
	if kib, err := strconv.Atoi(proctest.Field(pid, "status", "RssAnon")); err != nil || kib > 20<<10 {
		t.Errorf("the worker holds %d KiB, %v", kib, err)
	}
}

func TestWorkerKilledFromOutside(t *testing.T) {
	testkit.NeedLinux(t)
	runner, functions := newRunner(t, script.Config{MaxWorkers: 1}), tools()
	functions["die"] = script.Func(func(ctx context.Context) { kill(t, workers()[0]); <-ctx.Done() })
	for _, source := range []string{`await die()`, `await Promise.all([die(), tools.never()])`, `die(); for (;;);`} {
		res, err := runner.Run(t.Context(), script.Request{Source: `await ping(); ` + source, Functions: functions})
		if wantCode(t, err, script.CodeWorker, "signal: killed"); res.Calls[0].Status != script.CallCompleted {
			t.Errorf("got the calls %v", res.Calls)
		}
	}
	for range 30 { // while it is idle
		kill(t, servedBy(t, runner, "", ""))
	}
}

func TestCloseEndsEverything(t *testing.T) {
	testkit.NeedLinux(t)
	runner, g := newRunner(t, script.Config{MaxWorkers: 2}), newGate()
	var runs []<-chan *script.Result
	for _, source := range []string{`await wait()`, `wait(); for (;;);`} {
		runs = append(runs, start(t.Context(), runner, script.Request{Source: source, Functions: g.functions()}))
		<-g.entered
	}
	runs = append(runs, start(t.Context(), runner, script.Request{Source: `for (;;);`}))
	if err := runner.Close(); err != nil || len(workers()) > 0 {
		t.Errorf("Close gave %v and left %v", err, workers())
	}
	for _, done := range append(runs, start(t.Context(), runner, script.Request{})) {
		wantCode(t, (<-done).Error, script.CodeCanceled, "closed")
	}
}

func TestGrownWorkerIsNotKeptAfterItsRunIsAbandoned(t *testing.T) {
	testkit.NeedLinux(t)
	runner := newRunner(t, script.Config{})
	_, err := runner.Run(t.Context(), script.Request{
		Source:    `(function f(n) { n ? f(n - 1) : big() })(9000)`,
		Functions: script.Functions{"big": script.Func(func() []byte { return make([]byte, 5<<20) }).Sync()},
	})
	wantCode(t, err, script.CodeLimit, "")
	testkit.Eventually(t, "no worker is left", func() bool { return len(workers()) == 0 })
}

// This is for the race detector: the worker's handshake is still being read.
func TestRunIsCanceledWhileItsWorkerStarts(t *testing.T) {
	for i := range 12 {
		runner := newRunner(t, script.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i+1)*time.Millisecond)
		_, err := runner.Run(ctx, script.Request{Source: `for (;;) {}`})
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		runner.Close()
	}
}
