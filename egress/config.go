package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// Config is the operator's side of a gateway. Its zero value denies everything.
type Config struct {
	// Policy applies until [Gateway.SetPolicy].
	Policy Policy
	// Offline denies everything, whatever the policy says. It then needs no secrets. It
	// does not reach a manifest's setup, which has its own sandbox and policy.
	Offline bool
	// Secrets are the values of ${secret:NAME}. A policy can send one without Domains to
	// any host that it allows. Those that it does not use cost a request nothing.
	// [Gateway.SetSecrets] replaces them.
	Secrets Secrets
	// Ceiling bounds every policy: what it does not allow is refused with
	// [ReasonCeiling]. It cannot have rules. The zero Policy is no bound.
	Ceiling Policy

	// Resolve says where hosts are found, in place of DNS. A key is a pattern as in a
	// policy, and a port of 0 keeps the one that was asked for. An entry allows
	// nothing, but once its name is allowed, its address need not be public.
	Resolve map[string]netip.AddrPort
	// Grants are ranges that may be dialled although they are not public or are the
	// host's own. The policy must still allow the name or the subnet.
	Grants []netip.Prefix
	// UpstreamCAs holds PEM certificates that are trusted beside the system's.
	UpstreamCAs []byte
	// Proxy is a corporate proxy to go through. Proxy variables are never read.
	Proxy Proxy

	// SandboxID and SandboxName go into records, approvals and forwarded requests.
	SandboxID, SandboxName string
	// Audit gets one record for each decision, from several goroutines at once. The
	// traffic waits for it. An error closes the gateway, so that nothing goes on
	// unrecorded. Audit must not itself close it, or set its policy.
	Audit func(Record) error
	// Ask puts a request to a person, and should return when ctx ends. The error of a
	// refusal is shown to the sandbox. If Ask is nil, such requests are refused.
	Ask func(ctx context.Context, a Approval) error

	Limits Limits

	// Lookup replaces the system's resolver. It is called only for allowed names, a
	// rule's forwardURL and the proxy.
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)
	// Dial replaces the opening of TCP connections. Its address has passed every check.
	Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
}

// Proxy is an HTTP proxy between a gateway and the Internet. Addresses from
// [Config.Resolve] and [Config.Grants] are dialled directly.
type Proxy struct {
	// URL is http:// or https://, with a user and password if it needs them. Nil is no proxy.
	URL *url.URL
	// ResolvesNames hands the proxy names, for one that filters on them or a host
	// without DNS. Keeping a name away from private addresses is then the proxy's job,
	// and a policy with subnets.deny is an error. By default the gateway resolves,
	// checks, and asks the proxy for the address.
	ResolvesNames bool
}

// String describes p without its password.
func (p Proxy) String() string {
	return fmt.Sprintf("{URL:%s ResolvesNames:%t}", p.URL.Redacted(), p.ResolvesNames)
}

// Limits bound what one sandbox can take of the host. A zero field has its default.
type Limits struct {
	// Connections are those open from the sandbox: 256. More are reset at once.
	Connections int
	// Requests are the HTTP requests being served: 256. More get status 429.
	Requests int
	// Approvals are the requests that wait for a person: 16. More get status 429.
	Approvals int
	// Rate is the DNS queries, refusals, failures and rules' responses in a second: 1,000. More are slowed down.
	Rate int
	// Handshake is the time for a client's first bytes and its TLS handshake, for the
	// headers of a request, and for reaching an upstream: 30 s.
	Handshake time.Duration
	// Idle is how long a connection may carry nothing in either direction: 15 min.
	Idle time.Duration
}

func (l Limits) withDefaults() (Limits, error) {
	if min(l.Connections, l.Requests, l.Approvals, l.Rate) < 0 || min(l.Handshake, l.Idle) < 0 {
		return l, errors.New("a limit is negative")
	}
	return Limits{
		Connections: cmp.Or(l.Connections, 256),
		Requests:    cmp.Or(l.Requests, 256),
		Approvals:   cmp.Or(l.Approvals, 16),
		Rate:        cmp.Or(l.Rate, 1000),
		Handshake:   cmp.Or(l.Handshake, 30*time.Second),
		Idle:        cmp.Or(l.Idle, 15*time.Minute),
	}, nil
}

// ParseResolve reads an entry of [Config.Resolve] written as HOST=ADDR:PORT or HOST=ADDR.
func ParseResolve(text string) (host string, to netip.AddrPort, err error) {
	host, target, _ := strings.Cut(text, "=")
	to, err = netip.ParseAddrPort(target)
	if addr, notBare := netip.ParseAddr(target); notBare == nil {
		to, err = netip.AddrPortFrom(addr, 0), nil
	}
	if _, badHost := hostname.Parse(host); err != nil || badHost != nil {
		return "", netip.AddrPort{}, fmt.Errorf("%q is not HOST=ADDR:PORT, such as api.example.com=127.0.0.1:8443", text)
	}
	return host, to, nil
}
