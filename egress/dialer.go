package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

// Dialer returns a way for the host's own HTTP clients to connect to a server that
// someone else has named, as for sandbox.FetchConfig.Dial. It makes the checks and the
// records of a gateway whose policy is allow-all: Policy, Offline and Secrets are not
// used. A refusal is a [*BlockedError]. It holds nothing but its open connections.
func Dialer(c Config) (func(ctx context.Context, network, address string) (net.Conn, error), error) {
	c.Policy, c.Offline, c.Secrets = AllowAll(), false, nil
	g, err := newGateway(c)
	if err != nil {
		return nil, err
	}
	return g.dialForHost, nil
}

func (g *Gateway) dialForHost(ctx context.Context, network, address string) (net.Conn, error) {
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" || network != "tcp" {
		return nil, fmt.Errorf("cannot dial %s %q: expected tcp and HOST:PORT", network, address)
	}
	to, err := targetOf(&url.URL{Scheme: "https", Host: address})
	if err != nil {
		return nil, &BlockedError{denied(ReasonMalformed, "").Decision, fmt.Sprintf("the egress firewall blocked %q: %v", address, err)}
	}
	v := g.decide(g.state.Load(), Request{Protocol: to.Protocol, Host: to.Host, Port: to.Port, Method: http.MethodGet, Path: "/"})
	to.Protocol = ProtocolTCP
	record := recordOf(to, v)
	var up *upstream
	if !v.Allowed() {
		err = &refusal{verdict: v}
	} else if up, err = g.dial(ctx, to); err == nil {
		record.Address = up.address
	}
	record.note(err)
	if g.audit(record); err == nil && g.life.Err() != nil { // the record could not be written
		err = errors.Join(ErrClosed, up.Close())
	}
	if errors.Is(err, ErrClosed) || err != nil && ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), ErrClosed)
	} else if err != nil {
		return nil, public(to, err)
	}
	return up, nil
}
