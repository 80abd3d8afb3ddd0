package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const secret = "sk-live/7Hq+2Zx9_Lm4Vb8Rt"

// injecting is a policy in which api.test gets a credential on every request.
const injecting = `allow: {api.test: [{transform: [{headers: {Authorization: "Bearer ${secret:KEY}"}}]}]}`

// rig is a gateway with a stand-in for its sandbox. Its dialer reaches only the
// test's own servers, and its resolver knows only the test's names.
type rig struct {
	*Gateway
	t        *testing.T
	listener net.Listener
	wrap     func(net.Conn) net.Conn

	mu       sync.Mutex
	zone     map[string][]string // names to addresses
	servers  map[string]netip.AddrPort
	lookups  []string
	dialled  []string
	records  []Record
	auditErr error
}

type hosts = map[string]netip.AddrPort

func mustParse(t testing.TB, text string) Policy {
	t.Helper()
	p, err := ParsePolicy([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func newRig(t *testing.T, policy string, c Config) *rig {
	t.Helper()
	r := &rig{t: t, zone: map[string][]string{}, servers: hosts{}}
	for _, addr := range c.Resolve {
		r.servers[addr.String()] = addr
	}
	if c.Secrets == nil {
		c.Secrets = Secrets{"KEY": {Value: secret}}
	}
	c.Policy, c.UpstreamCAs = mustParse(t, policy), testserver.Authority().PEM()
	c.Audit = func(record Record) (err error) {
		r.locked(func() { r.records, err = append(r.records, record), r.auditErr })
		return err
	}
	c.Lookup = func(_ context.Context, name string) (addrs []netip.Addr, err error) {
		r.locked(func() {
			r.lookups = append(r.lookups, name)
			for _, a := range r.zone[name] {
				addrs = append(addrs, netip.MustParseAddr(a))
			}
		})
		return addrs, nil
	}
	c.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		var server netip.AddrPort
		r.locked(func() { r.dialled, server = append(r.dialled, addr.String()), r.servers[addr.String()] })
		if !server.IsValid() {
			return nil, errors.New("no test server is there")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.String())
	}
	var err error
	if r.Gateway, err = NewGateway(c); err != nil {
		t.Fatal(err)
	}
	r.listener, _ = testserver.Listen(t)
	t.Cleanup(func() {
		_ = r.Close()
		if log := string(encodeJSON(r.records)); strings.Contains(log, secret) {
			t.Errorf("the secret is in the audit log: %s", log)
		}
	})
	return r
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// publish gives a name a public address, behind which the dialer finds a test server.
func (r *rig) publish(name, public string, server netip.AddrPort) {
	r.locked(func() {
		r.zone[name] = append(r.zone[name], netip.MustParseAddrPort(public).Addr().String())
		r.servers[public] = server
	})
}

func (r *rig) setPolicy(text string) {
	r.t.Helper()
	if err := r.SetPolicy(mustParse(r.t, text)); err != nil {
		r.t.Fatal(err)
	}
}

// wantTraffic checks all that has left the gateway.
func (r *rig) wantTraffic(lookups, dialled string) {
	r.t.Helper()
	r.locked(func() {
		if l, d := strings.Join(r.lookups, " "), strings.Join(r.dialled, " "); l != lookups || d != dialled {
			r.t.Errorf("looked up %q and dialled %q, want %q and %q", l, d, lookups, dialled)
		}
	})
}

// wantRecords checks, and forgets, the records but those of DNS and of a client that was slow to speak.
// Each is "PROTOCOL HOST ACTION REASON".
func (r *rig) wantRecords(want ...string) (records []Record) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprint("the records are written: ", want), func() bool {
		r.locked(func() {
			records = append(records, slices.DeleteFunc(r.records, func(r Record) bool { return r.Protocol == ProtocolDNS || r.Error == notGreeted })...)
			r.records = nil
		})
		return len(records) >= len(want)
	})
	var got []string
	for _, r := range records {
		if got = append(got, fmt.Sprint(r.Protocol, " ", r.Host, " ", r.Action, " ", r.Reason)); strings.Contains(string(encodeJSON(r)), secret) {
			got = append(got, "with the secret in it")
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("records: %q, want %q", got, want)
	}
	return records
}

func query(name string, kind dnsmessage.Type) []byte {
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}}}
	packed, _ := m.Pack()
	return packed
}

var errNoSuchHost = errors.New("no such host")

// connect does what a sandbox does with a name or an address.
func (r *rig) connect(hostPort string) (*net.TCPConn, error) {
	dst, err := netip.ParseAddrPort(hostPort)
	if name, port, _ := strings.Cut(hostPort, ":"); err != nil {
		var reply dnsmessage.Message
		if reply.Unpack(r.AnswerDNS(context.Background(), query(name, dnsmessage.TypeA))) != nil || len(reply.Answers) == 0 {
			return nil, errNoSuchHost
		}
		dst = netip.MustParseAddrPort(netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A).String() + ":" + port)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	near, err := net.Dial("tcp", r.listener.Addr().String())
	if err != nil {
		return nil, err
	}
	r.t.Cleanup(func() { _ = near.Close() })
	far, err := r.listener.Accept()
	if err != nil {
		return nil, err
	}
	if r.wrap != nil {
		far = r.wrap(far)
	}
	go r.ServeConn(far, dst)
	return near.(*net.TCPConn), near.SetDeadline(time.Now().Add(time.Minute))
}

func (r *rig) open(hostPort string) *net.TCPConn {
	r.t.Helper()
	return must(r.connect(hostPort))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// trust accepts both the gateway's certificates and the upstreams'.
func (r *rig) trust(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(append(r.CACertificate(), testserver.Authority().PEM()...))
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func (r *rig) client(http2 bool) *http.Client {
	transport := &http.Transport{
		DialContext: func(_ context.Context, _, hostPort string) (net.Conn, error) {
			conn, err := r.connect(hostPort)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		TLSClientConfig: r.trust(""), DisableCompression: true, Protocols: new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetHTTP2(http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func bothVersions(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

// answer is a whole reply, or the error that took its place.
type answer struct {
	*http.Response
	text string
	err  error
}

func request(method, url string, body io.Reader, header ...string) *http.Request {
	req := must(http.NewRequest(method, url, body))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	return req
}

func send(c *http.Client, req *http.Request) answer {
	resp, err := c.Do(req)
	if err != nil {
		return answer{&http.Response{}, "", err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return answer{resp, string(text), err}
}

func get(c *http.Client, url string, header ...string) answer {
	return send(c, request("GET", url, nil, header...))
}

func (a answer) want(t *testing.T, status int, part string) {
	t.Helper()
	if a.err != nil || a.StatusCode != status || !strings.Contains(a.text, part) {
		t.Errorf("got %d %q, error %v; want %d with %q", a.StatusCode, a.text, a.err, status, part)
	}
}

// report tells what an upstream was sent, without echoing the secret.
func report(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	credential := "without"
	if slices.Equal(r.Header["Authorization"], []string{"Bearer " + secret}) {
		credential = "with"
	}
	_, _ = fmt.Fprintf(w, "%s %s%s %s key %s", r.Method, r.Host, r.RequestURI, credential, body)
}

// say writes text and returns all that comes back.
func say(conn net.Conn, text string) string {
	_, _ = io.WriteString(conn, text)
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func wantEcho(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, _ = io.WriteString(conn, text)
	wantNext(t, conn, text)
}

func wantNext(t *testing.T, r io.Reader, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != text {
		t.Fatalf("read %q, error %v; want %q", got, err, text)
	}
}

// wantCut checks that r fails, and neither ends cleanly nor runs into the rig's deadline.
func wantCut(t *testing.T, r io.Reader) {
	t.Helper()
	_, err := io.Copy(io.Discard, r)
	if err == nil || isTimeout(err) {
		t.Errorf("it was not cut: %v", err)
	}
}
