package quickjs

import (
	"strings"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// builtins holds what Go code needs of the realm, found before any program ran.
type builtins struct {
	empty                            Value
	freeze                           Value
	mapClass, mapSet                 Value
	setClass, setAdd                 Value
	dataView                         Value
	regExpSource, regExpFlags        Value
	dateToString, dateToISO          Value
	dateExtras, extrasGet, extrasSet Value // a WeakMap from a Date to what its milliseconds cannot hold
	newDate                          uintptr
	callAsync                        callHook
	now                              func() float64
}

// Lookup follows a dotted path from the global object, or from "TypedArray".
func (vm *VM) Lookup(path string) Value {
	v := vm.Global()
	if rest, ok := strings.CutPrefix(path, "TypedArray."); ok {
		v, path = protoOf(vm.Get(v, "Uint8Array")), rest
	}
	for name := range strings.SplitSeq(path, ".") {
		v = vm.Get(v, name)
	}
	return v
}

func (vm *VM) findBuiltins() {
	getter := func(name string) Value {
		d, _ := vm.ownProperty(vm.classProto(lib.EJS_CLASS_REGEXP), vm.NewAtom(name))
		return d.getter
	}
	vm.builtins = builtins{
		empty:        vm.NewObject(),
		freeze:       vm.Lookup("Object.freeze"),
		mapClass:     vm.Lookup("Map"),
		mapSet:       vm.Lookup("Map.prototype.set"),
		setClass:     vm.Lookup("Set"),
		setAdd:       vm.Lookup("Set.prototype.add"),
		dataView:     vm.Lookup("DataView"),
		regExpSource: getter("source"),
		regExpFlags:  getter("flags"),
		dateToString: vm.Lookup("Date.prototype.toString"),
		dateToISO:    vm.Lookup("Date.prototype.toISOString"),
		dateExtras:   vm.construct(vm.Lookup("WeakMap")),
		extrasGet:    vm.Lookup("WeakMap.prototype.get"),
		extrasSet:    vm.Lookup("WeakMap.prototype.set"),
	}
}

// SetClock makes now, in milliseconds since 1970, the only source of the time.
func (vm *VM) SetClock(now func() float64) {
	date := vm.Lookup("Date")
	fn := &payload[cFunctionPayload](date.ptr()).fn
	vm.builtins.now, vm.builtins.newDate, *fn = now, *fn, funcPointer(constructDate)
	vm.DefineMethod(date, "now", 0, func(int, Value, []Value) Value { return Number(now()) })
}

func constructDate(tls *libc.TLS, ctx uintptr, newTarget lib.TJSValue, argc int32, argv uintptr) lib.TJSValue {
	vm := current
	b := &vm.builtins
	if Value(newTarget).IsUndefined() {
		date := Value(lib.XJS_NewDate(tls, ctx, b.now()))
		text := vm.Call(b.dateToString, date)
		vm.Free(date)
		return text.c()
	}
	if argc == 0 {
		var size int
		argv, size = vm.pushArgs([]Value{Number(b.now())})
		defer tls.Free(size)
		argc = 1
	}
	return funcAt[func(*libc.TLS, uintptr, lib.TJSValue, int32, uintptr) lib.TJSValue](b.newDate)(tls, ctx, newTarget, argc, argv)
}

// BuiltinMethods lists the property names of the most used built-in objects.
func (vm *VM) BuiltinMethods() (names []string) {
	for _, path := range []string{
		"Array.prototype", "String.prototype", "Number.prototype", "Map.prototype", "Set.prototype", "Date.prototype",
		"Promise.prototype", "RegExp.prototype", "Object", "Array", "Number", "Promise", "Math", "JSON", "console",
	} {
		names = append(names, vm.OwnNames(vm.Lookup(path))...)
	}
	return names
}
