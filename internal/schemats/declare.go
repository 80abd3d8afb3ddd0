// Package schemats writes TypeScript declarations from JSON Schemas.
//
// Whatever a schema holds, the text is valid under tsc's strict mode and bounded
// in size. What cannot be expressed, resolved or afforded is typed any.
package schemats

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

// maxFunctionBytes bounds the signature and the named types of one function.
const maxFunctionBytes = 16 << 10

// Function is an asynchronous function of one argument.
type Function struct {
	// Name has dots between its groups. It differs from every other's.
	Name, Description string
	// Input and Output are schemas. One that fails [Check] allows anything.
	Input, Output []byte
}

// A detail says how much of a schema to spell out.
type detail struct {
	depth    int // of objects and arrays
	comments bool
}

// details are tried in turn until a function fits.
var details = []detail{{16, true}, {8, true}, {5, true}, {3, true}, {3, false}, {2, true}, {2, false}, {1, true}, {1, false}}

// A member is a function, a group, or both.
type member struct {
	comment, signature string
	members            map[string]*member
}

// Declare returns the text of a .d.ts file in which the functions are globals. It
// leaves out those whose first name cannot be a variable's.
func Declare(functions []Function) string {
	var out strings.Builder
	root, taken := &member{}, map[string]bool{}
	for _, f := range functions {
		path := strings.Split(f.Name, ".")
		if !IsVariable(path[0]) {
			continue
		}
		m := root
		for _, name := range path {
			m = m.child(name)
		}
		var aliases string
		m.signature, aliases = signature(f, typePrefix(path[len(path)-1]), taken)
		m.comment = comment(f.Description, maxFunctionComment)
		out.WriteString(aliases)
	}
	for _, name := range slices.Sorted(maps.Keys(root.members)) {
		if m := root.members[name]; m.members == nil {
			out.WriteString(m.comment + "declare function " + name + m.signature + ";\n")
		} else {
			out.WriteString("declare const " + name + ": " + m.group() + ";\n")
		}
	}
	return out.String()
}

func (m *member) child(name string) *member {
	if m.members == nil {
		m.members = map[string]*member{}
	}
	if m.members[name] == nil {
		m.members[name] = &member{}
	}
	return m.members[name]
}

func (m *member) group() string {
	var members []string
	if m.signature != "" {
		members = append(members, m.comment+m.signature)
	}
	for _, name := range slices.Sorted(maps.Keys(m.members)) {
		if child := m.members[name]; child.members == nil {
			members = append(members, child.comment+key(name)+child.signature)
		} else {
			members = append(members, key(name)+": "+child.group())
		}
	}
	return lines(members)
}

// typePrefix turns list_orders into ListOrders. With the underscore that follows
// it, no name is one of TypeScript's own.
func typePrefix(function string) string {
	var prefix []rune
	for word := range strings.SplitSeq(Identifier(function), "_") {
		if letters := []rune(word); len(letters) > 0 {
			prefix = append(append(prefix, unicode.ToUpper(letters[0])), letters[1:]...)
		}
	}
	return Identifier(string(prefix))
}

// signature returns f's parameter and result, and the declarations of the types
// that they name, which it adds to taken.
func signature(f Function, prefix string, taken map[string]bool) (text, aliases string) {
	input, output := newDocument(f.Input), newDocument(f.Output)
	for _, detail := range details {
		w := &writer{detail: detail, prefix: prefix, taken: taken, named: map[*object]expr{}}
		argument, result := w.whole(input), w.whole(output)
		text = "(args: "
		if argument.empty {
			text = "(args?: "
		}
		text += argument.text + "): Promise<" + result.text + ">"
		if w.spent <= maxFunctionBytes && len(text)+w.aliases.Len() <= maxFunctionBytes {
			for _, name := range w.names {
				taken[name] = true
			}
			return text, w.aliases.String()
		}
	}
	return "(args?: any): Promise<any>", ""
}

func (w *writer) whole(doc *document) expr {
	w.doc = doc
	if doc.refersToRoot {
		return w.reference("#")
	}
	return w.typeOf(doc.root)
}
