package value

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/paddock-sandbox/paddock/internal/wire"
)

// A structure is the properties of a struct type, by encoding/json's rules.
type structure struct {
	fields []*field // in declaration order
	byName map[string]*field
	shape  []byte // the encoded count and keys; nil if fields may be left out
}

type field struct {
	name   string
	index  []int
	typ    reflect.Type
	plan   *plan
	encode encodeFunc
	tagged bool

	omitEmpty, omitZero bool
	quoted              bool // has the ",string" option, and a type it applies to
	indirect            bool // lies behind an embedded pointer
}

func (made planner) structure(t reflect.Type) structure {
	s := structure{byName: map[string]*field{}}
	all := declaredFields(t, nil, false, []reflect.Type{t})
	fixed := true
	for _, f := range all {
		if slices.ContainsFunc(all, f.hiddenBy) {
			continue
		}
		f.plan = made.plan(f.typ)
		if f.encode = f.plan.encode; f.quoted {
			f.encode = encodeQuoted
		}
		s.fields = append(s.fields, f)
		s.byName[f.name] = f
		fixed = fixed && !f.omitEmpty && !f.omitZero && !f.indirect
	}
	if fixed {
		var w wire.Writer
		w.Count(len(s.fields))
		for _, f := range s.fields {
			w.Text(f.name)
		}
		s.shape = w.Buf
	}
	return s
}

// hiddenBy reports whether other takes or contests f's name. The shallower
// field wins, then the tagged one; a tie hides both.
func (f *field) hiddenBy(other *field) bool {
	if other == f || other.name != f.name {
		return false
	}
	if len(other.index) != len(f.index) {
		return len(other.index) < len(f.index)
	}
	return other.tagged || !f.tagged
}

// declaredFields lists the fields of t and of the structs it embeds, other
// than those in outer, which embed t.
func declaredFields(t reflect.Type, prefix []int, indirect bool, outer []reflect.Type) []*field {
	var fields []*field
	for i := range t.NumField() {
		sf := t.Field(i)
		base, pointer := sf.Type, false
		if base.Kind() == reflect.Pointer && base.Name() == "" {
			base, pointer = base.Elem(), true
		}
		embedsStruct := sf.Anonymous && base.Kind() == reflect.Struct
		tag := sf.Tag.Get("json")
		if tag == "-" || !sf.IsExported() && !embedsStruct {
			continue
		}
		parts := strings.Split(tag, ",")
		name, options := parts[0], parts[1:]
		tagged := name != "" && !strings.ContainsFunc(name, reservedInTag)
		path := append(slices.Clip(prefix), i)
		if embedsStruct && !tagged {
			if !slices.Contains(outer, base) {
				fields = append(fields, declaredFields(base, path, indirect || pointer, append(outer, base))...)
			}
			continue
		}
		if !tagged {
			name = sf.Name
		}
		fields = append(fields, &field{
			name: name, index: path, typ: sf.Type, tagged: tagged, indirect: indirect,
			omitEmpty: slices.Contains(options, "omitempty"),
			omitZero:  slices.Contains(options, "omitzero"),
			quoted:    slices.Contains(options, "string") && isScalar(base) && !marshals(base) && !sf.Type.Implements(errorType),
		})
	}
	return fields
}

func reservedInTag(r rune) bool {
	if ' ' <= r && r <= '~' {
		return strings.ContainsRune("\"'`\\", r)
	}
	return !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func isScalar(t reflect.Type) bool {
	return t.Kind() == reflect.Bool || t.Kind() == reflect.String || isSigned(t) || isUnsigned(t) || isFloat(t)
}

// folded returns the first field whose name matches apart from case, or nil.
func (s *structure) folded(name []byte) *field {
	for _, f := range s.fields {
		if bytes.EqualFold(name, []byte(f.name)) {
			return f
		}
	}
	return nil
}

// get returns f's value in the struct v, unless it is to be left out.
func (f *field) get(v reflect.Value) (reflect.Value, bool) {
	v, err := v.FieldByIndexErr(f.index)
	return v, err == nil && (!f.omitEmpty || !isEmpty(v)) && (!f.omitZero || !isZero(f.plan, v))
}

// target returns f's place in the struct v, making embedded pointers on the way.
func (f *field) target(d *decoder, v reflect.Value) (reflect.Value, *Error) {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				if !v.CanSet() {
					return v, d.unsupported(v.Type())
				}
				if err := d.spendEach(1, v.Type().Elem().Size()); err != nil {
					return v, err
				}
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	// An unexported embedded struct with a tag can be filled only field by field.
	if !v.CanSet() && (v.Kind() != reflect.Struct || f.plan.raw || reflect.PointerTo(v.Type()).NumMethod() > 0) {
		return v, d.unsupported(v.Type())
	}
	return v, nil
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String, reflect.Slice, reflect.Array, reflect.Map:
		return v.Len() == 0
	case reflect.Struct:
		return false
	}
	return v.IsZero()
}

type zeroer interface{ IsZero() bool }

// isZero prefers the type's own IsZero method, but never calls it on nil.
func isZero(p *plan, v reflect.Value) bool {
	switch t := v.Type(); {
	case !v.CanInterface():
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Interface:
		if !v.IsNil() && t.Implements(reflect.TypeFor[zeroer]()) {
			holdsNil := t.Kind() == reflect.Interface && v.Elem().Kind() == reflect.Pointer && v.Elem().IsNil()
			return holdsNil || v.Interface().(zeroer).IsZero()
		}
	case p.ownZero:
		return addressOf(v).(zeroer).IsZero()
	}
	return v.IsZero()
}

// addressOf returns a pointer to v, or to a copy if v has no address.
func addressOf(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.Interface()
}
