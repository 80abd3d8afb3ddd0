package schemats

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// TypeKeyword is a schema keyword that names the type of a value which crosses as
// something other than its JSON form. Only the values in jsTypes count.
const TypeKeyword = "x-js-type"

var jsTypes = []string{"Date", "Uint8Array", "bigint", "number", "string", "Map<any, any>", "Set<any>", "RegExp", "Error", "undefined"}

const (
	maxEnum    = 200
	maxNesting = 64
)

// A writer makes the types of one function, at one level of detail.
type writer struct {
	detail
	doc     *document
	prefix  string          // of the names of types
	taken   map[string]bool // the names of other functions' types
	names   []string        // of its own
	named   map[*object]expr
	aliases strings.Builder // their declarations

	level, nesting int // objects and arrays, and all schemas, under way
	spent          int // about the bytes written; past maxFunctionBytes the text is useless
}

func (w *writer) typeOf(schema any) expr {
	w.spent++
	s, ok := schema.(*object)
	if schema == false {
		return nothing
	}
	if !ok || w.nesting == maxNesting || w.spent > maxFunctionBytes {
		return anything
	}
	w.nesting++
	defer func() { w.nesting-- }()

	parts := []expr{w.own(s)}
	if ref, ok := s.values["$ref"].(string); ok {
		parts = append(parts, w.reference(ref))
	}
	parts = append(parts, w.typesOf(get[[]any](s, "allOf"))...)
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if choices := get[[]any](s, keyword); len(choices) > 0 {
			parts = append(parts, union(w.typesOf(choices)...))
		}
	}
	result := intersection(parts)
	if get[bool](s, "nullable") {
		return union(result, expr{text: "null"})
	}
	return result
}

func (w *writer) typesOf(schemas []any) []expr {
	types := make([]expr, len(schemas))
	for i, schema := range schemas {
		types[i] = w.typeOf(schema)
	}
	return types
}

// own returns the type of s, leaving aside the schemas that it combines.
func (w *writer) own(s *object) expr {
	var choices []expr
	values, listed := s.values["enum"].([]any)
	if s.has("const") {
		values, listed = []any{s.values["const"]}, true
	}
	if listed && len(values) <= maxEnum {
		for _, v := range values {
			choices = append(choices, expr{text: w.spend(literal(v))})
		}
		return union(choices...)
	}
	for _, name := range get[[]any](s, TypeKeyword) {
		if name, _ := name.(string); slices.Contains(jsTypes, name) {
			choices = append(choices, expr{text: name})
		}
	}
	if len(choices) > 0 {
		return union(choices...)
	}
	for _, name := range typeNames(s) {
		choices = append(choices, w.basic(s, name))
	}
	return union(choices...)
}

// typeNames returns the types that s states or, by its keywords, implies.
func typeNames(s *object) []any {
	switch names := get[[]any](s, "type"); {
	case len(names) > 0:
		return names
	case s.has("type"):
		return []any{s.values["type"]}
	case slices.ContainsFunc([]string{"properties", "required", "additionalProperties", "patternProperties"}, s.has):
		return []any{"object"}
	case s.has("items") || s.has("prefixItems"):
		return []any{"array"}
	}
	return []any{nil}
}

func (w *writer) basic(s *object, name any) expr {
	switch name {
	case "string", "boolean", "null", "number":
		return expr{text: name.(string)}
	case "integer":
		if format := get[string](s, "format"); format == "int64" || format == "uint64" {
			return union(expr{text: "number"}, expr{text: "bigint"})
		}
		return expr{text: "number"}
	case "object", "array":
		if w.level == w.depth {
			return anything
		}
		w.level++
		defer func() { w.level-- }()
		if name == "array" {
			return w.array(s)
		}
		return w.object(s)
	}
	return anything
}

func (w *writer) array(s *object) expr {
	prefix, rest := get[[]any](s, "prefixItems"), s.values["items"]
	if older, ok := rest.([]any); ok {
		prefix, rest = older, s.values["additionalItems"]
	}
	least, _ := get[json.Number](s, "minItems").Float64()
	most, err := get[json.Number](s, "maxItems").Float64()
	if len(prefix) == 0 {
		return expr{text: w.typeOf(rest).operand() + "[]"}
	}
	var elements []string
	for i, element := range w.typesOf(prefix) {
		if float64(i) < least {
			elements = append(elements, element.text)
		} else {
			elements = append(elements, element.operand()+"?")
		}
	}
	if rest != false && (err != nil || most > float64(len(prefix))) {
		elements = append(elements, "..."+w.typeOf(rest).operand()+"[]")
	}
	return expr{text: "[" + strings.Join(elements, ", ") + "]"}
}

// object declares no further keys unless s mentions them, so that a misspelt key
// does not type-check.
func (w *writer) object(s *object) expr {
	properties := get[*object](s, "properties")
	if properties == nil {
		properties = &object{}
	}
	var members []string
	var types []expr
	required := map[string]bool{}
	for _, name := range get[[]any](s, "required") {
		if name, ok := name.(string); ok && !required[name] {
			required[name] = true
			if !properties.has(name) { // unknown, unlike any, yields to the other side of an intersection
				members, types = append(members, w.spend(key(name))+": unknown"), append(types, anything)
			}
		}
	}
	for _, name := range properties.keys {
		schema, colon := properties.values[name], ": "
		if !required[name] {
			colon, types = "?: ", append(types, expr{text: "undefined"})
		}
		t := w.typeOf(schema)
		members, types = append(members, w.comment(schema)+w.spend(key(name)+colon)+t.text), append(types, t)
	}

	var further []expr
	if patterns := get[*object](s, "patternProperties"); patterns != nil {
		for _, pattern := range patterns.keys {
			further = append(further, w.typeOf(patterns.values[pattern]))
		}
	}
	if s.has("additionalProperties") {
		further = append(further, w.typeOf(s.values["additionalProperties"]))
	}
	switch others := union(further...); {
	case len(members) == 0 && (len(further) == 0 || others == anything):
		return anyKeys
	case len(members) == 0 && others == nothing:
		return expr{text: "Record<string, never>", empty: true}
	case others != nothing:
		// An index signature must admit every property. Long types are not worth repeating.
		if slices.ContainsFunc(types, func(t expr) bool { return len(t.text) > 40 }) {
			types = []expr{anything}
		}
		members = append(members, "[key: string]: "+union(append([]expr{others}, types...)...).text)
	}
	least, _ := get[json.Number](s, "minProperties").Float64()
	return expr{text: block(members), empty: len(required) == 0 && least <= 0}
}

// reference returns the name of the target, and declares it the first time.
func (w *writer) reference(ref string) expr {
	resolved := w.doc.resolve(ref)
	target, ok := resolved.(*object)
	if !ok {
		return w.typeOf(resolved)
	}
	if known, ok := w.named[target]; ok {
		return known
	}
	if w.doc.circular(target) {
		w.named[target] = anything
		return anything
	}
	base := Identifier(ref[strings.LastIndexAny(ref, "/#")+1:])
	if target == w.doc.root {
		base = "Root"
	}
	base = w.prefix + "_" + strings.ToValidUTF8(base[:min(len(base), 60)], "")
	name := base
	for i := 2; w.taken[name] || slices.Contains(w.names, name); i++ {
		name = base + strconv.Itoa(i)
	}
	w.names = append(w.names, w.spend(name))
	w.named[target] = expr{text: name}
	t := w.typeOf(target)
	w.aliases.WriteString(w.comment(target) + "type " + name + " = " + t.text + ";\n")
	w.named[target] = expr{text: name, width: t.width, empty: t.empty}
	return w.named[target]
}

func (w *writer) comment(schema any) string {
	if !w.comments || w.spent > maxFunctionBytes {
		return ""
	}
	return w.spend(comment(describe(schema), maxComment))
}

func (w *writer) spend(text string) string {
	w.spent += len(text)
	return text
}
