package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

func TestActions(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		r := newRig(t, `allow: {api.test: [
			{match: {path: {startsWith: /v1/}}, transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]},
			{match: {path: {exact: /pinned}}, transform: [{headers: {Host: other.test}}]},
			{match: {path: {exact: /teapot}}, response: {statusCode: 418, headers: {X-A: b}, body: tea, contentType: text/tea}},
			{match: {path: {startsWith: /fwd}}, forwardURL: "https://proxy.test/base/", forwardHeaders: {Authorization: "Bearer ${secret:KEY}"}}]}`,
			Config{SandboxName: "box", Resolve: hosts{"api.test": testserver.HTTPS(t, report), "proxy.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
				report(w, r)
				for _, name := range []string{"Vercel-Forwarded-Scheme", "Vercel-Forwarded-Host", "Vercel-Forwarded-Port", "Vercel-Forwarded-Path", "Paddock-Sandbox-Name", "Paddock-Sandbox-Id"} {
					_, _ = fmt.Fprint(w, r.Header[name])
				}
			})}})
		c := r.client(http2)
		a := send(c, request("POST", "https://api.test/v1/a%2fb?q=%7e;x", strings.NewReader("data"), "Authorization", "mine", "Authorization", "too"))
		if a.want(t, 200, "POST api.test/v1/a%2fb?q=%7e;x with key data"); (a.ProtoMajor == 2) != http2 {
			t.Errorf("the client speaks %s", a.Proto)
		}
		get(c, "https://api.test/v2/").want(t, 200, "without key")
		get(c, "https://api.test/v1/../teapot").want(t, 403, "in different ways")
		get(c, "https://api.test/pinned").want(t, 200, "GET other.test/pinned")
		a = get(c, "https://api.test/teapot")
		if a.want(t, 418, "tea"); a.Header.Get("X-A") != "b" || a.Header.Get("Content-Type") != "text/tea" {
			t.Errorf("header: %v", a.Header)
		}
		get(c, "https://api.test/fwd/a%2fb?q", "Paddock-Sandbox-Id", "forged", "Vercel-Forwarded-Host", "forged").
			want(t, 200, "GET proxy.test/base/fwd/a%2fb?q with key [https][api.test][443][/fwd/a%2fb?q][box][]")
		records := r.wantRecords("https api.test transform rule-matched", "https api.test allow no-rule-matched", "https api.test deny ambiguous-request",
			"https api.test transform rule-matched", "https api.test respond rule-matched", "https api.test forward rule-matched")
		if got := string(encodeJSON(records[0])); !strings.HasSuffix(got, `"sandboxName":"box","protocol":"https","host":"api.test","port":443,"method":"POST","path":"/v1/a%2fb",`+
			`"action":"transform","reason":"rule-matched","rule":"allow[\"api.test\"][0]","headers":["Authorization"],"status":200}`) {
			t.Errorf("record: %s", got)
		}
	})
}

func TestOwnRepliesLetAnHTTP2UploadFinish(t *testing.T) {
	c := newRig(t, `allow: {api.test: [{match: {path: {exact: /teapot}}, response: {statusCode: 418}}]}`, Config{}).client(true)
	for path, status := range map[string]int{"/teapot": 418, "/a/../teapot": 403} {
		body, upload := io.Pipe()
		written := make(chan error, 1)
		go func() {
			_, err := upload.Write(make([]byte, 4*streamWindow))
			written <- errors.Join(err, upload.Close())
		}()
		send(c, request("PUT", "https://api.test"+path, body)).want(t, status, "")
		if err := <-written; err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	endless, _ := io.Pipe()
	send(c, request("PUT", "https://api.test/teapot", endless)).want(t, 418, "")
}

func TestHeadersPassAsTheyAre(t *testing.T) {
	r := newRig(t, `allow: {a.test: [{match: {headers: [{key: {exact: x-dry-run}}]}, transform: [{headers: {X-Key: k}}]}]}`,
		Config{Resolve: hosts{"a.test": testserver.HTTP(t, testserver.TLS(), func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Content-Type"], w.Header()["Set-Cookie"] = nil, []string{"a=1", "b=2"}
			_, _ = fmt.Fprint(w, "<html>", r.RequestURI, slices.Sorted(maps.Keys(r.Header)))
		})}})
	for sent, want := range map[string]string{
		"X-Dry-Run: 1\r\nX_Key: mine\r\nX-Forwarded-For: x":                        "[X-Dry-Run X-Forwarded-For X-Key]",
		"X-Dry-Run: 1\r\nConnection: x-key":                                        "[X-Dry-Run X-Key]",
		"X-Dry-Run: 1\r\nConnection: x-dry-run":                                    "[]",
		"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: x": "[]",
	} {
		got := say(tls.Client(r.open("a.test:443"), r.trust("a.test")), "GET //a%2fb|c? HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n"+sent+"\r\n\r\n")
		if !strings.HasSuffix(got, "//a%2fb%7Cc?"+want) || strings.Contains(got, "Content-Type") || strings.Count(got, "Set-Cookie") != 2 {
			t.Errorf("%q: %q, want %s", sent, got, want)
		}
	}
}

func TestHostMustAgreeWithSNI(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		r := newRig(t, "allow: [a.test, b.test]", Config{Resolve: hosts{"*.test": testserver.HTTPS(t, report)}})
		get(r.client(http2), "https://a.test/", "Host", "evil.test").want(t, 200, "GET evil.test/") // relayed, so unseen
		r.setPolicy("{strict: true, allow: [a.test, b.test]}")
		c := r.client(http2)
		for host, status := range map[string]int{"evil.test": 403, "b.test": 403, "a.test:8443": 403, "A.test.:443": 200} {
			get(c, "https://a.test/", "Host", host).want(t, status, map[int]string{403: "host-mismatch"}[status])
		}
		if got := say(tls.Client(r.open("a.test:443"), r.trust("a.test")), "GET https://evil.test/ HTTP/1.0\r\nHost: a.test\r\n\r\n"); !strings.Contains(got, "host-mismatch") {
			t.Errorf("an absolute URL gets %q", got)
		}
	})
}

func TestPlainHTTPIsJudgedPerRequest(t *testing.T) {
	const key = `transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]`
	r := newRig(t, `allow: {a.test: [{`+key+`}], b.test: [{plainHTTP: true, `+key+`}]}`, Config{Resolve: hosts{"*.test": testserver.HTTP(t, nil, report)}})
	got := say(r.open("a.test:80"), "GET /1 HTTP/1.1\r\nHost: a.test\r\n\r\nGET /2 HTTP/1.1\r\nHost: evil.test\r\n\r\n"+
		"CONNECT a.test:80 HTTP/1.1\r\nHost: a.test:80\r\n\r\nGET /3 HTTP/1.1\r\nHost: b.test\r\n\r\nGET /4 HTTP/1.0\r\n\r\n")
	for _, part := range []string{"a.test/1 without key", "blocked evil.test:80", "b.test/3 with key", "/4 without key"} {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in %q", part, got)
		}
	}
	get(r.client(true), "http://b.test/h2c").want(t, 200, "with key")
	say(r.open("a.test:80"), "\r\nGET / HTTP/1.1\r\nHost: evil.test\r\n\r\n")
	r.wantRecords("http a.test allow plain-http", "http evil.test deny not-allowed", "http a.test deny malformed", "http b.test transform rule-matched",
		"http a.test allow plain-http", "http b.test transform rule-matched", "tcp a.test deny protocol-not-allowed")
}

func TestUpstreamCertificatesAreVerified(t *testing.T) {
	stranger := must(NewGateway(Config{})).authority
	for _, cert := range []*tls.Certificate{must(stranger.Issue("api.test")), must(testserver.Authority().Issue("other.test"))} {
		r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTP(t, &tls.Config{Certificates: []tls.Certificate{*cert}},
			func(http.ResponseWriter, *http.Request) { t.Error("the request arrived") })}})
		get(r.client(false), "https://api.test/").want(t, 502, "its certificate could not be verified")
		if record := r.wantRecords("https api.test transform rule-matched")[0]; !strings.Contains(record.Error, "x509") {
			t.Errorf("record: %+v", record)
		}
	}
}

func TestForwardURLIsCheckedLikeAnyAddress(t *testing.T) {
	r := newRig(t, `{allow: {a.test: [{forwardURL: "http://169.254.169.254"}], b.test: [{forwardURL: "https://bad.test"}]}, deny: [bad.test]}`, Config{})
	get(r.client(false), "https://a.test/").want(t, 403, "restricted-address")
	get(r.client(false), "https://b.test/").want(t, 403, "domain-denied")
	r.wantTraffic("", "")
}

func TestBothDirectionsStreamAtOnceWithTrailers(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
			for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
				_, _ = io.WriteString(w, lines.Text())
			}
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", r.Trailer.Get("Sum")+r.Header.Get("Te")+r.Header.Get("Authorization"))
		})}})
		body, upload := io.Pipe()
		req := request("POST", "https://api.test/", body, "Te", "trailers")
		req.Trailer = http.Header{"Sum": {"7"}}
		go func() { _, _ = io.WriteString(upload, "first\n") }()
		resp, err := r.client(http2).Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		wantNext(t, resp.Body, "first")
		must(io.WriteString(upload, "ends as the secret starts: s\n"))
		wantNext(t, resp.Body, "ends as the secret starts: s")
		_ = upload.Close()
		if must(io.ReadAll(resp.Body)); resp.Trailer.Get("Grpc-Status") != "7trailersBearer "+stars {
			t.Errorf("trailer: %v", resp.Trailer)
		}
	})
}

func TestATruncatedReplyDoesNotLookWhole(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "half "+secret[:12])
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})}})
		if a := get(r.client(http2), "https://api.test/"); a.err == nil && a.StatusCode == 200 || strings.Contains(a.text, secret[:4]) {
			t.Errorf("got %q, error %v", a.text, a.err)
		}
	})
}

// heapWatch is an endless source of zeros that notes the largest live heap.
type heapWatch struct{ read, peak uint64 }

func (h *heapWatch) Read(p []byte) (int, error) {
	const every = 16 << 20
	if clear(p); h.read/every != (h.read+uint64(len(p)))/every {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		h.peak = max(h.peak, stats.HeapAlloc)
	}
	h.read += uint64(len(p))
	return len(p), nil
}

func TestBodiesPassInFlatMemory(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		const size = 96 << 20
		watch := &heapWatch{}
		r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(w, watch, must(io.Copy(io.Discard, r.Body)))
		})}})
		resp, err := r.client(http2).Post("https://api.test/", "", io.LimitReader(watch, size))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if n := must(io.Copy(io.Discard, resp.Body)); n != size || watch.peak > size/3 {
			t.Errorf("%d bytes came back, with a heap of %d", n, watch.peak)
		}
	})
}

func TestRoundTrip(t *testing.T) {
	r := newRig(t, injecting, Config{Limits: Limits{Requests: 1}, Resolve: hosts{"*.test": testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "https://evil.test/", http.StatusFound)
		}
		report(w, r)
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	})}})
	c := &http.Client{Transport: r.Gateway}
	a := send(c, request("PUT", "https://API.test/x", strings.NewReader("data ")))
	if a.want(t, 200, "with key data Bearer "+stars); len(a.Request.Header) != 0 {
		t.Errorf("the caller sees the headers %v", a.Request.Header)
	}
	for want, a := range map[Reason]answer{ReasonNotAllowed: get(c, "https://api.test/away"), ReasonHostMismatch: get(c, "https://api.test/", "Host", "evil.test")} {
		if blocked, ok := errors.AsType[*BlockedError](a.err); !ok || blocked.Decision.Reason != want {
			t.Errorf("got %v, want %s", a.err, want)
		}
	}
	_ = r.Close()
	if a := get(c, "https://api.test/"); !errors.Is(a.err, ErrClosed) {
		t.Errorf("after Close: %v", a.err)
	}
}

func TestAnUpstreamsWordsStayOutOfErrors(t *testing.T) {
	for _, reply := range []string{secret + "\r\n\r\n", "HTTP/1.1 200 " + secret + "\r\nContent-Length: 0\r\n\r\n", "HTTP/1.1 101 x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + secret,
		"HTTP/1.1 103 x\r\nLink: " + secret + "\r\n\r\nHTTP/1.1 204 x\r\n\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + secret + "\r\n\r\n"} {
		r := newRig(t, injecting, Config{Resolve: hosts{"api.test": testserver.TCP(t, func(conn net.Conn) {
			conn = tls.Server(conn, testserver.TLS())
			must(http.ReadRequest(bufio.NewReader(conn)))
			_, _ = io.WriteString(conn, reply)
		})}})
		a := get(&http.Client{Transport: r.Gateway}, "https://api.test/")
		seen := fmt.Sprint(a.Status, a.text, a.err, say(tls.Client(r.open("api.test:443"), r.trust("api.test")), "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n"))
		if strings.Contains(seen, secret) || !strings.Contains(seen, "HTTP/1.1") {
			t.Errorf("%q: %q", reply, seen)
		}
	}
}
