package mask

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	maxCodings = 2
	zstdWindow = 8 << 20 // RFC 9659
)

func decoder(coding string) func(*bufio.Reader) (io.Reader, error) {
	switch coding {
	case "gzip", "x-gzip":
		return newGzip
	case "deflate":
		return newDeflate
	case "br":
		return func(r *bufio.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }
	case "zstd":
		// With a concurrency of one it starts no goroutine, and needs no Close.
		return func(r *bufio.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		}
	}
	return nil
}

// Accept returns the part of an Accept-Encoding header that [Decode] can undo.
func Accept(values []string) string {
	var kept []string
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if coding, _, _ := strings.Cut(item, ";"); decoder(strings.ToLower(strings.TrimSpace(coding))) != nil {
			kept = append(kept, strings.TrimSpace(item))
		}
	}
	if kept == nil {
		return "identity"
	}
	return strings.Join(kept, ", ")
}

// Codings returns the codings that a Content-Encoding header lists.
func Codings(values []string) (codings []string) {
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if item = strings.ToLower(strings.TrimSpace(item)); item != "" && item != "identity" {
			codings = append(codings, item)
		}
	}
	return codings
}

// Decode undoes codings as r is read. It reads nothing itself.
func Decode(r io.Reader, codings []string) (io.Reader, error) {
	for _, coding := range slices.Backward(codings) {
		open := decoder(coding)
		if open == nil || len(codings) > maxCodings {
			return nil, errors.New("the reply has a Content-Encoding in which secrets cannot be masked")
		}
		r = &decoding{source: bufio.NewReader(r), open: open}
	}
	return r, nil
}

// decoding starts a decoder when bytes have come, and another if more follow its
// end, as with gzip's members.
type decoding struct {
	source  *bufio.Reader
	open    func(*bufio.Reader) (io.Reader, error)
	current io.Reader
}

func (d *decoding) Read(p []byte) (n int, err error) {
	if d.current == nil {
		if _, err := d.source.Peek(1); err != nil {
			return 0, err
		}
		opened, err := d.open(d.source)
		if err != nil {
			return 0, err
		}
		d.current = opened
	}
	if n, err = d.current.Read(p); errors.Is(err, io.EOF) {
		d.current, err = nil, nil
	}
	return n, err
}

func newGzip(r *bufio.Reader) (io.Reader, error) {
	z, err := gzip.NewReader(r)
	if err == nil {
		z.Multistream(false) // or it would keep a member's end until the next one starts
	}
	return z, err
}

// newDeflate reads zlib's format, which HTTP specifies, and the raw one that some servers send.
func newDeflate(r *bufio.Reader) (io.Reader, error) {
	if head, _ := r.Peek(2); len(head) == 2 && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(r)
	}
	return flate.NewReader(r), nil
}
