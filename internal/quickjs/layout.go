package quickjs

import (
	"unsafe"

	lib "modernc.org/libquickjs"
)

// This file holds what the package knows of the engine's private layout beyond
// its exported struct types. Every supported platform is 64-bit and
// little-endian. Upgrading the engine means checking these facts again.

var _ [unsafe.Sizeof(lib.TJSValue{}) - 16]struct{} // no NaN boxing

// at views engine memory, which Go's collector neither moves nor scans.
func at[T any](p uintptr) *T { return (*T)(unsafe.Add(nil, p)) }

func span[T any](p uintptr, n int) []T {
	if n == 0 {
		return nil
	}
	return unsafe.Slice(at[T](p), n)
}

// funcPointer turns a top-level Go function into a C function pointer: the
// data word of an interface that holds it.
func funcPointer(f any) uintptr { return (*[2]uintptr)(unsafe.Pointer(&f))[1] }

// funcAt is the reverse of funcPointer.
func funcAt[F any](p uintptr) F { return *(*F)(unsafe.Pointer(&p)) }

func object(p uintptr) *lib.TJSObject { return at[lib.TJSObject](p) }

// payload views the class-specific part of the object at p.
func payload[T any](p uintptr) *T { return at[T](p + unsafe.Offsetof(lib.TJSObject{}.Fu)) }

func refCount(p uintptr) *int32 { return at[int32](p - 4) }

// collectedKind says what a member of the collector's list is.
func collectedKind(p uintptr) uint8 { return at[lib.TJSMallocBlockHeader](p-8).F__ccgo3 & 0x7f }

// Bits of an object's first flag byte.
const (
	flagExtensible = 1 << 1
	flagFastArray  = 1 << 4
)

type arrayPayload struct {
	capacity uint32
	_        uint32
	data     uintptr
	count    uint32
}

type cFunctionPayload struct {
	_, fn uintptr
}

func shapeOf(p uintptr) *lib.TJSShape { return at[lib.TJSShape](object(p).Fshape) }

// shapeProperty names the slot with the same index. A deleted one has atom 0.
type shapeProperty struct {
	bits uint32
	atom Atom
}

func (p shapeProperty) flags() int32 { return int32(p.bits >> 26) }

func shapeProperties(p uintptr) []shapeProperty {
	s := shapeOf(p)
	table := object(p).Fshape + unsafe.Sizeof(*s) + 4*uintptr(s.Fprop_hash_mask+1)
	return span[shapeProperty](table, int(s.Fprop_count))
}

func slots(p uintptr) []Value { return span[Value](object(p).Fprop, int(shapeOf(p).Fprop_count)) }

// elements returns the dense part of the array at p, if it is stored densely.
func elements(p uintptr) (values []Value, dense bool) {
	if object(p).F__ccgo16&flagFastArray == 0 {
		return nil, false
	}
	a := payload[arrayPayload](p)
	return span[Value](a.data, int(a.count)), true
}

const (
	stringHeader = unsafe.Sizeof(lib.TJSString{})
	wideBit      = 1 << 31
	maxStringLen = 1<<30 - 1
	// indexAtom marks an atom that is an array index rather than a table entry.
	indexAtom = 1 << 31
)

// stringUnits returns the Latin-1 or the UTF-16 units of the flat string at p.
func stringUnits(p uintptr) (narrow []byte, wide []uint16) {
	bits := at[lib.TJSString](p).F__ccgo0
	if bits&wideBit != 0 {
		return nil, span[uint16](p+stringHeader, int(bits&^wideBit))
	}
	return span[byte](p+stringHeader, int(bits)), nil
}

func isSymbolAtom(p uintptr) bool {
	return at[lib.TJSString](p).F__ccgo4>>30 != lib.EJS_ATOM_TYPE_STRING
}

// eachLink calls f with every element of the circular list headed by head.
func eachLink(head *lib.Tlist_head, f func(link uintptr)) {
	for p := head.Fnext; p != uintptr(unsafe.Pointer(head)); p = at[lib.Tlist_head](p).Fnext {
		f(p)
	}
}
