package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestBadConfigs(t *testing.T) {
	p, proxy := mustParse(t, injecting), must(url.Parse("http://proxy.test"))
	for want, c := range map[string]Config{
		`allow["api.test"][0]: header Authorization: the secret KEY was not given`: {Policy: p},
		"KEY is empty":         {Policy: p, Secrets: Secrets{"KEY": {}}},
		"KEY holds a line end": {Policy: p, Secrets: Secrets{"KEY": {Value: secret + "\n"}}},
		"no PEM certificate":   {UpstreamCAs: []byte("text")},
		`resolve "a b"`:        {Resolve: hosts{"a b": netip.MustParseAddrPort("127.0.0.1:1")}},
		"negative":             {Limits: Limits{Idle: -1}},
		"must start with http": {Proxy: Proxy{URL: must(url.Parse("socks5://u:" + url.QueryEscape(secret) + "@proxy.test"))}},
		"cannot be enforced":   {Proxy: Proxy{URL: proxy, ResolvesNames: true}, Policy: mustParse(t, "subnets: {deny: [8.8.8.8]}")},
	} {
		if _, err := NewGateway(c); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:7]) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	g := must(NewGateway(Config{Policy: AllowAll()}))
	if err := g.SetPolicy(p); err == nil || g.Policy().String() != `"allow-all"` {
		t.Errorf("after %v, the policy is %v", err, g.Policy())
	}
}

func TestParseResolve(t *testing.T) {
	for text, want := range map[string]string{"a.test=127.0.0.1:8443": "127.0.0.1:8443", "a.test=[::1]:1": "[::1]:1", "a.test:80=10.0.0.1": "10.0.0.1:0", "a.test": "", "=127.0.0.1:1": "", "a.test=b.test:1": ""} {
		if _, to, err := ParseResolve(text); (err != nil) != (want == "") || err == nil && to.String() != want {
			t.Errorf("%s: %v, %v", text, to, err)
		}
	}
}

// hold answers with a first word, and then keeps the reply open.
func hold(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, "open")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func (r *rig) stream(c *http.Client, url string) io.Reader {
	r.t.Helper()
	resp := must(c.Get(url)) //nolint:bodyclose // when the test ends
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	wantNext(r.t, resp.Body, "open")
	return resp.Body
}

func TestANewPolicyCutsRelays(t *testing.T) {
	server := testserver.TCP(t, echoTLS)
	for _, tighter := range []string{
		"allow: [kept.test]", "{allow: ['*.test'], deny: [a.test]}", "{allow: ['*.test'], subnets: {deny: [9.9.9.9]}}",
		"allow: {kept.test: [], a.test: [{ask: true}]}", "allow: [kept.test, 'a.test:8443']",
	} {
		r := newRig(t, "allow-all", Config{Resolve: hosts{"kept.test": server}})
		r.publish("a.test", "9.9.9.9:443", server)
		cut, kept := tls.Client(r.open("a.test:443"), r.trust("a.test")), tls.Client(r.open("kept.test:443"), r.trust("kept.test"))
		wantEcho(t, cut, "1")
		wantEcho(t, kept, "1")
		r.setPolicy(tighter)
		wantCut(t, cut)
		wantEcho(t, kept, "2")
		if last := r.records[len(r.records)-1]; last.Host != "a.test" || last.Reason != ReasonPolicyChanged {
			t.Errorf("%s: %+v", tighter, last)
		}
	}
}

func TestANewPolicyCutsRequests(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		const keeps = `{match: {path: {exact: /kept}}, transform: [{headers: {Authorization: rotated}}]}`
		for _, rule := range []string{"", "{response: {statusCode: 403}}", "{forwardURL: 'https://p.test'}", "{ask: true, transform: [{headers: {Authorization: x}}]}"} {
			finish := make(chan bool)
			r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.WriteString(w, "open")
				w.(http.Flusher).Flush()
				<-finish
			})}})
			c := r.client(http2)
			cut, kept := r.stream(c, "https://api.test/cut"), r.stream(c, "https://api.test/kept")
			r.setPolicy("allow: {api.test: [" + keeps + "," + rule + "]}")
			wantCut(t, cut)
			r.wantRecords("https api.test transform rule-matched", "https api.test transform rule-matched", "https api.test deny policy-changed")
			close(finish)
			if _, err := io.ReadAll(kept); err != nil {
				t.Errorf("%s: a request that is still allowed: %v", rule, err)
			}
		}
	})
}

func TestANewPolicyCutsIdleConnections(t *testing.T) {
	r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTP(t, nil, report)}})
	plain, secure := r.open("api.test:80"), tls.Client(r.open("api.test:443"), r.trust("api.test"))
	must(io.WriteString(plain, "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n"))
	if wantNext(t, plain, "HTTP/1.1 200"); secure.Handshake() != nil {
		t.Fatal("no handshake")
	}
	r.setPolicy("deny-all")
	wantCut(t, plain)
	wantCut(t, secure.NetConn())
}

func TestNoConnectionSlipsPastAChangeOfPolicy(t *testing.T) {
	r := newRig(t, "deny-all", Config{Resolve: hosts{"a.test": testserver.TCP(t, echo)}})
	for round := range 100 {
		r.setPolicy(`allow: ["a.test:99"]`)
		var clients sync.WaitGroup
		for range 4 {
			conn := r.open("a.test:99")
			clients.Go(func() {
				_, _ = conn.Write([]byte{1})
				if _, err := io.Copy(io.Discard, conn); isTimeout(err) {
					t.Error("a connection stayed open")
				}
			})
		}
		time.Sleep(time.Duration(round) * 5 * time.Microsecond)
		r.setPolicy("deny-all")
		clients.Wait()
	}
}

func TestOneSandboxIsBounded(t *testing.T) {
	resolve := hosts{"api.test": testserver.HTTPS(t, hold)}
	greedy, other := newRig(t, injecting, Config{Resolve: resolve, Limits: Limits{Connections: 3, Requests: 2}}), newRig(t, injecting, Config{Resolve: resolve})
	c := greedy.client(true)
	greedy.stream(c, "https://api.test/")
	greedy.stream(c, "https://api.test/")
	get(c, "https://api.test/").want(t, 429, "too many")
	slow := greedy.open("api.test:443")
	greedy.open("api.test:443")
	testkit.Eventually(t, "the connections are counted", func() bool { return len(greedy.conns) == 3 })
	for range 50 {
		wantCut(t, greedy.open("api.test:443"))
	}
	other.stream(other.client(false), "https://api.test/")
	_ = slow.Close()
	testkit.Eventually(t, "a place is free", func() bool { return len(greedy.conns) == 2 })
	get(greedy.client(false), "https://api.test/").want(t, 429, "too many")
}

func TestRepliesThatAreNotTakenAreBounded(t *testing.T) {
	r := newRig(t, `allow: {a.test: [{response: {statusCode: 200, contentType: a/b, body: open`+strings.Repeat("x", 100_000)+`}}]}`, Config{Limits: Limits{Connections: 1, Requests: 1}})
	c := r.client(true)
	c.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1024}
	for range cap(r.handlers) {
		r.stream(c, "https://a.test/")
	}
	if a := get(c, "https://a.test/"); a.err == nil {
		t.Error("one more was served")
	}
}

func TestAFloodOfQueriesIsSlowedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := must(NewGateway(Config{})), time.Now()
		for range 4000 {
			g.AnswerDNS(t.Context(), query("a.test", dnsmessage.TypeA))
		}
		if took := time.Since(start).Round(time.Second); took != 3*time.Second {
			t.Errorf("on a simulated clock, it took %v", took)
		}
	})
}

func TestNothingGoesOnWithoutItsRecord(t *testing.T) {
	r := newRig(t, `allow: ["a.test:99"]`, Config{Resolve: hosts{"a.test": testserver.TCP(t, echo)}})
	first, second := r.open("a.test:99"), r.open("a.test:99")
	wantEcho(t, first, "\x01")
	r.locked(func() { r.auditErr = errors.New("the disk is full") })
	if got := say(second, "\x01"); got != "" {
		t.Errorf("%q came back", got)
	}
	wantCut(t, first)
}

func TestOffline(t *testing.T) {
	g := must(NewGateway(Config{Policy: mustParse(t, injecting), Offline: true, Lookup: func(context.Context, string) ([]netip.Addr, error) { return nil, errNoSuchHost }}))
	if a := get(&http.Client{Transport: g}, "https://api.test/"); !strings.Contains(a.err.Error(), "not-allowed") || g.Policy().Secrets() == nil {
		t.Errorf("got %v under %v", a.err, g.Policy())
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	r := newRig(t, `allow: {a.test: [{transform: []}], "b.test:99": []}`,
		Config{Limits: Limits{Handshake: 200 * time.Millisecond, Idle: time.Second}, Resolve: hosts{"a.test": testserver.HTTP(t, nil, report), "b.test": testserver.TCP(t, echo)}})
	for _, c := range [][2]string{
		{"a.test:443", ""}, {"a.test:443", "\x16\x03\x01\x10\x00"}, {"a.test:53", "\x00"}, {"a.test:80", "GET / HTTP/1.1\r\nHost"},
		{"a.test:80", "PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 9\r\n\r\n"}, {"a.test:80", "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"},
		{"a.test:80", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"}, {"b.test:99", ""}, {"b.test:99", "\x00"},
	} {
		must(io.WriteString(r.open(c[0]), c[1]))
	}
	busy := r.open("b.test:99")
	for range 30 {
		wantEcho(t, busy, "\x00still here")
		time.Sleep(50 * time.Millisecond)
	}
	testkit.Eventually(t, "only the busy client is left", func() bool {
		wantEcho(t, busy, "\x00")
		return len(r.conns) == 1 && len(r.requests) == 0
	})
}

func gatewayGoroutines() (stacks []string) {
	var all bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&all, 1)
	for stack := range strings.SplitSeq(all.String(), "\n\n") {
		if strings.Contains(stack, "paddock/egress.(*") && !strings.Contains(stack, "_test.go") || strings.Contains(stack, "persistConn") || strings.Contains(stack, "clientConnReadLoop") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func TestCloseLeavesNothing(t *testing.T) {
	r := newRig(t, `allow: {a.test: [], b.test: [{transform: []}]}`, Config{Resolve: hosts{"*.test": testserver.HTTPS(t, hold)}})
	testkit.Eventually(t, "a new gateway has no goroutine", func() bool { return gatewayGoroutines() == nil })
	open := []io.Reader{
		r.stream(r.client(false), "https://a.test/"), r.stream(r.client(false), "https://b.test/"), r.stream(r.client(true), "https://b.test/"),
		r.stream(&http.Client{Transport: r.Gateway}, "https://b.test/"), r.open("a.test:443"),
	}
	if gatewayGoroutines() == nil {
		t.Fatal("the goroutines are not seen")
	}
	_ = r.Close()
	for _, body := range append(open, r.open("9.9.9.9:443")) {
		wantCut(t, body)
	}
	testkit.Eventually(t, "the goroutines end", func() bool { return gatewayGoroutines() == nil && len(r.dials) == 0 })
}

func BenchmarkNewGateway(b *testing.B) {
	c := Config{Policy: mustParse(b, injecting), Secrets: Secrets{"KEY": {Value: secret}}}
	for b.Loop() {
		must(NewGateway(c)).CACertificate()
	}
}
