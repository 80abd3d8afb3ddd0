package egress

import (
	"slices"
	"strings"
)

// minIndexed is the length from which a list of domains is worth an index.
const minIndexed = 32

// index has the positions in a list of domains by their patterns' suffixes, so that a
// long list does not delay the review of each open connection.
type index map[string][]int

func newIndex(list []*domain) index {
	if len(list) < minIndexed {
		return nil
	}
	x := index{}
	for i, d := range list {
		suffix := d.pattern.Suffix()
		x[suffix] = append(x[suffix], i)
	}
	return x
}

// narrow returns, in their order, the domains of list that may cover name.
func (x index) narrow(list []*domain, name string) (some []*domain) {
	if x == nil {
		return list
	}
	positions := slices.Clone(x[""])
	for ; name != ""; _, name, _ = strings.Cut(name, ".") {
		positions = append(positions, x[name]...)
	}
	slices.Sort(positions)
	for _, i := range positions {
		some = append(some, list[i])
	}
	return some
}
