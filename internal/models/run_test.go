package models_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

type shellArgs struct {
	Script string `json:"script"`
}

// newTask has one tool, a shell whose output may be a PNG.
func newTask(model agent.Model) agent.Task {
	shell := agent.Func("sh", "Runs a script.", func(ctx context.Context, sb *sandbox.Sandbox, in shellArgs) (agent.Output, error) {
		res, err := sb.Run(ctx, sandbox.Shell(in.Script))
		if err != nil {
			return agent.Output{}, err
		} else if strings.HasPrefix(string(res.Stdout), "\x89PNG") {
			return agent.Output{Images: []agent.Image{{MIMEType: "image/png", Data: res.Stdout}}}, nil
		}
		return agent.Output{Text: string(res.Stdout)}, nil
	})
	return agent.Task{
		Prompt: "Keep a log.", Model: model, Sandbox: sandbox.Config{Name: "task-" + strings.ToLower(rand.Text())},
		Capabilities: []agent.Capability{{Name: "shell", Tools: []agent.Tool{shell}}},
	}
}

func sh(script string) modeltest.Reply {
	reply := modeltest.Use("sh", shellArgs{script})
	reply.Reasoning = "I should run " + script
	return reply
}

func TestAWholeTask(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		t.Parallel()
		backend := localtest.Backend(t)
		first := sh("echo once >>log; echo " + base64.StdEncoding.EncodeToString(picture(t)) + " | base64 -d | tee chart.png")
		first.Calls = append(first.Calls, modeltest.Call{ID: "not an id!", Name: "sh", Arguments: `{"script": "echo broken >>log`})
		cut := sh("echo cut >>log")
		cut.Cut = true
		replies := []modeltest.Reply{
			{Status: 429, RetryAfter: "0"}, first, cut, {TooLong: true}, modeltest.Say("The chart is made."), sh("cat log"), modeltest.Say("Done."),
		}
		var next atomic.Int32
		s := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return replies[next.Add(1)-1] })
		task, kinds := newTask(connect(t, protocol, s)), map[agent.EventKind]int{}
		task.Observe = func(e agent.Event) { kinds[e.Kind]++ }
		res, err := agent.Run(t.Context(), backend, task)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "the end", fmt.Sprintln(res.Status, res.Answer, len(res.Changes)), "completed Done. 2\n")
		equal(t, "retries and compactions", [2]int{kinds[agent.EventRetry], kinds[agent.EventCompaction]}, [2]int{2, 1})

		requests := s.Requests()
		equal(t, "the reasoning", requests[2].Messages[1].Reasoning, first.Reasoning)
		equal(t, "the image", requests[2].Last().Images, []modeltest.Image{{MIMEType: "image/png", Data: picture(t)}})
		if text := requests[2].Last().Results[1].Text; !strings.Contains(text, "JSON") {
			t.Errorf("the malformed call got %q", text)
		}
		equal(t, "tools for the summary", requests[4].Tools, nil)
		if after := requests[5]; after.Turn() != 0 || !strings.Contains(after.Last().Text, "The chart is made.") {
			t.Errorf("after compaction: %+v", after.Messages)
		}
		equal(t, "the log", requests[6].Last().Results[0].Text, "once\n")
	})
}

func TestATaskChangesItsProvider(t *testing.T) {
	backend := localtest.Backend(t)
	s := modeltest.New(t, func(req modeltest.Request) modeltest.Reply {
		if req.Turn() == 3 {
			return modeltest.Say(req.Last().Results[0].Text)
		}
		return sh("echo " + req.Protocol + " >>log; cat log")
	})
	task := newTask(nil)
	for i, protocol := range modeltest.Protocols() {
		task.Model, task.Limits.Turns = connect(t, protocol, s), i+1
		if _, err := agent.Run(t.Context(), backend, task); !errors.Is(err, agent.ErrLimit) {
			t.Fatalf("%s: %v", protocol, err)
		}
	}
	task.Model, task.Limits.Turns = connect(t, modeltest.Responses, s), 0
	res, err := agent.Run(t.Context(), backend, task)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the answer", res.Answer, "openai\nopenai-chat\nanthropic\n")
	for i, m := range latest(s).Messages {
		equal(t, fmt.Sprint("reasoning in message ", i), m.Reasoning != "", i == 1)
	}
}
