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

// EachRun reads size bytes of content, and yields the data between its holes and
// its blocks of zeros. It reads through buf, whose length is a multiple of 4096.
func EachRun(r io.Reader, size int64, buf []byte, yield func(at int64, data []byte) error) error {
	for at := int64(0); at < size; {
		n, hole, err := readBlocks(r, buf[:min(size-at, int64(len(buf))-at%blockSize)], at)
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one has its own message
			return fmt.Errorf("the content ended before its %d bytes: %w", size, io.ErrUnexpectedEOF)
		} else if err != nil {
			return err
		}
		start := 0 // of the data that is not yielded yet
		for i := 0; i < n; {
			end := min(n, i+blockSize-int((at+int64(i))%blockSize))
			zero := bytes.Equal(buf[i:end], zeroBlock[:end-i])
			stop := end
			if zero {
				stop = i
			}
			if (zero || end == n) && start < stop {
				if err := yield(at+int64(start), buf[start:stop]); err != nil {
					return err
				}
			}
			if i = end; zero {
				start = end
			}
		}
		at += int64(n)
		at += min(hole, size-at)
	}
	return nil
}

// readBlocks reads up to the end of p, of a block, or of a hole that follows the data.
func readBlocks(r io.Reader, p []byte, at int64) (n int, hole int64, err error) {
	sparse, ok := r.(Sparse)
	if !ok {
		n, err = io.ReadFull(r, p)
		return n, 0, err
	}
	for n < len(p) && (n == 0 || (at+int64(n))%blockSize != 0) {
		if hole, err = sparse.SkipHole(); hole > 0 || err != nil {
			break
		}
		more, err := io.ReadAtLeast(r, p[n:], 1)
		if n += more; err != nil {
			return n, 0, err
		}
	}
	return n, hole, err
}
