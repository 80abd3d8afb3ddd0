package agent

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var errEnoughMatches = errors.New("enough matches")

// grepOutput reads matches as grep writes them, and stops it at the limit.
type grepOutput struct {
	folder      string
	limit, size int
	plain       bool   // it comes from plainGrep
	line        []byte // the start of the one under way
	value       grepValue
	complaint   firstBytes
}

// A name ends in a NUL if grep can do that, and else at what looks like a line's number.
var gnuMatch, plainMatch = regexp.MustCompile(`(?s)^([^\x00]+)\x00(\d+):(.*)`), regexp.MustCompile(`^(.+?):(\d+):(.*)`)

func (g *grepOutput) Write(b []byte) (int, error) {
	for piece := range bytes.Lines(b) {
		if g.line = append(g.line, piece[:min(len(piece), 8<<10-len(g.line))]...); piece[len(piece)-1] != '\n' {
			continue
		}
		form := gnuMatch
		if g.plain {
			form = plainMatch
		} else if bytes.IndexByte(g.line, 0) < 0 {
			continue // a name with a newline in it
		}
		if parts := form.FindSubmatch(g.line); parts != nil {
			n, _ := strconv.Atoi(string(parts[2]))
			m := grepMatch{below(g.folder, strings.TrimPrefix(string(parts[1]), "./")), n, clipped(strings.TrimRight(string(parts[3]), "\r\n"), maxShownMatch)}
			if g.size += len(m.Path) + len(m.Text); len(g.value.Matches) == g.limit || g.size > maxPage {
				g.value.Cut = true
				return 0, errEnoughMatches
			}
			g.value.Matches = append(g.value.Matches, m)
		}
		g.line = g.line[:0]
	}
	return len(b), nil
}

func (g *grepOutput) text() string {
	slices.SortStableFunc(g.value.Matches, func(a, b grepMatch) int { return strings.Compare(a.Path, b.Path) })
	var text strings.Builder
	for _, m := range g.value.Matches {
		fmt.Fprintf(&text, "%s:%d:%s\n", oneLine(m.Path), m.Line, m.Text)
	}
	return text.String()
}

// firstBytes keeps the first 1 KiB of what is written to it.
type firstBytes []byte

func (f *firstBytes) Write(b []byte) (int, error) {
	*f = append(*f, b[:min(len(b), 1<<10-len(*f))]...)
	return len(b), nil
}
