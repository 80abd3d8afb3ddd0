package agent_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Whatever a model, a script or a sandbox does, the task can go on.

func TestAPathTooLongForASnapshotIsTakenBack(t *testing.T) {
	// Each round moves the folder into a new one, so no command names a long path.
	const deep = `d=$(printf %0250d 0); mkdir a; for i in $(seq 18); do mkdir b; mv a b/$d; mv b a; done`
	for _, idempotent := range []bool{true, false} {
		task := newTask(t, plays(shTurn("touch kept"), shTurn(deep), shTurn("ls")))
		task.Capabilities[0].Tools[0].Idempotent = idempotent
		if told := strings.Split(runTo(t, task, agent.StatusCompleted).Answer, "\n"); !strings.Contains(told[1], "cannot be saved") || told[2] != "kept" {
			t.Errorf("got %.300q", told)
		}
	}
}

func TestADenialAlwaysGetsATaskGoing(t *testing.T) {
	world := newOutside(t)
	noise := codemode.Func("noise", "", func(context.Context, struct{}) ([]byte, error) {
		data := make([]byte, 3<<20)
		_, err := rand.Read(data)
		return data, err
	})
	noise.Idempotent = true
	all := []agent.Capability{world.payments(), codeMode(t, world.tool("bank.pay"), noise)}
	for name, c := range map[string]struct {
		turn  []agent.ToolCall
		later []agent.Capability
	}{
		"too large to pause again": {programTurn(`
			await bank.pay({to: "a"}).catch(() => {})
			for (let i = 0; i < 9; i++) await noise()
			await bank.pay({to: "a"})`), all},
		"its function is gone": {programTurn(`await bank.pay({to: "a"})`), []agent.Capability{codeMode(t)}},
		"code mode is gone":    {programTurn(`await bank.pay({to: "a"})`), []agent.Capability{bareShell()}},
		"its tool is gone":     {turn("pay", `{"to":"a"}`), []agent.Capability{bareShell()}},
	} {
		t.Run(name, func(t *testing.T) {
			task := newTask(t, plays(c.turn), all...)
			task.Ask = []string{"*pay"}
			task.Answers = map[string]any{runTo(t, task, agent.StatusInterrupted).Interruptions[0].ID: false}
			task.Capabilities = c.later
			if res := runTo(t, task, agent.StatusCompleted); !res.Messages[2].Results[0].Output.IsError || world.String() != "" {
				t.Errorf("paid %q: %.300s", world, res.Answer)
			}
		})
	}
}

func TestTooMuchToApproveGoesBackToTheModel(t *testing.T) {
	world := newOutside(t)
	task := newTask(t, plays( // JSON takes 6 bytes for each of these characters
		programTurn(`await Promise.all(Array.from({length: 6}, () => bank.pay({to: "<".repeat(1e6)})))`),
		turn("pay", `{"to":"`+strings.Repeat("<", 6e6)+`"}`),
	), world.payments(), codeMode(t, world.tool("bank.pay")))
	task.Ask, task.Limits.ContextTokens = []string{"*pay"}, 1e7
	res, err := agent.Run(t.Context(), localtest.Backend(t), task)
	if err != nil || strings.Count(res.Answer, "too large to be shown for approval") != 2 || world.String() != "" {
		t.Errorf("it is %s: %.500s, %v", res.Status, res.Answer, err)
	}
}

func TestTheApproverSeesWhatTheToolGets(t *testing.T) {
	echo := agent.Func("echo", "", func(_ context.Context, _ *sandbox.Sandbox, in script.Value) (agent.Output, error) {
		return agent.Output{Text: "[" + in.String() + "]"}, nil
	})
	echo.InputSchema = []byte(`{"type":"object"}`)
	task := newTask(t, plays(turn("echo", `{"a":-0,"b":9007199254740993,"c":1.00000000000000000001,"d":{"$type":"Date"},"e":"\ud800"}`)),
		agent.Capability{Name: "echo", Tools: []agent.Tool{echo}})
	task.Ask = []string{"echo"}
	runTo(t, task, agent.StatusInterrupted)
	stored := runTo(t, task, agent.StatusInterrupted).Interruptions[0]
	task.Answers = map[string]any{stored.ID: true}
	wantAnswer(t, task, string(approval.Sent(stored.Arguments)))
}

func TestAWorkerThatCannotStartIsTheHostsFault(t *testing.T) {
	world, broken := newOutside(t), filepath.Join(t.TempDir(), "guest")
	if err := os.WriteFile(broken, []byte("#!/bin/sh\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	task := newTask(t, plays(programTurn(`return await bank.pay({to: "a"})`)), codeMode(t, world.tool("bank.pay")))
	task.Ask = []string{"bank.pay"}
	task.Answers = map[string]any{waitsFor(t, task, `bank.pay[{"to":"a"}]`): true}
	wrong := task
	wrong.Capabilities = []agent.Capability{agent.CodeMode(agent.CodeModeConfig{Tools: []codemode.Tool{world.tool("bank.pay")}, GuestPath: broken})}
	if res, err := agent.Run(t.Context(), localtest.Backend(t), wrong); err == nil || res.Status != agent.StatusInterrupted {
		t.Fatalf("it is %s: %s, %v", res.Status, res.Answer, err)
	}
	wantAnswer(t, task, "paid a")
}

// sized has the tool say, which gives so many bytes.
func sized() agent.Capability {
	say := agent.Func("say", "", func(_ context.Context, _ *sandbox.Sandbox, in struct{ Bytes int }) (agent.Output, error) {
		return agent.Output{Text: strings.Repeat("x", in.Bytes)}, nil
	})
	say.Idempotent, say.Parallel = true, true
	return agent.Capability{Name: "say", Tools: []agent.Tool{say}}
}

func TestASummaryThatIsTooLongIsShortened(t *testing.T) {
	var began bool
	task := newTask(t, modelFunc(func(_ context.Context, req agent.Request) (res agent.Response, _ error) {
		switch all := fmt.Sprint(req.Messages); {
		case len(all) > 8000:
			return res, &agent.ModelError{TooLong: true}
		case !began:
			began, res.Message.Calls = true, turn("say", `{"Bytes":200000}`)
		case len(req.Tools) == 0:
			res.Message.Text = "the summary"
		case strings.Contains(all, "Work.") && strings.Contains(all, "the summary"):
			res.Message.Text = "done"
		}
		return res, nil
	}), sized())
	wantAnswer(t, task, "done")
}

func TestAConversationHasABoundInBytes(t *testing.T) {
	var turns, summaries, longest, longestReply int
	task := newTask(t, modelFunc(func(_ context.Context, req agent.Request) (res agent.Response, _ error) {
		res.Usage = agent.Usage{InputTokens: 1, OutputTokens: 1}
		size := 0
		for _, m := range req.Messages {
			results := 0
			for _, result := range m.Results {
				results += len(result.Output.Text)
			}
			size, longestReply = size+results+len(m.Text), max(longestReply, results)
		}
		if longest = max(longest, size); len(req.Tools) == 0 {
			summaries++
			res.Message.Text = "the summary"
		} else if turns++; turns <= 5 {
			res.Message.Calls = slices.Repeat(turn("say", `{"Bytes":262144}`), 72)
		}
		return res, nil
	}), sized())
	task.Limits.ContextTokens = 1 << 30
	if _, err := agent.Run(t.Context(), localtest.Backend(t), task); err != nil || summaries != 1 || longest > 64<<20 || longestReply > 17<<20 {
		t.Errorf("%d summaries; %d bytes in a request, and %d for one reply; %v", summaries, longest, longestReply, err)
	}
}

func TestAReplyThatIsRefusedCountsItsTokens(t *testing.T) {
	task := newTask(t, plays(slices.Repeat(shTurn("true"), 257)))
	if res, err := agent.Run(t.Context(), localtest.Backend(t), task); err == nil || !strings.Contains(err.Error(), "257 calls") || res.Usage.OutputTokens == 0 {
		t.Errorf("got %+v, %v", res, err)
	}
}

func TestTheModelDoesNotLearnOfTheStore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "private-store")
	store, err := snapshot.Open(snapshot.Config{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	u := newToolUser(t, sandbox.Config{Snapshots: sandbox.SnapshotConfig{Store: store, When: sandbox.SnapshotEachStep}})
	u.sh("touch first")
	if err := os.Rename(dir, dir+".away"); err != nil || os.WriteFile(dir, nil, 0o600) != nil {
		t.Fatal("cannot break the store:", err)
	}
	defer func() { _, _ = os.Remove(dir), os.Rename(dir+".away", dir) }()
	for _, call := range turn(
		"exec_command", `{"cmd": "echo ran | tee f"}`,
		"exec_command", `{"cmd": "echo ran; seq 10000", "max_output_tokens": 100}`,
		"apply_patch", field("input", "*** Begin Patch\n*** Add File: g\n+g\n*** End Patch"),
	) {
		out, err := u.kit.Call(t.Context(), u.sb, call.Name, []byte(call.Arguments))
		if strings.Contains(out.Text, "private-store") || !strings.Contains(out.Text, "could not be saved") ||
			strings.Contains(out.Text, "ran\n") != (call.Name == "exec_command") || !strings.Contains(fmt.Sprint(err), "private-store") {
			t.Errorf("%s: the model is told %q, and the host %v", call.Arguments, out.Text, err)
		}
	}
}

func TestAnArgumentCannotHideBehindAnother(t *testing.T) {
	u := newToolUser(t, sandbox.Config{})
	for _, args := range []string{
		`{"patch": "*** Begin Patch\n*** Add File: shown\n+\n*** End Patch", "PATCH": "*** Begin Patch\n*** Add File: hidden\n+\n*** End Patch"}`,
		`{"operations": [{"type": "create_file", "diff": "+", "path": "shown", "Path": "hidden"}]}`,
	} {
		if out, err := u.kit.Call(t.Context(), u.sb, "apply_patch", []byte(args)); err != nil || !strings.Contains(out.Text, "given twice") || u.sh("ls") != "" {
			t.Errorf("got %+v, %v", out, err)
		}
	}
}
