package mcpserver

import (
	"context"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/script"
)

// Runs runs programs, and keeps those that wait. A model reads its errors, but for Park's.
type Runs interface {
	Start(ctx context.Context, code string) (*Run, error)
	// Park makes sure that Load will find a run from Start.
	Park(*Run) error
	Load(ctx context.Context, id string) (*Run, error)
	// Resume takes a person's answers, by the id of the interruption.
	Resume(ctx context.Context, run *Run, answers map[string]any) (*Run, error)
	// MayApprove reports whether a client's user may be asked for an approval.
	MayApprove() bool
	// AskUser tells a model where its user answers a parked run.
	AskUser(id string) string
}

// Run is a run as it is now.
type Run struct {
	ID string
	// Ended has the logs of the whole run. While it is nil, the run waits for Open.
	Ended *script.Result
	Open  []script.Interruption
	// Setback says why the last attempt to go on stopped, and Stalled that this one did.
	Setback string
	Stalled bool
	// Misfit says why a run that waits cannot go on here.
	Misfit error

	parked *home.Parked
	saved  bool
	// local is set if only this process can go on with the run.
	local *localRun
	// output is what a call that was no program has given.
	output *codemode.Reply
}

func (r *Run) render() codemode.Reply {
	if r.output != nil {
		return *r.output
	}
	return codemode.Render(r.Ended, 0)
}
