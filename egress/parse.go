package egress

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/document"
	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// maxEntries bounds each list of domains, ranges or rules.
const maxEntries = 10_000

// ParsePolicy reads a policy from JSON or YAML. An unknown key or a bad pattern is
// an error that gives its line, column and path. No error quotes a header's value.
func ParsePolicy(data []byte) (Policy, error) { return parsePolicy(data, MaxPolicyBytes) }

func parsePolicy(data []byte, limit int) (Policy, error) {
	root, err := document.Parse(data, limit)
	if err != nil {
		return Policy{}, err
	}
	var p parser
	policy := p.policy(root)
	if p.err != nil {
		return Policy{}, p.err
	}
	// What is accepted must load again once it is stored.
	if stored, err := policy.MarshalJSON(); err != nil || len(stored) > MaxPolicyBytes {
		return Policy{}, fmt.Errorf("as JSON, the policy is larger than the limit of %d bytes", MaxPolicyBytes)
	}
	s := policy.get()
	s.allowIndex, s.denyIndex = newIndex(s.allow), newIndex(s.deny)
	for _, d := range s.allow {
		var text []byte
		for _, r := range d.rules {
			text = append(text, encodeJSON(r.tree(func(header) string { return "" }))...)
		}
		d.shape = sha256.Sum256(text)
	}
	return policy, nil
}

// parser keeps the first error. After one, what its methods return means nothing.
type parser struct {
	err       error
	regexCost int
}

func (p *parser) note(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) fail(n *document.Node, format string, args ...any) {
	if p.err == nil {
		p.err = n.Errorf(format, args...)
	}
}

// read calls one of the methods of n.
func read[T any](p *parser, n *document.Node, method func(*document.Node) (T, error)) T {
	v, err := method(n)
	p.note(err)
	return v
}

func (p *parser) text(n *document.Node) string { return read(p, n, (*document.Node).Text) }

func (p *parser) items(n *document.Node) []*document.Node {
	return p.bounded(n, read(p, n, (*document.Node).Items))
}

func (p *parser) members(n *document.Node) []*document.Node {
	return p.bounded(n, read(p, n, (*document.Node).Members))
}

func (p *parser) bounded(n *document.Node, children []*document.Node) []*document.Node {
	if len(children) > maxEntries {
		p.fail(n, "more than the limit of %d entries", maxEntries)
		return nil
	}
	return children
}

func (p *parser) fields(n *document.Node, known ...string) map[string]*document.Node {
	fields, err := n.Fields(known...)
	p.note(err)
	return fields
}

// require returns a field of n that must be there.
func (p *parser) require(n *document.Node, fields map[string]*document.Node, key string) *document.Node {
	if fields[key] == nil {
		p.fail(n, "%s is missing", key)
	}
	return fields[key]
}

func (p *parser) policy(root *document.Node) Policy {
	if root.Kind == document.String {
		return p.mode(root, "allow-all", "deny-all")
	}
	for _, m := range p.members(root) {
		if m.Key == "mode" && p.text(m) == "custom" {
			return p.custom(root)
		} else if m.Key == "mode" {
			policy := p.mode(m, "allow-all", "deny-all", "custom")
			p.fields(root, "mode")
			return policy
		}
	}
	f := p.fields(root, "allow", "deny", "subnets", "strict", "version")
	if _, err := f["version"].Int(1, 1); err != nil {
		p.fail(f["version"], "only version 1 is known")
	}
	s := &spec{strict: read(p, f["strict"], (*document.Node).Bool)}
	if allow := f["allow"]; allow != nil && allow.Kind == document.Object {
		s.allow = p.domainsWithRules(allow)
	} else {
		s.allow = p.domains(allow, "allow")
	}
	s.deny = p.domains(f["deny"], "deny")
	subnets := p.fields(f["subnets"], "allow", "deny")
	s.allowNets, s.deniedNets = p.ranges(subnets["allow"]), p.ranges(subnets["deny"])
	return Policy{s}
}

func (p *parser) mode(n *document.Node, choices ...string) Policy {
	mode, err := n.OneOf(choices...)
	if p.note(err); mode == "allow-all" {
		return AllowAll()
	}
	return DenyAll()
}

// custom reads the older of Vercel's two forms.
func (p *parser) custom(root *document.Node) Policy {
	f := p.fields(root, "mode", "allowedDomains", "allowedCIDRs", "deniedCIDRs", "injectionRules", "forwardRules")
	s := &spec{allow: p.domains(f["allowedDomains"], "allow"), allowNets: p.ranges(f["allowedCIDRs"]), deniedNets: p.ranges(f["deniedCIDRs"])}
	byPlace := map[string]*domain{}
	for _, d := range s.allow {
		byPlace[d.place] = d
	}
	wildcards := slices.DeleteFunc(slices.Clone(s.allow), func(d *domain) bool { return !strings.Contains(d.place, "*") })
	add := func(n *document.Node, fields map[string]*document.Node, r *rule) {
		name := p.require(n, fields, "domain")
		pattern, err := hostname.Parse(p.text(name))
		place := placeOf("allow", pattern)
		if r.match = p.match(fields["match"]); p.err != nil {
			return
		}
		if byPlace[place] == nil {
			if err != nil || !slices.ContainsFunc(wildcards, func(d *domain) bool { return d.pattern.Covers(pattern) }) {
				p.fail(name, "this domain is not in allowedDomains")
				return
			}
			byPlace[place] = &domain{pattern: pattern, place: place}
			s.allow = append(s.allow, byPlace[place])
		}
		if byPlace[place].add(r); max(len(s.allow), len(byPlace[place].rules)) > maxEntries {
			p.fail(n, "more than the limit of %d entries", maxEntries)
		}
	}
	for _, n := range p.items(f["injectionRules"]) {
		fields := p.fields(n, "domain", "match", "headers", "headerNames")
		if fields["headerNames"] != nil {
			p.fail(fields["headerNames"], "this is a policy's read-back, which lacks the values; give headers instead")
		}
		r := &rule{action: ActionAllow, headers: p.headers(nil, fields["headers"])}
		if r.headers != nil {
			r.action = ActionTransform
		}
		add(n, fields, r)
	}
	for _, n := range p.items(f["forwardRules"]) {
		fields := p.fields(n, "domain", "match", "forwardURL")
		add(n, fields, &rule{action: ActionForward, forward: p.forwardURL(p.require(n, fields, "forwardURL"))})
	}
	s.allow = bySpecificity(s.allow)
	return Policy{s}
}

func (d *domain) add(r *rule) {
	r.place = d.place + "[" + strconv.Itoa(len(d.rules)) + "]"
	d.rules = append(d.rules, r)
}

func (p *parser) domains(list *document.Node, name string) (all []*domain) {
	for _, n := range p.items(list) {
		pattern, err := hostname.Parse(p.text(n))
		if err != nil {
			p.fail(n, "%v", err)
		}
		all = append(all, &domain{pattern: pattern, place: placeOf(name, pattern)})
	}
	return slices.CompactFunc(bySpecificity(all), func(a, b *domain) bool { return a.place == b.place })
}

func (p *parser) domainsWithRules(allow *document.Node) (all []*domain) {
	seen := map[string]*document.Node{}
	for _, n := range p.members(allow) {
		pattern, err := hostname.Parse(n.Key)
		d := &domain{pattern: pattern, place: placeOf("allow", pattern)}
		switch {
		case err != nil:
			p.note(n.KeyErrorf("%v", err))
		case seen[d.place] != nil:
			p.note(n.KeyErrorf("this is the same domain as %q", seen[d.place].Key))
		case n.Kind != document.List:
			p.fail(n, "expected a list of rules, found %v; write [] for none", n.Kind)
		}
		for _, item := range p.items(n) {
			d.add(p.rule(item))
		}
		all, seen[d.place] = append(all, d), n
	}
	return bySpecificity(all)
}

func bySpecificity(all []*domain) []*domain {
	slices.SortFunc(all, func(a, b *domain) int {
		if c := hostname.Compare(a.pattern, b.pattern); c != 0 {
			return c
		}
		return strings.Compare(a.place, b.place)
	})
	return all
}

func (p *parser) ranges(list *document.Node) (all []netip.Prefix) {
	for _, n := range p.items(list) {
		prefix, ok := address.ParseRange(p.text(n))
		if !ok {
			p.fail(n, "expected an address or a range such as 10.0.0.0/8")
		}
		all = append(all, prefix)
	}
	return all
}
