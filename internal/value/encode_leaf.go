package value

import (
	"encoding"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

func encodeUnsupported(_ *encoder, p *plan, _ reflect.Value) *Error {
	return failf("the Go type %s has no JavaScript form", p.typ)
}

func encodeBool(e *encoder, _ *plan, v reflect.Value) *Error {
	e.boolean(v.Bool())
	return nil
}

func encodeString(e *encoder, _ *plan, v reflect.Value) *Error { return e.string(v.String()) }
func encodeInt(e *encoder, _ *plan, v reflect.Value) *Error    { return e.integer(v.Int()) }

func encodeUint(e *encoder, _ *plan, v reflect.Value) *Error {
	n := v.Uint()
	if n > math.MaxInt64 {
		return e.bigInt(new(big.Int).SetUint64(n))
	}
	return e.integer(int64(n))
}

func encodeFloat(e *encoder, _ *plan, v reflect.Value) *Error {
	f := v.Float()
	if v.Kind() == reflect.Float32 {
		// By way of the shortest decimal, float32(0.1) is 0.1. It always parses.
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64)
	}
	e.Number(f)
	return nil
}

func encodeBigInt(e *encoder, _ *plan, v reflect.Value) *Error {
	return e.bigInt(addressOf(v).(*big.Int))
}

func encodeTime(e *encoder, _ *plan, v reflect.Value) *Error {
	t, _ := reflect.TypeAssert[time.Time](v)
	// Seconds are tested first, because milliseconds can overflow.
	if s := t.Unix(); s < -wire.MaxDate/1000 || s > wire.MaxDate/1000 || t.UnixMilli() > wire.MaxDate {
		return failf("the time is outside the range of a Date")
	}
	_, zone := t.Zone()
	if zone < -wire.MaxZone || zone > wire.MaxZone {
		return failf("the time's zone is more than a day from UTC")
	}
	e.date(float64(t.UnixMilli()), t.Nanosecond()%1e6, zone)
	return nil
}

func (e *encoder) date(ms float64, nanos, zone int) {
	e.Tag(wire.Date)
	e.Double(ms)
	e.Count(nanos)
	e.Varint(int64(zone))
}

func encodeRaw(e *encoder, _ *plan, v reflect.Value) *Error {
	// Splicing follows no reference to anything unread, so it needs no budget.
	src := newWalker(Raw{v.Field(0).Bytes()}, budget{base: math.MaxInt64})
	return copyValue(&e.builder, &src)
}

func encodeNumber(e *encoder, _ *plan, v reflect.Value) *Error {
	text := []byte(v.String())
	if len(text) == 0 {
		return e.integer(0)
	}
	if !isJSONNumber(text) {
		return failf("the json.Number %s is not a number", quote(text))
	}
	return e.jsonNumber(text)
}

func marshalerFailed(p *plan, err error) *Error {
	return failf("marshaling the Go type %s: %v", p.typ, err).because(err)
}

func encodeMarshaler(e *encoder, p *plan, v reflect.Value) *Error {
	if !v.CanInterface() {
		return encodeUnsupported(e, p, v)
	}
	data, err := addressOf(v).(json.Marshaler).MarshalJSON()
	if err != nil {
		return marshalerFailed(p, err)
	}
	return e.json(data)
}

func encodeTextMarshaler(e *encoder, p *plan, v reflect.Value) *Error {
	if !v.CanInterface() {
		return encodeUnsupported(e, p, v)
	}
	text, err := addressOf(v).(encoding.TextMarshaler).MarshalText()
	if err != nil {
		return marshalerFailed(p, err)
	}
	return e.string(string(text))
}

// encodeQuoted writes a field that has the ",string" option.
func encodeQuoted(e *encoder, p *plan, v reflect.Value) *Error {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		e.Tag(wire.Null)
		return nil
	}
	text, err := json.Marshal(v.Interface())
	if err != nil {
		return marshalerFailed(p, err)
	}
	return e.string(string(text))
}

func encodeHostError(e *encoder, p *plan, v reflect.Value) *Error {
	if p.nullable() && v.IsNil() {
		e.Tag(wire.Null)
		return nil
	}
	return e.any(js.Error{Message: "the host reported an error"})
}

// encodeJS writes the types of package js.
func encodeJS(e *encoder, p *plan, v reflect.Value) *Error {
	if holdsValues(p.typ) {
		if err := e.enter(); err != nil {
			return err
		}
		defer e.leave()
	}
	switch v := v.Interface().(type) {
	case js.Undefined:
		e.Tag(wire.Undefined)
	case js.InvalidDate:
		e.date(math.NaN(), 0, 0)
	case js.RegExp:
		e.Tag(wire.RegExp)
		e.Text(cleanText(v.Source))
		e.Text(cleanText(v.Flags))
	case js.Binary:
		return e.jsBinary(v)
	case js.Map:
		return e.jsMap(v)
	case js.Set:
		return e.jsSet(v)
	case js.Error:
		return e.jsError(v)
	default:
		return failf("a hole can only be an element of a []any")
	}
	return nil
}

func (e *encoder) jsBinary(b js.Binary) *Error {
	for kind := range wire.NumKinds {
		if kind.String() != b.Class {
			continue
		}
		if len(b.Data)%kind.Width() != 0 {
			return failf("%d bytes are not a whole number of %s elements", len(b.Data), kind)
		}
		return e.binary(kind, b.Data)
	}
	return failf("%s is not a binary class", quote([]byte(b.Class)))
}

func (e *encoder) jsMap(m js.Map) *Error {
	e.Tag(wire.Map)
	e.Count(len(m.Entries))
	for i, entry := range m.Entries {
		for side, v := range [2]any{entry.Key, entry.Value} {
			if err := e.any(v); err != nil {
				return err.inEntry(i, side)
			}
		}
	}
	return nil
}

func (e *encoder) jsSet(s js.Set) *Error {
	e.Tag(wire.Set)
	e.Count(len(s.Values))
	for i, v := range s.Values {
		if err := e.any(v); err != nil {
			return err.in(key("values"), index(i))
		}
	}
	return nil
}

func (e *encoder) jsError(v js.Error) *Error {
	props := make([]property[any], 0, len(v.Fields)+1)
	if v.Cause != nil {
		props = append(props, property[any]{"cause", v.Cause})
	}
	for name, field := range v.Fields {
		if name != "cause" || v.Cause == nil {
			props = append(props, property[any]{name, field})
		}
	}
	if err := sortProperties(props); err != nil {
		return err
	}
	if v.Name == "" {
		v.Name = "Error"
	}
	e.Tag(wire.Error)
	e.Text(cleanText(v.Name))
	e.Text(cleanText(v.Message))
	e.Count(len(props))
	for _, prop := range props {
		e.Text(prop.key)
		if err := e.any(prop.value); err != nil {
			return err.in(key(prop.key))
		}
	}
	return nil
}
