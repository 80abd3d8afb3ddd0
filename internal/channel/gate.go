package channel

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/libp2p/go-yamux/v5"
)

// The streams that a guest in a container opens, for what leaves its sandbox.
const (
	// OpConnect: the address and port that a TCP connection was meant for. The stream
	// is then that connection.
	OpConnect Op = 96 + iota
	// OpResolve: nothing, and only once. Each query and each answer follows as a [Datagram].
	OpResolve
)

// MaxConnections is how many such a guest carries at once. The gateway has a limit of its own.
const MaxConnections = 512

// Datagram is a DNS message, from or for a socket in the sandbox.
type Datagram struct {
	Peer    netip.AddrPort
	Payload []byte
}

// HostWithGate is [Host] for such a guest. It admits more streams than the guest opens,
// because it may not yet have let go of some that have ended.
func HostWithGate(conn net.Conn) (*yamux.Session, error) {
	return yamux.Client(conn, config(MaxConnections+64), nil)
}

// ReceiveSmall reads a frame of any kind that holds little JSON.
func (f *Frames) ReceiveSmall(v any) (Kind, error) {
	kind, size, err := f.Next()
	if err != nil {
		return 0, err
	}
	if size > 4096 {
		return 0, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	return kind, f.Decode(size, v)
}
