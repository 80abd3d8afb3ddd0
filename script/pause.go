package script

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
)

// Interrupt returns the error with which a host function pauses the run, to ask
// for an approval, a login or anything else that payload describes. The program
// cannot tell. Once there is an answer, the function is called again with the
// same arguments, and finds it in [CallInfo.Answers].
//
// A function must interrupt before it has any effect.
func Interrupt(payload any) error { return &interrupt{payload} }

type interrupt struct{ payload any }

func (*interrupt) Error() string { return "the call waits for an answer" }

// Interruption is a call that waits for an answer.
type Interruption struct {
	// ID stays the same until the interruption is answered.
	ID        string `json:"id"`
	Function  string `json:"function"`
	Arguments Value  `json:"arguments"`
	Payload   Value  `json:"payload"`
	// Answer is set by [Runner.Inspect] if a resume that is still at work, or that
	// stopped, has acted on one. It cannot be changed: resume with the same.
	Answer *Value `json:"answer,omitempty"`
}

// Answer is the reply to an interruption.
type Answer struct {
	// Payload is what the function passed to [Interrupt].
	Payload Value
	// Value is what [ResumeRequest.Answers] gave.
	Value Value
}

// interruptionID changes each time that the call asks, so that an answer to one
// question cannot be taken for an answer to the next.
func (r *run) interruptionID(c *call) string {
	id := r.result.RunID[:8] + "-" + strconv.Itoa(c.ID)
	if len(c.answers) > 0 {
		id += "." + strconv.Itoa(len(c.answers)+1)
	}
	return id
}

func (r *run) interruptions() (open []Interruption) {
	for _, c := range r.calls {
		if c.Status == CallInterrupted {
			open = append(open, Interruption{r.interruptionID(c), c.Function, c.Arguments, c.payload, nil})
		}
	}
	return open
}

// pause makes the continuation of a run that can do nothing but wait for answers.
func (r *run) pause() *Error {
	v := r.runner.vault
	// The run's clock stops where the program last saw it, or at the interruption.
	clock := r.idleAt
	if r.askedAt != never {
		clock = max(clock, r.askedAt)
	}
	r.note(ledger.Entry{Kind: ledger.Pause, Index: r.start.SeenLogs + len(r.result.Logs), Number: clock.Microseconds()})
	t := ticket{expires: time.Now().Add(v.TTL), entries: r.entries}
	var err error
	if v.Store != nil {
		t.id, t.entries = rand.Text(), nil
		err = r.keep(t)
	}
	if err == nil {
		r.result.Continuation, err = v.token(t, r.scope)
	}
	if err != nil {
		return newError(CodeContinuation, err, "the run was interrupted, but its continuation cannot be made: %v", err)
	}
	r.result.Interruptions = r.interruptions()
	return nil
}

// keep makes the run's entries the first record of a new log.
func (r *run) keep(t ticket) error {
	v := r.runner.vault
	record, err := v.seal(r.entries, recordPurpose(t.id, 0))
	if err == nil {
		err = v.fits(len(record))
	}
	if err != nil {
		return err
	}
	ctx, cancel := r.closingContext()
	defer cancel()
	if created, err := v.Store.Append(ctx, t.id, 0, record, t.expires); err != nil || created {
		return err
	}
	return fmt.Errorf("the store has a log %s already", t.id)
}
