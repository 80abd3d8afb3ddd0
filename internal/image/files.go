package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const maxArchiveMembers = 100_000

var errNotFile = errors.New("it is not a regular file")

type folder struct{ root *os.Root }

func openFolder(path string) (files, error) {
	root, err := os.OpenRoot(path)
	return folder{root}, err
}

func (f folder) open(name string) (io.ReadCloser, int64, error) {
	info, err := f.root.Stat(name)
	if err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, errNotFile
	}
	content, err := f.root.Open(name)
	return content, info.Size(), err
}

func (f folder) close() { _ = f.root.Close() }

// A tarball is read in place, or from a plain copy if it is compressed.
type tarball struct {
	file    *temporary
	members map[string]tarMember
}

type tarMember struct {
	offset, size int64
	link         string // older Dockers save a repeated layer as a link
}

func openTarball(ctx context.Context, path string, opts Options) (files, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	t := &tarball{file: &temporary{File: f}, members: map[string]tarMember{}}
	if err = t.expand(ctx, opts); err == nil {
		err = t.scan(ctx)
	}
	if err != nil {
		t.close()
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errors.New("it is cut short, or is not a tarball that is plain or compressed with gzip or zstd")
		}
		return nil, err
	}
	return t, nil
}

// expand replaces a compressed file with a plain copy.
func (t *tarball) expand(ctx context.Context, opts Options) error {
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	var head [4]byte
	if n, _ := t.file.ReadAt(head[:], 0); !isGzip(head[:n]) && !isZstd(head[:n]) {
		return nil
	}
	step := newStep(opts, "Decompressing the archive", info.Size())
	plain, err := decompress(step.reader(ctx, t.file))
	if err != nil {
		return err
	}
	defer plain.Close()
	copied, err := newTemporary(opts.CacheDir)
	if err != nil {
		return err
	}
	defer t.file.discard()
	t.file = copied
	limit := opts.Limits.WithDefaults().Bytes
	if n, err := io.Copy(copied, io.LimitReader(plain, limit)); err != nil {
		return fmt.Errorf("decompress it: %w", err)
	} else if n == limit {
		return fmt.Errorf("%w: the archive decompresses to %d bytes or more", fstree.ErrLimit, limit)
	}
	step.finish()
	_, err = copied.Seek(0, io.SeekStart)
	return err
}

func (t *tarball) scan(ctx context.Context) error {
	r := tar.NewReader(t.file.File)
	for range maxArchiveMembers {
		h, err := r.Next()
		if err == io.EOF {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		} else if len(h.Name) > fstree.MaxPath || len(h.Linkname) > fstree.MaxPath {
			continue
		}
		// The names may be slices of an extended header of 1 MiB, which they would keep in memory.
		name, link := path.Clean(strings.Clone(h.Name)), strings.Clone(h.Linkname)
		switch h.Typeflag {
		case tar.TypeReg:
			offset, err := t.file.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			t.members[name] = tarMember{offset: offset, size: h.Size}
		case tar.TypeSymlink:
			t.members[name] = tarMember{link: path.Join(path.Dir(name), link)}
		case tar.TypeLink:
			t.members[name] = tarMember{link: path.Clean(link)}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: the archive has over %d members", fstree.ErrLimit, maxArchiveMembers)
}

func (t *tarball) open(name string) (io.ReadCloser, int64, error) {
	name = path.Clean(name)
	for range maxLinks {
		m, ok := t.members[name]
		if !ok {
			return nil, 0, fs.ErrNotExist
		} else if m.link == "" {
			return io.NopCloser(io.NewSectionReader(t.file, m.offset, m.size)), m.size, nil
		}
		name = m.link
	}
	return nil, 0, errNotFile
}

func (t *tarball) close() { t.file.discard() }

func isGzip(head []byte) bool { return bytes.HasPrefix(head, []byte("\x1f\x8b\x08")) }

// isZstd also knows the skippable frames that a stream may start with.
func isZstd(head []byte) bool {
	return len(head) == 4 && (string(head) == "\x28\xb5\x2f\xfd" || head[0]&0xf0 == 0x50 && string(head[1:]) == "\x2a\x4d\x18")
}

// decompress goes by the content, as media types are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 128<<10)
	switch head, err := buffered.Peek(4); {
	case err != nil && err != io.EOF:
		return nil, err
	case isGzip(head):
		return gzip.NewReader(buffered)
	case isZstd(head):
		z, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return z.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
