// Package reading lists the ways in which servers understand one request target.
// A rule can be trusted to match a request only if it matches every reading.
package reading

import (
	"slices"
	"strings"
)

// steps are what a server, or a proxy before it, may do to a path before it routes it.
var steps = [...]func(string) string{
	func(p string) string { return unescape(p, isUnreserved) },
	decodeAllBut(";/?:@&=+$,#"), // as JavaScript's decodeURI does
	decodeAllBut(`/\`),
	decodeAllBut("/"), // as a router does that splits first
	Unescape,
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	dropParameters,
	mergeSlashes,
	endAt(";"),
	endAt("?#"),
	endAt("\x00"),
}

func isUnreserved(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || strings.IndexByte("-._~", c) >= 0
}

func decodeAllBut(kept string) func(string) string {
	return func(p string) string { return unescape(p, func(c byte) bool { return strings.IndexByte(kept, c) < 0 }) }
}

func endAt(marks string) func(string) string {
	return func(p string) string {
		if i := strings.IndexAny(p, marks); i >= 0 {
			return p[:i]
		}
		return p
	}
}

func dropParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	out, dropping := make([]byte, 0, len(path)), false
	for _, c := range []byte(path) {
		if dropping = c == ';' || dropping && c != '/'; !dropping {
			out = append(out, c)
		}
	}
	return string(out)
}

func mergeSlashes(path string) string {
	if !strings.Contains(path, "//") {
		return path
	}
	return string(slices.CompactFunc([]byte(path), func(a, b byte) bool { return a == '/' && b == '/' }))
}

// Plain reports whether all servers read path as it is.
func Plain(path string) bool {
	return !strings.ContainsAny(path, "%;\\?#\x00") && !strings.Contains(path, "//")
}

// Path is a request's path and a rule's, as one server reads both.
type Path struct{ Request, Rule string }

// Paths returns p and all that the steps make of it, in any order and any number of
// times. It tells spend the bytes that it is about to read, and stops short if that
// reports false.
func Paths(p Path, spend func(int) bool) []Path {
	all := []Path{p}
	if Plain(p.Request) && Plain(p.Rule) {
		return all
	}
	seen := map[Path]bool{p: true}
	for i := 0; i < len(all); i++ {
		const overhead = 16
		from := all[i]
		if !spend(len(steps) * (len(from.Request) + len(from.Rule) + overhead)) {
			break
		}
		for _, step := range steps {
			if next := (Path{step(from.Request), step(from.Rule)}); !seen[next] {
				all, seen[next] = append(all, next), true
			}
		}
	}
	return all
}

// Wanders reports whether some server could find "." or ".." in path, after
// which there is no telling where it leads.
func Wanders(path string) bool {
	full := Unescape(Unescape(path))
	// Escapes three deep, IIS's %uXXXX and overlong UTF-8 are only ever disguises.
	if Unescape(full) != full || wideEscape(full) ||
		strings.IndexByte(full, 0xc0) >= 0 || strings.IndexByte(full, 0xc1) >= 0 || strings.Contains(full, "\xe0\x80") {
		return true
	}
	// URL parsers drop tabs and line ends, and Unicode normalisation folds wide forms.
	full = strings.Map(func(r rune) rune {
		switch r {
		case '\t', '\r', '\n':
			return -1
		case '\\', '／', '＼':
			return '/'
		case '．', '․', '‥', '﹒':
			return '.'
		}
		return r
	}, full)
	for segment := range strings.SplitSeq(full, "/") {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.TrimFunc(segment, func(r rune) bool { return r <= ' ' }); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

func wideEscape(s string) bool {
	for _, after := range strings.Split(s, "%")[1:] {
		if len(after) >= 5 && after[0]|0x20 == 'u' && strings.Trim(after[1:5], upperHex+"abcdef") == "" {
			return true
		}
	}
	return false
}

func escapeAt(s string, i int) (byte, bool) {
	if s[i] != '%' || i+2 >= len(s) {
		return 0, false
	}
	high, low := hexValue(s[i+1]), hexValue(s[i+2])
	return high<<4 | low, high|low < 16
}

// hexValue is 16 for what is not a digit.
func hexValue(c byte) byte {
	switch letter := c | 0x20; {
	case c >= '0' && c <= '9':
		return c - '0'
	case letter >= 'a' && letter <= 'f':
		return letter - 'a' + 10
	}
	return 16
}

// Unescape decodes the well-formed escapes in s, and leaves the rest.
func Unescape(s string) string { return unescape(s, func(byte) bool { return true }) }

func unescape(s string, wanted func(byte) bool) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if b, ok := escapeAt(s, i); ok && wanted(b) {
			out, i = append(out, b), i+2
		} else {
			out = append(out, s[i])
		}
	}
	return string(out)
}

const upperHex = "0123456789ABCDEF"

// Escape encodes the bytes that a path cannot hold. Escapes stay as they are.
func Escape(path string) string {
	out := make([]byte, 0, len(path))
	for i, c := range []byte(path) {
		_, escaped := escapeAt(path, i)
		if escaped || c > ' ' && c < 0x7f && strings.IndexByte("\"#%<>?\\^`{|}", c) < 0 {
			out = append(out, c)
		} else {
			out = append(out, '%', upperHex[c>>4], upperHex[c&15])
		}
	}
	return string(out)
}

// Canonical is Escape with all escapes in upper case, which changes no reading.
func Canonical(path string) string {
	path = Escape(path)
	if !strings.Contains(path, "%") {
		return path
	}
	out := []byte(path)
	for i := range out {
		if b, ok := escapeAt(path, i); ok {
			out[i+1], out[i+2] = upperHex[b>>4], upperHex[b&15]
		}
	}
	return string(out)
}

// Pair is a decoded key of a query with one of its values.
type Pair struct{ Key, Value string }

// Queries returns the readings of a query: some servers split it at ";" too, and
// some end it at "#".
func Queries(query string) (all [][]Pair) {
	short, _, _ := strings.Cut(query, "#")
	for _, q := range slices.Compact([]string{query, strings.ReplaceAll(query, ";", "&"), short, strings.ReplaceAll(short, ";", "&")}) {
		var pairs []Pair
		for pair := range strings.SplitSeq(strings.ReplaceAll(q, "+", " "), "&") {
			if key, value, _ := strings.Cut(pair, "="); pair != "" {
				pairs = append(pairs, Pair{Unescape(key), Unescape(value)})
			}
		}
		all = append(all, pairs)
	}
	return all
}
