package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

const (
	maxHeaderBytes = 64 << 10
	// streamWindow is how much of one HTTP/2 body may wait in the gateway.
	streamWindow = 1 << 20
)

// terminate ends the client's TLS at the gateway and serves the requests inside. If
// failure is set, they are only told of that: its record is written already.
func (c *client) terminate(s *state, to Request, failure error) {
	if _, ok := cleanHost(to.Host); !ok || c.ctx.Err() != nil {
		_, _ = c.Write([]byte(alertAccessDenied))
		return
	}
	protocols := []string{"http/1.1"}
	if failure == nil {
		protocols = []string{"h2", "http/1.1"}
	}
	h := &handler{client: c, named: to, failure: failure}
	h.plain = newServed(c)
	conn := tls.Server(h.plain, &tls.Config{
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.authority.Issue(to.Host) },
		NextProtos:             protocols,
		SessionTicketsDisabled: true,
	})
	c.deadline(c.config.Limits.Handshake)
	if err := conn.HandshakeContext(c.ctx); err != nil {
		if failure == nil {
			record := recordOf(to, c.decide(s, to))
			record.Error = "the client's handshake with the gateway failed: " + err.Error()
			c.audit(record)
		}
		return
	}
	if failure == nil {
		h.keepWhileAllowed(s, to)
	}
	h.serve(conn)
}

func (c *client) serveHTTP() {
	h := &handler{client: c, named: Request{Protocol: ProtocolHTTP}, plain: newServed(c)}
	h.serve(h.plain)
}

// handler serves the requests of one connection.
type handler struct {
	*client
	named   Request // by the handshake; it has no Host in plain HTTP
	failure error
	plain   *served

	mu       sync.Mutex
	kept     *flow
	keptHost string
	ended    bool
	running  sync.WaitGroup
}

func (h *handler) serve(conn net.Conn) {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler:                      h,
		Protocols:                    protocols,
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReadFrameSize: 64 << 10, MaxReceiveBufferPerConnection: streamWindow},
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            h.config.Limits.Handshake,
		DisableGeneralOptionsHandler: true,
		BaseContext:                  func(net.Listener) context.Context { return h.ctx },
		ErrorLog:                     log.New(io.Discard, "", 0), // or the sandbox could write to the host's log
	}
	h.deadline(0)
	_ = server.Serve(&oneConn{conn, conn.LocalAddr()}) // it returns once it has the connection
	<-h.plain.closed
	h.mu.Lock()
	h.ended = true
	h.untrack(h.kept)
	h.mu.Unlock()
	h.running.Wait()
}

// keepWhileAllowed has the connection cut, idle or not, once a policy closes its latest host.
func (h *handler) keepWhileAllowed(s *state, to Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended || h.kept != nil && h.keptHost == to.Host {
		return
	}
	h.untrack(h.kept)
	probe := Request{Protocol: ProtocolTLS, Host: to.Host, Port: to.Port}
	h.keptHost, h.kept = to.Host, &flow{cut: h.cut, holds: func(s *state, b *budget) verdict {
		return s.decide(probe, h.config.Grants, b)
	}}
	_ = h.track(h.kept, s) // if it is too late, the connection is cut
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	if h.ended {
		h.mu.Unlock()
		return
	}
	h.running.Add(1)
	h.mu.Unlock()
	defer h.running.Done()
	// Even a refusal holds memory for as long as an HTTP/2 client declines to take it.
	if !h.handlers.take() {
		panic(http.ErrAbortHandler)
	}
	defer h.handlers.release()

	to := h.target(r)
	x := &exchange{Gateway: h.Gateway, to: to, in: r, from: h}
	if h.failure != nil {
		w.Header().Set("Connection", "close")
		h.reply(w, x, failureReply(h.named, h.failure)) //nolint:bodyclose // reply does
		return
	}
	if r.ProtoMajor == 1 && r.Body != http.NoBody {
		x.upload = &upload{Reader: r.Body}
	}
	defer x.end()
	resp, err := x.run(r.Context()) //nolint:bodyclose // reply does
	if err != nil {
		resp = failureReply(to, err)
	}
	if r.ProtoMajor == 2 && !x.sent && r.ContentLength != 0 {
		discardUpload(w, r)
	}
	h.reply(w, x, resp)
}

// target says where a request goes. Its port is the connection's.
func (h *handler) target(r *http.Request) Request {
	to := Request{Protocol: ProtocolHTTPS, Host: h.named.Host, Port: h.to.Port, Method: r.Method, Path: pathOf(r.URL), Query: r.URL.RawQuery}
	if to.Host == "" {
		to.Protocol = ProtocolHTTP
		to.Host, _ = cleanHost(cmp.Or((&url.URL{Host: r.Host}).Hostname(), h.to.Host))
	}
	return to
}

// agrees reports whether a Host header names r's host, and no other port.
func (r Request) agrees(header string) bool {
	authority := url.URL{Host: header}
	host, _ := cleanHost(hostname.ASCII(authority.Hostname()))
	return header == "" || host == r.Host && (authority.Port() == "" || authority.Port() == strconv.Itoa(int(r.Port)))
}

// hostHeader names r's host as it was checked, whatever spelling the client gave in
// header. It has a port if that had one.
func (r Request) hostHeader(header string) string {
	usual := r.Protocol == ProtocolHTTP && r.Port == 80 || r.Protocol == ProtocolHTTPS && r.Port == 443
	if (&url.URL{Host: header}).Port() != "" || header == "" && !usual {
		return r.hostPort()
	}
	return strings.TrimSuffix(r.hostPort(), ":"+strconv.Itoa(int(r.Port)))
}

// served is a client's connection as net/http sees it.
type served struct {
	net.Conn
	client *client
	closed chan struct{}
	once   sync.Once
}

func newServed(c *client) *served {
	return &served{Conn: c.conn, client: c, closed: make(chan struct{})}
}

func (s *served) Read(p []byte) (int, error)  { return s.client.Read(p) }
func (s *served) Write(p []byte) (int, error) { return s.client.Write(p) }

// CloseWrite lets net/http end a reply cleanly while the client still sends.
func (s *served) CloseWrite() error {
	if half, ok := s.Conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return nil
}

// Close leaves the closing to ServeConn, which knows whether it is a cut.
func (s *served) Close() error {
	s.once.Do(func() { close(s.closed) })
	return s.SetDeadline(time.Unix(1, 0))
}

// oneConn is a listener that has one connection to give.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
