package quickjs

import (
	"unsafe"

	lib "modernc.org/libquickjs"
)

// Attributes of a property. The zero value is read-only and hidden.
const (
	Configurable = lib.MJS_PROP_CONFIGURABLE
	Writable     = lib.MJS_PROP_WRITABLE
	Enumerable   = lib.MJS_PROP_ENUMERABLE
	// Ordinary is what assignment gives.
	Ordinary = Configurable | Writable | Enumerable
)

// Global borrows the global object.
func (vm *VM) Global() Value { return Value(vm.context().Fglobal_obj) }

// NewObject returns {}.
func (vm *VM) NewObject() Value { return Value(lib.XJS_NewObject(vm.tls, vm.ctx)) }

func (vm *VM) class(id uint16) *lib.TJSClass {
	return &span[lib.TJSClass](vm.runtime().Fclass_array, int(vm.runtime().Fclass_count))[id]
}

func (vm *VM) classProto(class uint16) Value {
	return span[Value](vm.context().Fclass_proto, int(vm.runtime().Fclass_count))[class]
}

// protoOf borrows the prototype of an object that is no Proxy.
func protoOf(o Value) Value {
	if p := shapeOf(o.ptr()).Fproto; p != 0 {
		return objectValue(p)
	}
	return Null
}

func (vm *VM) get(o Value, key Atom) Value {
	return Value(lib.XJS_GetPropertyInternal(vm.tls, vm.ctx, o.c(), uint32(key), o.c(), 0))
}

// Get reads o[name], which may run a getter and throw.
func (vm *VM) Get(o Value, name string) Value {
	key := vm.NewAtom(name)
	v := vm.get(o, key)
	vm.freeAtom(key)
	return v
}

func (vm *VM) define(o Value, key Atom, v Value, attributes int32) bool {
	return lib.XJS_DefinePropertyValue(vm.tls, vm.ctx, o.c(), uint32(key), v.c(), attributes) > 0
}

// Define takes v and makes it an own property of o. It reports whether o allowed that.
func (vm *VM) Define(o Value, name string, v Value, attributes int32) bool {
	key := vm.NewAtom(name)
	ok := vm.define(o, key, v, attributes)
	vm.freeAtom(key)
	return ok
}

// Delete removes the own property name of o.
func (vm *VM) Delete(o Value, name string) {
	key := vm.NewAtom(name)
	lib.XJS_DeleteProperty(vm.tls, vm.ctx, o.c(), uint32(key), 0)
	vm.freeAtom(key)
}

// Seal lets o gain no more properties.
func (vm *VM) Seal(o Value) { lib.XJS_PreventExtensions(vm.tls, vm.ctx, o.c()) }

// ownKeys lists the keys that flags select, in JavaScript's order. The caller
// frees them. o must be no Proxy.
func (vm *VM) ownKeys(o Value, flags int32) []Atom {
	out := vm.tls.Alloc(16)
	defer vm.tls.Free(16)
	if lib.XJS_GetOwnPropertyNames(vm.tls, vm.ctx, out, out+8, o.c(), flags) < 0 {
		vm.Free(vm.Catch())
		return nil
	}
	table := *at[uintptr](out)
	entries := span[lib.TJSPropertyEnum](table, int(*at[uint32](out + 8)))
	keys := make([]Atom, len(entries))
	for i, e := range entries {
		keys[i] = Atom(e.Fatom)
	}
	lib.Xjs_free(vm.tls, vm.ctx, table)
	return keys
}

const enumerableStrings = lib.MJS_GPN_STRING_MASK | lib.MJS_GPN_ENUM_ONLY

func (vm *VM) freeAtoms(keys []Atom) {
	for _, key := range keys {
		vm.freeAtom(key)
	}
}

// OwnNames lists the string keys of o, which must be no Proxy.
func (vm *VM) OwnNames(o Value) []string {
	keys := vm.ownKeys(o, lib.MJS_GPN_STRING_MASK)
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = vm.atomName(key)
	}
	vm.freeAtoms(keys)
	return names
}

// descriptor owns its three values.
type descriptor struct {
	flags                 int32
	value, getter, setter Value
}

func (d descriptor) isAccessor() bool { return d.flags&lib.MJS_PROP_GETSET != 0 }

func (vm *VM) freeDescriptor(d descriptor) { vm.freeAll([]Value{d.value, d.getter, d.setter}) }

// ownProperty runs no program code, provided that o is no Proxy.
func (vm *VM) ownProperty(o Value, key Atom) (descriptor, bool) {
	const size = int(unsafe.Sizeof(lib.TJSPropertyDescriptor{}))
	out := vm.tls.Alloc(size)
	defer vm.tls.Free(size)
	if found := lib.XJS_GetOwnProperty(vm.tls, vm.ctx, out, o.c(), uint32(key)); found <= 0 {
		if found < 0 {
			vm.Free(vm.Catch())
		}
		return descriptor{value: Undefined, getter: Undefined, setter: Undefined}, false
	}
	d := at[lib.TJSPropertyDescriptor](out)
	return descriptor{d.Fflags, Value(d.Fvalue), Value(d.Fgetter), Value(d.Fsetter)}, true
}

// peek borrows o[key] if it can be read without running program code or
// allocating, and returns undefined otherwise.
func peek(o Value, key Atom) Value {
	for ; o.IsObject() && o.class() != lib.EJS_CLASS_PROXY; o = protoOf(o) {
		for i, p := range shapeProperties(o.ptr()) {
			if p.atom != key {
				continue
			}
			slot := slots(o.ptr())[i]
			switch getter := slot.ptr(); {
			case p.flags()&lib.MJS_PROP_TMASK == lib.MJS_PROP_NORMAL:
				return slot
			case p.flags()&lib.MJS_PROP_TMASK == lib.MJS_PROP_GETSET && getter != 0 && object(getter).Fclass_id == classInherited:
				return *payload[Value](getter)
			}
			return Undefined
		}
	}
	return Undefined
}

// IsFunction reports whether v can be called.
func (vm *VM) IsFunction(v Value) bool { return lib.XJS_IsFunction(vm.tls, vm.ctx, v.c()) != 0 }

// pushArgs copies args to the engine's scratch stack; the caller pops them.
func (vm *VM) pushArgs(args []Value) (argv uintptr, size int) {
	size = 16 * (len(args) + 1)
	argv = vm.tls.Alloc(size)
	copy(span[Value](argv, len(args)), args)
	return argv, size
}

// Call calls fn.
func (vm *VM) Call(fn, this Value, args ...Value) Value {
	argv, size := vm.pushArgs(args)
	defer vm.tls.Free(size)
	v := Value(lib.XJS_Call(vm.tls, vm.ctx, fn.c(), this.c(), int32(len(args)), argv))
	vm.checkInterrupt()
	return v
}

func (vm *VM) construct(class Value, args ...Value) Value {
	argv, size := vm.pushArgs(args)
	defer vm.tls.Free(size)
	return Value(lib.XJS_CallConstructor(vm.tls, vm.ctx, class.c(), int32(len(args)), argv))
}

// newArray returns an empty dense array with room for capacity elements.
func (vm *VM) newArray(capacity int) Value {
	v := Value(lib.XJS_NewArray(vm.tls, vm.ctx))
	if capacity > 0 {
		data := lib.Xjs_malloc_rt(vm.tls, vm.rt, 16*uint64(capacity))
		a := payload[arrayPayload](v.ptr())
		a.data, a.capacity = data, uint32(capacity)
	}
	return v
}

// push takes v and puts it in the room that newArray left.
func push(array, v Value) {
	a := payload[arrayPayload](array.ptr())
	span[Value](a.data, int(a.capacity))[a.count] = v
	a.count++
	slots(array.ptr())[0] = Number(float64(a.count))
}

func arrayLength(array Value) int { return int(slots(array.ptr())[0].Float()) }

// canBeModel reports whether o, a new plain object that was given n keys, can
// lend its shape to [VM.newLike]. A repeated key rules that out.
func canBeModel(o Value, n int) bool {
	s := shapeOf(o.ptr())
	return s.Fis_hashed != 0 && int(s.Fprop_count) == n
}

// newLike returns a plain object with the keys of model and undefined values.
// It is several times faster than defining each key.
func (vm *VM) newLike(model Value) Value {
	v := vm.NewObject()
	o, shape := object(v.ptr()), object(model.ptr()).Fshape
	if room := at[lib.TJSShape](shape).Fprop_size; room > shapeOf(v.ptr()).Fprop_size {
		wider := lib.Xjs_malloc_rt(vm.tls, vm.rt, 16*uint64(room))
		lib.Xjs_free_rt(vm.tls, vm.rt, o.Fprop)
		o.Fprop = wider
	}
	*refCount(o.Fshape)-- // builtins.empty keeps the shape of {} alive
	*refCount(shape)++
	o.Fshape = shape
	values := slots(v.ptr())
	for i := range values {
		values[i] = Undefined
	}
	return v
}

// collectionItems returns new references to the first limit members of a Set,
// or to the alternating keys and values of the first limit entries of a Map.
func collectionItems(v Value, limit int) (items []Value, count int) {
	state := at[lib.TJSMapState](*payload[uintptr](v.ptr()))
	eachLink(&state.Frecords, func(link uintptr) {
		r := at[lib.TJSMapRecord](link - unsafe.Offsetof(lib.TJSMapRecord{}.Flink))
		if deleted := r.F__ccgo4 != 0; deleted {
			return
		}
		if count++; count > limit {
			return
		}
		items = append(items, Value(r.Fkey).Dup())
		if v.class() == lib.EJS_CLASS_MAP {
			items = append(items, Value(r.Fvalue).Dup())
		}
	})
	return items, count
}
