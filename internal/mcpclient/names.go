package mcpclient

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/protocol"
)

// maxFunctionName is the longest name that package script accepts.
const maxFunctionName = 256

// keywords cannot name a global in the body of a strict async function.
var keywords = strings.Fields(`
	arguments await break case catch class const continue debugger default delete do else enum export extends false
	finally for function if implements import in instanceof interface let new null package private protected public
	return static super switch this throw true try typeof var void while with yield`)

// identifier returns name with an underscore for each character that an
// identifier cannot have, and before a leading digit.
func identifier(name string) string {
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

func globalName(server string) string {
	name := identifier(server)
	if protocol.Reserved(name) || slices.Contains(keywords, name) {
		return name + "_mcp"
	}
	return name
}

// nameTools gives each tool its names. A tool that can have none is a failure.
func (s *server) nameTools(specs []*mcp.Tool) *listing {
	specs = slices.SortedStableFunc(slices.Values(specs), func(a, b *mcp.Tool) int { return cmp.Compare(a.Name, b.Name) })
	// claims counts the tools that could be meant by a member of the global.
	claims := map[string]int{}
	for _, spec := range specs {
		claims[identifier(spec.Name)]++
		if group, _, nested := strings.Cut(spec.Name, "."); nested {
			claims[group]++
		}
	}

	list := &listing{failures: map[string]error{}}
	for i, spec := range specs {
		tool := Tool{Server: s.name, Name: spec.Name, Function: s.global + "." + spec.Name, Spec: spec, server: s}
		tool.Idempotent = spec.Annotations != nil && (spec.Annotations.ReadOnlyHint || spec.Annotations.IdempotentHint)
		short := identifier(spec.Name)
		alias := s.global + "." + short
		aliased := short != spec.Name && claims[short] == 1 && len(alias) <= maxFunctionName
		emptyPart := slices.Contains(strings.Split(spec.Name, "."), "")

		var err error
		switch {
		case i > 0 && specs[i-1].Name == spec.Name:
			err = errors.New("the server lists several tools of this name, and only the first is offered")
		case len(tool.Function) > maxFunctionName:
			err = fmt.Errorf("its name, with the server's, is longer than %d bytes", maxFunctionName)
		case emptyPart && !aliased:
			err = fmt.Errorf("its name has an empty part between dots, and %s is not free for it", alias)
		case emptyPart:
			tool.Function = alias
		case aliased:
			tool.Aliases = []string{alias}
		}
		if err != nil {
			list.failures[s.name+"/"+spec.Name] = err
			continue
		}
		list.tools = append(list.tools, tool)
	}
	return list
}
