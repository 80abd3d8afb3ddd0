package quickjs

import (
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	lib "modernc.org/libquickjs"
)

// Go text is WTF-8 here, so that lone surrogates survive a round trip.

// Atom is an interned property key.
type Atom uint32

func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func isASCII(b []byte) bool {
	var seen uint64
	for ; len(b) >= 8; b = b[8:] {
		seen |= binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		seen |= uint64(c)
	}
	return seen&0x8080808080808080 == 0
}

// allocString returns a string whose units the caller fills in.
func (vm *VM) allocString(units int, wide bool) Value {
	if units > maxStringLen {
		vm.Abort(ErrMemory)
	}
	size, bits := units+1, uint32(units)
	if wide {
		size, bits = 2*units, bits|wideBit
	}
	p := lib.Xjs_malloc_rt(vm.tls, vm.rt, uint64(stringHeader)+uint64(size))
	*refCount(p) = 1
	*at[lib.TJSString](p) = lib.TJSString{F__ccgo0: bits}
	if !wide {
		*at[byte](p + stringHeader + uintptr(units)) = 0
	}
	return makeValue(lib.EJS_TAG_STRING, uint64(p))
}

func (vm *VM) newLatin1(units []byte) Value {
	v := vm.allocString(len(units), false)
	copy(span[byte](v.ptr()+stringHeader, len(units)), units)
	return v
}

// decodeRune is utf8.DecodeRune that also accepts a surrogate.
func decodeRune(b []byte) (rune, int) {
	if len(b) >= 3 && b[0] == 0xed && b[1]&0xe0 == 0xa0 && b[2]&0xc0 == 0x80 {
		return 0xd000 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f), 3
	}
	return utf8.DecodeRune(b)
}

// NewString returns s as a JavaScript string. Invalid bytes become U+FFFD.
func (vm *VM) NewString(s string) Value { return vm.newText(bytesOf(s)) }

func (vm *VM) newText(text []byte) Value {
	if isASCII(text) {
		return vm.newLatin1(text)
	}
	units, isWide := 0, false
	for b := text; len(b) > 0; units++ {
		r, n := decodeRune(b)
		if r > 0xffff {
			units++
		}
		b, isWide = b[n:], isWide || r > 0xff
	}
	v := vm.allocString(units, isWide)
	narrow, wide := stringUnits(v.ptr())
	for i := 0; len(text) > 0; i++ {
		r, n := decodeRune(text)
		text = text[n:]
		switch {
		case !isWide:
			narrow[i] = byte(r)
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			wide[i], wide[i+1] = uint16(high), uint16(low)
			i++
		default:
			wide[i] = uint16(r)
		}
	}
	return v
}

func stringLength(v Value) int {
	if v.Ftag == lib.EJS_TAG_STRING_ROPE {
		return int(at[lib.TJSStringRope](v.ptr()).Flen1)
	}
	return int(at[lib.TJSString](v.ptr()).F__ccgo0 &^ wideBit)
}

// appendText appends the primitive string v, stopping soon after dst holds
// limit bytes. It allocates nothing in the engine.
func appendText(dst []byte, v Value, limit int) []byte {
	return appendPiece(dst, len(dst), v, limit)
}

func appendPiece(dst []byte, start int, v Value, limit int) []byte {
	room := limit - len(dst)
	if room <= 0 {
		return dst
	}
	if v.Ftag == lib.EJS_TAG_STRING_ROPE {
		rope := at[lib.TJSStringRope](v.ptr())
		return appendPiece(appendPiece(dst, start, Value(rope.Fleft), limit), start, Value(rope.Fright), limit)
	}
	narrow, wide := stringUnits(v.ptr())
	if narrow = narrow[:min(room, len(narrow))]; wide == nil && isASCII(narrow) {
		return append(dst, narrow...)
	}
	for _, c := range narrow {
		dst = utf8.AppendRune(dst, rune(c))
	}
	for _, u := range wide[:min(room, len(wide))] {
		dst = appendUnit(dst, start, rune(u))
	}
	return dst
}

// appendUnit joins a low surrogate to a high one at the end of dst[start:],
// which may have come from another piece of a rope.
func appendUnit(dst []byte, start int, u rune) []byte {
	if !utf16.IsSurrogate(u) {
		return utf8.AppendRune(dst, u)
	}
	if last := len(dst) - 3; u >= 0xdc00 && last >= start && dst[last] == 0xed && dst[last+1]&0xf0 == 0xa0 {
		high, _ := decodeRune(dst[last:])
		return utf8.AppendRune(dst[:last], utf16.DecodeRune(high, u))
	}
	return append(dst, 0xed, 0x80|byte(u>>6)&0x3f, 0x80|byte(u)&0x3f)
}

// Text returns the primitive string v, cut soon after limit bytes, or "" if v
// is anything else.
func Text(v Value, limit int) string {
	if !v.IsString() {
		return ""
	}
	return string(appendText(nil, v, limit))
}

// cString copies s into the engine's heap, where it stays until js_free.
func (vm *VM) cString(s string) uintptr {
	p := lib.Xjs_malloc(vm.tls, vm.ctx, uint64(len(s)+1))
	b := span[byte](p, len(s)+1)
	b[copy(b, s)] = 0
	return p
}

// NewAtom interns name. The atom lasts until the next Reset, or for good if it
// was made before the Snapshot.
func (vm *VM) NewAtom(name string) Atom { return vm.intern(vm.NewString(name)) }

// intern takes s.
func (vm *VM) intern(s Value) Atom {
	a := lib.XJS_ValueToAtom(vm.tls, vm.ctx, s.c())
	vm.Free(s)
	return Atom(a)
}

func (vm *VM) freeAtom(a Atom) { lib.XJS_FreeAtom(vm.tls, vm.ctx, uint32(a)) }

// atomString borrows the text of an atom that is no index.
func (vm *VM) atomString(a Atom) Value {
	return makeValue(lib.EJS_TAG_STRING, uint64(*at[uintptr](vm.runtime().Fatom_array + 8*uintptr(a))))
}

func (vm *VM) isSymbol(a Atom) bool { return a&indexAtom == 0 && isSymbolAtom(vm.atomString(a).ptr()) }

func (vm *VM) appendAtom(dst []byte, a Atom, limit int) []byte {
	if a&indexAtom != 0 {
		return strconv.AppendUint(dst, uint64(a&^indexAtom), 10)
	}
	return appendText(dst, vm.atomString(a), limit)
}

// maxName bounds the names that appear in messages.
const maxName = 200

func (vm *VM) atomName(a Atom) string { return string(vm.appendAtom(nil, a, maxName)) }
