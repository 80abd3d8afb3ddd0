package patch

import "slices"

// A locator finds where hunks belong in the lines of a file.
type locator struct {
	passage
	*budget
}

// A target is a hunk that is being looked for.
type target struct {
	*hunk
	old  passage // the lines that it expects, without the spare ones
	lead int     // lines of context before its first change
}

// A cursor is what the earlier hunks say about the next.
type cursor struct {
	end     int  // of the last hunk
	spare   int  // how many lines before end may have been mere spacing
	changed int  // the end of its last change: the context after that can be shared
	drift   int  // how far it was from where its header put it
	anchor  int  // the line of the last anchor
	pinned  bool // it changed nothing, and so served as an anchor
}

// A fit lists where a hunk's expected lines stand, at one tolerance.
type fit struct {
	places, anchors []int
	tolerance       int
	// Without places, early is where the hunk's number or anchor puts it, out of order.
	early []int
	// Disputed places are not for the other hunks to settle.
	disputed bool
}

// A site is the lines that a hunk stands on.
type site struct{ at, size int }

// place returns the one site of each hunk.
func (l *locator) place(hunks []hunk) ([]site, error) {
	targets := make([]target, len(hunks))
	for i := range hunks {
		h, old := &hunks[i], hunks[i].old()
		lead := slices.IndexFunc(h.lines, func(line hunkLine) bool { return line.kind != ' ' })
		targets[i] = target{h, passage{lines: old[:len(old)-h.spare]}, max(lead, 0)}
	}
	var c cursor
	sites := make([]site, len(hunks))
	for i := range targets {
		h, rest := &targets[i], targets[i+1:]
		f := l.find(h, c)
		// A later place is ruled out if it leaves no room for the hunks that follow.
		if len(f.places) > 1 && !f.disputed && l.cost(rest, l.after(c, h, f, 1)) > l.cost(rest, l.after(c, h, f, 0)) {
			f.places = f.places[:1]
		}
		var err error
		switch len(f.places) {
		case 0:
			err = l.mismatch(h, c, f.early)
		case 1:
			c = l.after(c, h, f, 0)
			sites[i] = site{f.places[0], c.end - f.places[0]}
		default:
			err = ambiguous(h.hunk, f.places)
		}
		if l.err != nil {
			return nil, l.err
		}
		if err != nil {
			return nil, err
		}
	}
	return sites, nil
}

// after returns the cursor once a hunk has taken the nth of its places.
func (l *locator) after(c cursor, h *target, f fit, n int) cursor {
	l.spend(len(h.lines))
	at := f.places[n]
	next := cursor{end: at + len(h.old.lines), changed: at, anchor: c.anchor, pinned: h.count(' ') == len(h.lines)}
	if len(h.old.lines) > 0 && l.spaced(h, at) {
		next.end, next.spare = next.end+h.spare, h.spare
	}
	if h.start >= 0 {
		next.drift = at - h.start
	}
	if i, _ := slices.BinarySearch(f.anchors, at+1); i > 0 {
		next.anchor = f.anchors[i-1]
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

// spaced reports whether the file has a hunk's spare empty lines after a place.
func (l *locator) spaced(h *target, at int) bool {
	end := at + len(h.old.lines)
	if h.spare == 0 || end+h.spare > len(l.lines) || !l.spend(h.spare) {
		return false
	}
	return !slices.ContainsFunc(l.keysOf(&l.passage, trimmed)[end:end+h.spare], func(key string) bool { return key != "" })
}

// cost says how badly hunks fit when each takes its first place, sharing no context if it can.
func (l *locator) cost(hunks []target, c cursor) (sum int) {
	for i := range hunks {
		f := l.find(&hunks[i], c)
		if len(f.places) == 0 || f.places[0] < c.changed {
			return (len(tolerances) + 1) * (len(hunks) + 1) * (len(hunks) - i)
		}
		n, _ := slices.BinarySearch(f.places, c.end-c.spare)
		if sum += f.tolerance; n == len(f.places) {
			sum, n = sum+1, 0
		}
		c = l.after(c, &hunks[i], f, n)
	}
	return sum
}

func (l *locator) find(h *target, c cursor) fit {
	anchors, found := l.anchored(h.anchors, c.end)
	switch {
	case !l.spend(1) || !found && (len(h.anchors) > 1 || len(h.old.lines) == 0):
		return fit{}
	case len(h.old.lines) == 0:
		return fit{places: l.insertion(h.hunk, anchors, c), anchors: anchors}
	}
	f := l.search(h, anchors, c)
	f.anchors = anchors
	return f
}

// search applies what may settle a choice of places: the end of the file, a line
// number, anchors, and only then the empty lines after the hunk.
func (l *locator) search(h *target, anchors []int, c cursor) fit {
	if tail := len(l.lines) - len(h.old.lines); h.atEnd {
		for t := range tolerances {
			for _, at := range []int{tail - h.spare, tail} {
				if at >= c.changed && (at == tail || l.spaced(h, at)) && l.matches(l.keysOf(&h.old, t), at, t) {
					return fit{places: []int{at}, tolerance: t}
				}
			}
		}
	}
	numbered, closeness := l.numbered(h, c)
	for t := range tolerances {
		switch {
		case t == closeness && numbered < c.changed:
			return fit{early: []int{numbered}}
		case t == closeness:
			return fit{places: []int{numbered}, tolerance: t}
		}
		want, starts := l.keysOf(&h.old, t), anchors
		// The last hunk has left an anchor behind if its own came later.
		if len(starts) > 0 && starts[0] < c.anchor {
			if places := l.all(want, starts[0], t); len(places) > 0 && places[0] < c.anchor {
				if starts = starts[1:]; len(starts) == 0 {
					return fit{early: places[:1]}
				}
			}
		}
		places := c.narrow(h, l.all(want, c.changed, t), starts)
		if len(places) == 0 {
			continue
		}
		if numbered >= 0 { // the number says one place, and the white space another
			places = append(places, numbered)
			slices.Sort(places)
			return fit{places: places, tolerance: t, disputed: true}
		}
		if spaced := slices.DeleteFunc(slices.Clone(places), func(at int) bool { return !l.spaced(h, at) }); len(spaced) > 0 {
			places = spaced
		}
		return fit{places: places, tolerance: t}
	}
	return fit{}
}

// numbered returns the place that a hunk's line number names and the strictest
// tolerance under which it fits there, or -1 for both.
func (l *locator) numbered(h *target, c cursor) (at, tolerance int) {
	for t := range tolerances {
		for _, at := range []int{h.start + c.drift, h.start} {
			if h.start >= 0 && l.matches(l.keysOf(&h.old, t), at, t) {
				return at, t
			}
		}
	}
	return -1, -1
}

// narrow keeps the places that the anchors and the last hunk allow. One that shares
// only context with the last hunk is as likely as one after it.
func (c cursor) narrow(h *target, places, anchors []int) []int {
	first := func(places []int) []int {
		if len(anchors) > 0 {
			return firstFrom(places, anchors)
		}
		if c.pinned {
			return places[:min(1, len(places))]
		}
		return places
	}
	end := c.end - c.spare
	apart, _ := slices.BinarySearch(places, end)
	later := first(places[apart:])
	if len(later) == 0 {
		return first(places)
	}
	sharing, _ := slices.BinarySearch(places, end-h.lead)
	return slices.Concat(first(places[sharing:apart]), later)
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
