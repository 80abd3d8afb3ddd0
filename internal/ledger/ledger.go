// Package ledger is the stored record of a run: a list of entries from which
// the run can be replayed.
//
// Format 1 is a byte that says whether the rest is compressed with DEFLATE, and
// then for each entry its kind, Index, Number, Name and Data, spelled as package
// wire spells a byte, a count, a varint and two texts. Continuations hold these
// bytes, so the meaning of a kind never changes.
package ledger

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Semantics names the behaviour of guest programs. It changes with anything
// that could make an old ledger replay differently, such as a new engine.
const Semantics = 1

// Kind says what an [Entry] records, and which fields it uses.
type Kind byte

// Calls are numbered from 0. Times are microseconds by the run's own clock,
// which stands still during a pause. Values are in the wire format.
const (
	Source   Kind = iota + 1 // Index: Semantics; Number: language; Name: run id; Data: text
	Seed                     // Data
	Input                    // Data: value
	Limit                    // Name, Number
	Label                    // Name
	Call                     // the next call; Number: 1 if synchronous; Name: function; Data: arguments
	Start                    // Index: a call whose function is about to run; Number: 0 or Withdrawn
	Ask                      // Index: a call that interrupted; Number: time; Data: payload
	Answer                   // Index: that call; Data: value
	Complete                 // Index: a call; Number: time; Data: value
	Fail                     // Index: a call; Number: time; Data: the error that the program sees
	Unknown                  // the same, for a call that a crash cut off
	Deliver                  // Index: a call whose outcome the program is given
	Timer                    // the first timer fires
	Reading                  // Index: how often in a row the program read Number from a clock
	Clock                    // Number: time
	Pause                    // Index: console entries so far; Number: time

	// These appear only in the log of a stored continuation.

	Claim   // a resume begins; Number: its lease in microseconds
	Beat    // it is alive
	Release // it gave up, and another may begin
	Value   // Data: what the program returned
	End     // it finished; Data: JSON of the rest of its result

	// These appear only at the start of a token.

	Audience // Name
	Scope    // Name
	Expiry   // Number: milliseconds since 1970
	Stored   // Name: the id of the log that holds the rest

	kindCount
)

// Withdrawn takes back the Start of a function that did not run after all, and
// the Answer that came with it.
const Withdrawn = 1

// Entry is one fact about a run.
type Entry struct {
	Kind   Kind
	Index  int
	Number int64
	Name   string
	Data   []byte
}

const (
	plain = iota
	deflated
	// Below this size compression gains little and costs more than the rest.
	smallest = 200
	// MaxBytes bounds the entries of one message once they are decompressed.
	MaxBytes = 3 << 30
)

// ErrMalformed means that bytes are not a ledger that this release can read.
var ErrMalformed = errors.New("its contents are malformed, or from a later release")

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	return w
}}

// Encode returns entries as bytes.
func Encode(entries []Entry) []byte {
	w := wire.Writer{Buf: []byte{plain}}
	for _, e := range entries {
		w.Byte(byte(e.Kind))
		w.Count(e.Index)
		w.Varint(e.Number)
		w.Text(e.Name)
		w.Bytes(e.Data)
	}
	if len(w.Buf) < smallest {
		return w.Buf
	}
	out := bytes.NewBuffer([]byte{deflated})
	compressor := compressors.Get().(*flate.Writer)
	compressor.Reset(out)
	_, _ = compressor.Write(w.Buf[1:]) // writing to a buffer cannot fail
	_ = compressor.Close()
	compressor.Reset(nil)
	compressors.Put(compressor)
	return out.Bytes()
}

// Decode is the reverse of Encode. The entries may alias data.
func Decode(data []byte) ([]Entry, error) {
	if len(data) == 0 || data[0] > deflated {
		return nil, ErrMalformed
	}
	r := wire.Reader{Buf: data[1:]}
	if data[0] == deflated {
		var err error
		if r.Buf, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(r.Buf)), MaxBytes+1)); err != nil || len(r.Buf) > MaxBytes {
			return nil, ErrMalformed
		}
	}
	var entries []Entry
	for r.Left() > 0 {
		e := Entry{Kind(r.Byte()), r.Count(), r.Varint(), r.Text(), r.Bytes()}
		if r.Bad || e.Kind == 0 || e.Kind >= kindCount {
			return nil, ErrMalformed
		}
		entries = append(entries, e)
	}
	return entries, nil
}
