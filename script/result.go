package script

import (
	"bytes"
	"encoding/json"
	"reflect"
	"time"

	"github.com/paddock-sandbox/paddock/script/js"
)

// Status is how a run ended.
type Status string

// The ends of a run.
const (
	StatusCompleted Status = "completed"
	StatusFailed    Status = "failed"
	// StatusInterrupted: the run is paused, and [Runner.Resume] goes on with it.
	StatusInterrupted Status = "interrupted"
)

// Result is all that is known of a run.
type Result struct {
	// RunID is random, and stays the same across pauses.
	RunID  string
	Status Status
	// Value is what a completed program returned.
	Value Value
	// Error is set if the run failed.
	Error *Error
	// Continuation and Interruptions are set if the run is paused.
	Continuation  string
	Interruptions []Interruption

	Logs []Log
	// Calls are in the order in which the program made them.
	Calls []Call
	Stats Stats
}

// Decode stores the value of a completed run in what dst points to, as
// [Value.Decode] does. For any other run it returns an error, and likewise if
// the value is undefined, unless dst points to a pointer, an interface or a Value.
func (r *Result) Decode(dst any) error {
	if r.Error != nil {
		return r.Error
	}
	if r.Status != StatusCompleted {
		return newError(CodeInvalid, nil, "the run is %s, and has no value", r.Status)
	}
	if t := reflect.TypeOf(dst); r.Value.isUndefined() && t != nil && t.Kind() == reflect.Pointer && t != reflect.TypeFor[*Value]() {
		if kind := t.Elem().Kind(); kind != reflect.Pointer && kind != reflect.Interface {
			return newError(CodeSerialization, nil, "the program returned nothing: a return is missing")
		}
	}
	return r.Value.Decode(dst)
}

// Log is one call of a console method.
type Log struct {
	// Level is "log", "info", "warn", "error" or "debug".
	Level string `json:"level"`
	Text  string `json:"text"`
}

// CallStatus is what became of a call.
type CallStatus string

// The ends of a call.
const (
	// CallCompleted: the function returned a value.
	CallCompleted CallStatus = "completed"
	// CallFailed: the function returned an error or panicked, its arguments
	// were wrong, or its value could not be passed on.
	CallFailed CallStatus = "failed"
	// CallCanceled: the function was still running when the run ended. It may
	// have had its effect.
	CallCanceled CallStatus = "canceled"
	// CallSkipped: the run ended before the function was called.
	CallSkipped CallStatus = "skipped"
	// CallInterrupted: the function asked something, and has no answer.
	CallInterrupted CallStatus = "interrupted"
	// CallUnknown: the function was running when an earlier resume stopped. It may
	// have had its effect, and was not called again.
	CallUnknown CallStatus = "unknown"
)

// Call is one call of a host function, or one load of a module.
type Call struct {
	// ID counts the calls of a run from 1.
	ID       int
	Function string
	// Arguments is an array.
	Arguments Value
	Status    CallStatus
	// Value is what a completed call returned, or the error that the program
	// saw of a failed one.
	Value Value
	// Err is the host's own error, which JSON leaves out.
	Err error
	// Start is when the function was last called, from the beginning of this Run or Resume.
	Start    time.Duration
	Duration time.Duration
	// Replayed says that the outcome is from before this resume. Such a call has
	// no Err, Start or Duration.
	Replayed bool
}

// Stats are measurements of a run.
type Stats struct {
	// Duration is the whole time in Run or Resume, and Queued the part of it
	// spent waiting for a worker.
	Duration, Queued time.Duration
	// Compute is what [Limits.Compute] counts.
	Compute time.Duration
	// PeakMemoryBytes is what [Limits.MemoryBytes] counts, as last reported.
	PeakMemoryBytes int
}

// MarshalJSON gives the object that `paddock run --json` prints.
func (r Result) MarshalJSON() ([]byte, error) {
	out := struct {
		Status        Status         `json:"status"`
		Value         *Value         `json:"value,omitempty"`
		Error         *Error         `json:"error,omitempty"`
		Continuation  string         `json:"continuation,omitempty"`
		Interruptions []Interruption `json:"interruptions,omitempty"`
		Logs          []Log          `json:"logs"`
		Calls         []Call         `json:"calls"`
		Stats         Stats          `json:"stats"`
		RunID         string         `json:"runId"`
	}{r.Status, nil, r.Error, r.Continuation, r.Interruptions, append([]Log{}, r.Logs...), append([]Call{}, r.Calls...), r.Stats, r.RunID}
	if r.Status == StatusCompleted {
		out.Value = &r.Value
	}
	return marshal(out)
}

// MarshalJSON gives an element of a result's "calls".
func (c Call) MarshalJSON() ([]byte, error) {
	type seenError struct {
		Name    string `json:"name"`
		Message string `json:"message"`
	}
	out := struct {
		ID        int        `json:"id"`
		Function  string     `json:"function"`
		Arguments Value      `json:"arguments"`
		Status    CallStatus `json:"status"`
		Value     *Value     `json:"value,omitempty"`
		Error     *seenError `json:"error,omitempty"`
		Duration  float64    `json:"durationMs"`
		Replayed  bool       `json:"replayed,omitempty"`
	}{Replayed: c.Replayed, ID: c.ID, Function: c.Function, Arguments: c.Arguments, Status: c.Status, Duration: milliseconds(c.Duration)}
	var seen any
	if c.Status == CallCompleted {
		out.Value = &c.Value
	} else if c.Value.Decode(&seen) == nil {
		if e, ok := seen.(*js.Error); ok {
			out.Error = &seenError{e.Name, e.Message}
		}
	}
	return marshal(out)
}

// MarshalJSON gives a result's "stats", with times in milliseconds.
func (s Stats) MarshalJSON() ([]byte, error) {
	return marshal(struct {
		Duration float64 `json:"durationMs"`
		Queued   float64 `json:"queuedMs"`
		Compute  float64 `json:"computeMs"`
		Memory   int     `json:"peakMemoryBytes"`
	}{milliseconds(s.Duration), milliseconds(s.Queued), milliseconds(s.Compute), s.PeakMemoryBytes})
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// marshal leaves the escaping of HTML to the encoder that called.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(out.Bytes()), err
}
