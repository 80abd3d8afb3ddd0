package quickjs

import (
	"math/bits"
	"unsafe"
)

// arena is the state of a boundary-tag allocator. It lies at the start of the
// memory that it manages, so that one copy saves or restores a whole heap.
//
// The engine pools small objects itself and asks only for blocks of about
// 500 bytes and more. Free blocks are merged with their neighbours at once, and
// kept in lists by size: eight for each power of two.
type arena struct {
	top      uintptr // start of the space that no block covers
	end      uintptr // top may not pass this
	peak     uintptr // highest top so far
	used     uintptr // bytes in live blocks
	lastSize uintptr // size of the block that ends at top
	filled   [binCount / 64]uint64
	bins     [binCount]uintptr
}

type block struct {
	before     uintptr // size of the previous block; 0 for the first
	size       uintptr // with the header; freeBit is set in a free block
	next, prev uintptr // only in a free block
}

const (
	binCount    = 320
	blockHeader = 16
	minBlock    = 32
	freeBit     = 1
	maxRequest  = 1 << 38
)

func newArena(base, size uintptr) *arena {
	a := at[arena](base)
	start := base + (unsafe.Sizeof(*a)+15)&^15
	*a = arena{top: start, peak: start, end: base + size}
	return a
}

func blockSize(n uintptr) uintptr { return max((n+blockHeader+15)&^15, minBlock) }

func binOf(size uintptr) int {
	log := bits.Len64(uint64(size)) - 1
	return log<<3 | int(size>>(log-3))&7
}

// alloc returns n bytes aligned to 16, or 0 if they do not fit.
func (a *arena) alloc(n uintptr) uintptr {
	if n > maxRequest {
		return 0
	}
	size := blockSize(n)
	p := a.findFree(size)
	if p != 0 {
		a.unlink(p)
		a.used += at[block](p).size
		a.trim(p, size)
		return p + blockHeader
	}
	if size > a.end-a.top {
		return 0
	}
	p = a.top
	b := at[block](p)
	b.before, b.size = a.lastSize, size
	a.used += size
	a.setTop(p+size, size)
	return p + blockHeader
}

func (a *arena) setTop(top, lastSize uintptr) {
	a.top, a.lastSize, a.peak = top, lastSize, max(a.peak, top)
}

func (a *arena) findFree(size uintptr) uintptr {
	bin := binOf(size)
	// Blocks in the request's own list may be too small: try only a few.
	for p, tries := a.bins[bin], 4; p != 0 && tries > 0; p, tries = at[block](p).next, tries-1 {
		if at[block](p).size&^freeBit >= size {
			return p
		}
	}
	for bin++; bin < binCount; bin = (bin | 63) + 1 {
		if rest := a.filled[bin/64] >> (bin % 64); rest != 0 {
			return a.bins[bin+bits.TrailingZeros64(rest)]
		}
	}
	return 0
}

func (a *arena) link(p uintptr) {
	b := at[block](p)
	bin := binOf(b.size)
	b.size |= freeBit
	b.next, b.prev = a.bins[bin], 0
	if b.next != 0 {
		at[block](b.next).prev = p
	}
	a.bins[bin] = p
	a.filled[bin/64] |= 1 << (bin % 64)
}

func (a *arena) unlink(p uintptr) {
	b := at[block](p)
	b.size &^= freeBit
	if b.next != 0 {
		at[block](b.next).prev = b.prev
	}
	if b.prev != 0 {
		at[block](b.prev).next = b.next
		return
	}
	bin := binOf(b.size)
	if a.bins[bin] = b.next; b.next == 0 {
		a.filled[bin/64] &^= 1 << (bin % 64)
	}
}

// resize sets the size of the block at p, in its header and its successor's.
func (a *arena) resize(p, size uintptr) {
	at[block](p).size = size
	if p+size == a.top {
		a.lastSize = size
	} else {
		at[block](p + size).before = size
	}
}

// trim frees what the live block at p holds beyond size.
func (a *arena) trim(p, size uintptr) {
	spare := at[block](p).size - size
	if spare < minBlock {
		return
	}
	a.resize(p+size, spare)
	a.resize(p, size)
	a.free(p + size + blockHeader)
}

func (a *arena) free(data uintptr) {
	p := data - blockHeader
	size := at[block](p).size
	a.used -= size
	if before := at[block](p).before; before != 0 && at[block](p-before).size&freeBit != 0 {
		p -= before
		size += before
		a.unlink(p)
	}
	if p+size == a.top {
		a.top, a.lastSize = p, at[block](p).before
		return
	}
	if next := at[block](p + size); next.size&freeBit != 0 {
		a.unlink(p + size)
		size += next.size
	}
	a.resize(p, size)
	a.link(p)
}

// realloc returns a block of n bytes that starts with the contents of data,
// in place if it can. If it returns 0, data is untouched.
func (a *arena) realloc(data, n uintptr) uintptr {
	if n > maxRequest {
		return 0
	}
	p, size := data-blockHeader, blockSize(n)
	old := at[block](p).size
	switch {
	case size <= old:
	case p+old == a.top && size <= a.end-p:
		at[block](p).size = size
		a.used += size - old
		a.setTop(p+size, size)
	case p+old != a.top && at[block](p+old).size&freeBit != 0 && old+at[block](p+old).size&^freeBit >= size:
		a.unlink(p + old)
		gain := at[block](p + old).size
		a.used += gain
		a.resize(p, old+gain)
	default:
		moved := a.alloc(n)
		if moved != 0 {
			copy(span[byte](moved, int(n)), span[byte](data, int(old-blockHeader)))
			a.free(data)
		}
		return moved
	}
	a.trim(p, size)
	return data
}

func usableSize(data uintptr) uintptr { return at[block](data-blockHeader).size - blockHeader }
