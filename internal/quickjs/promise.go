package quickjs

import (
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// Deferred is a promise with the functions that settle it.
type Deferred struct{ Promise, resolve, reject Value }

// NewDeferred returns a pending promise, or false if the stack is exhausted.
func (vm *VM) NewDeferred() (Deferred, bool) {
	out := vm.tls.Alloc(32)
	defer vm.tls.Free(32)
	promise := Value(lib.XJS_NewPromiseCapability(vm.tls, vm.ctx, out))
	return Deferred{promise, *at[Value](out), *at[Value](out + 16)}, !promise.IsException()
}

// Settle takes v and settles d with it. The reference to d.Promise remains.
func (vm *VM) Settle(d Deferred, v Value, rejected bool) {
	fn := d.resolve
	if rejected {
		fn = d.reject
	}
	vm.freeAll([]Value{vm.Call(fn, Undefined, v), v, d.resolve, d.reject})
}

// PromiseState is pending, fulfilled or rejected.
type PromiseState int

// The states of a promise.
const (
	Pending   PromiseState = lib.EJS_PROMISE_PENDING
	Fulfilled PromiseState = lib.EJS_PROMISE_FULFILLED
	Rejected  PromiseState = lib.EJS_PROMISE_REJECTED
)

func promiseData(promise Value) *lib.TJSPromiseData {
	return at[lib.TJSPromiseData](*payload[uintptr](promise.ptr()))
}

// State returns the state of a promise, and borrows its value or reason.
func State(promise Value) (PromiseState, Value) {
	d := promiseData(promise)
	return PromiseState(d.Fpromise_state), Value(d.Fpromise_result)
}

// Observed reports whether anything has ever awaited or chained on promise.
func Observed(promise Value) bool { return promiseData(promise).Fis_handled != 0 }

// RunJobs runs microtasks until none is left. If one throws, it returns that
// value and false.
func (vm *VM) RunJobs() (thrown Value, ok bool) {
	for {
		ran := lib.XJS_ExecutePendingJob(vm.tls, vm.rt, 0)
		vm.checkInterrupt()
		if ran < 0 {
			return vm.Catch(), false
		}
		if ran == 0 {
			return Undefined, true
		}
	}
}

// rejections holds a reference to each rejected promise that has no handler,
// with its place in the order of rejection.
type rejections struct {
	order map[uintptr]int
	count int
}

func (r *rejections) reset() { *r = rejections{} }

func onRejection(_ *libc.TLS, _ uintptr, promise, _ lib.TJSValue, handled int32, _ uintptr) {
	vm, p := current, Value(promise)
	vm.checkInterrupt()
	r := &vm.rejections
	if _, known := r.order[p.ptr()]; handled != 0 && known {
		delete(r.order, p.ptr())
		vm.Free(p)
	} else if handled == 0 {
		if r.order == nil {
			r.order = map[uintptr]int{}
		}
		r.count++
		r.order[p.Dup().ptr()] = r.count
	}
}

// UnhandledRejection borrows the reason of the first rejected promise that
// still has no handler. A module's failure is its importer's to handle: the
// engine leaves promises of its own rejected with it.
func (vm *VM) UnhandledRejection() (reason Value, found bool) {
	first := 0
	for p, place := range vm.rejections.order {
		if _, v := State(objectValue(p)); (!found || place < first) && !vm.isModuleFailure(v) {
			reason, first, found = v, place, true
		}
	}
	return reason, found
}

// Outrun reports whether the pending promise leads to one that was settled
// without it, as the loser of a Promise.race does. That tells a promise that a
// program gave up on from one that it forgot.
func Outrun(promise Value) bool {
	w := promiseWalk{seen: map[uintptr]bool{}}
	w.add(promise)
	for len(w.todo) > 0 && !w.settled {
		d := promiseData(w.todo[len(w.todo)-1])
		w.todo = w.todo[:len(w.todo)-1]
		for i := range d.Fpromise_reactions {
			eachLink(&d.Fpromise_reactions[i], func(link uintptr) {
				r := at[lib.TJSPromiseReactionData](link)
				w.follow(Value(r.Fhandler))
				w.follow(Value(r.Fresolving_funcs[0]))
			})
		}
	}
	return w.settled
}

type promiseWalk struct {
	todo    []Value
	seen    map[uintptr]bool
	settled bool
}

func (w *promiseWalk) add(promise Value) {
	if state, _ := State(promise); state != Pending {
		w.settled = true
	} else if !w.seen[promise.ptr()] {
		w.seen[promise.ptr()] = true
		w.todo = append(w.todo, promise)
	}
}

// follow adds the promise that calling fn would help to settle.
func (w *promiseWalk) follow(fn Value) {
	switch fn.class() {
	case lib.EJS_CLASS_PROMISE_RESOLVE_FUNCTION, lib.EJS_CLASS_PROMISE_REJECT_FUNCTION:
		w.add(Value(at[lib.TJSPromiseFunctionData](*payload[uintptr](fn.ptr())).Fpromise))
	case lib.EJS_CLASS_ASYNC_FUNCTION_RESOLVE, lib.EJS_CLASS_ASYNC_FUNCTION_REJECT:
		w.follow(Value(at[lib.TJSAsyncFunctionState](*payload[uintptr](fn.ptr())).Fresolving_funcs[0]))
	case lib.EJS_CLASS_C_FUNCTION_DATA: // an element of Promise.all or its kin
		p := *payload[uintptr](fn.ptr())
		record := at[lib.TJSCFunctionDataRecord](p)
		for _, v := range span[Value](p+unsafe.Sizeof(*record), int(record.Fdata_len)) {
			if v.class() != lib.EJS_CLASS_C_FUNCTION_DATA {
				w.follow(v)
			}
		}
	}
}

// ResolvedBy borrows the promise whose resolve function is fn, if it is one.
func ResolvedBy(fn Value) (Value, bool) {
	if fn.class() != lib.EJS_CLASS_PROMISE_RESOLVE_FUNCTION {
		return Undefined, false
	}
	return Value(at[lib.TJSPromiseFunctionData](*payload[uintptr](fn.ptr())).Fpromise), true
}

// IsPromise reports whether v is a native promise.
func (v Value) IsPromise() bool { return v.class() == lib.EJS_CLASS_PROMISE }
