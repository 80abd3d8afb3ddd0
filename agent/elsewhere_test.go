package agent_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// meanwhile has the tool wait, whose first call does something and then writes a file.
func meanwhile(do func()) agent.Capability {
	var begun bool
	wait := agent.Func("wait", "", func(ctx context.Context, sb *sandbox.Sandbox, _ struct{}) (agent.Output, error) {
		if begun {
			return agent.Output{}, sb.WriteFile(ctx, "f", []byte("second"))
		}
		begun = true
		do()
		return agent.Output{}, sb.WriteFile(ctx, "f", []byte("first"))
	})
	wait.Idempotent = true
	return agent.Capability{Name: "wait", Tools: []agent.Tool{wait}}
}

func TestARunOnAnotherMachineStopsThisOne(t *testing.T) {
	config := localtest.Config(t)
	config.Dir = t.TempDir()
	other, err := local.New(config)
	if err != nil {
		t.Fatal(err)
	}
	var task agent.Task
	t.Cleanup(func() {
		_ = sandbox.Remove(context.Background(), other, task.Sandbox.Name, sandbox.RemoveOptions{})
		_ = other.Close()
	})
	task = newTask(t, plays(turn("wait", ""), shTurn("cat f")), meanwhile(func() {
		if res, err := agent.Run(t.Context(), other, task); err != nil || res.Answer != "(no output)\nsecond" {
			t.Errorf("got %+v, %v", res, err)
		}
	}))
	if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !errors.Is(err, agent.ErrConflict) {
		t.Errorf("got %v", err)
	}
	task.Prompt, task.Model = "More.", plays(nil, nil, nil, shTurn("cat f"))
	wantAnswer(t, task, "(no output)\nsecond\nsecond")
}

func TestARemovedTaskLeavesNothing(t *testing.T) {
	var task agent.Task
	task = newTask(t, plays(turn("wait", "")), meanwhile(func() {
		if err := agent.Remove(t.Context(), task.Sandbox.Snapshots.Store, task.Sandbox.Name); err != nil {
			t.Error(err)
		}
	}))
	if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !errors.Is(err, agent.ErrConflict) {
		t.Errorf("got %v", err)
	}
	if err := agent.Remove(t.Context(), task.Sandbox.Snapshots.Store, task.Sandbox.Name); !errors.Is(err, agent.ErrNotFound) {
		t.Errorf("a second removal gave %v", err)
	}
}

func TestABrokenStoreEndsTheRun(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "private-store")
	task := newTask(t, plays(turn("wait", ""), shTurn("cat f")), meanwhile(func() {
		if err := os.Rename(dir, dir+".away"); err != nil || os.WriteFile(dir, nil, 0o600) != nil {
			t.Error("cannot break the store:", err)
		}
	}))
	task.Sandbox.Snapshots.Store, _ = snapshot.Open(snapshot.Config{Dir: dir})
	if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !strings.Contains(fmt.Sprint(err), "private-store") {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, task, "(no output)\nsecond")
	removeSandbox(t, task)
}
