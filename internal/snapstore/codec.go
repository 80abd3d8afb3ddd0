package snapstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"math"
	"slices"
)

type (
	digest = [sha256.Size]byte
	packID [16]byte
)

const packPrefix = "packs/"

func (p packID) key() string { return packPrefix + hex.EncodeToString(p[:]) }

// A ref names a chunk, and says where it is.
type ref struct {
	hash           digest
	pack           packID
	frame          uint8
	offset, length uint32 // in the decompressed frame
}

// An extent is a chunk at its place in a file or a blob.
type extent struct {
	at int64
	ref
}

func (e *extent) end() int64 { return e.at + int64(e.length) }

// frameSet has a bit for each frame of each pack.
type frameSet map[packID]uint64

func (f frameSet) addExtents(list []extent) {
	for i := range list {
		f[list[i].pack] |= 1 << list[i].frame
	}
}

func (f frameSet) add(other frameSet) {
	for pack, frames := range other {
		f[pack] |= frames
	}
}

// encoder writes varints, and strings after their lengths. It spells a pack's id
// the first time, and then gives its number.
type encoder struct {
	b     []byte
	packs map[packID]uint64
}

func (e *encoder) number(n uint64) { e.b = binary.AppendUvarint(e.b, n) }
func (e *encoder) count(n int)     { e.number(uint64(n)) }
func (e *encoder) raw(p []byte)    { e.b = append(e.b, p...) }

func (e *encoder) text(s string) {
	e.count(len(s))
	e.b = append(e.b, s...)
}

func (e *encoder) flag(set bool) {
	if set {
		e.number(1)
	} else {
		e.number(0)
	}
}

func (e *encoder) pack(id packID) {
	n := e.packs[id]
	if e.number(n); n == 0 {
		if e.packs == nil {
			e.packs = map[packID]uint64{}
		}
		e.packs[id] = uint64(len(e.packs) + 1)
		e.raw(id[:])
	}
}

func (e *encoder) extents(list []extent) {
	e.count(len(list))
	var end int64
	for i := range list {
		x := &list[i]
		e.number(uint64(x.at - end))
		e.raw(x.hash[:])
		e.pack(x.pack)
		e.number(uint64(x.frame))
		e.number(uint64(x.offset))
		e.number(uint64(x.length))
		end = x.end()
	}
}

func (e *encoder) frames(set frameSet) {
	e.count(len(set))
	for _, id := range slices.SortedFunc(maps.Keys(set), func(a, b packID) int { return bytes.Compare(a[:], b[:]) }) {
		e.pack(id)
		e.number(set[id])
	}
}

// decoder reads what an encoder wrote. After any fault it returns zeros.
type decoder struct {
	b     []byte
	packs []packID
	bad   bool
}

// done reports that all was read without a fault.
func (d *decoder) done() bool { return !d.bad && len(d.b) == 0 }

func (d *decoder) fail() { d.b, d.bad = nil, true }

func (d *decoder) number(limit uint64) uint64 {
	n, used := binary.Uvarint(d.b)
	if used <= 0 || n > limit {
		d.fail()
		return 0
	}
	d.b = d.b[used:]
	return n
}

func (d *decoder) size() int64 { return int64(d.number(math.MaxInt64)) }
func (d *decoder) flag() bool  { return d.number(1) == 1 }

// count reads the length of a list whose members take at least each bytes.
func (d *decoder) count(each int) int { return int(d.number(uint64(len(d.b) / each))) }

func (d *decoder) raw(into []byte) {
	if len(d.b) < len(into) {
		d.fail()
	}
	d.b = d.b[copy(into, d.b):]
}

func (d *decoder) text() string {
	n := d.count(1)
	if n > len(d.b) {
		d.fail()
		return ""
	}
	s := string(d.b[:n])
	d.b = d.b[n:]
	return s
}

func (d *decoder) pack() (id packID) {
	if n := d.number(uint64(len(d.packs))); n > 0 {
		return d.packs[n-1]
	}
	if d.raw(id[:]); !d.bad {
		d.packs = append(d.packs, id)
	}
	return id
}

// extents reads a list that lies within size bytes.
func (d *decoder) extents(size int64) []extent {
	list := make([]extent, d.count(sha256.Size))
	var end int64
	for i := range list {
		x := &list[i]
		x.at = end + int64(d.number(uint64(size-end)))
		d.raw(x.hash[:])
		x.pack = d.pack()
		x.frame = uint8(d.number(packFrames - 1))
		x.offset = uint32(d.number(maxFrame))
		x.length = uint32(d.number(uint64(min(maxChunk, size-x.at))))
		if end = x.end(); x.length == 0 {
			d.fail()
		}
	}
	return list
}

func (d *decoder) frames() frameSet {
	set := frameSet{}
	for n := d.count(2); n > 0 && !d.bad; n-- {
		id := d.pack()
		set[id] = d.number(math.MaxUint64)
	}
	return set
}
