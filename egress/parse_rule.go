package egress

import (
	"net/http"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/document"
	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

const (
	defaultAsk = 5 * time.Minute
	maxAsk     = 24 * time.Hour
	maxHeaders = 100
	// maxRegexCost bounds the instructions of all of a policy's regular expressions together.
	maxRegexCost = 50_000
)

func (p *parser) rule(n *document.Node) *rule {
	f := p.fields(n, "match", "transform", "forwardURL", "forwardHeaders", "response", "ask", "plainHTTP")
	r := &rule{match: p.match(f["match"]), ask: p.ask(f["ask"]), plainHTTP: read(p, f["plainHTTP"], (*document.Node).Bool), action: ActionAllow}
	actions := slices.DeleteFunc([]string{"transform", "forwardURL", "response"}, func(key string) bool { return f[key] == nil })
	switch {
	case len(actions) > 1:
		p.fail(n, "a rule has one action, and this has %s", strings.Join(actions, " and "))
	case len(actions) == 0 && r.ask == 0:
		p.fail(n, "a rule needs one of transform, forwardURL, response or ask")
	case f["forwardHeaders"] != nil && f["forwardURL"] == nil:
		p.fail(f["forwardHeaders"], "this needs a forwardURL")
	case f["response"] != nil:
		if r.action, r.response = ActionRespond, p.response(f["response"]); r.ask > 0 {
			p.fail(f["ask"], "a response sends nothing, so there is nothing to ask about")
		}
	case f["forwardURL"] != nil:
		r.action, r.forward, r.headers = ActionForward, p.forwardURL(f["forwardURL"]), p.headers(nil, f["forwardHeaders"])
		if r.headers != nil && r.forward.Scheme == "http" && !r.plainHTTP {
			p.fail(f["forwardHeaders"], `these would go over plain HTTP; use https, or add "plainHTTP": true`)
		}
	default:
		for _, item := range p.items(f["transform"]) {
			r.headers = p.headers(r.headers, p.fields(item, "headers")["headers"])
		}
		if r.headers != nil {
			r.action = ActionTransform
		}
	}
	return r
}

func (p *parser) ask(n *document.Node) time.Duration {
	if n == nil || n.Kind != document.Object && !read(p, n, (*document.Node).Bool) {
		return 0
	}
	if n.Kind == document.Object {
		if timeout := p.fields(n, "timeout")["timeout"]; timeout != nil {
			d, err := time.ParseDuration(read(p, timeout, (*document.Node).Scalar))
			if err != nil || d <= 0 || d > maxAsk {
				p.fail(timeout, "expected a duration such as 30s or 10m, of at most 24h")
			}
			return d
		}
	}
	return defaultAsk
}

// headerName checks the key of n.
func (p *parser) headerName(n *document.Node) string {
	name := http.CanonicalHeaderKey(n.Key)
	if !httpguts.ValidHeaderFieldName(name) {
		// Not n's own path: a key such as "Authorization: Bearer x" is a value too.
		p.note(&document.Error{Line: n.Line, Column: n.Column, Message: "the key of this value is not a header name"})
	} else if name == "Content-Length" || slices.Contains(hopHeaders[:], name) {
		p.note(n.KeyErrorf("this header belongs to the connection, and cannot be set"))
	}
	return name
}

// headers adds the members of n to all. A later value replaces an earlier one.
func (p *parser) headers(all []header, n *document.Node) []header {
	for _, m := range p.members(n) {
		h := header{name: p.headerName(m), text: read(p, m, (*document.Node).Scalar)}
		var err error
		if h.value, err = template.Parse(h.text); err != nil {
			p.fail(m, "%v", err)
		}
		if h.name == "Host" && (h.text == "" || !httpguts.ValidHostHeader(h.text)) {
			p.fail(m, "expected a host name")
		}
		if all = append(slices.DeleteFunc(all, func(old header) bool { return old.name == h.name }), h); len(all) > maxHeaders {
			p.fail(m, "more than the limit of %d headers", maxHeaders)
			return nil
		}
	}
	slices.SortFunc(all, func(a, b header) int { return strings.Compare(a.name, b.name) })
	return all
}

func (p *parser) forwardURL(n *document.Node) *url.URL {
	text := p.text(n)
	u, err := url.Parse(text)
	if err == nil {
		_, err = targetOf(u)
	}
	switch {
	case err != nil:
		p.fail(n, "expected a URL such as https://proxy.example.com/path")
		return &url.URL{}
	case u.User != nil || strings.ContainsAny(text, "?#") || strings.Contains(text, "${"):
		p.fail(n, "this URL cannot have a user, a query, a fragment or a secret; use forwardHeaders for a credential")
	}
	return u
}

func (p *parser) response(n *document.Node) *response {
	f := p.fields(n, "statusCode", "headers", "body", "contentType")
	status, err := p.require(n, f, "statusCode").Int(200, 599)
	p.note(err)
	value := func(n *document.Node) string {
		text := read(p, n, (*document.Node).Scalar)
		if !httpguts.ValidHeaderFieldValue(text) || strings.Contains(text, "${secret:") {
			p.fail(n, "this goes to the sandbox, and cannot hold a control character or a secret")
		}
		return text
	}
	r := &response{StatusCode: int(status), Body: p.text(f["body"]), ContentType: value(f["contentType"]), Headers: map[string]string{}}
	for _, m := range p.members(f["headers"]) {
		r.Headers[p.headerName(m)] = value(m)
	}
	switch {
	case r.Body == "":
	case status == http.StatusNoContent || status == http.StatusResetContent || status == http.StatusNotModified:
		p.fail(f["body"], "a response with status %d has no body", status)
	case r.ContentType == "":
		p.fail(f["body"], "a body needs a contentType")
	}
	return r
}

func (p *parser) match(n *document.Node) *match {
	f := p.fields(n, "path", "method", "queryString", "headers")
	m := &match{Path: p.matcher(f["path"], false), Query: p.pairs(f["queryString"], false), Headers: p.pairs(f["headers"], true)}
	if m.Path != nil && m.Path.Regex == nil && !m.Path.anyPath() && !strings.HasPrefix(m.Path.text(), "/") {
		p.fail(f["path"], "a path starts with /")
	}
	if m.Path != nil && m.Path.Regex == nil && strings.ContainsAny(m.Path.text(), "?#") {
		p.fail(f["path"], "a path ends before ? and #; match a query with queryString")
	}
	for _, item := range p.items(f["method"]) {
		method := p.text(item)
		if m.Method = append(m.Method, method); !httpguts.ValidHeaderFieldName(method) || method == "*" {
			p.fail(item, "expected a method such as GET")
		}
	}
	if f["method"] != nil && m.Method == nil {
		m.Method = []string{}
	}
	if m.Path == nil && m.Method == nil && m.Query == nil && m.Headers == nil {
		return nil
	}
	return m
}

func (p *parser) pairs(list *document.Node, foldKeys bool) (all []pairMatcher) {
	for _, n := range p.items(list) {
		f := p.fields(n, "key", "value")
		all = append(all, pairMatcher{p.matcher(f["key"], foldKeys), p.matcher(f["value"], false)})
	}
	return all
}

func (p *parser) matcher(n *document.Node, fold bool) *matcher {
	if n == nil {
		return nil
	}
	m := &matcher{fold: fold}
	if n.Kind != document.Object {
		p.fail(n, "expected an object with one of exact, startsWith or regex, found %v", n.Kind)
	}
	f := p.fields(n, "exact", "startsWith", "regex")
	if len(f) != 1 {
		p.fail(n, "expected exactly one of exact, startsWith or regex")
	}
	for key, field := range map[string]**string{"exact": &m.Exact, "startsWith": &m.StartsWith, "regex": &m.Regex} {
		if f[key] != nil {
			*field = new(read(p, f[key], (*document.Node).Scalar))
		}
	}
	if m.Regex != nil && p.err == nil {
		before := p.regexCost
		m.compiled = p.regex(f["regex"], *m.Regex, fold)
		m.size = p.regexCost - before
	}
	return m
}

func (p *parser) regex(n *document.Node, expr string, fold bool) *regexp.Regexp {
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		p.fail(n, "%v", err)
		return nil
	}
	if p.regexCost += regexCost(tree); p.regexCost > maxRegexCost {
		p.fail(n, "the policy's regular expressions are larger than the limit of %d steps", maxRegexCost)
		return nil
	}
	if fold {
		expr = "(?i)" + expr
	}
	compiled, err := regexp.Compile(expr)
	if err != nil {
		p.fail(n, "%v", err)
	}
	return compiled
}

// regexCost estimates the size of a compiled expression without compiling it.
func regexCost(re *syntax.Regexp) int {
	cost := 1
	if re.Op == syntax.OpLiteral {
		cost = len(re.Rune)
	}
	for _, sub := range re.Sub {
		cost += regexCost(sub)
	}
	return cost * max(1, re.Min, re.Max)
}
