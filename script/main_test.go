package script_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// newRunner uses the test binary as its worker, unless the race detector has
// made that slow.
func newRunner(t testing.TB, config script.Config) *script.Runner {
	t.Helper()
	if raceDetector && config.GuestPath == "" {
		config.GuestPath = testkit.Build(t, "cmd/paddock-guest")
	}
	runner, err := script.NewRunner(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = runner.Close() })
	return runner
}

type order struct {
	ID    string `json:"id"`
	Items []struct {
		SKU string `json:"sku"`
		Qty int    `json:"qty"`
	} `json:"items,omitempty"`
}

var errSecret = errors.New("dial 10.1.2.3: password hunter2 refused")

func sleep(ctx context.Context, ms int) error {
	select {
	case <-time.After(time.Duration(ms) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tools are the host functions of most tests.
func tools() script.Functions {
	return script.Functions{
		"tools.inc":   script.Func(func(_ context.Context, n int) (int, error) { return n + 1, nil }),
		"tools.echo":  script.Func(func(v script.Value) script.Value { return v }),
		"tools.viaGo": script.Func(func(v any) any { return v }),
		"tools.sum":   script.Func(func(first int, rest ...int) int { return first + len(rest) }),
		"tools.after": script.Func(func(ctx context.Context, ms int, v script.Value) (script.Value, error) { return v, sleep(ctx, ms) }),
		"tools.never": script.Func(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }),
		"tools.leak":  script.Func(func() error { return errSecret }),
		"tools.panic": script.Func(func() { panic(errSecret) }),
		"tools.refuse": script.Func(func(why string) error {
			return &js.Error{Name: "Refused", Message: why, Fields: map[string]any{"status": 403}}
		}),
		"tools.chan": script.Func(func() any { return map[string]any{"c": make(chan int)} }),
		"tools.big":  script.Func(func(n int) string { return strings.Repeat("x", n) }),
		"now.inc":    script.Func(func(n int) int { return n + 1 }).Sync(),
		"now.refuse": script.Func(func() error { return js.Errorf("not now") }).Sync(),

		"store.listOrders":   script.Func(func() []order { return []order{{ID: "a"}} }),
		"store.save":         script.Func(func(o order) string { return o.ID }),
		"store.admin.purge":  script.Func(func() string { return "purged" }),
		"store.odd name-1/2": script.Func(func() int { return 1 }),
		"ping":               script.Func(func() string { return "pong" }),
	}
}

func mustRun(t testing.TB, runner *script.Runner, req script.Request) *script.Result {
	t.Helper()
	res, err := runner.Run(context.Background(), req)
	if err != nil {
		t.Fatalf("%s: %v", req.Source, err)
	}
	return res
}

func wantValue(t testing.TB, res *script.Result, want string) {
	t.Helper()
	if res.Status != script.StatusCompleted || res.Value.String() != want {
		t.Fatalf("got %s %s %v, want the value %s", res.Status, res.Value, res.Error, want)
	}
}

func wantCode(t testing.TB, err error, code script.Code, text string) script.Error {
	t.Helper()
	e, ok := errors.AsType[*script.Error](err)
	if !ok || e.Code != code || !errors.Is(e, code) || !strings.Contains(e.Error(), text) {
		t.Fatalf("got %v, want the code %s and the text %q", err, code, text)
	}
	return *e
}

func workers() []int {
	pids := proctest.Children(os.Getpid())
	slices.Sort(pids)
	return pids
}

func kill(t testing.TB, pid int) {
	t.Helper()
	p, err := os.FindProcess(pid)
	if err == nil {
		err = errors.Join(p.Kill(), p.Release())
	}
	if err != nil {
		t.Error(err)
	}
}

// patiently is for a check that a stall of the machine can spoil. It tries with ever
// longer times, and fails if the check does at all of them, as it does for a real fault.
func patiently(t *testing.T, shortest time.Duration, check func(time.Duration) error) {
	t.Helper()
	var err error
	for _, d := range []time.Duration{shortest, 4 * shortest, 16 * shortest} {
		if err = check(d); err == nil {
			return
		}
		t.Logf("with %v: %v", d, err)
	}
	t.Error(err)
}

// gate is a host function that holds its callers until it is opened.
type gate struct {
	entered chan struct{}
	open    chan struct{}
}

func newGate() *gate { return &gate{make(chan struct{}, 10_000), make(chan struct{})} }

func (g *gate) functions() script.Functions {
	return script.Functions{"wait": script.Func(func(ctx context.Context) error {
		g.entered <- struct{}{}
		select {
		case <-g.open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})}
}

// start runs a program in the background.
func start(ctx context.Context, runner *script.Runner, req script.Request) <-chan *script.Result {
	done := make(chan *script.Result, 1)
	go func() {
		res, _ := runner.Run(ctx, req)
		done <- res
	}()
	return done
}
