package patch

import (
	"regexp"
	"strings"
)

var (
	mailStart = regexp.MustCompile(`^From [0-9a-f]{40,64} `)
	// What tools write before a file's names.
	banner = regexp.MustCompile(`^(diff |Index: |={20}|Only in )`)
	// A list item or a rule in Markdown.
	bullet = regexp.MustCompile(`^(- |-{3,}$)`)
)

// counts says how sure a hunk's header makes its end.
type counts int

const (
	countsMet counts = iota
	countsUnknown
	countsUnmet
)

func isFence(line string) bool { return strings.HasPrefix(line, "```") }

// skipText moves over the text between two files, and counts the mails that begin in
// it. It refuses what may be the rest of a hunk, one of whose lines lacks its first space.
func (r *reader) skipText() (mails int, err error) {
	skipped := -1 // the first line that was not understood
	closed := r.closesDiff()
	for ; r.more() && !r.atFileHeader(); r.at++ {
		line, lost := r.peek(0), false
		switch {
		case line == "":
			continue
		case mailStart.MatchString(line):
			mails++
		case strings.HasPrefix(line, "Binary files "):
			return 0, r.noBinaryData()
		case strings.HasPrefix(line, "diff --cc "), strings.TrimSpace(line) == beginPatch:
			return 0, r.errorf("%s cannot be part of a unified diff", excerpt(line))
		case strings.HasPrefix(line, "@@"):
			lost = true
		case mails > 0, line == "-- " && skipped < 0: // a mail's message, or its signature
		case line[0] == '-' || line[0] == '+':
			lost = !closed || r.counts == countsUnmet || !bullet.MatchString(line)
		case closed || banner.MatchString(line):
		default:
			lost = r.counts == countsUnmet || r.counts == countsUnknown && line[0] == ' '
		}
		if skipped < 0 {
			skipped = r.at
		}
		if lost {
			r.at = skipped
			return 0, r.errorf(`%s is in no hunk: a hunk starts with "@@", and each of its lines with a space, "-" or "+"`, excerpt(r.peek(0)))
		}
		r.fenced = r.fenced != isFence(line)
	}
	return mails, nil
}

// closesDiff reports whether the current line surely ends a code fence around the
// diff: no other follows it, but for one that opens the next file's diff.
func (r *reader) closesDiff() bool {
	if !r.fenced || !isFence(r.peek(0)) || strings.Trim(r.peek(0), "` \t") != "" {
		return false
	}
	ahead, fences := *r, 0
	for ahead.at++; ahead.more() && !ahead.atFileHeader(); ahead.at++ {
		if isFence(ahead.peek(0)) {
			fences++
		}
	}
	if ahead.more() {
		return fences == 1
	}
	return fences == 0
}
