package patch

import (
	"fmt"
	"strconv"
	"strings"
)

// These errors are read by the model that wrote the patch, so each says what to change.

func ambiguous(h *hunk, places []int) error {
	return fmt.Errorf(`%w: the hunk at line %d of the patch fits at lines %s: add context, or an "@@ LINE" anchor from above the place`,
		ErrAmbiguous, h.line, listLines(places))
}

func listLines(places []int) string {
	const most = 20
	var numbers []string
	for _, at := range places[:min(len(places), most)] {
		numbers = append(numbers, strconv.Itoa(at+1))
	}
	if len(places) > most {
		numbers = append(numbers, fmt.Sprintf("and %d more", len(places)-most))
	}
	return strings.Join(numbers, ", ")
}

func (l *locator) mismatch(h *target, c cursor, early []int) error {
	return fmt.Errorf("%w: the hunk at line %d of the patch %s", ErrMismatch, h.line, l.whyNot(h, c, early))
}

func (l *locator) whyNot(h *target, c cursor, early []int) string {
	const order = "before the end of the previous hunk, at line %s: put hunks in the file's order, without overlap"
	if early != nil {
		return fmt.Sprintf("belongs "+order, listLines(early))
	}
	old := h.old.lines
	if _, found := l.anchored(h.anchors, c.end); !found && (len(h.anchors) > 1 || len(old) == 0) {
		for _, anchor := range h.anchors {
			if len(l.anchorLines(anchor)) == 0 {
				return fmt.Sprintf("has the anchor %s, which is not in the file%s", excerpt(anchor), l.nearest(&passage{lines: []string{anchor}}))
			}
		}
		return "has anchors that are in another order in the file"
	}
	if len(old) == 0 {
		return fmt.Sprintf("has no context, and its place is before the previous hunk or beyond the file's %d lines", len(l.lines))
	}
	places := l.all(l.keysOf(&h.old, loosest), 0, loosest)
	switch {
	case len(places) == 0:
		return "matches no lines" + l.nearest(&h.old)
	case places[len(places)-1] < c.changed:
		return fmt.Sprintf("fits only "+order, listLines(places))
	}
	return fmt.Sprintf("fits only before its anchor, at line %s", listLines(places))
}

// nearest shows the part of the file that is most like a passage, and its first difference.
func (l *locator) nearest(p *passage) string {
	if len(l.lines) == 0 {
		return "; the file is empty"
	}
	old, want, keys := p.lines, l.keysOf(p, loosest), l.keysOf(&l.passage, loosest)
	// A sample of a long hunk is enough to find its place.
	sample := want[:min(len(want), max(1, 1<<22/len(keys)), 40)]
	best, bestScore := 0, -1
	for at := range keys {
		score := 0
		for i, line := range sample[:min(len(sample), len(keys)-at)] {
			score += likeness(line, keys[at+i])
		}
		if score > bestScore {
			best, bestScore = at, score
		}
	}
	same := 0
	for same < len(want)-1 && best+same < len(keys) && want[same] == keys[best+same] {
		same++
	}
	var b strings.Builder
	if differs := best + same; differs < len(keys) {
		fmt.Fprintf(&b, "; it expects %s where line %d has %s", excerpt(old[same]), differs+1, excerpt(l.lines[differs]))
	} else {
		fmt.Fprintf(&b, "; it expects %s where the file ends", excerpt(old[same]))
	}
	b.WriteString(". The nearest lines are:")
	for at := max(best+same-5, best-1, 0); at < min(best+same+5, best+len(old)+1, len(keys)); at++ {
		line := l.lines[at]
		if strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !strconv.IsPrint(r) }) || len(line) > 200 {
			line = excerpt(line)
		}
		fmt.Fprintf(&b, "\n%6d  %s", at+1, line)
	}
	return b.String()
}

// likeness counts the bytes that two lines share at their starts and ends.
func likeness(a, b string) int {
	most := min(len(a), len(b), 80)
	head, tail := 0, 0
	for head < most && a[head] == b[head] {
		head++
	}
	for head+tail < most && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	if a == b {
		return 2*head + 1
	}
	return head + tail
}
