package quickjs

import (
	"math/big"

	lib "modernc.org/libquickjs"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Decode builds the value that data encodes, running no program code. The data
// must be valid. It returns [Exception] if the engine refuses a part, such as
// the pattern of a RegExp.
func (vm *VM) Decode(data []byte) Value {
	d := decoder{vm: vm, r: wire.Reader{Buf: data}}
	v := d.value()
	for _, held := range d.shared {
		vm.Free(held)
	}
	for _, model := range d.models {
		vm.Free(model)
	}
	return v
}

type decoder struct {
	vm     *VM
	r      wire.Reader
	shared map[int]Value // by offset, the values that a Ref will name
	models map[int]Value // by offset, an object with the keys of that Object
}

func (d *decoder) value() Value {
	vm, offset := d.vm, d.r.Pos
	tag, shared := d.r.Tag()
	switch tag {
	case wire.Undefined:
		return Undefined
	case wire.Null:
		return Null
	case wire.False, wire.True:
		return Bool(tag == wire.True)
	case wire.Int:
		return Number(float64(d.r.Varint()))
	case wire.Float:
		return Number(d.r.Double())
	case wire.String:
		return vm.newText(d.r.Bytes())
	case wire.BigInt:
		negative := d.r.Byte() != 0
		n := new(big.Int).SetBytes(d.r.Bytes())
		if negative {
			n.Neg(n)
		}
		return vm.newBigInt(n)
	case wire.Ref:
		return d.shared[d.r.Count()].Dup()
	}
	// A container exists before its contents are read, which may refer to it.
	v, count, keys := d.open(tag, offset)
	if v.IsException() {
		return v
	}
	if shared {
		remember(&d.shared, offset, v.Dup())
	}
	if !d.fill(tag, v, count, keys) {
		vm.Free(v)
		return Exception
	}
	return v
}

func remember(table *map[int]Value, offset int, v Value) {
	if *table == nil {
		*table = map[int]Value{}
	}
	(*table)[offset] = v
}

// open reads all of a value but its children. An object comes with keys only
// if its slots cannot be filled in order.
func (d *decoder) open(tag wire.Tag, offset int) (v Value, count int, keys []Atom) {
	vm := d.vm
	switch tag {
	case wire.Array:
		count = d.r.Count()
		return vm.newArray(min(count, d.r.Left())), count, nil
	case wire.Object:
		return d.openObject(&d.r)
	case wire.Like:
		source := d.r.Count()
		if model, ok := d.models[source]; ok {
			return vm.newLike(model), int(shapeOf(model.ptr()).Fprop_count), nil
		}
		v, count, keys = d.openObject(&wire.Reader{Buf: d.r.Buf, Pos: source + 1})
		if keys == nil {
			remember(&d.models, source, v.Dup())
		}
		return v, count, keys
	case wire.Date:
		return vm.newDate(d.r.Double(), d.r.Count(), d.r.Varint()), 0, nil
	case wire.RegExp:
		args := []Value{vm.newText(d.r.Bytes()), vm.newText(d.r.Bytes())}
		defer vm.freeAll(args)
		return vm.construct(Value(vm.context().Fregexp_ctor), args...), 0, nil
	case wire.Map:
		return vm.construct(vm.builtins.mapClass), d.r.Count(), nil
	case wire.Set:
		return vm.construct(vm.builtins.setClass), d.r.Count(), nil
	case wire.Binary:
		return vm.newBinary(wire.Kind(d.r.Byte()), d.r.Bytes()), 0, nil
	case wire.Error:
		return vm.NewError(d.r.Text(), d.r.Text()), d.r.Count(), nil
	}
	return vm.ThrowError("TypeError", "unknown kind of value"), 0, nil
}

func (d *decoder) openObject(r *wire.Reader) (o Value, count int, keys []Atom) {
	vm := d.vm
	o, count = vm.NewObject(), r.Count()
	keys = make([]Atom, count)
	for i := range keys {
		keys[i] = vm.intern(vm.newText(r.Bytes()))
		vm.define(o, keys[i], Undefined, Ordinary)
		vm.freeAtom(keys[i]) // o keeps it alive
	}
	if canBeModel(o, count) {
		keys = nil
	}
	return o, count, keys
}

func (d *decoder) fill(tag wire.Tag, v Value, count int, keys []Atom) bool {
	if tag == wire.Array {
		return d.fillArray(v, count)
	}
	vm := d.vm
	for i := range count {
		var name []byte
		if tag == wire.Error {
			name = d.r.Bytes()
		}
		child := d.value()
		switch {
		case child.IsException():
			return false
		case tag == wire.Map || tag == wire.Set:
			if !d.add(tag, v, child) {
				return false
			}
		case tag == wire.Error:
			attributes := int32(Ordinary)
			if string(name) == "cause" || string(name) == "errors" {
				attributes &^= Enumerable
			}
			vm.Define(v, string(name), child, attributes)
		case keys != nil:
			vm.define(v, keys[i], child, Ordinary)
		default:
			slots(v.ptr())[i] = child
		}
	}
	return true
}

// add takes key, and for a Map reads the value that goes with it.
func (d *decoder) add(tag wire.Tag, collection, key Value) bool {
	vm := d.vm
	method, value, result := vm.builtins.setAdd, Undefined, Exception
	if tag == wire.Map {
		method, value = vm.builtins.mapSet, d.value()
	}
	if !value.IsException() {
		result = vm.Call(method, collection, key, value)
	}
	vm.freeAll([]Value{key, value, result})
	return !result.IsException()
}

func (d *decoder) fillArray(array Value, length int) bool {
	dense := true
	for i := 0; i < length; i++ {
		if wire.Tag(d.r.Buf[d.r.Pos]) == wire.Holes {
			d.r.Pos++
			i += d.r.Count() - 1
			dense = false
			continue
		}
		switch v := d.value(); {
		case v.IsException():
			return false
		case dense:
			push(array, v)
		default:
			lib.XJS_DefinePropertyValueUint32(d.vm.tls, d.vm.ctx, array.c(), uint32(i), v.c(), Ordinary)
		}
	}
	if !dense {
		d.vm.define(array, lib.EJS_ATOM_length, Number(float64(length)), Writable)
	}
	return true
}

// newDate remembers what a Date cannot hold of a host's time, so that the time
// returns exactly if the program hands the Date back unchanged.
func (vm *VM) newDate(ms float64, nanos int, zone int64) Value {
	date := Value(lib.XJS_NewDate(vm.tls, vm.ctx, ms))
	if nanos == 0 && zone == 0 {
		return date
	}
	extras := vm.newArray(3)
	for _, f := range []float64{ms, float64(nanos), float64(zone)} {
		push(extras, Number(f))
	}
	result := vm.Call(vm.builtins.extrasSet, vm.builtins.dateExtras, date, extras)
	vm.freeAll([]Value{extras, result})
	if result.IsException() {
		return result
	}
	return date
}

func (vm *VM) newBinary(kind wire.Kind, data []byte) Value {
	buffer := Value(lib.XJS_NewArrayBufferCopy(vm.tls, vm.ctx, 0, uint64(len(data))))
	if buffer.IsException() {
		return buffer
	}
	copy(binaryBytes(buffer), data)
	if kind == wire.ArrayBuffer {
		return buffer
	}
	defer vm.Free(buffer)
	if kind == wire.DataView {
		return vm.construct(vm.builtins.dataView, buffer)
	}
	argv, size := vm.pushArgs([]Value{buffer, Undefined, Undefined})
	defer vm.tls.Free(size)
	return Value(lib.XJS_NewTypedArray(vm.tls, vm.ctx, 3, argv, lib.TJSTypedArrayEnum(kind-wire.Uint8ClampedArray)))
}

// binaryKind relies on wire listing typed arrays in the engine's order.
func binaryKind(v Value) (wire.Kind, bool) {
	switch class := v.class(); {
	case class == lib.EJS_CLASS_ARRAY_BUFFER:
		return wire.ArrayBuffer, true
	case class == lib.EJS_CLASS_DATAVIEW:
		return wire.DataView, true
	case class >= lib.EJS_CLASS_UINT8C_ARRAY && class <= lib.EJS_CLASS_FLOAT64_ARRAY:
		return wire.Uint8ClampedArray + wire.Kind(class-lib.EJS_CLASS_UINT8C_ARRAY), true
	}
	return 0, false
}

// binaryBytes borrows the bytes that a buffer or a view shows.
func binaryBytes(v Value) []byte {
	switch kind, _ := binaryKind(v); kind {
	case wire.ArrayBuffer:
		b := at[lib.TJSArrayBuffer](*payload[uintptr](v.ptr()))
		return span[byte](b.Fdata, int(b.Fbyte_length))
	case wire.DataView:
		view := at[lib.TJSTypedArray](*payload[uintptr](v.ptr()))
		all := binaryBytes(objectValue(view.Fbuffer))
		rest := all[min(int(view.Foffset), len(all)):]
		if view.Ftrack_rab != 0 {
			return rest
		}
		return rest[:min(int(view.Flength), len(rest))]
	default:
		a := payload[arrayPayload](v.ptr())
		return span[byte](a.data, int(a.count)*kind.Width())
	}
}
