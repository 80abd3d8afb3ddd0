package value

import (
	"math"
	"math/big"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// A budget bounds the work that one input may cause, at base plus perByte for
// each byte of its size (as [wire.Check] counts it). A unit is a byte
// allocated or written, or work of about that cost.
type budget struct{ base, perByte int64 }

// visitCost is charged for each value read, each time it is read.
const visitCost = 16

// A walker reads a valid value, following references within a budget.
type walker struct {
	wire.Reader
	nesting
	following int // how many references led to the position

	left    int64
	perByte int64
	unsized []byte // the input, until its borrowed keys have been credited
}

func newWalker(r Raw, b budget) walker {
	buf := r.Bytes()
	return walker{
		Reader:  wire.Reader{Buf: buf},
		left:    b.base + b.perByte*int64(len(buf)),
		perByte: b.perByte,
		unsized: buf,
	}
}

func (w *walker) spend(cost int64) *Error {
	if w.left -= cost; w.left >= 0 {
		return nil
	}
	return w.overdrawn()
}

// spendEach charges for n things, without overflow.
func (w *walker) spendEach(n int, each uintptr) *Error {
	return w.spend(int64(min(float64(n)*float64(max(each, 1)), 1<<60)))
}

// overdrawn credits the input's borrowed keys, which take a pass to measure,
// and fails if that is not enough.
func (w *walker) overdrawn() *Error {
	if size, err := wire.Check(w.unsized, math.MaxInt); err == nil {
		w.left += w.perByte * int64(size-len(w.unsized))
	}
	w.unsized = nil
	if w.left >= 0 {
		return nil
	}
	return failf("the value is too large once its repeated references, holes and elements are expanded").because(wire.ErrTooLarge)
}

// nesting counts the containers around a position.
type nesting struct{ depth int }

func (n *nesting) enter() *Error {
	if n.depth == wire.MaxDepth {
		return tooDeep()
	}
	n.depth++
	return nil
}

func (n *nesting) leave() { n.depth-- }

func (w *walker) peek() (tag wire.Tag, shared bool) {
	b := w.Buf[w.Pos]
	return wire.Tag(b &^ wire.Shared), b&wire.Shared != 0
}

func (w *walker) at(tag wire.Tag) bool { return w.Buf[w.Pos] == byte(tag) }

// visit calls read at the next value, or at its target if it is a Ref, and
// ends after it. The function reads either all of the value or none.
func (w *walker) visit(read func() *Error) *Error {
	start := w.Pos
	if !w.at(wire.Ref) {
		if err := read(); err != nil || w.Pos != start {
			return err
		}
		return w.skip()
	}
	w.Pos++
	target := w.Count()
	end := w.Pos
	w.Pos = target
	w.following++
	err := read()
	w.following--
	w.Pos = end
	return err
}

// holes reads a run of holes, if one is next, and returns its length or 0.
func (w *walker) holes() int {
	if !w.at(wire.Holes) {
		return 0
	}
	w.Pos++
	return w.Count()
}

// keys reads from just after an Object or Like tag up to the n values. It
// returns the offset of the Object that owns the keys, and a reader of them.
func (w *walker) keys(tag wire.Tag) (owner int, keys wire.Reader, n int) {
	if tag == wire.Like {
		owner = w.Count()
		keys = wire.Reader{Buf: w.Buf, Pos: owner + 1}
		n = keys.Count()
		return owner, keys, n
	}
	owner = w.Pos - 1
	n = w.Count()
	keys = w.Reader
	for range n {
		w.Bytes()
	}
	return owner, keys, n
}

func isContainer(tag wire.Tag) bool {
	return tag >= wire.Array && tag != wire.Date && tag != wire.RegExp && tag != wire.Binary
}

// skip steps over a value without following references.
func (w *walker) skip() *Error {
	tag, _ := w.Tag()
	n := 0
	switch tag {
	case wire.Array, wire.Set:
		n = w.Count()
	case wire.Map:
		n = 2 * w.Count()
	case wire.Object, wire.Like:
		_, _, n = w.keys(tag)
	case wire.Error:
		w.Bytes()
		w.Bytes()
		n = w.Count()
	default:
		w.skipLeaf(tag)
	}
	for ; n > 0; n-- {
		if tag == wire.Error {
			w.Bytes()
		} else if run := w.holes(); run > 0 {
			n -= run - 1
			w.left -= visitCost
			continue
		}
		if err := w.skip(); err != nil {
			return err
		}
	}
	return w.spend(visitCost)
}

// skipLeaf steps over the payload of a value that holds no others.
func (w *walker) skipLeaf(tag wire.Tag) {
	switch tag {
	case wire.Int:
		w.Varint()
	case wire.Float:
		w.Double()
	case wire.String:
		w.Bytes()
	case wire.BigInt, wire.Binary:
		w.Byte()
		w.Bytes()
	case wire.Ref:
		w.Count()
	case wire.Date:
		w.Double()
		w.Count()
		w.Varint()
	case wire.RegExp:
		w.Bytes()
		w.Bytes()
	}
}

// number reads the payload of an Int or a Float.
func (w *walker) number(tag wire.Tag) float64 {
	if tag == wire.Int {
		return float64(w.Varint())
	}
	return w.Double()
}

// bigInt reads the payload of a BigInt.
func (w *walker) bigInt() *big.Int {
	negative := w.Byte() == 1
	magnitude := w.Bytes()
	w.left -= int64(len(magnitude)) // the next spend notices a shortfall
	n := new(big.Int).SetBytes(magnitude)
	if negative {
		n.Neg(n)
	}
	return n
}

// decimal reads the payload of a BigInt and appends its digits. That takes
// more than linear time, which is charged when a reference repeats it.
func (w *walker) decimal(out []byte) ([]byte, *Error) {
	n := w.bigInt()
	if size := int64(n.BitLen() / 8); w.following > 0 {
		if err := w.spend(8*size + size*size/1024); err != nil {
			return out, err
		}
	}
	return n.Append(out, 10), nil
}

// date reads the payload of a Date, and reports whether it is valid.
func (w *walker) date() (time.Time, bool) {
	ms, nanos, zone := w.Double(), w.Count(), w.Varint()
	if math.IsNaN(ms) {
		return time.Time{}, false
	}
	t := time.UnixMilli(int64(ms)).Add(time.Duration(nanos))
	if zone == 0 {
		return t.UTC(), true
	}
	const zoneCost = 160
	w.left -= zoneCost
	return t.In(time.FixedZone("", int(zone))), true
}
