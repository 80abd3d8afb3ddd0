package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/template"
)

func cannot(format string, args ...any) error {
	return unsupported("E2B cannot enforce "+format, args...)
}

func accept(accepted []Gap, gap Gap) error {
	if slices.Contains(accepted, gap) {
		return nil
	}
	return cannot("this in full: %s. If that will do, accept the gap %q", gapCosts[gap], gap)
}

// translate returns what E2B must let through, or an error that names what it cannot do.
func translate(c egress.Config, accepted []Gap) (reach, error) {
	// A gateway knows which secrets a policy may use, and what a ceiling may hold.
	g, err := egress.NewGateway(egress.Config{Policy: c.Policy, Secrets: c.Secrets, Ceiling: c.Ceiling})
	if err != nil {
		return reach{}, err
	}
	_ = g.Close() // It has had no traffic.
	r, err := readPolicy(c.Policy, c.Secrets)
	if err != nil || r.empty() {
		return reach{}, err
	}
	bound := reach{ranges: publicIPv4(), anyName: true}
	if !c.Ceiling.IsZero() {
		if bound, err = readPolicy(c.Ceiling, nil); err != nil {
			return reach{}, fmt.Errorf("the ceiling: %w", err)
		}
	}
	if r = r.within(bound); r.denies && r.domains != nil {
		return reach{}, cannot("subnets.deny beside allowed domains, since it lets a domain lead to a denied address")
	} else if r.empty() {
		return reach{}, nil
	}
	for _, option := range []struct {
		name string
		set  bool
	}{
		{"a proxy", c.Proxy.URL != nil}, {"--resolve", len(c.Resolve) > 0}, {"grants", len(c.Grants) > 0}, {"upstream CAs", len(c.UpstreamCAs) > 0},
		{"the gateway's limits", c.Limits != egress.Limits{}}, {"Lookup or Dial", c.Lookup != nil || c.Dial != nil},
	} {
		if option.set {
			return reach{}, cannot("%s, since its traffic does not pass this machine", option.name)
		}
	}
	var errs []error
	for _, gap := range []struct {
		Gap
		met bool
	}{{GapDomains, r.domains != nil}, {GapSecrets, len(r.headers) > 0}, {GapAudit, c.Audit != nil}} {
		if gap.met {
			errs = append(errs, accept(accepted, gap.Gap))
		}
	}
	return r, errors.Join(errs...)
}

// stored is a policy's stored form. It is read strictly, so a key that is new is refused.
type stored struct {
	Allow, Deny entries
	Subnets     struct{ Allow, Deny []netip.Prefix }
	Strict      bool
}

// entries are patterns, each with rules by their keys.
type entries map[string][]map[string]json.RawMessage

func (e *entries) UnmarshalJSON(data []byte) error {
	var names []string
	if json.Unmarshal(data, &names) != nil {
		return json.Unmarshal(data, (*map[string][]map[string]json.RawMessage)(e))
	}
	*e = entries{}
	for _, name := range names {
		(*e)[name] = nil
	}
	return nil
}

func readPolicy(p egress.Policy, secrets egress.Secrets) (r reach, _ error) {
	text, err := json.Marshal(p)
	if err != nil {
		return r, err
	}
	var s stored
	switch decoder := json.NewDecoder(bytes.NewReader(text)); string(text) {
	case `"deny-all"`:
	case `"allow-all"`:
		s.Allow = entries{"*": nil}
	default:
		if decoder.DisallowUnknownFields(); decoder.Decode(&s) != nil {
			return r, cannot("a key of this policy")
		}
	}
	if s.Strict && s.Allow != nil {
		return r, cannot("strict, since it relays TLS unread")
	}
	open := s.Subnets.Allow
	if _, r.anyName = s.Allow["*"]; r.anyName {
		open = prefixes(everywhere)
	}
	closed := slices.Concat(masked(s.Subnets.Deny), address.RestrictedIPv4(), prefixes("::/0")) // Its sandboxes have no IPv6.
	r.ranges, r.denies = address.Subtract(masked(open), closed), s.Subnets.Deny != nil
	for _, key := range slices.Sorted(maps.Keys(s.Allow)) {
		if err := r.allow(s, key, secrets); err != nil {
			return reach{}, err
		}
	}
	return r, nil
}

func masked(ranges []netip.Prefix) (all []netip.Prefix) {
	for _, p := range ranges {
		all = append(all, p.Masked())
	}
	return all
}

// allow adds an entry of the policy's allow.
func (r *reach) allow(s stored, key string, secrets egress.Secrets) error {
	name, port, _ := strings.Cut(key, ":")
	domain, err := hostname.Parse(name)
	if err != nil {
		return err
	}
	for _, denied := range slices.Sorted(maps.Keys(s.Deny)) {
		text, _, _ := strings.Cut(denied, ":")
		if d, err := hostname.Parse(text); err != nil || hasInnerStar(text) || d.Covers(domain) || domain.Covers(d) {
			return cannot("deny[%q] beside allow[%q], since it cannot deny a domain", denied, key)
		}
	}
	has := func(key string) bool { _, ok := s.Allow[key]; return ok }
	switch rules := s.Allow[key]; {
	case len(rules) > 0 && r.anyName:
		return cannot(`the rules of allow[%q] beside "*"`, key)
	case r.anyName:
		return nil
	case hasInnerStar(name) || domain.AnyName():
		return cannot("allow[%q], since it has a star only for the start of a domain", key)
	case port != "" && port != "80" && port != "443":
		return cannot("allow[%q], since it knows domains only on ports 80 and 443", key)
	case !has(name) && (!has(name+":80") || !has(name+":443")):
		return cannot("allow[%q], since it opens ports 80 and 443 of a domain together", key)
	case len(rules) == 0:
	case strings.Contains(name, "*") || port == "80" || port == "" && has(name+":443"):
		return cannot("the rules of allow[%q], since it has rules only for port 443 of an exact name", key)
	default:
		if err := r.setHeaders(name, rules, secrets); err != nil {
			return cannot("the rules of allow[%q]: %v", key, err)
		}
	}
	r.domains = append(r.domains, domain)
	return nil
}

func hasInnerStar(name string) bool { return strings.LastIndexByte(name, '*') > 0 }

// setHeaders takes the one rule that E2B has: headers for every request.
func (r *reach) setHeaders(name string, rules []map[string]json.RawMessage, secrets egress.Secrets) error {
	for _, rule := range rules {
		for _, key := range slices.Sorted(maps.Keys(rule)) {
			if key != "transform" {
				return fmt.Errorf("it has no %s", key)
			}
		}
	}
	var transforms []e2bwire.Transform
	if err := json.Unmarshal(rules[0]["transform"], &transforms); err != nil || len(transforms) != 1 {
		return errors.New("it reads requests only to set headers")
	}
	headers := map[string]string{}
	for header, text := range transforms[0].Headers {
		t, err := template.Parse(text)
		if err != nil {
			return err
		}
		value, sensitive, err := t.Expand(func(name string) (string, bool) {
			secret, ok := secrets[name]
			return secret.Value, ok
		})
		if header = http.CanonicalHeaderKey(header); err != nil {
			return err
		} else if header == "Host" {
			return errors.New("it is not known to set Host")
		} else if strings.Contains(value, "${e2b.") {
			return fmt.Errorf("it would take a part of %s for a reference to its own secrets", header)
		} else if !utf8.ValidString(value) {
			return fmt.Errorf("it takes only UTF-8 for %s", header)
		}
		headers[header], r.secrets = value, slices.Concat(r.secrets, []string{value}, sensitive)
	}
	if r.headers == nil {
		r.headers = map[string]map[string]string{}
	}
	r.headers[name] = headers
	return nil
}
