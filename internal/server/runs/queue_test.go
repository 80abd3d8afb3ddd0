package runs

import (
	"context"
	"net/http"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/script"
)

// A real queue takes over a thousand runs to fill, so this runner has none.
func TestFullQueue(t *testing.T) {
	runner, err := script.NewRunner(script.Config{MaxWorkers: 1, MaxQueue: -1})
	if err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	s := &Service{life: t.Context(), running: map[string]int{}, tenants: map[string]*workers{"": {runner: runner}}}
	var refused error
	hold := script.Func(func(context.Context, ...script.Value) (script.Value, error) {
		_, _, refused = s.start(t.Context(), route.Caller{Quotas: api.Quotas{Runs: 1}}, &api.NewRun{}, nil)
		return script.Value{}, nil
	})
	if _, err := runner.Run(t.Context(), script.Request{Source: `await hold()`, Functions: script.Functions{"hold": hold}}); err != nil {
		t.Fatal(err)
	}
	if told := route.Classify(refused); told.Status != http.StatusTooManyRequests || told.Code != api.RateLimited.Name {
		t.Errorf("got %v", refused)
	}
}
