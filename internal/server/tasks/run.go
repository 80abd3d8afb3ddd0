package tasks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// run is the work of one request on a task whose turn it has.
type run struct {
	*Service
	request *route.Request
	rec     *record
	cancel  context.CancelCauseFunc

	spec fleet.Spec
	// prompt is the one that it brings, if any.
	prompt string
	loan   *fleet.Loan
	// started says that it had work to do, and that the row and the audit log know.
	started bool
}

// goOn runs a task as far as it goes. Once that has started, what stops it is in the
// task, and is no error.
func (r *run) goOn(ctx context.Context, with *api.TaskResume) error {
	if err := r.unseal(ctx, r.rec, "setup", &r.rec.setup); err != nil {
		return err
	}
	rec, setup := r.rec, r.rec.setup
	if r.prompt = with.Prompt; setup.Prompt != "" { // The journal may not have begun.
		if r.prompt != "" && strings.TrimSpace(r.prompt) != strings.TrimSpace(setup.Prompt) {
			return api.Invalid.Errorf("the task has not finished its prompt: resume it without another")
		}
		r.prompt = setup.Prompt
	}
	setup.Model, setup.Limits = *cmp.Or(with.Model, &setup.Model), api.TaskLimits{
		Turns: cmp.Or(with.Limits.Turns, setup.Limits.Turns), Tokens: cmp.Or(with.Limits.Tokens, setup.Limits.Tokens),
		ContextTokens: cmp.Or(with.Limits.ContextTokens, setup.Limits.ContextTokens), OutputTokens: cmp.Or(with.Limits.OutputTokens, setup.Limits.OutputTokens),
	}
	model, err := openModel(ctx, setup.Model, r.Fleet.Firewall(rec.tenant, rec.Task.ID), func(ctx context.Context) (egress.Secrets, error) {
		return r.c.Secrets(ctx, rec.tenant)
	})
	if err != nil {
		return err
	}
	defer func() { _ = model.gateway.Close() }() // It only cuts connections.
	task, err := r.compose(ctx, model)
	if err != nil {
		return err
	}
	res, err := agent.Run(ctx, host{r}, task)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if r.loan != nil {
		err = cmp.Or(err, r.loan.End())
	}
	if err = r.explain(err); err != nil && (!r.started || res == nil) {
		return err
	} else if err != nil && route.Classify(err).Code == api.Internal.Name {
		r.c.Logger.Error("a task failed", "task", rec.Task.ID, "error", err)
	}
	return r.settle(ctx, res, err)
}

// compose returns the task as package agent takes it.
func (r *run) compose(ctx context.Context, model agent.Model) (task agent.Task, err error) {
	rec, setup := r.rec, r.rec.setup
	task = agent.Task{
		Prompt: r.prompt, Model: model, Instructions: setup.Instructions, Ask: setup.Ask, Observe: r.observe,
		Limits: agent.Limits{Turns: setup.Limits.Turns, Tokens: setup.Limits.Tokens, ContextTokens: setup.Limits.ContextTokens, OutputTokens: setup.Limits.OutputTokens},
	}
	if r.spec, err = fleet.SpecOf(&setup.Sandbox); err != nil {
		return task, err
	}
	task.Sandbox.Name, task.Sandbox.Manifest = rec.Task.ID, r.spec.Manifest
	if task.Sandbox.Snapshots.Store, err = r.Fleet.Store(rec.tenant); err != nil {
		return task, err
	}
	names := setup.Capabilities
	if names == nil {
		names = []string{"shell", "filesystem", "interpreter"}
	}
	for _, name := range names {
		if capability, ok := capabilities[name]; ok {
			task.Capabilities = append(task.Capabilities, capability())
		}
	}
	code := agent.CodeModeConfig{GuestPath: r.c.GuestPath, Limits: r.c.ScriptLimits}
	if setup.Tools != "" {
		servers, err := r.c.Servers(rec.tenant)
		if err != nil {
			return task, err
		}
		tools, ruled := servers.Bare(ctx)
		code.Tools, code.Identity, task.Ask = tools, servers.Identity(), slices.Concat(task.Ask, ruled)
	}
	if setup.Tools != "" || slices.Contains(names, "code") {
		task.Capabilities = append(task.Capabilities, agent.CodeMode(code))
	}
	task.Answers, err = r.answers(ctx, rec)
	return task, err
}

var capabilities = map[string]func() agent.Capability{"shell": agent.Shell, "filesystem": agent.Filesystem, "interpreter": agent.Interpreter}

// explain gives the errors of package agent their codes.
func (r *run) explain(err error) error {
	if err == nil {
		return nil
	}
	text := strings.TrimPrefix(err.Error(), "task "+r.rec.Task.ID+": ")
	switch {
	case errors.Is(err, context.Canceled):
		return &api.Error{Status: route.StatusGone, Code: "canceled", Message: "its caller has left"}
	case errors.Is(err, agent.ErrLimit):
		return api.Limit.Errorf("%s", text)
	case errors.Is(err, agent.ErrInvalid):
		return api.Invalid.Errorf("%.8000s", text)
	case errors.Is(err, agent.ErrConflict):
		return api.Conflict.Errorf("%s", text)
	}
	return r.Fleet.Explain(err)
}

// observe comes before each call, and so stops a replica that may have lost the task.
func (r *run) observe(e agent.Event) {
	if err := r.c.Replica.Check(); err != nil {
		r.cancel(err)
	}
	line := api.TaskEvent{Type: string(e.Kind), Text: e.Text, Call: (*api.ToolCall)(e.Call)}
	switch e.Kind {
	case agent.EventOpen:
		return
	case agent.EventRetry:
		line.Text = route.Classify(r.explain(e.Err)).Message
	case agent.EventRestore: // Its snapshot is not one that a route shows.
		line.Text = ""
	}
	if e.Output != nil {
		line.Output = &api.ToolOutput{Text: e.Output.Text, IsError: e.Output.IsError}
	}
	r.send(line)
}

func (r *run) send(line api.TaskEvent) {
	if r.request.Bool("stream") && r.request.Stream().Send(line) != nil {
		r.cancel(context.Canceled)
	}
}
