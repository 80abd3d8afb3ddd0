package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/jail"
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
		if dst, err := jail.OriginalDestination(conn); err == nil {
			go gateway.ServeConn(conn, dst)
		} else {
			_ = conn.Close()
		}
	}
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
