package patch

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// tolerances are the ways to compare lines, strictest first.
var tolerances = [...]func(string) string{
	func(line string) string { return line },
	func(line string) string { return strings.TrimRightFunc(line, unicode.IsSpace) },
	strings.TrimSpace,
	func(line string) string { return strings.TrimSpace(strings.Map(plainPunctuation, line)) },
}

const loosest = len(tolerances) - 1

func plainPunctuation(r rune) rune {
	switch {
	case r < 0x80:
	case r >= '\u2010' && r <= '\u2015', r == '\u2212':
		return '-'
	case r >= '\u2018' && r <= '\u201b':
		return '\''
	case r >= '\u201c' && r <= '\u201f':
		return '"'
	case unicode.Is(unicode.Zs, r):
		return ' '
	}
	return r
}

var errSteps = fmt.Errorf("%w: finding its hunks takes too many comparisons, so split it", ErrLimit)

// A locator finds where hunks belong in the lines of a file.
type locator struct {
	lines  []string
	keys   [len(tolerances)][]string // the lines under each tolerance, made on demand
	budget *int
}

// A cursor is what the earlier hunks say about the next.
type cursor struct {
	end     int  // of the last hunk
	changed int  // the end of its last change: the context after that can be shared
	drift   int  // how far it was from where its header put it
	pinned  bool // it changed nothing, and so served as an anchor
}

// A fit lists where a hunk's first size expected lines stand, at one tolerance.
type fit struct {
	places          []int
	size, tolerance int
}

// place returns the one fit of each hunk.
func (l *locator) place(hunks []hunk) ([]fit, error) {
	var c cursor
	fits := make([]fit, len(hunks))
	for i := range hunks {
		h := &hunks[i]
		f := l.find(h, c)
		// A later place is ruled out if it leaves no room for the hunks that follow.
		if len(f.places) > 1 && l.cost(hunks[i+1:], c.after(h, f.places[1], f.size)) > l.cost(hunks[i+1:], c.after(h, f.places[0], f.size)) {
			f.places = f.places[:1]
		}
		switch {
		case *l.budget < 0:
			return nil, errSteps
		case len(f.places) == 0:
			return nil, l.mismatch(h, c)
		case len(f.places) > 1:
			return nil, ambiguous(h, f.places)
		}
		fits[i], c = f, c.after(h, f.places[0], f.size)
	}
	return fits, nil
}

func (c cursor) after(h *hunk, at, size int) cursor {
	next := cursor{end: at + size, changed: c.changed, pinned: h.count(' ') == len(h.lines)}
	if h.start >= 0 {
		next.drift = at - h.start
	}
	for _, line := range h.lines {
		if line.kind != '+' {
			at++
		}
		if line.kind != ' ' {
			next.changed = at
		}
	}
	return next
}

// cost says how badly hunks fit when each takes its first place.
func (l *locator) cost(hunks []hunk, c cursor) (sum int) {
	for i := range hunks {
		f := l.find(&hunks[i], c)
		if len(f.places) == 0 {
			return (len(tolerances) + 1) * (len(hunks) + 1) * (len(hunks) - i)
		}
		if sum += f.tolerance; f.places[0] < c.end {
			sum++
		}
		c = c.after(&hunks[i], f.places[0], f.size)
	}
	return sum
}

func (l *locator) find(h *hunk, c cursor) fit {
	old := h.old()
	anchors, found := l.anchored(h.anchors, c.end)
	switch {
	case *l.budget < 0 || !found && (len(h.anchors) > 1 || len(old) == h.spare):
		return fit{}
	case len(old) == h.spare:
		return fit{places: l.insertion(h, anchors, c)}
	}
	for _, from := range slices.Compact([]int{c.end, c.changed}) {
		for _, size := range slices.Compact([]int{len(old), len(old) - h.spare}) {
			if f := l.search(h, old[:size], anchors, from, c); len(f.places) > 0 {
				return f
			}
		}
	}
	return fit{}
}

// search applies what may settle a choice of places: the end of the file, a line
// number, and anchors.
func (l *locator) search(h *hunk, old []string, anchors []int, from int, c cursor) fit {
	if tail := len(l.lines) - len(old); h.atEnd && tail >= from {
		for t := range tolerances {
			if l.matches(mapLines(old, t), tail, t) {
				return fit{[]int{tail}, len(old), t}
			}
		}
	}
	for t := range tolerances {
		want := mapLines(old, t)
		for _, at := range []int{h.start + c.drift, h.start} {
			if h.start >= 0 && at >= from && l.matches(want, at, t) {
				return fit{[]int{at}, len(old), t}
			}
		}
		places := l.all(want, from, t)
		if len(anchors) > 0 {
			places = firstFrom(places, anchors)
		} else if c.pinned {
			places = places[:min(1, len(places))]
		}
		if len(places) > 0 {
			return fit{places, len(old), t}
		}
	}
	return fit{}
}

// insertion places a hunk that has no context.
func (l *locator) insertion(h *hunk, anchors []int, c cursor) (places []int) {
	switch {
	case h.atEnd:
	case len(anchors) > 0:
		for _, at := range anchors {
			if at+1 >= c.changed {
				places = append(places, at+1)
			}
		}
		return places
	case h.start >= 0 && len(l.lines) > 0:
		if at := h.start + c.drift; c.changed <= at && at <= len(l.lines) {
			return []int{at}
		}
		return nil
	case c.pinned:
		return []int{c.end}
	}
	return []int{len(l.lines)}
}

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
	// Indentation is left out, since models do not reliably put it after "@@ ".
	for _, t := range []int{loosest - 1, loosest} {
		if places = l.all(mapLines([]string{anchor}, t), 0, t); len(places) > 0 {
			return places
		}
	}
	anchor = tolerances[loosest](anchor)
	for at, line := range l.keysAt(loosest) {
		if *l.budget -= 1 + len(line)/16; *l.budget < 0 {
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

func (l *locator) all(want []string, from, tolerance int) (places []int) {
	for at := from; at+len(want) <= len(l.lines) && *l.budget >= 0; at++ {
		if l.matches(want, at, tolerance) {
			places = append(places, at)
		}
	}
	return places
}

func (l *locator) matches(want []string, at, tolerance int) bool {
	if at < 0 || at+len(want) > len(l.lines) {
		return false
	}
	keys := l.keysAt(tolerance)[at:]
	for i, line := range want {
		if *l.budget -= 1 + len(line)/256; keys[i] != line {
			return false
		}
	}
	return true
}

func (l *locator) keysAt(tolerance int) []string {
	if l.keys[tolerance] == nil {
		l.keys[tolerance] = mapLines(l.lines, tolerance)
	}
	return l.keys[tolerance]
}

func mapLines(lines []string, tolerance int) []string {
	keys := make([]string, len(lines))
	for i, line := range lines {
		keys[i] = tolerances[tolerance](line)
	}
	return keys
}
