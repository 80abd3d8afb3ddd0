package source

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-sourcemap/sourcemap"
)

const lineEnds = "\n\r\u2028\u2029"

// Map leads from transformed code back to the submitted text.
type Map struct {
	text       string
	encoded    []byte
	decoded    *sourcemap.Consumer
	insertions []insertion // in order
	prefixes   []insertion // made after the transform, at the start of a statement
}

// insertion is text added before the transform. Columns count UTF-16 units from 0.
type insertion struct{ line, column, width int }

// Original returns the place that a line and column came from, or zeros for
// code that the transform made up. All count from 1, columns in code points.
func (m *Map) Original(line, column int) (int, int) {
	if m.decoded == nil {
		var err error
		if m.decoded, err = sourcemap.Parse("", m.encoded); err != nil {
			return 0, 0
		}
	}
	for _, in := range m.prefixes {
		if in.line == line {
			column = max(column-in.width, 1)
		}
	}
	_, _, line, column, ok := m.decoded.Source(line, column-1)
	if !ok {
		return 0, 0
	}
	return m.unmask(line, column)
}

// unmask takes a column in UTF-16 units from 0, in the text that the parser saw.
func (m *Map) unmask(line, units int) (int, int) {
	for _, in := range m.insertions {
		if in.line == line && units > in.column {
			units = max(units-in.width, in.column)
		}
	}
	column := 1
	for _, r := range Line(m.text, line) {
		if units -= utf16.RuneLen(r); units < 0 {
			break
		}
		column++
	}
	return line, column
}

func lineStarts(text string) []int {
	starts := []int{0}
	for i, r := range text {
		if (r < ' ' || r > '~') && strings.ContainsRune(lineEnds, r) && !strings.HasPrefix(text[i:], "\r\n") {
			starts = append(starts, i+utf8.RuneLen(r))
		}
	}
	return starts
}

// Line returns line n of text, counted from 1, or "" if there is none.
func Line(text string, n int) string {
	starts := append(lineStarts(text), len(text))
	if n < 1 || n >= len(starts) {
		return ""
	}
	return strings.TrimRight(text[starts[n-1]:starts[n]], lineEnds)
}

func utf16Length(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}
