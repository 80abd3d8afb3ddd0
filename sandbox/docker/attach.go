package docker

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// maxLastWords is how much of a container's standard error is kept.
const maxLastWords = 2000

// attachment writes to a container's standard input, and reads its standard output. When
// it closes, or this process dies, the engine closes that input.
type attachment struct {
	io.WriteCloser
	frames *bufio.Reader
	left   int64 // of the current frame of output

	mu     sync.Mutex
	stderr []byte
}

// attach must come before the container's start. The context bounds only the call.
func (e *engine) attach(ctx context.Context, id string) (*attachment, error) {
	body, err := e.stream(ctx, "POST /containers/"+id+"/attach?stream=1&stdin=1&stdout=1&stderr=1", http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}})
	if err != nil {
		return nil, err
	}
	conn, ok := body.(io.ReadWriteCloser)
	if !ok {
		return nil, errors.Join(errors.New("the Docker engine, or a proxy before it, does not let Paddock attach to a container"), body.Close())
	}
	return &attachment{WriteCloser: conn, frames: bufio.NewReaderSize(conn, 32<<10)}, nil
}

// Read takes the engine's frames apart. Each starts with its stream's number and its size.
func (a *attachment) Read(b []byte) (int, error) {
	for a.left == 0 {
		var header [8]byte
		if _, err := io.ReadFull(a.frames, header[:]); err != nil {
			return 0, err
		}
		if size := int64(binary.BigEndian.Uint32(header[4:])); header[0] == 1 {
			a.left = size
		} else if _, err := io.CopyN(stderrOf{a}, a.frames, size); err != nil {
			return 0, err
		}
	}
	n, err := a.frames.Read(b[:min(int64(len(b)), a.left)])
	a.left -= int64(n)
	return n, err
}

type stderrOf struct{ *attachment }

func (a stderrOf) Write(b []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stderr = append(a.stderr, b[:min(len(b), maxLastWords-len(a.stderr))]...)
	return len(b), nil
}

// lastWords is the beginning of what has been read of standard error, fit to be shown.
func (a *attachment) lastWords() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r != '\n' && (r < ' ' || r >= 0x7f && r < 0xa0) {
			return ' '
		}
		return r
	}, string(a.stderr)))
}
