// Package answer reads requests and writes answers in the forms that E2B's clients know.
package answer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// These are the answers for which the protocol wants a status above 499.
var (
	// Gone is for a sandbox that has ended. The clients look for the words "was not found".
	Gone = api.Code{Name: "gone", Status: http.StatusBadGateway}.Errorf("The sandbox was not found, or is not running")
	// NoSpace is for a full disk.
	NoSpace = api.Code{Name: "no_space", Status: http.StatusInsufficientStorage}
)

// The kinds of error that only RPCs tell apart.
var (
	Exists   = api.Code{Name: e2bwire.AlreadyExists, Status: http.StatusConflict}
	Deadline = api.Code{Name: e2bwire.DeadlineExceeded, Status: http.StatusRequestTimeout}
)

// Read reads a JSON body, if there is one. With strict, an unknown field is an error.
// No error quotes a value, which might be a secret.
func Read(r *http.Request, into any, strict bool) error {
	data, err := io.ReadAll(r.Body)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return err
	} else if !utf8.Valid(data) || !json.Valid(data) {
		return api.Invalid.Errorf("the body is not JSON in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if strict {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return api.Invalid.Errorf("the field %.100q is out of range, or of the wrong type", mismatch.Field)
	} else if err != nil {
		return api.Invalid.Errorf("Paddock does not serve this request: %.200s", err)
	}
	return nil
}

// ReadFrame reads a message of a request's stream, and returns [io.EOF] after the last.
func ReadFrame(r *http.Request, into any) error {
	last, err := e2bwire.ReadFrame(r.Body, route.DefaultMaxBody, into)
	if errors.Is(err, e2bwire.ErrFrame) {
		return api.Invalid.Errorf("%.300s", err)
	} else if last {
		return io.EOF
	}
	return err
}

// Plain returns what a caller may be told of an error.
func Plain(w http.ResponseWriter, r *http.Request, err error) *e2bwire.Error {
	e := route.Explain(w, r, err)
	if e.Code == Gone.Code || e.Code == NoSpace.Name { // Whatever their status, the server has not failed.
		route.Track(w).Err = nil
	}
	return &e2bwire.Error{Code: e.Status, Message: e.Message}
}

// Fail answers a call that is not an RPC with an error. If the answer has begun, it
// breaks the connection, so that the client cannot take a part for the whole.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	e := Plain(w, r, err)
	if route.Track(w).Status != 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Del("Content-Disposition")
	if known := route.Classify(err); known.Code == api.RateLimited.Name {
		w.Header().Set("Retry-After", "1")
	} else if known.Code == api.Quota.Name {
		w.Header().Set("Should-Retry", "false")
	}
	_ = route.WriteJSON(w, e.Code, e) // An Error always encodes.
}

var rpcCodes = map[string]string{
	api.Invalid.Name: e2bwire.InvalidArgument, api.TooLarge.Name: e2bwire.InvalidArgument, api.NotFound.Name: e2bwire.NotFound,
	api.Unauthorized.Name: e2bwire.Unauthenticated, api.Forbidden.Name: e2bwire.PermissionDenied,
	api.Quota.Name: e2bwire.ResourceExhausted, api.RateLimited.Name: e2bwire.ResourceExhausted,
	api.Internal.Name: e2bwire.Internal, api.Unavailable.Name: e2bwire.Unavailable, Gone.Code: e2bwire.Unavailable,
	Exists.Name: Exists.Name, Deadline.Name: Deadline.Name,
}

func rpcError(w http.ResponseWriter, r *http.Request, err error) (status int, _ *e2bwire.RPCError) {
	e := route.Explain(w, r, err)
	switch status = e.Status; e.Code { // The clients of an RPC go by its code.
	case Gone.Code:
		status = http.StatusGone
	case NoSpace.Name:
		status = api.Limit.Status
	}
	return status, &e2bwire.RPCError{Code: cmp.Or(rpcCodes[e.Code], e2bwire.FailedPrecondition), Message: e.Message}
}

// FailRPC answers an RPC with an error. That of a stream is its last frame.
func FailRPC(w http.ResponseWriter, r *http.Request, err error) {
	status, e := rpcError(w, r, err)
	if route.Track(w).Status == 0 && r.Header.Get("Content-Type") != e2bwire.StreamType {
		_ = route.WriteJSON(w, status, e) // An RPCError always encodes.
		return
	}
	_ = Send(w, e2bwire.EndFrame(e)) // There is no other way to say it.
}

// Send writes a frame of a stream, and waits for the client to take it.
func Send(w http.ResponseWriter, frame []byte) error { return SendAs(w, e2bwire.StreamType, frame) }

// SendAs is Send for a stream of another type.
func SendAs(w http.ResponseWriter, mediaType string, part []byte) error {
	tracked := route.Track(w)
	if tracked.Status == 0 {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("X-Accel-Buffering", "no")
	}
	if _, err := tracked.Write(part); err != nil {
		return errLeft
	} else if err := tracked.FlushError(); err != nil {
		return errLeft
	}
	return nil
}

var errLeft = api.Failed.Errorf("the client has left, or does not read")
