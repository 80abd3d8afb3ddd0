// Package tarfs converts between tarballs and the streams of package fstree.
package tarfs

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	maxZstdWindow  = 128 << 20
	// maxPadding bounds what may follow the end mark.
	maxPadding = 16 << 20
)

// Options adjusts reading and writing.
type Options struct {
	// Layer takes the tarball as a layer of an OCI image: names that start with
	// ".wh." are whiteouts, and the end mark may be missing.
	Layer bool
	// Limits applies to reading. The holes of sparse files count as content.
	Limits fstree.Limits
}

// ToStream converts the tarball r to one whole stream on w.
func ToStream(ctx context.Context, w io.Writer, r io.Reader, opts Options) error {
	src, err := NewReader(ctx, r, opts)
	if err != nil {
		return err
	}
	defer src.Close()
	out := fstree.NewWriter(w)
	if err := fstree.Copy(out, src); err != nil {
		return err
	}
	return out.Close()
}

// Reader reads a tarball from anyone as an [fstree.Source]. It drops a leading "/"
// or "./" from names, refuses "..", and leaves out devices and extended attributes.
type Reader struct {
	in      *input
	tar     *tar.Reader
	layer   bool
	meter   *fstree.Meter
	folders map[string]fstree.Entry // of a layer, for the opaque marks that follow them
	release func()
	err     error
}

// NewReader reads a tarball that is plain, or compressed with gzip, zstd or bzip2.
func NewReader(ctx context.Context, r io.Reader, opts Options) (*Reader, error) {
	limits := opts.Limits.WithDefaults()
	t := &Reader{layer: opts.Layer, meter: fstree.NewMeter(limits), folders: map[string]fstree.Entry{}, release: func() {}}
	plain, err := t.decompress(bufio.NewReaderSize(r, 128<<10))
	if err != nil {
		return nil, err
	}
	t.in = &input{ctx: ctx, r: plain}
	t.tar = tar.NewReader(t.in)
	return t, nil
}

func (t *Reader) decompress(r *bufio.Reader) (io.Reader, error) {
	head, err := r.Peek(512)
	if err != nil && err != io.EOF {
		return nil, err
	}
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case len(head) == 512 && string(head[257:262]) == "ustar":
	case starts("\x1f\x8b\x08"):
		z, err := gzip.NewReader(r)
		return z, malformed(err)
	case starts("\x28\xb5\x2f\xfd"), len(head) > 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18":
		z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		t.release = z.Close
		return z, nil
	case starts("BZh") && len(head) > 10 && string(head[4:10]) == "1AY&SY":
		return bzip2.NewReader(r), nil
	case starts("\xfd7zXZ\x00"):
		return nil, fmt.Errorf("%w: the archive is compressed with xz: pass it through `xz -d` first", fstree.ErrInvalid)
	case starts("PK\x03\x04"):
		return nil, fmt.Errorf("%w: this is a zip archive, not a tarball", fstree.ErrInvalid)
	}
	return r, nil
}

// Close frees the decompressor.
func (t *Reader) Close() { t.release() }

// Read reads the content of the current file.
func (t *Reader) Read(p []byte) (int, error) {
	t.in.budget = math.MaxInt64
	n, err := t.tar.Read(p)
	if err == io.EOF {
		return n, err
	}
	return n, malformed(err)
}

// Next returns the next entry, or [io.EOF] once the whole input has been checked.
func (t *Reader) Next() (fstree.Entry, error) {
	for t.err == nil {
		var e fstree.Entry
		if e, t.err = t.next(); t.err == nil && e.Kind != 0 {
			return e, nil
		}
	}
	return fstree.Entry{}, t.err
}

// next returns an entry without a kind for one that is left out.
func (t *Reader) next() (e fstree.Entry, err error) {
	if _, err := io.Copy(io.Discard, t); err != nil {
		return e, err
	}
	t.in.budget = 4 << 20 // archive/tar takes any number of extended headers for one entry
	h, err := t.tar.Next()
	if err == io.EOF { //nolint:errorlint // a wrapped one is the input's failure
		return e, t.finish()
	} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return e, malformed(err)
	}
	if e, err = entryOf(h); err != nil {
		return e, err
	}
	if err := errors.Join(t.meter.Entry(&e), t.meter.Content(e.Path, h.Size)); err != nil || e.Kind == 0 {
		return e, err
	}
	if t.layer {
		e = t.whiteout(e)
	}
	return e, e.Validate()
}

// finish reads to the end, where a compressed stream has its checksum.
func (t *Reader) finish() error {
	if t.in.starved && !t.layer {
		return malformed(io.ErrUnexpectedEOF)
	}
	t.in.budget = maxPadding
	if _, err := io.Copy(io.Discard, t.in); err != nil {
		return malformed(err)
	}
	return io.EOF
}

func entryOf(h *tar.Header) (e fstree.Entry, err error) {
	e = fstree.Entry{Mode: uint32(h.Mode & 0o7777), UID: uint32(h.Uid), GID: uint32(h.Gid), ModTime: fstree.Nanos(h.ModTime)}
	if e.Path, err = clean(h.Name); err != nil {
		return e, err
	}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		e.Kind, e.Size = fstree.File, h.Size
		if e.Path == "." {
			err = fmt.Errorf("%w: the archive has a file without a name", fstree.ErrInvalid)
		}
	case tar.TypeDir, 'D': // the second is a folder of an incremental GNU archive
		e.Kind = fstree.Dir
	case tar.TypeSymlink:
		e.Kind, e.Target = fstree.Symlink, h.Linkname
	case tar.TypeLink:
		e.Kind = fstree.Hardlink
		if e.Target, err = clean(h.Linkname); e.Target == e.Path {
			e.Kind = 0 // GNU tar's form for a file that was named twice
		}
	case tar.TypeFifo:
		e.Kind = fstree.FIFO
	case tar.TypeChar, tar.TypeBlock, tar.TypeXGlobalHeader, 'V':
	default:
		err = fmt.Errorf("%w: %q in the archive has the unknown type %q", fstree.ErrInvalid, h.Name, h.Typeflag)
	}
	// These may be slices of an extended header of 1 MiB, which they would keep in memory.
	e.Path, e.Target = strings.Clone(e.Path), strings.Clone(e.Target)
	return e, err
}

func clean(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf(`%w: %.200q in the archive has ".." in it`, fstree.ErrInvalid, name)
	}
	return path.Clean("./" + name), nil
}

func (t *Reader) whiteout(e fstree.Entry) fstree.Entry {
	parent, name := fstree.Split(e.Path)
	switch {
	case name == opaqueName:
		folder, seen := t.folders[parent]
		if !seen {
			folder = fstree.Entry{Path: parent, Kind: fstree.Dir, Mode: 0o755, ModTime: e.ModTime}
		}
		folder.Opaque = true
		return folder
	case strings.HasPrefix(name, whiteoutPrefix):
		return fstree.Entry{Path: fstree.Join(parent, name[len(whiteoutPrefix):]), Kind: fstree.Whiteout}
	case e.Kind == fstree.Dir:
		t.folders[e.Path] = e
	}
	return e
}

func malformed(err error) error {
	switch {
	case err == nil, errors.Is(err, fstree.ErrLimit), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%w: the archive is cut short, or is not a tarball", fstree.ErrInvalid)
	}
	return fmt.Errorf("%w: cannot read the archive: %w", fstree.ErrInvalid, err)
}

// input is the decompressed tarball.
type input struct {
	ctx     context.Context
	r       io.Reader
	budget  int64
	starved bool // a read found nothing left
}

func (in *input) Read(p []byte) (int, error) {
	if err := in.ctx.Err(); err != nil {
		return 0, err
	}
	if in.budget <= 0 {
		return 0, fmt.Errorf("%w: the archive has megabytes of headers for one entry, or of padding", fstree.ErrLimit)
	}
	n, err := in.r.Read(p)
	in.budget -= int64(n)
	in.starved = in.starved || n < len(p) && err == io.EOF
	return n, err
}
