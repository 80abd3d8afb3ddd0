package quickjs

import (
	"bytes"

	lib "modernc.org/libquickjs"
)

// libraryFile names the code of built-in libraries in stacks.
const libraryFile = "<builtin>"

// CompileLibrary returns bytecode, which outlasts a Reset, for a trusted
// expression. If it returns nil, it has thrown.
func (vm *VM) CompileLibrary(expression string) []byte {
	program := vm.compile(libraryFile, expression, lib.MJS_EVAL_TYPE_GLOBAL|lib.MJS_EVAL_FLAG_STRICT)
	if program.IsException() {
		return nil
	}
	defer vm.Free(program)
	size := vm.tls.Alloc(8)
	defer vm.tls.Free(8)
	data := lib.XJS_WriteObject(vm.tls, vm.ctx, size, program.c(), lib.MJS_WRITE_OBJ_BYTECODE)
	if data == 0 {
		return nil
	}
	defer lib.Xjs_free(vm.tls, vm.ctx, data)
	return bytes.Clone(span[byte](data, *at[int](size)))
}

// EvaluateLibrary returns the value of what CompileLibrary compiled.
func (vm *VM) EvaluateLibrary(bytecode []byte) Value {
	data := vm.cString(string(bytecode))
	program := lib.XJS_ReadObject(vm.tls, vm.ctx, data, uint64(len(bytecode)), lib.MJS_READ_OBJ_BYTECODE)
	lib.Xjs_free(vm.tls, vm.ctx, data)
	if Value(program).IsException() {
		return Exception
	}
	return Value(lib.XJS_EvalFunction(vm.tls, vm.ctx, program))
}

// DefineAccessor takes a getter and a setter, and makes them a hidden property
// of o that can be redefined.
func (vm *VM) DefineAccessor(o Value, name string, getter, setter Value) {
	vm.Seal(getter)
	vm.Seal(setter)
	lib.XJS_DefinePropertyGetSet(vm.tls, vm.ctx, o.c(), uint32(vm.NewAtom(name)), getter.c(), setter.c(), Configurable)
}

// isLibraryFunction reports whether fn is part of a built-in library.
func (vm *VM) isLibraryFunction(fn Value) bool {
	code := bytecodeOf(fn)
	return code != nil && vm.atomName(Atom(code.Fdebug.Ffilename)) == libraryFile
}

// isLibraryInstance reports whether o keeps its state where only a built-in library sees it.
func (vm *VM) isLibraryInstance(o Value) bool {
	return vm.isLibraryFunction(peek(protoOf(o), lib.EJS_ATOM_constructor))
}
