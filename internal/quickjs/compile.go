package quickjs

import (
	"bytes"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// What is put around a program's text to make it a function. No line is added,
// but columns of the first line move by the length of the prefix.
const (
	BodyPrefix       = "(async function(){"
	ModuleBodyPrefix = "export default await (async function(){"
)

// compile attaches the compiler only while it runs, which is never while
// program code does.
func (vm *VM) compile(file, code string, kind int32) Value {
	text, name := vm.cString(code), vm.cString(file)
	ctx := vm.context()
	outer := ctx.Feval_internal
	ctx.Feval_internal = vm.compiler
	v := Value(lib.XJS_Eval(vm.tls, vm.ctx, text, uint64(len(code)), name, kind|lib.MJS_EVAL_FLAG_COMPILE_ONLY))
	ctx.Feval_internal = outer
	lib.Xjs_free(vm.tls, vm.ctx, text)
	lib.Xjs_free(vm.tls, vm.ctx, name)
	return v
}

// CompileBody returns the async function whose body is code, running none of it.
func (vm *VM) CompileBody(file, code string) Value {
	text := BodyPrefix + code + "\n})"
	program := vm.compile(file, text, lib.MJS_EVAL_TYPE_GLOBAL)
	if program.IsException() {
		return program
	}
	// A body can close the function early and still parse. Then no single
	// function spans the text between the outer parentheses.
	top := at[lib.TJSFunctionBytecode](program.ptr())
	constants := span[Value](top.Fcpool, int(top.Fcpool_count))
	if len(constants) != 1 || constants[0].Ftag != lib.EJS_TAG_FUNCTION_BYTECODE ||
		int(at[lib.TJSFunctionBytecode](constants[0].ptr()).Fdebug.Fsource_len) != len(text)-2 {
		vm.Free(program)
		return vm.ThrowError("SyntaxError", "unbalanced '}'")
	}
	return Value(lib.XJS_EvalFunction(vm.tls, vm.ctx, program.c()))
}

// MayReturnNothing reports whether the function from CompileBody can reach its
// end. The compiler leaves out the final "return undefined" if it cannot.
func MayReturnNothing(fn Value) bool {
	code := bytecodeOf(fn)
	return bytes.HasSuffix(span[byte](code.Fbyte_code_buf, int(code.Fbyte_code_len)), []byte{lib.EOP_undefined, lib.EOP_return_async})
}

// Module is a compiled module whose imports are loaded.
type Module struct{ v Value }

// CompileModuleBody is CompileBody for a body that needs import declarations.
// The caller has checked that code is a whole body.
func (vm *VM) CompileModuleBody(file, code, imports string) (Module, bool) {
	v := vm.compile(file, ModuleBodyPrefix+code+"\n})();"+imports, lib.MJS_EVAL_TYPE_MODULE)
	return Module{v}, !v.IsException()
}

// Evaluate starts m, and returns a promise of its end, or [Exception].
func (vm *VM) Evaluate(m Module) Value {
	v := Value(lib.XJS_EvalFunction(vm.tls, vm.ctx, m.v.Dup().c()))
	vm.checkInterrupt()
	return v
}

// Returned gives the value of a module body that has ended.
func (vm *VM) Returned(m Module) Value {
	return vm.Get(Value(lib.XJS_GetModuleNamespace(vm.tls, vm.ctx, m.v.ptr())), "default")
}

func onResolveModule(_ *libc.TLS, _, importer, specifier, _ uintptr) uintptr {
	vm := current
	if vm.Import == nil {
		vm.ThrowError("TypeError", "modules cannot be imported")
		return 0
	}
	name, code, ok := vm.Import(libc.GoString(importer), libc.GoString(specifier))
	if !ok {
		return 0
	}
	vm.imported = code
	return vm.cString(name)
}

// onLoadModule follows onResolveModule, unless the module is loaded already.
func onLoadModule(_ *libc.TLS, _, name, _ uintptr) uintptr {
	vm := current
	m := vm.compile(libc.GoString(name), vm.imported, lib.MJS_EVAL_TYPE_MODULE)
	if m.IsException() {
		return 0
	}
	return m.ptr()
}

const moduleLinkOffset = unsafe.Offsetof(lib.TJSModuleDef{}.Flink)

// moduleFailures borrows what the evaluation of modules has thrown.
func (vm *VM) moduleFailures() (failures []Value) {
	eachLink(&vm.context().Floaded_modules, func(link uintptr) {
		if thrown := Value(at[lib.TJSModuleDef](link - moduleLinkOffset).Feval_exception); !thrown.IsUndefined() {
			failures = append(failures, thrown)
		}
	})
	return failures
}
