package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	maxCalls = 256 // in one reply
	// keptImages is how many of the latest images a request has.
	keptImages = 10

	firstDelay = 500 * time.Millisecond
	maxDelay   = 30 * time.Second
	// A longer Retry-After ends the run, which can go on later.
	maxRetryAfter = 5 * time.Minute

	restartNote   = "[The sandbox has been restarted. Its workspace is as the last call left it, but earlier processes, sessions and interpreter variables are gone, and /tmp may be empty.]"
	truncatedNote = "[Your reply was cut off at the limit on its length. Say it again, more briefly.]"
)

var callID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// turn gets the model's next reply, and saves it.
func (r *run) turn(ctx context.Context) error {
	if err := r.checkBudget(); err != nil {
		return err
	}
	if lost := r.lost(); lost != nil {
		if err := r.revive(ctx, lost); err != nil {
			return err
		}
	}
	if r.outgrown() {
		return r.compact(ctx, r.limits.ContextTokens)
	}
	if now := r.stage.machine(); r.journal.machine != now && r.journal.machine != "" {
		e := entry{Machine: now}
		if !strings.HasSuffix(r.messages[len(r.messages)-1].Text, restartNote) {
			e.Note = restartNote
		}
		if err := r.add(ctx, e); err != nil {
			return err
		}
	}
	res, err := r.respond(ctx, Request{
		Instructions: r.instructions, Messages: withoutOldImages(r.messages), Tools: r.kit.Definitions(), MaxOutputTokens: r.limits.OutputTokens,
		OnText: func(delta string) { r.observe(Event{Kind: EventText, Text: delta}) },
	})
	if tooLong(err) {
		return r.shorten(ctx, err)
	} else if err != nil {
		return err
	} else if len(res.Message.Calls) > maxCalls {
		return errors.Join(fmt.Errorf("the model made %d calls in one reply, and the limit is %d", len(res.Message.Calls), maxCalls), r.add(ctx, entry{Usage: res.Usage}))
	}
	reply := Message{Role: RoleAssistant, Text: res.Message.Text, Calls: r.identified(res.Message.Calls), Native: res.Message.Native}
	e := entry{Reply: &reply, Truncated: res.Truncated, Usage: res.Usage}
	if res.Truncated && len(reply.Calls) == 0 {
		e.Note = truncatedNote
	}
	if err := r.add(ctx, e); err != nil {
		return err
	}
	r.observe(Event{Kind: EventReply, Text: reply.Text, Usage: res.Usage})
	return nil
}

func (r *run) checkBudget() error {
	switch {
	case r.turns >= r.limits.Turns:
		return fmt.Errorf("%w: it has taken %d of %d turns", ErrLimit, r.turns, r.limits.Turns)
	case r.usage.total() >= r.limits.Tokens:
		return fmt.Errorf("%w: it has used %d of %d tokens", ErrLimit, r.usage.total(), r.limits.Tokens)
	}
	return nil
}

func tooLong(err error) bool {
	failure, ok := errors.AsType[*ModelError](err)
	return ok && failure.TooLong
}

// respond makes a request until it succeeds, or fails for good.
func (r *run) respond(ctx context.Context, req Request) (Response, error) {
	for attempt, delay := 1, firstDelay; ; attempt, delay = attempt+1, min(2*delay, maxDelay) {
		res, err := r.attempt(ctx, req)
		if err == nil {
			return res, nil
		} else if ctx.Err() != nil {
			return res, context.Cause(ctx)
		}
		failure, ok := errors.AsType[*ModelError](err)
		if !ok || !failure.Temporary || failure.RetryAfter > maxRetryAfter {
			return res, err
		} else if attempt >= r.limits.Attempts {
			return res, fmt.Errorf("after %d attempts: %w", attempt, err)
		}
		r.observe(Event{Kind: EventRetry, Err: err})
		select {
		case <-time.After(max(failure.RetryAfter, delay/2+mathrand.N(delay/2))):
		case <-ctx.Done():
			return res, context.Cause(ctx)
		}
	}
}

func (r *run) attempt(ctx context.Context, req Request) (Response, error) {
	bounded, cancel := context.WithTimeout(ctx, r.limits.ReplyTimeout)
	defer cancel()
	res, err := r.task.Model.Respond(bounded, req)
	if err != nil && bounded.Err() != nil {
		return res, &ModelError{Err: fmt.Errorf("the model's reply took over %v", r.limits.ReplyTimeout), Temporary: true}
	}
	// Some servers count nothing, and the limits must hold there too.
	if res.Usage.InputTokens <= 0 {
		res.Usage.InputTokens = estimate(req.Messages) + overhead(req)
	}
	if res.Usage.OutputTokens <= 0 {
		res.Usage.OutputTokens = estimate([]Message{res.Message})
	}
	return res, err
}

// identified gives each call an id that every provider takes, and that no other has.
func (r *run) identified(calls []ToolCall) []ToolCall {
	used := map[string]bool{}
	for _, m := range r.messages {
		for _, call := range m.Calls {
			used[call.ID] = true
		}
	}
	calls = slices.Clone(calls)
	for i, call := range calls {
		if used[call.ID] || !callID.MatchString(call.ID) {
			calls[i].ID = "call_" + rand.Text()
		}
		used[calls[i].ID] = true
	}
	return calls
}

// withoutOldImages returns a copy that keeps a request within the providers' sizes.
func withoutOldImages(messages []Message) []Message {
	messages, room := slices.Clone(messages), keptImages
	for i, m := range slices.Backward(messages) {
		messages[i].Results = slices.Clone(m.Results)
		for j := range slices.Backward(m.Results) {
			out := &messages[i].Results[j].Output
			if room -= len(out.Images); room < 0 && len(out.Images) > 0 {
				out.Text, out.Images = out.Text+"\n[Its images are no longer shown.]", nil
			}
		}
	}
	return messages
}
