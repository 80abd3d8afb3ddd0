package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// remoteRun is a run on a server, as one command takes it further.
type remoteRun struct {
	remote
	options   *scriptOptions
	functions *client.Functions // nil without --mcp
	note      runNote
	seenLogs  int
}

func limitsOf(l script.Limits) api.RunLimits {
	return api.RunLimits{TimeoutMS: ceilMilliseconds(l.Timeout), MemoryBytes: l.MemoryBytes}
}

func (r remote) run(ctx context.Context, o *scriptOptions, req script.Request) error {
	if err := needText("the program", req.Source); err != nil {
		return o.report(failure(script.CodeSyntax, err))
	}
	servers, err := readServers(ctx, o.mcp)
	if err != nil {
		return err
	}
	run := &remoteRun{remote: r, options: o}
	rules, done := run.lend(ctx, servers, o.ask)
	defer done()
	body := api.NewRun{Source: req.Source, Ask: rules, Limits: limitsOf(req.Limits)}
	if input, given := req.Input.(script.Value); given {
		body.Input = api.JSON(input.String())
	}
	res, err := r.Run(ctx, body, run.functions)
	return run.finish(ctx, res, err)
}

// lend connects to the MCP servers, and returns the rules as the server needs them.
func (r *remoteRun) lend(ctx context.Context, servers toolbox.Servers, rules []string) (_ []string, done func()) {
	if servers.File == "" && len(rules) == 0 {
		return nil, func() {}
	}
	box := toolbox.Open(toolbox.Config{Servers: servers, Rules: rules, Warn: warn})
	box.Settle(ctx)
	loan := box.Lend()
	if r.note = (runNote{loan.Labels, rules}); len(loan.Idempotent) > 0 {
		r.functions = &client.Functions{Call: func(ctx context.Context, m api.Message) api.Message { return serveCall(ctx, loan, m) }}
		for _, name := range slices.Sorted(maps.Keys(loan.Idempotent)) {
			r.functions.List = append(r.functions.List, api.HostFunction{Name: name, Idempotent: loan.Idempotent[name]})
		}
	}
	return loan.Rules, box.Close
}

// serveCall tells the server no more of an error than a program may learn.
func serveCall(ctx context.Context, loan toolbox.Loan, m api.Message) api.Message {
	var args []script.Value
	var result script.Value
	err := json.Unmarshal(m.Arguments, &args)
	if len(args) > 1 {
		err = &js.Error{Name: "TypeError", Message: m.Function + " takes one argument"}
	} else if err == nil {
		result, err = loan.Call(ctx, m.Function, append(args, script.Value{})[0])
	}
	answer := api.Message{Type: "throw"}
	if public, ok := errors.AsType[*js.Error](err); ok {
		answer.Thrown = &api.Thrown{Name: public.Name, Message: public.Message}
	} else if err == nil {
		if answer.Type = "return"; result.String() != (script.Value{}).String() {
			answer.Value = api.JSON(result.String())
		}
	}
	return answer
}

// finish goes on with a paused run for as long as a person at the terminal answers,
// and then reports it.
func (r *remoteRun) finish(ctx context.Context, run api.Run, err error) error {
	if err != nil {
		return r.options.report(refused(ctx, err))
	}
	for run.Status == string(script.StatusInterrupted) && !r.options.json {
		printLogs(r.resultOf(run))
		r.seenLogs = len(run.Logs)
		answers := askPerson(ctx, unanswered(run))
		if len(answers) == 0 {
			break
		}
		next, err := r.Resume(ctx, run.RunID, api.Resume{Answers: encodeAnswers(answers)}, r.functions)
		if err != nil { // the pause is printed, so that the run can be taken up again
			warn("%v", err)
			break
		}
		run = next
	}
	return r.report(run)
}

// refused is the result of a request that gave none.
func refused(ctx context.Context, err error) *script.Result {
	if ctx.Err() != nil {
		return failure(script.CodeCanceled, err)
	} else if e, ok := errors.AsType[*api.Error](err); ok {
		return failure(script.Code(e.Code), err)
	}
	return failure(script.Code(api.Unavailable.Name), err)
}

func encodeAnswers(answers map[string]any) map[string]api.JSON {
	encoded := map[string]api.JSON{}
	for id, answer := range answers {
		encoded[id] = api.JSON(fmt.Sprint(answer)) // a bool or a Value
	}
	return encoded
}

// valueOf is for showing a value. What is not JSON is undefined.
func valueOf(text api.JSON) (v script.Value) {
	_ = v.UnmarshalJSON(text)
	return v
}

// argumentsOf is always a list.
func argumentsOf(text api.JSON) script.Value {
	if !strings.HasPrefix(string(text), "[") {
		text = api.JSON("[]")
	}
	return valueOf(text)
}

// unanswered leaves out what has been answered in the inbox.
func unanswered(run api.Run) (open []script.Interruption) {
	for _, in := range run.Interruptions {
		if in.Answer == nil {
			open = append(open, script.Interruption{ID: in.ID, Function: in.Function, Arguments: argumentsOf(in.Arguments), Payload: valueOf(in.Payload)})
		}
	}
	return open
}

// resultOf has what is shown to a person. The server gives all logs, also those of earlier commands.
func (r *remoteRun) resultOf(run api.Run) *script.Result {
	res := &script.Result{RunID: run.RunID, Status: script.Status(run.Status), Interruptions: unanswered(run), Logs: []script.Log{}}
	if e := run.Error; e != nil {
		res.Error = &script.Error{Code: script.Code(e.Code), Name: e.Name, Message: e.Message, Stack: e.Stack, Line: e.Line, Column: e.Column}
	}
	for _, entry := range run.Logs[min(max(r.seenLogs, 0), len(run.Logs)):] {
		res.Logs = append(res.Logs, script.Log(entry))
	}
	for _, c := range run.Calls {
		res.Calls = append(res.Calls, script.Call{ID: c.ID, Function: c.Function, Arguments: argumentsOf(c.Arguments), Status: script.CallStatus(c.Status)})
	}
	return res
}

func (r *remoteRun) report(run api.Run) error {
	res := r.resultOf(run)
	whole := printedRun{Status: run.Status, Value: run.Value, Error: run.Error, Interruptions: run.Interruptions, Logs: res.Logs, Calls: append([]api.Call{}, run.Calls...), Stats: run.Stats, RunID: run.RunID}
	if res.Status == script.StatusInterrupted {
		whole.Continuation = newHandle(run, r.note)
	}
	return r.options.print(outcome{res, whole, rawValue(run.Value)})
}

// printedRun has the fields of a local result, in their order.
type printedRun struct {
	Status        string             `json:"status"`
	Value         api.JSON           `json:"value,omitempty"`
	Error         *api.RunError      `json:"error,omitempty"`
	Continuation  string             `json:"continuation,omitempty"`
	Interruptions []api.Interruption `json:"interruptions,omitempty"`
	Logs          []script.Log       `json:"logs"`
	Calls         []api.Call         `json:"calls"`
	Stats         api.JSON           `json:"stats"`
	RunID         string             `json:"runId"`
}

func (p printedRun) MarshalJSON() ([]byte, error) {
	type fields printedRun
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(fields(p))
	return []byte(strings.TrimSpace(text.String())), err
}

type rawValue api.JSON

func (v rawValue) String() string { return string(v) }
