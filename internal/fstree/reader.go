package fstree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

var errCut = fmt.Errorf("%w: the stream was cut short: %w", ErrInvalid, io.ErrUnexpectedEOF)

// Source yields the entries of a tree, and reads the content of the current one.
// Next returns [io.EOF] itself after the last entry, and never for a tree cut short.
type Source interface {
	Next() (Entry, error)
	io.Reader
}

// Copy adds every entry of src to w, and leaves w open.
func Copy(w *Writer, src Source) error {
	for {
		e, err := src.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = w.Add(e, src)
		}
		if err != nil {
			return err
		}
	}
}

// Reader reads a stream from anyone: every entry that it returns is valid and
// within the limits. It is a [Source], and [Sparse]. It reads ahead.
type Reader struct {
	r       *bufio.Reader
	meter   *Meter
	magic   string
	started bool
	path    string
	buf     []byte
	left    int64 // of the current file
	run     int64 // of the current run
	hole    bool
	err     error
}

// NewReader reads what [NewWriter] or [Pack] wrote.
func NewReader(r io.Reader, l Limits) *Reader {
	return &Reader{r: bufio.NewReaderSize(r, bufferSize), meter: NewMeter(l), magic: treeMagic}
}

// NewListingReader reads what [NewListingWriter] or [List] wrote.
func NewListingReader(r io.Reader, l Limits) *Reader {
	in := NewReader(r, l)
	in.magic = listingMagic
	return in
}

// Next skips what is left of the current file, and returns the next entry. At the
// end mark it returns [io.EOF]. A stream without one gives an error that matches
// [ErrInvalid] and [io.ErrUnexpectedEOF].
func (r *Reader) Next() (Entry, error) {
	for r.left > 0 && r.startRun() {
		if !r.hole {
			_, err := r.r.Discard(int(min(r.run, math.MaxInt32)))
			r.fail(err)
			r.advance(min(r.run, math.MaxInt32))
		} else {
			r.advance(r.run)
		}
	}
	if !r.started {
		r.started = true
		if magic := r.bytes(nil, uint64(len(r.magic))); r.err == nil && string(magic) != r.magic {
			r.invalid("it is of another type, or in the format of a later release")
		}
	}
	if r.err != nil {
		return Entry{}, r.err
	}
	e := r.entry()
	if r.err == nil {
		r.err = e.Validate()
	}
	if r.err == nil {
		r.err = r.meter.Entry(&e)
	}
	if r.err != nil {
		return Entry{}, r.err
	}
	r.path = e.Path
	if r.magic == treeMagic {
		r.left = e.Size
	}
	return e, nil
}

func (r *Reader) entry() (e Entry) {
	head, err := r.r.ReadByte()
	if r.fail(err); r.err == nil && head == 0 {
		r.err = io.EOF
	}
	if head&^(kindMask|flagOpaque|flagStamped) != 0 {
		r.invalid("an entry has unknown flags")
	}
	e.Kind, e.Opaque = Kind(head&kindMask), head&flagOpaque != 0
	r.buf = append(r.buf[:0], r.path[:r.number(uint64(len(r.path)))]...)
	r.buf = r.bytes(r.buf, r.number(MaxPath))
	e.Path = string(r.buf)
	e.Target = string(r.bytes(r.buf[:0], r.number(MaxPath)))
	e.Mode = uint32(r.number(0o7777))
	e.UID = uint32(r.number(math.MaxUint32))
	e.GID = uint32(r.number(math.MaxUint32))
	e.ModTime = int64(r.number(math.MaxUint64))
	e.Size = int64(r.number(math.MaxInt64))
	if head&flagStamped != 0 {
		e.Stamp = Stamp{Inode: r.number(math.MaxUint64), ChangeTime: int64(r.number(math.MaxUint64))}
	}
	return e
}

// number reads a varint of at most limit. After any error it returns zero.
func (r *Reader) number(limit uint64) uint64 {
	if r.err != nil {
		return 0
	}
	// Peeking further than needed would wait for a stream that has ended.
	for size := max(1, min(r.r.Buffered(), binary.MaxVarintLen64)); ; size++ {
		b, err := r.r.Peek(size)
		switch n, used := binary.Uvarint(b); {
		case used > 0 && n <= limit:
			_, _ = r.r.Discard(used) // it is buffered
			return n
		case used != 0:
			r.invalid("a number is out of range")
			return 0
		case err != nil:
			r.fail(err)
			return 0
		}
	}
}

func (r *Reader) bytes(to []byte, n uint64) []byte {
	if r.err != nil || n == 0 {
		return to
	}
	b, err := r.r.Peek(int(n))
	r.fail(err)
	to = append(to, b...)
	_, _ = r.r.Discard(len(b)) // it is buffered
	return to
}

func (r *Reader) fail(err error) {
	if errors.Is(err, io.EOF) { // even wrapped, it must not pass for the end mark
		err = errCut
	}
	if r.err == nil {
		r.err = err
	}
}

func (r *Reader) invalid(why string) { r.fail(fmt.Errorf("%w: %s", ErrInvalid, why)) }

// startRun makes sure that there is a current run, in a file with bytes left.
func (r *Reader) startRun() bool {
	if r.run == 0 {
		n := r.number(math.MaxUint64)
		r.run, r.hole = int64(n>>1), n&1 == 1
		if r.run == 0 || r.run > r.left {
			r.invalid(fmt.Sprintf("the content of %q does not match its size", r.path))
		} else if !r.hole {
			r.fail(r.meter.Content(r.path, r.run))
		}
	}
	return r.err == nil
}

func (r *Reader) advance(n int64) { r.run, r.left = r.run-n, r.left-n }

// Read reads the content of the current file, with zeros for its holes. Holes do
// not count towards Limits.Bytes, so bound a file's Size before reading it whole.
func (r *Reader) Read(p []byte) (n int, err error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	if !r.startRun() {
		return 0, r.err
	}
	p = p[:min(int64(len(p)), r.run)]
	if r.hole {
		clear(p)
		n = len(p)
	} else if n, err = r.r.Read(p); n == 0 {
		r.fail(err)
	}
	r.advance(int64(n))
	return n, r.err
}

// SkipHole implements [Sparse].
func (r *Reader) SkipHole() (n int64, err error) {
	for r.left > 0 && r.startRun() && r.hole {
		n += r.run
		r.advance(r.run)
	}
	if r.left == 0 {
		return n, nil
	}
	return n, r.err
}
