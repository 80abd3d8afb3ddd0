package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

// run is the state of one program, from Start to its last report.
type run struct {
	*worker
	start *protocol.Start

	turn       protocol.Turn
	turnBegan  time.Time
	computed   time.Duration // in earlier turns
	measuredAt time.Duration // computed, when the process was last measured
	grown      bool
	inbox      []protocol.Event       // delivered and not yet given to the program
	answers    map[int]protocol.Event // the same, for synchronous calls

	files      map[string]*file
	modules    map[string]string     // code by name
	exports    map[int]quickjs.Value // of the libraries that are loaded
	groups     []group
	calls      []call
	waiting    int               // calls that are pending
	unobserved quickjs.Watchlist // calls that were answered before anything awaited them
	loose      []int             // pending calls that nothing awaited when last looked at
	raised     []raised
	lacked     [2]string // the group and the name of the last member that a program read in vain
	console    consoleState
	clock      clock
	timers     timers
	races      quickjs.Watchlist
}

// Reasons for which a run is aborted, beside a *failure.
var (
	errAbandoned = errors.New("abandoned")
	errOutOfTime = errors.New("out of time")
)

// hostGone wraps an error of the connection.
type hostGone struct{ error }

// execute returns the run's last report, or nil if the host abandoned it.
func (r *run) execute() (*protocol.Report, error) {
	var value []byte
	r.vm.SetLimits(int64(r.start.Limits.Memory), r.start.Limits.Depth)
	abort := r.vm.Protect(func() {
		r.nextTurn()
		r.installFunctions()
		r.installInput()
		promise, result := r.launch()
		r.loop(promise)
		value = r.encodeResult(result())
		r.runJobs() // getters in the result may have started more
		r.checkRejections()
		r.checkAwaited(promise)
	})
	if abort != nil {
		if gone := (hostGone{}); errors.As(abort.Reason, &gone) {
			return nil, gone.error
		}
		if errors.Is(abort.Reason, errAbandoned) {
			return nil, nil
		}
		return &protocol.Report{Kind: protocol.Failed, Failure: r.report(abort)}, nil
	}
	return &protocol.Report{Kind: protocol.Done, Value: value}, nil
}

func (r *run) installInput() {
	input := r.vm.Decode(r.start.Input)
	if input.IsException() {
		_, message := r.vm.ErrorText(r.vm.Catch(), protocol.MaxText)
		r.fail(protocol.BadRequest, "the input cannot be made a JavaScript value: %s", message)
	}
	r.vm.Define(r.vm.Global(), "input", input, quickjs.Writable|quickjs.Configurable)
}

// loop gives the program one event at a time, and lets it do all that it can
// after each. So only the order of events matters, not how turns group them.
func (r *run) loop(main quickjs.Value) {
	for {
		r.runJobs()
		state, reason := quickjs.State(main)
		if state == quickjs.Rejected {
			r.uncaught(reason, "")
		}
		if state == quickjs.Fulfilled {
			return
		}
		for len(r.inbox) == 0 {
			if r.waiting == 0 && r.timers.next() == protocol.None {
				r.checkRejections()
				r.fail(protocol.Stalled, "the program waits for a promise that nothing is left to settle")
			}
			r.idle(protocol.None)
		}
		event := r.inbox[0]
		r.inbox = r.inbox[1:]
		r.clock.newEvent()
		if event.Timer {
			r.fireTimer()
		} else {
			r.settle(event)
		}
	}
}

func (r *run) runJobs() {
	if thrown, ok := r.vm.RunJobs(); !ok {
		r.uncaught(thrown, "")
	}
}

func (r *run) encodeResult(result quickjs.Value) []byte {
	value, err := r.vm.Encode(result, r.start.Limits.Result)
	switch {
	case err == nil:
	case err.Thrown:
		r.uncaught(r.vm.Catch(), "")
	case err.TooLarge:
		r.fail(protocol.OverLimit, "the result is larger than the limit of %d bytes: return a summary", r.start.Limits.Result)
	default:
		r.fail(protocol.Unserializable, "%s", cannotCross("result"+err.Path(), err))
	}
	return value
}

func cannotCross(path string, err *quickjs.EncodeError) string {
	message := fmt.Sprintf("%s is %s, which cannot leave the program", path, err.Reason)
	if err.Promise {
		message += ": an await is missing"
	}
	return message
}

// idle ends the worker's turn and waits for the next.
func (r *run) idle(blocked int) {
	r.send(&protocol.Report{
		Kind: protocol.Idle, Blocked: blocked, Timer: r.timers.next(), Racing: r.racing(), Outrun: r.givenUp(),
		PeakMemory: int(r.vm.PeakMemory()), Retire: r.shouldRetire(),
	})
	r.flush()
	r.computed += time.Since(r.turnBegan)
	r.nextTurn()
}

func (r *run) nextTurn() {
	ok, err := r.conn.ReadTurn(&r.turn)
	if err != nil {
		r.vm.Abort(hostGone{err})
	}
	if !ok {
		r.vm.Abort(errAbandoned)
	}
	r.turnBegan, r.pipes.spin = time.Now(), r.turn.Spin
	for _, event := range r.turn.Events {
		if !event.Sync {
			r.inbox = append(r.inbox, event)
			continue
		}
		if r.answers == nil {
			r.answers = map[int]protocol.Event{}
		}
		r.answers[event.Call] = event
	}
}

// send buffers a report behind the clock readings that may have shaped it.
func (r *run) send(report *protocol.Report) {
	r.sendReadings()
	r.conn.SendReport(report)
	if r.conn.Unsent() > 64<<10 {
		r.flush()
	}
}

func (r *run) flush() {
	if err := r.conn.Flush(); err != nil {
		r.vm.Abort(hostGone{err})
	}
}

// poll also starts the calls of a program that goes on computing.
func (r *run) poll() error {
	if time.Since(r.turnBegan) >= r.turn.Budget {
		return errOutOfTime
	}
	r.flush()
	return nil
}

// shouldRetire looks at the process only after work that could have grown it.
func (r *run) shouldRetire() bool {
	if computed := r.computed + time.Since(r.turnBegan); !r.grown && computed-r.measuredAt > 2*time.Millisecond {
		r.grown, r.measuredAt = hasGrown(), computed
	}
	return r.grown
}
