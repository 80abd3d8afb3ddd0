package egress

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

// corporateProxy tunnels to servers by their port, answers plain requests itself, and tells what it is asked.
func corporateProxy(t *testing.T, config *tls.Config, servers map[string]netip.AddrPort, asked chan<- string) netip.AddrPort {
	return testserver.HTTP(t, config, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwQHNz" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if asked <- r.Method + " " + r.RequestURI; r.Method != http.MethodConnect {
			report(w, r)
			return
		}
		up := must(net.Dial("tcp", servers[r.URL.Port()].String()))
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(up, conn); _ = up.Close() }()
		_, _ = io.Copy(conn, up)
		_ = conn.Close()
	})
}

func TestCorporateProxy(t *testing.T) {
	const policy = `allow: {"*": [], api.test: [{transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]}]}`
	servers := hosts{"443": testserver.HTTPS(t, report), "80": testserver.HTTP(t, nil, report), "25": testserver.TCP(t, func(c net.Conn) { say(c, "220") })}
	for scheme, config := range map[string]*tls.Config{"http": nil, "https": testserver.TLS()} {
		for byName, want := range map[bool][]string{
			false: {"CONNECT 9.9.9.9:443", "CONNECT 9.9.9.9:443", "CONNECT 9.9.9.9:80", "CONNECT 9.9.9.9:25"},
			true:  {"CONNECT a.test:443", "CONNECT api.test:443", "GET http://a.test/", "CONNECT a.test:25"},
		} {
			asked := make(chan string, 10)
			resolve := hosts{"proxy.test": corporateProxy(t, config, servers, asked), "direct.test": servers["443"]}
			start := func(password string) *rig {
				r := newRig(t, policy, Config{Resolve: resolve, Proxy: Proxy{&url.URL{Scheme: scheme, Host: "proxy.test", User: url.UserPassword("user", password)}, byName}})
				r.zone = map[string][]string{"a.test": {"9.9.9.9"}, "api.test": {"9.9.9.9"}, "inside.test": {"10.0.0.1"}}
				return r
			}
			r := start("p@ss")
			c := r.client(false)
			get(c, "https://a.test/").want(t, 200, "without key")
			get(c, "https://api.test/").want(t, 200, "with key")
			get(c, "http://a.test/").want(t, 200, "GET a.test")
			wantNext(t, r.open("a.test:25"), "220")
			get(c, "https://direct.test/").want(t, 200, "direct.test")
			if get(c, "http://10.0.0.1/").want(t, 403, "restricted-address"); !byName {
				get(c, "https://inside.test/").want(t, 403, "restricted-address")
			} else if r.lookups != nil {
				t.Errorf("looked up %q", r.lookups)
			}
			for _, want := range want {
				if got := <-asked; got != want {
					t.Errorf("the proxy was asked %s, want %s", got, want)
				}
			}
			for _, url := range []string{"https://a.test/", "http://a.test/"} {
				get(start("wrong").client(false), url).want(t, 502, "the corporate proxy: it answered 407")
			}
			if len(asked) > 0 {
				t.Errorf("the proxy was also asked %s", <-asked)
			}
		}
	}
}

func TestTheProxysCredentialStaysOutside(t *testing.T) {
	token := base64.StdEncoding.EncodeToString([]byte("user:hunter2"))
	proxy := testserver.HTTP(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if strings.EqualFold(r.Method, "TRACE") {
			t.Error("TRACE arrived")
		}
		sent := r.Header.Get("Proxy-Authorization")
		if w.Header().Set("Echo", sent); r.URL.Path == "/error" {
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(w, sent[:10])
			w.(http.Flusher).Flush()
			sent = sent[10:]
		}
		_, _ = fmt.Fprint(w, sent, ".")
	})
	for _, policy := range []string{"allow: [api.test]", injecting} {
		r := newRig(t, policy, Config{Resolve: hosts{"proxy.test": proxy}, Proxy: Proxy{must(url.Parse("http://user:hunter2@proxy.test")), true}})
		c, masked := r.client(false), "Basic "+strings.Repeat("*", len(token))
		for _, method := range []string{"TRACE", "trace"} {
			send(c, request(method, "http://api.test/", nil)).want(t, 403, "malformed")
		}
		for path, status := range map[string]int{"/": 200, "/error": 502} {
			a := get(c, "http://api.test"+path)
			if a.want(t, status, masked+"."); a.Header.Get("Echo") != masked {
				t.Errorf("header: %v", a.Header)
			}
		}
	}
}
