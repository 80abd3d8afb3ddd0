package egress

import (
	"maps"
	"net/http"
	"strings"
)

// maxPath bounds the path of a request to a domain with rules.
const maxPath = 8 << 10

// decideRequest finds the first rule that matches. Once a rule may or may not
// match, the request wins nothing: it is refused if any rule that it may fall
// under would stop, hold or divert it, and otherwise goes on without their headers.
func (d *domain) decideRequest(r Request, b *budget) verdict {
	if len(r.Path) > maxPath {
		return denied(ReasonMalformed, "")
	}
	s := &subject{Request: &r, budget: b}
	var candidates []*rule
	for _, rule := range d.rules {
		fit := rule.match.fit(s)
		switch {
		case b.trial && b.spent():
			return denied(ReasonAmbiguous, rule.place)
		case fit == fitNo:
			continue
		case fit == fitYes && candidates == nil:
			return d.apply(rule, s)
		case rule.ask > 0 || rule.action == ActionRespond || rule.action == ActionForward:
			return denied(ReasonAmbiguous, rule.place)
		}
		if candidates = append(candidates, rule); fit == fitYes {
			break
		}
	}
	if candidates != nil {
		return d.withhold(decided(ActionAllow, ReasonAmbiguous, candidates[0].place), s, candidates...)
	}
	return decided(ActionAllow, ReasonNoRuleMatched, d.place)
}

func (d *domain) apply(rule *rule, s *subject) verdict {
	v := verdict{Decision: Decision{Action: rule.action, Reason: ReasonRuleMatched, Rule: rule.place, Ask: rule.ask > 0}, rule: rule}
	switch {
	case rule.action == ActionForward && s.mayWander():
		return denied(ReasonAmbiguous, rule.place) // it could climb out of the forwardURL's path
	case rule.headers != nil && strings.EqualFold(s.Method, http.MethodTrace):
		return denied(ReasonMalformed, rule.place) // the reply would be the request
	case rule.action == ActionTransform && s.Protocol == ProtocolHTTP && !rule.plainHTTP:
		v.Action, v.Reason = ActionAllow, ReasonPlainHTTP
		return d.withhold(v, s, rule)
	}
	for _, h := range rule.headers {
		v.Headers = append(v.Headers, h.name)
	}
	return v
}

// withhold takes from a request that passes without the headers of rules its own values
// for them. Rules may have matched on those, so what is left must be free to pass too.
func (d *domain) withhold(v verdict, s *subject, rules ...*rule) verdict {
	names := map[string]bool{}
	for _, rule := range rules {
		if !s.spend(scanSteps*len(rule.headers)) && s.trial {
			return denied(ReasonAmbiguous, v.Rule)
		}
		for _, h := range rule.headers {
			names[foldName(h.name)] = true
		}
	}
	if !s.spend(2*scanSteps*len(s.Header)) && s.trial {
		return denied(ReasonAmbiguous, v.Rule)
	}
	rest := *s.Request
	rest.Header = maps.Clone(rest.Header)
	maps.DeleteFunc(rest.Header, func(name string, _ []string) bool { return names[foldName(name)] })
	if v.header = rest.Header; len(rest.Header) == len(s.Header) {
		return v
	}
	again := d.decideRequest(rest, s.budget)
	if again.Action != ActionAllow || again.Ask && !v.Ask {
		return denied(ReasonAmbiguous, again.Rule)
	} else if again.header != nil {
		v.header = again.header
	}
	return v
}

// foldName is the same for the names that some server takes for one header.
func foldName(name string) string { return strings.ToLower(dashed(name)) }
