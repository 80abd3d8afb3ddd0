// Package address tells public Internet addresses from all others.
package address

import (
	"net/netip"
	"sync"
)

type class struct {
	prefix netip.Prefix
	name   string
}

// classes follows IANA's registries of special-purpose addresses.
var classes = sync.OnceValue(func() (all []class) {
	for _, c := range [][2]string{
		{"0.0.0.0/8", "unspecified"},
		{"10.0.0.0/8", "private"},
		{"100.64.0.0/10", "private"}, // carrier NAT, tailnets, Alibaba's metadata
		{"127.0.0.0/8", "loopback"},
		{"168.63.129.16/32", "private"}, // Azure's platform services
		{"169.254.0.0/16", "link-local"},
		{"172.16.0.0/12", "private"},
		{"192.0.0.0/24", "reserved"},
		{"192.0.2.0/24", "reserved"},
		{"192.88.99.0/24", "reserved"},
		{"192.168.0.0/16", "private"},
		{"198.18.0.0/15", "reserved"},
		{"198.51.100.0/24", "reserved"},
		{"203.0.113.0/24", "reserved"},
		{"224.0.0.0/4", "multicast"},
		{"240.0.0.0/4", "reserved"},
		{"::/128", "unspecified"},
		{"::1/128", "loopback"},
		{"2001::/32", "tunnelled"}, // Teredo
		{"2001::/23", "reserved"},
		{"2001:db8::/32", "reserved"},
		{"2002::/16", "tunnelled"}, // 6to4
		{"3fff::/20", "reserved"},
		{"2000::/3", ""},
		{"64:ff9b::/96", ""}, // NAT64, judged by the address inside
		{"fc00::/7", "private"},
		{"fe80::/10", "link-local"},
		{"ff00::/8", "multicast"},
		{"::/0", "reserved"},
	} {
		all = append(all, class{netip.MustParsePrefix(c[0]), c[1]})
	}
	return all
})

// Plain returns a without a zone, and as IPv4 if it is IPv4-mapped.
func Plain(a netip.Addr) netip.Addr { return a.WithZone("").Unmap() }

// Class returns "" for a public address, and otherwise a word such as "private".
func Class(a netip.Addr) string {
	if !a.IsValid() {
		return "unspecified"
	}
	for _, spelling := range Spellings(a) {
		for _, c := range classes() {
			if c.prefix.Contains(spelling) {
				if c.name != "" {
					return c.name
				}
				break
			}
		}
	}
	return ""
}

// Spellings returns a, and the IPv4 addresses that a packet for it may be
// passed on to by NAT64, 6to4, Teredo or ISATAP.
func Spellings(a netip.Addr) []netip.Addr {
	a = Plain(a)
	all := []netip.Addr{a}
	if !a.Is6() {
		return all
	}
	b := a.As16()
	at := func(i int) netip.Addr { return netip.AddrFrom4([4]byte(b[i:])) }
	switch head := string(b[:4]); {
	case head == "\x00\x64\xff\x9b":
		all = append(all, at(12))
	case head[:2] == "\x20\x02":
		all = append(all, at(2))
	case head == "\x20\x01\x00\x00":
		all = append(all, at(4), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}))
	}
	if b[8]&^3 == 0 && string(b[9:12]) == "\x00\x5e\xfe" {
		all = append(all, at(12))
	}
	return all
}

// ParseRange reads a CIDR range or one address. An IPv4-mapped range becomes IPv4.
func ParseRange(text string) (netip.Prefix, bool) {
	p, err := netip.ParsePrefix(text)
	if a, notOne := netip.ParseAddr(text); notOne == nil && a.Zone() == "" {
		p, err = netip.PrefixFrom(a, a.BitLen()), nil
	}
	if p.Addr().Is4In6() {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p, err == nil && p.IsValid()
}

// Find returns the first range that holds one of addrs.
func Find(ranges []netip.Prefix, addrs ...netip.Addr) (netip.Prefix, bool) {
	for _, p := range ranges {
		for _, a := range addrs {
			if p.Contains(a) {
				return p, true
			}
		}
	}
	return netip.Prefix{}, false
}
