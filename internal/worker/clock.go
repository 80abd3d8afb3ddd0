package worker

import (
	"math/rand/v2"
	"time"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

// clock is a run's source of time and chance. Every reading of the time is
// reported, and chance follows from the seed, so that a replay sees the same.
type clock struct {
	unsent    []protocol.Reading
	timerBase int64
	hasBase   bool
	random    *rand.ChaCha8
}

func (w *worker) installClock() {
	vm := w.vm
	vm.SetClock(func() float64 {
		r := w.run
		r.clock.hasBase = false // a timer set after this must not fire early by this reading
		return float64(r.read(r.turn.Epoch))
	})
	vm.DefineMethod(vm.Get(vm.Global(), "Math"), "random", 0, func(int, quickjs.Value, []quickjs.Value) quickjs.Value {
		return quickjs.Number(float64(w.run.generator().Uint64()>>11) / (1 << 53))
	})
}

func (r *run) generator() *rand.ChaCha8 {
	if r.clock.random == nil {
		r.clock.random = rand.NewChaCha8(r.start.Seed)
	}
	return r.clock.random
}

// read returns the next recorded reading or, after those, the milliseconds for
// which the run has been active, plus offset.
func (r *run) read(offset int64) int64 {
	if recorded := r.start.Readings; len(recorded) > 0 {
		if recorded[0].Count--; recorded[0].Count == 0 {
			r.start.Readings = recorded[1:]
		}
		return recorded[0].Value
	}
	c, now := &r.clock, offset+(r.turn.Elapsed+time.Since(r.turnBegan)).Milliseconds()
	if last := len(c.unsent) - 1; last >= 0 && c.unsent[last].Value == now {
		c.unsent[last].Count++
		return now
	}
	if len(c.unsent) >= 1024 {
		r.sendReadings()
	}
	c.unsent = append(c.unsent, protocol.Reading{Value: now, Count: 1})
	return now
}

func (r *run) sendReadings() {
	if len(r.clock.unsent) > 0 {
		r.conn.SendReport(&protocol.Report{Kind: protocol.Clock, Readings: r.clock.unsent})
		r.clock.unsent = r.clock.unsent[:0]
	}
}

// timerBase is the same for timers set together, so that their delays alone order them.
func (r *run) timerBase() int64 {
	if !r.clock.hasBase {
		r.clock.timerBase, r.clock.hasBase = r.read(0), true
	}
	return r.clock.timerBase
}

func (c *clock) newEvent() { c.hasBase = false }
