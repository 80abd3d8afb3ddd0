package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxIdleUpstreams = 64
	// upstreamIdle is short, so that an idle gateway soon holds nothing.
	upstreamIdle = 15 * time.Second
)

// transports keep a gateway's connections to upstreams. No two gateways share one.
type transports struct {
	gateway *Gateway
	roots   *x509.CertPool // nil for the system's
	usual   *http.Transport
	h2c     *http.Transport // for clients that speak HTTP/2 in the clear, as gRPC does
	proxied *http.Transport // for plain HTTP through a proxy that resolves names
}

func (g *Gateway) transports() *transports {
	if t := g.upstream.Load(); t != nil {
		return t
	}
	t := &transports{gateway: g}
	if len(g.config.UpstreamCAs) > 0 {
		var err error
		if t.roots, err = x509.SystemCertPool(); err != nil {
			t.roots = x509.NewCertPool()
		}
		t.roots.AppendCertsFromPEM(g.config.UpstreamCAs)
	}
	t.usual, t.h2c, t.proxied = t.newTransport(), t.newTransport(), t.newTransport()
	t.usual.ForceAttemptHTTP2 = true
	t.h2c.Protocols = new(http.Protocols)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)
	t.proxied.Proxy = http.ProxyURL(g.config.Proxy.URL)
	t.proxied.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return asConn(g.open(ctx, func(ctx context.Context, _ *state, _ *flow) (net.Conn, string, error) {
			conn, err := g.dialProxy(ctx)
			return conn, "", err
		}))
	}
	g.upstream.CompareAndSwap(nil, t)
	return g.upstream.Load()
}

func (t *transports) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			to, err := targetOf(&url.URL{Scheme: "http", Host: hostPort})
			if err != nil {
				return nil, err
			}
			return asConn(t.gateway.dial(ctx, to))
		},
		TLSClientConfig:        &tls.Config{RootCAs: t.roots},
		TLSHandshakeTimeout:    t.gateway.config.Limits.Handshake,
		ExpectContinueTimeout:  time.Second,
		DisableCompression:     true,
		MaxIdleConns:           maxIdleUpstreams,
		MaxIdleConnsPerHost:    maxIdleUpstreams,
		IdleConnTimeout:        upstreamIdle,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow},
	}
}

func asConn(up *upstream, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return up, nil
}

// proxyReads reports whether a request goes to the proxy as it is, with the proxy's
// credential, rather than through a tunnel.
func (g *Gateway) proxyReads(to Request, http2 bool) bool {
	return to.Protocol == ProtocolHTTP && !http2 && g.proxyResolves(to)
}

func (t *transports) send(req *http.Request, to Request, http2 bool) (*http.Response, error) {
	switch {
	case to.Protocol == ProtocolHTTP && http2:
		return t.h2c.RoundTrip(req)
	case t.gateway.proxyReads(to, http2):
		if strings.EqualFold(req.Method, http.MethodTrace) { // the reply would hold the credential
			return nil, &refusal{verdict: denied(ReasonMalformed, ""), detail: "TRACE is not sent to the corporate proxy"}
		}
		// The proxy goes by Host, so that must be what was judged.
		req.Host = strings.TrimSuffix(to.hostPort(), ":80")
		resp, err := t.proxied.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusProxyAuthRequired {
			_ = resp.Body.Close()
			return nil, &proxyError{proxyStatus(resp.StatusCode)}
		}
		return resp, err
	}
	return t.usual.RoundTrip(req)
}

func (t *transports) closeIdle() {
	for _, transport := range []*http.Transport{t.usual, t.h2c, t.proxied} {
		transport.CloseIdleConnections()
	}
}

// RoundTrip makes a Gateway an [http.RoundTripper], so that code on the host can
// make requests under the sandbox's policy, with its credentials, masking, limits
// and records. A refusal is a [*BlockedError]. It does not switch protocols, and
// the caller's context bounds its time.
func (g *Gateway) RoundTrip(req *http.Request) (_ *http.Response, err error) {
	defer func() {
		if err != nil && req.Body != nil {
			_ = req.Body.Close()
		}
	}()
	to, err := RequestFor(cmp.Or(req.Method, http.MethodGet), req.URL, nil)
	if err != nil {
		return nil, err
	}
	if !g.enter() {
		return nil, ErrClosed
	}
	defer g.serving.Done()
	in := req.WithContext(req.Context())
	in.Host, in.ProtoMajor, in.Header = cmp.Or(req.Host, req.URL.Host), 1, make(http.Header, len(req.Header))
	for name, values := range req.Header {
		for _, value := range values {
			in.Header.Add(name, value)
		}
	}
	in.Header.Del("Host") // as net/http ignores it
	x := &exchange{Gateway: g, to: to, in: in}
	resp, err := x.run(req.Context())
	if err != nil {
		x.end()
		if errors.Is(err, ErrClosed) || req.Context().Err() != nil {
			return nil, cmp.Or(req.Context().Err(), ErrClosed)
		}
		return nil, public(to, err)
	}
	if x.cancel == nil && req.Body != nil { // a rule answered
		_ = req.Body.Close()
	}
	// The transport's own Request has the credentials in it, and Status is the upstream's text.
	resp.Request, resp.Status = req, strconv.Itoa(resp.StatusCode)+" "+http.StatusText(resp.StatusCode)
	resp.Body = &endingBody{resp.Body, sync.OnceFunc(x.end)}
	return resp, nil
}

type endingBody struct {
	io.ReadCloser
	end func()
}

func (b *endingBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
