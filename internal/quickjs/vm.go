// Package quickjs drives the QuickJS engine: one runtime whose whole heap is a
// single arena that can be saved and restored.
//
// The engine is not memory-safe, so only a confined worker process calls this
// package. Nothing here is safe for concurrent use.
//
// Values are reference-counted. A function borrows its arguments unless it says
// that it takes them, and the caller owns what it returns. A leaked reference
// costs memory only until the next [VM.Reset].
package quickjs

import (
	"errors"
	"fmt"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// ErrMemory is the reason for an [Abort] when the heap is exhausted.
var ErrMemory = errors.New("out of memory")

// current is the VM that the engine's callbacks act on.
var current *VM

// VM is a JavaScript runtime with one realm.
type VM struct {
	// Poll, if set, is called every few thousand operations of a running
	// program. If it returns an error, the program is aborted with it.
	Poll func() error
	// Import, if set, returns the name and the code of the module that importer
	// asks for. On failure it throws and returns false.
	Import func(importer, specifier string) (name, code string, ok bool)
	// Missing, if set, is told when a program reads a name that an object from
	// [VM.NewNamespace], or the global object, lacks. The name is needed if the
	// program is about to call it, or reads it as a variable: then Missing must
	// throw. The result is the value of the property.
	Missing func(namespace Value, name string, needed bool) Value

	tls         *libc.TLS
	rt, ctx     uintptr
	heap        heap
	natives     []Native
	rejections  rejections
	started     Watchlist // async functions that suspended
	interrupted *Abort    // why Poll stopped the program, while the engine unwinds
	compiler    uintptr   // the engine's compiler, which is detached while programs run
	imported    string    // the code that Import last returned
	builtins    builtins
	namespace   Value // prototype of namespaces
	stringifier stringifier
	parser      parser
}

// New boots a VM whose programs can use up to capacity bytes. It makes every
// earlier VM of the process unusable.
func New(capacity int64) (*VM, error) {
	size := (uintptr(capacity) + bootSpace + 0xffff) &^ 0xffff
	base, err := reservePages(size)
	if err != nil {
		return nil, fmt.Errorf("reserve %d bytes for the heap: %w", size, err)
	}
	vm := &VM{tls: libc.NewTLS(), heap: heap{arena: newArena(base, size), base: base, size: size}}
	current = vm
	vm.pinScratchPages()

	functions := vm.tls.Alloc(int(unsafe.Sizeof(lib.TJSMallocFunctions{})))
	*at[lib.TJSMallocFunctions](functions) = lib.TJSMallocFunctions{
		Fjs_malloc:             funcPointer(heapMalloc),
		Fjs_free:               funcPointer(heapFree),
		Fjs_realloc:            funcPointer(heapRealloc),
		Fjs_malloc_usable_size: funcPointer(heapUsableSize),
	}
	vm.rt = lib.XJS_NewRuntime2(vm.tls, functions, 0)
	vm.tls.Free(int(unsafe.Sizeof(lib.TJSMallocFunctions{})))
	vm.ctx = lib.XJS_NewContext(vm.tls, vm.rt)
	useUTC(vm)

	vm.compiler, vm.context().Feval_internal = vm.context().Feval_internal, 0
	lib.XJS_SetInterruptHandler(vm.tls, vm.rt, funcPointer(onPoll), 0)
	lib.XJS_SetHostPromiseRejectionTracker(vm.tls, vm.rt, funcPointer(onRejection), 0)
	lib.XJS_SetModuleLoaderFunc(vm.tls, vm.rt, funcPointer(onResolveModule), funcPointer(onLoadModule), 0)
	vm.defineClasses()
	vm.findBuiltins()
	vm.watchAsyncFunctions()
	vm.guardPromises()
	vm.speedUpJSON()
	vm.speedUpReplace()
	return vm, nil
}

// pinScratchPages keeps one block of each common size alive in the C library's
// allocator. Every JavaScript call takes its frame from there, and a page that
// becomes empty would be set up again for the next call.
func (vm *VM) pinScratchPages() {
	for size := uint64(16); size <= 1024; size *= 2 {
		libc.Xmalloc(vm.tls, size)
	}
}

func (vm *VM) runtime() *lib.TJSRuntime { return at[lib.TJSRuntime](vm.rt) }
func (vm *VM) context() *lib.TJSContext { return at[lib.TJSContext](vm.ctx) }

// Abort says why and where a program was stopped.
type Abort struct {
	Reason error
	Stack  []Frame
}

// Abort leaves the engine at once, running no catch or finally block, and
// makes [VM.Protect] return. Only [VM.Reset] may follow.
func (vm *VM) Abort(reason error) {
	panic(&Abort{reason, vm.Stack(MaxFrames)})
}

// Protect calls f, and reports whether it was aborted.
func (vm *VM) Protect(f func()) (abort *Abort) {
	defer func() {
		if r := recover(); r != nil {
			var ok bool
			if abort, ok = r.(*Abort); !ok {
				panic(r)
			}
		}
	}()
	f()
	return nil
}

// onPoll does not abort straight away, because only the engine's own
// "interrupted" error knows the exact position. A promise can swallow that
// error, so the abort follows at the next chance: see checkInterrupt.
func onPoll(_ *libc.TLS, _, _ uintptr) int32 {
	vm := current
	vm.checkInterrupt()
	if vm.Poll == nil {
		return 0
	}
	if err := vm.Poll(); err != nil {
		vm.interrupted = &Abort{err, vm.Stack(MaxFrames)}
		vm.context().Finterrupt_counter = 1
		return 1
	}
	return 0
}

// checkInterrupt is called wherever control returns from a program to Go.
func (vm *VM) checkInterrupt() {
	if vm.interrupted == nil {
		return
	}
	abort := vm.interrupted
	vm.interrupted = nil
	if e, ok := vm.newestEngineError(); ok {
		abort.Stack = vm.ErrorStack(e)
	}
	panic(abort)
}

// newestEngineError looks through the most recently made objects.
func (vm *VM) newestEngineError() (Value, bool) {
	head := &vm.runtime().Fgc_obj_list
	p := head.Fprev
	for range 64 {
		if p == uintptr(unsafe.Pointer(head)) {
			break
		}
		if collectedKind(p) == lib.EJS_GC_OBJ_TYPE_JS_OBJECT && vm.IsEngineLimit(objectValue(p)) {
			return objectValue(p), true
		}
		p = at[lib.Tlist_head](p).Fprev
	}
	return Undefined, false
}
