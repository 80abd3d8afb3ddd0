package fstree

import (
	"bytes"
	"fmt"
	"io"
)

// Sparse is content that can pass over its holes. Its Read stops where one starts.
type Sparse interface {
	io.Reader
	// SkipHole passes over the hole at the current position, and returns its
	// length: zero where data or the end comes next.
	SkipHole() (int64, error)
}

const blockSize = 4096

var zeroBlock [blockSize]byte

// eachRun reads size bytes of content through buf, and yields the data between its
// holes and its whole blocks of zeros.
func eachRun(r io.Reader, size int64, buf []byte, yield func(at int64, data []byte) error) error {
	sparse, _ := r.(Sparse)
	for at := int64(0); at < size; {
		var n int
		var hole int64
		var err error
		if p := buf[:min(size-at, int64(len(buf)))]; sparse == nil {
			n, err = io.ReadFull(r, p)
		} else if hole, err = sparse.SkipHole(); hole == 0 && err == nil {
			n, err = io.ReadAtLeast(r, p, 1)
		}
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one has its own message
			return fmt.Errorf("the content ended before its %d bytes: %w", size, io.ErrUnexpectedEOF)
		} else if err != nil {
			return err
		}
		at += min(hole, size-at)
		for p := buf[:n]; len(p) > 0; p, at = p[n:], at+int64(n) {
			zero := bytes.HasPrefix(p, zeroBlock[:])
			for n = blockSize; n < len(p) && bytes.HasPrefix(p[n:], zeroBlock[:]) == zero; {
				n += blockSize
			}
			if n = min(n, len(p)); !zero {
				if err := yield(at, p[:n]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
