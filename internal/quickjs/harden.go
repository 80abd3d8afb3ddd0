package quickjs

import (
	"fmt"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// Harden removes dynamic code and what cannot be replayed, and freezes every
// built-in object, those without a global name too. The global object stays
// open to new names, but those it has now are fixed.
func (vm *VM) Harden() {
	global := vm.Global()
	for _, name := range []string{"SharedArrayBuffer", "Atomics", "WeakRef", "FinalizationRegistry", "InternalError"} {
		vm.Delete(global, name)
	}
	vm.refuseDynamicCode()
	vm.reportLimitsAsRangeErrors()

	// The engine's own setter for this refuses on instances of a frozen prototype.
	vm.allowOverride(vm.classProto(lib.EJS_CLASS_ITERATOR), lib.EJS_ATOM_constructor, Value(vm.context().Fiterator_ctor).Dup())
	lib.XJS_SetPrototype(vm.tls, vm.ctx, global.c(), vm.namespace.c())
	h := hardener{vm: vm, seen: map[uintptr]bool{global.ptr(): true}, math: vm.Lookup("Math")}
	for _, key := range vm.ownKeys(global, lib.MJS_GPN_STRING_MASK) {
		h.visit(vm.get(global, key))
		lib.XJS_DefineProperty(vm.tls, vm.ctx, global.c(), uint32(key), Undefined.c(), Undefined.c(), Undefined.c(),
			lib.MJS_PROP_HAS_WRITABLE|lib.MJS_PROP_HAS_CONFIGURABLE)
	}
	for class := range uint16(vm.runtime().Fclass_count) {
		h.visit(vm.classProto(class))
	}
	for _, proto := range vm.context().Fnative_error_proto {
		h.visit(Value(proto))
	}
	h.visit(Value(vm.context().Fthrow_type_error))
	h.visit(vm.namespace)
}

// Freeze hardens what a library has made. If it returns false, it has thrown.
func (vm *VM) Freeze(exports Value) bool {
	h := hardener{vm: vm, seen: map[uintptr]bool{vm.Global().ptr(): true}, late: true}
	h.visit(exports)
	return !h.failed
}

type hardener struct {
	late   bool // the built-ins are frozen already
	failed bool // as when the stack is nearly full
	vm     *VM
	seen   map[uintptr]bool
	math   Value // keeps its data properties: nothing inherits from it, and its methods are the hottest
}

// visit leaks the references that it takes, so that built-ins are never collected.
func (h *hardener) visit(o Value) {
	if !o.IsObject() || h.seen[o.ptr()] || h.failed || h.late && object(o.ptr()).F__ccgo16&flagExtensible == 0 {
		return
	}
	h.seen[o.ptr()] = true
	vm := h.vm
	for _, key := range vm.ownKeys(o, lib.MJS_GPN_STRING_MASK|lib.MJS_GPN_SYMBOL_MASK) {
		d, _ := vm.ownProperty(o, key)
		if d.flags&(Writable|Configurable) == Writable|Configurable && !o.Same(h.math) && (!h.late || d.flags&Enumerable == 0) {
			vm.allowOverride(o, key, d.value)
		}
		h.visit(d.value)
		h.visit(d.getter)
		h.visit(d.setter)
	}
	h.failed = h.failed || vm.Call(vm.builtins.freeze, Undefined, o).IsException()
	h.visit(protoOf(o))
}

// allowOverride turns a data property into an accessor pair. An inherited
// read-only data property would forbid `mine.toString = f`; the setter gives
// the receiver a property of its own instead.
func (vm *VM) allowOverride(o Value, key Atom, value Value) {
	getter, setter := vm.newCallable(classInherited), vm.newCallable(classOverride)
	*payload[Value](getter.ptr()) = value
	*payload[Atom](setter.ptr()) = key
	vm.Seal(getter)
	vm.Seal(setter)
	lib.XJS_DefineProperty(vm.tls, vm.ctx, o.c(), uint32(key), Undefined.c(), getter.c(), setter.c(),
		lib.MJS_PROP_HAS_GET|lib.MJS_PROP_HAS_SET)
}

func getInherited(_ *libc.TLS, _ uintptr, fn, _ lib.TJSValue, _ int32, _ uintptr, _ int32) lib.TJSValue {
	return payload[Value](Value(fn).ptr()).Dup().c()
}

func setOverride(tls *libc.TLS, ctx uintptr, fn, this lib.TJSValue, argc int32, argv uintptr, _ int32) lib.TJSValue {
	vm, key := current, *payload[Atom](Value(fn).ptr())
	if Value(this).IsObject() {
		attributes := int32(lib.MJS_PROP_HAS_VALUE)
		own := lib.XJS_GetOwnProperty(tls, ctx, 0, this, uint32(key))
		if own < 0 {
			return Exception.c()
		}
		if own == 0 {
			attributes |= Ordinary | Ordinary<<lib.MJS_PROP_HAS_SHIFT
		}
		value := Arg(span[Value](argv, int(argc)), 0)
		switch done := lib.XJS_DefineProperty(tls, ctx, this, uint32(key), value.c(), Undefined.c(), Undefined.c(), attributes); {
		case done < 0:
			return Exception.c()
		case done > 0:
			return Undefined.c()
		}
	}
	// As with a read-only property, only strict code hears of the failure.
	if p := vm.runtime().Fcurrent_stack_frame; p != 0 {
		if frame := at[lib.TJSStackFrame](p); bytecodeOf(Value(frame.Fcur_func)) != nil && frame.Fjs_mode&lib.MJS_MODE_STRICT == 0 {
			return Undefined.c()
		}
	}
	return vm.ThrowError("TypeError", fmt.Sprintf("'%s' is read-only", vm.atomName(key))).c()
}

// refuseDynamicCode only improves the message. What stops dynamic code is that
// the compiler is detached from the realm.
func (vm *VM) refuseDynamicCode() {
	vm.DefineMethod(vm.Global(), "eval", 1, func(int, Value, []Value) Value { return vm.throwDynamicCode() })
	for _, class := range []uint16{
		lib.EJS_CLASS_BYTECODE_FUNCTION, lib.EJS_CLASS_GENERATOR_FUNCTION,
		lib.EJS_CLASS_ASYNC_FUNCTION, lib.EJS_CLASS_ASYNC_GENERATOR_FUNCTION,
	} {
		constructor := vm.get(vm.classProto(class), lib.EJS_ATOM_constructor)
		payload[cFunctionPayload](constructor.ptr()).fn = funcPointer(constructFunction)
	}
}

func constructFunction(*libc.TLS, uintptr, lib.TJSValue, int32, uintptr, int32) lib.TJSValue {
	return current.throwDynamicCode().c()
}

func (vm *VM) throwDynamicCode() Value {
	return vm.ThrowError("EvalError", "code cannot be made from strings here: write it in the program itself, and read data with JSON.parse")
}

// reportLimitsAsRangeErrors replaces the engine's InternalError, which programs
// do not expect of a stack overflow.
func (vm *VM) reportLimitsAsRangeErrors() {
	protos := &vm.context().Fnative_error_proto
	protos[lib.EJS_INTERNAL_ERROR] = lib.XJS_NewObjectProto(vm.tls, vm.ctx, protos[lib.EJS_RANGE_ERROR])
}
