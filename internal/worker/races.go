package worker

import "github.com/paddock-sandbox/paddock/internal/quickjs"

// This file tells the host when the order of outcomes can change a result,
// which it needs to know while a call waits for a person.

func (w *worker) watchRaces() {
	vm := w.vm
	promise := vm.Lookup("Promise")
	for _, name := range []string{"race", "any"} {
		original := vm.Get(promise, name)
		vm.DefineMethod(promise, name, 1, func(_ int, this quickjs.Value, args []quickjs.Value) quickjs.Value {
			race := vm.Call(original, this, args...)
			if race.IsPromise() {
				vm.Watch(&w.run.races, quickjs.Watched{Promise: race.Dup()}, func(p quickjs.Value) bool { return !quickjs.IsPending(p) })
			}
			return race
		})
	}
}

// racing reports whether a Promise.race or Promise.any is undecided, or the
// program holds a pending call that it could yet put in one.
func (r *run) racing() bool {
	for ; len(r.loose) > 0; r.loose = r.loose[:len(r.loose)-1] {
		if c := r.calls[r.loose[len(r.loose)-1]]; c.pending && !quickjs.Observed(c.deferred.Promise) {
			return true
		}
	}
	for ; len(r.races) > 0; r.races = r.races[:len(r.races)-1] {
		last := r.races[len(r.races)-1].Promise
		if quickjs.IsPending(last) {
			return true
		}
		r.vm.Free(last)
	}
	return false
}

// givenUp selects the open calls that only settled promises waited for.
func (r *run) givenUp() (outrun []int) {
	for _, id := range r.turn.Open {
		if id < len(r.calls) && r.calls[id].pending && quickjs.Unwanted(r.calls[id].deferred.Promise) {
			outrun = append(outrun, id)
		}
	}
	return outrun
}
