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
	Method  []string      `json:"method,omitzero"`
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
	size     int // of compiled, in steps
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

// subject is a request, with its readings worked out once for all rules.
type subject struct {
	*Request
	*budget
	wanders bool
	paths   []reading.Path // the first is as it was sent
	queries [][]reading.Pair
}

const (
	// callSteps is the cost of looking at a rule, a header or a pair at all.
	callSteps = 4
	// scanSteps is the cost of a byte that is decoded and split several times.
	scanSteps = 16
)

func (s *subject) matches(m *matcher, text string) bool {
	if m == nil {
		return s.spend(callSteps)
	}
	return s.matchesAs(m, m.text(), text)
}

// matchesAs is matches with another spelling of what the matcher wants.
func (s *subject) matchesAs(m *matcher, want, text string) bool {
	if m.Regex != nil {
		return s.spend(4*callSteps+m.size*(len(text)+1)) && m.compiled.MatchString(text)
	}
	if m.StartsWith != nil {
		text = text[:min(len(text), len(want))]
	}
	return s.spend(callSteps+min(len(text), len(want))/4) && (text == want || m.fold && strings.EqualFold(text, want))
}

func (m *match) fit(s *subject) fit {
	if m == nil {
		return fitYes
	}
	s.spend(callSteps + len(m.Method))
	result := fitYes
	if m.Method != nil && !slices.Contains(m.Method, s.Method) {
		// An empty list may mean every method or none.
		if len(m.Method) > 0 && !slices.ContainsFunc(m.Method, func(method string) bool { return strings.EqualFold(method, s.Method) }) {
			return fitNo
		}
		result = fitUnsure
	}
	for i := 0; i < len(m.Headers) && result > fitNo && !s.spent(); i++ {
		result = min(result, m.Headers[i].fitHeader(s))
	}
	if m.Query != nil && result > fitNo && !s.spent() {
		result = min(result, m.fitQuery(s))
	}
	if !m.Path.anyPath() && result > fitNo && !s.spent() {
		result = min(result, m.Path.fitPath(s))
	}
	if s.spent() {
		return fitUnsure
	}
	return result
}

func (want pairMatcher) fitHeader(s *subject) fit {
	if s.matches(want.Key, "Host") && s.matches(want.Value, s.Host) {
		return fitYes
	}
	result := fitNo
	for name, values := range s.Header { // all of them, or the cost would depend on the map's order
		if !s.spend(callSteps + len(name)) {
			break
		}
		// CGI and its heirs take X_Name for X-Name.
		most := fitYes
		if name == "Host" || !s.matches(want.Key, name) {
			if most = fitUnsure; !strings.Contains(name, "_") || !s.matches(want.Key, dashed(name)) {
				continue
			}
		}
		for i := 0; i < len(values) && !s.spent(); i++ {
			readings := []string{values[i]}
			if name == "Cookie" && s.spend(len(values[i])*callSteps) {
				readings = append(readings, cookieOverHTTP2(values[i]))
			}
			result = max(result, min(most, fitOf(readings, func(value string) bool { return s.matches(want.Value, value) })))
		}
	}
	return result
}

// cookieOverHTTP2 is a Cookie header once it has been split for HTTP/2 and joined again.
func cookieOverHTTP2(value string) string {
	crumbs := strings.Split(value, ";")
	for i := range crumbs {
		crumbs[i] = strings.TrimLeft(crumbs[i], " ")
	}
	return strings.TrimSuffix(strings.Join(crumbs, "; "), "; ")
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

func (m *match) fitQuery(s *subject) fit {
	if s.queries == nil {
		if !s.spend(scanSteps * len(s.Query)) {
			return fitUnsure
		}
		s.queries = reading.Queries(s.Query)
	}
	return fitOf(s.queries, func(pairs []reading.Pair) bool {
		for _, want := range m.Query {
			if !slices.ContainsFunc(pairs, func(p reading.Pair) bool {
				return s.spent() || s.matches(want.Key, p.Key) && s.matches(want.Value, p.Value)
			}) || s.spent() {
				return false
			}
		}
		return true
	})
}

// mayWander reports whether the path could lead anywhere.
func (s *subject) mayWander() bool {
	if s.paths == nil {
		if !s.spend(scanSteps * len(s.Path)) {
			return true
		}
		path := reading.Canonical(s.Path)
		if s.wanders, s.paths = reading.Wanders(path), []reading.Path{{Request: path}}; !s.wanders {
			s.paths = reading.Paths(s.paths[0], s.spend)
		}
	}
	return s.wanders
}

// fitPath reads the rule's path in the same way as the request's, so that a rule
// for /projects/a%2Fb covers just that.
func (m *matcher) fitPath(s *subject) fit {
	if s.mayWander() || !s.spend(len(m.text())) {
		return fitUnsure
	}
	want := reading.Canonical(m.text())
	if reading.Plain(want) {
		return fitOf(s.paths, func(p reading.Path) bool { return s.matchesAs(m, want, p.Request) })
	}
	both := reading.Paths(reading.Path{Request: s.paths[0].Request, Rule: want}, s.spend)
	return fitOf(both, func(p reading.Path) bool { return s.matchesAs(m, p.Rule, p.Request) })
}
