package value

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

func isNumber(tag wire.Tag) bool { return tag == wire.Int || tag == wire.Float }

// open steps over the tag at the position, and returns its offset.
func (d *decoder) open() int {
	d.Pos++
	return d.Pos - 1
}

// text reads a String, and charges for a copy. The result aliases the input.
func (d *decoder) text(p *plan) ([]byte, *Error) {
	if !d.at(wire.String) {
		return nil, d.mismatch(d.Pos, expectation(p))
	}
	d.open()
	text := d.Bytes()
	return text, d.spend(int64(len(text)))
}

func decodeBool(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	if at := d.open(); tag != wire.True && tag != wire.False {
		return d.mismatch(at, expectation(p))
	}
	v.SetBool(tag == wire.True)
	return nil
}

func decodeString(d *decoder, p *plan, v reflect.Value, _ wire.Tag) *Error {
	text, err := d.text(p)
	if err == nil {
		v.SetString(string(text))
	}
	return err
}

// safeInteger reads the payload of the value at offset at, which must be a
// number that is exactly an integer.
func (d *decoder) safeInteger(at int, tag wire.Tag) (int64, *Error) {
	if !isNumber(tag) {
		return 0, d.mismatch(at, "an integer")
	}
	f := d.number(tag)
	if !isFinite(f) || f != math.Trunc(f) {
		return 0, d.mismatch(at, "an integer")
	}
	if math.Abs(f) > wire.MaxSafeInteger {
		return 0, failf("%s is too large to be an exact integer; pass a BigInt", describe(d.Buf, at))
	}
	return int64(f), nil
}

func decodeInteger(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	at := d.open()
	var fits bool
	if tag != wire.BigInt {
		n, err := d.safeInteger(at, tag)
		if err != nil {
			return err
		}
		fits = setInt(v, n)
	} else if n := d.bigInt(); n.IsUint64() {
		fits = setUint(v, n.Uint64())
	} else {
		fits = n.IsInt64() && setInt(v, n.Int64())
	}
	if !fits {
		return d.mismatch(at, integerRange(p.typ))
	}
	return nil
}

// setInt stores n in an integer of any kind, if it fits.
func setInt(v reflect.Value, n int64) bool {
	if v.CanUint() {
		return n >= 0 && setUint(v, uint64(n))
	}
	if v.OverflowInt(n) {
		return false
	}
	v.SetInt(n)
	return true
}

// setUint stores n in an integer of any kind, if it fits.
func setUint(v reflect.Value, n uint64) bool {
	if v.CanInt() {
		return n <= math.MaxInt64 && setInt(v, int64(n))
	}
	if v.OverflowUint(n) {
		return false
	}
	v.SetUint(n)
	return true
}

// parseInteger stores decimal text in an integer of any kind, if it fits.
func parseInteger(v reflect.Value, text []byte) bool {
	if v.CanUint() {
		n, err := strconv.ParseUint(string(text), 10, 64)
		return err == nil && setUint(v, n)
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return err == nil && setInt(v, n)
}

func integerRange(t reflect.Type) string {
	unused := 64 - t.Bits()
	if isUnsigned(t) {
		return fmt.Sprintf("an integer from 0 to %d", uint64(math.MaxUint64)>>unused)
	}
	return fmt.Sprintf("an integer from %d to %d", int64(math.MinInt64)>>unused, int64(math.MaxInt64)>>unused)
}

// setFloat stores f, unless rounding would turn it into an infinity.
func setFloat(v reflect.Value, f float64) bool {
	const roundsToInfinity = 0x1.ffffffp127 // halfway past the largest float32
	if v.Kind() == reflect.Float32 && isFinite(f) && math.Abs(f) >= roundsToInfinity {
		return false
	}
	v.SetFloat(f)
	return true
}

func decodeFloat(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	switch at := d.open(); {
	case isNumber(tag):
		if !setFloat(v, d.number(tag)) {
			return d.mismatch(at, "a number within ±3.4e38")
		}
	case tag == wire.BigInt:
		f, accuracy := d.bigInt().Float64()
		if accuracy != big.Exact || !setFloat(v, f) || v.Float() != f {
			return failf("expected a number, got %s, which would be rounded", describe(d.Buf, at))
		}
	default:
		return d.mismatch(at, expectation(p))
	}
	return nil
}

func decodeBigInt(d *decoder, _ *plan, v reflect.Value, tag wire.Tag) *Error {
	at, dst := d.open(), v.Addr().Interface().(*big.Int)
	if tag == wire.BigInt {
		*dst = *d.bigInt()
		return nil
	}
	n, err := d.safeInteger(at, tag)
	if err == nil {
		*dst = *big.NewInt(n)
	}
	return err
}

// decodeNumber fills a json.Number.
func decodeNumber(d *decoder, p *plan, v reflect.Value, tag wire.Tag) (err *Error) {
	at := d.open()
	var text []byte
	switch {
	case isNumber(tag):
		text = appendNumber(nil, d.number(tag))
	case tag == wire.String:
		text = d.Bytes()
	case tag == wire.BigInt:
		if text, err = d.decimal(nil); err != nil {
			return err
		}
	}
	if !isJSONNumber(text) {
		return d.mismatch(at, expectation(p))
	}
	v.SetString(string(text))
	return d.spend(int64(len(text)))
}

func decodeTime(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	at := d.open()
	var t time.Time
	ok := false
	switch tag {
	case wire.Date:
		t, ok = d.date()
	case wire.String:
		text := d.Bytes()
		d.left -= int64(len(text))
		ok = t.UnmarshalText(text) == nil
	}
	if !ok {
		return d.mismatch(at, expectation(p))
	}
	*v.Addr().Interface().(*time.Time) = t
	return nil
}

// rejected reports that an unmarshaler refused what is described.
func (d *decoder) rejected(what string, err error) *Error {
	reason := what + " is not valid here"
	if public, ok := errors.AsType[*js.Error](err); ok && d.forGuest {
		reason += ": " + public.Message
	} else if !d.forGuest {
		reason += ": " + err.Error()
	}
	return &Error{Reason: reason, cause: err}
}

func decodeUnmarshaler(d *decoder, _ *plan, v reflect.Value, _ wire.Tag) *Error {
	at := d.Pos
	p := printer{walker: &d.walker, plain: true}
	if err := p.direct(); err != nil {
		return err
	}
	if err := d.spend(int64(len(p.out))); err != nil {
		return err
	}
	if err := v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(p.out); err != nil {
		return d.rejected(describe(d.Buf, at), err)
	}
	return nil
}

func decodeTextUnmarshaler(d *decoder, p *plan, v reflect.Value, _ wire.Tag) *Error {
	text, err := d.text(p)
	if err != nil {
		return err
	}
	return d.unmarshalText(v, text)
}

func (d *decoder) unmarshalText(v reflect.Value, text []byte) *Error {
	// The unmarshaler gets a copy, since it may keep or change the bytes.
	if err := v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(append([]byte{}, text...)); err != nil {
		return d.rejected("the string "+quote(text), err)
	}
	return nil
}

// quoted fills a field that has the ",string" option.
func (d *decoder) quoted(p *plan, v reflect.Value) *Error {
	at := d.Pos
	tag, _ := d.peek()
	if tag <= wire.Null {
		return d.direct(p, v)
	}
	if tag == wire.String {
		text, err := d.text(p)
		if err != nil {
			return err
		}
		silentZero := string(bytes.TrimSpace(text)) == "null" && !p.nullable()
		if !silentZero && json.Unmarshal(text, v.Addr().Interface()) == nil {
			return nil
		}
	}
	return d.mismatch(at, "a string that holds "+expectation(p)+" as JSON")
}
