package egress

import (
	"net/http"
	"net/netip"
	"slices"
)

// decide is the policy's decision within the ceiling.
func (s *state) decide(r Request, grants []netip.Prefix, b *budget) verdict {
	v := s.spec.decide(r, grants, b)
	if s.ceiling == nil || v.Action == ActionDeny {
		return v
	}
	// A ceiling has no rules, so it spends nothing of b.
	bound := s.ceiling.decide(r, grants, b)
	if !bound.Allowed() {
		return denied(ReasonCeiling, "")
	} else if bound.Action == ActionTerminate && v.Action == ActionAllow {
		return decided(ActionTerminate, ReasonStrict, v.Rule)
	}
	if v.Action == ActionForward {
		r, _ = targetOf(v.rule.forward) // the parser has checked it
		if r.Method, r.Path = http.MethodGet, "/"; !s.ceiling.decide(r, grants, b).Allowed() {
			return denied(ReasonCeiling, "")
		}
	}
	if slices.Contains(v.Headers, "Host") {
		if r.Host = v.rule.site(); !s.ceiling.decide(r, grants, b).Allowed() {
			return denied(ReasonCeiling, "")
		}
	}
	return v
}

// vet is the policy's check of an address, and then the ceiling's.
func (s *state) vet(addr netip.Addr, grants []netip.Prefix) (refusal verdict, ok bool) {
	if refusal, ok = s.spec.vet(addr, grants); ok && s.ceiling != nil {
		if _, ok = s.ceiling.vet(addr, grants); !ok {
			return denied(ReasonCeiling, ""), false
		}
	}
	return refusal, ok
}

func (s *spec) hasRule(such func(*rule) bool) bool {
	return slices.ContainsFunc(s.allow, func(d *domain) bool { return slices.ContainsFunc(d.rules, such) })
}
