package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/paddock-sandbox/paddock/internal/egress/sniff"
)

var errNoPostgresTLS = errors.New("the server did not agree to TLS as PostgreSQL does")

// servePostgres serves a client that asks for encryption before it names its
// server. The gateway agrees on the server's behalf, judges the ClientHello, and
// then has the same exchange with the server.
func (c *client) servePostgres(kind sniff.Kind) {
	if kind == sniff.PostgresGSS { // it names no server; a client that can goes on to TLS
		c.ahead.Take(len(sniff.GSSENCRequest))
		_, _ = c.Write([]byte("N")) // if this fails, so does the next read
		var err error
		if kind, err = c.ahead.Kind(); err != nil {
			return
		} else if kind != sniff.PostgresTLS {
			c.serveOpaque(kind)
			return
		}
	}
	c.ahead.Take(len(sniff.SSLRequest))

	// Where a session in the clear is allowed too, the answer is the server's to give.
	var asked *upstream
	s := c.state.Load()
	if v := c.decide(s, c.to); v.Allowed() {
		up, agreed, err := c.askPostgres(c.to)
		if err == nil {
			defer up.Close() //nolint:errcheck // nothing is buffered
		}
		if !agreed {
			_ = c.relay(passage{s, c.to, v, false}, func() (*upstream, error) {
				if err == nil {
					_, _ = c.Write([]byte("N"))
				}
				return up, err
			})
			return
		}
		asked = up
	}

	_, _ = c.Write([]byte("S"))
	hello, to, ok := c.readHello(ProtocolPostgres)
	if !ok {
		return
	}
	s = c.state.Load()
	v := c.decide(s, to)
	if !v.Allowed() {
		c.audit(recordOf(to, v))
		_, _ = c.Write([]byte(alertAccessDenied))
		return
	}
	_ = c.relay(passage{s, to, v, hello.ECH}, func() (*upstream, error) {
		if asked != nil && to.Host == c.to.Host {
			return asked, nil
		}
		up, agreed, err := c.askPostgres(to)
		if err == nil && !agreed {
			return nil, errors.Join(errNoPostgresTLS, up.Close())
		}
		return up, err
	})
}

// alertAccessDenied is a TLS record with that fatal alert.
const alertAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"

// askPostgres dials a server and asks it for TLS.
func (c *client) askPostgres(to Request) (up *upstream, agreed bool, err error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.config.Limits.Handshake)
	defer cancel()
	if up, err = c.dial(ctx, to); err != nil {
		return nil, false, err
	}
	var answer [1]byte
	err = up.within(ctx, func() error {
		if _, err := io.WriteString(up, sniff.SSLRequest); err != nil {
			return err
		}
		if _, err := io.ReadFull(up, answer[:]); err != nil || answer[0] != 'S' && answer[0] != 'N' {
			return errNoPostgresTLS
		}
		return nil
	})
	return up, err == nil && answer[0] == 'S', err
}

// refusePostgres answers a session in the clear with an ErrorResponse.
func (c *client) refusePostgres(v verdict) {
	message := blocked(c.to, &refusal{verdict: v}).Error()
	if v.Reason == ReasonProtocol {
		message += "; or connect with sslmode=require"
	}
	fields := "SFATAL\x00C28000\x00M" + message + "\x00\x00"
	_, _ = c.Write(append(binary.BigEndian.AppendUint32([]byte("E"), uint32(4+len(fields))), fields...))
}
