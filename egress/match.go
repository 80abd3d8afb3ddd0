package egress

import (
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress/reading"
)

// fit is whether a request matches. It is unsure if servers differ on that.
type fit int

const (
	fitNo fit = iota
	fitUnsure
	fitYes
)

// fitOf tries each reading of a request.
func fitOf[T any](readings []T, matches func(T) bool) fit {
	first := matches(readings[0])
	switch {
	case slices.ContainsFunc(readings[1:], func(r T) bool { return matches(r) != first }):
		return fitUnsure
	case first:
		return fitYes
	}
	return fitNo
}

type match struct {
	Path    *matcher      `json:"path,omitempty"`
	Method  []string      `json:"method,omitempty"`
	Query   []pairMatcher `json:"queryString,omitempty"`
	Headers []pairMatcher `json:"headers,omitempty"`
}

type pairMatcher struct {
	Key   *matcher `json:"key,omitempty"`
	Value *matcher `json:"value,omitempty"`
}

// matcher has one of its exported fields. A nil matcher matches everything.
type matcher struct {
	Exact      *string `json:"exact,omitempty"`
	StartsWith *string `json:"startsWith,omitempty"`
	Regex      *string `json:"regex,omitempty"`

	compiled *regexp.Regexp
	fold     bool
}

func (m *matcher) text() string {
	for _, text := range []*string{m.Exact, m.StartsWith} {
		if text != nil {
			return *text
		}
	}
	return ""
}

func (m *matcher) anyPath() bool {
	return m == nil || m.StartsWith != nil && (*m.StartsWith == "" || *m.StartsWith == "/")
}

func (m *matcher) matches(s string) bool { return m == nil || m.matchesAs(m.text(), s) }

// matchesAs is matches with another spelling of the matcher's text.
func (m *matcher) matchesAs(text, s string) bool {
	if m.Regex != nil {
		return m.compiled.MatchString(s)
	}
	if m.StartsWith != nil {
		s = s[:min(len(s), len(text))]
	}
	return s == text || m.fold && strings.EqualFold(s, text)
}

// subject is a request, with its readings worked out once for all rules.
type subject struct {
	*Request
	wanders bool
	paths   map[reading.Style]string
	styles  []reading.Style
	queries [][]reading.Pair
}

func (m *match) fit(s *subject) fit {
	if m == nil {
		return fitYes
	}
	result := fitYes
	if m.Method != nil && !slices.Contains(m.Method, s.Method) {
		if !slices.ContainsFunc(m.Method, func(method string) bool { return strings.EqualFold(method, s.Method) }) {
			return fitNo
		}
		result = fitUnsure
	}
	for _, want := range m.Headers {
		result = min(result, want.fitHeader(s))
	}
	if m.Query != nil && result > fitNo {
		result = min(result, m.fitQuery(s))
	}
	if !m.Path.anyPath() && result > fitNo {
		result = min(result, m.Path.fitPath(s))
	}
	return result
}

func (want pairMatcher) fitHeader(s *subject) fit {
	if want.Key.matches("Host") && want.Value.matches(s.Host) {
		return fitYes
	}
	result := fitNo
	for name, values := range s.Header {
		// CGI and its heirs take X_Name for X-Name.
		if exact := want.Key.matches(name); (exact || want.Key.matches(dashed(name))) && slices.ContainsFunc(values, want.Value.matches) {
			if result = fitUnsure; exact {
				return fitYes
			}
		}
	}
	return result
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

func (m *match) fitQuery(s *subject) fit {
	if s.queries == nil {
		s.queries = reading.Queries(s.Query)
	}
	return fitOf(s.queries, func(pairs []reading.Pair) bool {
		for _, want := range m.Query {
			if !slices.ContainsFunc(pairs, func(p reading.Pair) bool { return want.Key.matches(p.Key) && want.Value.matches(p.Value) }) {
				return false
			}
		}
		return true
	})
}

// fitPath reads the rule's path in the same style as the request's, so that a rule
// for /projects/a%2Fb covers just that.
func (m *matcher) fitPath(s *subject) fit {
	if s.paths == nil {
		path := reading.Canonical(s.Path)
		s.wanders, s.styles, s.paths = reading.Wanders(path), reading.Styles(path), map[reading.Style]string{0: path}
	}
	if s.wanders {
		return fitUnsure
	}
	text, styles := reading.Canonical(m.text()), s.styles
	if len(reading.Styles(text)) > 1 {
		styles = reading.Styles(text, s.paths[0])
	}
	return fitOf(styles, func(style reading.Style) bool {
		if _, ok := s.paths[style]; !ok {
			s.paths[style] = style.Apply(s.paths[0])
		}
		return m.matchesAs(style.Apply(text), s.paths[style])
	})
}
