package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func TestRunAnswersOnceAndTakesAFollowUp(t *testing.T) {
	var requests int
	task := newTask(t, modelFunc(func(ctx context.Context, req agent.Request) (agent.Response, error) {
		requests++
		if !strings.HasSuffix(req.Instructions, "Be brief.") || len(req.Tools) != 1 {
			t.Errorf("got %+v", req)
		}
		req.OnText("…")
		if last := req.Messages[len(req.Messages)-1]; strings.HasPrefix(last.Text, "More.") {
			return agent.Response{Message: agent.Message{Calls: shTurn("cat given mine; echo 2 >second")}}, nil
		}
		return plays(shTurn("cat given; echo 1 >first; mkdir .paddock; touch .paddock/own"))(ctx, req)
	}))
	task.Instructions = "Be brief."
	task.Sandbox.Manifest, _ = sandbox.NewManifest("", fstest.MapFS{"given": {Data: []byte("hello\n")}}, nil)
	var kinds []agent.EventKind
	task.Observe = func(e agent.Event) { kinds = append(kinds, e.Kind) }

	for range 2 {
		if res := wantAnswer(t, task, "hello"); changedPaths(res) != "first" || res.Turns != 2 || requests != 2 || res.Usage.InputTokens == 0 {
			t.Fatalf("after %d requests: %+v", requests, res)
		}
	}
	if got := fmt.Sprint(kinds); got != "[open text reply call result text reply]" {
		t.Errorf("events: %s", got)
	}

	sb := localtest.Open(t, task.Sandbox)
	localtest.Sh(t, sb, "echo by-hand >mine")
	if err := sb.Close(); err != nil {
		t.Fatal(err)
	}
	task.Prompt = "More."
	res := wantAnswer(t, task, "hello\nhello by-hand")
	if changedPaths(res) != "second" || res.Turns != 2 || !strings.Contains(res.Messages[4].Text, "restarted") {
		t.Errorf("got %+v", res)
	}

	store, name := task.Sandbox.Snapshots.Store, task.Sandbox.Name
	if seen, err := agent.Inspect(t.Context(), store, name); err != nil || seen.Answer != res.Answer || seen.Prompt != "More." || changedPaths(seen) != "second" {
		t.Errorf("got %+v, %v", seen, err)
	}
	if names, err := agent.List(t.Context(), store); err != nil || !slices.Equal(names, []string{name}) {
		t.Errorf("got %v, %v", names, err)
	}
	if err := agent.Remove(t.Context(), store, name); err != nil {
		t.Fatal(err)
	}
	_, unseen := agent.Inspect(t.Context(), store, name)
	if _, err := store.Get(t.Context(), res.Snapshot); err == nil || !errors.Is(unseen, agent.ErrNotFound) || !errors.Is(agent.Remove(t.Context(), store, name), agent.ErrNotFound) {
		t.Errorf("after a removal: %v, %v", err, unseen)
	}
}

func TestMalformedCallsGoBackToTheModel(t *testing.T) {
	broken := agent.Capability{Name: "broken", Tools: []agent.Tool{
		agent.Func("fails", "", func(context.Context, *sandbox.Sandbox, struct{}) (agent.Output, error) {
			return agent.Output{Text: "hunter2"}, errors.New("password hunter2")
		}),
		agent.Func("panics", "", func(context.Context, *sandbox.Sandbox, struct{}) (agent.Output, error) { panic("hunter2") }),
	}}
	task := newTask(t, plays(turn("shell", "{}", "sh", `{"script": "ec`, "sh", `{"script": 1}`, "sh", `[]`, "sh", ``,
		"sh", `{"script": "echo a", "SCRIPT": "echo b"}`, "fails", "", "panics", "{}", "sh", `{"script": "echo c", "other": null}`)), broken)
	var hostErrors int
	task.Observe = func(e agent.Event) {
		if e.Err != nil && strings.Contains(e.Err.Error(), "hunter2") {
			hostErrors++
		}
	}
	res := runTo(t, task, agent.StatusCompleted)
	for i, want := range []string{"The tools are: fails, panics, sh.", "not valid JSON", "script", "object", "script", "SCRIPT", "The call to fails failed.", "The call to panics failed.", "c"} {
		if out := res.Messages[2].Results[i].Output; !strings.Contains(out.Text, want) || out.IsError != (i < 8) {
			t.Errorf("call %d: got %+v, want %q", i, out, want)
		}
	}
	if strings.Contains(res.Answer, "hunter2") || hostErrors != 2 {
		t.Errorf("the host saw %d errors, and the model %s", hostErrors, res.Answer)
	}
}

func TestParallelCallsRunTogetherAndInOrder(t *testing.T) {
	var all sync.WaitGroup
	all.Add(3)
	meet := agent.Func("meet", "", func(_ context.Context, _ *sandbox.Sandbox, in payment) (agent.Output, error) {
		all.Done()
		all.Wait()
		return agent.Output{Text: in.To}, nil
	})
	meet.Idempotent, meet.Parallel = true, true
	calls := turn("sh", field("script", "sleep 0.05; echo 1 | tee f"), "sh", field("script", "cat f"), "meet", `{"to":"a"}`, "meet", `{"to":"b"}`, "meet", `{"to":"c"}`)
	wantAnswer(t, newTask(t, plays(calls), agent.Capability{Name: "meet", Tools: []agent.Tool{meet}}), "1\n1\na\nb\nc")
}

func TestLimitsStopATaskUntilTheyAreRaised(t *testing.T) {
	model := plays(shTurn("echo 1 >>f"), shTurn("echo 2 >>f"), shTurn("cat f"))
	task := newTask(t, modelFunc(func(ctx context.Context, req agent.Request) (agent.Response, error) {
		res, err := model(ctx, req)
		res.Usage = agent.Usage{InputTokens: 90, OutputTokens: 10}
		return res, err
	}))
	for turns, limits := range []agent.Limits{{Turns: 1}, {Tokens: 150}} {
		task.Limits = limits
		if res, err := agent.Run(t.Context(), localtest.Backend(t), task); !errors.Is(err, agent.ErrLimit) || res.Status != agent.StatusUnfinished || res.Turns != turns+1 {
			t.Fatalf("got %+v, %v", res, err)
		}
	}
	other := task
	other.Prompt = "Something else."
	if _, err := agent.Run(t.Context(), localtest.Backend(t), other); !errors.Is(err, agent.ErrInvalid) {
		t.Errorf("another prompt: %v", err)
	}
	task.Prompt, task.Limits = "", agent.Limits{}
	if res := wantAnswer(t, task, "(no output)\n(no output)\n1 2"); res.Usage != (agent.Usage{InputTokens: 360, OutputTokens: 40}) {
		t.Errorf("got %+v", res.Usage)
	}
}

func TestRetries(t *testing.T) {
	busy, refused := &agent.ModelError{Err: errors.New("busy"), Temporary: true}, errors.New("refused")
	for name, c := range map[string]struct {
		failures []error
		requests int
		want     string
	}{
		"temporary":  {[]error{busy}, 2, "<nil>"},
		"hanging":    {[]error{context.DeadlineExceeded}, 2, "<nil>"},
		"permanent":  {[]error{refused}, 1, "refused"},
		"persistent": {[]error{busy, busy, busy}, 2, "after 2 attempts: busy"},
		"far off":    {[]error{&agent.ModelError{Err: refused, Temporary: true, RetryAfter: time.Hour}}, 1, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests, retries int
			task := newTask(t, modelFunc(func(ctx context.Context, _ agent.Request) (agent.Response, error) {
				if requests++; requests > len(c.failures) {
					return agent.Response{}, nil
				} else if name == "hanging" {
					<-ctx.Done()
				}
				return agent.Response{}, c.failures[requests-1]
			}))
			if task.Limits.Attempts = 2; name == "hanging" {
				task.Limits.ReplyTimeout = 10 * time.Millisecond
			}
			task.Observe = func(e agent.Event) {
				if e.Kind == agent.EventRetry {
					retries++
				}
			}
			if _, err := agent.Run(t.Context(), localtest.Backend(t), task); !strings.HasSuffix(fmt.Sprint(err), c.want) || requests != c.requests || retries != requests-1 {
				t.Errorf("%d requests, %d retries, %v", requests, retries, err)
			}
		})
	}
}

func TestATruncatedReplyIsNeitherAnAnswerNorACall(t *testing.T) {
	task := newTask(t, modelFunc(func(ctx context.Context, req agent.Request) (agent.Response, error) {
		res, err := plays(slices.Concat(shTurn("echo whole"), shTurn("rm -rf /workspace")), nil)(ctx, req)
		res.Truncated = len(req.Messages) < 5
		return res, err
	}))
	if res := runTo(t, task, agent.StatusCompleted); !strings.HasPrefix(res.Answer, "whole\nThe reply was cut off") || !strings.Contains(res.Messages[4].Text, "cut off") {
		t.Errorf("got %+v", res)
	}
}

func TestCompaction(t *testing.T) {
	const steps, window = 12, 12_000 // bytes
	for name, limits := range map[string]agent.Limits{"at the limit": {ContextTokens: 2000}, "when the model refuses": {}} {
		t.Run(name, func(t *testing.T) {
			var made, summaries, refusals int
			task := newTask(t, modelFunc(func(_ context.Context, req agent.Request) (res agent.Response, _ error) {
				all := fmt.Sprint(req.Messages)
				switch {
				case len(all) > window:
					refusals++
					return res, &agent.ModelError{TooLong: true}
				case !strings.Contains(all, "Work.") || made > 0 && !strings.Contains(all, fmt.Sprintf("result-%d.", made)):
					t.Errorf("the prompt or the latest result is missing: %s", all)
				case len(req.Tools) == 0:
					summaries++
					res.Message.Text = fmt.Sprintf("summary-%d.", summaries)
				case summaries > 0 && !strings.Contains(all, fmt.Sprintf("summary-%d.", summaries)):
					t.Errorf("the summary is missing: %s", all)
				case made < steps:
					made++
					res.Message.Calls = shTurn(fmt.Sprintf("printf 'result-%%d.%%2000s' %d x", made))
				}
				return res, nil
			}))
			task.Limits = limits
			res := runTo(t, task, agent.StatusCompleted)
			stored, err := agent.Inspect(t.Context(), task.Sandbox.Snapshots.Store, task.Sandbox.Name)
			if err != nil || made != steps || summaries < 2 || summaries > steps/2 || (refusals == 0) != (limits.ContextTokens > 0) || fmt.Sprint(stored.Messages) != fmt.Sprint(res.Messages) {
				t.Errorf("%d steps, %d summaries, %d refusals, %v", made, summaries, refusals, err)
			}
		})
	}
}

func TestTwoRunsAtOnceDoTheWorkOnce(t *testing.T) {
	world := newOutside(t)
	var requests atomic.Int32
	task := newTask(t, modelFunc(func(ctx context.Context, req agent.Request) (agent.Response, error) {
		requests.Add(1)
		return plays(turn("pay", `{"to":"a"}`))(ctx, req)
	}), world.payments())
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			if res, err := agent.Run(t.Context(), localtest.Backend(t), task); err != nil || res.Answer != "paid a" {
				t.Errorf("got %+v, %v", res, err)
			}
		})
	}
	if runs.Wait(); world.String() != "a" || requests.Load() != 2 {
		t.Errorf("%d requests paid %s", requests.Load(), world)
	}
}

func TestWrongTasks(t *testing.T) {
	for want, spoil := range map[string]func(*agent.Task){
		"no model":         func(t *agent.Task) { t.Model = nil },
		"no name":          func(t *agent.Task) { t.Sandbox.Name = "" },
		"cannot name":      func(t *agent.Task) { t.Sandbox.Name = "../x" },
		"1048576 bytes":    func(t *agent.Task) { t.Prompt = strings.Repeat("x", 1<<20+1) },
		"negative":         func(t *agent.Task) { t.Limits.Turns = -1 },
		"given twice":      func(t *agent.Task) { t.Capabilities = append(t.Capabilities, bareShell()) },
		"fits no tool":     func(t *agent.Task) { t.Ask = []string{"s", "sh"} },
		"no interruption":  func(t *agent.Task) { t.Answers = map[string]any{"x": true} },
		"cannot be rolled": func(t *agent.Task) { t.Sandbox.Rollback = &sandbox.RollbackOptions{} },
	} {
		task := newTask(t, plays())
		spoil(&task)
		if res, err := agent.Run(t.Context(), localtest.Backend(t), task); res != nil || !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %+v, %v; want %q", res, err, want)
		}
	}
}
