package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/script"
)

// asker lists a gateway's held requests for paddock approvals. It never prompts,
// because the terminal belongs to the sandbox, which could imitate a prompt.
type asker struct{ asking sync.RWMutex }

func (a *asker) ask(ctx context.Context, request egress.Approval) error {
	a.asking.RLock()
	defer a.asking.RUnlock()
	var in script.Interruption
	var answer script.Value
	text, err := json.Marshal(request)
	if err = cmp.Or(ctx.Err(), err, json.Unmarshal(text, &in)); err == nil {
		answer, err = home.Hold(ctx, in, func(id string) {
			warn("a request waits for approval. In another terminal, run: paddock resume %s", id)
		})
	}
	if err != nil {
		if ctx.Err() == nil {
			warn("a request cannot be held for approval: %v", err)
		}
		return errors.New("nobody could be asked")
	}
	if approved, reason, _ := approval.Verdict(answer); !approved {
		return errors.New(cmp.Or(reason, "a person denied it"))
	}
	return nil
}

// wait returns when the requests of a closed gateway are off the list.
func (a *asker) wait() {
	a.asking.Lock()
	defer a.asking.Unlock()
}

// answerHeld is resume for a request that a firewall holds.
func (o *resumeOptions) answerHeld(ctx context.Context, held *home.Held) error {
	in := held.Interruption
	open := []script.Interruption{in}
	o.rename(held.ID, in.ID) // it has one interruption, so either id will do
	answers, err := o.decide(ctx, open, true, false)
	if err != nil {
		return err
	}
	if err := held.Answer(answers[in.ID]); err != nil {
		return o.report(failure(script.CodeContinuation, err))
	}
	if !o.json {
		return nil
	}
	return o.report(&script.Result{Status: script.StatusCompleted})
}
