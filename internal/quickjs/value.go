package quickjs

import (
	"math"
	"math/big"

	lib "modernc.org/libquickjs"
)

// Value is a JavaScript value, or [Exception].
type Value lib.TJSValue

// Values that need no reference count.
var (
	Undefined = makeValue(lib.EJS_TAG_UNDEFINED, 0)
	Null      = makeValue(lib.EJS_TAG_NULL, 0)
	// Exception stands for a failure; [VM.Catch] gives the thrown value.
	Exception = makeValue(lib.EJS_TAG_EXCEPTION, 0)
)

func makeValue(tag int64, bits uint64) Value {
	return Value{Fu: lib.TJSValueUnion{Fuint641: bits}, Ftag: tag}
}

func objectValue(p uintptr) Value { return makeValue(lib.EJS_TAG_OBJECT, uint64(p)) }

func (v Value) c() lib.TJSValue { return lib.TJSValue(v) }
func (v Value) ptr() uintptr    { return uintptr(v.Fu.Fuint641) }
func (v Value) counted() bool   { return v.Ftag < 0 }

// Bool returns b as a Value.
func Bool(b bool) Value {
	if b {
		return makeValue(lib.EJS_TAG_BOOL, 1)
	}
	return makeValue(lib.EJS_TAG_BOOL, 0)
}

// Number returns f as a Value.
func Number(f float64) Value {
	if f >= math.MinInt32 && f <= math.MaxInt32 {
		if i := int32(f); math.Float64bits(float64(i)) == math.Float64bits(f) {
			return makeValue(lib.EJS_TAG_INT, uint64(uint32(i)))
		}
	}
	return makeValue(lib.EJS_TAG_FLOAT64, math.Float64bits(f))
}

// IsException reports whether v is [Exception].
func (v Value) IsException() bool { return v.Ftag == lib.EJS_TAG_EXCEPTION }

// IsUndefined reports whether v is undefined.
func (v Value) IsUndefined() bool { return v.Ftag == lib.EJS_TAG_UNDEFINED }

// IsObject reports whether v is an object or a function.
func (v Value) IsObject() bool { return v.Ftag == lib.EJS_TAG_OBJECT }

// IsString reports whether v is a primitive string.
func (v Value) IsString() bool {
	return v.Ftag == lib.EJS_TAG_STRING || v.Ftag == lib.EJS_TAG_STRING_ROPE
}

// IsNumber reports whether v is a primitive number.
func (v Value) IsNumber() bool { return v.Ftag == lib.EJS_TAG_INT || v.Ftag == lib.EJS_TAG_FLOAT64 }

// IsError reports whether v was made by an Error constructor.
func (v Value) IsError() bool { return v.class() == lib.EJS_CLASS_ERROR }

// Same reports whether v and w are one object.
func (v Value) Same(w Value) bool { return v.IsObject() && w.IsObject() && v.ptr() == w.ptr() }

// Float returns the value of a primitive number.
func (v Value) Float() float64 {
	if v.Ftag == lib.EJS_TAG_INT {
		return float64(int32(v.Fu.Fuint641))
	}
	return math.Float64frombits(v.Fu.Fuint641)
}

// class returns 0 for a primitive.
func (v Value) class() uint16 {
	if !v.IsObject() {
		return 0
	}
	return object(v.ptr()).Fclass_id
}

// Dup returns v with one more reference.
func (v Value) Dup() Value {
	if v.counted() {
		*refCount(v.ptr())++
	}
	return v
}

// Free drops one reference to v.
func (vm *VM) Free(v Value) {
	if !v.counted() {
		return
	}
	if n := refCount(v.ptr()); *n > 1 {
		*n--
		return
	}
	lib.XFreeValue(vm.tls, vm.ctx, v.c())
}

func (vm *VM) freeAll(values []Value) {
	for _, v := range values {
		vm.Free(v)
	}
}

// Truthy converts v as an if statement does.
func (vm *VM) Truthy(v Value) bool { return lib.XJS_ToBool(vm.tls, vm.ctx, v.c()) > 0 }

// ToNumber converts v as unary plus does. It returns false if that throws.
func (vm *VM) ToNumber(v Value) (float64, bool) {
	if v.IsNumber() {
		return v.Float(), true
	}
	out := vm.tls.Alloc(8)
	defer vm.tls.Free(8)
	ok := lib.XJS_ToFloat64(vm.tls, vm.ctx, out, v.c()) == 0
	return *at[float64](out), ok
}

// The engine keeps a BigInt as the fewest 32-bit limbs that hold it in two's
// complement, lowest first.

func bigIntOf(v Value) *big.Int {
	if v.Ftag == lib.EJS_TAG_SHORT_BIG_INT {
		return big.NewInt(int64(int32(v.Fu.Fuint641)))
	}
	little := span[byte](v.ptr()+4, 4*int(at[lib.TJSBigInt](v.ptr()).Flen1))
	bytes := make([]byte, len(little))
	for i, b := range little {
		bytes[len(bytes)-1-i] = b
	}
	n := new(big.Int).SetBytes(bytes)
	if bytes[0]&0x80 != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
	}
	return n
}

// newBigInt overwrites n.
func (vm *VM) newBigInt(n *big.Int) Value {
	if n.IsInt64() {
		return Value(lib.XJS_NewBigInt64(vm.tls, vm.ctx, n.Int64()))
	}
	var flip byte
	if n.Sign() < 0 {
		n.Not(n)
		flip = 0xff
	}
	limbs := n.BitLen()/32 + 1
	bytes := n.FillBytes(make([]byte, 4*limbs))
	p := lib.Xjs_malloc(vm.tls, vm.ctx, uint64(4+len(bytes)))
	*refCount(p) = 1
	at[lib.TJSBigInt](p).Flen1 = uint32(limbs)
	little := span[byte](p+4, len(bytes))
	for i, b := range bytes {
		little[len(bytes)-1-i] = b ^ flip
	}
	return makeValue(lib.EJS_TAG_BIG_INT, uint64(p))
}
