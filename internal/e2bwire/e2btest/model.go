// Package e2btest is a model of E2B's firewall, for the tests of the translations to and
// from it. It shares no code with them.
package e2btest

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
)

// Resolver is the address that E2B opens beside any allowed domain.
const Resolver = "8.8.8.8"

// Covers reports whether a domain of allowOut or rules stands for a name.
func Covers(pattern, name string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == name || wild && strings.HasSuffix(name, suffix)
}

// Within reports whether an address is in the ranges of allowOut or denyOut.
func Within(list []string, addr string) bool {
	return slices.ContainsFunc(list, func(text string) bool {
		r, err := netip.ParsePrefix(text)
		return text == addr || err == nil && r.Contains(netip.MustParseAddr(addr))
	})
}

func isDomain(text string) bool { return strings.Trim(text, "0123456789./") != "" }

// Passes reports whether a connection gets to an address. The client has given a name for it, or "".
func Passes(n e2bwire.Network, name, addr string, port uint16) bool {
	switch {
	case Within([]string{"10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"}, addr):
		return false
	case name != "" && (port == 80 || port == 443) && slices.ContainsFunc(n.AllowOut, func(p string) bool { return Covers(p, name) }):
		return true
	}
	return Within(n.AllowOut, addr) || addr == Resolver && slices.ContainsFunc(n.AllowOut, isDomain) || !Within(n.DenyOut, addr)
}

// Valid reports whether the API takes n.
func Valid(n e2bwire.Network) bool {
	const all = "0.0.0.0/0"
	unspecified := func(text string) bool { return text != all && strings.HasPrefix(text, "0.0.0.0") }
	return !slices.ContainsFunc(n.DenyOut, isDomain) && !slices.ContainsFunc(slices.Concat(n.AllowOut, n.DenyOut), unspecified) &&
		(!slices.ContainsFunc(n.AllowOut, isDomain) || slices.Contains(n.DenyOut, all))
}
