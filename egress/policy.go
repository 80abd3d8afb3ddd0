// Package egress is the firewall between a sandbox and the network.
//
// A [Policy] is a pure decision. A [Gateway] enforces one on the connections and
// DNS queries of one sandbox, and adds credentials that the sandbox never sees.
// docs/egress.md describes the policy language.
package egress

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

// MaxPolicyBytes bounds a policy, both as it is written and as JSON.
const MaxPolicyBytes = 1 << 20

// Policy says what a sandbox may reach. It is immutable, and its zero value denies everything.
type Policy struct{ spec *spec }

// DenyAll returns the policy "deny-all". It differs from the zero Policy only in [Policy.IsZero].
func DenyAll() Policy { return Policy{&spec{}} }

// IsZero reports whether p is the zero Policy, which stands for none given. No parsed policy is.
func (p Policy) IsZero() bool { return p.spec == nil }

// AllowAll returns the policy "allow-all". Addresses that are not public stay refused.
func AllowAll() Policy {
	star, _ := hostname.Parse("*")
	return Policy{&spec{all: true, allow: []*domain{{pattern: star, place: "allow-all"}}}}
}

type spec struct {
	all                   bool      // written as "allow-all"
	allow, deny           []*domain // the most specific first
	allowIndex, denyIndex index
	allowNets, deniedNets []netip.Prefix
	strict                bool
}

type domain struct {
	pattern hostname.Pattern
	rules   []*rule
	place   string            // in the policy, as decisions name it
	shape   [sha256.Size]byte // the same for rules that differ at most in their headers' values
}

type rule struct {
	place     string
	match     *match // nil matches everything
	action    Action
	headers   []header // set by a transform, or sent to forward
	forward   *url.URL
	response  *response
	ask       time.Duration // 0 if nobody is asked
	plainHTTP bool
}

type header struct {
	name, text string
	value      template.Template
}

type response struct {
	StatusCode  int               `json:"statusCode"`
	Headers     map[string]string `json:"headers,omitempty"`
	Body        string            `json:"body,omitempty"`
	ContentType string            `json:"contentType,omitempty"`
}

func (p Policy) get() *spec {
	if p.spec == nil {
		return &spec{}
	}
	return p.spec
}

// Secrets returns, sorted, the names that the policy refers to as ${secret:NAME}.
func (p Policy) Secrets() (names []string) {
	for _, d := range p.get().allow {
		for _, r := range d.rules {
			for _, h := range r.headers {
				names = append(names, h.value.Secrets()...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Asks reports whether any rule of the policy holds requests for approval.
func (p Policy) Asks() bool { return p.get().hasRule(func(r *rule) bool { return r.ask > 0 }) }

// MarshalJSON returns the policy in full, for storage. References to secrets stay
// references, but a header value that was written out is there: show people
// [Policy.Redacted].
func (p Policy) MarshalJSON() ([]byte, error) {
	return json.Marshal(p.get().tree(func(h header) string { return h.text }))
}

// UnmarshalJSON is [ParsePolicy], except that null is the zero Policy.
func (p *Policy) UnmarshalJSON(data []byte) (err error) {
	if *p = (Policy{}); string(data) != "null" {
		*p, err = parsePolicy(data, 8*MaxPolicyBytes) // it may have been stored indented
	}
	return err
}

// Redacted returns the policy as JSON in which "<redacted>" stands for the literal
// text of the headers that rules add. [ParsePolicy] refuses such a value.
func (p Policy) Redacted() json.RawMessage {
	return encodeJSON(p.get().tree(func(h header) string { return h.value.Redact() }))
}

// String returns [Policy.Redacted].
func (p Policy) String() string { return string(p.Redacted()) }

// LogValue keeps log/slog from calling MarshalJSON.
func (p Policy) LogValue() slog.Value { return slog.StringValue(p.String()) }

type object = map[string]any

func (s *spec) tree(show func(header) string) any {
	if s.all {
		return "allow-all"
	}
	top, subnets := object{}, object{}
	for key, domains := range map[string][]*domain{"allow": s.allow, "deny": s.deny} {
		var names []string
		rules := object{}
		for _, d := range domains {
			list := []object{}
			for _, r := range d.rules {
				list = append(list, r.tree(show))
			}
			names, rules[d.pattern.String()] = append(names, d.pattern.String()), list
		}
		if slices.Sort(names); slices.ContainsFunc(domains, func(d *domain) bool { return d.rules != nil }) {
			top[key] = rules
		} else if names != nil {
			top[key] = names
		}
	}
	for key, ranges := range map[string][]netip.Prefix{"allow": s.allowNets, "deny": s.deniedNets} {
		if ranges != nil {
			subnets[key], top["subnets"] = ranges, subnets
		}
	}
	if s.strict {
		top["strict"] = true
	}
	if len(top) == 0 {
		return "deny-all"
	}
	return top
}

func (r *rule) tree(show func(header) string) object {
	o, headers := object{}, object{}
	for _, h := range r.headers {
		headers[h.name] = show(h)
	}
	switch {
	case r.action == ActionRespond:
		o["response"] = r.response
	case r.action == ActionForward:
		if o["forwardURL"] = r.forward.String(); len(headers) > 0 {
			o["forwardHeaders"] = headers
		}
	case len(headers) > 0:
		o["transform"] = []object{{"headers": headers}}
	case r.ask == 0:
		o["transform"] = []object{}
	}
	if r.match != nil {
		o["match"] = r.match
	}
	if r.ask > 0 {
		o["ask"] = object{"timeout": r.ask.String()}
	}
	if r.plainHTTP {
		o["plainHTTP"] = true
	}
	return o
}

// Warnings describes what is valid in the policy but may not be what was meant.
func (p Policy) Warnings() (all []string) {
	s := p.get()
	warn := func(place, format string, args ...any) { all = append(all, place+": "+fmt.Sprintf(format, args...)) }
	for _, d := range s.allow {
		switch last := slices.IndexFunc(d.rules, func(r *rule) bool { return r.match == nil }); {
		case last < 0 && d.rules != nil:
			warn(d.place, `a request that matches no rule passes, without credentials; to block it, end with {"response": {"statusCode": 403}}`)
		case last < len(d.rules)-1:
			warn(d.rules[last].place, "it has no match, so the rules after it never apply")
		}
		for _, r := range d.rules {
			for _, h := range r.headers {
				if h.literalCredential() {
					warn(r.place, "the value of %s is stored with the policy; write ${secret:NAME} instead", h.name)
				}
			}
			if r.match != nil && slices.ContainsFunc(r.match.Method, func(m string) bool { return m != strings.ToUpper(m) }) {
				warn(r.place, "clients send methods in upper case, which this rule does not match")
			}
			if r.match != nil && r.match.Method != nil && len(r.match.Method) == 0 {
				warn(r.place, "its list of methods is empty, so what it would match is in doubt; leave the list out to match every method")
			}
			if r.headers != nil && r.action == ActionTransform && d.pattern.AnyName() {
				warn(r.place, "its headers go to any host that the sandbox chooses")
			}
		}
	}
	for _, n := range slices.Concat(s.allowNets, s.deniedNets) {
		if n != n.Masked() {
			warn("subnets", "%v means all of %v", n, n.Masked())
		}
	}
	if s.allow == nil && s.allowNets != nil {
		warn("subnets", "no domain is allowed, so no name resolves")
	}
	if s.allow == nil && s.allowNets == nil && (s.deny != nil || s.deniedNets != nil) {
		warn("allow", `nothing is allowed; for all but what is denied, add "allow": ["*"]`)
	}
	return all
}

func placeOf(list string, key fmt.Stringer) string {
	return list + "[" + strconv.Quote(key.String()) + "]"
}
