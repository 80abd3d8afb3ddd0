package script

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/pool"
	"github.com/paddock-sandbox/paddock/internal/protocol"
)

// killGrace is the time that a worker has, after its budget, to say where the
// program was. Some built-ins never look at the clock.
const killGrace = 25 * time.Millisecond

// conversation is a run's hold on its worker, which is not trusted.
type conversation struct {
	worker    *pool.Worker
	watchdog  *time.Timer
	idle      protocol.Report  // how the last turn ended
	events    []protocol.Event // a buffer
	waiting   bool             // the worker waits for a turn
	sound     bool             // the worker holds no run, and can serve another
	heard     bool
	stillborn bool // the worker was dead before it saw the run
	logBytes  int
}

// converse takes turns with the worker until the run ends.
func (r *run) converse() *Error {
	if r.caller.Done() != nil {
		stop := context.AfterFunc(r.caller, r.worker.Kill)
		defer func() {
			if !stop() {
				r.sound, r.waiting = false, false
			}
		}()
	}
	r.worker.Conn.SendStart(&r.start)
	if err := r.catchUp(); err != nil {
		return err
	}
	sole, err := r.advance()
	if sole != nil {
		return r.relay(sole)
	}
	return err
}

// advance goes on until the run ends, or until all that it can do is to run one
// call, which it returns.
func (r *run) advance() (sole *invocation, err *Error) {
	for err == nil && r.result.Status == "" {
		if sole, err = r.soleCall(); sole != nil || err != nil {
			return sole, err
		}
		if r.events, err = r.nextEvents(r.events[:0]); err != nil {
			break
		}
		if len(r.events) == 0 {
			r.result.Status = StatusInterrupted
			break
		}
		if r.runner.pool.Resume(r.ctx, r.worker) != nil {
			return nil, r.expired()
		}
		err = r.turn(r.events)
	}
	return nil, err
}

func (r *run) release() {
	if r.waiting && !r.idle.Retire {
		r.worker.Conn.SendAbandon()
		// A worker that stopped reading could let the pipe fill.
		r.watchdog.Reset(killGrace)
		r.sound = r.worker.Conn.Flush() == nil
		r.sound = r.watchdog.Stop() && r.sound
	}
	r.runner.pool.Release(r.worker, r.sound)
}

// turn lets the program compute until it waits or ends.
func (r *run) turn(events []protocol.Event) *Error {
	conn, began := r.worker.Conn, time.Now()
	deadline, _ := r.ctx.Deadline()
	budget := min(deadline.Sub(began), r.limits.Compute-r.result.Stats.Compute)
	if budget <= 0 {
		return r.expired()
	}
	if r.watchdog == nil {
		r.watchdog = time.AfterFunc(budget+killGrace, r.worker.Kill)
	} else {
		r.watchdog.Reset(budget + killGrace)
	}
	r.waiting = false
	conn.SendTurn(&protocol.Turn{Budget: budget, Elapsed: r.elapsed(), Epoch: r.epoch, Spin: r.worker.Spin, Events: events, Open: r.open})
	err := conn.Flush()
	unsent := err != nil
	var report protocol.Report
	var failure *Error
	for err == nil && failure == nil && report.Kind < protocol.Idle {
		if err = conn.ReadReport(&report, &r.start.Limits); err == nil {
			r.heard = true
			failure = r.hear(&report)
		}
		// The calls of a program that goes on computing start at once.
		if err == nil && failure == nil && !conn.Buffered() && report.Kind < protocol.Idle {
			failure = r.dispatch()
		}
	}
	killed := !r.watchdog.Stop()
	r.result.Stats.Compute += time.Since(began)
	if killed {
		r.sound, r.waiting = false, false
	}
	switch {
	case err != nil && (killed || r.ended()), killed && report.Kind == protocol.Idle:
		return r.expired()
	case errors.Is(err, protocol.ErrViolation):
		return misbehaved(err)
	case err != nil:
		return r.autopsy(unsent)
	case report.Kind == protocol.Failed:
		return r.failure(&report.Failure)
	case report.Kind == protocol.Idle:
		r.runner.pool.Yield(r.worker)
	}
	return failure
}

func misbehaved(err error) *Error {
	return newError(CodeWorker, err, "the worker misbehaved and was ended: %v", err)
}

// hear takes in one report.
func (r *run) hear(report *protocol.Report) *Error {
	if report.Kind >= protocol.Idle {
		r.result.Stats.PeakMemoryBytes = min(report.PeakMemory, r.limits.MemoryBytes)
	}
	switch report.Kind {
	case protocol.Call, protocol.Import:
		return r.addCall(report)
	case protocol.Clock:
		return r.addReadings(report.Readings)
	case protocol.Log:
		if r.logBytes += len(report.Text) + 1; r.logBytes > r.limits.ConsoleBytes+protocol.MaxText {
			return misbehaved(protocol.Violation("too much console output"))
		}
		r.result.Logs = append(r.result.Logs, Log{protocol.Levels[report.Level], report.Text})
	case protocol.Idle:
		if b := report.Blocked; b != protocol.None && (b >= len(r.calls) || !r.calls[b].fn.sync || r.calls[b].delivered && !r.replaying) {
			return misbehaved(protocol.Violation("it waits for no synchronous call"))
		}
		r.idle, r.waiting, r.idleAt = *report, true, r.elapsed()
		r.forgo(report.Outrun)
	case protocol.Done:
		r.result.Status, r.result.Value, r.sound = StatusCompleted, trustedValue(report.Value), !report.Retire
	case protocol.Failed:
		// A program that reached a limit may have been probing the engine.
		cause := report.Failure.Cause
		r.sound = !report.Retire && cause != protocol.OutOfTime && cause != protocol.OutOfMemory && cause != protocol.OverLimit
	default:
		return misbehaved(protocol.Violation("a handshake during a run"))
	}
	return nil
}

var codes = [...]Code{
	protocol.Syntax: CodeSyntax, protocol.Exception: CodeException, protocol.OutOfTime: CodeTimeout,
	protocol.OutOfMemory: CodeMemory, protocol.OverLimit: CodeLimit, protocol.Unserializable: CodeSerialization,
	protocol.Unawaited: CodeUnawaited, protocol.Stalled: CodeStalled, protocol.Diverged: CodeContinuation,
	protocol.BadRequest: CodeSerialization,
}

func (r *run) failure(f *protocol.Failure) *Error {
	e := &Error{Code: codes[f.Cause], Name: f.Name, Message: f.Message}
	switch {
	case f.Cause == protocol.OutOfTime:
		e = r.expired()
	case f.Cause == protocol.OutOfMemory:
		e = r.outOfMemory(nil)
	case f.Cause == protocol.Diverged:
		e = r.diverged("%s", f.Message)
	case f.Call != protocol.None && f.Call < len(r.calls):
		e.cause = r.calls[f.Call].Err
		if errors.As(e.cause, new(*Error)) {
			e.cause = nestedError{e.cause}
		} else if errors.As(e.cause, new(outputError)) {
			e.Code = CodeSerialization
		}
	}
	e.Stack, e.Line, e.Column = f.Stack, f.Line, f.Column
	return e
}

func (r *run) outOfMemory(cause error) *Error {
	return newError(CodeMemory, cause, "the program needs more memory than the limit of %d bytes", r.limits.MemoryBytes)
}

// autopsy explains a worker that died by no act of the run's.
func (r *run) autopsy(unsent bool) *Error {
	r.waiting = false
	death := r.worker.Autopsy()
	r.stillborn = r.worker.Reused && !r.heard && (unsent || death.Unread)
	switch cause := errors.New(death.Detail); {
	case death.OutOfStack:
		return newError(CodeLimit, cause, "the program or its source is nested too deeply")
	case death.OutOfMemory:
		return r.outOfMemory(cause)
	default:
		return newError(CodeWorker, cause, "the worker process ended: %v", cause)
	}
}

// workerGone explains a wait on the host that the run's end, or the worker's, cut short.
func (r *run) workerGone() *Error {
	if r.ended() {
		return r.expired()
	}
	return r.autopsy(false)
}
