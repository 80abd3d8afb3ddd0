// Package testserver starts the upstream servers of firewall tests, on loopback.
package testserver

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/authority"
)

// Authority signs the certificates of upstreams.
var Authority = sync.OnceValue(func() *authority.Authority {
	a, err := authority.New()
	if err != nil {
		panic(err)
	}
	return a
})

// TLS returns a server's configuration that has a certificate for any name.
func TLS(protocols ...string) *tls.Config {
	return &tls.Config{NextProtos: protocols, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == "" {
			return Authority().Issue("127.0.0.1")
		}
		return Authority().Issue(hello.ServerName)
	}}
}

// Listen returns a listener that is closed when the test ends.
func Listen(t testing.TB) (net.Listener, netip.AddrPort) {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l, netip.MustParseAddrPort(l.Addr().String())
}

// TCP serves each connection with serve, and then closes it.
func TCP(t testing.TB, serve func(net.Conn)) netip.AddrPort {
	l, addr := Listen(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				serve(conn)
				_ = conn.Close()
			}()
		}
	}()
	return addr
}

// HTTP serves HTTP/1.1 and HTTP/2, in the clear if config is nil.
func HTTP(t testing.TB, config *tls.Config, handler http.HandlerFunc) netip.AddrPort {
	l, addr := Listen(t)
	if config != nil {
		l = tls.NewListener(l, config)
	}
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return addr
}

// HTTPS is HTTP with a certificate from [Authority].
func HTTPS(t testing.TB, handler http.HandlerFunc) netip.AddrPort {
	return HTTP(t, TLS("h2", "http/1.1"), handler)
}
