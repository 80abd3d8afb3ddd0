// Package sniff tells what a client speaks from its first bytes.
package sniff

import (
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// MaxBytes is the most that is read of a ClientHello, with its records' headers,
// or of a request line.
const MaxBytes = 64 << 10

// ErrMalformed is the error for a ClientHello that cannot be read in one way only.
var ErrMalformed = errors.New("the TLS ClientHello is malformed or larger than 64 KiB")

// Kind is a protocol.
type Kind int

// The kinds that [Reader.Kind] tells apart.
const (
	Unknown Kind = iota
	TLS
	HTTP
	PostgresTLS     // SSLRequest
	PostgresGSS     // GSSENCRequest
	PostgresStartup // a session in the clear
)

// PostgreSQL's requests for encryption.
const (
	SSLRequest    = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	GSSENCRequest = "\x00\x00\x00\x08\x04\xd2\x16\x30"
)

// Reader looks ahead in Source. Read returns all that was looked at again.
type Reader struct {
	Source io.Reader
	ahead  []byte
}

func (r *Reader) Read(p []byte) (int, error) {
	if len(r.ahead) == 0 {
		return r.Source.Read(p)
	}
	return copy(p, r.Take(min(len(p), len(r.ahead)))), nil
}

// Buffered returns the number of bytes that were looked at and not yet read.
func (r *Reader) Buffered() int { return len(r.ahead) }

// Take removes and returns n of those bytes.
func (r *Reader) Take(n int) []byte {
	taken := r.ahead[:n]
	if r.ahead = r.ahead[n:]; len(r.ahead) == 0 {
		r.ahead = nil
	}
	return taken
}

// Need waits until n bytes are buffered. It may be called again after a timeout.
func (r *Reader) Need(n int) error {
	for len(r.ahead) < n {
		r.ahead = slices.Grow(r.ahead, 2048)
		got, err := r.Source.Read(r.ahead[len(r.ahead):cap(r.ahead)])
		if r.ahead = r.ahead[:len(r.ahead)+got]; err != nil && len(r.ahead) < n {
			return err
		}
	}
	return nil
}

// MayBeTLS reports whether the first byte is buffered, and is that of a handshake.
func (r *Reader) MayBeTLS() bool { return len(r.ahead) > 0 && r.ahead[0] == recordHandshake }

// Kind waits for no more bytes than it needs. A client that ends its side after
// too few of them to tell is Unknown.
func (r *Reader) Kind() (Kind, error) {
	if err := r.Need(1); err != nil {
		return Unknown, err
	}
	kind, err := r.kind()
	if errors.Is(err, io.EOF) {
		return Unknown, nil
	}
	return kind, err
}

func (r *Reader) kind() (Kind, error) {
	for _, known := range [...]struct {
		start string // ? is any byte
		kind  Kind
	}{{"\x16\x03", TLS}, {SSLRequest, PostgresTLS}, {GSSENCRequest, PostgresGSS}, {"\x00\x00??\x00\x03\x00", PostgresStartup}} {
		fits := true
		for i := 0; fits && i < len(known.start); i++ {
			if err := r.Need(i + 1); err != nil {
				return Unknown, err
			}
			fits = known.start[i] == '?' || known.start[i] == r.ahead[i]
		}
		if fits {
			return known.kind, nil
		}
	}
	return r.requestLine()
}

func (r *Reader) requestLine() (Kind, error) {
	method := true
	for i := range MaxBytes {
		if err := r.Need(i + 1); err != nil {
			return Unknown, err
		}
		switch c := r.ahead[i]; {
		case method && c == ' ' && i > 0:
			method = false
		case method && !httpguts.IsTokenRune(rune(c)):
			return Unknown, nil
		case c < ' ':
			if line := string(r.ahead[:i]); strings.HasPrefix(line[strings.LastIndexByte(line, ' '):], " HTTP/") {
				return HTTP, nil
			}
			return Unknown, nil
		}
	}
	return Unknown, nil
}
