package runs

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/mcpserver"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

// A door does for its MCP clients what the REST routes do for its key.
var _ mcpserver.Runs = (*door)(nil)

func (d *door) Start(ctx context.Context, code string) (*mcpserver.Run, error) {
	_, res, err := d.service.start(ctx, *d.caller.Load(), &api.NewRun{Source: code, Tools: toolsMCP}, nil)
	if err != nil {
		return nil, d.explain(ctx, err)
	} else if res.Status == script.StatusInterrupted {
		return &mcpserver.Run{ID: res.RunID, Open: res.Interruptions}, nil
	}
	res.Error = restoreError(viewError(res.Error))
	return &mcpserver.Run{ID: res.RunID, Ended: res}, nil
}

// Park has nothing to do, since a run is in the inbox from its pause on.
func (d *door) Park(*mcpserver.Run) error { return nil }

func (d *door) Load(ctx context.Context, id string) (*mcpserver.Run, error) {
	s, tenant := d.service, d.caller.Load().Tenant
	var rec *record
	_, err := s.Answered(ctx, tenant, id) // It also waits for a resume in progress.
	if err == nil {
		rec, err = s.current(ctx, tenant, id)
	}
	if err != nil {
		return nil, d.explain(ctx, err)
	} else if !rec.waiting() {
		return &mcpserver.Run{ID: id, Ended: restore(&rec.Run)}, nil
	}
	paused, err := s.runner.Inspect(ctx, rec.Continuation, tenant)
	if err != nil {
		return nil, d.explain(ctx, err)
	}
	run := &mcpserver.Run{ID: id, Open: paused.Interruptions, Misfit: rec.checkHost(nil)}
	if rec.Run.Error != nil {
		run.Setback = rec.Run.Error.Message
	}
	for _, in := range rec.Run.Interruptions {
		for i := range run.Open {
			if run.Open[i].ID == in.ID && in.Answer != nil {
				run.Open[i].Answer = new(restoreValue(in.Answer))
			}
		}
	}
	return run, nil
}

func (d *door) Resume(ctx context.Context, run *mcpserver.Run, answers map[string]any) (*mcpserver.Run, error) {
	given := &api.Resume{Answers: map[string]api.JSON{}}
	for id, answer := range answers {
		given.Answers[id], _ = json.Marshal(answer) // A bool or a value always encodes.
	}
	_, refused := d.service.resume(ctx, *d.caller.Load(), run.ID, given, nil)
	// Someone may have answered in the inbox first, and the model must learn the id even if it has left.
	ctx, cancel := lasting(ctx)
	defer cancel()
	now, err := d.Load(ctx, run.ID)
	if err == nil && refused != nil {
		now.Stalled, now.Setback = true, d.explain(ctx, refused).Error()
	}
	return now, err
}

func (d *door) MayApprove() bool { return d.caller.Load().Has(route.Approve) }

func (d *door) AskUser(string) string {
	return "Ask the user to answer in the inbox of Paddock's console"
}

// explain returns what a model may be told of err.
func (d *door) explain(ctx context.Context, err error) error {
	if _, known := errors.AsType[*api.Error](err); !known && ctx.Err() == nil {
		d.service.logger.Error("an MCP call failed", "tenant", d.caller.Load().Tenant, "error", err)
	}
	return route.Classify(err)
}

// restore returns as much of an ended run's result as a model is shown.
func restore(run *api.Run) *script.Result {
	res := &script.Result{RunID: run.RunID, Status: script.Status(run.Status), Value: restoreValue(run.Value), Error: restoreError(run.Error)}
	for _, log := range run.Logs {
		res.Logs = append(res.Logs, script.Log(log))
	}
	for _, c := range run.Calls {
		call := script.Call{ID: c.ID, Function: c.Function, Status: script.CallStatus(c.Status), Arguments: restoreValue(c.Arguments), Value: restoreValue(c.Value)}
		if c.Error != nil {
			thrown, _, _ := value.Encode(&js.Error{Name: c.Error.Name, Message: c.Error.Message}, ledgerBytes) // It came from a value.
			call.Value = script.Value(thrown)
		}
		res.Calls = append(res.Calls, call)
	}
	return res
}

// restoreValue gives undefined for a value that is missing, or was undefined.
func restoreValue(shown api.JSON) (v script.Value) {
	if string(shown) == v.String() || v.UnmarshalJSON(shown) != nil {
		return script.Value{}
	}
	return v
}

func restoreError(e *api.RunError) *script.Error {
	if e == nil {
		return nil
	}
	return &script.Error{Code: script.Code(e.Code), Name: e.Name, Message: e.Message, Stack: e.Stack, Line: e.Line, Column: e.Column}
}
