package codemode

import (
	"cmp"
	"encoding"
	"encoding/json"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/schemats"
	"github.com/paddock-sandbox/paddock/script"
	"github.com/paddock-sandbox/paddock/script/js"
)

var valueType = reflect.TypeFor[script.Value]()

// A deriver makes the schema of a Go type by the rules of package value, which
// differ from encoding/json's and between the two directions.
type deriver struct {
	input bool
	open  map[reflect.Type]bool   // the named types under way
	names map[reflect.Type]string // of those that turned out to contain themselves
	defs  object
}

func schemaFor(t reflect.Type, input bool) json.RawMessage {
	d := deriver{input, map[reflect.Type]bool{}, map[reflect.Type]string{}, object{}}
	s := d.schema(t)
	if len(d.defs) > 0 {
		s["$defs"] = d.defs
	}
	data, _ := json.Marshal(s) // it holds only JSON's own types
	return data
}

func (d *deriver) schema(t reflect.Type) object {
	if d.open[t] && d.names[t] == "" {
		base, _, _ := strings.Cut(t.Name(), "[")
		name := base
		for i := 2; d.defs[name] != nil; i++ {
			name = base + strconv.Itoa(i)
		}
		d.names[t], d.defs[name] = name, true
	}
	if d.names[t] == "" {
		d.open[t] = t.Name() != ""
		s := d.special(t)
		if s == nil {
			s = d.byKind(t)
		}
		delete(d.open, t)
		if d.names[t] == "" {
			return s
		}
		d.defs[d.names[t]] = s
	}
	return object{"$ref": "#/$defs/" + d.names[t]}
}

// crossing returns s with the JavaScript types that stand for it.
func crossing(s object, types ...string) object {
	s[schemats.TypeKeyword] = types
	return s
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// special returns nil for a type that converts according to its kind.
func (d *deriver) special(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		if d.input {
			return crossing(object{"type": "string", "format": "date-time"}, "Date", "string")
		}
		return crossing(object{"type": "string"}, "Date")
	case reflect.TypeFor[big.Int]():
		if d.input {
			return crossing(object{"type": "integer"}, "bigint", "number")
		}
		return crossing(object{"type": "integer"}, "bigint")
	case reflect.TypeFor[time.Duration]():
		return crossing(object{"type": "integer", "description": "In nanoseconds."}, "number", "bigint")
	case reflect.TypeFor[json.Number]():
		return crossing(object{"type": "number"}, "number", "bigint")
	case reflect.TypeFor[js.Map]():
		return crossing(object{}, "Map<any, any>")
	case reflect.TypeFor[js.Set]():
		return crossing(object{}, "Set<any>")
	case reflect.TypeFor[js.RegExp]():
		return crossing(object{}, "RegExp")
	case reflect.TypeFor[js.Error]():
		return crossing(object{}, "Error")
	case reflect.TypeFor[js.Undefined]():
		return crossing(object{}, "undefined")
	case reflect.TypeFor[js.Binary](), reflect.TypeFor[js.InvalidDate]():
		return object{}
	}
	switch {
	case t.Kind() == reflect.Struct && t.ConvertibleTo(valueType), !d.input && t.Implements(reflect.TypeFor[error]()):
		return object{}
	case d.input && implements[json.Unmarshaler](t), !d.input && implements[json.Marshaler](t):
		return object{}
	case d.input && implements[encoding.TextUnmarshaler](t), !d.input && implements[encoding.TextMarshaler](t):
		return object{"type": "string"}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && (d.input || d.special(t.Elem()) == nil):
		return crossing(object{"type": "string", "contentEncoding": "base64"}, "Uint8Array")
	}
	return nil
}

func (d *deriver) byKind(t reflect.Type) object {
	switch t.Kind() {
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Float32, reflect.Float64:
		return object{"type": "number"}
	case reflect.Int64, reflect.Uint64:
		return crossing(object{"type": "integer"}, "number", "bigint")
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uintptr:
		return object{"type": "integer"}
	case reflect.Pointer:
		return orNull(d.schema(t.Elem()))
	case reflect.Slice:
		return object{"type": "array", "items": d.schema(t.Elem())}
	case reflect.Array:
		return object{"type": "array", "items": d.schema(t.Elem()), "minItems": t.Len(), "maxItems": t.Len()}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": d.schema(t.Elem())}
	case reflect.Struct:
		return d.structure(t)
	case reflect.Interface:
		return object{}
	}
	return object{"enum": []any{}} // no value of the type can cross
}

func orNull(s object) object {
	either := object{"anyOf": []any{s, object{"type": "null"}}}
	if description, ok := s["description"]; ok {
		either["description"] = description
	}
	return either
}

func (d *deriver) structure(t reflect.Type) object {
	// Properties are written one by one, to keep the order of the fields.
	var properties []string
	required := []string{}
	for _, f := range jsonFields(t) {
		s := d.schema(f.Type)
		base := f.Type
		if base.Kind() == reflect.Pointer {
			base = base.Elem()
		}
		scalar := base.Kind() <= reflect.Float64 || base.Kind() == reflect.String
		if slices.Contains(f.options, "string") && scalar && !implements[json.Marshaler](base) {
			if s = (object{"type": "string"}); base != f.Type {
				s = orNull(s)
			}
		}
		if description := f.Tag.Get("jsonschema"); description != "" {
			own, _ := s["description"].(string)
			s["description"] = strings.TrimSpace(description + " " + own)
		}
		data, _ := json.Marshal(s) // it holds only JSON's own types
		properties = append(properties, schemats.Quote(f.key)+":"+string(data))
		omitted := slices.Contains(f.options, "omitempty") || slices.Contains(f.options, "omitzero") || f.indirect
		if !omitted && (!d.input || base == f.Type) {
			required = append(required, f.key)
		}
	}
	return object{
		"type": "object", "properties": json.RawMessage("{" + strings.Join(properties, ",") + "}"),
		"required": required, "additionalProperties": false,
	}
}

type jsonField struct {
	reflect.StructField
	key      string
	options  []string
	rank     int  // lower for a shallower field, and then for a tagged one
	indirect bool // lies behind an embedded pointer
}

// jsonFields returns the fields of a struct by encoding/json's rules: of those with
// one key the lowest rank wins, and a tie hides all.
func jsonFields(t reflect.Type) []jsonField {
	all := declaredFields([]reflect.Type{t}, false)
	return slices.DeleteFunc(slices.Clone(all), func(f jsonField) bool {
		rivals := 0
		for _, other := range all {
			if other.key == f.key && other.rank <= f.rank {
				rivals++
			}
		}
		return rivals > 1
	})
}

// declaredFields lists those of the last of path, which the others embed.
func declaredFields(path []reflect.Type, indirect bool) (fields []jsonField) {
	for f := range path[len(path)-1].Fields() {
		base, tag := f.Type, f.Tag.Get("json")
		if base.Kind() == reflect.Pointer {
			base = base.Elem()
		}
		embedded, parts := f.Anonymous && base.Kind() == reflect.Struct, strings.Split(tag, ",")
		switch {
		case tag == "-" || !f.IsExported() && !embedded:
		case embedded && parts[0] == "":
			if !slices.Contains(path, base) {
				fields = append(fields, declaredFields(append(path, base), indirect || base != f.Type)...)
			}
		default:
			rank := 2 * len(path)
			if parts[0] == "" {
				rank++
			}
			fields = append(fields, jsonField{f, cmp.Or(parts[0], f.Name), parts[1:], rank, indirect})
		}
	}
	return fields
}
