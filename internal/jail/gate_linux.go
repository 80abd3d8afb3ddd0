package jail

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/libp2p/go-yamux/v5"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// gate is the two listeners of a guest in a container, which cannot pass them to the
// host, and so carries their traffic over the channel.
type gate struct {
	connections *net.TCPListener
	queries     *net.UDPConn
}

// openGate fails unless the network is sealed.
func openGate() (g *gate, err error) {
	g, loopback := new(gate), net.IPv4(127, 0, 0, 1)
	if g.connections, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback, Port: tcpPort}); err == nil {
		g.queries, err = net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: udpPort})
	}
	if err != nil {
		return nil, fmt.Errorf("listen for the firewall: %w", err)
	}
	if err := g.check(); err != nil {
		return nil, fmt.Errorf("the container's network is not sealed, so no command may run: %w", err)
	}
	return g, nil
}

// check sends a connection and a datagram to the resolver, once no device could carry them away.
func (g *gate) check() error {
	if raised, err := raisedDevices(); err != nil {
		return err
	} else if len(raised) > 0 {
		return fmt.Errorf("the device %s is up", raised[0].Name)
	}
	const patience = 20 * time.Second
	resolver, deadline := netip.AddrPortFrom(netip.MustParseAddr(Resolver), 53), time.Now().Add(patience)
	if err := errors.Join(g.connections.SetDeadline(deadline), g.queries.SetDeadline(deadline)); err != nil {
		return err
	}
	for _, network := range []string{"tcp4", "udp4"} {
		probe, err := net.DialTimeout(network, resolver.String(), patience)
		if err != nil {
			return err
		}
		if network == "tcp4" {
			err = g.expectConnection(resolver)
		} else {
			err = g.expectDatagram(probe)
		}
		if err := errors.Join(err, probe.Close()); err != nil {
			return err
		}
	}
	return errors.Join(g.connections.SetDeadline(time.Time{}), g.queries.SetDeadline(time.Time{}))
}

func (g *gate) expectConnection(want netip.AddrPort) error {
	conn, err := g.connections.AcceptTCP()
	if err != nil {
		return err
	}
	dst, err := OriginalDestination(conn)
	if err == nil && dst != want {
		err = fmt.Errorf("a connection to %v arrived as one to %v", want, dst)
	}
	return errors.Join(err, conn.Close())
}

func (g *gate) expectDatagram(probe net.Conn) error {
	text := rand.Text()
	buf := make([]byte, len(text))
	_, err := io.WriteString(probe, text)
	for err == nil && string(buf) != text {
		_, err = g.queries.Read(buf)
	}
	return err
}

// OriginalDestination is where a connection went before it was redirected.
func OriginalDestination(conn *net.TCPConn) (dst netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return dst, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		// This getter happens to have room for a struct sockaddr_in.
		var address *unix.IPv6Mreq
		if address, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
			b := address.Multiaddr
			dst = netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:8])), uint16(b[2])<<8|uint16(b[3]))
		}
	})
	return dst, errors.Join(controlErr, err)
}

// serve lasts as long as the process.
func (g *gate) serve(session *yamux.Session) {
	go g.serveQueries(session)
	slots := make(chan struct{}, channel.MaxConnections)
	for {
		conn, err := g.connections.AcceptTCP()
		if err != nil { // such as a lack of descriptors
			time.Sleep(10 * time.Millisecond)
			continue
		}
		select {
		case slots <- struct{}{}:
			go func() {
				hangUp(conn, carry(conn, session))
				<-slots
			}()
		default:
			hangUp(conn, false)
		}
	}
}

// hangUp resets a connection that did not end in order, so that nothing cut short looks whole.
func hangUp(conn *net.TCPConn, orderly bool) {
	if !orderly {
		_ = conn.SetLinger(0)
	}
	_ = conn.Close()
}

func open(session *yamux.Session, op channel.Op, body any) (*channel.Stream, error) {
	conn, err := session.OpenStream(context.Background())
	if err != nil {
		return nil, err
	}
	stream := channel.NewStream(conn)
	if err := stream.Send(op, body); err != nil {
		stream.Abort()
		return nil, err
	}
	return stream, nil
}

// carry reports whether all that the host sent was delivered. That goes on after the
// host has stopped reading, as it does when it refuses a request.
func carry(conn *net.TCPConn, session *yamux.Session) (orderly bool) {
	dst, err := OriginalDestination(conn)
	if err != nil {
		return false
	}
	stream, err := open(session, channel.OpConnect, dst)
	if err != nil {
		return false
	}
	defer stream.Abort()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		switch readErr, writeErr := pump(stream.Conn, conn); {
		case readErr != nil:
			stream.Abort()
		case writeErr == nil:
			_ = stream.Conn.CloseWrite()
		}
	}()
	if readErr, writeErr := pump(conn, stream.Conn); readErr != nil || writeErr != nil || conn.CloseWrite() != nil {
		return false
	}
	<-sent
	return true
}

// pump copies up to the end. Its buffer is small until the data proves to be much.
func pump(to io.Writer, from io.Reader) (readErr, writeErr error) {
	for buf := make([]byte, 2048); ; {
		n, err := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return err, nil
		}
		if n == len(buf) && n < 32<<10 {
			buf = make([]byte, 4*n)
		}
	}
}

// serveQueries waits when the host does, and Linux then drops the queries that do not fit.
func (g *gate) serveQueries(session *yamux.Session) {
	stream, err := open(session, channel.OpResolve, nil)
	if err != nil {
		return // the session has ended
	}
	go func() {
		for {
			var answer channel.Datagram
			if stream.Receive(&answer) != nil {
				return
			}
			_, _ = g.queries.WriteToUDPAddrPort(answer.Payload, answer.Peer) // the client asks again
		}
	}()
	for buf := make([]byte, 1500); ; {
		if n, from, err := g.queries.ReadFromUDPAddrPort(buf); err != nil {
			time.Sleep(10 * time.Millisecond)
		} else if stream.Answer(channel.Datagram{Peer: from, Payload: buf[:n]}, nil) != nil {
			return
		}
	}
}
