package quickjs

import (
	"maps"
	"slices"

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
// still has no handler.
func (vm *VM) UnhandledRejection() (reason Value, found bool) {
	order := vm.rejections.order
	failures := vm.moduleFailures()
	for _, p := range slices.SortedFunc(maps.Keys(order), func(a, b uintptr) int { return order[a] - order[b] }) {
		_, reason = State(objectValue(p))
		// For a module that throws, the engine leaves one promise of its own rejected.
		before := len(failures)
		failures = slices.DeleteFunc(failures, func(v Value) bool { return v == reason })
		if len(failures) == before {
			return reason, true
		}
	}
	return Undefined, false
}

// IsPromise reports whether v is a native promise.
func (v Value) IsPromise() bool { return v.class() == lib.EJS_CLASS_PROMISE }
