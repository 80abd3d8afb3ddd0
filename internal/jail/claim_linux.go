package jail

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// maxAttempts is how many connections may be trying to prove the key at once. The
// oldest makes way for another, so those that stall keep nobody out.
const maxAttempts = 64

// claims picks the one connection that is served.
type claims struct {
	config *tls.Config
	winner chan net.Conn

	mu       sync.Mutex
	attempts []net.Conn
	taken    bool
}

// awaitClaim returns the first connection that proves the key. The listener stays open
// and hangs up on all others, so that the workload cannot take its port.
func awaitClaim(listener net.Listener, config *tls.Config, wait time.Duration) (net.Conn, error) {
	c := &claims{config: config, winner: make(chan net.Conn, 1)}
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil || !c.admit(conn) {
				time.Sleep(10 * time.Millisecond) // a flood is not worth the guest's time
			}
		}
	}()
	select {
	case conn := <-c.winner:
		return conn, channel.NewFrames(conn).Answer(nil, nil)
	case <-time.After(wait):
		return nil, fmt.Errorf("no host claimed this guest within %v", wait)
	}
}

func (c *claims) admit(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken {
		_ = conn.Close()
		return false
	}
	if c.attempts = append(c.attempts, conn); len(c.attempts) > maxAttempts {
		_ = c.attempts[0].Close()
		c.attempts = c.attempts[1:]
	}
	go c.try(conn)
	return true
}

func (c *claims) try(conn net.Conn) {
	secured := tls.Server(conn, c.config)
	err := secured.Handshake()
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.attempts, conn)
	if i < 0 { // it has been closed
		return
	}
	if c.attempts = slices.Delete(c.attempts, i, i+1); err != nil {
		_ = conn.Close()
		return
	}
	for _, other := range c.attempts {
		_ = other.Close()
	}
	c.attempts, c.taken = nil, true
	c.winner <- secured
}
