package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// maxAttempts bounds the addresses of one name that are tried.
const maxAttempts = 4

// pin is an entry of Config.Resolve.
type pin struct {
	hosts hostname.Pattern
	to    netip.AddrPort
}

func parsePins(resolve map[string]netip.AddrPort) (pins []pin, err error) {
	for host, to := range resolve {
		pattern, err := hostname.Parse(host)
		if err == nil && !to.IsValid() {
			err = errors.New("it has no address")
		}
		if err != nil {
			return nil, fmt.Errorf("resolve %q: %w", host, err)
		}
		pins = append(pins, pin{pattern, to})
	}
	slices.SortFunc(pins, func(a, b pin) int { return hostname.Compare(a.hosts, b.hosts) })
	return pins, nil
}

// pinned returns the operator's address for a name.
func (g *Gateway) pinned(to Request) (netip.AddrPort, bool) {
	if _, isName := hostname.Clean(to.Host); isName {
		for _, p := range g.pins {
			if p.hosts.Match(to.Host, to.Port) {
				return netip.AddrPortFrom(address.Plain(p.to.Addr()), cmp.Or(p.to.Port(), to.Port)), true
			}
		}
	}
	return netip.AddrPort{}, false
}

// refusal is a denial that is found on the way to an upstream.
type refusal struct {
	verdict
	address string // for the record only
	detail  string // for the client too
}

func (r *refusal) Error() string { return strings.TrimSuffix(r.Reason.Text()+": "+r.detail, ": ") }

// note puts the outcome of an attempt to reach an upstream into its record.
func (r *Record) note(err error) {
	if refused, ok := errors.AsType[*refusal](err); ok && refused != errPolicyChanged { // a cut has a record of its own
		r.Decision, r.Address, r.Error = refused.Decision, refused.address, refused.detail
	} else if err != nil {
		r.Error = err.Error()
	}
}

// lookup returns the addresses of a host, IPv4 first.
func (g *Gateway) lookup(ctx context.Context, to Request) (all []netip.AddrPort, err error) {
	var addrs []netip.Addr
	if addr, notAddr := netip.ParseAddr(to.Host); notAddr == nil {
		addrs = []netip.Addr{addr}
	} else if g.config.Lookup != nil {
		addrs, err = g.config.Lookup(ctx, to.Host)
	} else if strings.Contains(to.Host, ".") {
		// The final dot keeps search domains from making another name of it.
		addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", to.Host+".")
	} else {
		addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", to.Host)
	}
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		all = append(all, netip.AddrPortFrom(address.Plain(addr), to.Port))
	}
	if all == nil {
		return nil, &net.DNSError{Err: "no address", Name: to.Host, IsNotFound: true}
	}
	slices.SortStableFunc(all, func(a, b netip.AddrPort) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return all, nil
}

// route returns the addresses at which a host may be dialled, with the grants that they rest on.
func (g *Gateway) route(ctx context.Context, s *state, to Request) (usable []netip.AddrPort, grants []netip.Prefix, err error) {
	var found []netip.AddrPort
	grants = g.config.Grants
	if addr, ok := g.pinned(to); ok {
		found, grants = []netip.AddrPort{addr}, []netip.Prefix{netip.PrefixFrom(addr.Addr(), addr.Addr().BitLen())}
	} else if found, err = g.lookup(ctx, to); err != nil {
		return nil, nil, err
	}
	for _, addr := range found {
		v, ok := s.vet(addr.Addr(), grants)
		if _, granted := address.Find(grants, addr.Addr()); ok && !granted {
			own, err := g.own()
			if err != nil {
				return nil, nil, err
			}
			if _, isOwn := address.Find(own, address.Spellings(addr.Addr())...); isOwn {
				v, ok = denied(ReasonRestrictedAddress, ""), false
			}
		}
		if ok {
			usable = append(usable, addr)
		} else if err == nil {
			err = &refusal{verdict: v, address: addr.String()}
		}
	}
	if usable == nil {
		return nil, nil, err
	}
	return usable, grants, nil
}

// upstream is a connection that the gateway opened.
type upstream struct {
	net.Conn
	address string
	closed  func()
}

func (u *upstream) Close() error {
	defer u.closed()
	return u.Conn.Close()
}

// dial is the one way out. The caller has had the host allowed; dial checks its
// addresses, and connects to exactly those. The connection is cut if a later
// policy denies its address.
func (g *Gateway) dial(ctx context.Context, to Request) (*upstream, error) {
	return g.open(ctx, func(ctx context.Context, s *state, f *flow) (net.Conn, string, error) {
		if g.proxyResolves(to) {
			conn, err := g.tunnel(ctx, to.hostPort())
			return conn, "", err
		}
		usable, grants, err := g.route(ctx, s, to)
		if err != nil {
			return nil, "", err
		}
		conn, addr, err := firstOf(ctx, usable, func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			if _, granted := address.Find(grants, addr.Addr()); g.config.Proxy.URL != nil && !granted {
				return g.tunnel(ctx, addr.String())
			}
			return g.dialTCP(ctx, addr)
		})
		f.about = Request{Protocol: ProtocolTCP, Host: to.Host, Port: to.Port}
		f.holds = func(s *state, _ *budget) verdict {
			if refusal, ok := s.vet(addr.Addr(), grants); !ok {
				return refusal
			}
			return decided(ActionAllow, "", "")
		}
		return conn, addr.String(), err
	})
}

// open counts, times and tracks the connection that connect makes.
func (g *Gateway) open(ctx context.Context, connect func(context.Context, *state, *flow) (net.Conn, string, error)) (*upstream, error) {
	if !g.dials.take() {
		return nil, &refusal{verdict: denied(ReasonLimit, "")}
	}
	// net/http lets a dial outlive its request, so Close needs a hold of its own.
	ctx, cancel := context.WithTimeout(ctx, g.config.Limits.Handshake)
	defer cancel()
	s, f, dialling := g.state.Load(), &flow{}, &flow{cut: func(error) { cancel() }}
	u := &upstream{closed: sync.OnceFunc(func() {
		g.untrack(f)
		g.dials.release()
	})}
	err := g.track(dialling, s)
	if err == nil {
		u.Conn, u.address, err = connect(ctx, s, f)
		g.untrack(dialling)
	}
	if err == nil {
		f.cut = func(error) { go abort(u.Conn) }
		err = g.track(f, s)
	}
	if err != nil {
		u.closed()
		return nil, err
	}
	return u, nil
}

// firstOf tries addresses in turn, each with its share of the time.
func firstOf(ctx context.Context, addrs []netip.AddrPort, dial func(context.Context, netip.AddrPort) (net.Conn, error)) (_ net.Conn, _ netip.AddrPort, first error) {
	if len(addrs) > maxAttempts { // the last one may be of the other family
		addrs = append(addrs[:maxAttempts-1:maxAttempts-1], addrs[len(addrs)-1])
	}
	deadline, _ := ctx.Deadline()
	for i, addr := range addrs {
		attempt, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(len(addrs)-i))
		conn, err := dial(attempt, addr)
		cancel()
		if err == nil {
			return conn, addr, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, netip.AddrPort{}, first
}

func (g *Gateway) dialTCP(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if g.config.Dial != nil {
		return g.config.Dial(ctx, addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}

// abort ends a connection so that its peer sees a failure, not the end of the data.
func abort(conn net.Conn) {
	_ = conn.SetDeadline(time.Unix(1, 0))
	switch c := conn.(type) {
	case *net.TCPConn:
		_ = c.SetLinger(0)
	case interface{ Reset() error }: // a multiplexed stream
		_ = c.Reset()
	}
	_ = conn.Close()
}
