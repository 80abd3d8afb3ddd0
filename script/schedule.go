package script

import (
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
)

// What a clock reading and a timer's firing count towards Limits.LedgerBytes.
const entryCost = 48

// turnBytes is where a turn stops taking outcomes, which both ends must buffer.
const turnBytes = 256 << 10

// schedule decides when calls start and in which order the program hears of
// outcomes and timers.
type schedule struct {
	calls    []*call
	queued   []*call // made and not started
	running  int
	finished chan *outcome
	ready    []*call // finished and not delivered, in the order of finishing
	recorded int     // bytes

	origin time.Time // when the run's own clock, which timers follow, showed zero
	epoch  int64
}

type call struct {
	Call
	fn        Function
	due       time.Duration // when it finished, by the run's clock
	delivered bool
}

func (r *run) startClock() {
	r.origin = time.Now()
	r.epoch = r.origin.UnixMilli()
}

func (s *schedule) elapsed() time.Duration { return time.Since(s.origin) }

func (r *run) charge(bytes int) *Error {
	if r.recorded += bytes; r.recorded > r.limits.LedgerBytes {
		return newError(CodeLimit, nil, "the run's calls, timers and clock readings pass the limit of %d bytes in all", r.limits.LedgerBytes)
	}
	return nil
}

func (r *run) addReadings(readings []protocol.Reading) *Error {
	return r.charge(entryCost * (1 + len(readings)))
}

func (r *run) addCall(report *protocol.Report) *Error {
	c := &call{Call: Call{ID: len(r.calls) + 1, Status: CallSkipped}}
	switch {
	case len(r.calls) >= r.limits.Calls:
		return misbehaved(protocol.Violation("more than %d calls", r.limits.Calls))
	case report.Kind == protocol.Call && report.Function < len(r.start.Functions):
		c.Function, c.Arguments = r.start.Functions[report.Function].Name, trustedValue(report.Value)
		c.fn = r.functions[c.Function]
	case report.Kind == protocol.Import && r.loader != nil && protocol.ValidModuleName(report.Text):
		args, _, _ := value.Encode([]string{report.Text}, 2*protocol.MaxText) // a short string always encodes
		c.Function, c.Arguments, c.fn = importFunction, Value(args), Func(r.loader).Sync()
	default:
		return misbehaved(protocol.Violation("a call of something that was not offered"))
	}
	r.calls, r.queued = append(r.calls, c), append(r.queued, c)
	return r.charge(entryCost + report.Size + len(report.Text))
}

// dispatch starts as many queued calls as may be in flight.
func (r *run) dispatch() *Error {
	for len(r.queued) > 0 && r.running < r.limits.InFlight {
		in, err := r.startCall()
		if err != nil {
			return err
		}
		go in.run()
	}
	return nil
}

// soleCall starts the queued call if nothing else can happen until it returns.
func (r *run) soleCall() (*invocation, *Error) {
	if len(r.queued) != 1 || r.running > 0 || r.idle.Blocked == protocol.None && (len(r.ready) > 0 || r.idle.Timer != protocol.None) {
		return nil, nil
	}
	return r.startCall()
}

// startCall takes the first call off the queue. The caller must run it.
func (r *run) startCall() (*invocation, *Error) {
	if r.ctx.Err() != nil {
		return nil, r.expired()
	}
	if r.finished == nil {
		r.finished = make(chan *outcome, min(r.limits.InFlight, r.limits.Calls))
	}
	c := r.queued[0]
	r.queued = r.queued[1:]
	r.running++
	c.Status = CallCanceled
	return r.newInvocation(c), nil
}

// record takes in the outcome of a running call.
func (r *run) record(o *outcome) *Error {
	r.running--
	if o.late {
		return r.expired()
	}
	c := r.calls[o.id-1]
	c.Status, c.Value, c.Err, c.Duration = o.status, o.value, o.err, o.duration
	c.due = o.at.Sub(r.origin)
	r.ready = append(r.ready, c)
	if o.fatal != nil {
		return o.fatal
	}
	return r.charge(o.size)
}

// collect takes in every outcome that is there, and starts calls in their place.
func (r *run) collect() *Error {
	for len(r.finished) > 0 {
		if err := r.record(<-r.finished); err != nil {
			return err
		}
	}
	return r.dispatch()
}

// nextEvents waits until there is something to tell the program.
func (r *run) nextEvents(events []protocol.Event) ([]protocol.Event, *Error) {
	for {
		if err := r.collect(); err != nil {
			return nil, err
		}
		events, wake := r.deliverable(events)
		if len(events) > 0 {
			if events[0].Timer {
				return events, r.charge(entryCost)
			}
			return events, nil
		}
		if err := r.sleep(wake); err != nil {
			return nil, err
		}
	}
}

const never = time.Duration(1<<63 - 1)

// deliverable appends the events that are due. If there are none, wake is when
// there will be one without the help of a running call.
func (r *run) deliverable(events []protocol.Event) (_ []protocol.Event, wake time.Duration) {
	if blocked := r.idle.Blocked; blocked != protocol.None {
		if i := slices.Index(r.ready, r.calls[blocked]); i >= 0 {
			events = append(events, r.deliver(r.ready[i]))
			r.ready = slices.Delete(r.ready, i, i+1)
		}
		return events, never
	}
	timer := never
	if r.idle.Timer != protocol.None {
		timer = time.Duration(r.idle.Timer) * time.Millisecond
	}
	for size := 0; len(r.ready) > 0 && r.ready[0].due < timer && size < turnBytes; {
		size += len(r.ready[0].Value.bytes())
		events = append(events, r.deliver(r.ready[0]))
		r.ready = r.ready[1:]
	}
	// A timer fires alone: any other event might clear it.
	if len(events) == 0 && timer <= r.elapsed() {
		events = append(events, protocol.Event{Timer: true})
	}
	return events, timer
}

func (r *run) deliver(c *call) protocol.Event {
	c.delivered = true
	return protocol.Event{Call: c.ID - 1, Sync: c.fn.sync, Rejected: c.Status != CallCompleted, Value: c.Value.bytes()}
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

// callRecords includes outcomes that the program did not wait for.
func (r *run) callRecords() []Call {
	for len(r.finished) > 0 {
		_ = r.record(<-r.finished) // the run's end is settled
	}
	if len(r.calls) == 0 {
		return nil
	}
	records := make([]Call, len(r.calls))
	for i, c := range r.calls {
		records[i] = c.Call
	}
	return records
}
