package address

import (
	"net/netip"
	"slices"
)

// RestrictedIPv4 returns the ranges of IPv4 that are not public.
func RestrictedIPv4() (ranges []netip.Prefix) {
	for _, c := range classes() {
		if c.prefix.Addr().Is4() {
			ranges = append(ranges, c.prefix)
		}
	}
	return ranges
}

// Subtract returns ranges for the addresses of from that are in none of holes, or nil.
func Subtract(from, holes []netip.Prefix) (rest []netip.Prefix) {
	from = slices.SortedFunc(slices.Values(from), netip.Prefix.Compare)
	var last netip.Prefix
	for _, r := range from {
		if !last.Overlaps(r) { // Otherwise it lies within.
			rest, last = appendRest(rest, r, holes), r
		}
	}
	return rest
}

func appendRest(rest []netip.Prefix, r netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	var inside []netip.Prefix
	for _, hole := range holes {
		if !hole.Overlaps(r) {
			continue
		} else if hole.Bits() <= r.Bits() {
			return rest
		}
		inside = append(inside, hole)
	}
	if inside == nil {
		return append(rest, r)
	}
	bytes := r.Addr().AsSlice()
	bytes[r.Bits()/8] |= 0x80 >> (r.Bits() % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	rest = appendRest(rest, netip.PrefixFrom(r.Addr(), r.Bits()+1), inside)
	return appendRest(rest, netip.PrefixFrom(upper, r.Bits()+1), inside)
}
