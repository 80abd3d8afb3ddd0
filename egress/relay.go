package egress

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	bufferSize = 32 << 10
	// maxSplices bounds a gateway's bulk transfers through the kernel. Each takes a
	// pipe of 1 MiB, and Linux gives one user only 64 MiB of those.
	maxSplices = 4
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// passage is the permission to relay a connection unread.
type passage struct {
	judged *state
	to     Request
	verdict
	ech bool
}

func (p passage) flow(c *client) *flow {
	return &flow{about: p.to, cut: c.cut, holds: func(s *state, b *budget) verdict {
		v := s.decide(p.to, c.config.Grants, b)
		return v.onlyIf(v.Action == ActionAllow)
	}}
}

// relay joins the client to an upstream, from dial if that is not nil, and writes
// the record. It returns an error if there was none to join it to.
func (c *client) relay(p passage, dial func() (*upstream, error)) error {
	if dial == nil {
		dial = func() (*upstream, error) { return c.dial(c.ctx, p.to) }
	}
	f := p.flow(c)
	defer c.untrack(f)
	var up *upstream
	err := c.track(f, p.judged)
	if err == nil {
		up, err = dial()
	}
	record := recordOf(p.to, p.verdict)
	if record.note(err); err == nil {
		record.Address, record.ECH = up.address, p.ech
	}
	if c.audit(record); err != nil {
		return err
	}
	if c.ctx.Err() != nil { // perhaps because the record could not be written
		return up.Close()
	}
	c.deadline(0)
	err = up.within(c.ctx, func() error {
		return c.both(func() error {
			if n := c.ahead.Buffered(); n > 0 {
				if _, err := up.Write(c.ahead.Take(n)); err != nil {
					return errGone
				}
			}
			return c.pump(up.Conn, c.conn)
		}, func() error {
			return c.pump(c.conn, up.Conn)
		})
	})
	if err == nil {
		_ = up.Close()
	}
	return nil
}

var (
	// errGone is a failure to write.
	errGone = errors.New("the peer is gone")
	// errEnded is the end of one direction where that must end the other too.
	errEnded = errors.New("the connection ended")
)

// both runs the two directions of a connection, and cuts the client if one fails.
// An upstream that has stopped reading may still have its last words delivered.
func (c *client) both(send, receive func() error) error {
	sent := make(chan error, 1)
	var ended atomic.Bool
	go func() {
		err := send()
		if ended.Load() {
			err = nil
		} else if err != nil && !errors.Is(err, errGone) {
			c.cut(err)
		}
		sent <- err
	}()
	err := receive()
	if errors.Is(err, errEnded) {
		ended.Store(true)
		err = c.conn.SetReadDeadline(time.Unix(1, 0))
	}
	if err != nil {
		c.cut(err)
	}
	return errors.Join(err, <-sent)
}

type halfCloser interface{ CloseWrite() error }

// pump copies until src ends, and then ends that direction of dst.
func (c *client) pump(dst, src net.Conn) error {
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := src.Read(buf[:])
		if c.touch(n); n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return errGone
			}
		}
		if n == bufferSize && err == nil {
			err = c.splice(dst, src)
		}
		if errors.Is(err, io.EOF) {
			if half, ok := dst.(halfCloser); !ok {
				return errEnded
			} else if half.CloseWrite() != nil {
				return errGone
			}
			return nil
		} else if err != nil {
			return err
		}
	}
}

// splice copies for a moment within the kernel, where both ends allow that.
func (c *client) splice(dst, src net.Conn) error {
	to, ok := dst.(*net.TCPConn)
	if _, both := src.(*net.TCPConn); !ok || !both || !c.splices.take() {
		return nil
	}
	defer c.splices.release()
	_ = src.SetReadDeadline(time.Now().Add(min(time.Second, c.config.Limits.Idle/4)))
	n, err := to.ReadFrom(src)
	if c.touch(int(min(n, 1))); isTimeout(err) {
		return src.SetReadDeadline(time.Time{})
	}
	return err
}
