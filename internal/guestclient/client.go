// Package guestclient is the host's end of a guest's channel: most of a
// [sandbox.Instance], for any back end that can run the guest. It trusts nothing
// that the guest says.
package guestclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Counters returns how many processes have been killed for want of memory, and how
// many forks have been refused.
type Counters func() (oomKills, forkRefusals uint64)

// Client talks to one guest.
type Client struct {
	session  *yamux.Session
	counters Counters
	lastID   atomic.Uint32
	streams  atomic.Int32
}

// New takes over conn.
func New(conn net.Conn, counters Counters) (*Client, error) {
	session, err := channel.Host(conn)
	return On(session, counters), err
}

// On takes over a session. counters is nil if the guest counts for itself.
func On(session *yamux.Session, counters Counters) *Client {
	if counters == nil {
		counters = func() (uint64, uint64) { return 0, 0 }
	}
	return &Client{session: session, counters: counters}
}

// Done is closed when the channel has.
func (c *Client) Done() <-chan struct{} { return c.session.CloseChan() }

// Close hangs up, which tells the guest to end.
func (c *Client) Close() error { return c.session.Close() }

// request is a stream that ends with its context.
type request struct {
	*channel.Stream
	ctx context.Context
	// detach frees the stream from the context.
	detach func() bool
	// close frees the stream.
	close func()
}

// spareStreams are kept for ending commands.
const spareStreams = 64

func (c *Client) open(ctx context.Context, op channel.Op, body any) (*request, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if c.streams.Add(1) > channel.MaxStreams-spareStreams && op != channel.OpKill && op != channel.OpPause {
		c.streams.Add(-1)
		return nil, fmt.Errorf("the sandbox has %d commands, transfers, watches and connections under way, which is the limit", channel.MaxStreams-spareStreams)
	}
	conn, err := c.session.OpenStream(ctx)
	if err != nil {
		c.streams.Add(-1)
		return nil, causeOr(ctx, err)
	}
	r := &request{Stream: channel.NewStream(conn), ctx: ctx}
	r.detach = context.AfterFunc(ctx, r.Abort)
	r.close = sync.OnceFunc(func() {
		r.detach()
		r.Abort()
		c.streams.Add(-1)
	})
	if err := r.Send(op, body); err != nil {
		r.close()
		return nil, r.explain(err)
	}
	return r, nil
}

// begin is open for a request whose first reply says that it is under way.
func (c *Client) begin(ctx context.Context, op channel.Op, body any) (*request, error) {
	r, err := c.open(ctx, op, body)
	if err != nil {
		return nil, err
	}
	if err := r.Receive(nil); err != nil {
		r.close()
		return nil, r.explain(err)
	}
	return r, nil
}

// call makes a request that has one reply.
func (c *Client) call(ctx context.Context, op channel.Op, body, reply any) error {
	r, err := c.open(ctx, op, body)
	if err != nil {
		return err
	}
	defer r.close()
	return r.explain(r.Receive(reply))
}

func causeOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

// explain turns an error on the stream into one for the caller.
func (r *request) explain(err error) error {
	var failure *channel.Error
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &failure):
		return causeOr(r.ctx, err)
	case failure.NoSpace():
		return diskFull{failure, &sandbox.LimitError{Limit: sandbox.LimitDisk}}
	}
	return failure
}

// diskFull leaves the text for later, when package sandbox has added the limit's value.
type diskFull struct{ failure, limit error }

func (e diskFull) Error() string { return e.failure.Error() + ": " + e.limit.Error() }
func (e diskFull) Unwrap() error { return e.limit }

// PauseWithSignals stops or continues the workload, for a back end with no freezer.
func (c *Client) PauseWithSignals(ctx context.Context, pause bool) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// Once it is asked for it happens, so the caller must learn of it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return c.call(ctx, channel.OpPause, pause, nil)
}

// KillAll returns once no process of the workload is left.
func (c *Client) KillAll(ctx context.Context) error { return c.call(ctx, channel.OpKillAll, nil, nil) }

// Dial implements [sandbox.Dialer].
func (c *Client) Dial(ctx context.Context, port int) (net.Conn, error) {
	r, err := c.begin(ctx, channel.OpDial, port)
	if err != nil {
		return nil, err
	}
	r.detach()
	return portConn{r.Conn, r}, nil
}

type portConn struct {
	*yamux.Stream
	r *request
}

func (c portConn) Close() error {
	c.r.Finish()
	c.r.close()
	return nil
}
