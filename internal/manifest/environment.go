package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/document"
)

type variable struct {
	value, description  string
	ephemeral, withheld bool
}

// environment reads variables by name, with or without the SDK's {"value": ...} around them.
func (p *parser) environment(n *document.Node) {
	members := p.members(n)
	if len(members) == 1 && members[0].Key == "value" && members[0].Kind == document.Object {
		members = p.members(members[0])
	}
	for _, member := range members {
		if name := member.Key; name == "" || strings.ContainsAny(name, "= ") || !printable(name) {
			p.keep(member.KeyErrorf("this is not the name of a variable"))
		}
		var v variable
		value := member
		// The SDK's forms are {type, value} and {value: {type, value}, ephemeral, description}.
		for known := []string{"type", "value", "description", "ephemeral", "withheld"}; value != nil && value.Kind == document.Object; known = known[:2] {
			o := p.object(value, known...)
			if o["type"] != nil && p.text(o["type"]) != "str" {
				p.fail(o["type"], `not supported: the only type is "str"; write ${env:NAME} for a value from the host`)
			}
			if value == member {
				v = variable{description: p.text(o["description"]), ephemeral: p.flag(o["ephemeral"]), withheld: p.flag(o["withheld"])}
			}
			if o["value"] == nil && !v.withheld {
				p.fail(value, `a variable needs a "value"`)
			}
			value = o["value"]
		}
		v.value = p.text(value)
		for _, m := range referencePattern().FindAllStringSubmatch(v.value, -1) {
			if m[1] == "" && m[2] == "secret" {
				p.fail(value, "a secret never enters a sandbox: have the network policy add it to requests, or write ${env:NAME} for a value that the sandbox may see")
			} else if m[1] == "" && m[3] == "" {
				p.fail(value, "a reference reads ${env:NAME}")
			}
		}
		p.variables[member.Key] = v
	}
}

// Environment returns the sandbox's variables, with ${env:NAME} resolved. It lacks
// those that [Manifest.Withheld] lists.
func (m *Manifest) Environment(access Access) (map[string]string, error) {
	env := make(map[string]string, len(m.variables))
	for _, name := range slices.Sorted(maps.Keys(m.variables)) {
		if m.variables[name].withheld {
			continue
		}
		var failure error
		env[name] = referencePattern().ReplaceAllStringFunc(m.variables[name].value, func(text string) string {
			_, source, ok := reference(text)
			if !ok {
				return text[1:] // an escape
			}
			value, err := access.variable(source)
			failure = cmp.Or(failure, err)
			return value
		})
		if failure != nil {
			return nil, fmt.Errorf("variable %s: %w", name, failure)
		}
	}
	return env, nil
}

// Literal escapes the references in a variable's value.
func Literal(value string) string {
	return strings.NewReplacer("${env:", "$${env:", "${secret:", "$${secret:").Replace(value)
}
