// Package js holds the Go types for the JavaScript values that Go lacks.
//
// Decoding into an empty interface produces them, and encoding one gives the
// JavaScript value back. Every other value has an ordinary Go type: nil, bool,
// float64, string, *big.Int, time.Time, []byte, []any or map[string]any.
package js

// Undefined is JavaScript's undefined. A nil interface is null.
type Undefined struct{}

// Hole is a missing element of a sparse array, as in [1, , 3]. It is valid
// only as an element of a []any.
type Hole struct{}

// InvalidDate is a Date whose time is NaN. A valid Date is a time.Time.
type InvalidDate struct{}

// RegExp is a regular expression, in JavaScript's syntax.
type RegExp struct {
	Source string // the pattern, without slashes
	Flags  string // such as "gi"
}

// Map is a JavaScript Map. It decodes as a *Map, so that identity and cycles
// survive; both Map and *Map encode.
type Map struct {
	Entries []Entry // in insertion order
}

// Entry is a key of a [Map] and its value.
type Entry struct {
	Key, Value any
}

// Set is a JavaScript Set. It decodes as a *Set, so that identity and cycles
// survive; both Set and *Set encode.
type Set struct {
	Values []any // in insertion order
}

// Binary is an ArrayBuffer, a DataView or a typed array. A Uint8Array encodes
// from a Binary too, but decodes as a []byte.
type Binary struct {
	// Class names the JavaScript class, such as "ArrayBuffer" or "Float64Array".
	Class string
	// Data holds a whole number of elements, each little-endian.
	Data []byte
}

// MarshalJSON gives null, for hosts that pass arguments on as JSON.
func (Undefined) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// MarshalJSON gives null, as JSON.stringify does.
func (Hole) MarshalJSON() ([]byte, error) { return []byte("null"), nil }
