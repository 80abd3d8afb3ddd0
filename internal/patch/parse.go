package patch

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

const bom = "\ufeff"

// A section is what a patch says about one file.
type section struct {
	op     Op
	path   string
	dest   string // of a move or a copy
	hunks  []hunk
	binary *binaryHunk

	// The rest is for unified diffs.
	unified      bool
	other        string      // the second name of a plain diff, of which either may be meant
	written      []string    // its names as they stand, unless they are surely git's a/ and b/
	copies       bool        // dest is made, and path stays
	link         bool        // the file is a symbolic link
	mode         fs.FileMode // 0o644 or 0o755, if the diff sets one
	oldID, newID string      // from git's index line
	commit       int         // its place in a series of mails
	converted    bool        // the patch's own line ends were CRLF, and so say nothing of the file's
	short        bool        // the patch ends before the last hunk's counts are met
}

// A hunk is one run of context and changes.
type hunk struct {
	line    int // in the patch
	anchors []string
	start   int // where its header puts it, from 0; or -1
	lines   []hunkLine
	spare   int // empty lines at its end, which may be context or mere spacing
	atEnd   bool
	// Whether a side ends without a newline.
	oldOpen, newOpen bool
}

type hunkLine struct {
	kind byte // ' ', '-' or '+'
	text string
	cr   bool
}

// old returns the lines that the hunk expects.
func (h *hunk) old() []string {
	var old []string
	for _, l := range h.lines {
		if l.kind != '+' {
			old = append(old, l.text)
		}
	}
	return old
}

func (h *hunk) count(kind byte) (n int) {
	for _, l := range h.lines {
		if l.kind == kind {
			n++
		}
	}
	return n
}

// add takes a line of a hunk's body, and reports whether it is one.
func (h *hunk) add(line string) bool {
	text, cr := strings.CutSuffix(line, "\r")
	switch {
	case text == "":
		h.lines = append(h.lines, hunkLine{' ', "", cr})
		h.spare++
		return true
	case strings.IndexByte(" -+", text[0]) >= 0:
		h.lines = append(h.lines, hunkLine{text[0], text[1:], cr})
	case strings.HasPrefix(text, `\ `) && len(h.lines) > 0: // "No newline at end of file", in any language
		last := &h.lines[len(h.lines)-1]
		h.oldOpen = h.oldOpen || last.kind != '+'
		h.newOpen = h.newOpen || last.kind != '-'
		h.atEnd = true
		if last.cr {
			last.text, last.cr = last.text+"\r", false
		}
	default:
		return false
	}
	h.spare = 0
	return true
}

var hunkHeader = regexp.MustCompile(`^@@+ *-(\d{1,9})(?:,(\d{1,9}))? +\+\d{1,9}(?:,(\d{1,9}))? *(?:@@|$)`)

// readRange reads a header such as "@@ -3,2 +3,4 @@".
func readRange(line string) (start, oldCount, newCount int, ok bool) {
	m := hunkHeader.FindStringSubmatch(line)
	if m == nil {
		return -1, 0, 0, false
	}
	numbers := [3]int{1, 1, 1}
	for i, digits := range m[1:] {
		if digits != "" {
			numbers[i], _ = strconv.Atoi(digits)
		}
	}
	if numbers[1] > 0 { // an empty range names the line before it
		numbers[0] = max(numbers[0]-1, 0)
	}
	return numbers[0], numbers[1], numbers[2], true
}

// A reader walks the lines of a patch.
type reader struct {
	lines []string
	at    int
	// For unified diffs: whether a code fence is open, and what became of the last hunk's counts.
	fenced bool
	counts counts
}

func (r *reader) more() bool { return r.at < len(r.lines) }

// peek returns a later line without its carriage return, or nothing beyond the end.
func (r *reader) peek(ahead int) string {
	if r.at+ahead >= len(r.lines) {
		return ""
	}
	return strings.TrimSuffix(r.lines[r.at+ahead], "\r")
}

func (r *reader) errorf(format string, args ...any) error {
	return fmt.Errorf("%w: line %d: %s", ErrSyntax, min(r.at+1, len(r.lines)), fmt.Sprintf(format, args...))
}

func parse(patch string) ([]section, error) {
	if len(patch) > MaxPatchBytes || strings.Count(patch, "\n") > maxLines {
		return nil, fmt.Errorf("%w: it may have %d MiB and %d lines", ErrLimit, MaxPatchBytes>>20, maxLines)
	}
	r := &reader{lines: strings.Split(strings.TrimSuffix(strings.TrimPrefix(patch, bom), "\n"), "\n")}
	stray := -1 // a hunk before the first file
	for ; r.more(); r.at++ {
		line := r.peek(0)
		isV4A := strings.HasSuffix(strings.TrimSpace(line), beginPatch) && !strings.HasPrefix(line, "Subject:")
		if !isV4A && !r.atFileHeader() {
			r.fenced = r.fenced != isFence(line)
			if stray < 0 && strings.HasPrefix(line, "@@") {
				stray = r.at
			}
			continue
		}
		if stray >= 0 && !isV4A {
			r.at = stray
			return nil, r.errorf(`a hunk must come right after its file's "--- OLD" and "+++ NEW" lines`)
		}
		converted := strings.HasSuffix(r.lines[r.at], "\r")
		if converted {
			for i, line := range r.lines {
				r.lines[i] = strings.TrimSuffix(line, "\r")
			}
		}
		read := r.unified
		if isV4A {
			r.at, read = 0, r.v4a
		}
		sections, err := read()
		if len(sections) > maxSections {
			return nil, fmt.Errorf("%w: it may change %d files", ErrLimit, maxSections)
		}
		for i := range sections {
			sections[i].converted = converted
		}
		return sections, err
	}
	return nil, fmt.Errorf(`%w: it needs to start with %q, or to be a unified diff with "--- OLD" and "+++ NEW" lines`, ErrSyntax, beginPatch)
}

// excerpt quotes a line for a message.
func excerpt(line string) string {
	const most = 200
	if len(line) > most {
		return strconv.Quote(strings.ToValidUTF8(line[:most], "")) + "..."
	}
	return strconv.Quote(line)
}
