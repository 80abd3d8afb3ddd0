package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A text is a file's lines, each with its own line end.
type text struct {
	lines, ends []string
}

func (t *text) add(line, end string) {
	t.lines, t.ends = append(t.lines, line), append(t.ends, end)
}

func splitText(content, separator string) text {
	var t text
	for content != "" {
		line, rest, ended := strings.Cut(content, separator)
		switch bare, cr := strings.CutSuffix(line, "\r"); {
		case !ended:
			t.add(line, "")
		case cr:
			t.add(bare, "\r\n")
		default:
			t.add(line, separator)
		}
		content = rest
	}
	return t
}

// endNear returns the line end in use at a line or, failing that, just before it.
func (t *text) endNear(at int) string {
	for at = min(max(at, 0), len(t.ends)-1); at >= 0; at-- {
		if t.ends[at] != "" {
			return t.ends[at]
		}
	}
	return "\n"
}

// agrees reports whether a hunk has lines to compare, with the line ends that the file has.
func (t *text) agrees(h *hunk, at, size int) (agrees bool) {
	end := at + size
	for _, line := range h.lines {
		if line.kind == '+' || at == end {
			continue
		}
		if t.ends[at] != "" {
			if agrees = line.cr == (t.ends[at] == "\r\n"); !agrees {
				return false
			}
		}
		at++
	}
	return agrees
}

// edit applies a section's hunks to a file's content. Exact says that the diff was
// made from this very content, so that it is right about every byte.
func edit(s *section, content string, exact bool, steps *budget) (string, error) {
	separator := "\n"
	if !s.unified && !strings.Contains(content, "\n") && strings.Contains(content, "\r") {
		separator = "\r"
	}
	if strings.Count(content, separator) > maxLines {
		return "", fmt.Errorf("%w: hunks apply to files of up to %d lines", ErrLimit, maxLines)
	}
	// A byte-order mark stays first in the file, unless a hunk knows of it.
	marked := false
	if !exact && !slices.ContainsFunc(s.hunks[0].old(), func(line string) bool { return strings.HasPrefix(line, bom) }) {
		content, marked = strings.CutPrefix(content, bom)
	}
	old := splitText(content, separator)
	sites, err := (&locator{passage{lines: old.lines}, steps}).place(s.hunks)
	if err != nil {
		return "", err
	}

	var out text
	copied := 0
	copyTo := func(at int) {
		for ; copied < at; copied++ {
			out.add(old.lines[copied], old.ends[copied])
		}
	}
	open := len(old.ends) > 0 && old.ends[len(old.ends)-1] == ""
	for i := range s.hunks {
		h, at := &s.hunks[i], sites[i].at
		// A diff that shows the file's line ends means those of its new lines too.
		literal := s.unified && (exact && !s.converted || old.agrees(h, at, sites[i].size))
		replaced := -1 // the line that the next added one stands in for
		for _, line := range h.lines {
			switch line.kind {
			case ' ':
				at, replaced = at+1, -1
			case '-':
				if replaced < 0 {
					replaced = at
				}
				copyTo(at)
				at++
				copied = at
			case '+':
				copyTo(at)
				end := old.endNear(at - 1)
				if replaced >= 0 && replaced < at {
					end = old.endNear(replaced)
					replaced++
				}
				if line.cr && s.unified {
					end = "\r\n"
				} else if literal {
					end = "\n"
				}
				out.add(line.text, end)
			}
		}
		if (h.oldOpen || h.newOpen) && sites[i].at+sites[i].size == len(old.lines) {
			open = h.newOpen
		}
	}
	copyTo(len(old.lines))

	var b strings.Builder
	if marked && (len(out.lines) == 0 || !strings.HasPrefix(out.lines[0], bom)) {
		b.WriteString(bom)
	}
	for i, line := range out.lines {
		b.WriteString(line)
		if i < len(out.lines)-1 || !open {
			b.WriteString(cmp.Or(out.ends[i], old.endNear(len(old.ends))))
		}
	}
	return b.String(), nil
}

// newContent returns what a section puts in a file that it adds.
func newContent(s *section) (string, error) {
	var b strings.Builder
	for _, h := range s.hunks {
		lines := h.lines
		if s.unified {
			lines = lines[:len(lines)-h.spare]
		}
		for i, line := range lines {
			if line.kind == '-' || line.kind == ' ' && line.text != "" {
				return "", fmt.Errorf(`%w: line %d: each line of an added file starts with "+"`, ErrSyntax, h.line+1+i)
			}
			b.WriteString(line.text)
			if line.cr {
				b.WriteByte('\r')
			}
			if !h.newOpen || i < len(lines)-1 {
				b.WriteByte('\n')
			}
		}
	}
	return b.String(), nil
}
