package egress

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/sniff"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
)

func echoTLS(conn net.Conn) { echo(tls.Server(conn, testserver.TLS())) }

// clientAt sends every request to one address, whatever its URL says.
func (r *rig) clientAt(dst string) *http.Client {
	c := r.client(false)
	c.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) { return r.open(dst), nil }
	return c
}

func TestRelayDialsTheNameThatItChecked(t *testing.T) {
	r := newRig(t, "allow: [a.test]", Config{})
	r.zone["a.test"] = []string{"2600::1", "10.0.0.1", "9.9.9.8"}
	r.publish("a.test", "9.9.9.9:443", testserver.HTTPS(t, report))
	a := get(r.clientAt("8.8.8.8:443"), "https://a.test/")
	a.want(t, 200, "GET a.test/")
	if !bytes.Equal(a.TLS.PeerCertificates[0].Raw, must(testserver.Authority().Issue("a.test")).Certificate[0]) {
		t.Error("TLS was terminated")
	}
	r.wantTraffic("a.test", "9.9.9.8:443 9.9.9.9:443")
	if record := r.wantRecords("tls a.test allow domain-allowed")[0]; record.Address != "9.9.9.9:443" || record.Rule != `allow["a.test"]` || record.Version != 1 {
		t.Errorf("record: %+v", record)
	}
}

func TestBlockedClientsAreToldWhy(t *testing.T) {
	r := newRig(t, "{allow: [a.test, '*.b.test'], deny: [x.b.test]}", Config{Resolve: hosts{"evil.test": testserver.HTTPS(t, report)}})
	if a := get(r.client(false), "https://evil.test/"); !errors.Is(a.err, errNoSuchHost) {
		t.Errorf("an entry of Resolve allows its name: %v", a.err)
	}
	a := get(r.clientAt("a.test:443"), "https://evil.test/")
	if a.want(t, 403, "blocked evil.test:443: the policy does not allow"); a.Header.Get("Paddock-Reason") != "not-allowed" {
		t.Errorf("header: %v", a.Header)
	}
	get(r.clientAt("a.test:80"), "http://x.b.test/").want(t, 403, `deny["x.b.test"]`)
	get(r.client(false), "https://9.9.9.9/").want(t, 403, "not-allowed")
	r.wantRecords("tls evil.test deny not-allowed", "http x.b.test deny domain-denied", "tls 9.9.9.9 deny not-allowed")
	r.wantTraffic("", "")
	get(r.client(false), "https://a.test/").want(t, 502, "its name could not be resolved")
}

func TestRestrictedAddressesAreNeverDialled(t *testing.T) {
	for _, addr := range []string{"127.0.0.1", "0.0.0.0", "10.1.2.3", "169.254.169.254", "::1", "::ffff:192.168.0.1", "64:ff9b::a00:1", "2002:7f00:1::", "fd00:ec2::254", "9.9.9.9", "64:ff9b::909:909"} {
		r := newRig(t, "allow-all", Config{})
		r.own = func() ([]netip.Prefix, error) { return []netip.Prefix{netip.MustParsePrefix("9.9.9.9/32")}, nil }
		r.zone["a.test"] = []string{addr}
		for _, url := range []string{"https://a.test/", "http://a.test/"} {
			a := get(r.client(false), url)
			if a.want(t, 403, "restricted-address"); strings.Contains(a.text, addr) {
				t.Errorf("the sandbox learns the address: %s", a.text)
			}
		}
		get(r.clientAt("8.8.8.8:80"), "http://"+net.JoinHostPort(addr, "80")).want(t, 403, "restricted-address")
		if netip.MustParseAddr(addr).Is4() && say(r.open(addr+":22"), "SSH-2.0-x\r\n") != "" {
			t.Errorf("%s answers", addr)
		}
		r.wantTraffic("a.test a.test", "")
	}
}

func TestGrantsAndSubnets(t *testing.T) {
	server := testserver.TCP(t, echo)
	r := newRig(t, `{allow: ["db.test:99", "pinned.test:99"], subnets: {allow: [10.0.0.0/8], deny: [10.0.0.9, 127.0.0.0/8]}}`,
		Config{Grants: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24"), netip.MustParsePrefix("192.168.0.0/16")}, Resolve: hosts{"pinned.test": server}})
	r.publish("db.test", "10.0.0.1:99", server)
	wantEcho(t, r.open("10.0.0.1:99"), "GET / HTTP/1.1\r\nHost: not-read.test\r\n\r\n")
	wantEcho(t, r.open("db.test:99"), "\x00binary")
	for _, dst := range []string{"10.0.0.9:99", "10.0.1.1:99", "192.168.0.1:99", "pinned.test:99"} {
		say(r.open(dst), "\x00binary")
	}
	r.wantRecords("tcp 10.0.0.1 allow subnet-allowed", "tcp db.test allow domain-allowed", "tcp 10.0.0.9 deny subnet-denied",
		"tcp 10.0.1.1 deny restricted-address", "tcp 192.168.0.1 deny not-allowed", "tcp pinned.test deny subnet-denied")
	r.wantTraffic("db.test", "10.0.0.1:99 10.0.0.1:99")
}

// fragmenting splits the first TLS record into records of three bytes, each written alone.
type fragmenting struct {
	net.Conn
	done bool
}

func (f *fragmenting) Write(p []byte) (int, error) {
	if f.done {
		return f.Conn.Write(p)
	}
	f.done = true
	for rest := p[5:]; len(rest) > 0; rest = rest[min(3, len(rest)):] {
		part := rest[:min(3, len(rest))]
		must(f.Conn.Write(append([]byte{p[0], p[1], p[2], 0, byte(len(part))}, part...)))
	}
	return len(p), nil
}

func TestFragmentedHello(t *testing.T) {
	r := newRig(t, "allow: [a.test]", Config{Resolve: hosts{"*.test": testserver.TCP(t, echoTLS)}})
	wantEcho(t, tls.Client(&fragmenting{Conn: r.open("a.test:443")}, r.trust("a.test")), "ping")
	if got := say(tls.Client(&fragmenting{Conn: r.open("a.test:443")}, r.trust("evil.test")), "GET / HTTP/1.0\r\n\r\n"); !strings.Contains(got, "403") {
		t.Errorf("got %q", got)
	}
	say(r.open("a.test:443"), "\x16\x03\x01\x00\x05\x01\x00\x00\x01x")
	r.wantRecords("tls a.test allow domain-allowed", "tls evil.test deny not-allowed", "tls a.test deny malformed")
}

func TestServerSpeaksFirst(t *testing.T) {
	r := newRig(t, `allow: ["mail.test:25", web.test]`, Config{Limits: Limits{Handshake: 2 * time.Second}, Resolve: hosts{"*.test": testserver.TCP(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "220 hello\r\n")
		echo(conn)
	})}})
	r.wrap = asStream
	conn := r.open("mail.test:25")
	wantNext(t, conn, "220 hello\r\n")
	wantEcho(t, conn, "EHLO x\r\n")
	listener := r.open("mail.test:25")
	_ = listener.CloseWrite()
	wantNext(t, listener, "220 hello\r\n")
	if got := say(r.open("web.test:25"), ""); got != "" {
		t.Errorf("a domain without that port says %q", got)
	}
	r.wantRecords("tcp mail.test allow domain-allowed", "tcp mail.test allow domain-allowed", "tcp web.test deny protocol-not-allowed")
}

func TestALateHelloIsStillJudged(t *testing.T) {
	dialled, received := make(chan bool, 1), make(chan int64, 1)
	r := newRig(t, `allow: ["a.test:8443"]`, Config{Resolve: hosts{"a.test": testserver.TCP(t, func(conn net.Conn) {
		dialled <- true
		n, _ := io.Copy(io.Discard, conn)
		received <- n
	})}})
	conn := r.open("a.test:8443")
	<-dialled
	if got := say(tls.Client(conn, r.trust("evil.test")), "GET / HTTP/1.0\r\n\r\n"); !strings.Contains(got, "403") || <-received != 0 {
		t.Errorf("got %q, or the upstream got bytes", got)
	}
}

// stream hides that a connection is TCP, as a multiplexer's streams do.
type stream struct {
	net.Conn
	halfCloser
}

func asStream(c net.Conn) net.Conn { return stream{c, c.(halfCloser)} }

func (s stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if isTimeout(err) {
		err = &net.DNSError{IsTimeout: true} // a timeout, and not the operating system's
	}
	return n, err
}

func TestBulkWithHalfClose(t *testing.T) {
	for _, wrap := range []func(net.Conn) net.Conn{nil, asStream} {
		r := newRig(t, `allow: ["a.test:99"]`, Config{Limits: Limits{Idle: 4 * time.Second}, Resolve: hosts{"a.test": testserver.TCP(t, echo)}})
		r.wrap = wrap
		conn, sent, got := r.open("a.test:99"), sha256.New(), sha256.New()
		go func() {
			_, _ = io.Copy(io.MultiWriter(sent, conn), io.MultiReader(strings.NewReader("\x00"), io.LimitReader(rand.NewChaCha8([32]byte{}), 32<<20)))
			_ = conn.CloseWrite()
		}()
		if n := must(io.Copy(got, conn)); n != 32<<20+1 || !bytes.Equal(sent.Sum(nil), got.Sum(nil)) {
			t.Errorf("%d bytes came back, or other ones", n)
		}
	}
}

func TestPostgresUpgrade(t *testing.T) {
	server := func(answer string, then func(net.Conn)) netip.AddrPort {
		return testserver.TCP(t, func(conn net.Conn) {
			if first := make([]byte, 8); must(io.ReadFull(conn, first)) == 8 && string(first) == sniff.SSLRequest {
				_, _ = io.WriteString(conn, answer)
				then(conn)
			}
		})
	}
	r := newRig(t, `allow: [db.test, web.test, "port.test:5432", "clear.test:5432"]`,
		Config{Resolve: hosts{"*.test": server("S", echoTLS), "clear.test": server("N", echo), "web.test": server("HTTP/1.1 400", echoTLS)}})
	upgrade := func(host, answer string) net.Conn {
		conn := r.open(host + ":5432")
		must(io.WriteString(conn, sniff.GSSENCRequest))
		wantNext(t, conn, "N")
		must(io.WriteString(conn, sniff.SSLRequest))
		wantNext(t, conn, answer)
		return conn
	}
	wantEcho(t, tls.Client(upgrade("db.test", "S"), r.trust("db.test")), "ping")
	wantEcho(t, tls.Client(upgrade("db.test", "S"), &tls.Config{InsecureSkipVerify: true}), "no SNI")
	wantEcho(t, tls.Client(upgrade("port.test", "S"), r.trust("port.test")), "ping")
	wantEcho(t, upgrade("clear.test", "N"), "in the clear")
	for _, c := range [][2]string{{"db.test", "evil.test"}, {"port.test", "evil.test"}, {"web.test", "web.test"}} {
		if tls.Client(upgrade(c[0], "S"), r.trust(c[1])).Handshake() == nil {
			t.Errorf("%s was reached by way of %s", c[1], c[0])
		}
	}
	if got := say(r.open("db.test:5432"), "\x00\x00\x00\x09\x00\x03\x00\x00\x00"); !strings.HasPrefix(got, "E") || !strings.Contains(got, "sslmode=require") {
		t.Errorf("a session in the clear gets %q", got)
	}
	r.wantRecords("postgres db.test allow domain-allowed", "postgres db.test allow domain-allowed", "postgres port.test allow domain-allowed", "tcp clear.test allow domain-allowed",
		"postgres evil.test deny not-allowed", "postgres evil.test deny not-allowed", "postgres web.test allow domain-allowed", "tcp db.test deny protocol-not-allowed")
}
