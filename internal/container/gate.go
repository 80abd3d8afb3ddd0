package container

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
)

// serveGate carries what the guest sends to the gateway. The session bounds how many
// streams it can open, and nothing on them is trusted.
func serveGate(session *yamux.Session, gateway *egress.Gateway) {
	var resolving atomic.Bool
	for {
		conn, err := session.AcceptStream()
		if err != nil {
			return
		}
		go func() {
			stream := channel.NewStream(conn)
			defer stream.Finish()
			_ = conn.SetReadDeadline(time.Now().Add(readyTime)) // a stream takes any deadline
			var dst netip.AddrPort
			op, err := stream.ReceiveSmall(&dst)
			_ = conn.SetReadDeadline(time.Time{})
			switch {
			case err == nil && op == channel.OpConnect && dst.Addr().Is4():
				gateway.ServeConn(conn, dst)
			case err == nil && op == channel.OpResolve && !resolving.Swap(true):
				serveQueries(stream, gateway)
			default:
				stream.Abort()
			}
		}()
	}
}

// serveQueries answers one at a time, since the gateway never waits on the network for one.
func serveQueries(stream *channel.Stream, gateway *egress.Gateway) {
	for {
		var query channel.Datagram
		if _, err := stream.ReceiveSmall(&query); err != nil {
			return
		}
		answer := gateway.AnswerDNS(context.Background(), query.Payload)
		if answer != nil && stream.Answer(channel.Datagram{Peer: query.Peer, Payload: answer}, nil) != nil {
			return
		}
	}
}
