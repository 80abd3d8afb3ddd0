package mcpserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/script"
)

const (
	localPrefix = "sandbox_"
	// maxLocalRuns is how many parked runs, or their outcomes, are kept.
	maxLocalRuns = 100
)

// A program that does not name the sandbox gets none, and so can be resumed anywhere.
var namesSandbox = regexp.MustCompile(`\b` + sandboxGlobal + `\b`)

// localRuns keeps the runs that need this process's sandbox, and leaves the others at home.
// A person answers a parked one as they do a firewall's request, and it goes on at pick_up.
type localRuns struct {
	atHome
	life    context.Context
	sandbox *Sandbox
	limits  script.Limits

	mu   sync.Mutex
	kept []*localRun
}

// localRun is a program or a single call.
type localRun struct {
	id string
	// goOn takes answers to some of what is open, and returns the run as it then is.
	goOn func(ctx context.Context, answers map[string]any) Run

	turn sync.Mutex // held throughout goOn

	mu    sync.Mutex
	now   Run
	holds map[string]*hold // by the id of the interruption
}

func newLocalRun(now Run, goOn func(context.Context, map[string]any) Run) *Run {
	return (&localRun{id: localPrefix + strings.ToLower(rand.Text()), now: now, goOn: goOn}).state()
}

func (l *localRun) state() *Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	run := l.now
	run.ID, run.local = l.id, l
	return &run
}

func (r *localRuns) Start(ctx context.Context, code string) (*Run, error) {
	if !namesSandbox.MatchString(code) {
		return r.atHome.Start(ctx, code)
	}
	var p home.Parked // never saved
	functions := r.sandbox.api.Functions()
	note := func(res *script.Result) Run {
		p.Note(res)
		return *after(&p, res, false)
	}
	first := note(r.tools.Run(ctx, script.Request{Source: code, Functions: functions, Labels: r.labels, Limits: r.limits}))
	return newLocalRun(first, func(ctx context.Context, answers map[string]any) Run {
		res := r.tools.Resume(ctx, script.ResumeRequest{Continuation: p.Continuation, Answers: answers, Functions: functions})
		run := note(res)
		// A resume that failed may have left the run waiting.
		if res.Status == script.StatusFailed {
			if paused, err := r.runner.Inspect(context.WithoutCancel(ctx), p.Continuation, ""); err == nil && paused.Resumed == nil {
				return Run{Open: paused.Interruptions, Setback: p.Setback, Stalled: true}
			}
		}
		return run
	}), nil
}

// ask returns a run that makes one call once it is approved.
func (r *localRuns) ask(rule, tool string, args json.RawMessage) (*Run, error) {
	in := script.Interruption{ID: strings.ToLower(rand.Text()), Function: tool}
	payload, _ := json.Marshal(approval.Ask(rule)) // it is two strings
	if err := errors.Join(in.Arguments.UnmarshalJSON([]byte("["+string(args)+"]")), in.Payload.UnmarshalJSON(payload)); err != nil {
		return nil, err
	}
	return newLocalRun(Run{Open: []script.Interruption{in}}, func(ctx context.Context, answers map[string]any) Run {
		approved, reason := answers[in.ID] == true, ""
		if answer, ok := answers[in.ID].(script.Value); ok {
			approved, reason, _ = approval.Verdict(answer)
		}
		var reply codemode.Reply
		if approved {
			reply = r.sandbox.call(ctx, tool, args)
		} else {
			reply = refusal("%s", strings.TrimSuffix("The call to "+tool+" was denied: "+reason, ": "))
		}
		return Run{Ended: &script.Result{}, output: &reply}
	}), nil
}

func (r *localRuns) Park(run *Run) error {
	if run.local == nil {
		return r.atHome.Park(run)
	}
	if err := r.list(run.local); err != nil {
		run.local.withdraw(nil)
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept = append(r.kept, run.local); len(r.kept) > maxLocalRuns {
		i := max(0, slices.IndexFunc(r.kept, func(l *localRun) bool { return l.state().Ended != nil }))
		r.kept[i].withdraw(nil)
		r.kept = slices.Delete(r.kept, i, i+1)
	}
	return nil
}

func (r *localRuns) find(id string) *localRun {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.kept, func(l *localRun) bool { return l.id == id }); i >= 0 {
		return r.kept[i]
	}
	return nil
}

// Load goes on with a local run if a person has answered meanwhile.
func (r *localRuns) Load(ctx context.Context, id string) (*Run, error) {
	if !strings.HasPrefix(id, localPrefix) {
		return r.atHome.Load(ctx, id)
	}
	l := r.find(id)
	if l == nil {
		return nil, fmt.Errorf("there is no run %.80q: one that uses the sandbox lasts only as long as the server", id)
	}
	return r.Resume(ctx, l.state(), nil)
}

func (r *localRuns) Resume(ctx context.Context, run *Run, given map[string]any) (*Run, error) {
	l := run.local
	if l == nil {
		return r.atHome.Resume(ctx, run, given)
	}
	l.turn.Lock()
	defer l.turn.Unlock()
	if answers := l.answers(given); len(answers) > 0 && ctx.Err() == nil {
		l.withdraw(answers)
		next := l.goOn(ctx, answers)
		l.mu.Lock()
		l.now = next
		l.mu.Unlock()
	}
	if r.find(l.id) != nil {
		if err := r.list(l); err != nil {
			r.warn("run %s cannot be listed for approval: %v", l.id, err)
		}
	}
	return l.state(), nil
}

func (r *localRuns) AskUser(id string) string {
	l := r.find(id)
	if l == nil {
		return r.atHome.AskUser(id)
	}
	return r.atHome.AskUser(strings.Join(l.heldIDs(), "; paddock resume "))
}
