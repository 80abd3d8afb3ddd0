package egress

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress/hostname"
)

// binder holds rules to the bounds of their secrets.
type binder struct {
	secrets Secrets
	parsed  map[string]hostname.Set // so that many rules read a secret's domains once
}

// check returns the domains of each of the named secrets that has any, or the reason
// why r, a rule of d, may not use one of them.
func (b binder) check(d *domain, r *rule, names []string) (bounds []hostname.Set, err error) {
	for _, name := range names {
		secret := b.secrets[name]
		if secret.Ask && r.ask == 0 {
			return nil, fmt.Errorf(`the secret %s needs approval for each use: add "ask": true to the rule`, name)
		} else if secret.Domains == nil {
			continue
		}
		set := b.parsed[name]
		if set == nil {
			if set, err = hostname.ParseSet(secret.Domains); err != nil {
				return nil, fmt.Errorf("the secret %s: %w", name, err)
			}
			b.parsed[name] = set
		}
		if where := r.strays(d, set); where != "" {
			return nil, fmt.Errorf("the secret %s may go only to [%s], over TLS, and this rule could send it %s", name, strings.Join(secret.Domains, ", "), where)
		}
		bounds = append(bounds, set)
	}
	return bounds, nil
}

// strays says where the headers of r, a rule of d, could go outside of set. It does not
// count on deny, or on a more specific entry, to narrow d.
func (r *rule) strays(d *domain, set hostname.Set) string {
	host, plain := d.pattern.String(), r.plainHTTP
	inside := set.Covers(d.pattern)
	if r.action == ActionForward {
		to, _ := targetOf(r.forward) // the parser has checked it
		host, plain, inside = to.hostPort(), to.Protocol == ProtocolHTTP, set.Has(to.Host, to.Port)
	}
	switch site := r.site(); {
	case !inside:
		return "to " + host
	case plain:
		return "to " + host + " in plain HTTP"
	case site != "" && !set.Has(site, 0):
		return "to " + site + ", by its Host header"
	}
	return ""
}

// site returns the host in the Host header that r sets, if it does. A server that is
// shared passes the request on to that site.
func (r *rule) site() string {
	for _, h := range r.headers {
		if h.name != "Host" {
			continue
		} else if host := (&url.URL{Host: h.text}).Hostname(); host != "" {
			return host
		}
		return h.text
	}
	return ""
}

// answerer is who answers a request for a host: a rule may name another server or site.
type answerer struct{ host, server, site string }

func (v verdict) answerer(host string) answerer {
	a := answerer{host, host, host}
	if v.Action == ActionForward {
		to, _ := targetOf(v.rule.forward)
		a.server, a.site = to.Host, to.Host
	}
	if slices.Contains(v.Headers, "Host") {
		a.site = v.rule.site()
	}
	return a
}

// gainsAskSecret reports whether v sends a secret that needs approval, and was did not.
func (s *state) gainsAskSecret(v, was verdict) bool {
	before := was.secrets()
	return slices.ContainsFunc(v.secrets(), func(name string) bool { return s.secrets[name].Ask && !slices.Contains(before, name) })
}

func (v verdict) secrets() (names []string) {
	if v.Headers != nil {
		for _, h := range v.rule.headers {
			names = append(names, h.value.Secrets()...)
		}
	}
	return names
}
