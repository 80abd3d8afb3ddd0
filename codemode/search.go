package codemode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/schemats"
)

const (
	defaultMatches   = 10
	maxSearchBytes   = 32 << 10
	maxOverviewBytes = 8 << 10
	maxFurtherBytes  = 1 << 10 // for the names of matches that are not declared
)

// Search returns, for a model, the declarations of the tools that best match the
// words of query: at most limit tools, or 10 if limit is not positive, in at most
// 32 KiB. An empty query gives an overview of the groups and names, in at most 8 KiB.
func (a *API) Search(query string, limit int) string {
	if query = strings.TrimSpace(query); query == "" {
		return a.overview()
	}
	matches := a.index().rank(query)
	if len(matches) == 0 {
		return "// No function matches.\n" + a.overview()
	}
	if limit <= 0 {
		limit = defaultMatches
	}
	const room = maxSearchBytes - maxFurtherBytes
	n := 0
	for size := 0; n < min(limit, len(matches)); n++ {
		if size += len(declare(matches[n : n+1])); size > room && n > 0 {
			break
		}
	}
	text := declare(matches[:n])
	for ; len(text) > room && n > 1; text = declare(matches[:n]) {
		n--
	}
	text = cut(text, room)
	if rest := matches[n:]; len(rest) > 0 {
		var names []string
		for _, e := range rest[:min(len(rest), maxListed+1)] {
			names = append(names, written(e.shown))
		}
		text += clip(fmt.Sprintf("// %d more match: %s", len(rest), list(names)), maxFurtherBytes-1) + "\n"
	}
	return text
}

// written returns a name as it is, or quoted if it needs brackets.
func written(name string) string {
	if strings.TrimSuffix(schemats.Underscored(name), "_") == strings.TrimSuffix(name, "_") {
		return name
	}
	return quote(name)
}

// overview lists the groups, each with an equal share of the room for its names.
func (a *API) overview() string {
	groups := map[string][]string{}
	for _, e := range a.entries {
		group, name, nested := strings.Cut(e.shown, ".")
		if !nested {
			group, name = "", group
		}
		groups[group] = append(groups[group], written(name))
	}
	order := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		return cmp.Or(len(groups[a])-len(groups[b]), cmp.Compare(a, b)) // small ones leave room for the rest
	})
	heading := fmt.Sprintf("// %d functions. Search for words or a name to get declarations.\n", len(a.entries))
	const reserve = 64 // for the last line here, and for the first of a search without a match
	room := maxOverviewBytes - len(heading) - reserve
	var lines []string
	for i, group := range order {
		names, line := groups[group], "// (global)"
		if group != "" {
			line = "// " + written(group)
		}
		line += fmt.Sprintf(" (%d):", len(names))
		for _, name := range names {
			if len(line)+len(name)+len(" , …\n") > room/(len(order)-i) {
				line += " …"
				break
			}
			line += " " + name + ","
		}
		line = strings.TrimSuffix(line, ",") + "\n"
		if room -= len(line); room < 0 {
			break
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	if rest := len(order) - len(lines); rest > 0 {
		lines = append(lines, fmt.Sprintf("// and %d more groups\n", rest))
	}
	return heading + strings.Join(lines, "")
}
