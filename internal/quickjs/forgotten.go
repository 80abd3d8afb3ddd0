package quickjs

import (
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// Watched is a promise, with the function that made it or a number of the caller's.
type Watched struct {
	Promise, Function Value
	Number            int
}

// Watchlist holds promises until they no longer matter. A promise keeps its
// value alive, so the list must not wait for the run's end to let go.
type Watchlist []Watched

// Watch takes the references in item and adds it to list. Then it looks at a
// few older entries, and drops those that done selects.
func (vm *VM) Watch(list *Watchlist, item Watched, done func(promise Value) bool) {
	for range min(len(*list), 4) {
		oldest := (*list)[0]
		if *list = (*list)[1:]; done(oldest.Promise) {
			vm.freeAll([]Value{oldest.Promise, oldest.Function})
		} else {
			*list = append(*list, oldest)
		}
	}
	*list = append(*list, item)
}

type callHook = func(*libc.TLS, uintptr, lib.TJSValue, lib.TJSValue, int32, uintptr, int32) lib.TJSValue

// watchAsyncFunctions makes every async function that suspends known to [VM.Forgotten].
func (vm *VM) watchAsyncFunctions() {
	call := &vm.class(lib.EJS_CLASS_ASYNC_FUNCTION).Fcall
	vm.builtins.callAsync, *call = funcAt[callHook](*call), funcPointer(callAsync)
}

func callAsync(tls *libc.TLS, ctx uintptr, fn, this lib.TJSValue, argc int32, argv uintptr, flags int32) lib.TJSValue {
	vm := current
	promise := Value(vm.builtins.callAsync(tls, ctx, fn, this, argc, argv, flags))
	if promise.IsPromise() && IsPending(promise) {
		vm.Watch(&vm.started, Watched{Promise: promise.Dup(), Function: Value(fn).Dup()}, leavesNothing)
	}
	return promise.c()
}

// leavesNothing reports whether ignoring promise can no longer lose anything.
// An ignored rejection is reported by other means.
func leavesNothing(promise Value) bool {
	state, v := State(promise)
	return Observed(promise) || state == Rejected || state == Fulfilled && v.IsUndefined()
}

// IsPending reports whether promise is not yet settled.
func IsPending(promise Value) bool {
	return promiseData(promise).Fpromise_state == lib.EJS_PROMISE_PENDING
}

// Forgotten finds an async function, other than that of main, which nothing
// awaited and which is unfinished or has a value.
func (vm *VM) Forgotten(main Value) (Frame, bool) {
	for _, w := range vm.started {
		if !w.Promise.Same(main) && !leavesNothing(w.Promise) && (!IsPending(w.Promise) || !vm.settlesInVain(w.Promise)) {
			return vm.frame(bytecodeOf(w.Function), ^uintptr(0)), true
		}
	}
	return Frame{}, false
}

// Outrun reports whether the pending promise leads to one that was settled
// without it, as the loser of a Promise.race does. That tells a promise that a
// program gave up on from one that it forgot.
func Outrun(promise Value) bool {
	w := promiseWalk{seen: map[uintptr]bool{}}
	w.add(promise)
	return w.run()
}

// Unwanted is Outrun, for a promise that also leads nowhere else.
func Unwanted(promise Value) bool {
	w := promiseWalk{seen: map[uintptr]bool{}}
	w.add(promise)
	outrun := false
	for w.run() {
		outrun = true
	}
	return outrun && !w.endsPending
}

// settlesInVain is Outrun for whatever the suspended async function that
// returned promise could settle.
func (vm *VM) settlesInVain(promise Value) bool {
	w := promiseWalk{seen: map[uintptr]bool{}}
	eachLink(&vm.runtime().Fgc_obj_list, func(p uintptr) {
		if collectedKind(p) != lib.EJS_GC_OBJ_TYPE_ASYNC_FUNCTION {
			return
		}
		state := at[lib.TJSAsyncFunctionState](p)
		if resolve := Value(state.Fresolving_funcs[0]); resolve.class() == lib.EJS_CLASS_PROMISE_RESOLVE_FUNCTION && promiseOf(resolve).Same(promise) {
			w.addSuspended(state)
		}
	})
	return w.run()
}

func promiseOf(settler Value) Value {
	return Value(at[lib.TJSPromiseFunctionData](*payload[uintptr](settler.ptr())).Fpromise)
}

// promiseWalk follows promises and the functions that help to settle them.
type promiseWalk struct {
	todo []Value
	seen map[uintptr]bool
	// endsPending says that it reached a pending promise that nothing waits for, as a program's own is.
	endsPending bool
}

func (w *promiseWalk) add(v Value) {
	if v.IsObject() && !w.seen[v.ptr()] {
		w.seen[v.ptr()] = true
		w.todo = append(w.todo, v)
	}
}

// addSettler adds v only if it is a promise's resolve or reject function.
func (w *promiseWalk) addSettler(v Value) {
	if class := v.class(); class == lib.EJS_CLASS_PROMISE_RESOLVE_FUNCTION || class == lib.EJS_CLASS_PROMISE_REJECT_FUNCTION {
		w.add(v)
	}
}

func (w *promiseWalk) addSuspended(state *lib.TJSAsyncFunctionState) {
	w.add(Value(state.Fresolving_funcs[0]))
	if state.Fis_completed == 0 {
		w.add(Value(state.Fframe.Fcur_func))
		for _, arg := range span[Value](state.Fframe.Farg_buf, int(state.Fframe.Farg_count)) {
			w.addSettler(arg)
		}
	}
}

// run goes on to the next settled promise, and reports whether there was one.
func (w *promiseWalk) run() (settled bool) {
	for len(w.todo) > 0 {
		v := w.todo[len(w.todo)-1]
		if w.todo = w.todo[:len(w.todo)-1]; v.IsPromise() && !IsPending(v) {
			return true
		}
		w.follow(v)
	}
	return false
}

func (w *promiseWalk) follow(v Value) {
	data := *payload[uintptr](v.ptr())
	switch v.class() {
	case lib.EJS_CLASS_PROMISE:
		w.endsPending = w.endsPending || !Observed(v)
		for i := range promiseData(v).Fpromise_reactions {
			eachLink(&promiseData(v).Fpromise_reactions[i], func(link uintptr) {
				r := at[lib.TJSPromiseReactionData](link)
				w.add(Value(r.Fhandler))
				// What then() returned matters only if something waits for it.
				if chained := Value(r.Fresolving_funcs[0]); chained.class() == lib.EJS_CLASS_PROMISE_RESOLVE_FUNCTION && Observed(promiseOf(chained)) {
					w.add(chained)
				}
			})
		}
	case lib.EJS_CLASS_PROMISE_RESOLVE_FUNCTION, lib.EJS_CLASS_PROMISE_REJECT_FUNCTION:
		w.add(promiseOf(v))
	case lib.EJS_CLASS_ASYNC_FUNCTION_RESOLVE, lib.EJS_CLASS_ASYNC_FUNCTION_REJECT:
		w.addSuspended(at[lib.TJSAsyncFunctionState](data))
	case lib.EJS_CLASS_BYTECODE_FUNCTION, lib.EJS_CLASS_ASYNC_FUNCTION: // as in v => resolve(v)
		for _, captured := range span[uintptr](payload[[2]uintptr](v.ptr())[1], int(bytecodeOf(v).Fclosure_var_count)) {
			w.addSettler(*at[Value](at[lib.TJSVarRef](captured).Fpvalue))
		}
	case lib.EJS_CLASS_C_FUNCTION_DATA: // part of Promise.all, of its kin, or of an async generator
		record := at[lib.TJSCFunctionDataRecord](data)
		for _, held := range span[Value](data+unsafe.Sizeof(*record), int(record.Fdata_len)) {
			if w.addSettler(held); held.class() == lib.EJS_CLASS_ASYNC_GENERATOR {
				w.add(held)
			}
		}
	case lib.EJS_CLASS_ASYNC_GENERATOR:
		if data != 0 {
			eachLink(&at[lib.TJSAsyncGeneratorData](data).Fqueue, func(link uintptr) {
				w.add(Value(at[lib.TJSAsyncGeneratorRequest](link).Fpromise))
			})
		}
	}
}

// guardPromises stops a promise from passing silently for text, a number or data.
func (vm *VM) guardPromises() {
	refuse := func(int, Value, []Value) Value {
		return vm.ThrowError("TypeError", "a promise is used in place of its value: an await is missing")
	}
	proto := vm.classProto(lib.EJS_CLASS_PROMISE)
	vm.defineMethod(proto, lib.EJS_ATOM_Symbol_toPrimitive, "[Symbol.toPrimitive]", 1, refuse)
	vm.DefineMethod(proto, "toJSON", 0, refuse)
}
