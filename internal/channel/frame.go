package channel

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// Kind is the first byte of a frame. Four bytes of length follow it.
type Kind uint8

// The kinds that are not an [Op].
const (
	Reply   Kind = iota // JSON
	Failure             // a JSON [Error]
	Data
	Stderr
	End // no more Data follows
)

const (
	headerSize = 5
	// MaxMessage bounds a frame of JSON.
	MaxMessage = 4 << 20
	// ChunkSize lets a frame of data fit in one message of the multiplexer.
	ChunkSize = 64<<10 - 32
)

// Chunk is a buffer for data, with room for a frame's header before it.
type Chunk [headerSize + ChunkSize]byte

var chunks = sync.Pool{New: func() any { return new(Chunk) }}

// NewChunk borrows a buffer.
func NewChunk() *Chunk { return chunks.Get().(*Chunk) }

// Free returns the buffer.
func (c *Chunk) Free() { chunks.Put(c) }

// Bytes is the room for data.
func (c *Chunk) Bytes() []byte { return c[headerSize:] }

// Frames reads and writes frames. One goroutine may read while several write.
type Frames struct {
	rw      io.ReadWriter
	writing sync.Mutex
	header  [headerSize]byte
}

// NewFrames never reads ahead, so rw can be put to another use between frames.
func NewFrames(rw io.ReadWriter) *Frames { return &Frames{rw: rw} }

func (f *Frames) write(kind Kind, frame []byte) error {
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize))
	f.writing.Lock()
	defer f.writing.Unlock()
	_, err := f.rw.Write(frame)
	return err
}

// SendChunk writes the first n bytes of c.Bytes().
func (f *Frames) SendChunk(kind Kind, c *Chunk, n int) error { return f.write(kind, c[:headerSize+n]) }

// Send writes v as JSON.
func (f *Frames) Send(kind Kind, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if len(data) > MaxMessage {
		return fmt.Errorf("the request takes %d bytes, and the limit is %d", len(data), MaxMessage)
	}
	return f.write(kind, append(make([]byte, headerSize, headerSize+len(data)), data...))
}

// Answer sends the failure if err is set, and otherwise v.
func (f *Frames) Answer(v any, err error) error {
	if err != nil {
		return f.Send(Failure, ErrorOf(err))
	}
	return f.Send(Reply, v)
}

// Next reads a header. The caller must then read size bytes.
func (f *Frames) Next() (kind Kind, size int, err error) {
	if _, err := io.ReadFull(f.rw, f.header[:]); err != nil {
		return 0, 0, unexpected(err)
	}
	n := binary.BigEndian.Uint32(f.header[1:])
	if n > MaxMessage {
		return 0, 0, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, n)
	}
	return Kind(f.header[0]), int(n), nil
}

// Decode reads size bytes of JSON into v, or drops them if v is nil.
func (f *Frames) Decode(size int, v any) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(f.rw, data); err != nil || v == nil {
		return unexpected(err)
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return nil
}

// Receive reads a reply into v. A failure is returned as an [*Error].
func (f *Frames) Receive(v any) error {
	kind, size, err := f.Next()
	if err != nil {
		return err
	}
	return f.Conclude(kind, size, v)
}

// Conclude is Receive for a frame whose header has been read.
func (f *Frames) Conclude(kind Kind, size int, v any) error {
	switch kind {
	case Reply:
		return f.Decode(size, v)
	case Failure:
		failure := new(Error)
		if err := f.Decode(size, failure); err != nil {
			return err
		}
		return failure
	}
	return fmt.Errorf("%w: a frame of kind %d", ErrProtocol, kind)
}

// CopyTo passes size bytes to w. It tells the errors of the two sides apart.
func (f *Frames) CopyTo(w io.Writer, size int) (readErr, writeErr error) {
	c := NewChunk()
	defer c.Free()
	for size > 0 {
		n, err := io.ReadFull(f.rw, c[:min(size, len(c))])
		if err != nil {
			return unexpected(err), nil
		}
		if _, err := w.Write(c[:n]); err != nil {
			return nil, err
		}
		size -= n
	}
	return nil, nil
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
