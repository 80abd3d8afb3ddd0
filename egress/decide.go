package egress

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress/address"
	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
	"github.com/paddock-sandbox/paddock/internal/egress/reading"
)

// Request is what a policy is asked about.
type Request struct {
	Protocol Protocol
	Host     string // a name, or an address where the client gave none
	Port     uint16 // not used for DNS

	// The rest is for HTTP and HTTPS only.
	Method      string
	Path, Query string // escaped, as they are sent; Query has no "?"
	Header      http.Header
}

// RequestFor describes a request for a URL whose scheme is http or https.
func RequestFor(method string, u *url.URL, h http.Header) (Request, error) {
	r, err := targetOf(u)
	r.Method, r.Path, r.Query, r.Header = method, pathOf(u), u.RawQuery, h
	return r, err
}

func targetOf(u *url.URL) (Request, error) {
	r := Request{Protocol: Protocol(u.Scheme), Port: 443}
	if r.Protocol == ProtocolHTTP {
		r.Port = 80
	} else if r.Protocol != ProtocolHTTPS || u.Opaque != "" {
		return Request{}, errors.New("the URL must start with http:// or https://")
	}
	if text := u.Port(); text != "" {
		port, err := strconv.ParseUint(text, 10, 16)
		if r.Port = uint16(port); err != nil || port == 0 {
			return Request{}, errors.New("the URL's port must be from 1 to 65535")
		}
	}
	var ok bool
	if r.Host, ok = cleanHost(hostname.ASCII(u.Hostname())); !ok {
		return Request{}, errors.New("the URL's host is neither a name nor an address")
	}
	return r, nil
}

// pathOf is EscapedPath, except that %2f stays even beside a byte that needs escaping.
func pathOf(u *url.URL) string {
	if u.RawPath != "" && reading.Unescape(u.RawPath) == u.Path {
		return reading.Escape(u.RawPath)
	}
	if u.Path == "" {
		return "/"
	}
	return u.EscapedPath()
}

// cleanHost returns the one spelling of a name or an address, or else host as it is.
func cleanHost(host string) (string, bool) {
	if name, ok := hostname.Clean(host); ok {
		return name, true
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return address.Plain(addr).String(), true
	}
	return host, false
}

func (r Request) hostPort() string { return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))) }

// Decide answers from the policy alone, and looks nothing up. A [Gateway] also
// checks each address that a name resolves to, and knows the operator's grants:
// here every address that is not public is refused.
func (p Policy) Decide(r Request) Decision {
	return p.get().decide(r, nil, &budget{left: maxSteps}).Decision
}

// verdict is a decision with the rule to carry out, if there is one.
type verdict struct {
	Decision
	rule   *rule
	domain *domain     // whose rules were consulted, if any were
	header http.Header // to send in place of the request's, if some were withheld
}

func decided(action Action, reason Reason, place string) verdict {
	return verdict{Decision: Decision{Action: action, Reason: reason, Rule: place}}
}

func denied(reason Reason, place string) verdict { return decided(ActionDeny, reason, place) }

func (s *spec) decide(r Request, grants []netip.Prefix, b *budget) verdict {
	name, ok := hostname.Clean(r.Host)
	if !ok {
		if addr, err := netip.ParseAddr(r.Host); err == nil && r.Protocol != ProtocolDNS {
			return s.decideAddress(r, address.Plain(addr), grants, b)
		}
		return denied(ReasonMalformed, "")
	}
	if r.Host = name; r.Protocol == ProtocolDNS {
		r.Port = 0
	}
	if d := s.deniedDomain(r); d != nil {
		return denied(ReasonDomainDenied, d.place)
	}
	// A name resolves if any port of it may be open.
	covers := func(d *domain) bool {
		return d.pattern.Match(name, r.Port) || r.Protocol == ProtocolDNS && d.pattern.MatchName(name)
	}
	allow := s.allowIndex.narrow(s.allow, name)
	i := slices.IndexFunc(allow, covers)
	if i < 0 {
		return denied(ReasonNotAllowed, "")
	}
	return s.decideDomain(r, allow[i], b, func() bool {
		return slices.ContainsFunc(allow[i:], func(d *domain) bool { return covers(d) && s.admitsAnyProtocol(d, r.Port) })
	})
}

func (s *spec) deniedDomain(r Request) *domain {
	for _, d := range s.denyIndex.narrow(s.deny, r.Host) {
		if d.pattern.Match(r.Host, r.Port) {
			return d
		}
	}
	return nil
}

// vetForward returns v, unless that forwards to a denied domain.
func (s *spec) vetForward(v verdict) verdict {
	if v.Action == ActionForward {
		to, _ := targetOf(v.rule.forward) // the parser has checked it
		if d := s.deniedDomain(to); d != nil {
			return denied(ReasonDomainDenied, d.place)
		}
	}
	return v
}

// admitsAnyProtocol reports whether d lets through what the gateway cannot read.
// On the web's ports that could be a request in disguise for any other site at
// the same address, so there it takes a policy that lets those through anyway.
func (s *spec) admitsAnyProtocol(d *domain, port uint16) bool {
	if isWebPort(port) {
		return d.rules == nil && d.pattern.AnyName() && !s.strict && s.deny == nil
	}
	return d.rules == nil && (d.pattern.Port != 0 || d.pattern.AnyName() && !s.strict)
}

func isWebPort(port uint16) bool { return port == 80 || port == 443 }

// vet checks an address that is about to be dialled.
func (s *spec) vet(addr netip.Addr, grants []netip.Prefix) (refusal verdict, ok bool) {
	if n, found := address.Find(s.deniedNets, address.Spellings(addr)...); found {
		return denied(ReasonSubnetDenied, placeOf("subnets.deny", n)), false
	}
	if _, granted := address.Find(grants, addr); !granted && address.Class(addr) != "" {
		return denied(ReasonRestrictedAddress, ""), false
	}
	return verdict{}, true
}

func (s *spec) decideAddress(r Request, addr netip.Addr, grants []netip.Prefix, b *budget) verdict {
	if refusal, ok := s.vet(addr, grants); !ok {
		return refusal
	}
	if n, found := address.Find(s.allowNets, addr); found {
		return decided(ActionAllow, ReasonSubnetAllowed, placeOf("subnets.allow", n))
	}
	// A bare address could be that of a denied domain, and has no name to hold Host to.
	if s.deny == nil && !s.strict {
		for _, d := range s.allowIndex.narrow(s.allow, "") {
			if d.pattern.AnyName() && d.pattern.Match("x", r.Port) {
				return s.decideDomain(r, d, b, func() bool { return true })
			}
		}
	}
	return denied(ReasonNotAllowed, "")
}

// decideDomain decides for d, the most specific entry that covers r.
func (s *spec) decideDomain(r Request, d *domain, b *budget, anyProtocol func() bool) verdict {
	switch r.Protocol {
	case ProtocolDNS:
	case ProtocolTLS:
		if d.rules != nil {
			return decided(ActionTerminate, ReasonHasRules, d.place)
		} else if s.strict {
			return decided(ActionTerminate, ReasonStrict, d.place)
		}
	case ProtocolPostgres:
		if s.strict && !anyProtocol() {
			return denied(ReasonProtocol, d.place)
		}
	case ProtocolTCP:
		if d.rules != nil || !anyProtocol() {
			return denied(ReasonProtocol, d.place)
		}
	case ProtocolHTTP, ProtocolHTTPS:
		if r.Method == http.MethodConnect || !strings.HasPrefix(r.Path, "/") {
			return denied(ReasonMalformed, "")
		} else if d.rules != nil {
			v := d.decideRequest(r, b)
			v.domain = d
			return s.vetForward(v)
		}
	default:
		return denied(ReasonMalformed, "")
	}
	return decided(ActionAllow, ReasonDomainAllowed, d.place)
}
