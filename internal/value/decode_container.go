package value

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/big"
	"reflect"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/spell"
	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

func (d *decoder) makeSlice(v reflect.Value, n int) *Error {
	if err := d.spendEach(n, v.Type().Elem().Size()); err != nil {
		return err
	}
	v.Set(reflect.MakeSlice(v.Type(), n, n))
	return nil
}

// resize gives the slice or array v exactly n zero elements.
func (d *decoder) resize(v reflect.Value, n int) *Error {
	if v.Kind() == reflect.Slice {
		return d.makeSlice(v, n)
	}
	if n != v.Len() {
		return failf("expected %d elements, got %d", v.Len(), n)
	}
	v.SetZero()
	return d.spendEach(1, v.Type().Size())
}

func decodeBytes(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	at := d.Pos
	switch {
	case tag == wire.String:
		text, err := d.text(p)
		if err != nil {
			return err
		}
		data, invalid := base64.StdEncoding.AppendDecode([]byte{}, text)
		if invalid != nil {
			return d.mismatch(at, expectation(p))
		}
		v.SetBytes(data)
	case tag == wire.Binary && wire.Kind(d.Buf[at+1]).Width() == 1:
		d.Pos += 2
		data := d.Bytes()
		if err := d.makeSlice(v, len(data)); err != nil {
			return err
		}
		copy(v.Bytes(), data)
	default:
		return decodeList(d, p, v, tag)
	}
	return nil
}

func decodeList(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	switch {
	case tag == wire.Array && p.typ == arrayType:
		return decodeInterface(d, p, v, tag)
	case tag == wire.Binary:
		return d.typedArray(p, v)
	case tag != wire.Array && tag != wire.Set:
		return d.mismatch(d.Pos, expectation(p))
	}
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	d.open()
	n := d.Count()
	if err := d.resize(v, n); err != nil {
		return err
	}
	for i := 0; i < n; {
		run := d.holes()
		switch {
		case run == 0:
			run = 1
			if err := d.value(p.elem, v.Index(i)); err != nil {
				return err.in(index(i))
			}
		case isAny(p.elem.typ):
			for j := range run {
				v.Index(i + j).Set(reflect.ValueOf(js.Hole{}))
			}
		case d.strict && !p.elem.nullable():
			return failf("expected %s, got a hole", expectation(p.elem)).in(index(i))
		default:
			d.left -= visitCost
		}
		i += run
	}
	return nil
}

// typedArray fills a slice or array by decoding each element as a value of its
// own, so that the usual rules for numbers apply.
func (d *decoder) typedArray(p *plan, v reflect.Value) *Error {
	at := d.open()
	kind, data := wire.Kind(d.Byte()), d.Bytes()
	if (kind == wire.ArrayBuffer || kind == wire.DataView) && p.elem.typ.Kind() != reflect.Uint8 {
		return d.mismatch(at, expectation(p))
	}
	if err := d.resize(v, len(data)/kind.Width()); err != nil {
		return err
	}
	defer func(outer wire.Reader) { d.Reader = outer }(d.Reader)
	var element builder
	for i := range v.Len() {
		element.Buf = element.Buf[:0]
		err := element.element(kind, data[i*kind.Width():])
		if err == nil {
			d.Reader = wire.Reader{Buf: element.Buf}
			err = d.direct(p.elem, v.Index(i))
		}
		if err != nil {
			return err.in(index(i))
		}
	}
	return nil
}

// element writes the typed array element that starts data.
func (b *builder) element(kind wire.Kind, data []byte) *Error {
	le := binary.LittleEndian
	switch kind {
	case wire.BigInt64Array:
		return b.bigInt(big.NewInt(int64(le.Uint64(data))))
	case wire.BigUint64Array:
		return b.bigInt(new(big.Int).SetUint64(le.Uint64(data)))
	case wire.Int8Array:
		b.Number(float64(int8(data[0])))
	case wire.Int16Array:
		b.Number(float64(int16(le.Uint16(data))))
	case wire.Uint16Array:
		b.Number(float64(le.Uint16(data)))
	case wire.Int32Array:
		b.Number(float64(int32(le.Uint32(data))))
	case wire.Uint32Array:
		b.Number(float64(le.Uint32(data)))
	case wire.Float16Array:
		b.Number(float16(le.Uint16(data)))
	case wire.Float32Array:
		b.Number(float64(math.Float32frombits(le.Uint32(data))))
	case wire.Float64Array:
		b.Number(math.Float64frombits(le.Uint64(data)))
	default:
		b.Number(float64(data[0]))
	}
	return nil
}

// float16 converts an IEEE 754 half-precision number.
func float16(bits uint16) float64 {
	sign := 1 - 2*float64(bits>>15)
	switch exponent, fraction := int(bits>>10&31), float64(bits&1023); {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}

func isObject(tag wire.Tag) bool { return tag == wire.Object || tag == wire.Like }

// properties calls read at each of an object's n values that is not undefined.
func (d *decoder) properties(keys wire.Reader, n int, read func(name []byte) *Error) *Error {
	for range n {
		name := keys.Bytes()
		err := d.spend(int64(len(name)) + visitCost)
		if err == nil && d.at(wire.Undefined) {
			d.Pos++
		} else if err == nil {
			err = read(name)
		}
		if err != nil {
			return err.in(key(name))
		}
	}
	return nil
}

func decodeMap(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	switch {
	case isObject(tag) && p.typ == objectType:
		return decodeInterface(d, p, v, tag)
	case !isObject(tag) && tag != wire.Map:
		return d.mismatch(d.Pos, expectation(p))
	}
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	d.open()
	var keys wire.Reader
	var n int
	if tag == wire.Map {
		n = d.Count()
	} else {
		_, keys, n = d.keys(tag)
	}
	d.left -= 3 * anySize
	if err := d.spendOnMap(n, p.key.typ.Size()+p.elem.typ.Size()); err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(p.typ, n))
	if n == 0 {
		return nil
	}
	k, elem := reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()
	store := func() *Error {
		err := d.value(p.elem, elem)
		v.SetMapIndex(k, elem)
		k.SetZero()
		elem.SetZero()
		return err
	}
	if tag != wire.Map {
		return d.properties(keys, n, func(name []byte) *Error {
			if err := d.propertyKey(p.key, k, name); err != nil {
				return err
			}
			return store()
		})
	}
	for i := range n {
		if err := d.entryKey(p.key, k); err != nil {
			return err.inEntry(i, 0)
		}
		if err := store(); err != nil {
			return err.inEntry(i, 1)
		}
	}
	return nil
}

// propertyKey stores a property's name in the map key k.
func (d *decoder) propertyKey(p *plan, k reflect.Value, name []byte) *Error {
	switch t := p.typ; {
	case p.readsText:
		return d.unmarshalText(k, name)
	case t.Kind() == reflect.String:
		k.SetString(string(name))
	case isAny(t):
		k.Set(reflect.ValueOf(string(name)))
	case !isSigned(t) && !isUnsigned(t):
		return failf("expected a Map, since the keys are not strings")
	case !parseInteger(k, name):
		return failf("expected the key to be %s", integerRange(t))
	}
	return nil
}

// entryKey stores the next value in the map key k.
func (d *decoder) entryKey(p *plan, k reflect.Value) *Error {
	// A null that became a zero would overwrite another entry.
	defer func(strict bool) { d.strict = strict }(d.strict)
	d.strict = true
	if err := d.value(p, k); err != nil {
		return err
	}
	if !k.Comparable() {
		return failf("this kind of value cannot be a key here")
	}
	return nil
}

func decodeStruct(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error {
	if !isObject(tag) {
		return d.mismatch(d.Pos, expectation(p))
	}
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	d.open()
	_, keys, n := d.keys(tag)
	return d.properties(keys, n, func(name []byte) *Error {
		f := p.byName[string(name)]
		if f == nil {
			d.left -= int64(len(p.fields))
			f = p.folded(name)
		}
		if f == nil && d.strict {
			return unknownKey(p, name)
		}
		if f == nil {
			return d.skip()
		}
		target, err := f.target(d, v)
		if err != nil {
			return err
		}
		if f.quoted {
			return d.visit(func() *Error { return d.quoted(f.plan, target) })
		}
		return d.value(f.plan, target)
	})
}

func unknownKey(p *plan, name []byte) *Error {
	names := make([]string, len(p.fields))
	for i, f := range p.fields {
		names[i] = f.name
	}
	if nearest := spell.Nearest(string(name), names); nearest != "" {
		return failf("unknown property; did you mean %q?", nearest)
	}
	const listed = 20
	switch {
	case len(names) == 0:
		return failf("unknown property; expected an empty object")
	case len(names) > listed:
		names = append(names[:listed], "…")
	}
	return failf("unknown property; expected one of %s", strings.Join(names, ", "))
}
