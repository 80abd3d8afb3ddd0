package script

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/value"
)

// What a call, a clock reading and a timer's firing count towards Limits.LedgerBytes.
const entryCost = 48

// callBook follows a run's calls from their making to their outcome.
type callBook struct {
	calls    []*call
	queued   []*call // made and not started
	running  int
	finished chan *outcome
	recorded int  // bytes
	doomed   bool // an outcome was lost, so no later resume may go on as if the call had failed
}

// call has the Status that it would be reported with if the run ended now.
type call struct {
	Call
	fn         Function
	due        time.Duration // when it finished or interrupted, by the run's clock
	dueIn      int           // and in which round
	origin     time.Time     // when that clock showed zero, as seen from the running function
	delivered  bool
	payload    Value      // of its open interruption
	reply      *Value     // to that, until the function starts
	answers    []Answer   // to earlier ones
	answeredIn int        // the round of the last of those
	answered   bool       // in a ledger that is being read, between its Answer and its Start
	before     CallStatus // what it was when it last started
}

func (c *call) begin() { c.before, c.Status = c.Status, CallCanceled }

// withdraw takes back a start whose function never ran, with the answer that it was for.
func (c *call) withdraw() {
	if c.Status = c.before; c.Status == CallInterrupted {
		c.answers = c.answers[:len(c.answers)-1]
	}
	c.before = CallCanceled
}

func (r *run) charge(bytes int) *Error {
	if r.recorded += bytes; r.recorded > r.limits.LedgerBytes {
		return newError(CodeLimit, nil, "the run's calls, timers and clock readings pass the limit of %d bytes in all", r.limits.LedgerBytes)
	}
	return nil
}

func (r *run) addReadings(readings []protocol.Reading) *Error {
	if r.replaying && r.exact {
		return r.diverged("it read the clock more often")
	}
	for _, reading := range readings {
		r.note(ledger.Entry{Kind: ledger.Reading, Index: reading.Count, Number: reading.Value})
	}
	r.readIn = r.round
	return r.charge(entryCost * len(readings))
}

func (r *run) importer() Function { return Func(r.loader).Sync().Idempotent() }

func (r *run) addCall(report *protocol.Report) *Error {
	c := &call{Call: Call{ID: len(r.calls) + 1, Status: CallSkipped}}
	switch {
	case report.Kind == protocol.Call && report.Function < len(r.start.Functions):
		c.Function, c.Arguments = r.start.Functions[report.Function].Name, trustedValue(report.Value)
		c.fn = r.functions[c.Function]
	case report.Kind == protocol.Import && r.loader != nil && protocol.ValidModuleName(report.Text):
		args, _, _ := value.Encode([]string{report.Text}, 2*protocol.MaxText) // a short string always encodes
		c.Function, c.Arguments, c.fn = importFunction, Value(args), r.importer()
	default:
		return misbehaved(protocol.Violation("a call of something that was not offered"))
	}
	if repeat, err := r.checkRepeat(c); repeat || err != nil {
		return err
	}
	if len(r.calls) >= r.limits.Calls {
		return misbehaved(protocol.Violation("more than %d calls", r.limits.Calls))
	}
	entry := ledger.Entry{Kind: ledger.Call, Name: c.Function, Data: c.Arguments.bytes()}
	if c.fn.sync {
		entry.Number = 1
	}
	r.note(entry)
	r.calls, r.queued = append(r.calls, c), append(r.queued, c)
	return r.charge(entryCost + report.Size + len(report.Text))
}

// dispatch starts as many queued calls as may be in flight.
func (r *run) dispatch() *Error {
	if r.replaying {
		return nil
	}
	started, err := r.startCalls(min(len(r.queued), r.limits.InFlight-r.running))
	for _, c := range started {
		go r.newInvocation(c).run()
	}
	return err
}

// soleCall starts the queued call if nothing else can happen until it returns.
func (r *run) soleCall() (*invocation, *Error) {
	if len(r.queued) != 1 || r.running > 0 || r.idle.Blocked == protocol.None && (len(r.ready) > 0 || r.idle.Timer != protocol.None) {
		return nil, nil
	}
	started, err := r.startCalls(1)
	if err != nil {
		return nil, err
	}
	return r.newInvocation(started[0]), nil
}

// startCalls takes n calls off the queue, which the caller must run. By then the
// ledger, with all outcomes so far, is durable.
func (r *run) startCalls(n int) ([]*call, *Error) {
	if n > 0 && r.ctx.Err() != nil {
		return nil, r.expired()
	}
	if n > 0 && r.finished == nil {
		r.finished = make(chan *outcome, r.limits.InFlight)
	}
	started := r.queued[:n]
	for _, c := range started {
		if c.reply != nil {
			r.note(ledger.Entry{Kind: ledger.Answer, Index: c.ID - 1, Data: c.reply.bytes()})
			r.recorded += len(c.reply.bytes())
			c.answers, c.reply, c.answeredIn = append(c.answers, Answer{c.payload, *c.reply}), nil, r.round
		}
		r.note(ledger.Entry{Kind: ledger.Start, Index: c.ID - 1})
		c.begin()
		c.Start, c.origin = time.Since(r.began), r.origin
	}
	if err := r.persist(); err != nil {
		for _, c := range started {
			r.note(ledger.Entry{Kind: ledger.Start, Index: c.ID - 1, Number: ledger.Withdrawn})
			c.withdraw()
		}
		return nil, err
	}
	r.queued, r.running = r.queued[n:], r.running+n
	return started, nil
}

// record takes in the outcome of a running call.
func (r *run) record(o *outcome) *Error {
	r.running--
	if o.late {
		return r.expired()
	}
	c := r.calls[o.id-1]
	at := max(o.at.Sub(c.origin), c.due) // never before its own question
	if o.status == CallInterrupted {
		r.note(ledger.Entry{Kind: ledger.Ask, Index: c.ID - 1, Number: at.Microseconds(), Data: o.value.bytes()})
		c.Status, c.payload, c.Duration, c.due, c.dueIn = CallInterrupted, o.value, o.duration, at, r.round
		r.addOpen(c)
		if r.runner.vault == nil {
			return newError(CodeContinuation, nil, "%s interrupted the run, which cannot pause: Config.Continuations has no Keys", c.Function)
		}
	} else {
		r.finish(c, o, at)
	}
	if o.fatal != nil {
		r.doomed = true
		return o.fatal
	}
	return r.charge(o.size)
}

func (r *run) finish(c *call, o *outcome, at time.Duration) {
	c.Status, c.Value, c.Err, c.Duration = o.status, o.value, o.err, o.duration
	r.note(ledger.Entry{Kind: outcomeKinds[c.Status], Index: c.ID - 1, Number: at.Microseconds(), Data: c.Value.bytes()})
	r.makeReady(c, at)
}

// collect takes in every outcome that is there, and starts calls in their place.
func (r *run) collect() *Error {
	if err := r.recordFinished(); err != nil {
		return err
	}
	return r.dispatch()
}

func (r *run) recordFinished() *Error {
	for len(r.finished) > 0 {
		if err := r.record(<-r.finished); err != nil {
			return err
		}
	}
	return nil
}

// drain takes in outcomes that a run which has ended did not wait for.
func (r *run) drain() {
	for len(r.finished) > 0 {
		_ = r.record(<-r.finished)
	}
}

func (r *run) callRecords() []Call {
	if r.drain(); len(r.calls) == 0 {
		return nil
	}
	records := make([]Call, len(r.calls))
	for i, c := range r.calls {
		records[i] = c.Call
	}
	return records
}
