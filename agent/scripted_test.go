package agent_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// modelFunc is a model that refuses a conversation which breaks the contract of Request.
type modelFunc func(ctx context.Context, req agent.Request) (agent.Response, error)

func (f modelFunc) Respond(ctx context.Context, req agent.Request) (agent.Response, error) {
	if len(req.Messages)%2 == 0 {
		return agent.Response{}, fmt.Errorf("the conversation has %d messages", len(req.Messages))
	}
	var open []agent.ToolCall
	seen := map[string]bool{}
	for i, m := range req.Messages {
		answered := slices.EqualFunc(open, m.Results, func(c agent.ToolCall, r agent.ToolResult) bool { return c.ID == r.CallID })
		if (m.Role == agent.RoleUser) != (i%2 == 0) || !answered {
			return agent.Response{}, fmt.Errorf("message %d is out of order: %+v", i, m)
		}
		for _, call := range m.Calls {
			if seen[call.ID] || call.ID == "" {
				return agent.Response{}, fmt.Errorf("the id %q is not unique", call.ID)
			}
			seen[call.ID] = true
		}
		open = m.Calls
	}
	return f(ctx, req)
}

// plays makes each list of calls in its turn, and then answers with all their results, a line each.
func plays(turns ...[]agent.ToolCall) modelFunc {
	return func(_ context.Context, req agent.Request) (agent.Response, error) {
		if turn := len(req.Messages) / 2; turn < len(turns) {
			return agent.Response{Message: agent.Message{Calls: turns[turn]}}, nil
		}
		var lines []string
		for _, m := range req.Messages {
			for _, result := range m.Results {
				lines = append(lines, strings.Join(strings.Fields(result.Output.Text), " "))
			}
		}
		return agent.Response{Message: agent.Message{Text: strings.Join(lines, "\n")}}, nil
	}
}

// turn is a reply's calls, from pairs of a name and its arguments.
func turn(pairs ...string) (calls []agent.ToolCall) {
	for pair := range slices.Chunk(pairs, 2) {
		calls = append(calls, agent.ToolCall{ID: "same", Name: pair[0], Arguments: pair[1]})
	}
	return calls
}

func field(name, text string) string {
	data, _ := json.Marshal(map[string]string{name: text})
	return string(data)
}

func shTurn(script string) []agent.ToolCall    { return turn("sh", field("script", script)) }
func programTurn(code string) []agent.ToolCall { return turn("execute", field("code", code)) }

// bareShell has the tool sh, whose output is only that of its script.
func bareShell() agent.Capability {
	sh := agent.Func("sh", "Runs a script.", func(ctx context.Context, sb *sandbox.Sandbox, in struct {
		Script string `json:"script"`
	}) (agent.Output, error) {
		res, err := sb.Run(ctx, sandbox.Shell(in.Script))
		if err != nil {
			return agent.Output{}, err
		}
		return agent.Output{Text: string(res.Stdout) + string(res.Stderr)}, nil
	})
	sh.Idempotent = true
	return agent.Capability{Name: "sh", Tools: []agent.Tool{sh}}
}

// outside is a file that stands for the world beyond the sandbox.
type outside string

func newOutside(t *testing.T) outside { return outside(filepath.Join(t.TempDir(), "world")) }

func (o outside) add(word string) error {
	f, err := os.OpenFile(string(o), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(word + "\n")
	return err
}

func (o outside) words() []string {
	data, _ := os.ReadFile(string(o))
	return strings.Fields(string(data))
}

func (o outside) String() string { return strings.Join(o.words(), " ") }

type payment struct {
	To string `json:"to"`
}

// payments has the tool pay, which is not idempotent.
func (o outside) payments() agent.Capability {
	return agent.Capability{Name: "payments", Tools: []agent.Tool{
		agent.Func("pay", "Pays.", func(_ context.Context, _ *sandbox.Sandbox, in payment) (agent.Output, error) {
			return agent.Output{Text: "paid " + in.To}, o.add(in.To)
		}),
	}}
}

func newTask(t *testing.T, model agent.Model, capabilities ...agent.Capability) agent.Task {
	t.Helper()
	store, err := snapshot.Open(snapshot.Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	config := sandbox.Config{Name: "task-" + rand.Text()[:8], Snapshots: sandbox.SnapshotConfig{Store: store}}
	backend := localtest.Backend(t)
	t.Cleanup(func() {
		_ = sandbox.Remove(context.Background(), backend, config.Name, sandbox.RemoveOptions{Store: store})
	})
	return agent.Task{Prompt: "Work.", Model: model, Capabilities: append([]agent.Capability{bareShell()}, capabilities...), Sandbox: config}
}

func runTo(t *testing.T, task agent.Task, want agent.Status) *agent.Result {
	t.Helper()
	res, err := agent.Run(t.Context(), localtest.Backend(t), task)
	if err != nil || res.Status != want {
		t.Fatalf("got %+v, %v; want a task that is %s", res, err, want)
	}
	return res
}

func wantAnswer(t *testing.T, task agent.Task, want string) *agent.Result {
	t.Helper()
	res := runTo(t, task, agent.StatusCompleted)
	if res.Answer != want {
		t.Fatalf("the answer is\n%s\nwant\n%s", res.Answer, want)
	}
	return res
}

func removeSandbox(t *testing.T, task agent.Task) {
	t.Helper()
	if err := sandbox.Remove(t.Context(), localtest.Backend(t), task.Sandbox.Name, sandbox.RemoveOptions{Store: task.Sandbox.Snapshots.Store}); err != nil {
		t.Fatal(err)
	}
}

func changedPaths(res *agent.Result) string {
	var paths []string
	for _, change := range res.Changes {
		paths = append(paths, change.Path)
	}
	return strings.Join(paths, " ")
}
