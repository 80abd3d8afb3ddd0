package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/sniff"
)

// silence is how long a client may say nothing before its server is given the word.
const silence = 100 * time.Millisecond

// ServeConn serves one TCP connection from the sandbox, which was made to dst. It
// returns when the connection has ended, and closes it. Port 53 is DNS.
//
// conn must support deadlines. If it has the methods CloseWrite() error and
// Reset() error, they pass on half-closes and cuts.
func (g *Gateway) ServeConn(conn net.Conn, dst netip.AddrPort) {
	target := func() Request {
		return Request{Protocol: ProtocolTCP, Host: g.names.host(address.Plain(dst.Addr())), Port: dst.Port()}
	}
	if !g.conns.take() { // before anything that may wait, or sockets would pile up
		abort(conn)
		if now := time.Now().Unix(); g.lastOverload.Swap(now) != now && g.enter() { // a flood gets one record a second
			defer g.serving.Done()
			g.write(recordOf(target(), denied(ReasonLimit, "")))
		}
		return
	}
	defer g.conns.release()
	if !g.enter() {
		abort(conn)
		return
	}
	defer g.serving.Done()

	c := &client{Gateway: g, conn: conn, ahead: sniff.Reader{Source: conn}, to: target(), started: time.Now()}
	c.ctx, c.cut = context.WithCancelCause(context.Background())
	stop := context.AfterFunc(c.ctx, func() { abort(conn) })
	whole := &flow{cut: c.cut}
	defer func() {
		g.untrack(whole)
		stop()
		if c.ctx.Err() != nil {
			abort(conn)
		}
		_ = conn.Close()
		c.cut(nil)
	}()
	if g.track(whole, nil) == nil {
		defer c.watchIdle()()
		c.serve()
	}
}

// client is a connection from the sandbox.
type client struct {
	*Gateway
	conn  net.Conn
	ahead sniff.Reader
	to    Request // where it was made to: a name if the gateway's DNS gave the address
	ctx   context.Context
	cut   context.CancelCauseFunc

	started time.Time
	active  atomic.Int64 // when bytes last passed, since started
	waiting atomic.Int32 // requests that are held for approval
}

func (c *client) Read(p []byte) (int, error) {
	n, err := c.ahead.Read(p)
	c.touch(n)
	return n, err
}

func (c *client) Write(p []byte) (int, error) {
	n, err := c.conn.Write(p)
	c.touch(n)
	return n, err
}

func (c *client) touch(bytes int) {
	if bytes > 0 {
		c.active.Store(int64(time.Since(c.started)))
	}
}

// deadline bounds all reading and writing from now on. 0 lifts the bound.
func (c *client) deadline(d time.Duration) {
	var at time.Time
	if d > 0 {
		at = time.Now().Add(d)
	}
	_ = c.conn.SetDeadline(at) // it fails only on a closed connection, as all else then does
}

// isTimeout knows the errors of multiplexers too, which are not os.ErrDeadlineExceeded.
func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

var errIdle = errors.New("the connection was idle for too long")

func (c *client) watchIdle() (stop func() bool) {
	var timer atomic.Pointer[time.Timer]
	idle := c.config.Limits.Idle
	timer.Store(time.AfterFunc(time.Hour, func() {
		c.touch(int(c.waiting.Load()))
		if left := idle - (time.Since(c.started) - time.Duration(c.active.Load())); left <= 0 {
			c.cut(errIdle)
		} else if c.ctx.Err() == nil {
			timer.Load().Reset(left)
		}
	}))
	timer.Load().Reset(idle)
	return timer.Load().Stop
}

func (c *client) serve() {
	if c.to.Port == dnsPort {
		c.serveDNS()
		return
	}
	s := c.state.Load()
	opaque := c.decide(s, c.to)
	if opaque.Reason == ReasonSubnetAllowed {
		_ = c.relay(passage{s, c.to, opaque, false}, nil)
		return
	}
	mayGreet := opaque.Allowed() && !isWebPort(c.to.Port)
	if mayGreet && c.serverSpeaksFirst(s, opaque) {
		return
	}
	// Where any protocol is allowed, a few bytes that could start a known one may be a whole message.
	mayBeWhole := mayGreet && !c.ahead.MayBeTLS()
	if c.deadline(c.config.Limits.Handshake); mayBeWhole {
		c.deadline(silence)
	}
	kind, err := c.ahead.Kind()
	c.deadline(c.config.Limits.Handshake)
	switch {
	case mayBeWhole && (errors.Is(err, io.EOF) || isTimeout(err)):
		c.serveOpaque(kind)
	case err != nil:
		// It may have been waiting for a server's greeting.
		if !opaque.Allowed() {
			c.audit(recordOf(c.to, opaque))
		}
	case kind == sniff.TLS:
		c.serveTLS()
	case kind == sniff.HTTP:
		c.serveHTTP()
	case kind == sniff.PostgresTLS || kind == sniff.PostgresGSS:
		c.servePostgres(kind)
	default:
		c.serveOpaque(kind)
	}
}

func (c *client) serveOpaque(kind sniff.Kind) {
	s := c.state.Load()
	if v := c.decide(s, c.to); v.Allowed() {
		_ = c.relay(passage{s, c.to, v, false}, nil)
	} else if c.audit(recordOf(c.to, v)); kind == sniff.PostgresStartup {
		c.refusePostgres(v)
	}
}

const notGreeted = "the client spoke or left before the server's greeting"

// serverSpeaksFirst serves protocols such as SMTP and MySQL, and reports whether
// it has. Nothing of the client's goes out before the server has spoken, so a
// client gains nothing by being slow with a ClientHello.
func (c *client) serverSpeaksFirst(s *state, v verdict) bool {
	c.deadline(silence)
	if err := c.ahead.Need(1); !isTimeout(err) {
		return false
	}
	c.deadline(0)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	heard := make(chan error, 1)
	go func() {
		heard <- c.ahead.Need(1)
		cancel()
	}()
	waiting := passage{s, c.to, v, false}.flow(c)
	_ = c.track(waiting, s) // a cut ends ctx
	up, greeting, err := c.greeting(ctx)
	c.untrack(waiting)
	_ = c.conn.SetReadDeadline(time.Unix(1, 0))
	if !isTimeout(<-heard) && err != nil {
		record := recordOf(c.to, v)
		if record.note(err); record.Allowed() {
			record.Error = notGreeted
		}
		if up != nil {
			record.Address = up.address
		}
		c.audit(record) // a name was looked up, and perhaps dialled
		return false
	}
	_ = c.relay(passage{s, c.to, v, false}, func() (*upstream, error) {
		if err == nil {
			c.deadline(0)
			_, _ = c.Write(greeting) // if this fails, so does the relay
		}
		return up, err
	})
	if err == nil {
		_ = up.Close()
	}
	return true
}

// greeting dials the client's destination and waits for its first bytes.
func (c *client) greeting(ctx context.Context) (*upstream, []byte, error) {
	up, err := c.dial(ctx, c.to)
	if err != nil {
		return nil, nil, err
	}
	first := make([]byte, 1024)
	err = up.within(ctx, func() error {
		n, err := up.Read(first)
		if first = first[:n]; n > 0 {
			return nil
		}
		return err
	})
	return up, first, err
}

// within runs a step of a dialogue with u, and aborts u if that fails or ctx ends.
func (u *upstream) within(ctx context.Context, step func() error) error {
	stop := context.AfterFunc(ctx, func() { abort(u.Conn) })
	err := step()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		abort(u.Conn)
		u.closed()
	}
	return err
}

// readHello returns a ClientHello, and the host that it asks for: its server name,
// or else the connection's destination. If it reports false, the client is refused.
func (c *client) readHello(protocol Protocol) (sniff.Hello, Request, bool) {
	to := c.to
	to.Protocol = protocol
	hello, err := c.ahead.Hello()
	if err != nil {
		record := recordOf(to, denied(ReasonMalformed, ""))
		record.Error = "reading the ClientHello: " + err.Error()
		c.audit(record)
		return hello, to, false
	}
	if hello.ServerName != "" {
		to.Host, _ = cleanHost(hello.ServerName)
	}
	return hello, to, true
}

func (c *client) serveTLS() {
	hello, to, ok := c.readHello(ProtocolTLS)
	if !ok {
		return
	}
	s := c.state.Load()
	switch v := c.decide(s, to); v.Action {
	case ActionAllow:
		if err := c.relay(passage{s, to, v, hello.ECH}, nil); err != nil {
			c.terminate(s, to, err)
		}
	case ActionTerminate:
		c.terminate(s, to, nil)
	default:
		c.audit(recordOf(to, v))
		c.terminate(s, to, &refusal{verdict: v})
	}
}
