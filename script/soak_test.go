package script_test

import (
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

var soakMix = []struct {
	weight int
	source string
	limits script.Limits
	code   script.Code
}{
	{4000, `return 1`, script.Limits{}, ""},
	{2000, `return (await Promise.all([tools.inc(1), store.listOrders()])).concat(now.inc(1), new Map([[1n, new Date()]]))`, script.Limits{}, ""},
	{1000, `console.log({ a: [1] }); await tools.panic()`, script.Limits{}, script.CodeException},
	{1000, `await Promise.race([tools.never(), store.save({ id: 1 })])`, script.Limits{}, script.CodeException},
	{800, `ping(); return 1`, script.Limits{}, script.CodeUnawaited},
	{800, `return { f() {} }`, script.Limits{}, script.CodeSerialization},
	{200, `const n: number = await tools.inc(1); return n`, script.Limits{}, ""},
	{100, `const = 1`, script.Limits{}, script.CodeSyntax},
	{50, `await cancel()`, script.Limits{}, script.CodeCanceled},
	{20, `await tools.big(1000)`, script.Limits{OutputBytes: 100}, script.CodeLimit},
	{10, `for (const a = [];;) a.push({})`, script.Limits{MemoryBytes: 1 << 20}, script.CodeMemory},
	{10, `(function f() { f() })()`, script.Limits{StackDepth: 500}, script.CodeLimit},
	{5, `for (;;);`, script.Limits{Compute: 5 * time.Millisecond}, script.CodeTimeout},
	{5, `new Array(2 ** 32 - 1).join('')`, script.Limits{Compute: 5 * time.Millisecond}, script.CodeTimeout},
}

func soak(t *testing.T, runner *script.Runner, runs int, seed uint64) {
	var wg sync.WaitGroup
	for lane := range uint64(4) {
		wg.Go(func() {
			random, functions := rand.New(rand.NewPCG(seed, lane)), tools()
			for range runs / 4 {
				i := 0
				for pick := random.IntN(10_000); pick >= soakMix[i].weight; i++ {
					pick -= soakMix[i].weight
				}
				ctx, cancel := context.WithCancel(t.Context())
				functions["cancel"] = script.Func(func(ctx context.Context) error { cancel(); return ctx.Err() })
				res, err := runner.Run(ctx, script.Request{Source: soakMix[i].source, Limits: soakMix[i].limits, Functions: functions})
				cancel()
				if want := soakMix[i].code; (err == nil) != (want == "") || err != nil && res.Error.Code != want {
					t.Errorf("%s: got %v, want the code %q", soakMix[i].source, err, want)
					return
				}
			}
		})
	}
	wg.Wait()
}

func descriptors(t *testing.T) int {
	fds, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(fds)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestSoakLeaksNothing(t *testing.T) {
	testkit.NeedLinux(t)
	runs := 100_000
	if testing.Short() || raceDetector {
		runs = 5000
	} else if !testkit.Thorough() {
		runs = 20_000
	}
	config := script.Config{MaxWorkers: 6, GuestPath: testkit.Build(t, "cmd/paddock-guest")}
	fds, goroutines := descriptors(t), runtime.NumGoroutine()
	runner := newRunner(t, config)
	soak(t, runner, 2000, 1)
	heap := liveHeap()
	soak(t, runner, runs, 2)
	if grown := liveHeap() - heap; grown > 1<<20 {
		t.Errorf("the host's heap grew by %d bytes", grown)
	}
	if err := runner.Close(); err != nil || len(workers()) > 0 || descriptors(t) > fds+2 { // the poller may be new
		t.Errorf("Close gave %v, and left the workers %v and %d descriptors of %d", err, workers(), descriptors(t), fds)
	}
	testkit.Eventually(t, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= goroutines })
}

// The soak retires workers too often to show a leak within one.
func TestOneWorkerDoesNotGrow(t *testing.T) {
	testkit.NeedLinux(t)
	runner, functions := newRunner(t, script.Config{MaxWorkers: 1}), tools()
	size := func(runs int) (pid, kib int) {
		for i := range runs {
			mix := soakMix[i%6]
			if res, err := runner.Run(t.Context(), script.Request{Source: mix.source, Functions: functions}); (err == nil) != (mix.code == "") || err != nil && res.Error.Code != mix.code {
				t.Fatal(err)
			}
		}
		pid = servedBy(t, runner, "", "")
		kib, _ = strconv.Atoi(proctest.Field(pid, "status", "RssAnon"))
		return pid, kib
	}
	pid, before := size(3000)
	if same, after := size(15_000); same != pid || before == 0 || after > before+2048 {
		t.Errorf("worker %d held %d KiB, and later worker %d held %d", pid, before, same, after)
	}
}
