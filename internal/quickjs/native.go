package quickjs

import (
	"encoding/binary"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// Native is a JavaScript function written in Go. It receives the data that
// [VM.NewFunction] was given, and returns a value that it owns, or [Exception].
type Native func(data int, this Value, args []Value) Value

// NativeID names a registered [Native].
type NativeID int32

// Arg returns args[i], or undefined if there are too few.
func Arg(args []Value, i int) Value {
	if i < len(args) {
		return args[i]
	}
	return Undefined
}

// Classes added to the engine. Calling one costs far less than calling one of
// the engine's own C functions, which get a frame each.
const (
	classNative    = lib.EJS_CLASS_INIT_COUNT + iota // payload: nativePayload
	classInherited                                   // getter; payload: the Value it returns
	classOverride                                    // setter; payload: the Atom it defines
	classNamespace                                   // prototype that reports missing names
)

type nativePayload struct {
	id   NativeID
	data int
}

func (vm *VM) defineClasses() {
	exotic := lib.Xjs_mallocz(vm.tls, vm.ctx, uint64(unsafe.Sizeof(lib.TJSClassExoticMethods{})))
	at[lib.TJSClassExoticMethods](exotic).Fget_property = funcPointer(getMissing)
	function, plain := vm.cString("Function"), vm.cString("Object")
	scratch := lib.Xjs_malloc(vm.tls, vm.ctx, uint64(unsafe.Sizeof(lib.TJSClassDef{})))
	for i, class := range []lib.TJSClassDef{
		{Fclass_name: function, Fcall: funcPointer(callNative)},
		{Fclass_name: function, Fcall: funcPointer(getInherited)},
		{Fclass_name: function, Fcall: funcPointer(setOverride)},
		{Fclass_name: plain, Fexotic: exotic},
	} {
		*at[lib.TJSClassDef](scratch) = class
		lib.XJS_NewClass(vm.tls, vm.rt, uint32(classNative+i), scratch)
	}
	vm.namespace = Value(lib.XJS_NewObjectProtoClass(vm.tls, vm.ctx, vm.classProto(lib.EJS_CLASS_OBJECT).c(), classNamespace))
}

// Register makes fn available to [VM.NewFunction] for the life of the VM.
func (vm *VM) Register(fn Native) NativeID {
	vm.natives = append(vm.natives, fn)
	return NativeID(len(vm.natives) - 1)
}

func (vm *VM) newCallable(class uint32) Value {
	return Value(lib.XJS_NewObjectProtoClass(vm.tls, vm.ctx, vm.context().Ffunction_proto, class))
}

// NewFunction returns a function, as yet without a name, that calls a
// registered Native with data.
func (vm *VM) NewFunction(id NativeID, data int) Value {
	fn := vm.newCallable(classNative)
	*payload[nativePayload](fn.ptr()) = nativePayload{id, data}
	return fn
}

// DefineMethod gives o a method, before the Snapshot.
func (vm *VM) DefineMethod(o Value, name string, length int, fn Native) {
	vm.defineMethod(o, vm.NewAtom(name), name, length, fn)
}

func (vm *VM) defineMethod(o Value, key Atom, name string, length int, native Native) {
	fn := vm.NewFunction(vm.Register(native), 0)
	vm.define(fn, lib.EJS_ATOM_length, Number(float64(length)), Configurable)
	vm.define(fn, lib.EJS_ATOM_name, vm.NewString(name), Configurable)
	vm.define(o, key, fn, Configurable|Writable)
}

func callNative(_ *libc.TLS, _ uintptr, fn, this lib.TJSValue, argc int32, argv uintptr, _ int32) lib.TJSValue {
	vm := current
	vm.checkInterrupt()
	p := payload[nativePayload](Value(fn).ptr())
	return vm.natives[p.id](p.data, Value(this), span[Value](argv, int(argc))).c()
}

// NewNamespace returns an object that tells [VM.Missing] about names it lacks.
func (vm *VM) NewNamespace() Value {
	return Value(lib.XJS_NewObjectProto(vm.tls, vm.ctx, vm.namespace.c()))
}

func getMissing(tls *libc.TLS, ctx uintptr, _ lib.TJSValue, key uint32, receiver lib.TJSValue) lib.TJSValue {
	vm := current
	base := vm.classProto(lib.EJS_CLASS_OBJECT).c()
	variable := Value(receiver).Same(vm.Global()) && vm.readingVariable(key)
	if vm.Missing == nil || vm.isSymbol(Atom(key)) || lib.XJS_HasProperty(tls, ctx, base, key) > 0 {
		return lib.XJS_GetPropertyInternal(tls, ctx, base, key, receiver, libc.BoolInt32(variable))
	}
	return vm.Missing(Value(receiver), vm.atomName(Atom(key)), variable || vm.fetchingMethod(key)).c()
}

// instruction returns the running instruction, if it could have that size, and
// the byte after it.
func (vm *VM) instruction(size uintptr) (*lib.TJSFunctionBytecode, []byte) {
	p := vm.runtime().Fcurrent_stack_frame
	if p == 0 {
		return nil, nil
	}
	frame := at[lib.TJSStackFrame](p)
	code := bytecodeOf(Value(frame.Fcur_func))
	if code == nil {
		return nil, nil
	}
	if next := frame.Fcur_pc - code.Fbyte_code_buf; next < size || next >= uintptr(code.Fbyte_code_len) {
		return nil, nil
	}
	return code, span[byte](frame.Fcur_pc-size, int(size)+1)
}

// fetchingMethod reports whether the running instruction fetches key as a
// method. A copy of the result right after it means that the program tests it
// first, as in o.key?.().
func (vm *VM) fetchingMethod(key uint32) bool {
	_, ops := vm.instruction(5)
	return ops != nil && ops[0] == lib.EOP_get_field2 && binary.LittleEndian.Uint32(ops[1:]) == key && ops[5] != lib.EOP_dup
}

// readingVariable reports whether the running instruction reads the global
// variable key, other than for typeof.
func (vm *VM) readingVariable(key uint32) bool {
	code, ops := vm.instruction(3)
	if ops == nil || ops[0] != lib.EOP_get_var {
		return false
	}
	variables := span[lib.TJSClosureVar](code.Fclosure_var, int(code.Fclosure_var_count))
	i := int(binary.LittleEndian.Uint16(ops[1:]))
	return i < len(variables) && variables[i].Fvar_name == key
}
