package patch

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const contextLines = 3

// WriteDiff writes the change to one file as git diff --binary would. A nil file is
// absent. It writes nothing if git would see no change: of a mode, git knows only
// whether the owner may execute. Its time is linear in the size of the files, at the
// price of a longer diff for files that have little in common.
func WriteDiff(w io.Writer, name string, old, next *File) error {
	if old != nil && next != nil && old.isLink() != next.isLink() {
		if err := WriteDiff(w, name, old, nil); err != nil {
			return err
		}
		old = nil
	}
	before, after := sideOf("a/"+name, old), sideOf("b/"+name, next)
	same := bytes.Equal(before.data, after.data)
	if same && before.mode == after.mode {
		return nil
	}
	out := bufio.NewWriter(w)
	printf(out, "diff --git %s %s\n", gitQuote("a/"+name), gitQuote("b/"+name))
	sharedMode := ""
	switch {
	case old == nil:
		printf(out, "new file mode %s\n", after.mode)
	case next == nil:
		printf(out, "deleted file mode %s\n", before.mode)
	case before.mode != after.mode:
		printf(out, "old mode %s\nnew mode %s\n", before.mode, after.mode)
	default:
		sharedMode = " " + after.mode
	}
	if before.id != after.id {
		printf(out, "index %s..%s%s\n", before.id, after.id, sharedMode)
	}
	switch {
	case same:
	case before.binary() || after.binary():
		printf(out, "GIT binary patch\n")
		writeLiteral(out, after.data)
		writeLiteral(out, before.data)
	default:
		printf(out, "--- %s\n+++ %s\n", before.label, after.label)
		writeHunks(out, slices.Collect(strings.Lines(string(before.data))), slices.Collect(strings.Lines(string(after.data))))
	}
	return out.Flush()
}

// printf leaves errors to the writer's Flush.
func printf(w *bufio.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// A side is one version of a file, in git's terms.
type side struct {
	label, mode, id string
	data            []byte
}

func sideOf(name string, f *File) side {
	if f == nil {
		return side{label: devNull, id: strings.Repeat("0", 40)}
	}
	s := side{label: gitQuote(name), mode: "100644", id: blobID(f.Data), data: f.Data}
	if strings.Contains(name, " ") {
		s.label += "\t"
	}
	if f.isLink() {
		s.mode = "120000"
	} else if f.Mode&0o100 != 0 {
		s.mode = "100755"
	}
	return s
}

func (s side) binary() bool {
	return isBinary(s.data) || bytes.Count(s.data, []byte("\n")) > maxLines
}

func writeHunks(out *bufio.Writer, a, b []string) {
	write := func(kind byte, lines []string) {
		for _, line := range lines {
			printf(out, "%c%s", kind, line)
			if !strings.HasSuffix(line, "\n") {
				printf(out, "\n\\ No newline at end of file\n")
			}
		}
	}
	budget := 16 * (len(a) + len(b) + 10000)
	for edits := compare(a, b, lcs.Diff{End: len(a), ReplEnd: len(b)}, &budget); len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		first, last := edits[0], edits[n-1]
		lead, trail := min(contextLines, first.Start), min(contextLines, len(a)-last.End)
		printf(out, "@@ -%s +%s @@\n", span(first.Start-lead, last.End+trail), span(first.ReplStart-lead, last.ReplEnd+trail))
		at := first.Start - lead
		for _, e := range edits[:n] {
			write(' ', a[at:e.Start])
			write('-', a[e.Start:e.End])
			write('+', b[e.ReplStart:e.ReplEnd])
			at = e.End
		}
		write(' ', a[at:at+trail])
		edits = edits[n:]
	}
}

// compare returns the edits within a part of two files. The library looks about
// 50 edits deep from either end, and calls the rest one edit, so that rest is
// compared again while the budget of lines lasts.
func compare(a, b []string, part lcs.Diff, budget *int) []lcs.Diff {
	size := func(d lcs.Diff) int { return d.End - d.Start + d.ReplEnd - d.ReplStart }
	*budget -= size(part)
	var edits []lcs.Diff
	for _, e := range lcs.DiffLines(a[part.Start:part.End], b[part.ReplStart:part.ReplEnd]) {
		e = lcs.Diff{Start: e.Start + part.Start, End: e.End + part.Start, ReplStart: e.ReplStart + part.ReplStart, ReplEnd: e.ReplEnd + part.ReplStart}
		if e.Start < e.End && e.ReplStart < e.ReplEnd && 2 < size(e) && size(e) < size(part) && *budget > 0 {
			edits = append(edits, compare(a, b, e, budget)...)
		} else {
			edits = append(edits, e)
		}
	}
	return edits
}

func span(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(end)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}
