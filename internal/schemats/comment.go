package schemats

import (
	"encoding/json"
	"strings"
	"unicode"
)

// The most bytes in the comment of a function, and of anything else.
const (
	maxFunctionComment = 2000
	maxComment         = 500
)

// defuse keeps text from ending its comment, or from directing the compiler.
var defuse = strings.NewReplacer("*/", `*\/`, "@ts-", "@ ts-")

// comment returns text as a doc comment and a line break, or "" if it is blank.
func comment(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	text = strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029':
			return '\n'
		case unicode.IsControl(r):
			return ' '
		}
		return r
	}, text)
	var kept []string
	for line := range strings.Lines(defuse.Replace(text)) {
		if line = strings.TrimSpace(line); line != "" {
			kept = append(kept, line)
		}
	}
	if len(kept) == 0 {
		return ""
	}
	return "/** " + strings.Join(kept, "\n * ") + " */\n"
}

// noted are the keywords that a type cannot express, but a caller should know.
var noted = []string{
	"format", "pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf",
	"minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "default", "deprecated",
}

// describe returns the description of a schema, followed by its constraints.
func describe(schema any) string {
	s, ok := schema.(*object)
	if !ok {
		return ""
	}
	var notes []string
	for _, keyword := range noted {
		v := s.values[keyword]
		if v == nil || v == false && keyword != "default" || isSafeBound(v) {
			continue
		}
		if text := literal(v); len(text) <= 100 {
			notes = append(notes, keyword+": "+text)
		}
	}
	text := strings.TrimSpace(get[string](s, "description"))
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, ", ") + ")"
	}
	return text
}

// isSafeBound recognises the range that some generators give to every integer.
func isSafeBound(v any) bool {
	n, _ := v.(json.Number)
	return strings.TrimPrefix(string(n), "-") == "9007199254740991"
}
