package mcpserver

import (
	"context"
	"os"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/script"
)

type atHome struct {
	runner *script.Runner
	tools  *toolbox.Box
	warn   func(format string, args ...any)
	// labels are added to every run, at its start and at each resume.
	labels []string
}

// AtHome parks runs in the user's state folder, where the command line answers them.
func AtHome(runner *script.Runner, tools *toolbox.Box, warn func(string, ...any)) Runs {
	return newAtHome(runner, tools, warn)
}

func newAtHome(runner *script.Runner, tools *toolbox.Box, warn func(string, ...any)) atHome {
	_, _ = home.ParkedIDs() // deletes the expired; parking reports a folder that is unusable
	return atHome{runner: runner, tools: tools, warn: warn}
}

// after returns a run whose latest result has been noted.
func after(p *home.Parked, res *script.Result, saved bool) *Run {
	run := &Run{ID: p.ID, Open: res.Interruptions, parked: p, saved: saved}
	if res.Status != script.StatusInterrupted {
		res.Logs, run.Ended = p.Logs, res
	}
	return run
}

func (h atHome) Start(ctx context.Context, code string) (*Run, error) {
	res, p := h.tools.Run(ctx, script.Request{Source: code, Labels: h.labels}), &home.Parked{}
	p.Note(res)
	return after(p, res, false), nil
}

func (atHome) Park(run *Run) error { return run.parked.Save() }

func (h atHome) Load(ctx context.Context, id string) (*Run, error) {
	p, err := home.LoadParked(ctx, h.runner, id)
	if err != nil {
		return nil, err
	} else if p.State.Resumed != nil {
		return after(p, p.State.Resumed, true), nil
	}
	return &Run{ID: p.ID, Open: p.State.Interruptions, Setback: p.Setback, Misfit: h.tools.Fits(p.State), parked: p, saved: true}, nil
}

func (h atHome) Resume(ctx context.Context, run *Run, answers map[string]any) (*Run, error) {
	p := run.parked
	res := h.tools.Resume(ctx, script.ResumeRequest{Continuation: p.Continuation, Answers: answers, Labels: h.labels})
	if !run.saved {
		p.Note(res)
		return after(p, res, false), nil
	}
	if err := p.Update(res); err != nil {
		h.warn("the logs of run %s cannot be kept: %v", run.ID, err)
	}
	// A resume that failed may have left the run waiting, or lost it to someone else.
	if res.Status == script.StatusFailed {
		if now, err := h.Load(ctx, run.ID); err == nil {
			now.Stalled = true
			return now, nil
		}
	}
	return after(p, res, true), nil
}

func (atHome) MayApprove() bool { return true }

func (atHome) AskUser(id string) string {
	text := "Ask the user to answer in a terminal of their own, with: paddock resume " + id
	if dir := os.Getenv("PADDOCK_HOME"); dir != "" {
		text += " (with PADDOCK_HOME set to " + dir + ")"
	}
	return text
}
