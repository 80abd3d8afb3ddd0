package wire

import (
	"encoding/binary"
	"math"
)

// Writer appends one value to Buf, which must start empty.
type Writer struct {
	Buf      []byte
	borrowed int // bytes of keys that Like values did not repeat
}

// Size is what limits count: the bytes written, plus the keys that each Like
// stands for.
func (w *Writer) Size() int { return len(w.Buf) + w.borrowed }

// Tag writes t and returns its offset.
func (w *Writer) Tag(t Tag) int {
	w.Buf = append(w.Buf, byte(t))
	return len(w.Buf) - 1
}

// Byte writes one byte.
func (w *Writer) Byte(b byte) { w.Buf = append(w.Buf, b) }

// Count writes a count or an offset.
func (w *Writer) Count(n int) { w.Buf = binary.AppendUvarint(w.Buf, uint64(n)) }

// Varint writes a signed varint.
func (w *Writer) Varint(n int64) { w.Buf = binary.AppendVarint(w.Buf, n) }

// Double writes f, with one spelling for every NaN.
func (w *Writer) Double(f float64) {
	bits := math.Float64bits(f)
	if math.IsNaN(f) {
		bits = 0x7ff8 << 48
	}
	w.Buf = binary.LittleEndian.AppendUint64(w.Buf, bits)
}

// Text writes a count and the bytes of s.
func (w *Writer) Text(s string) {
	w.Count(len(s))
	w.Buf = append(w.Buf, s...)
}

// Bytes writes a count and b.
func (w *Writer) Bytes(b []byte) {
	w.Count(len(b))
	w.Buf = append(w.Buf, b...)
}

// Number writes a whole Int or Float, so that equal numbers have equal bytes.
func (w *Writer) Number(f float64) {
	if f == math.Trunc(f) && math.Abs(f) <= MaxSafeInteger && (f != 0 || !math.Signbit(f)) {
		w.Tag(Int)
		w.Varint(int64(f))
		return
	}
	w.Tag(Float)
	w.Double(f)
}

// Ref writes a whole reference to the value at offset, and marks that value.
func (w *Writer) Ref(offset int) {
	w.Buf[offset] |= Shared
	w.Tag(Ref)
	w.Count(offset)
}

// Keys locates the keys of an Object, for later objects to borrow.
type Keys struct{ offset, size int }

// EndKeys is called after the last key of the Object at offset.
func (w *Writer) EndKeys(offset int) Keys { return Keys{offset, len(w.Buf) - offset - 1} }

// Like starts an object with the given keys and returns its offset. The values follow.
func (w *Writer) Like(k Keys) int {
	offset := w.Tag(Like)
	w.Count(k.offset)
	w.borrowed += k.size
	return offset
}
