package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
)

// gate carries what a sandbox sends to its gateway. Its sockets were made in the
// sandbox's network namespace, so they say whose traffic it is.
type gate struct {
	connections *net.TCPListener
	queries     *net.UDPConn
}

func openGate(tcp, udp *os.File, gateway *egress.Gateway) (*gate, error) {
	listener, err := net.FileListener(tcp)
	if err != nil {
		return nil, err
	}
	packets, err := net.FilePacketConn(udp)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	connections, isTCP := listener.(*net.TCPListener)
	queries, isUDP := packets.(*net.UDPConn)
	if !isTCP || !isUDP {
		return nil, errors.Join(fmt.Errorf("%w: listeners of the wrong kind", channel.ErrProtocol), listener.Close(), packets.Close())
	}
	g := &gate{connections, queries}
	go g.serveConnections(gateway)
	go g.serveQueries(gateway)
	return g, nil
}

func (g *gate) close() { _, _ = g.connections.Close(), g.queries.Close() }

// survives waits out an error that is not the gate's closing, such as a lack of descriptors.
func survives(err error) bool {
	if errors.Is(err, net.ErrClosed) {
		return false
	}
	time.Sleep(10 * time.Millisecond)
	return true
}

func (g *gate) serveConnections(gateway *egress.Gateway) {
	for {
		conn, err := g.connections.AcceptTCP()
		if err != nil {
			if survives(err) {
				continue
			}
			return
		}
		if dst, err := originalDestination(conn); err == nil {
			go gateway.ServeConn(conn, dst)
		} else {
			_ = conn.Close()
		}
	}
}

// originalDestination is where the connection went before it was redirected.
func originalDestination(conn *net.TCPConn) (dst netip.AddrPort, err error) {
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

// serveQueries answers one at a time, since the gateway never waits on the network for one.
func (g *gate) serveQueries(gateway *egress.Gateway) {
	buf := make([]byte, 1500)
	for {
		n, from, err := g.queries.ReadFromUDPAddrPort(buf)
		if err != nil {
			if survives(err) {
				continue
			}
			return
		}
		if answer := gateway.AnswerDNS(context.Background(), buf[:n]); answer != nil {
			_, _ = g.queries.WriteToUDPAddrPort(answer, from) // the client asks again
		}
	}
}
