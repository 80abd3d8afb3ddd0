package workspace

import (
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// quietStart is how long a stream waits for its first event. Until then an error
// still gets a status of its own, and from then on the client gets pings.
const quietStart = 3 * time.Second

// maxPiece bounds the output in one event.
const maxPiece = 64 << 10

// events streams the output of a command or a cell. It is safe for concurrent use.
type events struct {
	stdout, stderr io.Writer

	mu     sync.Mutex
	r      *route.Request // nil once the handler may have returned
	timer  *time.Timer
	splits [2][]byte // of each stream, the start of a character
}

var streamNames = [2]string{"stdout", "stderr"}

// newEvents returns a stream that has not begun. The handler must close it.
func newEvents(r *route.Request) *events {
	e := &events{r: r}
	e.stdout, e.stderr = eventWriter{e, 0}, eventWriter{e, 1}
	e.timer = time.AfterFunc(quietStart, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.r != nil {
			e.r.Stream()
		}
	})
	return e
}

// send needs mu.
func (e *events) send(event api.Event) error {
	if e.r == nil {
		return io.ErrClosedPipe
	}
	return e.r.Stream().Send(event)
}

// flush needs mu.
func (e *events) flush() {
	for i, rest := range e.splits {
		if e.splits[i] = nil; len(rest) > 0 {
			_ = e.send(api.Event{Type: streamNames[i], Bytes: api.BytesOf(rest)}) // The client has left.
		}
	}
}

// end sends what was held back, and then the last event.
func (e *events) end(last api.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.flush()
	_ = e.send(last) // The client has left.
}

func (e *events) close() {
	e.timer.Stop()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.flush()
	e.r = nil
}

type eventWriter struct {
	*events
	stream int
}

func (w eventWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for done := 0; done < len(p); done += maxPiece {
		data := p[done:min(done+maxPiece, len(p))]
		if held := w.splits[w.stream]; len(held) > 0 {
			data = append(held, data...)
		}
		n := whole(data)
		if w.splits[w.stream] = append([]byte(nil), data[n:]...); n == 0 {
			continue
		}
		if err := w.send(api.Event{Type: streamNames[w.stream], Bytes: api.BytesOf(data[:n])}); err != nil {
			return done, err
		}
	}
	return len(p), nil
}

// whole returns the length of data without an unfinished character at its end. Data
// that is not text anyway is whole.
func whole(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) && utf8.Valid(data[:i]) {
				return i
			}
			break
		}
	}
	return len(data)
}
