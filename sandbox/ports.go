package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// maxForwarded is how many connections one forward carries at once. More wait.
const maxForwarded = 256

func (s *Sandbox) checkPort(port int) error {
	if _, ok := s.machine().Instance.(Dialer); !ok {
		return unsupported("reach ports")
	}
	if port < 1 || port > 65535 {
		return fmt.Errorf("there is no port %d", port)
	}
	return nil
}

// Dial connects to a TCP port on the sandbox's localhost. The connection has a
// CloseWrite method, and keeps the sandbox from being idle until it is closed.
func (s *Sandbox) Dial(ctx context.Context, port int) (net.Conn, error) {
	if err := s.checkPort(port); err != nil {
		return nil, err
	}
	if s.Paused() {
		return nil, s.explain(ErrPaused)
	}
	done, err := s.use()
	if err != nil {
		return nil, err
	}
	// It neither rebuilds a lost sandbox nor counts as telling of that: nothing listens in a
	// new one, and whoever connects may not be the sandbox's owner.
	m := s.machine()
	conn, err := m.Instance.(Dialer).Dial(ctx, port)
	if err != nil {
		done()
		return nil, s.explainOn(m, err)
	}
	return &portConn{conn, done}, nil
}

type portConn struct {
	net.Conn
	done func()
}

func (c *portConn) Close() error {
	c.done()
	return c.Conn.Close()
}

func (c *portConn) CloseWrite() error {
	if duplex, ok := c.Conn.(channel.Duplex); ok {
		return duplex.CloseWrite()
	}
	return unsupported("half-close a connection")
}

// Forward serves a port of the sandbox at a TCP address of the host, until the context
// or the sandbox ends. An empty address means a free port of 127.0.0.1. Whoever can
// reach the address can talk to the sandbox, past the firewall.
func (s *Sandbox) Forward(ctx context.Context, port int, address string) (net.Addr, error) {
	if err := s.checkPort(port); err != nil {
		return nil, err
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	if address == "" {
		address = "127.0.0.1:0"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(s.life, cancel)
	context.AfterFunc(ctx, func() {
		unlink()
		_ = listener.Close()
	})
	go func() {
		defer cancel()
		slots := make(chan struct{}, maxForwarded)
		for {
			slots <- struct{}{}
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // such as a lack of descriptors
				time.Sleep(10 * time.Millisecond)
				<-slots
				continue
			}
			go func() {
				s.relay(ctx, conn.(*net.TCPConn), port)
				<-slots
			}()
		}
	}()
	return listener.Addr(), nil
}

func (s *Sandbox) relay(ctx context.Context, outside *net.TCPConn, port int) {
	defer func() { _ = outside.Close() }()
	inside, err := s.Dial(ctx, port)
	if err != nil {
		return
	}
	closeBoth := func() { _, _ = inside.Close(), outside.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	channel.Splice(outside, inside.(*portConn))
}
