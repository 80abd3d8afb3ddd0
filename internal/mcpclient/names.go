package mcpclient

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/schemats"
)

// maxFunctionName is the longest name that package script accepts.
const maxFunctionName = 256

func globalName(server string) string {
	name := schemats.Identifier(server)
	if protocol.Reserved(name) || !schemats.IsVariable(name) {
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
		claims[schemats.Identifier(spec.Name)]++
		if group, _, nested := strings.Cut(spec.Name, "."); nested {
			claims[group]++
		}
	}

	list := &listing{failures: map[string]error{}}
	for i, spec := range specs {
		tool := Tool{Server: s.name, Name: spec.Name, Function: s.global + "." + spec.Name, Spec: spec, server: s}
		tool.Idempotent = spec.Annotations != nil && (spec.Annotations.ReadOnlyHint || spec.Annotations.IdempotentHint)
		short := schemats.Identifier(spec.Name)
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
