package schemats

import (
	"encoding/json"
	"strconv"
	"strings"
)

// maxWidth keeps an intersection of unions, which tsc multiplies out, well below
// what it refuses.
const maxWidth = 1000

// An expr is a TypeScript type.
type expr struct {
	text     string
	compound bool // is a union or an intersection
	width    int  // how many alternatives it has beyond the first
	empty    bool // allows {}
}

var (
	anything = expr{text: "any", empty: true}
	nothing  = expr{text: "never"}
	anyKeys  = expr{text: "Record<string, any>", empty: true}
)

// operand returns the text in a form that binds tighter than any operator.
func (e expr) operand() string {
	if e.compound {
		return "(" + e.text + ")"
	}
	return e.text
}

func union(members ...expr) expr {
	var texts []string
	seen := map[string]bool{nothing.text: true}
	result, last := expr{compound: true, width: -1}, nothing
	for _, m := range members {
		if m == anything {
			return m
		}
		if !seen[m.text] {
			seen[m.text], last = true, m
			texts = append(texts, m.text)
			result.width += m.width + 1
			result.empty = result.empty || m.empty
		}
	}
	if len(texts) < 2 {
		return last
	}
	result.text = strings.Join(texts, " | ")
	return result
}

func intersection(members []expr) expr {
	var texts []string
	result, last := expr{compound: true, empty: true}, anything
	for _, m := range members {
		switch width := (result.width + 1) * (m.width + 1); {
		case m == nothing:
			return m
		case m == anything, m == last, len(texts) > 0 && width > maxWidth:
		case m == anyKeys: // says something only when alone
			if len(texts) == 0 {
				last = m
			}
		default:
			texts, last = append(texts, m.operand()), m
			result.width, result.empty = width-1, result.empty && m.empty
		}
	}
	if len(texts) < 2 {
		return last
	}
	result.text = strings.Join(texts, " & ")
	return result
}

// literal returns a JSON value as the type that has only that value.
func literal(v any) string {
	var parts []string
	switch v := v.(type) {
	case string:
		return Quote(v)
	case bool:
		return strconv.FormatBool(v)
	case json.Number:
		if f, _ := v.Float64(); (f >= 1<<53 || f <= -(1<<53)) && !strings.ContainsAny(string(v), ".eE") {
			return string(v) + "n"
		}
		return string(v)
	case []any:
		for _, element := range v {
			parts = append(parts, literal(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case *object:
		for _, name := range v.keys {
			parts = append(parts, key(name)+": "+literal(v.values[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "null"
}

// block returns an object type, on one line if that is short and has no comment.
func block(members []string) string {
	if line := strings.Join(members, "; "); len(line) <= 100 && !strings.Contains(line, "\n") {
		return "{ " + line + " }"
	}
	return lines(members)
}

func lines(members []string) string {
	return "{\n  " + strings.ReplaceAll(strings.Join(members, ";\n"), "\n", "\n  ") + ";\n}"
}
