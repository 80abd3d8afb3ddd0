package tarfs

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

var typeFlags = map[fstree.Kind]byte{
	fstree.File: tar.TypeReg, fstree.Dir: tar.TypeDir, fstree.Symlink: tar.TypeSymlink,
	fstree.Hardlink: tar.TypeLink, fstree.FIFO: tar.TypeFifo,
}

// Write writes src to w as a plain POSIX tarball. Holes are written as zeros,
// unless src is [Mapped]. Whiteouts and opaque folders need Options.Layer.
func Write(ctx context.Context, w io.Writer, src fstree.Source, opts Options) error {
	raw := bufio.NewWriterSize(w, 128<<10)
	t := &writer{ctx: ctx, raw: raw, tar: tar.NewWriter(raw), layer: opts.Layer, buf: make([]byte, 128<<10)}
	for {
		e, err := src.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := t.entry(&e, src); err != nil {
			return fmt.Errorf("archive %q: %w", e.Path, err)
		}
	}
	if err := t.tar.Close(); err != nil {
		return err
	}
	return raw.Flush()
}

type writer struct {
	ctx   context.Context
	raw   io.Writer
	tar   *tar.Writer
	layer bool
	buf   []byte
}

func (t *writer) entry(e *fstree.Entry, src fstree.Source) error {
	parent, name := fstree.Split(e.Path)
	switch {
	case !t.layer && (e.Opaque || e.Kind == fstree.Whiteout):
		return fmt.Errorf("%w: only a layer can have deletions", fstree.ErrInvalid)
	case t.layer && strings.HasPrefix(name, whiteoutPrefix):
		return fmt.Errorf("%w: in a layer, that name would mean a deletion", fstree.ErrInvalid)
	case e.Kind == fstree.Whiteout:
		return t.mark(fstree.Join(parent, whiteoutPrefix+name))
	}
	h := &tar.Header{
		Typeflag: typeFlags[e.Kind], Name: e.Path, Linkname: e.Target, Size: e.Size, Mode: int64(e.Mode),
		Uid: int(e.UID), Gid: int(e.GID), ModTime: time.Unix(0, e.ModTime), Format: tar.FormatPAX,
	}
	if e.Kind == fstree.Dir {
		h.Name += "/"
	}
	if m, ok := src.(Mapped); ok && e.Size > 0 {
		if runs := m.Extents(); sparse(runs, e.Size) {
			return t.sparse(h, runs, m)
		}
	}
	if err := t.tar.WriteHeader(h); err != nil {
		return err
	}
	if e.Opaque {
		return t.mark(fstree.Join(e.Path, opaqueName))
	}
	return t.copy(t.tar, src, e.Size)
}

func (t *writer) mark(name string) error {
	return t.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, ModTime: time.Unix(0, 0), Format: tar.FormatPAX})
}

func (t *writer) copy(w io.Writer, r io.Reader, size int64) error {
	for size > 0 && t.ctx.Err() == nil {
		p := t.buf[:min(size, int64(len(t.buf)))]
		if _, err := io.ReadFull(r, p); err != nil {
			return err
		}
		if _, err := w.Write(p); err != nil {
			return err
		}
		size -= int64(len(p))
	}
	return t.ctx.Err()
}
