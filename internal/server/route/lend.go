package route

import (
	"errors"
	"io"
	"net/http"
	"sync"
)

// Loan is a request's body in the hands of code that may go on reading from another
// goroutine, which net/http forbids once the handler has returned.
type Loan struct {
	mu    sync.Mutex
	body  io.Reader
	fault error
}

// Lend returns a loan of body, which the handler must end.
func Lend(body io.Reader) *Loan { return &Loan{body: body} }

func (l *Loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.body == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := l.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		l.fault = err
	}
	return n, err
}

// End waits for a read that is under way, and refuses later ones. It returns the
// body's own failure, if there was one.
func (l *Loan) End() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.body = nil
	return l.fault
}
