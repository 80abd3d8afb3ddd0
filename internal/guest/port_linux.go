package guest

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

func dial(stream *channel.Stream, port uint16) (any, error) {
	var first error
	for _, address := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, port).String(), 10*time.Second)
		if err == nil {
			if stream.Answer(nil, nil) == nil {
				channel.Splice(stream.Conn, conn.(*net.TCPConn))
			}
			_ = conn.Close()
			return nil, errAnswered
		}
		if first == nil {
			first = err
		}
	}
	return nil, fmt.Errorf("port %d of the sandbox: %w", port, first)
}
