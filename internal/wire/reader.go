package wire

import (
	"encoding/binary"
	"math"
)

// Reader reads the parts of a value from Buf, starting at Pos. A read past the
// end sets Bad and returns zero. Only bytes that passed [Check], or that a
// trusted [Writer] made, are safe to walk by their counts and offsets.
type Reader struct {
	Buf []byte
	Pos int
	Bad bool
}

// Left returns the number of unread bytes.
func (r *Reader) Left() int { return len(r.Buf) - r.Pos }

func (r *Reader) fail() { r.Pos, r.Bad = len(r.Buf), true }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.Pos >= len(r.Buf) {
		r.fail()
		return 0
	}
	r.Pos++
	return r.Buf[r.Pos-1]
}

// Tag reads a tag and its Shared bit.
func (r *Reader) Tag() (t Tag, shared bool) {
	b := r.Byte()
	return Tag(b &^ Shared), b&Shared != 0
}

// Count reads a count or an offset, which is never negative.
func (r *Reader) Count() int {
	v, n := binary.Uvarint(r.Buf[r.Pos:])
	if n <= 0 || v > math.MaxInt {
		r.fail()
		return 0
	}
	r.Pos += n
	return int(v)
}

// Varint reads a signed varint.
func (r *Reader) Varint() int64 {
	v, n := binary.Varint(r.Buf[r.Pos:])
	if n <= 0 {
		r.fail()
		return 0
	}
	r.Pos += n
	return v
}

// Double reads a float64.
func (r *Reader) Double() float64 {
	if r.Left() < 8 {
		r.fail()
		return 0
	}
	r.Pos += 8
	return math.Float64frombits(binary.LittleEndian.Uint64(r.Buf[r.Pos-8:]))
}

// Bytes reads a count and returns that many bytes, which alias Buf.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	if n > r.Left() {
		r.fail()
		return nil
	}
	r.Pos += n
	return r.Buf[r.Pos-n : r.Pos : r.Pos]
}

// Text reads a count and returns a copy of that many bytes.
func (r *Reader) Text() string { return string(r.Bytes()) }
