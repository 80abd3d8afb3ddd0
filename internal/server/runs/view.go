package runs

import (
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// A small value with repeated parts can print as megabytes, so what is shown has
// limits of its own.
const (
	callBytes        = 8 << 20
	pauseBytes       = 8 << 20
	maxInterruptions = 1000
)

// Statuses of a run.
const (
	interrupted = string(script.StatusInterrupted)
)

func show(v script.Value) api.JSON { return value.JSON(value.Raw(v)) }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// view returns a result as callers see it, but for its interruptions.
func view(res *script.Result) *api.Run {
	run := &api.Run{RunID: res.RunID, Status: string(res.Status), Error: viewError(res.Error), Logs: viewLogs(res.Logs), Calls: make([]api.Call, len(res.Calls))}
	run.Stats, _ = res.Stats.MarshalJSON() // Numbers always encode.
	if res.Status == script.StatusCompleted {
		run.Value = show(res.Value)
	}
	size := 0
	for i, c := range res.Calls {
		shown := &run.Calls[i]
		*shown = api.Call{ID: c.ID, Function: c.Function, Status: string(c.Status), StartMS: milliseconds(c.Start), DurationMS: milliseconds(c.Duration), Replayed: c.Replayed}
		if size > callBytes {
			shown.Arguments, shown.Omitted = api.JSON("[]"), true
			continue
		}
		var seen any
		if shown.Arguments = show(c.Arguments); c.Status == script.CallCompleted {
			shown.Value = show(c.Value)
		} else if c.Value.Decode(&seen) == nil {
			if e, ok := seen.(*js.Error); ok {
				shown.Error, size = &api.Thrown{Name: e.Name, Message: e.Message}, size+len(e.Message)
			}
		}
		size += len(shown.Arguments) + len(shown.Value)
	}
	return run
}

func viewLogs(logs []script.Log) []api.Log {
	shown := make([]api.Log, len(logs))
	for i, log := range logs {
		shown[i] = api.Log(log)
	}
	return shown
}

func viewError(e *script.Error) *api.RunError {
	if e == nil {
		return nil
	} else if e.Code == script.CodeWorker { // Its message may name the host's files.
		return &api.RunError{Code: string(e.Code), Message: "the script's process could not start, or died: the server's log has the cause"}
	}
	return &api.RunError{Code: string(e.Code), Name: e.Name, Message: e.Message, Stack: e.Stack, Line: e.Line, Column: e.Column}
}

// question is an interruption as callers see it and, if it is an approval, with the
// arguments that will be sent.
type question struct {
	api.Interruption
	sent api.JSON
}

// questions fails a run whose interruptions are too much to show, since none may be cut.
func questions(res *script.Result) (all []question) {
	size := 0
	for _, in := range res.Interruptions {
		q := question{Interruption: api.Interruption{ID: in.ID, Function: in.Function, Arguments: show(in.Arguments), Payload: show(in.Payload)}}
		if approval.IsRequest(in.Payload) {
			q.sent = approval.Sent(in.Arguments)
		}
		if size += max(len(q.Arguments), len(q.sent)) + len(q.Payload); size > pauseBytes || len(res.Interruptions) > maxInterruptions {
			res.Status, res.Continuation, res.Interruptions = script.StatusFailed, "", nil
			res.Error = &script.Error{Code: script.CodeLimit, Message: fmt.Sprintf("at most %d calls may wait at once, with %d bytes of arguments and payloads in all", maxInterruptions, pauseBytes)}
			return nil
		}
		all = append(all, q)
	}
	return all
}
