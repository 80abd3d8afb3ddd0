package channel

import (
	"io"
	"net"
	"time"
)

// AsConn dresses a byte stream for the multiplexer and for TLS. Deadlines do nothing.
func AsConn(stream io.ReadWriteCloser) net.Conn { return plainConn{stream} }

type plainConn struct{ io.ReadWriteCloser }

func (plainConn) LocalAddr() net.Addr              { return &net.UnixAddr{Name: "channel"} }
func (c plainConn) RemoteAddr() net.Addr           { return c.LocalAddr() }
func (plainConn) SetDeadline(time.Time) error      { return nil }
func (plainConn) SetReadDeadline(time.Time) error  { return nil }
func (plainConn) SetWriteDeadline(time.Time) error { return nil }

// Watched closes conn once nothing has been read from it for so long, unless that is zero.
func Watched(conn net.Conn, silence time.Duration) net.Conn {
	if silence == 0 {
		return conn
	}
	return watchedConn{conn, silence, time.AfterFunc(silence, func() { _ = conn.Close() })}
}

type watchedConn struct {
	net.Conn
	silence time.Duration
	timer   *time.Timer
}

func (c watchedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if err == nil {
		c.timer.Reset(c.silence)
	} else {
		c.timer.Stop()
	}
	return n, err
}
