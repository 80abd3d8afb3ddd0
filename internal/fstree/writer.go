package fstree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Format 1 is the magic, entries, and a zero byte. An entry is a byte with its kind
// and flags, then varints and strings in the order of appendEntry. A file's content
// follows as runs that add up to its size: a varint of twice the length, plus one
// for a hole, and then the bytes unless it is a hole. A listing has no contents.
const (
	treeMagic    = "PDKT\x01"
	listingMagic = "PDKL\x01"

	kindMask    = 0x0f
	flagOpaque  = 0x10
	flagStamped = 0x20

	bufferSize = 128 << 10
)

// Writer writes a stream. After an error, every call returns that error.
type Writer struct {
	w       *bufio.Writer
	listing bool
	last    string
	buf     []byte
	meter   *Meter // nil for no limits
	err     error
}

// NewWriter starts a stream on w. It buffers.
func NewWriter(w io.Writer) *Writer { return newWriter(w, treeMagic) }

// NewListingWriter starts a stream whose files have no content.
func NewListingWriter(w io.Writer) *Writer { return newWriter(w, listingMagic) }

func newWriter(w io.Writer, magic string) *Writer {
	out := &Writer{w: bufio.NewWriterSize(w, bufferSize), listing: magic == listingMagic}
	_, out.err = out.w.WriteString(magic)
	return out
}

// Add writes e. For a File it reads exactly e.Size bytes from content, which is
// otherwise unused. Blocks of zeros, and the holes of [Sparse] content, become holes.
func (w *Writer) Add(e Entry, content io.Reader) error {
	if w.err == nil {
		w.err = w.add(&e, content)
	}
	return w.err
}

func (w *Writer) add(e *Entry, content io.Reader) error {
	if err := e.Validate(); err != nil {
		return err
	}
	if w.meter != nil {
		if err := w.meter.Entry(e); err != nil {
			return err
		}
	}
	if _, err := w.w.Write(appendEntry(w.w.AvailableBuffer(), e, w.last)); err != nil {
		return err
	}
	w.last = e.Path
	if w.listing || e.Size == 0 {
		return nil
	}
	if content == nil {
		return fmt.Errorf("%w: %q has a size and no content", ErrInvalid, e.Path)
	}
	return w.content(e, content)
}

func appendEntry(b []byte, e *Entry, last string) []byte {
	head := byte(e.Kind)
	if e.Opaque {
		head |= flagOpaque
	}
	if e.Stamp != (Stamp{}) {
		head |= flagStamped
	}
	shared := sharedPrefix(last, e.Path)
	b = binary.AppendUvarint(append(b, head), uint64(shared))
	b = append(binary.AppendUvarint(b, uint64(len(e.Path)-shared)), e.Path[shared:]...)
	b = append(binary.AppendUvarint(b, uint64(len(e.Target))), e.Target...)
	for _, n := range [...]uint64{uint64(e.Mode), uint64(e.UID), uint64(e.GID), uint64(e.ModTime), uint64(e.Size)} {
		b = binary.AppendUvarint(b, n)
	}
	if head&flagStamped != 0 {
		b = binary.AppendUvarint(binary.AppendUvarint(b, e.Stamp.Inode), uint64(e.Stamp.ChangeTime))
	}
	return b
}

func (w *Writer) content(e *Entry, r io.Reader) error {
	if w.buf == nil {
		w.buf = make([]byte, bufferSize)
	}
	var written int64
	var writeErr error
	err := EachRun(r, e.Size, w.buf, func(at int64, data []byte) error {
		writeErr = w.data(e.Path, at-written, data)
		written = at + int64(len(data))
		return writeErr
	})
	if writeErr != nil {
		return writeErr
	} else if err != nil {
		return pathError("read", e.Path, err)
	}
	return w.run(e.Size-written, 1)
}

// data writes a hole, which may be empty, and the data after it.
func (w *Writer) data(path string, hole int64, p []byte) error {
	if w.meter != nil {
		if err := w.meter.Content(path, int64(len(p))); err != nil {
			return err
		}
	}
	if err := errors.Join(w.run(hole, 1), w.run(int64(len(p)), 0)); err != nil {
		return err
	}
	_, err := w.w.Write(p)
	return err
}

func (w *Writer) run(length int64, hole uint64) error {
	if length == 0 {
		return nil
	}
	_, err := w.w.Write(binary.AppendUvarint(w.w.AvailableBuffer(), uint64(length)<<1|hole))
	return err
}

// Close marks the end and flushes. It leaves the underlying writer open. Do not
// call it for a tree that is incomplete: the missing mark tells the reader so.
func (w *Writer) Close() error {
	if w.err != nil {
		return w.err
	}
	w.err = errors.New("the file stream is closed")
	if err := w.w.WriteByte(0); err != nil {
		return err
	}
	return w.w.Flush()
}
