package schemats

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// keywords cannot name a global in the body of a strict async function.
var keywords = strings.Fields(`
	arguments await break case catch class const continue debugger default delete do else enum eval export extends false
	finally for function if implements import in instanceof interface let new null package private protected public
	return static super switch this throw true try typeof var void while with yield`)

// Identifier returns name with an underscore for each character that an
// identifier cannot have, and before a leading digit.
func Identifier(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '$' || unicode.IsDigit(r) || unicode.IsLetter(r) && !unicode.Is(unicode.Pattern_Syntax, r) {
			return r
		}
		return '_'
	}, name)
	if first, _ := utf8.DecodeRuneInString(name); name == "" || unicode.IsDigit(first) {
		return "_" + name
	}
	return name
}

// IsVariable reports whether name can be written as a variable.
func IsVariable(name string) bool {
	return Identifier(name) == name && !slices.Contains(keywords, name)
}

// Quote returns s as a string literal.
func Quote(s string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return strings.ReplaceAll(strings.TrimSuffix(out.String(), "\n"), "\u0085", `\u0085`)
}

// key returns name as a member of a type. A bare new would declare a constructor.
func key(name string) string {
	if Identifier(name) == name && name != "new" {
		return name
	}
	return Quote(name)
}

// Underscored returns the form of a dotted name that needs no brackets.
func Underscored(name string) string {
	parts := strings.Split(name, ".")
	for i, part := range parts {
		parts[i] = Identifier(part)
	}
	if !IsVariable(parts[0]) {
		parts[0] += "_"
	}
	return strings.Join(parts, ".")
}
