package codemode

import (
	"maps"
	"regexp"
	"slices"
)

// object is a JSON object, as the validator reads it.
type object = map[string]any

// The keywords whose values are schemas, alone or in lists, and by name.
var (
	schemaKeywords = []string{
		"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains",
		"unevaluatedItems", "additionalProperties", "unevaluatedProperties", "propertyNames",
	}
	namedSchemaKeywords = []string{"properties", "patternProperties", "dependencies", "dependentSchemas", "$defs", "definitions"}
)

// eachSchema visits node and then the schemas in it, as visit has left them.
func eachSchema(node any, visit func(object)) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			eachSchema(element, visit)
		}
	case object:
		visit(node)
		for _, keyword := range schemaKeywords {
			eachSchema(node[keyword], visit)
		}
		var named []any
		for _, keyword := range namedSchemaKeywords {
			named = append(named, node[keyword])
		}
		if components, ok := node["components"].(object); ok { // OpenAPI's $defs
			named = append(named, components["schemas"])
		}
		for _, schemas := range named {
			schemas, _ := schemas.(object)
			for _, schema := range schemas {
				eachSchema(schema, visit)
			}
		}
	}
}

// adapt rewrites a schema for the validator. What cannot be checked is dropped in
// such a way that a valid argument stays valid.
func adapt(root any) {
	var dropping bool
	eachSchema(root, func(s object) { dropping = dropping || hasUnchecked(s) })
	loosened := func(node any) (found bool) {
		if dropping {
			eachSchema(node, func(s object) { found = found || hasUnchecked(s) || s["$ref"] != nil })
		}
		return found
	}
	eachSchema(root, func(s object) {
		// Under these keywords, a looser schema would refuse more.
		for _, keyword := range []string{"not", "if"} {
			if loosened(s[keyword]) {
				delete(s, keyword)
			}
		}
		if loosened(s["oneOf"]) {
			if s["anyOf"] == nil {
				s["anyOf"] = s["oneOf"]
			}
			delete(s, "oneOf")
		}
		if badPattern(s["pattern"]) {
			delete(s, "pattern")
		}
		if badPatternProperties(s) {
			delete(s, "patternProperties")
			delete(s, "unevaluatedProperties")
			s["additionalProperties"] = true
		}
		if s["nullable"] == true {
			admitNull(s)
		}
		s["format"] = meterFormat
	})
}

func hasUnchecked(s object) bool {
	return s["format"] != nil || badPattern(s["pattern"]) || badPatternProperties(s)
}

// badPattern reports whether v is a pattern that Go cannot compile, as for a lookahead.
func badPattern(v any) bool {
	pattern, ok := v.(string)
	if !ok {
		return false
	}
	_, err := regexp.Compile(pattern)
	return err != nil
}

func badPatternProperties(s object) bool {
	patterns, _ := s["patternProperties"].(object)
	return slices.ContainsFunc(slices.Collect(maps.Keys(patterns)), func(pattern string) bool { return badPattern(pattern) })
}

// admitNull gives effect to OpenAPI's nullable. It leaves properties and
// definitions where references expect them.
func admitNull(s object) {
	types, _ := s["type"].([]any)
	if name, ok := s["type"].(string); ok {
		types = []any{name}
	}
	if len(types) > 0 && !slices.Contains(types, "null") {
		s["type"] = append(types, "null")
	}
	moved := object{}
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf", "enum", "const"} {
		if v, ok := s[keyword]; ok {
			moved[keyword] = v
			delete(s, keyword)
		}
	}
	if len(moved) > 0 {
		s["anyOf"] = []any{moved, object{"type": "null"}}
	}
}
