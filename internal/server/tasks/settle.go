package tasks

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

const (
	maxChanges = 10_000
	// maxAsked bounds the arguments of the calls that wait at one time.
	maxAsked = 32 << 20
	// approvalLife is how long an approval, or its verdict, lasts. A later resume asks again.
	approvalLife = 7 * 24 * time.Hour
)

// settle writes down what a run came to, and brings the inbox in line with it.
func (r *run) settle(ctx context.Context, res *agent.Result, stopped error) error {
	ctx, cancel := lasting(ctx)
	defer cancel()
	rec, t := r.rec, &r.rec.Task
	rec.setup.Prompt, rec.setup.Sandbox.Manifest = "", nil
	t.Status, t.Prompt, t.Answer, t.Error = string(res.Status), res.Prompt, res.Answer, nil
	t.Changes, t.MoreChanges = api.ChangesOf(res.Changes[:min(len(res.Changes), maxChanges)]), max(len(res.Changes)-maxChanges, 0)
	t.Usage = &api.TaskUsage{Turns: res.Turns, InputTokens: res.Usage.InputTokens, OutputTokens: res.Usage.OutputTokens}
	var open []api.Interruption
	size := 0
	for _, in := range res.Interruptions {
		open = append(open, api.Interruption{ID: in.ID, Function: in.Function, Arguments: approval.Sent(in.Arguments), Payload: approval.Sent(in.Payload)})
		if size += len(open[len(open)-1].Arguments); size > maxAsked {
			open, t.Status = nil, api.TaskUnfinished
			stopped = api.Limit.Errorf("the calls that wait for approval have more than %d bytes of arguments", maxAsked)
			break
		}
	}
	if stopped != nil {
		t.Error = route.Classify(stopped)
	}
	listed, expires := t.Interruptions, rec.Expires
	return r.st.Exclusive(ctx, func(tx state.Conn) error {
		t.Interruptions, rec.Expires = slices.Clone(open), expires
		if err := r.relist(ctx, tx, rec, listed); err != nil {
			return err
		}
		return r.save(ctx, tx, rec)
	})
}

// relist gives each interruption its approval, and withdraws the others that were listed.
// One that is still open keeps its place, and any verdict that has come meanwhile.
func (s *Service) relist(ctx context.Context, tx state.Conn, rec *record, listed []api.Interruption) error {
	open, kept := rec.Task.Interruptions, false
	for _, old := range listed {
		if i := slices.IndexFunc(open, func(in api.Interruption) bool { return in.ID == old.ID }); i >= 0 && time.Now().Before(rec.Expires) {
			open[i].Approval, kept = old.Approval, true
		} else if err := s.c.Inbox.Withdraw(ctx, tx, old.Approval); err != nil {
			return err
		}
	}
	if !kept {
		rec.Expires = time.Now().Add(approvalLife).UTC()
	}
	for i, in := range open {
		if in.Approval == "" {
			a := &api.Approval{Task: rec.Task.ID, Function: in.Function, Arguments: in.Arguments, Payload: in.Payload, Expires: rec.Expires}
			if err := s.c.Inbox.Add(ctx, tx, rec.tenant, a, false); err != nil {
				return err
			}
			open[i].Approval = a.ID
		}
	}
	return nil
}

// answers returns the inbox's verdicts, by interruption. Nothing else can answer one.
func (s *Service) answers(ctx context.Context, rec *record) (map[string]any, error) {
	if len(rec.Task.Interruptions) == 0 || time.Now().After(rec.Expires) {
		return nil, nil
	}
	verdicts, err := s.c.Inbox.Verdicts(ctx, s.st.Conn, rec.tenant, rec.Task.ID)
	answers := map[string]any{}
	for _, in := range rec.Task.Interruptions {
		if v, ok := verdicts[in.Approval]; ok {
			answers[in.ID] = v
		}
	}
	return answers, err
}

// view returns a task as callers see it.
func (s *Service) view(ctx context.Context, rec *record) (*api.Task, error) {
	t := rec.Task
	if rec.held {
		t.Status = api.TaskRunning
	}
	answers, err := s.answers(ctx, rec)
	t.Interruptions = slices.Clone(t.Interruptions)
	for i, in := range t.Interruptions {
		if v, ok := answers[in.ID]; ok {
			t.Interruptions[i].Answer, _ = json.Marshal(v) // It always encodes.
		}
	}
	return &t, err
}
