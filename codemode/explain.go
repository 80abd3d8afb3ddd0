package codemode

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/paddock-sandbox/paddock/internal/schemats"
	"github.com/paddock-sandbox/paddock/internal/spell"
)

const (
	maxFindings = 5
	maxListed   = 20 // keys or values in one finding
)

// A finding is one thing that is wrong with an argument.
type finding = *jsonschema.ValidationError

// An explainer puts the validator's errors into words for the program's author.
type explainer struct {
	schema, argument any
	omitted          bool
}

func (x explainer) explain(failure finding) string {
	found := findings(failure)
	slices.SortStableFunc(found, func(a, b finding) int {
		return cmp.Or(slices.CompareFunc(a.InstanceLocation, b.InstanceLocation, byLengthThenText), cmp.Compare(a.SchemaURL, b.SchemaURL))
	})
	var texts []string
	for _, f := range found[:min(len(found), maxFindings)] {
		path, at := locate(x.argument, f.InstanceLocation)
		if text := "argument" + clip(path, 200) + ": " + clip(x.reason(f, at), 600); !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	if len(found) > maxFindings {
		texts = append(texts, fmt.Sprintf("and %d more", len(found)-maxFindings))
	}
	return strings.Join(texts, "; ")
}

// byLengthThenText puts indexes in their numerical order.
func byLengthThenText(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

// findings returns the leaves of a tree of errors. Of a union it keeps only the
// alternative that was most likely meant.
func findings(e finding) (found []finding) {
	switch e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			found = append(found, findings(cause)...)
		}
	case *kind.AnyOf, *kind.OneOf:
		found = likeliest(e)
	}
	if len(found) == 0 {
		return []finding{e}
	}
	return found
}

func likeliest(union finding) (best []finding) {
	var firsts []finding // of each alternative, the finding that rules it out most plainly
	least := -1
	for _, cause := range union.Causes {
		found := findings(cause)
		distance := func(f finding) int {
			_, wrongType := f.ErrorKind.(*kind.Type)
			switch below := len(f.InstanceLocation) - len(union.InstanceLocation); {
			case below == 0 && wrongType:
				return 1 << 20
			case below <= 1 && allowed(f) != nil: // likely the key that tells alternatives apart
				return 1 << 10
			}
			return 1
		}
		total := 0
		for _, f := range found {
			total += distance(f)
		}
		if least < 0 || total < least {
			best, least = found, total
		}
		firsts = append(firsts, slices.MaxFunc(found, func(a, b finding) int { return distance(a) - distance(b) }))
	}
	if least < 1<<10 {
		return best
	}

	// No alternative fits, so say what all of them would take at that place.
	merged := *slices.MaxFunc(firsts, func(a, b finding) int { return len(a.InstanceLocation) - len(b.InstanceLocation) })
	types, values := &kind.Type{}, &kind.Enum{}
	for _, f := range firsts {
		if !slices.Equal(f.InstanceLocation, merged.InstanceLocation) {
			continue
		}
		if t, ok := f.ErrorKind.(*kind.Type); ok {
			types.Want = append(types.Want, t.Want...)
		}
		values.Want = append(values.Want, allowed(f)...)
	}
	switch {
	case values.Want != nil:
		merged.ErrorKind = values
	case types.Want != nil:
		merged.ErrorKind = types
	default:
		return best
	}
	return []finding{&merged}
}

// allowed returns the values of the enum or const that f is about, if any.
func allowed(f finding) []any {
	switch k := f.ErrorKind.(type) {
	case *kind.Const:
		return []any{k.Want}
	case *kind.Enum:
		return k.Want
	}
	return nil
}

// locate follows steps from root, and returns them as a JavaScript path too.
func locate(root any, steps []string) (path string, at any) {
	at = root
	for _, step := range steps {
		if list, ok := at.([]any); ok {
			path, at = path+"["+step+"]", nil
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
				at = list[i]
			}
			continue
		}
		fields, _ := at.(object)
		if at = fields[step]; schemats.Identifier(step) == step {
			path += "." + step
		} else {
			path += "[" + quote(step) + "]"
		}
	}
	return path, at
}

// reason says what is wrong with at, the part of the argument that f is about.
func (x explainer) reason(f finding, at any) string {
	got := ", got " + show(at)
	if x.omitted {
		got = ", got nothing"
	}
	switch k := f.ErrorKind.(type) {
	case *kind.Type:
		return "expected " + strings.Join(slices.Compact(slices.Sorted(slices.Values(k.Want))), " or ") + got
	case *kind.Const, *kind.Enum:
		var shown, names []string
		for _, v := range allowed(f) {
			shown = append(shown, show(v))
			if name, ok := v.(string); ok {
				names = append(names, name)
			}
		}
		if len(shown) == 1 {
			return "expected " + shown[0] + got
		}
		given, _ := at.(string)
		return "expected one of " + list(shown) + got + hint(" (did you mean %s?)", given, names)
	case *kind.Required:
		strangers := without(at, x.properties(f))
		var texts []string
		for _, key := range k.Missing {
			texts = append(texts, quote(key)+hint(" (you wrote %s)", key, strangers[:min(len(strangers), 1000)]))
		}
		return "missing key " + list(texts)
	case *kind.AdditionalProperties:
		unused := without(x.properties(f), at)
		var texts []string
		slices.Sort(k.Properties)
		for _, key := range k.Properties[:min(len(k.Properties), maxListed+1)] {
			texts = append(texts, quote(key)+hint(" (did you mean %s?)", key, unused))
		}
		if known := without(x.properties(f), nil); len(known) > 0 {
			return "unknown key " + list(texts) + ", where the keys are " + list(known)
		}
		return "unknown key " + list(texts)
	case *kind.Minimum:
		return "expected at least " + decimal(k.Want) + got
	case *kind.Maximum:
		return "expected at most " + decimal(k.Want) + got
	case *kind.ExclusiveMinimum:
		return "expected more than " + decimal(k.Want) + got
	case *kind.ExclusiveMaximum:
		return "expected less than " + decimal(k.Want) + got
	case *kind.Pattern:
		return "expected a match of /" + clip(k.Want, 200) + "/" + got
	case *kind.FalseSchema, *kind.Not:
		return show(at) + " is not allowed here"
	}
	return f.ErrorKind.LocalizedString(message.NewPrinter(language.English))
}

// properties returns those that the schema behind f declares.
func (x explainer) properties(f finding) any {
	_, pointer, _ := strings.Cut(f.SchemaURL, "#")
	steps := strings.Split(pointer+"/properties", "/")[1:]
	for i, step := range steps {
		step, _ = url.PathUnescape(step) // the validator escaped it
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	_, properties := locate(x.schema, steps)
	return properties
}

// without returns, in order, the keys of the object a that b lacks.
func without(a, b any) []string {
	these, _ := a.(object)
	those, _ := b.(object)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(these)), func(key string) bool {
		_, shared := those[key]
		return shared
	})
}

func hint(format, name string, candidates []string) string {
	if name == "" || len(name) > maxName {
		return ""
	}
	if nearest := spell.Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf(format, quote(nearest))
	}
	return ""
}

func list(texts []string) string {
	if len(texts) > maxListed {
		return strings.Join(texts[:maxListed], ", ") + ", …"
	}
	return strings.Join(texts, ", ")
}

func quote(s string) string { return schemats.Quote(clip(s, 60)) }

func show(v any) string {
	switch v := v.(type) {
	case string:
		return quote(v)
	case json.Number:
		return clip(string(v), 60)
	case bool:
		return strconv.FormatBool(v)
	case []any:
		return "an array"
	case object:
		return "an object"
	}
	return "null"
}

// decimal keeps a large integer exact, which the validator's own messages round.
func decimal(r *big.Rat) string {
	if r.IsInt() {
		return clip(r.Num().String(), 60)
	}
	f, _ := r.Float64()
	return strconv.FormatFloat(f, 'g', -1, 64)
}
