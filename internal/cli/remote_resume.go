package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
)

func (r remote) resume(ctx context.Context, o *resumeOptions, path string, limits script.Limits) error {
	h, byID := handle{Run: path}, home.IsRunID(path)
	if !byID {
		token, err := readContinuation(ctx, path)
		if err != nil {
			return err
		} else if h, err = parseHandle(token); err != nil {
			return o.report(failure(script.CodeContinuation, err))
		}
	} else if o.runID = path; o.mcp == "" && len(o.ask) == 0 && limits == (script.Limits{}) && !o.recall {
		// The inbox is the way for a key that only approves, and for a run whose functions are another's.
		waiting, err := r.waiting(ctx)
		if i := slices.IndexFunc(waiting, func(w waitingRun) bool { return w.RunID == path }); i >= 0 {
			return r.answer(ctx, o, waiting[i])
		} else if err != nil && !client.Is(err, api.Forbidden) {
			return o.report(refused(ctx, err))
		}
	}
	run, err := r.GetRun(ctx, h.Run)
	if client.Is(err, api.NotFound) {
		return o.report(failure(script.CodeContinuation, err))
	} else if err != nil {
		return o.report(refused(ctx, err))
	}
	if byID {
		h.Open = openIDs(run)
	}
	rr := &remoteRun{remote: r, options: &o.scriptOptions, seenLogs: h.Logs}
	var known bool
	if h.Note != nil {
		rr.note, known = h.note()
	}
	switch {
	case h.spent(run) && o.recall:
		return rr.report(run)
	case h.spent(run):
		return o.report(usedUp(script.Status(run.Status)))
	case h.Note != nil && !known && o.mcp == "":
		return errors.New("the run's MCP servers were on another machine: give --mcp")
	}
	servers, err := readServers(ctx, cmp.Or(o.mcp, toolbox.FileOf(rr.note.Labels)))
	if err != nil {
		return err
	} else if known {
		if err := servers.Adopt(rr.note.Labels); err != nil {
			return o.report(failure(script.CodeContinuation, err))
		}
	}
	for _, in := range run.Interruptions {
		o.rename(in.Approval, in.ID)
	}
	open := unanswered(run)
	answers, err := o.decide(ctx, open, byID, len(open) < len(run.Interruptions))
	if err != nil {
		return err
	}
	rules, done := rr.lend(ctx, servers, slices.Concat(rr.note.Rules, o.ask))
	defer done()
	run, err = r.Resume(ctx, h.Run, api.Resume{Answers: encodeAnswers(answers), Ask: rules, Limits: limitsOf(limits)}, rr.functions)
	if client.Is(err, api.Conflict) {
		return o.report(failure(script.CodeContinuation, err))
	}
	return rr.finish(ctx, run, err)
}

// waiting groups the inbox by run. A request that a firewall holds is a run of its own.
func (r remote) waiting(ctx context.Context) ([]waitingRun, error) {
	approvals, err := r.Approvals(ctx)
	runs, places := []waitingRun{}, map[string]int{}
	for _, a := range approvals {
		id := cmp.Or(a.Run, a.ID)
		if _, known := places[id]; !known {
			places[id], runs = len(runs), append(runs, waitingRun{RunID: id, Expires: a.Expires})
		}
		run := &runs[places[id]]
		run.Interruptions = append(run.Interruptions, script.Interruption{ID: a.ID, Function: a.Function, Arguments: argumentsOf(a.Arguments), Payload: valueOf(a.Payload)})
	}
	return runs, err
}

// answer gives verdicts in the inbox, and reports the run if it has gone on.
func (r remote) answer(ctx context.Context, o *resumeOptions, waiting waitingRun) error {
	answers, err := o.decide(ctx, waiting.Interruptions, true, false)
	if err != nil {
		return err
	}
	var last api.Answered
	for _, in := range waiting.Interruptions {
		if answer, ok := encodeAnswers(answers)[in.ID]; ok {
			approved, reason, _ := approval.Verdict(valueOf(answer))
			if last, err = r.Answer(ctx, in.ID, api.Verdict{Approved: approved, Reason: reason}); err != nil {
				return o.report(failure(script.CodeContinuation, err))
			}
		}
	}
	if run := last.Run; run != nil && !slices.ContainsFunc(run.Interruptions, func(in api.Interruption) bool { return in.Answer != nil }) {
		return (&remoteRun{remote: r, options: &o.scriptOptions}).report(*run)
	} else if run != nil {
		warn("the answer is stored, and the run goes on when its caller resumes it")
	}
	if !o.json {
		return nil
	}
	return o.report(&script.Result{Status: script.StatusCompleted})
}
