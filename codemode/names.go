package codemode

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/protocol"
	"github.com/paddock-sandbox/paddock/internal/schemats"
)

// The limits of package script.
const (
	maxNames = 10_000
	maxName  = 256
)

// checkName refuses what package script would, since that fails every run.
func checkName(name string) error {
	switch parts := strings.Split(name, "."); {
	case len(name) > maxName || !utf8.ValidString(name):
		return fmt.Errorf("a name must be valid UTF-8 of at most %d bytes", maxName)
	case slices.Contains(parts, ""):
		return errors.New("no part of a name may be empty")
	case protocol.Reserved(parts[0]) || parts[0] == "import":
		return fmt.Errorf("%s belongs to JavaScript", parts[0])
	}
	return nil
}

// assignNames returns the tools that can be offered. No name goes to two of them.
func assignNames(tools []Tool) (entries []*entry, problems []error) {
	taken, groups := map[string]bool{}, map[string]bool{}
	for _, tool := range tools {
		err := checkName(tool.Name)
		switch {
		case err != nil:
		case tool.Call == nil:
			err = errors.New("its Call is nil")
		case taken[tool.Name]:
			err = errors.New("an earlier tool has this name")
		case len(taken) == maxNames:
			err = fmt.Errorf("an API has at most %d tools", maxNames)
		}
		if err != nil {
			problems = append(problems, problem(tool.Name, "it is left out: %w", err))
			continue
		}
		taken[tool.Name] = true
		for i, c := range tool.Name {
			if c == '.' {
				groups[tool.Name[:i]] = true
			}
		}
		entries = append(entries, &entry{Tool: tool, names: []string{tool.Name}})
	}

	claims := map[string]int{}
	for _, e := range entries {
		for _, alias := range e.wantedAliases() {
			claims[alias]++
		}
	}
	for _, e := range entries {
		for _, alias := range e.wantedAliases() {
			err := checkName(alias)
			switch {
			case err != nil:
			case taken[alias] || groups[alias] || claims[alias] > 1:
				err = errors.New("it could mean another tool")
			case len(taken) == maxNames:
				err = fmt.Errorf("an API has at most %d names", maxNames)
			default:
				taken[alias] = true
				e.names = append(e.names, alias)
			}
			if err != nil && slices.Contains(e.Aliases, alias) {
				problems = append(problems, problem(e.Name, "its alias %q is left out: %w", clip(alias, maxName), err))
			}
		}
		plain := slices.IndexFunc(e.names, func(name string) bool { return name == schemats.Underscored(name) })
		e.shown = e.names[max(plain, 0)]
		if root, _, _ := strings.Cut(e.shown, "."); !schemats.IsVariable(root) {
			problems = append(problems, problem(e.Name, "it is not declared, as %q cannot name a variable and no alias is free", root))
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.shown, b.shown) })
	return entries, problems
}

func (e *entry) wantedAliases() []string {
	var wanted []string
	for _, alias := range slices.Concat(e.Aliases, []string{schemats.Underscored(e.Name)}) {
		if alias != e.Name && !slices.Contains(wanted, alias) {
			wanted = append(wanted, alias)
		}
	}
	return wanted
}
