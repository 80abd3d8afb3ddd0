// Package channel is the conversation between the host and a sandbox's guest:
// one connection, and on it a stream for each request.
//
// A stream starts with a frame whose kind is an [Op]. It ends with a reply or a
// failure from the guest. Both sides bound what they read.
package channel

import (
	"io"
	"net"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// Version changes with any change to what the two sides say.
const Version = 3

// MaxStreams is how many requests may be under way in one sandbox.
const MaxStreams = 1024

func config(incoming uint32) *yamux.Config {
	// Either side may be stopped for long, by a debugger or by Ctrl-Z.
	const never = 100_000 * time.Hour
	c := yamux.DefaultConfig()
	c.EnableKeepAlive = false
	c.MeasureRTTInterval = never
	c.ConnectionWriteTimeout = never
	c.MaxIncomingStreams = incoming
	c.MaxStreamWindowSize = 1 << 20
	c.LogOutput = io.Discard
	return c
}

// Host starts the host's side of a session. The guest cannot open streams.
func Host(conn net.Conn) (*yamux.Session, error) { return yamux.Client(conn, config(0), nil) }

// Guest starts the guest's side of a session. It admits more streams than the
// host opens, because it may not yet have let go of some that have ended.
func Guest(conn net.Conn) (*yamux.Session, error) {
	return yamux.Server(conn, config(2*MaxStreams), nil)
}
