package value

import (
	"encoding"
	"encoding/json"
	"math/big"
	"reflect"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// A plan is how one Go type converts. Each type has exactly one.
type plan struct {
	typ       reflect.Type
	encode    encodeFunc
	decode    decodeFunc
	key, elem *plan
	structure // of a struct

	raw       bool // converts to Raw
	readsJSON bool // decodes through UnmarshalJSON
	readsText bool // has UnmarshalText
	ownZero   bool // a pointer to it has IsZero
}

type encodeFunc func(e *encoder, p *plan, v reflect.Value) *Error

// A decodeFunc stores in v the value at the decoder's position, whose tag is
// given and is not Ref. It reads either all of the value or none.
type decodeFunc func(d *decoder, p *plan, v reflect.Value, tag wire.Tag) *Error

var (
	rawType    = reflect.TypeFor[Raw]()
	timeType   = reflect.TypeFor[time.Time]()
	bigIntType = reflect.TypeFor[big.Int]()
	numberType = reflect.TypeFor[json.Number]()
	arrayType  = reflect.TypeFor[[]any]()
	objectType = reflect.TypeFor[map[string]any]()
	holeType   = reflect.TypeFor[js.Hole]()
	errorType  = reflect.TypeFor[error]()
)

var (
	plans    sync.Map   // reflect.Type to *plan, once complete
	planning sync.Mutex // held while plans are made
)

func planFor(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	planning.Lock()
	defer planning.Unlock()
	made := planner{}
	p := made.plan(t)
	for t, p := range made {
		plans.Store(t, p)
	}
	return p
}

// A planner holds unfinished plans, which recursive types refer to.
type planner map[reflect.Type]*plan

func (made planner) plan(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	if p, ok := made[t]; ok {
		return p
	}
	p := &plan{typ: t, raw: isRaw(t), encode: encoderFor(t), decode: decoderFor(t)}
	p.readsJSON = has[json.Unmarshaler](t) && !p.raw && t != timeType && t != bigIntType
	p.readsText, p.ownZero = has[encoding.TextUnmarshaler](t), has[zeroer](t)
	made[t] = p
	switch t.Kind() {
	case reflect.Map:
		p.key, p.elem = made.plan(t.Key()), made.plan(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		p.elem = made.plan(t.Elem())
	case reflect.Struct:
		p.structure = made.structure(t)
	}
	return p
}

// nullable reports whether the type can stand for a value that is absent.
func (p *plan) nullable() bool {
	k := p.typ.Kind()
	return p.raw || k == reflect.Pointer || k == reflect.Slice || k == reflect.Map || k == reflect.Interface
}

func isRaw(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(rawType) }
func isAny(t reflect.Type) bool { return t.Kind() == reflect.Interface && t.NumMethod() == 0 }

func isSigned(t reflect.Type) bool   { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Int64 }
func isUnsigned(t reflect.Type) bool { return reflect.Uint <= t.Kind() && t.Kind() <= reflect.Uintptr }
func isFloat(t reflect.Type) bool {
	return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64
}

// has reports whether t or a pointer to it implements I.
func has[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func marshals(t reflect.Type) bool {
	return has[json.Marshaler](t) || has[encoding.TextMarshaler](t)
}

// jsName names, for messages, the values that a type of package js holds. It
// returns "" for any other type.
func jsName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[js.Undefined]():
		return "undefined"
	case holeType:
		return "a hole"
	case reflect.TypeFor[js.InvalidDate]():
		return "an invalid Date"
	case reflect.TypeFor[js.RegExp]():
		return "a RegExp"
	case reflect.TypeFor[js.Map]():
		return "a Map"
	case reflect.TypeFor[js.Set]():
		return "a Set"
	case reflect.TypeFor[js.Binary]():
		return "binary data"
	case reflect.TypeFor[js.Error]():
		return "an Error"
	}
	return ""
}

func encoderFor(t reflect.Type) encodeFunc {
	kind := t.Kind()
	switch {
	case isRaw(t):
		return encodeRaw
	case kind == reflect.Interface:
		return encodeInterface
	case t.Implements(errorType) && t != reflect.TypeFor[*js.Error]() && (kind != reflect.Pointer || !isRaw(t.Elem())):
		return encodeHostError
	case kind == reflect.Pointer:
		return encodePointer
	case t == timeType:
		return encodeTime
	case t == bigIntType:
		return encodeBigInt
	case t == numberType:
		return encodeNumber
	case jsName(t) != "":
		return encodeJS
	case has[json.Marshaler](t):
		return encodeMarshaler
	case has[encoding.TextMarshaler](t):
		return encodeTextMarshaler
	case kind == reflect.Bool:
		return encodeBool
	case isSigned(t):
		return encodeInt
	case isUnsigned(t):
		return encodeUint
	case isFloat(t):
		return encodeFloat
	case kind == reflect.String:
		return encodeString
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !marshals(t.Elem()):
		return encodeBytes
	case kind == reflect.Slice, kind == reflect.Array:
		return encodeList
	case kind == reflect.Map:
		return encodeMap
	case kind == reflect.Struct:
		return encodeStruct
	}
	return encodeUnsupported
}

func decoderFor(t reflect.Type) decodeFunc {
	kind := t.Kind()
	switch {
	case isRaw(t):
		return decodeRaw
	case kind == reflect.Interface:
		return decodeInterface
	case jsName(t) != "", kind == reflect.Pointer && holdsValues(t.Elem()):
		return decodeJS
	case kind == reflect.Pointer:
		return decodePointer
	case t == timeType:
		return decodeTime
	case t == bigIntType:
		return decodeBigInt
	case t == numberType:
		return decodeNumber
	case has[json.Unmarshaler](t):
		return decodeUnmarshaler
	case has[encoding.TextUnmarshaler](t):
		return decodeTextUnmarshaler
	case kind == reflect.Bool:
		return decodeBool
	case isSigned(t), isUnsigned(t):
		return decodeInteger
	case isFloat(t):
		return decodeFloat
	case kind == reflect.String:
		return decodeString
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return decodeBytes
	case kind == reflect.Slice, kind == reflect.Array:
		return decodeList
	case kind == reflect.Map:
		return decodeMap
	case kind == reflect.Struct:
		return decodeStruct
	}
	return decodeUnsupported
}

// holdsValues reports whether t is a type of package js that decodes as a pointer.
func holdsValues(t reflect.Type) bool {
	return t == reflect.TypeFor[js.Map]() || t == reflect.TypeFor[js.Set]() || t == reflect.TypeFor[js.Error]()
}
