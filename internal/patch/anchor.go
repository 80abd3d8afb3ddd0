package patch

import (
	"slices"
	"strings"
	"unicode"
)

// anchored returns the lines that a stack of anchors may lead to. Of those before
// from, only the last counts: a hunk may be in the same function as the one before it.
func (l *locator) anchored(anchors []string, from int) (places []int, found bool) {
	for i, anchor := range anchors {
		lines := l.anchorLines(anchor)
		if i > 0 {
			for j := range places {
				places[j]++
			}
			lines = firstFrom(lines, places)
		}
		if places = lines; len(places) == 0 {
			return nil, false
		}
	}
	ahead, _ := slices.BinarySearch(places, from)
	return places[max(ahead-1, 0):], true
}

// anchorLines finds an anchor as a whole line, or else as the start or a part of one.
func (l *locator) anchorLines(anchor string) (places []int) {
	want := passage{lines: []string{anchor}}
	// Indentation is left out, since models do not reliably put it after "@@ ".
	for _, t := range []int{loosest - 1, loosest} {
		if places = l.all(l.keysOf(&want, t), 0, t); len(places) > 0 {
			return places
		}
	}
	anchor = l.keysOf(&want, loosest)[0]
	for at, line := range l.keysOf(&l.passage, loosest) {
		if !l.spend(1 + len(line)/16) {
			break
		}
		if start := strings.Index(line, anchor); start >= 0 && !withinWord(line, start) && !withinWord(line, start+len(anchor)) {
			places = append(places, at)
		}
	}
	return places
}

func withinWord(line string, at int) bool {
	isWord := func(c byte) bool { return c == '_' || c >= 0x80 || unicode.In(rune(c), unicode.Letter, unicode.Digit) }
	return at > 0 && at < len(line) && isWord(line[at-1]) && isWord(line[at])
}

// firstFrom returns the first place at or after each start. All lists ascend.
func firstFrom(places, starts []int) (first []int) {
	for _, start := range starts {
		if i, _ := slices.BinarySearch(places, start); i < len(places) {
			first = append(first, places[i])
		}
	}
	return slices.Compact(first)
}
