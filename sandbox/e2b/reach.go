package e2b

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// reach is what a sandbox may connect to, in the terms that E2B has.
type reach struct {
	// ranges are public and IPv4, and open on every port.
	ranges []netip.Prefix
	// anyName says that every name is open too, if its address is in ranges.
	anyName bool
	// denies says that some addresses are closed even to a name.
	denies bool
	// domains have no port and no inner star, and are open on ports 80 and 443.
	domains hostname.Set
	// headers are set on the HTTPS requests to a name. Errors must not quote secrets.
	headers map[string]map[string]string
	secrets []string
}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

const everywhere = "0.0.0.0/0"

func (r reach) empty() bool { return r.ranges == nil && r.domains == nil }

func (r reach) covers(d hostname.Pattern) bool { return r.anyName || r.domains.Covers(d) }

// includes reports whether r takes nothing away from old.
func (r reach) includes(old reach) bool {
	for name, headers := range old.headers {
		for header := range headers {
			if _, kept := r.headers[name][header]; !kept {
				return false
			}
		}
	}
	// A name may have led to any public address.
	if old.domains != nil && r.denies {
		return false
	}
	return address.Subtract(old.ranges, r.ranges) == nil && !slices.ContainsFunc(old.domains, func(d hostname.Pattern) bool { return !r.covers(d) })
}

// union is fit only to be the argument of includes.
func (r reach) union(other reach) reach {
	both := reach{ranges: slices.Concat(r.ranges, other.ranges), domains: slices.Concat(r.domains, other.domains), headers: map[string]map[string]string{}}
	for _, from := range []reach{r, other} {
		for name, headers := range from.headers {
			if both.headers[name] == nil {
				both.headers[name] = map[string]string{}
			}
			maps.Copy(both.headers[name], headers)
		}
	}
	return both
}

// within returns the part of r that is in bound too.
func (r reach) within(bound reach) reach {
	both := slices.Concat(r.domains, bound.domains)
	both = slices.DeleteFunc(both, func(d hostname.Pattern) bool { return !r.covers(d) || !bound.covers(d) })
	r.ranges, r.anyName, r.domains = address.Subtract(r.ranges, address.Subtract(r.ranges, bound.ranges)), r.anyName && bound.anyName, nil
	if r.denies = r.denies || bound.denies; len(both) > 0 {
		r.domains = both
	}
	maps.DeleteFunc(r.headers, func(name string, _ map[string]string) bool { return !r.domains.Has(name, 443) })
	return r
}

func publicIPv4() []netip.Prefix {
	return address.Subtract(prefixes(everywhere), address.RestrictedIPv4())
}

// network never has a range in both lists, so E2B's precedence of allowOut decides nothing
// but the exceptions to a denial of everything.
func (r reach) network() (n e2bwire.Network) {
	if r.anyName && r.ranges != nil {
		// E2B denies the private ranges by itself. Its API takes no other range that starts at
		// 0.0.0.0. Neither that address nor the last is ever routed.
		needless := prefixes("10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "0.0.0.0/32", "255.255.255.255/32")
		for _, p := range address.Subtract(prefixes(everywhere), slices.Concat(r.ranges, needless)) {
			n.DenyOut = append(n.DenyOut, p.String())
		}
		return n
	}
	n.DenyOut = []string{everywhere}
	for _, p := range r.ranges {
		n.AllowOut = append(n.AllowOut, p.String())
	}
	for _, d := range r.domains {
		n.AllowOut = append(n.AllowOut, d.String())
	}
	slices.Sort(n.AllowOut)
	n.AllowOut = slices.Compact(n.AllowOut)
	for name, headers := range r.headers {
		if n.Rules == nil {
			n.Rules = map[string][]e2bwire.Rule{}
		}
		n.Rules[name] = []e2bwire.Rule{{Transform: e2bwire.Transform{Headers: headers}}}
	}
	return n
}
