package worker

import (
	"container/heap"
	"math"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
)

const (
	// Timers live outside the JavaScript heap, so their number and size are bounded.
	maxTimers    = 10_000
	maxTimerArgs = 32
)

type timer struct {
	id, order, index int
	due, interval    int64 // interval is 0 for a timeout
	callback         quickjs.Value
	args             []quickjs.Value
}

// timers is a heap, by due time and then by the order of setting. The host
// decides when the first one fires.
type timers struct {
	queue []*timer
	byID  map[int]*timer
	count int
}

func (t *timers) Len() int { return len(t.queue) }
func (t *timers) Less(i, j int) bool {
	a, b := t.queue[i], t.queue[j]
	return a.due < b.due || a.due == b.due && a.order < b.order
}

func (t *timers) Swap(i, j int) {
	t.queue[i], t.queue[j] = t.queue[j], t.queue[i]
	t.queue[i].index, t.queue[j].index = i, j
}

func (t *timers) Push(x any) {
	added := x.(*timer)
	added.index = len(t.queue)
	t.queue = append(t.queue, added)
}

func (t *timers) Pop() any {
	t.queue = t.queue[:len(t.queue)-1]
	return nil
}

func (t *timers) next() int64 {
	if len(t.queue) == 0 {
		return protocol.None
	}
	return t.queue[0].due
}

func (w *worker) installTimers() {
	vm := w.vm
	for _, kind := range []string{"Timeout", "Interval"} {
		vm.DefineMethod(vm.Global(), "set"+kind, 2, func(_ int, _ quickjs.Value, args []quickjs.Value) quickjs.Value {
			return w.run.setTimer(args, kind == "Interval")
		})
		vm.DefineMethod(vm.Global(), "clear"+kind, 1, func(_ int, _ quickjs.Value, args []quickjs.Value) quickjs.Value {
			if id := quickjs.Arg(args, 0); id.IsNumber() {
				w.run.removeTimer(w.run.timers.byID[int(id.Float())])
			}
			return quickjs.Undefined
		})
	}
}

func (r *run) setTimer(args []quickjs.Value, repeats bool) quickjs.Value {
	vm, timers := r.vm, &r.timers
	if !vm.IsFunction(quickjs.Arg(args, 0)) {
		return vm.ThrowError("TypeError", "a timer's first argument must be a function")
	}
	delay, ok := vm.ToNumber(quickjs.Arg(args, 1))
	if !ok {
		return quickjs.Exception
	}
	if math.IsNaN(delay) {
		delay = 0
	}
	wait := int64(math.Ceil(min(max(delay, 0), math.MaxInt32)))
	if len(timers.queue) >= maxTimers || len(args) > 2+maxTimerArgs {
		r.fail(protocol.OverLimit, "the limit is %d timers at once, with %d arguments each", maxTimers, maxTimerArgs)
	}
	timers.count++
	t := &timer{
		id: timers.count, order: timers.count, due: r.timerBase() + wait,
		callback: args[0].Dup(), args: slices.Clone(args[min(2, len(args)):]),
	}
	for _, arg := range t.args {
		arg.Dup()
	}
	if repeats {
		t.interval = max(wait, 1)
	}
	if timers.byID == nil {
		timers.byID = map[int]*timer{}
	}
	timers.byID[t.id] = t
	heap.Push(timers, t)
	return quickjs.Number(float64(t.id))
}

func (r *run) removeTimer(t *timer) {
	if t == nil {
		return
	}
	heap.Remove(&r.timers, t.index)
	delete(r.timers.byID, t.id)
	for _, v := range append(t.args, t.callback) {
		r.vm.Free(v)
	}
}

func (r *run) fireTimer() {
	if len(r.timers.queue) == 0 {
		r.fail(protocol.Diverged, "no timer is set where one fired")
	}
	t := r.timers.queue[0]
	held := append([]quickjs.Value{t.callback}, t.args...) // the callback may clear its own timer
	for _, v := range held {
		v.Dup()
	}
	if t.interval == 0 {
		r.removeTimer(t)
	} else {
		r.timers.count++
		t.due, t.order = r.timerBase()+t.interval, r.timers.count
		heap.Fix(&r.timers, 0)
	}
	result := r.vm.Call(held[0], quickjs.Undefined, held[1:]...)
	if result.IsException() {
		r.uncaught(r.vm.Catch(), "")
	}
	for _, v := range append(held, result) {
		r.vm.Free(v)
	}
}
