package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/mask"
)

// proxyResolves reports whether a host goes to the corporate proxy by name.
func (g *Gateway) proxyResolves(to Request) bool {
	if g.config.Proxy.URL == nil || !g.config.Proxy.ResolvesNames {
		return false
	}
	_, isName := hostname.Clean(to.Host)
	_, pinned := g.pinned(to)
	return isName && !pinned
}

// masker knows the credential that plain requests carry to a proxy that resolves names.
func (p Proxy) masker() *mask.Masker {
	if p.URL == nil || p.URL.User == nil || !p.ResolvesNames {
		return nil
	}
	password, _ := p.URL.User.Password()
	pair := p.URL.User.Username() + ":" + password
	token := base64.StdEncoding.EncodeToString([]byte(pair))
	if len(pair) < minLiteral { // it would be found in downloads by chance
		return mask.New([]string{"Basic " + token})
	}
	return mask.New([]string{pair, token})
}

// dialProxy connects to the proxy, which is the operator's and so is not checked.
func (g *Gateway) dialProxy(ctx context.Context) (conn net.Conn, err error) {
	to, _ := targetOf(g.config.Proxy.URL) // NewGateway has checked it
	addr, pinned := g.pinned(to)
	addrs := []netip.AddrPort{addr}
	if !pinned {
		addrs, err = g.lookup(ctx, to)
	}
	if err == nil {
		conn, _, err = firstOf(ctx, addrs, g.dialTCP)
	}
	if err != nil {
		return nil, &proxyError{err}
	}
	return conn, nil
}

type proxyError struct{ cause error }

func (e *proxyError) Error() string { return "the corporate proxy: " + e.cause.Error() }

// tunnel asks the proxy for a connection to hostPort.
func (g *Gateway) tunnel(ctx context.Context, hostPort string) (net.Conn, error) {
	raw, err := g.dialProxy(ctx)
	if err != nil {
		return nil, err
	}
	conn, proxy := raw, g.config.Proxy.URL
	if to, _ := targetOf(proxy); to.Protocol == ProtocolHTTPS {
		conn = tls.Client(raw, &tls.Config{ServerName: to.Host, RootCAs: g.transports().roots})
	}
	stop := context.AfterFunc(ctx, func() { abort(raw) })
	err = connect(conn, hostPort, proxy.User)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		abort(raw)
		return nil, &proxyError{err}
	}
	return conn, nil
}

func connect(conn net.Conn, hostPort string, user *url.Userinfo) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: hostPort}, Host: hostPort, Header: http.Header{"User-Agent": {"paddock"}}}
	if user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	// A byte at a time, because the upstream's greeting may follow at once.
	resp, err := http.ReadResponse(bufio.NewReader(oneByte{io.LimitReader(conn, maxHeaderBytes)}), req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return errors.New("no valid answer to CONNECT")
	}
	if resp.StatusCode/100 != 2 {
		return proxyStatus(resp.StatusCode)
	}
	return nil
}

type proxyStatus int

func (s proxyStatus) Error() string {
	return fmt.Sprintf("it answered %d %s", int(s), http.StatusText(int(s)))
}

type oneByte struct{ io.Reader }

func (r oneByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }
