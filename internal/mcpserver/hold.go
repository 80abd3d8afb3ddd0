package mcpserver

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/script"
)

// holdTime is how long a call stays among the user's approvals. A pick_up lists it again.
const holdTime = 24 * time.Hour

// hold is a call of a local run that paddock approvals lists.
type hold struct {
	id     string
	cancel func()
	done   chan struct{}
	// These may be read once it is done.
	answer script.Value
	err    error
}

func (h *hold) ended() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// list holds the first calls that a run waits for, and no others.
func (r *localRuns) list(l *localRun) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	holds := map[string]*hold{}
	for _, in := range l.now.Open {
		h := l.holds[in.ID]
		if _, login := approval.AsLogin(in.Payload); login || len(holds) == shownCalls {
			continue
		} else if h == nil || h.ended() && h.err != nil {
			var unheld error
			if h, unheld = r.hold(in); unheld != nil {
				err = unheld
				continue
			}
		}
		holds[in.ID] = h
	}
	for id, h := range l.holds {
		if holds[id] != h {
			h.cancel()
		}
	}
	l.holds = holds
	return err
}

func (r *localRuns) hold(in script.Interruption) (*hold, error) {
	ctx, cancel := context.WithTimeout(r.life, holdTime)
	h, listed := &hold{cancel: cancel, done: make(chan struct{})}, make(chan string, 1)
	if !r.sandbox.keeper.spawn(func() {
		defer close(h.done)
		defer cancel()
		h.answer, h.err = home.Hold(ctx, in, func(id string) { listed <- id })
	}) {
		cancel()
		return nil, errors.New("the server is stopping")
	}
	select {
	case h.id = <-listed:
		return h, nil
	case <-h.done:
		return h, h.err
	}
}

// answers returns those that are for what is open now. One from a terminal comes first.
func (l *localRun) answers(given map[string]any) map[string]any {
	l.mu.Lock()
	defer l.mu.Unlock()
	answers := map[string]any{}
	for _, in := range l.now.Open {
		if h := l.holds[in.ID]; h != nil && h.answered() {
			answers[in.ID] = h.answer
		} else if answer, ok := given[in.ID]; ok {
			answers[in.ID] = answer
		}
	}
	return answers
}

// answered is true from the moment that paddock resume has returned.
func (h *hold) answered() bool {
	if _, err := home.LoadHeld(h.id); err != nil { // it is being answered, or has ended
		select {
		case <-h.done:
		case <-time.After(time.Second):
		}
	}
	return h.ended() && h.err == nil
}

// withdraw ends the holds that have an answer, or with nil all.
func (l *localRun) withdraw(answers map[string]any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, h := range l.holds {
		if _, answered := answers[id]; answered || answers == nil {
			h.cancel()
			<-h.done
			delete(l.holds, id)
		}
	}
}

func (l *localRun) heldIDs() (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, in := range l.now.Open {
		if h := l.holds[in.ID]; h != nil {
			ids = append(ids, h.id)
		}
	}
	return ids
}
