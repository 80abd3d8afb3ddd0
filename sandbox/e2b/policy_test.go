package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/e2bwire/e2btest"
)

var allGaps = []Gap{GapDomains, GapSecrets, GapConnections, GapAudit}

func parse(t *testing.T, text string) egress.Policy {
	t.Helper()
	p, err := egress.ParsePolicy([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p
}

func some(r *rand.Rand, most int, from ...string) []string {
	picked := []string{}
	for range r.IntN(most + 1) {
		picked = append(picked, from[r.IntN(len(from))])
	}
	slices.Sort(picked)
	return slices.Compact(picked)
}

func randomPolicy(t *testing.T, r *rand.Rand, rules bool) egress.Policy {
	type object = map[string]any
	patterns := []string{"*", "*", "a.test", "*.a.test", "b.a.test", "*.test", "c.example", "c.example", "b.a.test:443", "c.example:443", "c.example:80", "a.test:8443", "b.*.test", "*:443"}
	ranges := []string{"0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "8.0.0.0/8", "8.8.8.8/32", "9.9.9.9/31", "10.0.0.0/8", "198.0.0.0/8", "2606::/16"}
	allow, policy := object{}, object{}
	for _, p := range some(r, 3, patterns...) {
		allow[p] = []object{}
		if rule := (object{"transform": []object{{"headers": object{"x-key": "for " + p}}}}); rules && r.IntN(4) == 0 {
			if allow[p] = []object{rule}; r.IntN(8) == 0 {
				rule["match"] = object{"method": []string{"POST"}}
			}
		}
	}
	policy["allow"], policy["strict"], policy["deny"] = allow, r.IntN(20) == 0, some(r, r.IntN(4)/3, patterns...)
	policy["subnets"] = object{"allow": some(r, 2, ranges...), "deny": some(r, r.IntN(3)/2*2, ranges...)}
	text, _ := json.Marshal(policy)
	return parse(t, string(text))
}

type probe struct {
	name, addr string
	port       uint16
}

func probes() (all []probe) {
	for _, addr := range []string{"8.8.8.8", "8.1.1.1", "9.9.9.8", "9.9.9.10", "151.1.1.1", "198.1.1.1", "198.18.0.1", "10.1.1.1", "169.254.169.254", "168.63.129.16", "0.1.1.1", "240.0.0.1"} {
		for _, name := range []string{"", "a.test", "b.a.test", "c.b.a.test", "ba.test", "c.example", "d.example"} {
			for _, port := range []uint16{80, 443, 8443} {
				all = append(all, probe{name, addr, port})
			}
		}
	}
	return all
}

// ours says whether the gateway passes a connection by its address, and by its name.
func ours(p egress.Policy, at probe) (byAddress, byName bool) {
	protocol := egress.ProtocolHTTPS
	if at.port == 80 {
		protocol = egress.ProtocolHTTP
	}
	byAddress = p.Decide(egress.Request{Protocol: egress.ProtocolTCP, Host: at.addr, Port: at.port}).Allowed()
	vetted := p.Decide(egress.Request{Protocol: egress.ProtocolTCP, Host: at.addr, Port: at.port}).Reason
	byName = at.name != "" && vetted != egress.ReasonSubnetDenied && vetted != egress.ReasonRestrictedAddress &&
		p.Decide(egress.Request{Protocol: protocol, Host: at.name, Port: at.port, Method: "GET", Path: "/"}).Allowed()
	return byAddress, byName
}

func TestTranslationAgreesWithDecide(t *testing.T) {
	t.Parallel()
	r, probes, seen := rand.New(rand.NewPCG(3, 4)), probes(), map[string]int{}
	var last reach
	for range 1500 {
		c := egress.Config{Policy: randomPolicy(t, r, true)}
		ceiling := egress.AllowAll()
		if r.IntN(4) == 0 {
			ceiling = randomPolicy(t, r, false)
			c.Ceiling = ceiling
		}
		got, err := translate(c, allGaps)
		if err != nil {
			if seen["refused"]++; !errors.Is(err, errors.ErrUnsupported) {
				t.Fatalf("%s: %v", c.Policy, err)
			}
			continue
		}
		_, err = translate(c, nil)
		n, exact := got.network(), err == nil
		fail := func(format string, args ...any) {
			t.Fatalf("%s\npolicy %s\nceiling %s\nnetwork %+v", fmt.Sprintf(format, args...), c.Policy, ceiling, n)
		}
		if seen[fmt.Sprint("exact ", exact)]++; !e2btest.Valid(n) || exact && n.Rules != nil {
			fail("the network is not valid, or has rules unasked")
		}
		before, wider := last.network(), got.includes(last)
		for _, at := range probes {
			address, name := ours(c.Policy, at)
			boundAddress, boundName := ours(ceiling, at)
			byAddress, byName := address && boundAddress, name && boundName
			public := egress.AllowAll().Decide(egress.Request{Protocol: egress.ProtocolTCP, Host: at.addr, Port: 1}).Allowed()
			passes, inGap := e2btest.Passes(n, at.name, at.addr, at.port), at.addr == e2btest.Resolver || !public && at.name != ""
			switch {
			case passes && !byAddress && !byName && (exact || !inGap):
				fail("%+v passes only on E2B", at)
			case !passes && (byAddress || byName && at.port != 8443):
				fail("%+v passes only on Paddock", at)
			case wider && !inGap && !passes && e2btest.Passes(before, at.name, at.addr, at.port):
				fail("%+v is taken away from %+v unnoticed", at, before)
			}
			if at.port != 443 || !byName {
				continue
			}
			d, want, sent := c.Policy.Decide(egress.Request{Protocol: egress.ProtocolHTTPS, Host: at.name, Port: 443, Method: "GET", Path: "/"}), "", ""
			if d.Action == egress.ActionTransform {
				want = "for " + strings.Split(d.Rule, `"`)[1]
				seen["headers"]++
			}
			for pattern, rules := range n.Rules {
				if e2btest.Covers(pattern, at.name) {
					sent = rules[0].Transform.Headers["X-Key"]
				}
			}
			if sent != want {
				fail("%s gets the header %q, and should get %q", at.name, sent, want)
			}
		}
		last = got
	}
	for _, kind := range []string{"refused", "exact true", "exact false", "headers"} {
		if seen[kind] < 100 {
			t.Errorf("too few cases: %v", seen)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	const header = `{"transform": [{"headers": {"A": "b"}}]`
	refused := func(c egress.Config, accepted []Gap, want string) {
		t.Helper()
		if _, err := translate(c, accepted); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", c.Policy, err, want)
		}
	}
	for text, want := range map[string]string{
		`{"allow": ["a.test:22"]}`:                                                  "only on ports 80 and 443",
		`{"allow": ["a.test:443"]}`:                                                 "together",
		`{"allow": ["a.*.test"]}`:                                                   "a star only",
		`{"allow": ["*"], "deny": ["a.test"]}`:                                      "cannot deny a domain",
		`{"allow": ["a.test"], "strict": true}`:                                     "strict",
		`{"allow": ["a.test"], "subnets": {"deny": ["9.9.9.0/24"]}}`:                "subnets.deny",
		`{"allow": {"a.test": [{"ask": true}]}}`:                                    "no ask",
		`{"allow": {"a.test": [{"response": {"statusCode": 403}}]}}`:                "no response",
		`{"allow": {"a.test": [{"forwardURL": "https://b.test"}]}}`:                 "no forwardURL",
		`{"allow": {"a.test": [{"transform": []}]}}`:                                "only to set headers",
		`{"allow": {"a.test": [` + header + `, "match": {"method": ["GET"]}}]}}`:    "no match",
		`{"allow": {"a.test": [` + header + `, "plainHTTP": true}]}}`:               "no plainHTTP",
		`{"allow": {"*.a.test": [` + header + `}]}}`:                                "exact name",
		`{"allow": {"*": [], "a.test": [` + header + `}]}}`:                         `beside "*"`,
		`{"allow": {"a.test": [{"transform": [{"headers": {"host": "b.test"}}]}]}}`: "Host",
		`{"allow": {"a.test": [{"transform": [{"headers": {"A": "$${e2b.x}"}}]}]}}`: "its own secrets",
	} {
		refused(egress.Config{Policy: parse(t, text)}, allGaps, want)
	}
	for want, c := range map[string]egress.Config{
		"proxy":       {Proxy: egress.Proxy{URL: &url.URL{Scheme: "http", Host: "proxy.test"}}},
		"resolve":     {Resolve: map[string]netip.AddrPort{"a.test": {}}},
		"grants":      {Grants: prefixes("10.0.0.0/8")},
		"limits":      {Limits: egress.Limits{Rate: 1}},
		"the ceiling": {Ceiling: parse(t, `{"allow": ["*"], "strict": true}`)},
		`gap "audit"`: {Audit: func(egress.Record) error { return nil }},
	} {
		c.Policy = egress.DenyAll()
		if _, err := translate(c, nil); err != nil {
			t.Errorf("%s under deny-all: %v", want, err)
		}
		c.Policy = egress.AllowAll()
		refused(c, nil, want)
	}
	c := egress.Config{Policy: parse(t, `{"allow": {"a.test": [{"transform": [{"headers": {"A": "${secret:KEY}"}}]}]}}`), Secrets: egress.Secrets{"KEY": {Value: "hunter2"}}}
	refused(c, []Gap{GapSecrets}, `gap "domains"`)
	refused(c, []Gap{GapDomains}, `gap "secrets"`)
	c.Secrets["KEY"] = egress.Secret{Value: "hunter2", Domains: []string{"b.test"}}
	if _, err := translate(c, allGaps); err == nil || !strings.Contains(err.Error(), "could send it to a.test") {
		t.Errorf("a secret that is bound to another domain: %v", err)
	}
}
