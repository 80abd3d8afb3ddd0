package worker

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/globals"
	"github.com/paddock-sandbox/paddock/internal/hostfunc"
	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/quickjs"
	"github.com/paddock-sandbox/paddock/internal/source"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script/js"
)

// library is what a worker keeps of a [globals.Library] from run to run.
type library struct {
	globals.Library
	bytecode  []byte
	functions map[string]hostfunc.Func
}

// installLibraries puts stand-ins in the image: methods now, to be frozen with
// the rest, and globals when the returned function is called after that. Those
// can be redefined, so that a host function may have the same name.
func (w *worker) installLibraries() (installGlobals func()) {
	vm := w.vm
	w.callLibrary = vm.Register(func(i int, _ quickjs.Value, args []quickjs.Value) quickjs.Value {
		return w.run.callGo(w.libraries[i], args)
	})
	type global struct {
		library int
		globals.Binding
	}
	var lazy []global
	for i, l := range globals.Libraries() {
		w.libraries = append(w.libraries, &library{Library: l, functions: map[string]hostfunc.Func{}})
		for _, b := range l.Bindings {
			dot := strings.LastIndexByte(b.Place, '.')
			if dot < 0 {
				lazy = append(lazy, global{i, b})
				continue
			}
			vm.DefineMethod(vm.Lookup(b.Place[:dot]), b.Place[dot+1:], b.Length, func(_ int, this quickjs.Value, args []quickjs.Value) quickjs.Value {
				method := w.run.export(i, b.Export)
				if method.IsException() {
					return method
				}
				defer vm.Free(method)
				return vm.Call(method, this, args...)
			})
		}
	}
	get := vm.Register(func(i int, _ quickjs.Value, _ []quickjs.Value) quickjs.Value {
		return w.run.export(lazy[i].library, lazy[i].Export)
	})
	set := vm.Register(func(i int, _ quickjs.Value, args []quickjs.Value) quickjs.Value {
		vm.Define(vm.Global(), lazy[i].Place, quickjs.Arg(args, 0).Dup(), quickjs.Writable|quickjs.Configurable)
		return quickjs.Undefined
	})
	return func() {
		for i, g := range lazy {
			vm.DefineAccessor(vm.Global(), g.Place, vm.NewFunction(get, i), vm.NewFunction(set, i))
		}
	}
}

// export loads library i, unless this run has, and returns one of its exports.
func (r *run) export(i int, name string) quickjs.Value {
	vm, l := r.vm, r.libraries[i]
	if exports, ok := r.exports[i]; ok {
		return vm.Get(exports, name)
	}
	if l.bytecode == nil {
		code, err := source.Library(l.Source)
		if err != nil {
			return vm.ThrowError("Error", "the built-in library "+l.Name+" is broken: "+err.Error())
		}
		if l.bytecode = vm.CompileLibrary(code); l.bytecode == nil {
			return quickjs.Exception
		}
	}
	exports := vm.EvaluateLibrary(l.bytecode)
	if !exports.IsException() {
		exports = vm.Call(exports, quickjs.Undefined, vm.NewFunction(r.callLibrary, i))
	}
	if exports.IsException() || !vm.Freeze(exports) {
		return quickjs.Exception
	}
	if r.exports == nil {
		r.exports = map[int]quickjs.Value{}
	}
	r.exports[i] = exports
	return vm.Get(exports, name)
}

// installFetch defines fetch and its classes on top of the host's function. They
// yield to host functions of the same names.
func (r *run) installFetch(request quickjs.Value) {
	vm := r.vm
	install := r.export(slices.IndexFunc(r.libraries, func(l *library) bool { return l.Name == globals.FetchLibrary }), "install")
	if install.IsException() || vm.Call(install, quickjs.Undefined, request).IsException() {
		vm.Abort(quickjs.ErrMemory) // nothing else can fail in it
	}
}

// callGo is a library's host(). Its copies lie outside the heap, so each may be
// only a part of the heap's size.
func (r *run) callGo(l *library, args []quickjs.Value) quickjs.Value {
	vm, limit := r.vm, r.start.Limits.Memory/4
	encoded, encodeErr := vm.EncodeList(args[1:], limit)
	switch {
	case encodeErr == nil:
	case encodeErr.TooLarge:
		vm.Abort(quickjs.ErrMemory)
	case encodeErr.Thrown:
		return quickjs.Exception
	default:
		return vm.ThrowError("TypeError", encodeErr.Reason+" cannot be used here")
	}
	fn, err := r.goFunction(l, quickjs.Text(args[0], 100))
	var result any
	if err == nil {
		result, err = fn(context.Background(), value.Trusted(encoded))
	}
	if public, ok := errors.AsType[*js.Error](err); ok {
		return vm.ThrowError(public.Name, public.Message)
	}
	if err != nil {
		return vm.ThrowError("TypeError", protocol.Shorten(err.Error(), protocol.MaxText))
	}
	raw, _, err := value.Encode(result, 2*limit)
	if err != nil {
		vm.Abort(quickjs.ErrMemory)
	}
	return vm.Decode(raw.Bytes())
}

func (r *run) goFunction(l *library, name string) (fn hostfunc.Func, err error) {
	if name == "random" {
		return hostfunc.Adapt(r.randomBytes)
	}
	if fn = l.functions[name]; fn == nil {
		fn, err = hostfunc.Adapt(l.Functions[name])
		l.functions[name] = fn
	}
	return fn, err
}

// randomBytes uses whole words, whose order ChaCha8 guarantees.
func (r *run) randomBytes(n uint32) (data []byte) {
	for len(data) < int(min(n, 1<<16)) {
		data = binary.LittleEndian.AppendUint64(data, r.generator().Uint64())
	}
	return data[:min(int(n), len(data))]
}
