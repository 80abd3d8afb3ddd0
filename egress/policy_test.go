package egress

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
)

// everything uses each part of the language.
const everything = `{
  "version": 1, "strict": true,
  "allow": {
    "API.Example.com.": [
      {"match": {"path": {"startsWith": "/v1/"}, "method": ["POST"],
                 "queryString": [{"key": {"exact": "v"}, "value": {"regex": "^[12]$"}}],
                 "headers": [{"key": {"exact": "x-team"}}]},
       "transform": [{"headers": {"authorization": "Bearer ${secret:KEY}", "x-api-key": "literal-key-1"}},
                     {"headers": {"cookie": "a=literal-key-2; b=${secret:B}"}}],
       "ask": {"timeout": "90s"}, "plainHTTP": true},
      {"match": {"path": {"exact": "/git"}}, "transform": [{"headers": {"authorization": "Basic ${base64:literal-key-3:${secret:KEY}}"}}]},
      {"match": {"method": ["PUT"]}, "forwardURL": "https://proxy.example/x", "forwardHeaders": {"x-key": "literal-key-4"}},
      {"match": {"method": ["GET"]}, "transform": []},
      {"match": {"method": ["DELETE"]}, "ask": true},
      {"response": {"statusCode": 403, "headers": {"x-why": "no"}, "body": "<no>", "contentType": "text/plain"}}],
    "*.bücher.example:8443": []
  },
  "deny": ["bad.example"],
  "subnets": {"allow": ["8.8.8.0/24", "::ffff:9.9.9.9"], "deny": ["2600::/16"]}
}`

func TestFormsOfOnePolicy(t *testing.T) {
	for want, forms := range map[string][]string{
		`"deny-all"`:  {`"deny-all"`, "deny-all\n", `{"mode":"deny-all"}`, `{}`, `{"allow":[]}`, `{"mode":"custom"}`},
		`"allow-all"`: {`"allow-all"`, "mode: allow-all"},
		`{"allow":["*.b.test","a.test"],"subnets":{"allow":["8.8.8.8/32"]}}`: {
			"\ufeffallow:\r\n  - A.test.\r\n  - '*.b.test'\r\n  - a.test\r\nsubnets: {allow: [8.8.8.8]}\r\n",
			`{"allow":{"a.test":[],"*.b.test":[]},"subnets":{"allow":["8.8.8.8/32"]}}`,
			`{"mode":"custom","allowedDomains":["a.test","*.b.test"],"allowedCIDRs":["8.8.8.8/32"]}`,
		},
		`{"allow":{"a.test":[{"transform":[{"headers":{"X-A":"1"}}]},{"forwardURL":"https://p.test"}]}}`: {
			`allow: {a.test: [{match: {}, transform: [{headers: {x-a: 0}}, {headers: {X-A: 1}}]}, {forwardURL: "https://p.test"}]}`,
			`{"mode":"custom","allowedDomains":["a.test"],"injectionRules":[{"domain":"a.test","headers":{"x-a":"1"}}],"forwardRules":[{"domain":"a.test","forwardURL":"https://p.test"}]}`,
		},
	} {
		for _, form := range forms {
			if got := string(must(json.Marshal(mustParse(t, form)))); got != want {
				t.Errorf("%s\n is %s\nwant %s", form, got, want)
			}
		}
	}
	if got := string(must(json.Marshal(Policy{}))); got != `"deny-all"` {
		t.Errorf("the zero Policy is %s", got)
	}
}

func TestLooseVercelFormsLoadAndAreNoWider(t *testing.T) {
	const key = `"transform":[{"headers":{"a":"b"}}]`
	for policy, want := range map[string]map[string]string{
		`{"allow":{"a.test":[{"match":{"headers":[{}],"queryString":[{}]},` + key + `}]}}`: {
			"https a.test:443 GET /?q": "transform", "https a.test:443 GET /": "allow no-rule-matched",
		},
		`{"allow":{"a.test":[{"match":{"method":[]},` + key + `}],"b.test":[{"match":{"method":[],"path":{"exact":"/x"}},"response":{"statusCode":403}}]}}`: {
			"https a.test:443": "allow ambiguous-request", "https b.test:443 GET /x": "deny ambiguous-request", "https b.test:443": "allow no-rule-matched",
		},
		`{"mode":"custom","allowedDomains":["*.a.test"],"injectionRules":[{"domain":"api.a.test","headers":{"x":"y"}},{"domain":"*.b.a.test"}]}`: {
			"https api.a.test:443": "transform", "https www.a.test:443": "allow domain-allowed", "https x.b.a.test:443": "allow rule-matched", "https a.test:443": "deny",
		},
	} {
		wantDecisions(t, policy, want)
		wantDecisions(t, string(must(json.Marshal(mustParse(t, policy)))), want)
	}
}

func TestStoredPolicyKeepsEverything(t *testing.T) {
	stored := must(json.MarshalIndent(struct{ P Policy }{mustParse(t, everything)}, "", "\t"))
	var back struct{ P Policy }
	if err := json.Unmarshal(stored, &back); err != nil {
		t.Fatal(err)
	}
	got := string(must(json.Marshal(back.P)))
	for _, part := range []string{
		`"Bearer ${secret:KEY}"`, `literal-key-1`, `literal-key-4`, `"timeout":"1m30s"`, `"timeout":"5m0s"`, `"plainHTTP":true`, `"regex":"^[12]$"`,
		`"x-team"`, `"transform":[]`, `"X-Why":"no"`, `"*.xn--bcher-kva.example:8443":[]`, `"deny":["bad.example"]`, `9.9.9.9/32`, `2600::/16`, `"strict":true`,
	} {
		if !strings.Contains(got, part) {
			t.Errorf("%s is lost from %s", part, got)
		}
	}
	if names := back.P.Secrets(); !slices.Equal(names, []string{"B", "KEY"}) {
		t.Errorf("secrets: %q", names)
	}
}

func TestReadBackShowsNoLiteralValue(t *testing.T) {
	p := mustParse(t, everything)
	var logged bytes.Buffer
	slog.New(slog.NewJSONHandler(&logged, nil)).Info("", "policy", p)
	shown := fmt.Sprintf("%s %v %+v %#v %s %s", p.Redacted(), p, Config{Policy: p}, p, &logged, p.Warnings())
	if strings.Contains(shown, "literal-key") || !strings.Contains(shown, `"Basic ${base64:<redacted>${secret:KEY}}"`) {
		t.Errorf("shown: %s", shown)
	}
	if _, err := ParsePolicy(p.Redacted()); err == nil || !strings.Contains(err.Error(), "read-back") {
		t.Errorf("a read-back loads: %v", err)
	}
}

func TestBadPolicies(t *testing.T) {
	rule := func(r string) string { return "allow: {a.test: [" + r + "]}" }
	match := func(m string) string { return rule("{ask: true, match: " + m + "}") }
	set := func(h string) string { return rule("{transform: [{headers: {" + h + "}}]}") }
	for _, c := range [][2]string{
		{"", "empty"},
		{"null", "expected an object"},
		{"allowall", `did you mean "allow-all"?`},
		{"alow: [a.test]", `line 1, column 1: alow: unknown key; did you mean "allow"?`},
		{"mode: allow-all\ndeny: [a.test]", "line 2, column 1: deny: unknown key"},
		{"version: 2", "only version 1"},
		{"strict: yes please", "expected true or false"},
		{"allow: a.test", "expected a list"},
		{"allow: [a.test]\nallow: ['*']", "already on line 1"},
		{"allow:\n  a.test:\n", "write [] for none"},
		{"allow: {a.test: [], A.test.: []}", "the same domain"},
		{"allow: [api*.test]", "allow[0]: * must be a whole label"},
		{"deny: ['https://a.test']", "no scheme or path"},
		{"deny: [.a.test]", "expected a domain"},
		{"deny: ['a.test..']", "expected a domain"},
		{"deny: ['a.test, b.test']", "expected a domain"},
		{"allow: ['']", "expected a domain"},
		{"allow: ['a.test:0']", "port"},
		{"allow: [8.8.8.8]", "under subnets"},
		{"subnets: {deny: [10.0.0.0/33]}", "subnets.deny[0]: expected an address"},
		{"subnets: {deny: ['::ffff:0:0/90']}", "expected an address"},
		{"{mode: custom, injectionRules: [{domain: a.test, headers: {}}]}", "not in allowedDomains"},
		{"{mode: custom, allowedDomains: [a.test], injectionRules: [{domain: a.test, headerNames: [a]}]}", "read-back"},
		{rule("{}"), `allow["a.test"][0]: a rule needs one of`},
		{rule("{ask: false}"), "a rule needs one of"},
		{rule("{transform: [], forwardURL: 'https://p.test'}"), "one action"},
		{rule("{ask: true, response: {statusCode: 200}}"), "nothing to ask"},
		{rule("{ask: {timeout: 30}}"), "a duration"},
		{rule("{forwardURL: 'https://u:hunter2@p.test'}"), "cannot have a user"},
		{rule("{forwardURL: 'ftp://p.test'}"), "expected a URL"},
		{rule("{forwardURL: 'http://p.test', forwardHeaders: {a: hunter2}}"), "plain HTTP"},
		{rule("{response: {}}"), "statusCode is missing"},
		{rule("{response: {statusCode: 101}}"), "from 200 to 599"},
		{rule("{response: {statusCode: 200, body: x}}"), "needs a contentType"},
		{rule("{response: {statusCode: 204, body: x, contentType: a/b}}"), "has no body"},
		{rule("{response: {statusCode: 200, headers: {a: '${secret:A}'}}}"), "goes to the sandbox"},
		{match("null"), "match: expected an object"},
		{match("{paht: {exact: /}}"), `did you mean "path"?`},
		{match("{path: /v1}"), "one of exact, startsWith or regex"},
		{match("{path: {exact: /a, regex: b}}"), "exactly one"},
		{match("{path: {startsWith: admin}}"), "starts with /"},
		{match("{path: {exact: '/a?b'}}"), "queryString"},
		{match("{path: {regex: '('}}"), "match.path.regex: error parsing regexp"},
		{match("{path: {regex: '" + strings.Repeat("a{1000}", 60) + "'}}"), "larger than the limit"},
		{match("{path: {}}"), "exactly one"},
		{"{mode: custom, allowedDomains: ['*.a.test', 'b.*.test'], injectionRules: [{domain: a.test}]}", "not in allowedDomains"},
		{"{mode: custom, allowedDomains: ['*.a.test'], injectionRules: [{domain: '*.test'}]}", "not in allowedDomains"},
		{match("{method: ['GET, POST']}"), "expected a method"},
		{set(`"Authorization: hunter2": x`), "not a header name"},
		{set(`Transfer-Encoding: hunter2`), "cannot be set"},
		{set(`A: "hunter2\r\nB: c"`), "line end"},
		{set(`A: "hunter2 ${KEY}"`), "expected ${secret:NAME}"},
		{set(`A: "hunter2 ${secret:a b}"`), "only letters"},
		{set(`A: "${base64:hunter2"`), "not closed"},
		{set(`A: [hunter2]`), "expected a string"},
		{"allow: [" + strings.Repeat("a.test,", maxEntries+1) + "]", "more than the limit"},
		{rule(`{response: {statusCode: 200, contentType: a/b, body: "` + strings.Repeat("<", MaxPolicyBytes/5) + `"}}`), "as JSON, the policy is larger"},
	} {
		p, err := ParsePolicy([]byte(c[0]))
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") || p != (Policy{}) {
			t.Errorf("%.100s: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestWarnings(t *testing.T) {
	for policy, want := range map[string]string{
		`allow: {a.test: [{match: {method: [GET]}, ask: true}]}`:              "matches no rule passes",
		`allow: {a.test: [{ask: true}, {response: {statusCode: 403}}]}`:       "never apply",
		`allow: {a.test: [{transform: [{headers: {X-Api-Key: abcdefghi}}]}]}`: "stored with the policy",
		`allow: {"*": [{transform: [{headers: {A: "${secret:A}"}}]}]}`:        "any host",
		`{allow: [a.test], subnets: {allow: [8.8.8.8/8]}}`:                    "all of 8.0.0.0/8",
		`allow: {a.test: [{match: {method: [get]}, ask: true}, {ask: true}]}`: "upper case",
		`allow: {a.test: [{match: {method: []}, ask: true}, {ask: true}]}`:    "methods is empty",
		`deny: [a.test]`: "nothing is allowed",
	} {
		if got := mustParse(t, policy).Warnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: %q, want %q", policy, got, want)
		}
	}
	if got := mustParse(t, injecting).Warnings(); got != nil {
		t.Errorf("needless warnings: %q", got)
	}
}

// FuzzParsePolicy checks that a policy, once stored, loads and decides as it did.
func FuzzParsePolicy(f *testing.F) {
	f.Add(everything, "api.example.com", "/v1/a%2Fb")
	f.Add(injecting, "api.test", "/")
	f.Add(`{"mode":"custom","allowedDomains":["a.*.b"],"forwardRules":[{"domain":"a.*.b","forwardURL":"http://p"}]}`, "a.x.b", "/..;/")
	f.Fuzz(func(t *testing.T, text, host, path string) {
		p, err := ParsePolicy([]byte(text))
		if err != nil {
			return
		}
		stored := must(json.Marshal(p))
		back := mustParse(t, string(stored))
		if again := must(json.Marshal(back)); !bytes.Equal(stored, again) {
			t.Fatalf("%s became %s", stored, again)
		}
		for _, protocol := range []Protocol{ProtocolDNS, ProtocolTLS, ProtocolTCP, ProtocolHTTP, ProtocolHTTPS} {
			r := Request{Protocol: protocol, Host: host, Port: 443, Method: "GET", Path: path, Query: path}
			if a, b := fmt.Sprint(p.Decide(r)), fmt.Sprint(back.Decide(r)); a != b {
				t.Fatalf("%s, and once stored %s", a, b)
			}
		}
	})
}
