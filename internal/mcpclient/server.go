package mcpclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// server is one entry of the Config, through all its connections.
type server struct {
	client       *Client
	name, global string
	config       ServerConfig
	listing      atomic.Pointer[listing]

	turn chan struct{} // a lock on conn that a context can give up on
	conn *connection

	mu       sync.Mutex
	reaching chan struct{} // of the attempt by Reach that is under way
	reached  time.Time     // when the last one ended
}

// listing is what a server offered when it was last asked. It is immutable.
type listing struct {
	tools    []Tool
	failures map[string]error
}

// unasked is the listing until the first attempt to connect has ended.
var unasked = &listing{}

// connection returns a connection that is not known to be dead, and whether it
// had to be made.
func (s *server) connection(ctx context.Context) (conn *connection, fresh bool, err error) {
	ctx, cancel := s.client.timed(ctx)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	if s.conn != nil && !s.conn.retired.Load() {
		return s.conn, false, nil
	}
	s.conn, err = s.client.dial(ctx, s.name, s.config)
	return s.conn, true, err
}

func (s *server) refresh(ctx context.Context) {
	specs, err := s.list(ctx)
	if err == nil {
		s.listing.Store(s.nameTools(specs))
		return
	}
	failed := &listing{failures: map[string]error{s.name: err}}
	if ctx.Err() != nil {
		s.listing.CompareAndSwap(unasked, failed) // the caller gave up, which says nothing of the server
		return
	}
	s.listing.Store(failed)
}

func (s *server) list(caller context.Context) ([]*mcp.Tool, error) {
	ctx, cancel := s.client.timed(caller)
	defer cancel()
	for {
		conn, fresh, err := s.connection(ctx)
		if err != nil {
			return nil, err
		}
		if fresh {
			return conn.specs, nil
		}
		specs, err := conn.list(ctx)
		if err == nil || caller.Err() != nil {
			return specs, err
		}
		conn.retire()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// probe gives up a connection that no longer answers, so that the next call makes a new one.
func (s *server) probe(conn *connection) {
	if conn.probed.Swap(true) {
		return
	}
	defer conn.probed.Store(false)
	ctx, cancel := s.client.timed(s.client.life)
	defer cancel()
	_ = conn.session.Ping(ctx, nil) // a refusal is a sign of life too
	if ctx.Err() != nil {
		conn.retire()
	}
}
