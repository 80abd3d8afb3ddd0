package firewall

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/e2bwire/e2btest"
)

func header(name, value string) []e2bwire.Rule {
	return []e2bwire.Rule{{Transform: e2bwire.Transform{Headers: map[string]string{name: value}}}}
}

func some(r *rand.Rand, from ...string) (picked []string) {
	for range r.IntN(4) {
		picked = append(picked, from[r.IntN(len(from))])
	}
	return picked
}

// sent returns the value of the header that a policy adds, or "".
func sent(t *testing.T, f Firewall, d egress.Decision) string {
	t.Helper()
	if d.Action != egress.ActionTransform {
		return ""
	}
	var policy struct {
		Allow map[string][]struct{ Transform []e2bwire.Transform }
	}
	text, _ := json.Marshal(f.Policy)
	if err := json.Unmarshal(text, &policy); err != nil {
		t.Fatal(err)
	}
	reference := policy.Allow[strings.Split(d.Rule, `"`)[1]][0].Transform[0].Headers["X-Key"]
	return f.Secrets[strings.TrimSuffix(strings.TrimPrefix(reference, "${secret:"), "}")]
}

func TestAgreesWithE2B(t *testing.T) {
	ranges := []string{"0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "8.0.0.0/8", "8.8.8.0/24", "8.8.8.8", "8.8.8.9/31", "9.9.9.9"}
	addresses := []string{"8.8.8.8", "8.8.8.9", "8.8.8.10", "8.1.1.1", "9.9.9.9", "9.9.9.8", "151.1.1.1"}
	patterns := []string{"a.test", "*.a.test", "b.a.test", "*.b.a.test", "*.test", "c.example"}
	names := []string{"a.test", "b.a.test", "c.a.test", "c.b.a.test", "ba.test", "c.example", "d.example"}
	r, translated := rand.New(rand.NewPCG(1, 2)), 0
	for range 1500 {
		n := e2bwire.Network{AllowOut: some(r, ranges...), DenyOut: some(r, ranges...), Rules: map[string][]e2bwire.Rule{}}
		var domains []string
		if r.IntN(2) == 0 {
			domains = some(r, append(patterns, "*")...)
		}
		n.AllowOut = append(n.AllowOut, domains...)
		for _, p := range some(r, patterns...) {
			if n.Rules[p] = header("x-key", "for "+p); r.IntN(5) == 0 {
				n.Rules[p] = nil
			}
		}
		internet := r.IntN(3) > 0
		passes := func(addr string) bool {
			return e2btest.Within(n.AllowOut, addr) || internet && !e2btest.Within(n.DenyOut, addr)
		}
		whole := func(list []string) bool { return e2btest.Within(list, "1.1.1.1") && e2btest.Within(list, "151.1.1.1") }
		f, err := Translate(n, internet)
		if refused := len(domains) > 0 && internet && !whole(n.DenyOut); refused != (err != nil) {
			t.Fatalf("%+v, %v: %v", n, internet, err)
		} else if refused {
			continue
		}
		translated++
		fail := func(format string, args ...any) {
			t.Fatalf("%s\nrules %+v, internet %v\npolicy %s", fmt.Sprintf(format, args...), n, internet, f.Policy)
		}
		open := internet && !whole(n.DenyOut) || whole(n.AllowOut)
		for _, port := range []uint16{80, 443, 8443} {
			for _, addr := range addresses {
				for _, protocol := range []egress.Protocol{egress.ProtocolTCP, egress.ProtocolTLS} {
					if d := f.Policy.Decide(egress.Request{Protocol: protocol, Host: addr, Port: port}); (d.Action != egress.ActionDeny) != passes(addr) {
						fail("%s:%d gets %+v", addr, port, d)
					}
				}
			}
			// In an open sandbox every name passes, and then its address is judged as above.
			for _, name := range names {
				want := open || port != 8443 && slices.ContainsFunc(domains, func(p string) bool { return e2btest.Covers(p, name) })
				protocol, best, value := egress.ProtocolHTTPS, "", ""
				if port == 80 {
					protocol = egress.ProtocolHTTP
				}
				for p := range n.Rules {
					if e2btest.Covers(p, name) && best != name && (p == name || len(p) > len(best)) {
						best = p
					}
				}
				if want && port == 443 && n.Rules[best] != nil {
					value = "for " + best
				}
				d := f.Policy.Decide(egress.Request{Protocol: protocol, Host: name, Port: port, Method: "GET", Path: "/"})
				if (d.Action != egress.ActionDeny) != want || sent(t, f, d) != value {
					fail("%s:%d gets %+v, and should get %v and %q", name, port, d, want, value)
				}
			}
		}
		if d := f.Policy.Decide(egress.Request{Protocol: egress.ProtocolTLS, Host: "2606:4700::1111", Port: 443}); (len(n.DenyOut) > 0 || !internet) && d.Action != egress.ActionDeny {
			fail("IPv6 is a way around the denials")
		}
	}
	if translated < 1000 {
		t.Errorf("only %d cases were translated", translated)
	}
}

func TestValuesBecomeSecrets(t *testing.T) {
	f, err := Translate(e2bwire.Network{Rules: map[string][]e2bwire.Rule{"API.test": slices.Concat(
		header("authorization", "replaced-later"), header("Authorization", "Bearer hunter2"), header("X-Other", "${secret:THEIRS}"),
		header("Accept", "${secret:THEIRS}"), header("Api-Version", "2023-06-01"), header("X-Flag", "1"),
	)}}, true)
	if err != nil {
		t.Fatal(err)
	}
	var values []string
	for _, name := range f.Policy.Secrets() {
		values = append(values, f.Secrets[name])
	}
	if slices.Sort(values); !slices.Equal(values, []string{"${secret:THEIRS}", "hunter2"}) || len(f.Secrets) != 2 {
		t.Errorf("the secrets are %q, of %d", values, len(f.Secrets))
	}
	stored, _ := json.Marshal([]any{f.Policy, f.Shown})
	if text := string(stored); strings.Contains(text, "hunter2") || !strings.Contains(text, "2023-06-01") {
		t.Errorf("stored: %s", text)
	}
}

func TestRefusals(t *testing.T) {
	for want, text := range map[string]string{
		"need 0.0.0.0/0":     `{"allowOut": ["a.test"]}`,
		"in denyOut is not":  `{"denyOut": ["a.test"]}`,
		`"a.test:22" in`:     `{"allowOut": ["a.test:22"], "denyOut": ["0.0.0.0/0"]}`,
		`"a.*.test" in`:      `{"allowOut": ["a.*.test"], "denyOut": ["0.0.0.0/0"]}`,
		`"*" in rules`:       `{"rules": {"*": []}}`,
		"a.test twice":       `{"rules": {"a.test": [], "A.test": []}}`,
		"line end":           `{"rules": {"a.test": [{"transform": {"headers": {"A": "b\nc"}}}]}}`,
		"stored secrets":     `{"rules": {"a.test": [{"transform": {"headers": {"A": "${e2b.secrets.x}"}}}]}}`,
		"do not make":        `{"rules": {"a.test": [{"transform": {"headers": {"A B": "c"}}}]}}`,
		"allowPublicTraffic": `{"allowPublicTraffic": false}`,
		"egressProxy":        `{"egressProxy": {"address": "a.test:1080"}}`,
		"256 entries":        `{"denyOut": [` + strings.Repeat(`"8.8.8.8",`, 256) + `"8.8.8.8"]}`,
	} {
		var n e2bwire.Network
		if err := json.Unmarshal([]byte(text), &n); err != nil {
			t.Fatal(err)
		}
		if _, err := Translate(n, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}
