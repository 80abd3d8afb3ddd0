package e2b_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/e2b"
)

func TestBadConfigs(t *testing.T) {
	for _, name := range []string{"E2B_API_KEY", "E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN"} {
		t.Setenv(name, "")
	}
	for want, c := range map[string]e2b.Config{
		"E2B_API_KEY":                      {},
		"API is http://e2b.test, and":      {APIKey: "k", APIURL: "http://e2b.test"},
		"sandboxes is http://10.0.0.1, an": {APIKey: "k", SandboxURL: "http://10.0.0.1"},
		"in clear":                         {APIKey: "k", APIURL: "http://localhost.e2b.test"},
		"no user":                          {APIKey: "k", APIURL: "https://a:b@e2b.test"},
		`no gap "dns"`:                     {APIKey: "k", Accept: []e2b.Gap{"dns"}},
		"the lease":                        {APIKey: "k", Lease: time.Second},
	} {
		_, err := e2b.New(c)
		failsSaying(t, err, want)
	}
}

// TestHostedForm has the hosts, the TLS and the tokens of the hosted service, in front of a real server.
func TestHostedForm(t *testing.T) {
	t.Setenv("E2B_SANDBOX_URL", "")
	s := servertest.Shared(t)
	behind, _ := url.Parse(s.URL)
	proxy := httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(behind) }}
	proxy.ModifyResponse = func(res *http.Response) error {
		if res.Request.URL.Path != "/sandboxes" {
			return nil
		}
		var made e2bwire.Sandbox
		err := json.NewDecoder(res.Body).Decode(&made)
		made.Domain = "region.e2b.test"
		data, _ := json.Marshal(made)
		res.Header.Del("Content-Length")
		res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(data)), -1
		return err
	}
	front := testserver.HTTPS(t, func(w http.ResponseWriter, r *http.Request) {
		key, token := r.Header.Get(e2bwire.HeaderKey) != "", r.Header.Get(e2bwire.HeaderAccessToken) != ""
		if own := "49983-" + r.Header.Get(e2bwire.HeaderSandbox) + ".region.e2b.test"; key == token || key && r.Host != "api.e2b.test" || token && r.Host != own {
			t.Errorf("%s %s has the key: %v, and the token: %v", r.Host, r.URL.Path, key, token)
		}
		proxy.ServeHTTP(w, r)
	})
	key := s.Tenant(t).Key
	backend := func(roots *x509.CertPool) *e2b.Backend {
		b := newBackend(t, e2b.Config{APIURL: "https://api.e2b.test", APIKey: key})
		b.Transport().Proxy, b.Transport().TLSClientConfig = nil, &tls.Config{RootCAs: roots}
		b.Transport().DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, front.String())
		}
		return b
	}
	roots := x509.NewCertPool()
	_, err := sandbox.Open(t.Context(), backend(roots), sandbox.Config{})
	failsSaying(t, err, "certificate")

	roots = x509.NewCertPool()
	roots.AppendCertsFromPEM(testserver.Authority().PEM())
	sb := localtest.OpenOn(t, backend(roots), sandbox.Config{})
	must(t, sb.WriteFile(t.Context(), "a", []byte("over TLS")))
	if got := localtest.Sh(t, sb, "cat a"); got != "over TLS" {
		t.Errorf("got %q", got)
	}
}

func TestAnswersAreNotTrusted(t *testing.T) {
	t.Setenv("E2B_SANDBOX_URL", "")
	const (
		key    = "e2b_0123456789"
		made   = `{"sandboxID": "a1", "envdAccessToken": "token"}`
		closed = `{"network": {"denyOut": ["0.0.0.0/0"], "allowPublicTraffic": false}}`
	)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	for want, c := range map[string]struct {
		status               int
		made, detail, stream string
		killed               bool
	}{
		"status 307":                 {status: 307},
		"401: <redacted> is  [2Jbad": {status: 401, made: `{"message": "` + key + ` is \u001b[2Jbad"}`},
		"longer than the limit":      {made: strings.Repeat(" ", 5<<20)},
		"not the JSON":               {made: "<html>"},
		`the id "../keys"`:           {made: `{"sandboxID": "../keys"}`},
		"no access token":            {made: `{"sandboxID": "a1"}`, killed: true},
		`the domain "a.test/x?"`:     {made: `{"sandboxID": "a1", "envdAccessToken": "token", "domain": "a.test/x?"}`, killed: true},
		"may not enforce them":       {made: made, detail: `{}`, killed: true},
		"closed to the public":       {made: made, detail: `{"network": {"denyOut": ["0.0.0.0/0"]}}`, killed: true},
		"ended a stream early":       {made: made, detail: closed, stream: string(e2bwire.EndFrame(nil)), killed: true},
		"and the limit is":           {made: made, detail: closed, stream: "\x00\xff\xff\xff\xff", killed: true},
	} {
		var killed atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", elsewhere.URL)
			w.WriteHeader(max(c.status, 200))
			killed.CompareAndSwap(false, r.Method == http.MethodDelete)
			_, _ = fmt.Fprint(w, map[string]string{"/sandboxes": c.made, "/sandboxes/a1": c.detail, e2bwire.ProcessService + "Start": c.stream}[r.URL.Path])
		}))
		config := e2b.Config{APIURL: server.URL, SandboxURL: server.URL, APIKey: key}
		if strings.Contains(c.made, "domain") {
			config.SandboxURL = ""
		}
		b := newBackend(t, config)
		b.Transport().Proxy = nil
		b.Transport().DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if !strings.HasPrefix(address, "127.0.0.1:") {
				return nil, fmt.Errorf("%s is not of this test", address)
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		_, err := sandbox.Open(t.Context(), b, sandbox.Config{})
		if failsSaying(t, err, want); killed.Load() != c.killed {
			t.Errorf("%s: the sandbox was killed: %v", want, killed.Load())
		}
		server.Close()
	}
}
