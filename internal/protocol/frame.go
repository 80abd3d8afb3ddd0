// Package protocol is the conversation between a host and a script worker.
//
// The two take turns. The host sends a [Turn] only while the worker waits, and
// the worker answers with any number of reports, the last of which is Idle,
// Done or Failed. So the program sees the world change only between turns, in
// an order that the host can record.
//
// A frame is a 32-bit little-endian length, a kind and a payload.
package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Version changes with every change to the messages. It is never stored.
const Version = 1

// RoleFlag, as the first argument, makes a process a worker. Three numbers
// follow: the handle to read, the handle to write, and the heap's capacity.
const RoleFlag = "--paddock-script-worker"

// ErrViolation is wrapped by every error about what the other side sent.
var ErrViolation = errors.New("protocol violation")

// Violation returns an error that wraps [ErrViolation].
func Violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrViolation, fmt.Sprintf(format, args...))
}

const (
	headerSize = 4
	// restingBuffer is the largest buffer kept from one run to the next.
	restingBuffer = 256 << 10
)

// Conn is one end of the conversation. It buffers what it sends until Flush.
type Conn struct {
	r      io.Reader
	w      io.Writer
	in     []byte // read and not yet consumed, from offset taken
	taken  int
	out    wire.Writer
	opened int
}

// NewConn returns a Conn that reads r and writes w.
func NewConn(r io.Reader, w io.Writer) *Conn { return &Conn{r: r, w: w} }

func (c *Conn) begin(kind Kind) *wire.Writer {
	c.opened = len(c.out.Buf)
	c.out.Buf = append(c.out.Buf, 0, 0, 0, 0, byte(kind))
	return &c.out
}

func (c *Conn) end() {
	binary.LittleEndian.PutUint32(c.out.Buf[c.opened:], uint32(len(c.out.Buf)-c.opened-headerSize))
}

// Unsent returns the number of bytes that wait for Flush.
func (c *Conn) Unsent() int { return len(c.out.Buf) }

// Flush sends all buffered frames in one write.
func (c *Conn) Flush() error {
	if len(c.out.Buf) == 0 {
		return nil
	}
	_, err := c.w.Write(c.out.Buf)
	if c.out.Buf = c.out.Buf[:0]; cap(c.out.Buf) > restingBuffer {
		c.out.Buf = nil
	}
	return err
}

// Buffered reports whether bytes have arrived that were not yet consumed.
func (c *Conn) Buffered() bool { return c.taken < len(c.in) }

// Rest drops a large, drained read buffer.
func (c *Conn) Rest() {
	if !c.Buffered() && cap(c.in) > restingBuffer {
		c.in, c.taken = nil, 0
	}
}

// frame returns the next frame, which is valid until the next call.
func (c *Conn) frame(limit int) (Kind, wire.Reader, error) {
	if err := c.need(headerSize); err != nil {
		return 0, wire.Reader{}, err
	}
	size := int(binary.LittleEndian.Uint32(c.in[c.taken:]))
	if size == 0 || size > limit {
		return 0, wire.Reader{}, Violation("a message of %d bytes, where the limit is %d", size, limit)
	}
	if err := c.need(headerSize + size); err != nil {
		return 0, wire.Reader{}, err
	}
	body := c.in[c.taken+headerSize:][:size]
	c.taken += headerSize + size
	return Kind(body[0]), wire.Reader{Buf: body[1:]}, nil
}

func (c *Conn) need(n int) error {
	if len(c.in)-c.taken >= n {
		return nil
	}
	c.in, c.taken = c.in[:copy(c.in, c.in[c.taken:])], 0
	c.in = slices.Grow(c.in, max(n, 4096)-len(c.in))
	got, err := io.ReadAtLeast(c.r, c.in[len(c.in):cap(c.in)], n-len(c.in))
	c.in = c.in[:len(c.in)+got]
	return err
}

func writeBool(w *wire.Writer, b bool) {
	if b {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

func readBool(r *wire.Reader) bool { return r.Byte() != 0 }

func writeCounts(w *wire.Writer, counts []int) {
	w.Count(len(counts))
	for _, n := range counts {
		w.Count(n)
	}
}

func readCounts(r *wire.Reader) (counts []int) {
	for n := r.Count(); n > 0 && !r.Bad; n-- {
		counts = append(counts, r.Count())
	}
	return counts
}
