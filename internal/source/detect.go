package source

import "strings"

// HasTypeArguments reports whether text may hold a call such as f<T>(x). That
// is the one form of TypeScript that is also JavaScript with another meaning
// (two comparisons). A wrong yes costs only the time of a transform.
func HasTypeArguments(text string) bool {
	var open []bool // for each unclosed <, whether a name came right before it
	for i := 1; i < len(text)-1; i++ {
		switch text[i] {
		case '<':
			open = append(open, isNameByte(text[i-1]))
		case '>':
			if len(open) == 0 || text[i-1] == '=' {
				continue
			}
			if open[len(open)-1] && strings.IndexByte("(`", text[i+1]) >= 0 {
				return true
			}
			open = open[:len(open)-1]
		}
	}
	return false
}

func isNameByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '_' || c == '$' || c >= 0x80
}

// Callee returns the dotted name that the call at a column of line invokes, or
// "". The column, in code points from 1, is that of the opening parenthesis or
// lies in the name.
func Callee(line string, column int) string {
	at := len(line)
	for i := range line {
		if column--; column == 0 {
			at = i
			break
		}
	}
	inName := func(i int) bool { return isNameByte(line[i]) || line[i] == '.' }
	start, end := at, at
	for start > 0 && inName(start-1) {
		start--
	}
	for end < len(line) && inName(end) {
		end++
	}
	if end == len(line) || line[end] != '(' {
		return ""
	}
	return strings.Trim(line[start:end], ".")
}

// Names lists the words of text that could be identifiers, up to limit of them.
func Names(text string, limit int) (names []string) {
	seen := map[string]bool{}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < 0x80 && !isNameByte(byte(r)) }) {
		if !seen[word] && (word[0] > '9' || word[0] == '$') {
			if len(names) == limit {
				break
			}
			seen[word] = true
			names = append(names, word)
		}
	}
	return names
}
