package route

import (
	"net/http"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// pingEvery keeps proxies from closing a stream that has nothing to say.
const pingEvery = 15 * time.Second

// Stream is an answer of JSON lines. It is safe for concurrent use, also after its
// handler has returned.
type Stream struct {
	mu     sync.Mutex
	w      *Writer
	ping   *time.Timer
	closed bool
}

// Stream begins the answer, if it has not begun, and is for one goroutine at a time.
// While it is quiet it sends {"type": "ping"}. If the handler then returns an error,
// the last line is {"type": "error", "error": ...}.
func (r *Request) Stream() *Stream {
	if r.stream == nil {
		s := &Stream{w: Track(r.W)}
		r.W.Header().Set("Content-Type", StreamType)
		r.W.Header().Set("X-Accel-Buffering", "no")
		r.W.WriteHeader(http.StatusOK)
		s.w.Flush()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ping = time.AfterFunc(pingEvery, func() { _ = s.Send(api.Event{Type: "ping"}) })
		r.stream = s
	}
	return r.stream
}

// Send writes v as a line, and waits for the client to take it.
func (s *Stream) Send(v any) error {
	line, err := marshal(v)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return http.ErrAbortHandler
	}
	s.ping.Reset(pingEvery)
	if _, err := s.w.Write(line); err != nil {
		return err
	}
	return s.w.FlushError()
}

func (r *Request) closeStream() {
	s := r.stream
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.ping.Stop()
}
