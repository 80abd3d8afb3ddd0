package agent_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// tool is an application's, and is not idempotent.
func (o outside) tool(name string) codemode.Tool {
	return codemode.Func(name, "Pays someone, at once and for good.", func(_ context.Context, in payment) (string, error) { return "paid " + in.To, o.add(in.To) })
}

func codeMode(t *testing.T, tools ...codemode.Tool) agent.Capability {
	return agent.CodeMode(agent.CodeModeConfig{Tools: tools, GuestPath: localtest.Config(t).GuestPath})
}

// waitsFor runs a task that must park on one call, and returns that call's id.
func waitsFor(t *testing.T, task agent.Task, call string) string {
	t.Helper()
	open := runTo(t, task, agent.StatusInterrupted).Interruptions
	if len(open) != 1 || open[0].Function+open[0].Arguments.String() != call {
		t.Fatalf("it waits for %+v, want %s", open, call)
	}
	return open[0].ID
}

func TestACallWaitsForApproval(t *testing.T) {
	world := newOutside(t)
	task := newTask(t, plays(turn("sh", field("script", "echo 1 | tee f"), "pay", `{"to":"x","to":"a"}`, "pay", `{"to":"b"}`), shTurn("cat f")), world.payments())
	task.Ask = []string{"pa?"}
	first := waitsFor(t, task, `pay[{"to":"a"}]`)
	removeSandbox(t, task)

	task.Ask = nil // it has the rule for good
	if again := waitsFor(t, task, `pay[{"to":"a"}]`); again != first {
		t.Errorf("the id was %s and is %s", first, again)
	}
	task.Answers = map[string]any{first: "yes"}
	if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !errors.Is(err, agent.ErrInvalid) || world.String() != "" {
		t.Fatalf("got %v, and paid %q", err, world)
	}
	task.Answers[first] = true
	second := waitsFor(t, task, `pay[{"to":"b"}]`)
	waitsFor(t, task, `pay[{"to":"b"}]`) // an answer is for one call
	task.Answers[second] = map[string]any{"approved": false, "reason": "too much"}
	if wantAnswer(t, task, "1\npaid a\nThe call to pay was denied: too much\n1"); world.String() != "a" {
		t.Errorf("paid %q", world)
	}
}

func TestAProgramPausesAndRepeatsNoCall(t *testing.T) {
	world := newOutside(t)
	task := newTask(t, plays(programTurn(`
		console.log("before")
		await bank.tip({to: "a"})
		await sandbox.sh({script: "echo 1 >>f"})
		await bank.pay({to: "b"})
		const denied = await bank.pay({to: "c"}).catch(e => e.name)
		return denied + await sandbox.sh({script: "cat f"})`)), codeMode(t, world.tool("bank.pay"), world.tool("bank.tip")))
	task.Ask = []string{"bank.pay"}
	task.Answers = map[string]any{waitsFor(t, task, `bank.pay[{"to":"b"}]`): true}
	removeSandbox(t, task)

	// Without the program's own tools nothing is used up.
	otherBank := agent.CodeMode(agent.CodeModeConfig{Tools: []codemode.Tool{world.tool("bank.pay"), world.tool("bank.tip")}, Identity: "another"})
	for _, capabilities := range [][]agent.Capability{{bareShell()}, {bareShell(), codeMode(t)}, {bareShell(), otherBank}} {
		lacking := task
		lacking.Capabilities = capabilities
		if res, err := agent.Run(t.Context(), localtest.Backend(t), lacking); err == nil || res.Status != agent.StatusInterrupted {
			t.Fatalf("got %+v, %v", res, err)
		}
	}
	task.Answers[waitsFor(t, task, `bank.pay[{"to":"c"}]`)] = false
	if wantAnswer(t, task, "DeniedError1 Logs: before"); world.String() != "a b" {
		t.Errorf("paid %q", world)
	}
}

func TestNoSpellingGetsPastARule(t *testing.T) {
	for _, c := range []struct {
		rule string
		turn []agent.ToolCall
	}{
		{"pay", programTurn(`await sandbox.pay({to: "a"})`)},
		{"sandbox.pay", turn("pay", `{"to":"a"}`)},
		{"sandbox.*", programTurn(`await sandbox.pay({to: "a"})`)},
		{"my-bank.pay-out", programTurn(`await my_bank.pay_out({to: "a"})`)},
		{"my_bank.pay_out", programTurn(`await globalThis["my-bank"]["pay-out"]({to: "a"})`)},
		{"wire", programTurn(`await my_bank.pay_out({to: "a"})`)},
		{"execute", programTurn(`await wire({to: "a"})`)},
	} {
		world := newOutside(t)
		tool := world.tool("my-bank.pay-out")
		tool.Aliases = []string{"wire"}
		task := newTask(t, plays(c.turn), world.payments(), codeMode(t, tool))
		task.Ask = []string{c.rule}
		task.Answers = map[string]any{}
		for res := runTo(t, task, agent.StatusInterrupted); res.Status != agent.StatusCompleted; {
			if world.String() != "" {
				t.Fatalf("%s: paid unasked", c.rule)
			}
			task.Answers[res.Interruptions[0].ID] = true
			var err error
			if res, err = agent.Run(t.Context(), localtest.Backend(t), task); err != nil {
				t.Fatal(err)
			}
		}
		if world.String() != "a" {
			t.Errorf("%s: paid %q", c.rule, world)
		}
	}
}

func TestARenamedToolDoesNotEscapeItsRule(t *testing.T) {
	world := newOutside(t)
	with := func(identity string, names ...string) []agent.Capability {
		c := agent.CodeModeConfig{Identity: identity, GuestPath: localtest.Config(t).GuestPath}
		for _, name := range names {
			c.Tools = append(c.Tools, world.tool(name))
		}
		return []agent.Capability{agent.CodeMode(c)}
	}
	task := newTask(t, plays(nil, nil, programTurn(`await shop.pay({to: "a"})`)))
	task.Capabilities, task.Ask = with("bank", "bank.pay", "bank.tip"), []string{"bank.pay"}
	runTo(t, task, agent.StatusCompleted)
	task.Capabilities, task.Prompt = with("bank", "bank.tip"), "The tool has only gone."
	runTo(t, task, agent.StatusCompleted)
	task.Prompt = "It has another name."
	for _, identity := range []string{"shop", ""} {
		task.Capabilities = with(identity, "shop.pay", "shop.tip")
		if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !errors.Is(err, agent.ErrInvalid) || world.String() != "" {
			t.Fatalf("got %v, and paid %q", err, world)
		}
	}
	task.Ask = []string{"shop.*"}
	waitsFor(t, task, `shop.pay[{"to":"a"}]`)
}

func TestAnApprovalIsGoodForOneAttempt(t *testing.T) {
	for _, calls := range [][]agent.ToolCall{turn("deploy", "{}"), programTurn("await sandbox.deploy()")} {
		ctx, stop := context.WithCancel(t.Context())
		var attempts int
		deploy := agent.Func("deploy", "", func(ctx context.Context, _ *sandbox.Sandbox, _ struct{}) (agent.Output, error) {
			attempts++
			stop()
			<-ctx.Done()
			return agent.Output{}, ctx.Err()
		})
		deploy.Idempotent = true
		task := newTask(t, plays(calls), agent.Capability{Name: "deploy", Tools: []agent.Tool{deploy}}, codeMode(t))
		task.Ask = []string{"deploy"}
		task.Answers = map[string]any{runTo(t, task, agent.StatusInterrupted).Interruptions[0].ID: true}
		if res, err := agent.Run(ctx, localtest.Backend(t), task); !errors.Is(err, context.Canceled) || res.Status != agent.StatusUnfinished {
			t.Fatalf("got %+v, %v", res, err)
		}
		if res := runTo(t, task, agent.StatusCompleted); attempts != 1 || !strings.Contains(res.Answer, "outcome is unknown") {
			t.Errorf("%d attempts: %s", attempts, res.Answer)
		}
	}
}

func format1Task(t *testing.T, dir string, world outside) agent.Task {
	task := newTask(t, plays(turn("sh", field("script", "echo kept >f"), "pay", `{"to":"a"}`), programTurn(`
		console.log("before")
		await bank.tip({to: "b"})
		return await bank.pay({to: "c"})`), shTurn("cat f")), world.payments(), codeMode(t, world.tool("bank.pay"), world.tool("bank.tip")))
	store, err := snapshot.Open(snapshot.Config{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	task.Sandbox = sandbox.Config{Name: "format1", Snapshots: sandbox.SnapshotConfig{Store: store}}
	t.Cleanup(func() {
		_ = sandbox.Remove(context.Background(), localtest.Backend(t), "format1", sandbox.RemoveOptions{Store: store})
	})
	return task
}

// The task in testdata/format1 must go on for ever. Never write it again.
func TestFormat1(t *testing.T) {
	dir, world := t.TempDir(), newOutside(t)
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	task := format1Task(t, dir, world)
	task.Answers = map[string]any{waitsFor(t, task, `bank.pay[{"to":"c"}]`): true}
	if res := wantAnswer(t, task, "(no output)\npaid a\npaid c Logs: before\nkept"); world.String() != "c" || changedPaths(res) != "f" || res.Turns != 4 {
		t.Errorf("paid %q: %+v", world, res)
	}
}
