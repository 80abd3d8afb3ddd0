package snapstore

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"
)

// Content is cut where a rolling hash of its last 64 bytes says so, so an insertion
// moves only the cuts near it. Chunks of large files average about 200 KiB.
const (
	minChunk = 64 << 10
	maxChunk = 1 << 20
	cutMask  = (1<<17 - 1) << (64 - 17)
	// minHole is the shortest hole that ends a chunk. Shorter ones are kept as zeros.
	minHole = 64 << 10
)

var gear = sync.OnceValue(func() (table *[256]uint64) {
	table = new([256]uint64)
	for i := range table {
		sum := sha256.Sum256([]byte{byte(i)})
		table[i] = binary.BigEndian.Uint64(sum[:])
	}
	return table
})

// cut returns the length of the first chunk of p.
func cut(p []byte) int {
	p = p[:min(len(p), maxChunk)]
	if len(p) > minChunk {
		var h uint64
		table := gear()
		for i, b := range p[minChunk:] {
			if h = h<<1 + table[b]; h&cutMask == 0 {
				return minChunk + i + 1
			}
		}
	}
	return len(p)
}

// chunker turns the runs of one file after another into extents.
type chunker struct {
	put     func([]byte) (ref, error)
	pending []byte
	at      int64 // of pending
	extents []extent
}

func (c *chunker) end() int64 { return c.at + int64(len(c.pending)) }

// write adds data at an offset at or after the end of the last.
func (c *chunker) write(at int64, data []byte) error {
	if hole := at - c.end(); hole < minHole {
		c.pending = append(c.pending, make([]byte, hole)...)
	} else {
		if err := c.drain(1); err != nil {
			return err
		}
		c.at = at
	}
	if c.pending = append(c.pending, data...); len(c.pending) < 2*maxChunk {
		return nil
	}
	return c.drain(maxChunk)
}

// drain cuts chunks until fewer than keep bytes are pending.
func (c *chunker) drain(keep int) error {
	rest := c.pending
	for len(rest) >= keep {
		n := cut(rest)
		r, err := c.put(rest[:n])
		if err != nil {
			return err
		}
		c.extents = append(c.extents, extent{c.at, r})
		rest, c.at = rest[n:], c.at+int64(n)
	}
	c.pending = append(c.pending[:0], rest...)
	return nil
}

// finish ends a file of the given size.
func (c *chunker) finish(size int64) ([]extent, error) {
	if err := c.write(size, nil); err != nil {
		return nil, err
	}
	err := c.drain(1)
	extents := c.extents
	c.extents, c.at = nil, 0
	return extents, err
}
