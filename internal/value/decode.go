package value

import (
	"math"
	"reflect"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/wire"
	"github.com/paddock-sandbox/paddock/script/js"
)

// decodeBudget bounds the memory and work of one decode: 32 MiB plus 64 times
// the input's size. Allocations are charged before they are made. The factor
// leaves room for the costliest plain data, tiny objects decoded as Go maps.
var decodeBudget = budget{base: 32 << 20, perByte: 64}

// argumentBudget has a small base, since a run's calls are decoded many at once.
var argumentBudget = budget{base: 1 << 20, perByte: 64}

// Decode stores r in the value that dst points to. Nothing stored aliases r,
// other than a Raw.
//
// An empty interface, []any or map[string]any receives the types that package
// js lists, with undefined, holes, identity and cycles kept. Other targets
// follow encoding/json, but never round or truncate. Pointers keep identity
// and cycles; elsewhere a repeated reference is copied, and a cycle is an
// error. Struct fields that r does not mention keep their values, while slices
// and maps are replaced.
//
// Errors are of type [*Error]. One for passing the budget matches
// [wire.ErrTooLarge]. After an error dst may be partly filled.
func Decode(r Raw, dst any) error {
	v := reflect.ValueOf(dst)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return failf("the destination must be a non-nil pointer, not %T", dst)
	}
	p := planFor(v.Type().Elem())
	if p.raw {
		v.Elem().Set(reflect.ValueOf(r).Convert(p.typ))
		return nil
	}
	d := decoder{walker: newWalker(r, decodeBudget)}
	if _, shared := d.peek(); shared {
		put(&d.pointers, site{0, v.Type()}, v)
	}
	return d.direct(p, v.Elem()).finish("")
}

// DecodeArgs stores the elements of the Array args in the settable values dst.
// If variadic, the last of dst is a slice that takes the remaining arguments.
//
// It is stricter than [Decode], so that a mistake never becomes a silent zero:
// null or undefined where the type has no nil, an unknown key and a surplus
// argument are errors. They are fit for the guest to read: they name no Go
// type, and quote an unmarshaler's error only if that is a *js.Error.
func DecodeArgs(args Raw, dst []reflect.Value, variadic bool) error {
	d := decoder{walker: newWalker(args, argumentBudget), strict: true, forGuest: true}
	if tag, _ := d.Tag(); tag != wire.Array {
		return d.mismatch(0, "an array of arguments")
	}
	d.depth = 1
	n, fixed := d.Count(), len(dst)
	var rest reflect.Value
	if variadic {
		fixed--
		rest = dst[fixed]
		if rest.SetZero(); n > fixed {
			if err := d.makeSlice(rest, n-fixed); err != nil {
				return err
			}
		}
	}
	holes := 0
	for i := 0; i < max(n, fixed); i++ {
		if i < n && holes == 0 {
			holes = d.holes()
		}
		absent := i >= n || holes > 0
		var err *Error
		switch {
		case i < fixed:
			err = d.argument(dst[i], absent)
		case variadic:
			err = d.argument(rest.Index(i-fixed), absent)
		case absent:
			i, holes = i+holes-1, 0
		case d.Byte() != byte(wire.Undefined):
			err = failf("too many arguments: the function takes %d", fixed)
		}
		if err != nil {
			return err.finish("argument " + strconv.Itoa(i+1))
		}
		holes = max(holes-1, 0)
	}
	return nil
}

func (d *decoder) argument(v reflect.Value, absent bool) *Error {
	p := planFor(v.Type())
	if !absent {
		return d.value(p, v)
	}
	if !p.nullable() {
		return failf("expected %s, got nothing", expectation(p))
	}
	v.SetZero()
	return d.spend(visitCost)
}

type decoder struct {
	walker
	strict   bool // apply the rules of DecodeArgs
	forGuest bool // keep the host's internals out of errors

	// These know only of Shared values.
	generic  map[int]any            // what was made for an empty interface
	pointers map[site]reflect.Value // what was made for a pointer type
	copying  map[site]bool          // what is being stored in any other type
}

// A site is the value at an offset, seen as a Go type.
type site struct {
	offset int
	typ    reflect.Type
}

// value stores the next value in v.
func (d *decoder) value(p *plan, v reflect.Value) *Error {
	return d.visit(func() *Error {
		if _, shared := d.peek(); shared && !keepsIdentity(p.typ) {
			here := site{d.Pos, p.typ}
			if d.copying[here] {
				return failf("the value contains itself, which is not supported here")
			}
			put(&d.copying, here, true)
			defer delete(d.copying, here)
		}
		return d.direct(p, v)
	})
}

func keepsIdentity(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface
}

// direct stores in v the value at the position, which is not a Ref.
func (d *decoder) direct(p *plan, v reflect.Value) *Error {
	if err := d.spend(visitCost); err != nil {
		return err
	}
	tag, _ := d.peek()
	if tag > wire.Null || p.raw || isAny(p.typ) {
		return p.decode(d, p, v, tag)
	}
	switch {
	case d.strict && !p.nullable() && p.typ != reflect.TypeFor[js.Undefined]():
		return d.mismatch(d.Pos, expectation(p))
	case tag == wire.Null && p.readsJSON:
		return p.decode(d, p, v, tag)
	case p.nullable():
		v.SetZero()
	}
	return nil
}

func (d *decoder) mismatch(at int, want string) *Error {
	return failf("expected %s, got %s", want, describe(d.Buf, at))
}

// expectation names the JavaScript values that suit a plan.
func expectation(p *plan) string {
	t := p.typ
	switch kind := t.Kind(); {
	case kind == reflect.Pointer && p.elem.typ.Kind() != reflect.Pointer:
		return expectation(p.elem)
	case jsName(t) != "":
		return jsName(t)
	case t == errorType:
		return "an Error"
	case t == timeType:
		return "a Date or an RFC 3339 string"
	case t == bigIntType:
		return "an integer"
	case t == numberType:
		return "a number"
	case p.readsJSON:
	case p.readsText, kind == reflect.String:
		return "a string"
	case kind == reflect.Bool:
		return "a boolean"
	case isSigned(t), isUnsigned(t):
		return "an integer"
	case isFloat(t):
		return "a number"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "a Uint8Array, an array of bytes or a base64 string"
	case kind == reflect.Slice, kind == reflect.Array:
		return "an array"
	case kind == reflect.Map, kind == reflect.Struct:
		return "an object"
	}
	return "a value"
}

func (d *decoder) unsupported(t reflect.Type) *Error {
	if d.forGuest {
		return failf("the host cannot accept this value here")
	}
	return failf("cannot store this value in the Go type %s", t)
}

func decodeUnsupported(d *decoder, p *plan, _ reflect.Value, _ wire.Tag) *Error {
	return d.unsupported(p.typ)
}

func decodeRaw(d *decoder, p *plan, v reflect.Value, _ wire.Tag) *Error {
	// One copy is no larger than the input, so it can be charged afterwards.
	b := builder{limit: math.MaxInt}
	if err := copyValue(&b, &d.walker); err != nil {
		return err
	}
	v.Set(reflect.ValueOf(Raw{b.Buf}).Convert(p.typ))
	return d.spend(int64(max(cap(b.Buf), b.Size())))
}

func decodePointer(d *decoder, p *plan, v reflect.Value, _ wire.Tag) *Error {
	here := site{d.Pos, p.typ}
	_, shared := d.peek()
	if shared {
		if known, ok := d.pointers[here]; ok {
			v.Set(known)
			return nil
		}
	}
	if shared || v.IsNil() {
		if err := d.spendEach(1, p.elem.typ.Size()); err != nil {
			return err
		}
		v.Set(reflect.New(p.elem.typ))
	}
	if shared {
		d.left -= memoCost
		put(&d.pointers, here, v.Elem().Addr())
	}
	return d.direct(p.elem, v.Elem())
}

// memoCost is charged for remembering a Shared value.
const memoCost = 64

func decodeInterface(d *decoder, p *plan, v reflect.Value, _ wire.Tag) *Error {
	at := d.Pos
	x, err := d.directAny()
	switch {
	case err != nil:
		return err
	case x == nil:
		v.SetZero()
	case reflect.TypeOf(x).AssignableTo(p.typ):
		v.Set(reflect.ValueOf(x))
	case p.typ == errorType:
		return d.mismatch(at, expectation(p))
	default:
		return d.unsupported(p.typ)
	}
	return nil
}

// decodeJS fills the types of package js, and pointers to those that hold values.
func decodeJS(d *decoder, p *plan, v reflect.Value, _ wire.Tag) *Error {
	at := d.Pos
	x, err := d.directAny()
	if err != nil {
		return err
	}
	if data, ok := x.([]byte); ok {
		x = js.Binary{Class: wire.Uint8Array.String(), Data: data}
	}
	got := reflect.ValueOf(x)
	if p.typ.Kind() != reflect.Pointer {
		got = reflect.Indirect(got)
	}
	if !got.Type().AssignableTo(p.typ) {
		return d.mismatch(at, expectation(p))
	}
	v.Set(got)
	return nil
}
