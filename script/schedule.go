package script

import (
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/protocol"
)

const (
	// turnBytes is where a turn stops taking outcomes, which both ends must buffer.
	turnBytes = 256 << 10
	never     = time.Duration(1<<63 - 1)
)

// schedule decides in which order the program hears of outcomes and timers: that
// of their times on the run's own clock, which stands still during a pause.
type schedule struct {
	ready []*call // finished and not delivered, by due time

	origin time.Time // when the run's clock would have shown zero
	epoch  int64     // the same, in milliseconds since 1970
	idleAt time.Duration

	round   int           // pauses so far
	readIn  int           // the round in which the program last read the clock
	open    []int         // calls that wait for an answer
	askedAt time.Duration // when the first of them came that the program still wants, or never
	askedIn int           // the round in which the last of them came
}

func (s *schedule) setClock(elapsed time.Duration) {
	s.origin = time.Now().Add(-elapsed)
	s.epoch = s.origin.UnixMilli()
}

func (s *schedule) elapsed() time.Duration { return time.Since(s.origin) }

func (s *schedule) addOpen(c *call) {
	s.open, s.askedAt, s.askedIn = append(s.open, c.ID-1), min(s.askedAt, c.due), max(s.askedIn, c.dueIn)
}

// rejoin starts the calls of a resume. An answered call goes on from the time at
// which it asked, which other branches may have passed before the pause. So the
// run's clock and the program stand still until no running call is behind them.
func (r *run) rejoin() *Error {
	clock := r.elapsed()
	var running []*call
	for {
		if err := r.recordFinished(); err != nil {
			return err
		}
		r.setClock(clock) // which the journal gets
		started, err := r.startCalls(min(len(r.queued), r.limits.InFlight-r.running))
		if err != nil {
			return err
		}
		now := time.Now()
		for _, c := range started {
			if c.origin = now.Add(-clock); len(c.answers) > 0 {
				c.origin = now.Add(-min(c.due, clock))
			}
			go r.newInvocation(c).run()
		}
		running = slices.DeleteFunc(append(running, started...), func(c *call) bool { return c.Status != CallCanceled })
		var behind time.Duration
		for _, c := range running {
			behind = max(behind, clock-now.Sub(c.origin))
		}
		if behind == 0 {
			r.setClock(clock)
			return nil
		}
		if err := r.sleep(r.elapsed() + behind); err != nil {
			return err
		}
	}
}

// forgo lets the run go on past the interruptions that the program has given up on.
func (r *run) forgo(outrun []int) {
	slices.Sort(outrun)
	r.askedAt = never
	for _, i := range r.open {
		if _, found := slices.BinarySearch(outrun, i); !found {
			r.askedAt = min(r.askedAt, r.calls[i].due)
		}
	}
}

func (s *schedule) makeReady(c *call, due time.Duration) {
	c.due, c.dueIn = due, s.round
	i := len(s.ready)
	for i > 0 && s.ready[i-1].due > due {
		i--
	}
	s.ready = slices.Insert(s.ready, i, c)
}

func (s *schedule) takeReady(i int) protocol.Event {
	c := s.ready[i]
	copy(s.ready[1:], s.ready[:i])
	s.ready, c.delivered = s.ready[1:], true
	return protocol.Event{Call: c.ID - 1, Sync: c.fn.sync, Rejected: c.Status != CallCompleted, Value: c.Value.bytes()}
}

func (r *run) deliver(events []protocol.Event, i int) []protocol.Event {
	r.note(ledger.Entry{Kind: ledger.Deliver, Index: r.ready[i].ID - 1})
	return append(events, r.takeReady(i))
}

// nextEvents waits until there is something to tell the program. It returns no
// events if the run can only wait for answers.
func (r *run) nextEvents(events []protocol.Event) ([]protocol.Event, *Error) {
	for {
		if err := r.collect(); err != nil {
			return nil, err
		}
		events, wake := r.deliverable(events)
		switch {
		case len(events) > 0 && events[0].Timer:
			r.note(ledger.Entry{Kind: ledger.Timer})
			return events, r.charge(entryCost)
		case len(events) > 0:
			return events, nil
		case len(r.open) > 0 && r.running == 0 && wake == never:
			return nil, nil
		}
		if err := r.sleep(wake); err != nil {
			return nil, err
		}
	}
}

// deliverable appends the events that are due. If there are none, wake is when
// there will be one without the help of a running call.
func (r *run) deliverable(events []protocol.Event) (_ []protocol.Event, wake time.Duration) {
	if blocked := r.idle.Blocked; blocked != protocol.None {
		if i := slices.Index(r.ready, r.calls[blocked]); i >= 0 {
			events = r.deliver(events, i)
		}
		return events, never
	}
	timer := never
	if r.idle.Timer != protocol.None {
		timer = time.Duration(r.idle.Timer) * time.Millisecond
	}
	next := never
	if len(r.ready) > 0 {
		next = r.ready[0].due
	}
	now := r.elapsed()
	if next > now && next < timer && r.maySkipTo(r.ready[0]) {
		r.setClock(next)
		now = next
	}
	sure := min(now, r.askedAt) // no call can still finish before this
	for size := 0; len(r.ready) > 0 && r.ready[0].due <= sure && r.ready[0].due < timer && size < turnBytes; {
		size += len(r.ready[0].Value.bytes())
		events = r.deliver(events, 0)
	}
	switch {
	case len(events) > 0:
	case timer <= sure: // alone, because any other event might clear it
		events = append(events, protocol.Event{Timer: true})
	case min(timer, next) <= r.askedAt:
		return events, min(timer, next)
	case next < timer && r.mayOvertake(r.ready[0]):
		if next > now {
			return events, next
		}
		events = r.deliver(events, 0)
	}
	return events, never
}

// maySkipTo decides whether the clock can leap to an outcome that lies ahead of it.
// A running call might still come first, and a timer must have lived through that
// time before the pause, or it would fire early. Setting one reads the clock.
func (r *run) maySkipTo(c *call) bool {
	return r.running == 0 && (r.idle.Timer == protocol.None || r.readIn <= c.dueIn && r.readIn < r.round)
}

// mayOvertake decides on an outcome that came after an open interruption. Without
// the pause the interrupted call might have come first, so the outcome waits
// wherever order can decide something. Elsewhere the program goes on, to ask all
// that it has to ask in one batch. And whoever answers one of a batch lets it go
// before the rest of that batch, though not before a question that came later.
func (r *run) mayOvertake(c *call) bool {
	chosen := c.answeredIn > r.askedIn
	return chosen || c.Status == CallCompleted && !r.idle.Racing && r.idle.Timer == protocol.None
}

// sleep waits for an outcome, or until the run's clock shows wake.
func (r *run) sleep(wake time.Duration) *Error {
	var alarm <-chan time.Time
	if wake != never {
		timer := time.NewTimer(wake - r.elapsed())
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case o := <-r.finished:
		return r.record(o)
	case <-alarm:
		return nil
	case <-r.ctx.Done():
		return r.expired()
	case <-r.worker.Exited():
		return r.workerGone()
	}
}
