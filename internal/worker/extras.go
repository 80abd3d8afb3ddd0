package worker

import "github.com/paddock-sandbox/paddock/internal/quickjs"

// installExtras adds small things that the engine lacks and programs assume.
func installExtras(vm *quickjs.VM) {
	// The transform's form of `using` relies on these.
	symbol := vm.Get(vm.Global(), "Symbol")
	for _, name := range []string{"dispose", "asyncDispose"} {
		vm.Define(symbol, name, vm.Call(symbol, quickjs.Undefined, vm.NewString("Symbol."+name)), 0)
	}
	// Error classes written for V8 call this. An error already has its stack.
	vm.DefineMethod(vm.Get(vm.Global(), "Error"), "captureStackTrace", 1, func(int, quickjs.Value, []quickjs.Value) quickjs.Value {
		return quickjs.Undefined
	})
}
