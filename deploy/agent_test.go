//go:build linux

package deploy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

// Each back end has a state folder of its own, as on another machine.
func TestATaskTakesATurnOnEveryBackend(t *testing.T) {
	t.Parallel()
	all := places(t)
	model := modeltest.New(t, func(req modeltest.Request) modeltest.Reply {
		turn := req.Turn()
		if turn == len(all) {
			return modeltest.Say(req.Last().Results[3].Text)
		}
		name := all[turn].backend
		for _, result := range req.Last().Results {
			if result.IsError {
				t.Errorf("before %s: %s", name, result.Text)
			}
		}
		var reply modeltest.Reply
		for _, use := range []modeltest.Reply{
			modeltest.Use("apply_patch", map[string]string{"patch": "*** Begin Patch\n*** Add File: " + name + "\n+on " + name + "\n*** End Patch"}),
			modeltest.Use("exec_command", map[string]any{"cmd": "cat " + name + " >>log", "yield_time_ms": 30_000}),
			modeltest.Use("grep_files", map[string]string{"pattern": "on"}),
			modeltest.Use("read_file", map[string]string{"path": "log"}),
		} {
			reply.Calls = append(reply.Calls, use.Calls...)
		}
		return reply
	})
	var task struct {
		Status, Answer string
		Changes        []struct{ Path string }
	}
	for i, p := range append(all, all[0]) {
		var stderr strings.Builder
		cmd := p.command(t, append([]string{"agent", "--json", "--name", "traveller", "--max-turns", fmt.Sprint(i + 1),
			"--provider", modeltest.Anthropic, "--model", "m", "--base-url", model.BaseURL(modeltest.Anthropic), "Travel."}, p.image...)...)
		cmd.Env, cmd.Stderr = append(cmd.Env, "ANTHROPIC_API_KEY="+modeltest.Key), &stderr
		out, _ := cmd.Output()
		if err := json.Unmarshal(out, &task); err != nil || len(model.Requests()) != i+1 || (task.Status == "completed") != (i == len(all)) {
			t.Fatalf("on %s: %v\n%s%s", p.backend, err, out, &stderr)
		}
	}
	equal(t, "the log", strings.Join(strings.Fields(task.Answer), " "), "1 on local 2 on docker 3 on kubernetes 4 on e2b")
	equal(t, "the changes", fmt.Sprint(task.Changes), "[{docker} {e2b} {kubernetes} {local} {log}]")
}
