// Package hostname checks domain names and matches them against patterns.
package hostname

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxName  = 253
	maxLabel = 63
)

// Clean returns name in lower case and without its final dot. It reports false
// for all but ASCII host names, and for what a resolver could take for an
// address, such as 0x7f.1.
func Clean(name string) (string, bool) {
	name = strings.TrimSuffix(name, ".")
	if len(name) > maxName {
		return "", false
	}
	last := ""
	for last = range strings.SplitSeq(name, ".") {
		if !validLabel(last) {
			return "", false
		}
	}
	if numeric(strings.ToLower(last)) {
		return "", false
	}
	return strings.ToLower(name), true
}

func validLabel(label string) bool {
	for _, c := range []byte(label) {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return false
		}
	}
	return label != "" && len(label) <= maxLabel
}

func numeric(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// ASCII returns the form in which clients send an international name. It
// returns any other text as it is.
func ASCII(name string) string {
	if utf8.RuneCountInString(name) == len(name) {
		return name
	}
	if ascii, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToASCII(name); err == nil {
		return ascii
	}
	return name
}

// Pattern is a name in which a first label "*" stands for one or more labels,
// and any other for exactly one.
type Pattern struct {
	labels []string // from the right
	Port   uint16   // 0 is any
}

// Parse reads NAME or NAME:PORT.
func Parse(text string) (Pattern, error) {
	if _, err := netip.ParsePrefix(text); err == nil {
		return Pattern{}, errAddress
	}
	if strings.Contains(text, "/") {
		return Pattern{}, errors.New("expected a domain such as api.example.com, with no scheme or path")
	}
	name, port, hasPort := strings.Cut(text, ":")
	if _, err := netip.ParseAddr(name); err == nil || strings.Contains(port, ":") {
		return Pattern{}, errAddress
	}
	var p Pattern
	if hasPort {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return Pattern{}, errors.New("the port must be a number from 1 to 65535")
		}
		p.Port = uint16(n)
	}
	name = strings.TrimSuffix(ASCII(name), ".")
	for label := range strings.SplitSeq(name, ".") {
		if label != "*" && strings.Contains(label, "*") {
			return Pattern{}, errors.New("* must be a whole label, as in *.example.com")
		}
	}
	if _, ok := Clean(strings.ReplaceAll(name, "*", "x")); !ok || strings.HasSuffix(name, ".") {
		return Pattern{}, errors.New("expected a domain such as example.com, *.example.com or example.com:8443")
	}
	p.labels = strings.Split(strings.ToLower(name), ".")
	slices.Reverse(p.labels)
	return p, nil
}

var errAddress = errors.New("expected a domain; addresses belong under subnets")

func (p Pattern) String() string {
	labels := slices.Clone(p.labels)
	slices.Reverse(labels)
	if p.Port == 0 {
		return strings.Join(labels, ".")
	}
	return strings.Join(labels, ".") + ":" + strconv.Itoa(int(p.Port))
}

// AnyName reports whether the name in p is "*".
func (p Pattern) AnyName() bool { return len(p.labels) == 1 && p.labels[0] == "*" }

// Match reports whether p covers a port of a name from [Clean].
func (p Pattern) Match(name string, port uint16) bool {
	return (p.Port == 0 || p.Port == port) && p.MatchName(name)
}

// Suffix returns the labels after the last star, in which all that p covers ends.
func (p Pattern) Suffix() string {
	name, _, _ := strings.Cut(p.String(), ":")
	return strings.TrimPrefix(name[strings.LastIndexByte(name, '*')+1:], ".")
}

// Covers reports whether p covers all that q does.
func (p Pattern) Covers(q Pattern) bool {
	name, _, _ := strings.Cut(q.String(), ":") // only a star matches a star
	return p.Match(name, q.Port)
}

// MatchName is Match on any port.
func (p Pattern) MatchName(name string) bool {
	for i, want := range p.labels {
		if name == "" {
			return false
		}
		if p.rank(i) == rankRest {
			return true
		}
		dot := strings.LastIndexByte(name, '.')
		if want != "*" && want != name[dot+1:] {
			return false
		}
		name = name[:max(dot, 0)]
	}
	return name == ""
}

const (
	rankLiteral = iota
	rankOne
	rankRest
)

func (p Pattern) rank(i int) int {
	switch {
	case p.labels[i] != "*":
		return rankLiteral
	case i < len(p.labels)-1:
		return rankOne
	}
	return rankRest
}

// Compare orders the more specific pattern first. Read from the right, a label
// beats an inner star, which beats a leading star; then a port beats none. Two
// different patterns that cover the same name and port never tie.
func Compare(a, b Pattern) int {
	for i := range min(len(a.labels), len(b.labels)) {
		if c := cmp.Compare(a.rank(i), b.rank(i)); c != 0 {
			return c
		}
	}
	return cmp.Or(cmp.Compare(len(b.labels), len(a.labels)), cmp.Compare(b.Port, a.Port))
}
