package quickjs

import (
	"slices"

	lib "modernc.org/libquickjs"
)

// speedUpReplace wins back the engine's fast path for text.replace(pattern, text),
// which it takes only if RegExp.prototype.exec is a data property. Harden makes
// that an accessor, so it is swapped back for calls that run no program code.
func (vm *VM) speedUpReplace() {
	proto := vm.classProto(lib.EJS_CLASS_REGEXP)
	replace, exec := vm.get(proto, lib.EJS_ATOM_Symbol_replace), vm.get(proto, lib.EJS_ATOM_exec)
	vm.defineMethod(proto, lib.EJS_ATOM_Symbol_replace, "[Symbol.replace]", 2, func(_ int, this Value, args []Value) Value {
		unchanged := this.class() == lib.EJS_CLASS_REGEXP && object(this.ptr()).Fshape == vm.context().Fregexp_shape
		if !unchanged || !slots(this.ptr())[0].IsNumber() || !Arg(args, 0).IsString() || !Arg(args, 1).IsString() {
			return vm.Call(replace, this, args...)
		}
		properties := shapeProperties(proto.ptr())
		i := slices.IndexFunc(properties, func(p shapeProperty) bool { return p.atom == lib.EJS_ATOM_exec })
		property, slot := &properties[i], &slots(proto.ptr())[i]
		bits, accessors := property.bits, *slot
		property.bits, *slot = bits&^(lib.MJS_PROP_TMASK<<26), exec.Dup()
		result := vm.Call(replace, this, args...)
		property.bits, *slot = bits, accessors
		vm.Free(exec)
		return result
	})
}
