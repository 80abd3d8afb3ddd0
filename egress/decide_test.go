package egress

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// ask reads "PROTOCOL HOST:PORT [METHOD TARGET [NAME:VALUE]...]".
func ask(p Policy, text string) Decision {
	words := strings.Fields(text)
	host, port, _ := net.SplitHostPort(words[1])
	r := Request{Protocol: Protocol(words[0]), Host: host, Port: uint16(must(strconv.Atoi(port))), Method: "GET", Path: "/", Header: http.Header{}}
	if len(words) > 2 {
		r.Method = words[2]
		r.Path, r.Query, _ = strings.Cut(words[3], "?")
		for _, h := range words[4:] {
			name, value, _ := strings.Cut(h, ":")
			r.Header.Add(name, value)
		}
	}
	return p.Decide(r)
}

// wantDecisions checks that each decision starts as "ACTION REASON RULE" does.
func wantDecisions(t *testing.T, policy string, want map[string]string) {
	t.Helper()
	p := mustParse(t, policy)
	for request, want := range want {
		d := ask(p, request)
		if got := fmt.Sprint(d.Action, " ", d.Reason, " ", d.Rule); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s, want %s", request, got, want)
		}
	}
}

func TestZeroValuesDeny(t *testing.T) {
	for _, protocol := range []string{"dns", "tls", "tcp", "http", "https", "postgres"} {
		for _, host := range []string{"a.test:443", "8.8.8.8:443"} {
			if d := ask(Policy{}, protocol+" "+host); d.Allowed() {
				t.Errorf("%s %s: %v", protocol, host, d)
			}
		}
	}
	if (Decision{}).Allowed() || AllowAll().Decide(Request{Host: "a.test"}).Allowed() {
		t.Error("a zero value allows")
	}
}

func TestDomains(t *testing.T) {
	wantDecisions(t, `{allow: [a.test, "*.b.test", "www.*.org", "c.test:22", "d.test:443"], deny: [x.b.test, "y.b.test:25"]}`, map[string]string{
		"tls A.TEST.:443":          `allow domain-allowed allow["a.test"]`,
		"tls a.test:8443":          "allow",
		"http a.test:80":           "allow",
		"postgres a.test:5432":     "allow",
		"tcp a.test:22":            "deny protocol-not-allowed",
		"tls sub.a.test:443":       "deny not-allowed",
		"tls aa.test:443":          "deny not-allowed",
		"tls a.test.evil:443":      "deny not-allowed",
		"tls b.test:443":           "deny not-allowed",
		"tls 1.2.3.b.test:443":     "allow",
		"tls www.x.org:443":        "allow",
		"tls www.x.y.org:443":      "deny not-allowed",
		"tls www.org:443":          "deny not-allowed",
		"tls x.b.test:443":         `deny domain-denied deny["x.b.test"]`,
		"dns x.b.test:0":           "deny domain-denied",
		"dns y.b.test:25":          "allow",
		"tls y.b.test:25":          "deny domain-denied",
		"dns c.test:0":             "allow",
		"tcp c.test:22":            "allow",
		"tls c.test:443":           "deny not-allowed",
		"tcp d.test:443":           "deny protocol-not-allowed",
		"tls .b.test:443":          "deny malformed",
		"tls evil\x00.b.test:1":    "deny malformed",
		"tls evil/.b.test:443":     "deny malformed",
		"tls \u212a.b.test:443":    "deny malformed",
		"http a.test:80 CONNECT /": "deny malformed",
	})
}

func TestTheMostSpecificPatternDecides(t *testing.T) {
	patterns := []string{"a.b.c.test:443", "a.b.c.test", "*.b.c.test", "a.*.c.test", "*.*.c.test", "*.c.test:443", "*.c.test", "a.b.*.test", "*.test", "a.b.c.*", "*:443", "*"}
	random := rand.New(rand.NewPCG(1, 2))
	for i, want := range patterns {
		rest := append([]string{}, patterns[i:]...)
		random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		wantDecisions(t, `allow: ["`+strings.Join(rest, `","`)+`"]`, map[string]string{"tls a.b.c.test:443": `allow domain-allowed allow["` + want + `"]`})
	}
}

func TestLongListsDecideAsShortOnesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	name := func(labels ...string) string {
		text := labels[random.IntN(len(labels))]
		for range random.IntN(4) {
			text += "." + labels[random.IntN(len(labels))]
		}
		return text
	}
	list := func(n int) (text string) {
		for range n {
			text += "'" + name("a", "b", "c", "*") + []string{"", ":22"}[random.IntN(2)] + "',"
		}
		return text
	}
	var padding string
	for i := range minIndexed {
		padding += fmt.Sprintf("other%d.test,", i)
	}
	for range 100 {
		allow, deny := list(8), list(1)
		short, long := mustParse(t, "{allow: ["+allow+"], deny: ["+deny+"]}"), mustParse(t, "{allow: ["+allow+padding+"], deny: ["+deny+padding+"]}")
		for range 50 {
			request := []string{"dns ", "tls ", "tcp "}[random.IntN(3)] + name("a", "b", "c") + []string{":22", ":443"}[random.IntN(2)]
			if got, want := fmt.Sprint(ask(long, request)), fmt.Sprint(ask(short, request)); got != want {
				t.Fatalf("%s under %v: %s, want %s", request, short, got, want)
			}
		}
	}
	wantDecisions(t, "allow: ['*',"+padding+"]", map[string]string{"tls 9.9.9.9:443": "allow"})
}

func TestAddresses(t *testing.T) {
	wantDecisions(t, `{allow: [a.test], subnets: {allow: [8.8.0.0/16, 10.0.0.0/8], deny: [8.8.4.0/24]}}`, map[string]string{
		"tcp 8.8.8.8:22":           `allow subnet-allowed subnets.allow["8.8.0.0/16"]`,
		"tcp [::ffff:8.8.8.8]:22":  "allow",
		"tcp 8.8.4.4:22":           `deny subnet-denied subnets.deny["8.8.4.0/24"]`,
		"tcp [64:ff9b::808:404]:1": "deny subnet-denied",
		"tcp 9.9.9.9:22":           "deny not-allowed",
		"tcp 10.0.0.1:22":          "deny restricted-address",
		"dns 8.8.8.8:0":            "deny malformed",
	})
	wantDecisions(t, "allow-all", map[string]string{
		"tcp 9.9.9.9:443":              "allow domain-allowed allow-all",
		"tcp a.test:22":                "allow",
		"http 169.254.169.254:80":      "deny restricted-address",
		"http [::ffff:127.0.0.1]:80":   "deny restricted-address",
		"http [64:ff9b::a9fe:a9fe]:80": "deny restricted-address",
		"http 2130706433:80":           "deny malformed",
		"http 0x7f.1:80":               "deny malformed",
		"http 127.0.0.0x1:80":          "deny malformed",
		"http 127.0.0.1.:80":           "deny malformed",
	})
	wantDecisions(t, `subnets: {deny: [8.8.4.0/24]}`, map[string]string{"tcp 9.9.9.9:22": "deny not-allowed"})
	wantDecisions(t, `{allow: ["*"], deny: [bad.test]}`, map[string]string{"tcp a.test:22": "allow", "tcp a.test:443": "deny", "tls 9.9.9.9:443": "deny"})
}

func TestOtherProtocolsCannotGoAroundRules(t *testing.T) {
	wantDecisions(t, `allow: {"*": [], a.test: [{ask: true}], "a.test:22": [], "b.test:8443": [{ask: true}]}`, map[string]string{
		"tls a.test:8443": "terminate has-rules", "tcp a.test:8443": "deny", "tcp b.test:8443": "deny", "tcp a.test:22": "allow", "tcp c.test:22": "allow",
	})
	wantDecisions(t, `{strict: true, allow: ["*", "db.test:5432"]}`, map[string]string{
		"tls a.test:443": "terminate strict", "tcp a.test:22": "deny", "tls 9.9.9.9:443": "deny", "postgres a.test:5432": "deny", "postgres db.test:5432": "allow",
	})
}

const credential1 = `transform: [{headers: {A: b}}]`

func TestRules(t *testing.T) {
	wantDecisions(t, `allow: {a.test: [
		{match: {path: {exact: /exact}, method: [POST, PUT]}, `+credential1+`},
		{match: {queryString: [{key: {exact: k}, value: {startsWith: "a b"}}, {key: {exact: flag}}]}, forwardURL: "https://p.test"},
		{match: {headers: [{key: {regex: "^x-te"}, value: {exact: Red}}]}, response: {statusCode: 418}},
		{match: {path: {regex: "v[0-9]"}}, `+credential1+`, plainHTTP: true},
		{match: {path: {exact: /café}}, `+credential1+`},
		{match: {method: [DELETE]}, response: {statusCode: 403}}]}`, map[string]string{
		"https a.test:443 PUT /exact":                           `transform rule-matched allow["a.test"][0]`,
		"https a.test:443 PUT /exact X-Team:Red":                "transform",
		"http a.test:80 PUT /exact":                             "allow plain-http",
		"https a.test:443 GET /exact":                           `allow no-rule-matched allow["a.test"]`,
		"https a.test:443 PUT /Exact":                           "allow no-rule-matched",
		"https a.test:443 PUT /exact/":                          "allow no-rule-matched",
		"https a.test:443 GET /?k=z&%6b=a+bc&flag":              "forward",
		"https a.test:443 GET /?k=a+b":                          "allow no-rule-matched",
		"https a.test:443 GET /?K=a+b&flag":                     "allow no-rule-matched",
		"https a.test:443 GET /?k=a+b;flag":                     "deny ambiguous-request",
		"https a.test:443 GET /?k=a+b&#&flag":                   "deny ambiguous-request",
		"https a.test:443 GET /../x?k=a+b&flag":                 "deny ambiguous-request",
		"https a.test:443 GET / X-TEAM:Blue x-team:Red":         "respond",
		"https a.test:443 GET / X-Team:red":                     "allow no-rule-matched",
		"https a.test:443 GET / X_Team:Red":                     "deny ambiguous-request",
		"http a.test:80 GET /api/v2/x":                          "transform",
		"https a.test:443 TRACE /v2":                            "deny malformed",
		"https a.test:443 GET /caf%c3%a9":                       "transform",
		"https a.test:443 delete /":                             "deny ambiguous-request",
		"https a.test:443 GET /" + strings.Repeat("a", maxPath): "deny malformed",
	})
}

func TestPathTricks(t *testing.T) {
	grant := mustParse(t, `allow: {a.test: [{match: {path: {startsWith: /v1/}}, `+credential1+`}, {match: {path: {startsWith: /p/g%2Fr/}}, `+credential1+`}]}`)
	for p, wins := range map[string]bool{
		"/v1/x": true, "/v1/@scope%2fname": true, "/v1/a//b;c": true, "/v1/.well-known/a..b/...": true, "/v1/100%25": true, "/p/g%2fr/x": true,
		"/v1/../admin": false, "/v1/%2e%2E/admin": false, "/v1/..%2fadmin": false, "/v1/%252e%252e/admin": false, "/v1/%25252e%25252e/admin": false,
		"/v1/..;/admin": false, `/v1/..\admin`: false, "/v1/x%5c..%5c..%5cadmin": false, "/v1/.%09./admin": false, "/v1/..%20/admin": false,
		"/v1/%c0%ae%c0%ae/admin": false, "/v1/%u002e%u002e/admin": false, "/v1/%ef%bc%8e%ef%bc%8e/admin": false, "/v1/..": false,
		"//v1/x": false, "/v1%2fx": false, "/%761/x": false, "/admin/../v1/x": false, "/p/g/r/x": false,
	} {
		if d := ask(grant, "https a.test:443 GET "+p); (d.Headers != nil) != wins || !d.Allowed() {
			t.Errorf("%s: %v", p, d)
		}
	}
	block := mustParse(t, `allow: {a.test: [{match: {path: {startsWith: /api/admin}}, response: {statusCode: 403}}, {`+credential1+`}]}`)
	for _, p := range []string{"/api/admin", "//api/admin", "/api//admin", "/api/./admin", "/api/%61dmin", "/api%2fadmin", "/api%252Fadmin", `/api\admin`, "/api;x/admin", "/x/../api/admin"} {
		if d := ask(block, "https a.test:443 GET "+p); d.Allowed() {
			t.Errorf("%s gets past the block: %v", p, d)
		}
	}
}

// The model server is built from net/url and path, not from the code under test.
func TestNoServerIsLedOutOfTheGrantedPath(t *testing.T) {
	p := mustParse(t, `allow: {a.test: [{match: {path: {startsWith: /a/b}}, response: {statusCode: 403}}, {match: {path: {startsWith: /a/}}, `+credential1+`}]}`)
	pieces := []string{"/", "/", "a", "b", "c", ".", "..", "%2e", "%2f", "%2F", "%252e", "%252f", "%5c", "%62"}
	random, granted := rand.New(rand.NewPCG(3, 4)), 0
	for range 20_000 {
		target := "/a"
		for range 1 + random.IntN(7) {
			target += pieces[random.IntN(len(pieces))]
		}
		if ask(p, "https a.test:443 GET "+target).Headers == nil {
			continue
		}
		granted++
		for seen, decodings := target, 0; decodings < 3; seen, decodings = must(url.PathUnescape(seen)), decodings+1 {
			for _, routed := range []string{seen, path.Clean(seen) + "/", path.Clean(strings.ReplaceAll(seen, `\`, "/")) + "/"} {
				if !strings.HasPrefix(routed, "/a/") || strings.HasPrefix(routed, "/a/b") {
					t.Fatalf("%s gets the credential, and a server routes it to %s", target, routed)
				}
			}
		}
	}
	if granted < 1000 {
		t.Errorf("only %d paths were granted", granted)
	}
}

func TestMixedReadingsSkipNoRule(t *testing.T) {
	want := map[string]string{"https a.test:443 POST /repos/a/%64iff": "transform", "https a.test:443 POST /repos/a%2Fb/diff": "transform"}
	for _, path := range []string{"/repos/a%2Fb/delete", "/repos/a%2Fb/%64elete", "/%61dmin;%2Fx/delete", "/repos/a%2Fb%5C/delete;x/y", "/repos/a%252F%2Fb/%2564elete"} {
		want["https a.test:443 POST "+path] = "deny ambiguous-request"
	}
	wantDecisions(t, guarded, want)
}

const guarded = `allow: {a.test: [{match: {path: {regex: "^/repos/[^/]+/delete$"}}, ask: true},
	{match: {path: {startsWith: /admin/delete}}, response: {statusCode: 403}}, {` + credential1 + `}]}`

// The servers are ServeMux, and chains of normalisers made from the standard library.
func TestNoChainOfServersReachesAGuardedRoute(t *testing.T) {
	decode := func(p string) string {
		if decoded, err := url.PathUnescape(p); err == nil {
			return decoded
		}
		return p
	}
	replace := func(expr string, with func(string) string) func(string) string {
		re := regexp.MustCompile(expr)
		return func(p string) string { return re.ReplaceAllStringFunc(p, with) }
	}
	normalisers := []func(string) string{
		decode, path.Clean, strings.NewReplacer(`\`, "/").Replace,
		replace(`;[^/]*`, func(string) string { return "" }),
		replace(`%[67][0-9]`, decode),
		replace(`[^/]+`, func(segment string) string { return strings.ReplaceAll(decode(segment), "/", "%2F") }),
	}
	mux, route := http.NewServeMux(), regexp.MustCompile(`^/repos/[^/]+/delete$|^/admin/delete`)
	for _, pattern := range []string{"/repos/{id}/delete", "/admin/delete"} {
		mux.HandleFunc(pattern, func(http.ResponseWriter, *http.Request) {})
	}
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	gap := func() string {
		return pick("/", "/", "/", "/", "//", "%2F", "%5C", ";x/", ";%2Fx/", "%3Bx/", "%252F", "x/")
	}
	p, granted, stopped := mustParse(t, guarded), 0, 0
	for range 4000 {
		target := pick("/repos", "/%72epos", "/%2572epos") + gap() + pick("a", "a%2Fb", "a%5Cb", "a%252Fb", "a%2F%20") + gap()
		if random.IntN(2) == 0 {
			target = pick("/admin", "/%61dmin", "/%2561dmin") + gap()
		}
		target += pick("delete", "%64elete", "%2564elete", "diff") + pick("", "", ";x", ";%2Fx", "%3Bx")
		if ask(p, "https a.test:443 POST "+target).Headers == nil {
			stopped++
			continue
		}
		granted++
		seen := []string{target}
		for i := 0; i < len(seen); i++ {
			if route.MatchString(seen[i]) {
				t.Fatalf("%s gets the credential, and a server reads it as %s", target, seen[i])
			}
			if !strings.ContainsAny(seen[i], ` \`) {
				if _, pattern := mux.Handler(httptest.NewRequest("POST", "https://a.test"+seen[i], nil)); pattern != "" {
					t.Fatalf("%s gets the credential, and ServeMux routes %s to %s", target, seen[i], pattern)
				}
			}
			for _, normalise := range normalisers {
				if next := normalise(seen[i]); !slices.Contains(seen, next) {
					seen = append(seen, next)
				}
			}
		}
	}
	if min(granted, stopped) < 500 {
		t.Errorf("%d paths were granted and %d stopped", granted, stopped)
	}
}

func TestARequestTooCostlyToMatchIsInDoubt(t *testing.T) {
	const costly = `{regex: "^a|x{900}"}`
	long := strings.Repeat("a", 8000)
	for match, request := range map[string]string{
		`path: {regex: "^/a|x{900}"}`:            "/%s",
		`queryString: [{value: ` + costly + `}]`: "/?k=%s",
		`headers: [{value: ` + costly + `}]`:     "/ K:%s",
	} {
		cheap, dear := "https b.test:443 GET "+fmt.Sprintf(request, "a"), "https b.test:443 GET "+fmt.Sprintf(request, long)
		rule := `allow: {b.test: [{match: {` + match + `}, ` + credential1 + `}`
		wantDecisions(t, rule+`]}`, map[string]string{cheap: "transform", dear: "allow ambiguous-request"})
		wantDecisions(t, rule+`, {response: {statusCode: 403}}]}`, map[string]string{dear: "deny ambiguous-request"})
	}
	wantDecisions(t, guarded, map[string]string{"https a.test:443 GET /v1/a%2Fb%20c;d/" + long: "transform"})
}
