// Package reading lists the ways in which servers understand one request target.
// A rule can be trusted to match a request only if it matches every reading.
package reading

import (
	"slices"
	"strconv"
	"strings"
)

// Style is a set of things that a server may do to a path before it routes it.
// The zero Style does none of them.
type Style uint8

const (
	decodeOnce Style = 1 << iota
	decodeTwice
	backslashes // are slashes
	parameters  // after ";" are dropped from each segment
	mergeSlashes
	truncate // at a decoded "?", "#" or NUL
)

// Styles returns the styles that may tell paths such as these apart.
func Styles(paths ...string) []Style {
	var matter Style
	for _, path := range paths {
		if !strings.ContainsAny(path, "%;\\?#\x00") && !strings.Contains(path, "//") {
			continue
		}
		once := Unescape(path)
		full := Unescape(once)
		for flag, applies := range map[Style]bool{
			decodeOnce:   once != path,
			decodeTwice:  full != once,
			backslashes:  strings.Contains(full, `\`),
			parameters:   strings.Contains(full, ";"),
			mergeSlashes: strings.ContainsAny(full, `;\`) || strings.Contains(full, "//"),
			truncate:     strings.ContainsAny(full, "?#\x00"),
		} {
			if applies {
				matter |= flag
			}
		}
	}
	all := []Style{0}
	for s := Style(1); s <= matter; s++ {
		if s&^matter == 0 {
			all = append(all, s)
		}
	}
	return all
}

// Apply returns path as a server of this style sees it.
func (s Style) Apply(path string) string {
	switch {
	case s&decodeTwice != 0:
		path = Unescape(Unescape(path))
	case s&decodeOnce != 0:
		path = Unescape(path)
	}
	if i := strings.IndexAny(path, "?#\x00"); s&truncate != 0 && i >= 0 {
		path = path[:i]
	}
	if s&backslashes != 0 {
		path = strings.ReplaceAll(path, `\`, "/")
	}
	if s&parameters != 0 && strings.Contains(path, ";") {
		segments := strings.Split(path, "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		path = strings.Join(segments, "/")
	}
	for s&mergeSlashes != 0 && strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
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
	b, err := strconv.ParseUint(s[i+1:i+3], 16, 8)
	return byte(b), err == nil
}

// Unescape decodes the well-formed escapes in s, and leaves the rest.
func Unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if b, ok := escapeAt(s, i); ok {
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
