package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/authority"
	"github.com/paddock-sandbox/paddock/internal/egress/mask"
)

// ErrClosed is the error of a gateway that has been closed.
var ErrClosed = errors.New("the egress gateway is closed")

// Gateway enforces a policy for one sandbox. It listens on nothing: a back end
// hands it connections and queries. Its methods may be called from any goroutine.
type Gateway struct {
	config      Config
	authority   *authority.Authority
	pins        []pin
	proxyMasker *mask.Masker                   // nil if no request carries the proxy's credential
	own         func() ([]netip.Prefix, error) // the host's addresses
	names       names
	state       atomic.Pointer[state]
	upstream    atomic.Pointer[transports] // made on first use

	conns, requests, approvals, handlers, dials, splices, longMatch slots
	pace                                                            *rate.Limiter
	lastOverload                                                    atomic.Int64 // in Unix seconds

	changing sync.Mutex // orders changes of state

	mu      sync.Mutex // guards the rest, and the storing of a new policy; no policy is consulted under it
	flows   map[*flow]struct{}
	life    context.Context // ends when the gateway closes
	endLife context.CancelFunc
	serving sync.WaitGroup // whatever may still write a record
}

// NewGateway returns a gateway with a new certificate authority. It starts no
// goroutine. A secret that the policy refers to and the Config lacks, or whose bounds it
// would break, is an error.
func NewGateway(c Config) (*Gateway, error) {
	g, err := newGateway(c)
	if err != nil {
		return nil, err
	}
	if g.authority, err = authority.New(); err != nil {
		return nil, err
	}
	return g, nil
}

func newGateway(c Config) (_ *Gateway, err error) {
	if c.Ceiling.get().hasRule(func(*rule) bool { return true }) {
		return nil, errors.New("the ceiling cannot have rules: it only lists what may be reached")
	}
	if c.Limits, err = c.Limits.withDefaults(); err != nil {
		return nil, err
	}
	secrets := c.Secrets.clone()
	c.Secrets, c.Grants, c.UpstreamCAs = nil, slices.Clone(c.Grants), slices.Clone(c.UpstreamCAs)
	if len(c.UpstreamCAs) > 0 && !x509.NewCertPool().AppendCertsFromPEM(c.UpstreamCAs) {
		return nil, errors.New("the upstream CAs hold no PEM certificate")
	}
	if c.Proxy.URL != nil {
		if _, err := targetOf(c.Proxy.URL); err != nil {
			return nil, fmt.Errorf("proxy: %w", err)
		}
		c.Proxy.URL = new(*c.Proxy.URL)
	}
	g := &Gateway{
		config:      c,
		own:         address.Own,
		flows:       map[*flow]struct{}{},
		conns:       make(slots, c.Limits.Connections),
		requests:    make(slots, c.Limits.Requests),
		handlers:    make(slots, c.Limits.Connections+2*c.Limits.Requests),
		pace:        rate.NewLimiter(rate.Limit(c.Limits.Rate), c.Limits.Rate),
		approvals:   make(slots, c.Limits.Approvals),
		dials:       make(slots, c.Limits.Connections+c.Limits.Requests+3*maxIdleUpstreams),
		splices:     make(slots, maxSplices),
		longMatch:   make(slots, 1),
		proxyMasker: c.Proxy.masker(),
	}
	g.life, g.endLife = context.WithCancel(context.Background())
	if g.pins, err = parsePins(c.Resolve); err != nil {
		return nil, err
	}
	g.state.Store(&state{secrets: secrets, ceiling: c.Ceiling.spec})
	if err := g.SetPolicy(c.Policy); err != nil {
		return nil, err
	}
	return g, nil
}

// CACertificate returns, as PEM, the certificate that the sandbox must trust.
func (g *Gateway) CACertificate() []byte { return g.authority.PEM() }

// Policy returns the policy that was last set.
func (g *Gateway) Policy() Policy { return g.state.Load().policy }

// SetPolicy replaces the policy in one step, and cuts the connections and
// requests that the new one would not have let through as they are. After an
// error the old policy stays in force.
func (g *Gateway) SetPolicy(p Policy) error {
	if !g.enter() {
		return ErrClosed
	}
	defer g.serving.Done()
	cuts, err := g.swap(p)
	if err != nil {
		return err
	}
	if t := g.upstream.Load(); t != nil {
		t.closeIdle()
	}
	for _, r := range cuts {
		g.write(r)
	}
	return nil
}

func (g *Gateway) swap(p Policy) (cuts []Record, err error) {
	enforced := p
	if g.config.Offline {
		enforced = DenyAll()
	}
	if g.config.Proxy.URL != nil && g.config.Proxy.ResolvesNames && (enforced.get().deniedNets != nil || g.config.Ceiling.get().deniedNets != nil) {
		return nil, errors.New("subnets.deny cannot be enforced when the proxy resolves names")
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	previous := g.state.Load()
	next, err := newState(enforced, previous.secrets, previous)
	if err != nil {
		return nil, err
	}
	next.policy = Policy{p.get()}
	g.mu.Lock()
	g.state.Store(next)
	open := slices.Collect(maps.Keys(g.flows))
	g.mu.Unlock()
	return g.review(open, next), nil
}

// SetSecrets replaces all of [Config.Secrets] for the requests that start from now on.
// It cuts nothing, and the old values stay masked. If the policy refers to a secret
// that is missing, unfit for a header or bound otherwise, nothing changes.
func (g *Gateway) SetSecrets(secrets Secrets) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	if g.life.Err() != nil {
		return ErrClosed
	}
	previous := g.state.Load()
	next, err := newState(Policy{previous.spec}, secrets.clone(), previous)
	if err != nil {
		return err
	}
	next.policy = previous.policy
	g.state.Store(next)
	return nil
}

// Close cuts every connection and request. Once it returns, no record is written.
func (g *Gateway) Close() error {
	g.shut()
	g.serving.Wait()
	return nil
}

func (g *Gateway) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endLife()
	for f := range g.flows {
		f.cut(ErrClosed)
	}
	clear(g.flows)
}

// enter reports whether the gateway is open. If so, call g.serving.Done.
func (g *Gateway) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.life.Err() != nil {
		return false
	}
	g.serving.Add(1)
	return true
}

// slots is a semaphore that never waits.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) release() { <-s }
