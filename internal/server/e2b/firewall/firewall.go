// Package firewall translates E2B's network rules into an egress policy.
//
// There, a connection passes if its domain or its address is allowed, or else if its
// address is not denied. Domains count only on ports 80 and 443. The policy never
// passes more than that.
package firewall

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// maxEntries bounds each of allowOut, denyOut and rules.
const maxEntries = 256

var (
	allIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	allIPv6 = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
)

// Firewall is what E2B's rules come to.
type Firewall struct {
	Policy egress.Policy
	// Secrets are the values of headers, to which the policy refers.
	Secrets map[string]string
	// Shown is the rules without those values.
	Shown e2bwire.Network
}

type object = map[string]any

// Translate returns an [*api.Error] for rules that it cannot carry out.
func Translate(n e2bwire.Network, internet bool) (Firewall, error) {
	if err := served(n); err != nil {
		return Firewall{}, err
	}
	domains, allowed, denied, err := destinations(n, internet)
	if err != nil {
		return Firewall{}, err
	}
	closed := address.Subtract([]netip.Prefix{allIPv4}, denied) == nil
	if domains != nil && !closed {
		return Firewall{}, api.Invalid.Errorf("domains in allowOut need 0.0.0.0/0 in denyOut: without it, all others are allowed too")
	}
	f := Firewall{Policy: egress.AllowAll(), Secrets: map[string]string{}, Shown: n}
	rules, err := f.readRules(n.Rules)
	if err != nil {
		return Firewall{}, err
	}
	if len(denied) > 0 {
		// E2B's sandboxes have no IPv6. The gateway has, and could reach a denied server by it.
		denied = address.Subtract(append(denied, allIPv6), allowed)
	}
	allow, policy := object{}, object{}
	if closed = closed && address.Subtract([]netip.Prefix{allIPv4}, allowed) != nil; closed {
		for _, d := range domains {
			allow[d.String()+":80"], allow[d.String()+":443"] = []object{}, rules.over(d)
			if d.AnyName() { // Any list of denials keeps a star from covering bare addresses.
				policy["deny"] = []string{"invalid"}
			}
		}
		if allowed != nil {
			policy["subnets"] = object{"allow": allowed}
		}
	} else if allow["*"] = []object{}; denied != nil {
		policy["subnets"] = object{"deny": denied}
	} else if len(rules) == 0 {
		return f, nil
	}
	for _, r := range rules {
		if !closed || slices.ContainsFunc(domains, func(d hostname.Pattern) bool { return d.Covers(r.pattern) }) {
			allow[r.pattern.String()+":443"] = r.list
		}
	}
	policy["allow"] = allow
	text, err := json.Marshal(policy)
	if err == nil {
		f.Policy, err = egress.ParsePolicy(text)
	}
	if err != nil {
		return Firewall{}, api.Invalid.Errorf("the network rules do not make a policy: %v", err)
	}
	maps.DeleteFunc(f.Secrets, func(name, _ string) bool { return !strings.Contains(string(text), name) })
	return f, nil
}

func served(n e2bwire.Network) error {
	var option string
	switch {
	case max(len(n.AllowOut), len(n.DenyOut), len(n.Rules)) > maxEntries:
		return api.Invalid.Errorf("allowOut, denyOut and rules may have %d entries each", maxEntries)
	case n.AllowPublicTraffic != nil:
		option = "allowPublicTraffic once a sandbox exists"
	case n.MaskRequestHost != "":
		option = "maskRequestHost"
	case len(n.HTTPSPorts) > 0:
		option = "httpsPorts"
	case len(n.DNSServers) > 0:
		option = "dnsServers: its firewall answers all DNS queries"
	case n.EgressProxy != nil:
		option = "egressProxy: a proxy is the operator's to set"
	default:
		return nil
	}
	return api.Invalid.Errorf("Paddock does not serve the network option %s", option)
}

func destinations(n e2bwire.Network, internet bool) (domains []hostname.Pattern, allowed, denied []netip.Prefix, err error) {
	for _, text := range n.AllowOut {
		if r, ok := address.ParseRange(text); ok {
			allowed = append(allowed, r.Masked())
		} else if d, ok := parseDomain(text); ok {
			domains = append(domains, d)
		} else {
			return nil, nil, nil, api.Invalid.Errorf("%.100q in allowOut is not an address, a range, or a domain such as example.com or *.example.com", text)
		}
	}
	for _, text := range n.DenyOut {
		r, ok := address.ParseRange(text)
		if !ok {
			return nil, nil, nil, api.Invalid.Errorf("%.100q in denyOut is not an address or a range", text)
		}
		denied = append(denied, r.Masked())
	}
	if !internet {
		denied = append(denied, allIPv4)
	}
	return domains, allowed, denied, nil
}

// parseDomain takes no port and no inner star, so that of two patterns that
// overlap, one covers the other.
func parseDomain(text string) (hostname.Pattern, bool) {
	p, err := hostname.Parse(text)
	return p, err == nil && p.Port == 0 && strings.LastIndexByte(p.String(), '*') <= 0
}
