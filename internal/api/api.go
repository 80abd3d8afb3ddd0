// Package api holds the bodies of the REST API, for the server and for its clients.
// The server's OpenAPI document is generated from them, so their tags are its text.
package api

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Error is the body of every answer whose status is 400 or above.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code" doc:"A stable word for the kind of error. Later releases may add to them." example:"not_found"`
	Message string `json:"message" doc:"The cause, for people."`
}

func (e *Error) Error() string { return e.Message }

// GetStatus returns the HTTP status.
func (e *Error) GetStatus() int { return e.Status }

// Code is the kind of an [Error], with its status.
type Code struct {
	Name   string
	Status int
}

// The codes.
var (
	Invalid      = Code{"invalid", http.StatusBadRequest}
	Unauthorized = Code{"unauthorized", http.StatusUnauthorized}
	Forbidden    = Code{"forbidden", http.StatusForbidden}
	NotFound     = Code{"not_found", http.StatusNotFound}
	Conflict     = Code{"conflict", http.StatusConflict}
	// Lost says that a sandbox has gone back to its last snapshot.
	Lost     = Code{"lost", http.StatusConflict}
	TooLarge = Code{"too_large", http.StatusRequestEntityTooLarge}
	// Failed is a well-formed request that the sandbox or a source could not carry out.
	Failed = Code{"failed", http.StatusUnprocessableEntity}
	// Limit is a limit of a sandbox, such as its disk.
	Limit       = Code{"limit", http.StatusUnprocessableEntity}
	Quota       = Code{"quota", http.StatusTooManyRequests}
	RateLimited = Code{"rate_limited", http.StatusTooManyRequests}
	Internal    = Code{"internal", http.StatusInternalServerError}
	Unavailable = Code{"unavailable", http.StatusServiceUnavailable}
)

// Errorf returns an error of this kind.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{c.Status, c.Name, fmt.Sprintf(format, args...)}
}

// JSON is any JSON value, kept as it was written.
type JSON = json.RawMessage

// List is the body of a listing.
type List[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next,omitempty" doc:"If there are more, pass this as the cursor."`
}
