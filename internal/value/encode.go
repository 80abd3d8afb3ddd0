package value

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// Encode converts v to a JavaScript value and returns its size, which must not
// pass limit. The same v always gives the same bytes.
//
// It follows encoding/json, except that time.Time is a Date, []byte is a
// Uint8Array, big.Int and integers beyond ±MaxSafeInteger are BigInts, nil
// slices and maps are empty, repeated pointers, slices and maps keep their
// identity, and a marshaler with a pointer receiver is always used. An error
// other than *js.Error becomes an Error that says nothing about it.
//
// Errors are of type [*Error], and may name Go types and quote marshalers.
func Encode(v any, limit int) (r Raw, size int, err error) {
	var e encoder
	return e.build(limit, func() *Error { return e.any(v) })
}

type encoder struct {
	builder
	seen    map[identity]int // the offsets of values written or under way
	present []presentField   // a stack, for the structs under way

	lastStruct *plan // spares rows the search for their keys
	lastKeys   wire.Keys
}

// An identity tells references apart. The address alone would confuse a struct
// with its first field, and a slice with its prefixes.
type identity struct {
	address uintptr
	length  int
	plan    *plan
}

type presentField struct {
	*field
	value reflect.Value
}

func (e *encoder) any(v any) *Error {
	switch v := v.(type) {
	case nil:
		e.Tag(wire.Null)
	case bool:
		e.boolean(v)
	case float64:
		e.Number(v)
	case int:
		return e.integer(int64(v))
	case string:
		return e.string(v)
	default:
		return e.value(planFor(reflect.TypeOf(v)), reflect.ValueOf(v))
	}
	return e.checkSize(0)
}

func (e *encoder) value(p *plan, v reflect.Value) *Error {
	if err := p.encode(e, p, v); err != nil {
		return err
	}
	return e.checkSize(0)
}

// repeated writes a Ref if the slice or map v has been met, and otherwise
// notes that it is written next.
func (e *encoder) repeated(p *plan, v reflect.Value) bool {
	// What takes no memory has no address of its own.
	if v.IsNil() || v.Kind() == reflect.Slice && (v.Cap() == 0 || p.elem.typ.Size() == 0) {
		return false
	}
	id := identity{v.Pointer(), v.Len(), p}
	at, ok := e.seen[id]
	if ok {
		e.Ref(at)
	} else {
		put(&e.seen, id, len(e.Buf))
	}
	return ok
}

func encodeInterface(e *encoder, _ *plan, v reflect.Value) *Error { return e.any(v.Interface()) }

func encodePointer(e *encoder, p *plan, v reflect.Value) *Error {
	if v.IsNil() {
		e.Tag(wire.Null)
		return nil
	}
	if t := p.elem.typ; t.Size() == 0 || isScalar(t) {
		return p.elem.encode(e, p.elem, v.Elem())
	}
	id, start := identity{v.Pointer(), 0, p}, len(e.Buf)
	if at, ok := e.seen[id]; ok {
		if at == start {
			return failf("a pointer leads only to itself")
		}
		e.Ref(at)
		return nil
	}
	put(&e.seen, id, start)
	if err := p.elem.encode(e, p.elem, v.Elem()); err != nil {
		return err
	}
	if wire.Tag(e.Buf[start]&^wire.Shared) < wire.Array {
		delete(e.seen, id) // a Ref cannot name it
	}
	return nil
}

func encodeBytes(e *encoder, p *plan, v reflect.Value) *Error {
	if e.repeated(p, v) {
		return nil
	}
	return e.binary(wire.Uint8Array, v.Bytes())
}

func encodeList(e *encoder, p *plan, v reflect.Value) *Error {
	if v.Kind() == reflect.Slice && e.repeated(p, v) {
		return nil
	}
	n := v.Len()
	if uint64(n) > wire.MaxArrayLength {
		return failf("too many elements for an array")
	}
	if err := e.enter(); err != nil {
		return err
	}
	defer e.leave()
	e.Tag(wire.Array)
	e.Count(n)
	sparse := isAny(p.elem.typ)
	for i := 0; i < n; i++ {
		run := 0
		for sparse && i+run < n && isHole(v.Index(i+run)) {
			run++
		}
		if run > 0 {
			e.Tag(wire.Holes)
			e.Count(run)
			i += run - 1
		} else if err := e.value(p.elem, v.Index(i)); err != nil {
			return err.in(index(i))
		}
	}
	return nil
}

func isHole(v reflect.Value) bool { return !v.IsNil() && v.Elem().Type() == holeType }

// A property is a key and its value, which is an any or a reflect.Value.
type property[V any] struct {
	key   string
	value V
}

// sortProperties cleans and sorts the keys, which must then differ.
func sortProperties[V any](props []property[V]) *Error {
	for i := range props {
		props[i].key = cleanText(props[i].key)
	}
	slices.SortFunc(props, func(a, b property[V]) int { return strings.Compare(a.key, b.key) })
	for i := 1; i < len(props); i++ {
		if props[i].key == props[i-1].key {
			return failf("two keys are both spelt %s", quote([]byte(props[i].key)))
		}
	}
	return nil
}

func propertiesOf(m map[string]any) []property[any] {
	props := make([]property[any], 0, len(m))
	for k, v := range m {
		props = append(props, property[any]{k, v})
	}
	return props
}

func encodeProperties[V any](e *encoder, props []property[V], encode func(V) *Error) *Error {
	if err := sortProperties(props); err != nil {
		return err
	}
	at := e.Tag(wire.Object)
	e.Count(len(props))
	for _, prop := range props {
		if err := e.checkSize(len(prop.key)); err != nil {
			return err
		}
		e.Text(prop.key)
	}
	e.endKeys(at)
	for _, prop := range props {
		if err := encode(prop.value); err != nil {
			return err.in(key(prop.key))
		}
	}
	return nil
}

func encodeMap(e *encoder, p *plan, v reflect.Value) *Error {
	spell := keySpeller(p.key.typ)
	if spell == nil {
		return encodeUnsupported(e, p, v)
	}
	if e.repeated(p, v) {
		return nil
	}
	if err := e.checkSize(v.Len()); err != nil {
		return err
	}
	if err := e.enter(); err != nil {
		return err
	}
	defer e.leave()
	if p.typ == objectType {
		return encodeProperties(e, propertiesOf(v.Interface().(map[string]any)), e.any)
	}
	props := make([]property[reflect.Value], 0, v.Len())
	for k, elem := range v.Seq2() {
		name, err := spell(k)
		if err != nil {
			return marshalerFailed(p.key, err)
		}
		props = append(props, property[reflect.Value]{name, elem})
	}
	return encodeProperties(e, props, func(elem reflect.Value) *Error { return e.value(p.elem, elem) })
}

// keySpeller returns how map keys of type t become text, or nil if they cannot.
func keySpeller(t reflect.Type) func(reflect.Value) (string, error) {
	switch {
	case t.Kind() == reflect.String:
		return func(k reflect.Value) (string, error) { return k.String(), nil }
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return func(k reflect.Value) (string, error) {
			if (k.Kind() == reflect.Pointer || k.Kind() == reflect.Interface) && k.IsNil() {
				return "", nil
			}
			text, err := k.Interface().(encoding.TextMarshaler).MarshalText()
			return string(text), err
		}
	case isSigned(t):
		return func(k reflect.Value) (string, error) { return strconv.FormatInt(k.Int(), 10), nil }
	case isUnsigned(t):
		return func(k reflect.Value) (string, error) { return strconv.FormatUint(k.Uint(), 10), nil }
	}
	return nil
}

func encodeStruct(e *encoder, p *plan, v reflect.Value) *Error {
	if err := e.checkSize(0); err != nil {
		return err
	}
	if err := e.enter(); err != nil {
		return err
	}
	defer e.leave()
	if p.shape == nil {
		return e.variableStruct(p, v)
	}
	if p == e.lastStruct && len(p.fields) > 0 {
		e.Like(e.lastKeys)
	} else {
		at := e.Tag(wire.Object)
		e.Buf = append(e.Buf, p.shape...)
		e.lastStruct, e.lastKeys = p, e.endKeys(at)
	}
	for _, f := range p.fields {
		value := v
		for _, i := range f.index {
			value = value.Field(i)
		}
		if err := f.encode(e, f.plan, value); err != nil {
			return err.in(key(f.name))
		}
	}
	return nil
}

// variableStruct writes a struct that may leave fields out.
func (e *encoder) variableStruct(p *plan, v reflect.Value) *Error {
	base := len(e.present)
	for _, f := range p.fields {
		if value, ok := f.get(v); ok {
			e.present = append(e.present, presentField{f, value})
		}
	}
	present := e.present[base:]
	at := e.Tag(wire.Object)
	e.Count(len(present))
	for _, f := range present {
		e.Text(f.name)
	}
	e.endKeys(at)
	for _, f := range present {
		if err := f.encode(e, f.plan, f.value); err != nil {
			return err.in(key(f.name))
		}
	}
	e.present = e.present[:base]
	return nil
}
