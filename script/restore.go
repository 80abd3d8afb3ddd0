package script

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/ledger"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

var outcomeKinds = map[CallStatus]ledger.Kind{CallCompleted: ledger.Complete, CallFailed: ledger.Fail, CallUnknown: ledger.Unknown}

// restore brings the run to the state that entries lead to.
func (r *run) restore(entries []ledger.Entry) error {
	for _, e := range entries {
		if !r.apply(e) {
			return ledger.ErrMalformed
		}
		if e.Kind < ledger.Claim && e.Kind != ledger.Clock {
			r.entries = append(r.entries, e)
		}
	}
	return nil
}

// apply reports whether e makes sense at this point of a run.
func (r *run) apply(e ledger.Entry) bool {
	switch e.Kind {
	case ledger.Input, ledger.Call, ledger.Ask, ledger.Answer, ledger.Complete, ledger.Fail, ledger.Unknown, ledger.Value:
		size, err := wire.Check(e.Data, math.MaxInt32)
		if err != nil {
			return false
		}
		if e.Kind != ledger.Input {
			r.recorded += size
		}
	}
	at := time.Duration(e.Number) * time.Microsecond
	switch e.Kind {
	case ledger.Source:
		r.result.RunID, r.semantics = e.Name, e.Index
		r.start.Source, r.start.Language, r.start.Input = string(e.Data), protocol.Language(e.Number), Value{}.bytes()
		return len(e.Name) == 32 && len(r.entries) == 0
	case ledger.Seed:
		return copy(r.start.Seed[:], e.Data) == len(r.start.Seed)
	case ledger.Input:
		r.start.Input = e.Data
	case ledger.Limit:
		return r.sealed.set(e.Name, e.Number)
	case ledger.Label:
		r.labels = append(r.labels, e.Name)
	case ledger.Call:
		r.calls = append(r.calls, &call{
			Call: Call{ID: len(r.calls) + 1, Function: e.Name, Arguments: trustedValue(e.Data), Status: CallSkipped},
			fn:   Function{sync: e.Number == 1},
		})
		r.recorded += entryCost
	case ledger.Timer:
		r.past, r.exact = append(r.past, protocol.Event{Timer: true}), false
		r.recorded += entryCost
	case ledger.Reading:
		r.start.Readings = append(r.start.Readings, protocol.Reading{Value: e.Number, Count: e.Index})
		r.recorded, r.readIn = r.recorded+entryCost, r.round
		return e.Index > 0
	case ledger.Clock:
		r.clock = max(r.clock, at)
	case ledger.Pause:
		r.clock, r.start.SeenLogs, r.exact, r.round = at, e.Index, true, r.round+1
	case ledger.Claim, ledger.Beat, ledger.Release:
	case ledger.Value:
		r.result.Value = trustedValue(e.Data)
	case ledger.End:
		var end ending
		err := json.Unmarshal(e.Data, &end)
		r.result.Status, r.result.Error, r.result.Logs, r.result.Continuation = end.Status, end.Error, end.Logs, end.Continuation
		return err == nil
	default:
		return e.Index < len(r.calls) && r.applyToCall(r.calls[e.Index], e, at)
	}
	return true
}

func (r *run) applyToCall(c *call, e ledger.Entry, at time.Duration) bool {
	was := c.Status
	switch e.Kind {
	case ledger.Start:
		if e.Number == ledger.Withdrawn {
			if was == CallCanceled {
				c.withdraw()
			}
			return was == CallCanceled
		}
		startable := was == CallSkipped || was == CallCanceled || c.answered
		c.answered = false
		c.begin()
		return startable
	case ledger.Ask:
		c.Status, c.payload, c.due, c.dueIn = CallInterrupted, trustedValue(e.Data), at, r.round
		return was == CallCanceled
	case ledger.Answer:
		open := was == CallInterrupted && !c.answered
		c.answers, c.answered, c.answeredIn = append(c.answers, Answer{c.payload, trustedValue(e.Data)}), true, r.round
		return open
	case ledger.Deliver:
		i := slices.Index(r.ready, c)
		if i < 0 {
			return false
		}
		r.past, r.exact = append(r.past, r.takeReady(i)), false
		return true
	}
	for status, kind := range outcomeKinds {
		if kind == e.Kind {
			c.Status, c.Value, c.Replayed = status, trustedValue(e.Data), true
			r.makeReady(c, at)
			return was == CallCanceled
		}
	}
	return false
}
