package wire

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
)

// ErrTooLarge is matched by the error for a value whose size passes a limit.
var ErrTooLarge = errors.New("the value is too large")

// MaxZone is the largest magnitude of a Date's zone offset, in seconds.
const MaxZone = 24 * 60 * 60

// Check reports whether b, which may be hostile, is exactly one valid value,
// and returns its size as [Writer.Size] counts it. It takes linear time, and
// allocates at most one bit for each byte.
func Check(b []byte, limit int) (size int, err error) {
	if len(b) > limit {
		return 0, ErrTooLarge
	}
	var small [512]byte
	starts := small[:]
	if n := len(b)/8 + 1; n > len(small) {
		starts = make([]byte, n)
	}
	c := checker{Reader: Reader{Buf: b}, starts: starts, room: limit - len(b)}
	f := c.value(1)
	switch {
	case f == tooLarge:
		return 0, ErrTooLarge
	case c.Bad:
		f = truncated
	case f == valid && c.Left() > 0:
		f = "trailing bytes"
	}
	if f != valid {
		return 0, fmt.Errorf("malformed value near byte %d: %s", c.Pos, f)
	}
	return limit - c.room, nil
}

// A fault says what is wrong with a value.
type fault string

const (
	valid     fault = ""
	tooLarge  fault = "too large"
	truncated fault = "truncated"
)

type checker struct {
	Reader
	starts []byte // a bit for each offset at which a value has started
	room   int    // what borrowed keys may still add to the size
}

// started reports whether an earlier value's tag is at offset.
func (c *checker) started(offset int) bool {
	return offset < len(c.Buf) && c.starts[offset/8]&(1<<(offset%8)) != 0
}

func (c *checker) value(level int) fault {
	at := c.Pos
	tag, shared := c.Tag()
	if c.Bad {
		return truncated
	}
	if shared && tag < Array {
		return "shared primitive"
	}
	c.starts[at/8] |= 1 << (at % 8)
	switch tag {
	case Undefined, Null, False, True:
	case Int:
		if n := c.Varint(); n < -MaxSafeInteger || n > MaxSafeInteger {
			return "integer out of range"
		}
	case Float:
		c.Double()
	case String:
		return c.texts(1)
	case BigInt:
		if sign := c.Byte(); sign > 1 || len(c.Bytes()) > MaxBigIntBytes {
			return "invalid BigInt"
		}
	case Holes:
		return "holes outside an array"
	case Ref:
		if to := c.Count(); !c.started(to) || c.Buf[to]&Shared == 0 {
			return "reference to no shared value"
		}
	case Date:
		if !validDate(c.Double(), c.Count(), c.Varint()) {
			return "invalid Date"
		}
	case RegExp:
		return c.texts(2)
	case Binary:
		if kind := Kind(c.Byte()); kind >= NumKinds || len(c.Bytes())%kind.Width() != 0 {
			return "invalid binary data"
		}
	case Array, Object, Like, Map, Set, Error:
		if level > MaxDepth {
			return "nested too deeply"
		}
		return c.container(tag, level+1)
	default:
		return "unknown tag"
	}
	return valid
}

// container checks what follows a tag, with its values at the given level.
func (c *checker) container(tag Tag, level int) fault {
	switch tag {
	case Array:
		return c.array(level)
	case Like:
		return c.like(level)
	case Error:
		if f := c.texts(2); f != valid {
			return f
		}
	}
	n := c.Count()
	if tag == Object {
		if f := c.texts(n); f != valid {
			return f
		}
	}
	for range n {
		f := valid
		switch tag {
		case Map:
			f = c.value(level)
		case Error:
			f = c.texts(1)
		}
		if f == valid {
			f = c.value(level)
		}
		if f != valid {
			return f
		}
	}
	return valid
}

func (c *checker) array(level int) fault {
	left := c.Count()
	if uint64(left) > MaxArrayLength {
		return "array too long"
	}
	for left > 0 {
		if c.Left() > 0 && c.Buf[c.Pos] == byte(Holes) {
			c.Pos++
			n := c.Count()
			if n == 0 || n > left {
				return "invalid run of holes"
			}
			left -= n
			continue
		}
		if f := c.value(level); f != valid {
			return f
		}
		left--
	}
	return valid
}

func (c *checker) like(level int) fault {
	to := c.Count()
	if !c.started(to) || Tag(c.Buf[to]&^Shared) != Object {
		return "keys borrowed from no object"
	}
	keys := Reader{Buf: c.Buf, Pos: to + 1}
	// Stepping over one key for each value keeps the time linear.
	for range keys.Count() {
		if f := c.value(level); f != valid {
			return f
		}
		keys.Bytes()
	}
	if c.room -= keys.Pos - to - 1; c.room < 0 {
		return tooLarge
	}
	return valid
}

func (c *checker) texts(n int) fault {
	for range n {
		if text := c.Bytes(); c.Bad {
			return truncated
		} else if !validText(text) {
			return "invalid text"
		}
	}
	return valid
}

func validDate(ms float64, nanos int, zone int64) bool {
	if math.IsNaN(ms) {
		return nanos == 0 && zone == 0
	}
	return ms == math.Trunc(ms) && math.Abs(ms) <= MaxDate && nanos < 1e6 && -MaxZone <= zone && zone <= MaxZone
}

// validText reports whether b is WTF-8, in which the halves of a surrogate
// pair never stand side by side.
func validText(b []byte) bool {
	if utf8.Valid(b) {
		return true
	}
	afterHigh := false
	for len(b) > 0 {
		r, n := utf8.DecodeRune(b)
		high := false
		if r == utf8.RuneError && n == 1 {
			if len(b) < 3 || b[0] != 0xed || b[1]&0xe0 != 0xa0 || b[2]&0xc0 != 0x80 {
				return false
			}
			if high, n = b[1] < 0xb0, 3; afterHigh && !high {
				return false
			}
		}
		afterHigh, b = high, b[n:]
	}
	return true
}
