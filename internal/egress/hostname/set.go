package hostname

import (
	"fmt"
	"slices"
)

// Set is the hosts that any of its patterns covers.
type Set []Pattern

// ParseSet reads a list of patterns.
func ParseSet(texts []string) (Set, error) {
	set := make(Set, len(texts))
	for i, text := range texts {
		var err error
		if set[i], err = Parse(text); err != nil {
			return nil, fmt.Errorf("domain %.300q: %w", text, err)
		}
	}
	return set, nil
}

// Covers reports whether s covers all that q does. One pattern must do so alone, since
// none but a star matches every label, and none that has a port matches every port.
func (s Set) Covers(q Pattern) bool {
	return slices.ContainsFunc(s, func(p Pattern) bool { return p.Covers(q) })
}

// Has reports whether s covers a port of a host, or for 0 any port of it. Only "*"
// covers what is not a name.
func (s Set) Has(host string, port uint16) bool {
	name, isName := Clean(host)
	return slices.ContainsFunc(s, func(p Pattern) bool {
		return (port == 0 || p.Port == 0 || p.Port == port) && (p.AnyName() || isName && p.MatchName(name))
	})
}
