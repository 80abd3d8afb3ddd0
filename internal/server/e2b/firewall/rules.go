package firewall

import (
	"crypto/rand"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

// rule is a domain's list of rules, as a policy has it.
type rule struct {
	pattern hostname.Pattern
	list    []object
}

// ruleSet has the most specific first.
type ruleSet []rule

// over returns the list that applies to a domain as a whole.
func (rules ruleSet) over(d hostname.Pattern) []object {
	for _, r := range rules {
		if r.pattern.Covers(d) {
			return r.list
		}
	}
	return []object{}
}

// readRules also fills in the secrets, and the rules to show.
func (f *Firewall) readRules(given map[string][]e2bwire.Rule) (rules ruleSet, err error) {
	f.Shown.Rules = nil
	if len(given) > 0 {
		f.Shown.Rules = map[string][]e2bwire.Rule{}
	}
	for domain, list := range given {
		pattern, ok := parseDomain(domain)
		if !ok || pattern.AnyName() {
			return nil, api.Invalid.Errorf("%.100q in rules is not a domain such as example.com or *.example.com", domain)
		} else if f.Shown.Rules[pattern.String()] != nil {
			return nil, api.Invalid.Errorf("rules has %s twice", pattern)
		}
		headers, shown := map[string]string{}, []e2bwire.Rule{}
		for _, r := range list {
			names := map[string]string{}
			for name, value := range r.Transform.Headers {
				if !httpguts.ValidHeaderFieldValue(value) {
					return nil, api.Invalid.Errorf("the header %.100q for %s holds a line end or another control character", name, pattern)
				} else if strings.Contains(value, "${e2b.") {
					return nil, api.Invalid.Errorf("Paddock does not serve E2B's stored secrets and identity tokens, which the header %.100q refers to", name)
				}
				headers[http.CanonicalHeaderKey(name)], names[name] = f.refer(name, value), template.Redacted
			}
			shown = append(shown, e2bwire.Rule{Transform: e2bwire.Transform{Headers: names}})
		}
		f.Shown.Rules[pattern.String()] = shown
		r := rule{pattern, []object{}}
		if len(headers) > 0 {
			r.list = []object{{"transform": []object{{"headers": headers}}}}
		}
		rules = append(rules, r)
	}
	slices.SortFunc(rules, func(a, b rule) int { return hostname.Compare(a.pattern, b.pattern) })
	return rules, nil
}

var (
	plainHeader      = regexp.MustCompile(`(?i)^(accept(-language)?|content-type|user-agent|.*-version)$`)
	credentialHeader = regexp.MustCompile(`(?i)auth|key|token|secret|pass|cookie|credential|session`)
	scheme           = regexp.MustCompile(`(?i)^(bearer|basic|token) `)
)

// shortValue is the length below which a value is too common to mask in replies.
const shortValue = 8

// refer returns what stands for a header's value in the policy. That is a secret, except
// for a value that is plainly none, since masking it would spoil replies.
func (f *Firewall) refer(header, value string) string {
	value = strings.TrimSpace(value)
	if value == "" || !credentialHeader.MatchString(header) && (len(value) < shortValue || plainHeader.MatchString(header)) {
		return strings.ReplaceAll(value, "${", "$${")
	}
	// A new name each time keeps an old policy from ever sending a new value.
	name, prefix := "E2B_"+rand.Text(), scheme.FindString(value)
	f.Secrets[name] = value[len(prefix):]
	return prefix + "${secret:" + name + "}"
}
