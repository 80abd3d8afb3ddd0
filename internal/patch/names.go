package patch

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const devNull = "/dev/null"

// gitQuote writes a name as git does: in C's notation, unless it is printable ASCII.
func gitQuote(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		switch i := strings.IndexByte("\a\b\t\n\v\f\r\"\\", c); {
		case i >= 0:
			b.WriteString(`\` + `abtnvfr"\`[i:i+1])
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(name) && !strings.Contains(name, " /") { // git cannot read that back without quotes
		return name
	}
	return `"` + b.String() + `"`
}

// quotePath makes a name fit for a message.
func quotePath(name string) string {
	if name == "" || len(name) > 200 || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return excerpt(name)
	}
	return name
}

// cutQuoted reads a quoted name from the start of text.
func cutQuoted(text string) (name, rest string, ok bool) {
	if rest, ok = strings.CutPrefix(text, `"`); !ok {
		return "", "", false
	}
	var b []byte
	for rest != "" && rest[0] != '"' {
		if rest[0] != '\\' { // by the byte, since a name need not be UTF-8
			b, rest = append(b, rest[0]), rest[1:]
			continue
		}
		c, wide, tail, err := strconv.UnquoteChar(rest, '"')
		if err != nil || wide {
			return "", "", false
		}
		b, rest = append(b, byte(c)), tail
	}
	rest, ok = strings.CutPrefix(rest, `"`)
	return string(b), rest, ok
}

func unquotePath(text string) string {
	if name, _, ok := cutQuoted(text); ok {
		return name
	}
	return text
}

// headerName returns the name on a "---" or "+++" line, where a tab and a date may follow it.
func headerName(line string) string {
	name, _, tabbed := strings.Cut(line[len("--- "):], "\t")
	if !tabbed {
		name = strings.TrimSpace(name)
	}
	return unquotePath(name)
}

// gitName returns the one file that the two names after "diff --git" stand for, or
// nothing. They may hold spaces, and start with a folder that only tells them apart.
func gitName(names string) string {
	old, next, quoted := cutQuoted(names)
	if quoted {
		next = unquotePath(strings.TrimPrefix(next, " "))
	} else if half := len(names) / 2; len(names)%2 == 1 && names[half] == ' ' {
		old, next = names[:half], names[half+1:]
	}
	if old == next {
		return old
	}
	return commonName(old, next)
}

// commonName returns what follows the first folder of both names, if that is the same.
func commonName(old, next string) string {
	_, old, _ = strings.Cut(old, "/")
	_, next, _ = strings.Cut(next, "/")
	if old != next {
		return ""
	}
	return old
}
