package mcpserver

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

// unattended returns a model with a parked run, whose user sees forms and answers none.
func unattended(t *testing.T) (m model, id string, shown <-chan struct{}) {
	t.Setenv("PADDOCK_HOME", t.TempDir())
	runner, err := script.NewRunner(script.Config{Continuations: script.ContinuationConfig{Keys: [][]byte{make([]byte, 32)}}})
	check(t, err)
	t.Cleanup(func() { runner.Close() })
	box := toolbox.Open(toolbox.Config{Runner: runner, Warn: t.Logf})
	t.Cleanup(box.Close)
	res, err := runner.Run(t.Context(), script.Request{Source: `await pay()`, Functions: script.Functions{
		"pay": script.Func(func(context.Context, ...script.Value) (script.Value, error) {
			return script.Value{}, script.Interrupt(nil)
		}),
	}})
	check(t, err)
	near, far := mcp.NewInMemoryTransports()
	_, err = New(t.Context(), oneRun{AtHome(runner, box, t.Logf), res}, box, t.Logf).mcp.Connect(t.Context(), far, nil)
	check(t, err)
	forms := make(chan struct{}, 2*maxCalls)
	return connect(t, near, &mcp.ClientOptions{ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		forms <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}}), res.RunID, forms
}

// oneRun spares each of many calls a load from the disk.
type oneRun struct {
	Runs
	paused *script.Result
}

func (r oneRun) Load(context.Context, string) (*Run, error) {
	return &Run{ID: r.paused.RunID, Open: r.paused.Interruptions}, nil
}

func TestCallsInProgressAreBounded(t *testing.T) {
	m, id, shown := unattended(t)
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	for range maxCalls {
		calls.Go(func() { _, _ = m.CallTool(ctx, &mcp.CallToolParams{Name: "pick_up", Arguments: object{"id": id}}) })
		<-shown
	}
	want(t, m.search(""), "error: ", "calls are in progress")
	cancel()
	calls.Wait()
	testkit.Eventually(t, "there is room again", func() bool { return !strings.Contains(m.search(""), "in progress") })
}

func TestUnansweredFormLeavesTheRunParked(t *testing.T) {
	defer func(usual time.Duration) { formPatience = usual }(formPatience)
	formPatience = 50 * time.Millisecond
	m, id, _ := unattended(t)
	want(t, m.pickUp(id), "is parked")
}
