package script

import (
	"bytes"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/protocol"
)

// replay is what a resumed program must do again before it may do anything new.
type replay struct {
	replaying bool
	past      []protocol.Event
	repeated  int // calls that the program has made again
	expected  int // calls in the ledger
	// exact says that the ledger ends where the program waited. After a crash it
	// may end in the middle of a turn.
	exact     bool
	clock     time.Duration // the run's clock at the ledger's end
	semantics int
}

// catchUp takes the first turn and, for a resumed run, all that are recorded.
// The worker gets the events in bulk, and no call starts meanwhile.
func (r *run) catchUp() *Error {
	r.repeated, r.expected = 0, len(r.calls)
	r.replaying = r.expected > 0
	r.setClock(r.clock)
	for past := r.past; ; {
		n := 0
		for size := 0; n < len(past) && size < turnBytes; n++ {
			size += len(past[n].Value) + 1
		}
		err := r.turn(past[:n])
		if !r.replaying {
			return err
		}
		ended := r.result.Status != "" || err != nil && isProgramsOwn(err.Code)
		if past = past[n:]; err != nil && !ended {
			return err
		}
		switch {
		case ended && (r.exact || r.repeated < r.expected):
			if r.result.Status = ""; err != nil {
				return r.diverged("it failed where it had not: %v", err)
			}
			return r.diverged("it returned where it had not")
		case len(past) > 0 && !ended: // a turn may have held events that the program ended before
			if r.runner.pool.Resume(r.ctx, r.worker) != nil {
				return r.expired()
			}
		case r.repeated < r.expected:
			return r.diverged("it did not make call %d, of %s", r.repeated+1, r.calls[r.repeated].Function)
		default:
			if r.replaying = false; r.exact {
				r.setClock(r.clock) // timers have as long left as at the pause
				r.idleAt = r.clock
			}
			if err != nil || ended {
				return err
			}
			return r.rejoin()
		}
	}
}

// isProgramsOwn reports whether a failure would be the same under any limits, anywhere.
func isProgramsOwn(code Code) bool {
	return code == CodeException || code == CodeSyntax || code == CodeUnawaited || code == CodeStalled || code == CodeSerialization
}

// checkRepeat compares a call with the ledger. It returns false for a new call.
func (r *run) checkRepeat(c *call) (repeat bool, err *Error) {
	if r.repeated == r.expected {
		if r.replaying && r.exact {
			return false, r.diverged("it made a new call, of %s", c.Function)
		}
		return false, nil
	}
	recorded := r.calls[r.repeated]
	r.repeated++
	if recorded.Function != c.Function {
		return true, r.diverged("call %d is of %s, and was of %s", recorded.ID, c.Function, recorded.Function)
	}
	if !sameValue(recorded.Arguments, c.Arguments) {
		return true, r.diverged("call %d, of %s, has other arguments", recorded.ID, c.Function)
	}
	return true, nil
}

// sameValue allows for another release's spelling of the same value.
func sameValue(a, b Value) bool { return bytes.Equal(a.bytes(), b.bytes()) || a.String() == b.String() }

func (r *run) diverged(format string, args ...any) *Error {
	why := "The functions on offer may differ."
	if r.semantics != ledger.Semantics {
		why = fmt.Sprintf("It was paused by a release with version %d of the guest's semantics, and this is version %d.", r.semantics, ledger.Semantics)
	}
	return newError(CodeContinuation, nil, "the program does not replay as it ran, so nothing new was called: %s. %s", fmt.Sprintf(format, args...), why)
}
