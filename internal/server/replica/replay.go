package replica

import (
	"io"
	"net/http"
	"sync"
)

// maxReplay is the most that a handler reads before it knows whose the sandbox is.
const maxReplay = 32 << 20

// replay is a body that can be read again from its start, until more than maxReplay is read.
type replay struct {
	source io.ReadCloser

	mu   sync.Mutex
	kept []byte
	over bool
	// streamed says that nothing will be read before it is known who serves the request.
	streamed bool
}

func (b *replay) overrun() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.over
}

// reader starts again. Earlier readers must be done with.
func (b *replay) reader() io.ReadCloser {
	if b.source == http.NoBody {
		return http.NoBody
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return &rereader{b, b.kept}
}

type rereader struct {
	*replay
	unread []byte
}

func (r *rereader) Read(p []byte) (int, error) {
	if len(r.unread) > 0 {
		n := copy(p, r.unread)
		r.unread = r.unread[n:]
		return n, nil
	}
	n, err := r.source.Read(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over = r.over || r.streamed || len(r.kept)+n > maxReplay; r.over {
		r.kept = nil
	} else {
		r.kept = append(r.kept, p[:n]...)
	}
	return n, err
}

// Limit is told the most that the route takes.
func (b *replay) Limit(n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.streamed = b.streamed || n > maxReplay
}

// Close leaves the body to the server.
func (*rereader) Close() error { return nil }
