package value

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Error says which part of a value could not be converted, and why.
type Error struct {
	Path   string // such as `.a[0]["b c"]`; empty for the value itself
	Reason string

	cause error
	steps []step // innermost first, gathered while a failure unwinds
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Reason
	}
	return e.Path + ": " + e.Reason
}

// Unwrap returns [wire.ErrTooLarge], a marshaler's error, or nil.
func (e *Error) Unwrap() error { return e.cause }

func failf(format string, args ...any) *Error {
	return &Error{Reason: fmt.Sprintf(format, args...)}
}

func tooDeep() *Error { return failf("nested more than %d levels deep", wire.MaxDepth) }

func (e *Error) because(cause error) *Error {
	e.cause = cause
	return e
}

// in records that the failure lies under the given steps, outermost first.
func (e *Error) in(steps ...step) *Error {
	for _, s := range slices.Backward(steps) {
		e.steps = append(e.steps, s)
	}
	return e
}

// inEntry records that the failure lies in the key (side 0) or the value
// (side 1) of a Map's entry.
func (e *Error) inEntry(i, side int) *Error { return e.in(key("entries"), index(i), index(side)) }

// pathEnds is how many steps a shortened path keeps at each end.
const pathEnds = 8

// finish spells the path after prefix. A nil e gives a nil error.
func (e *Error) finish(prefix string) error {
	if e == nil {
		return nil
	}
	path := []byte(prefix)
	for i, s := range slices.Backward(e.steps) {
		switch {
		case i < pathEnds || i >= len(e.steps)-pathEnds:
			s.key = cut(s.key)
			path = s.append(path)
		case i == pathEnds:
			path = append(path, "…"...)
		}
	}
	e.Path, e.steps = string(path), nil
	return e
}

// A step leads from a container to one of its parts.
type step struct {
	key   []byte
	index int // negative for a key
}

func index(i int) step                { return step{index: i} }
func key[T string | []byte](k T) step { return step{key: []byte(k), index: -1} }

func (s step) append(path []byte) []byte {
	switch {
	case s.index >= 0:
		return append(strconv.AppendInt(append(path, '['), int64(s.index), 10), ']')
	case isIdentifier(s.key):
		return append(append(path, '.'), s.key...)
	}
	return append(appendQuoted(append(path, '['), s.key), ']')
}

func isIdentifier(name []byte) bool {
	for i, c := range name {
		if letter := 'a' <= c|0x20 && c|0x20 <= 'z'; !letter && c != '_' && c != '$' && (i == 0 || !isDigit(c)) {
			return false
		}
	}
	return len(name) > 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cut shortens text that a message quotes.
func cut(text []byte) []byte {
	n := 40
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return append(text[:n:n], "…"...)
}

func quote(text []byte) string { return string(appendQuoted(nil, cut(text))) }

// describe names the value at offset at, for a reader who knows only JavaScript.
func describe(buf []byte, at int) string {
	w := walker{Reader: wire.Reader{Buf: buf, Pos: at}}
	switch tag, _ := w.Tag(); tag {
	case wire.Undefined:
		return "undefined"
	case wire.Null:
		return "null"
	case wire.False:
		return "false"
	case wire.True:
		return "true"
	case wire.Int, wire.Float:
		return "the number " + string(appendNumber(nil, w.number(tag)))
	case wire.String:
		return "the string " + quote(w.Bytes())
	case wire.BigInt:
		if n := w.bigInt(); n.BitLen() <= 128 {
			return "the BigInt " + n.String() + "n"
		}
		return "a huge BigInt"
	case wire.Array:
		return "an array"
	case wire.Date:
		if _, ok := w.date(); !ok {
			return "an invalid Date"
		}
		return "a Date"
	case wire.RegExp:
		return "a RegExp"
	case wire.Map:
		return "a Map"
	case wire.Set:
		return "a Set"
	case wire.Binary:
		class := wire.Kind(w.Byte()).String()
		if strings.ContainsAny(class[:1], "AI") {
			return "an " + class
		}
		return "a " + class
	case wire.Error:
		return "an Error"
	}
	return "an object"
}
