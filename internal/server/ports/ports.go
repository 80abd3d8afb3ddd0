// Package ports serves the HTTP ports of sandboxes, each on an origin of its own.
//
// The host PORT-ID-TOKEN.DOMAIN leads to one port, and PORT-ID.TOKEN.DOMAIN to any.
// The token is all that a request needs.
package ports

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

// maxDomain leaves room for the longer form within the 253 bytes of a name.
const maxDomain = 190

var (
	domainForm = lazy(`^[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63})*$`)
	// portLike is what precedes the domain in a host that belongs to this package.
	portLike = lazy(`^[0-9]+-`)
	portForm = lazy(`^([1-9][0-9]{0,4})-([0-9a-z]+)([-.])([0-9a-z]+)$`)
)

// lazy keeps a pattern out of the start of every command.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Proxy is safe for concurrent use.
type Proxy struct {
	fleet     *fleet.Fleet
	gate      route.Gate
	base      *url.URL
	transport *http.Transport
}

// New returns a proxy for the hosts below base, a URL such as http://localhost:8930.
func New(f *fleet.Fleet, gate route.Gate, base string) (*Proxy, error) {
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(base, "/")))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.String() != u.Scheme+"://"+u.Host {
		return nil, errors.New("the address for sandboxes' ports must be a URL without a path, such as https://sandboxes.example.com")
	}
	if _, err := netip.ParseAddr(u.Hostname()); err == nil || !domainForm().MatchString(u.Hostname()) || len(u.Hostname()) > maxDomain {
		return nil, fmt.Errorf("the address for sandboxes' ports needs a domain of up to %d bytes, which %q is not", maxDomain, u.Hostname())
	}
	return &Proxy{fleet: f, gate: gate, base: u, transport: newTransport()}, nil
}

// anyPort stands for all ports, in a token's purpose.
const anyPort = "*"

func token(s fleet.Info, port string) string { return s.Token("port " + port) }

// Domain returns the domain, with its port, below which PORT-ID reaches any port of a sandbox.
func (p *Proxy) Domain(s fleet.Info) string { return token(s, anyPort) + "." + p.base.Host }

// Routes adds the route that gives a port's URL.
func (p *Proxy) Routes(a *route.API, log *audit.Log) {
	route.Handle(a, route.Op{ID: "exposePort", Pattern: "POST /v1/sandboxes/{sandbox}/ports/{port}", Need: route.Work, Tag: "Sandboxes", Summary: "Get the URL of a sandbox's HTTP port"},
		func(r *route.Request, _ *route.None) (*api.Port, error) {
			s, err := p.fleet.Get(r.Context(), r.Caller.Tenant, r.PathValue("sandbox"))
			if err != nil {
				return nil, err
			}
			port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
			if err != nil || port == 0 {
				return nil, api.Invalid.Errorf("a port is a number from 1 to 65535")
			}
			address := fmt.Sprintf("%s://%d-%s-%s.%s", p.base.Scheme, port, s.ID, token(s, fmt.Sprint(port)), p.base.Host)
			return &api.Port{Port: int(port), URL: address}, log.Record(r.Caller, "sandbox.port", s.ID, map[string]any{"port": port})
		})
}

// Around serves the requests for a port, and passes on those for other hosts. A host
// in the form of a port's never reaches next, even if it leads to no port.
func (p *Proxy) Around(next http.Handler) http.Handler {
	suffix := "." + p.base.Hostname()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := r.Host
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
		labels, below := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(host), "."), suffix)
		if !below || !portLike().MatchString(labels) {
			next.ServeHTTP(w, r)
			return
		}
		tracked := route.Track(w)
		if err := p.serve(tracked, r, labels); err != nil {
			tracked.Header().Set("X-Content-Type-Options", "nosniff")
			tracked.Header().Set("Cache-Control", "no-store")
			route.Fail(tracked, r, err)
		}
	})
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, labels string) error {
	s, port, err := p.find(r.Context(), labels)
	if err != nil {
		return err
	}
	_, done, err := p.gate.AdmitTenant(r.Context(), s.Tenant)
	if err != nil {
		return err
	}
	defer done()
	sb, err := p.fleet.Use(r.Context(), s.Tenant, s.ID)
	if err != nil {
		return err
	}
	return p.forward(w, r, target{sb, port})
}

// find has one answer for a wrong token and for a sandbox that does not exist.
func (p *Proxy) find(ctx context.Context, labels string) (_ fleet.Info, port int, _ error) {
	unknown := api.NotFound.Errorf("this address leads to no sandbox's port")
	parts := portForm().FindStringSubmatch(labels)
	if parts == nil {
		return fleet.Info{}, 0, unknown
	}
	s, err := p.fleet.Find(ctx, parts[2])
	if _, known := errors.AsType[*api.Error](err); known {
		return s, 0, unknown
	} else if err != nil {
		return s, 0, err
	}
	scope := parts[1]
	if parts[3] == "." {
		scope = anyPort
	}
	port, _ = strconv.Atoi(parts[1]) // The form has digits only.
	if subtle.ConstantTimeCompare([]byte(parts[4]), []byte(token(s, scope))) != 1 || port > 65535 {
		return fleet.Info{}, 0, unknown
	}
	return s, port, nil
}
