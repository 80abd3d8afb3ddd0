package patch

import (
	"context"
	"fmt"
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

const (
	trimmed = 1
	loosest = len(tolerances) - 1
)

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

// A budget bounds the search for a patch's hunks, in comparisons of short lines.
type budget struct {
	ctx   context.Context
	spent int
	check int // when the limit and the context are next looked at
	err   error
}

// spend reports whether the search may go on.
func (b *budget) spend(steps int) bool {
	b.spent += steps
	return b.spent < b.check || b.renew()
}

func (b *budget) renew() bool {
	if b.err = b.ctx.Err(); b.err == nil && b.spent > maxSteps {
		b.err = errSteps
	}
	if b.err == nil {
		b.check = b.spent + 1<<16
	}
	return b.err == nil
}

// A passage is lines of a file or of a hunk.
type passage struct {
	lines []string
	keys  [len(tolerances)][]string // the lines under each tolerance, made on demand
}

// keysOf returns a passage's lines under a tolerance. Once the budget has ended, they mean nothing.
func (b *budget) keysOf(r *passage, tolerance int) []string {
	if r.keys[tolerance] == nil {
		keys := make([]string, len(r.lines))
		for i, line := range r.lines {
			if !b.spend(1 + len(line)/16) {
				break
			}
			keys[i] = tolerances[tolerance](line)
		}
		r.keys[tolerance] = keys
	}
	return r.keys[tolerance]
}

func (l *locator) all(want []string, from, tolerance int) (places []int) {
	for at := from; at+len(want) <= len(l.lines) && l.err == nil; at++ {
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
	keys := l.keysOf(&l.passage, tolerance)[at:]
	for i, line := range want {
		if !l.spend(1+len(line)/256) || keys[i] != line {
			return false
		}
	}
	return true
}
