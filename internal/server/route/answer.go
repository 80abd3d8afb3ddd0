package route

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// Writer is a ResponseWriter that notes what the log and the metrics need, and gives
// up on a client that takes nothing for [Patience].
type Writer struct {
	http.ResponseWriter
	// Status is zero until the answer has begun.
	Status int
	Key    api.Key
	// Err is the cause of a failure, as only the operator may see it.
	Err error
}

// Track returns w as a [*Writer].
func Track(w http.ResponseWriter) *Writer {
	if tracked, ok := w.(*Writer); ok {
		return tracked
	}
	return &Writer{ResponseWriter: w}
}

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	if w.Status == 0 && (status >= 200 || status == http.StatusSwitchingProtocols) {
		w.Status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.Status == 0 {
		w.Status = http.StatusOK
	}
	defer w.patient()()
	return w.ResponseWriter.Write(p)
}

// FlushError is for [http.ResponseController].
func (w *Writer) FlushError() error {
	defer w.patient()()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush implements [http.Flusher].
func (w *Writer) Flush() { _ = w.FlushError() }

// Hijack implements [http.Hijacker].
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.Status = http.StatusSwitchingProtocols
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// Unwrap is for [http.ResponseController].
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *Writer) patient() (done func()) {
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(Patience)) // Only a closed connection refuses.
	return func() { _ = control.SetWriteDeadline(time.Time{}) }
}

func marshal(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return text.Bytes(), err
}

// WriteJSON answers with v. If that cannot be encoded, it writes nothing.
func WriteJSON(w http.ResponseWriter, status int, v any) error {
	data, err := marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.WriteHeader(status)
	_, _ = w.Write(data) // A client that has left needs no answer.
	return nil
}

// StatusGone is for the log: the client left before the answer.
const StatusGone = 499

// Classify returns what a caller may be told of err.
func Classify(err error) *api.Error {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	} else if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return api.TooLarge.Errorf("the body is larger than the %d bytes that this route takes", large.Limit)
	}
	return api.Internal.Errorf("the server failed: its log has the cause")
}

// Explain is [Classify] for the error of a request, whose cause it leaves for the log.
// If the request was ended from outside, that is the cause.
func Explain(w http.ResponseWriter, r *http.Request, err error) *api.Error {
	Track(w).Err = err
	if cause := context.Cause(r.Context()); errors.Is(cause, context.Canceled) {
		return &api.Error{Status: StatusGone, Code: "canceled", Message: "the client has left"}
	} else if known, ok := errors.AsType[*api.Error](cause); ok {
		return known
	}
	return Classify(err)
}

// Fail answers with an error. If the answer has begun, it breaks the connection, so
// that the client cannot take a part for the whole.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	e := Explain(w, r, err)
	if status := Track(w).Status; status == http.StatusSwitchingProtocols {
		return
	} else if status != 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Del("Content-Disposition")
	switch e.Code {
	case api.Unauthorized.Name:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case api.RateLimited.Name, api.Unavailable.Name:
		w.Header().Set("Retry-After", "1")
	}
	_ = WriteJSON(w, e.Status, e) // An Error always encodes.
}

func (r *Request) finish(err error) {
	if err != nil && r.stream != nil {
		_ = r.stream.Send(api.Event{Type: "error", Error: Explain(r.W, r.Request, err)}) // There is no other way to say it.
	} else if err != nil {
		Fail(r.W, r.Request, err)
	}
}
