package route

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/api"
)

// Patience is how long a client may go without sending more of a body, or without
// taking more of an answer.
const Patience = time.Minute

// Request is a request whose key has been accepted, and whose query has been checked.
type Request struct {
	*http.Request
	W      http.ResponseWriter
	Caller Caller

	query  url.Values
	stream *Stream
}

// Param returns a parameter of the query.
func (r *Request) Param(name string) string { return r.query.Get(name) }

// Bool returns a boolean parameter, which is false if it was left out.
func (r *Request) Bool(name string) bool { return r.Param(name) == "true" }

// Int returns an integer parameter from least to most, or otherwise if it was left out.
func (r *Request) Int(name string, least, most, otherwise int) (int, error) {
	if !r.query.Has(name) {
		return otherwise, nil
	}
	n, err := strconv.Atoi(r.Param(name))
	if err != nil || n < least || n > most {
		return 0, api.Invalid.Errorf("the parameter %s must be a number from %d to %d", name, least, most)
	}
	return n, nil
}

func (r *Request) checkQuery(params []Param) (err error) {
	if r.URL.RawQuery != "" {
		if r.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
			return api.Invalid.Errorf("the query is malformed: %v", err)
		}
	}
	for name, values := range r.query {
		switch i := slices.IndexFunc(params, func(p Param) bool { return p.Name == name }); {
		case i < 0:
			return api.Invalid.Errorf("this route has no parameter %q", clip(name))
		case len(values) > 1:
			return api.Invalid.Errorf("the parameter %s is given twice", name)
		case params[i].Type == "boolean" && values[0] != "true" && values[0] != "false":
			return api.Invalid.Errorf("the parameter %s must be true or false", name)
		}
	}
	for _, p := range params {
		if p.Required && r.Param(p.Name) == "" {
			return api.Invalid.Errorf("the parameter %s is needed", p.Name)
		}
	}
	return nil
}

func (r *Request) readJSON(limit int64, decode func([]byte) error) error {
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), limit, 64<<10)+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		return err
	}
	data := bytes.TrimPrefix(body.Bytes(), []byte("\ufeff"))
	if len(data) == 0 {
		data = []byte("{}")
	} else if !utf8.Valid(data) {
		return api.Invalid.Errorf("the body is not UTF-8")
	}
	return decode(data)
}

// LimitBody returns a request's body, bounded in size and by [Patience]. Its errors,
// but for the end, are of type [*api.Error].
func LimitBody(w http.ResponseWriter, r *http.Request, limit int64) io.ReadCloser {
	if r.Body == http.NoBody {
		return r.Body
	} else if kept, ok := r.Body.(interface{ Limit(int64) }); ok { // A replica keeps what may have to be passed on.
		kept.Limit(limit)
	}
	return &body{ReadCloser: http.MaxBytesReader(w, r.Body, limit), control: http.NewResponseController(w)}
}

type body struct {
	io.ReadCloser
	control *http.ResponseController
	ended   bool
}

func (b *body) Read(p []byte) (int, error) {
	if b.ended { // The server is now watching the connection, and a deadline would end that.
		return 0, io.EOF
	}
	_ = b.control.SetReadDeadline(time.Now().Add(Patience)) // Only a closed connection refuses.
	n, err := b.ReadCloser.Read(p)
	if b.ended = err == io.EOF; b.ended || err == nil {
		_ = b.control.SetReadDeadline(time.Time{})
		return n, err
	} else if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, Classify(err)
	}
	return n, api.Invalid.Errorf("the body was cut short: %v", err)
}

func jsonFault(err error) string {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("%s, at byte %d", syntax, syntax.Offset)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("%s is out of range, or of the wrong type, at byte %d", clip("the value "+mismatch.Field), mismatch.Offset)
	}
	return err.Error()
}

func clip(text string) string { return fmt.Sprintf("%.200s", text) }
