package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/egress/address"
)

// egressOptions are the flags of the firewall. A paused run keeps them as JSON.
type egressOptions struct {
	Policy     string   `json:"policy"`
	Secrets    []string `json:"secrets,omitempty"`
	Resolve    []string `json:"resolve,omitempty"`
	Grants     []string `json:"grants,omitempty"`
	UpstreamCA string   `json:"upstreamCA,omitempty"`
	Proxy      string   `json:"proxy,omitempty"`
	ProxyNames bool     `json:"proxyNames,omitempty"`
	Audit      string   `json:"audit,omitempty"`
}

func (o *egressOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(filePath{&o.Policy}, "policy", "the egress policy, in JSON or YAML")
	flags.StringArrayVar(&o.Secrets, "secret", nil, "let the policy use the environment variable `NAME` as ${secret:NAME}")
	flags.Var(filePath{&o.Audit}, "audit", "append a line of JSON for each decision of the firewall")
	o.addOperatorFlags(cmd)
}

// addOperatorFlags adds those that say how hosts are reached.
func (o *egressOptions) addOperatorFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(checkedList{&o.Resolve, func(text string) error {
		_, _, err := egress.ParseResolve(text)
		return err
	}}, "resolve", "find a host at an address, as `HOST=ADDR:PORT`; the policy must still allow it")
	flags.Var(checkedList{&o.Grants, func(text string) error {
		_, err := parseGrant(text)
		return err
	}}, "grant", "let the policy reach a private or local range, as `CIDR`")
	flags.Var(filePath{&o.UpstreamCA}, "upstream-ca", "more certificates, in PEM, to verify upstreams with")
	flags.StringVar(&o.Proxy, "proxy", "", "go through the corporate proxy at `URL` (default $PADDOCK_PROXY)")
	flags.BoolVar(&o.ProxyNames, "proxy-resolves", false, "give the proxy names, not addresses that were checked")
}

func (o *egressOptions) apply(ctx context.Context, s *session) error {
	config, done, err := o.config(ctx)
	if err == nil {
		if s.place.kind == onE2B && o.Audit == "" { // It has no records to give, and they would serve only for hints.
			config.Audit = nil
		}
		s.config.Egress = config
		s.onClose(done)
	}
	return err
}

func parseGrant(text string) (netip.Prefix, error) {
	p, ok := address.ParseRange(text)
	if !ok {
		return p, errors.New("give an address or a range such as 10.0.0.0/8")
	} else if p != p.Masked() {
		return p, fmt.Errorf("give %v for the range, or %v for one address", p.Masked(), p.Addr())
	}
	return p, nil
}

// config reads what the flags name. Call done once the gateway has closed.
func (o *egressOptions) config(ctx context.Context) (c egress.Config, done func() error, err error) {
	if c, err = o.operator(ctx); err != nil {
		return c, nil, err
	}
	if o.Policy != "" {
		if c.Policy, err = readPolicy(ctx, o.Policy); err != nil {
			return c, nil, fmt.Errorf("--policy: %w", err)
		}
	}
	if c.Secrets, err = o.secrets(c.Policy); err != nil {
		return c, nil, err
	}
	trail, err := openTrail(o.Audit)
	if err != nil {
		return c, nil, fmt.Errorf("--audit: %w", err)
	}
	var asker asker
	c.Audit, c.Ask = trail.write, asker.ask
	return c, func() error {
		asker.wait()
		return trail.close()
	}, nil
}

// operator reads the flags of addOperatorFlags.
func (o *egressOptions) operator(ctx context.Context) (c egress.Config, err error) {
	c.Resolve = map[string]netip.AddrPort{}
	for _, text := range o.Resolve {
		host, to, _ := egress.ParseResolve(text) // the flag has checked it
		if old, twice := c.Resolve[strings.ToLower(host)]; twice && old != to {
			return c, fmt.Errorf("--resolve gives %s two addresses; for one to each port, write HOST:PORT=ADDR:PORT", host)
		}
		c.Resolve[strings.ToLower(host)] = to
	}
	for _, text := range o.Grants {
		grant, _ := parseGrant(text)
		c.Grants = append(c.Grants, grant)
	}
	if o.UpstreamCA != "" {
		if c.UpstreamCAs, err = readText(ctx, o.UpstreamCA, 4<<20); err != nil || len(c.UpstreamCAs) == 0 {
			return c, fmt.Errorf("--upstream-ca: %w", cmp.Or(err, errors.New("the file is empty")))
		}
	}
	c.Proxy, err = o.proxy()
	log.SetOutput(io.Discard) // net/http would quote there what a faulty upstream sends
	return c, err
}

func (o *egressOptions) secrets(policy egress.Policy) (egress.Secrets, error) {
	secrets := egress.Secrets{}
	for i, name := range o.Secrets {
		if secrets[name] = (egress.Secret{Value: os.Getenv(name)}); secrets[name].Value != "" {
			continue
		}
		// What is not plainly a name may be the secret itself.
		if name == "" || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") != "" || !strings.Contains(name, "_") && len(name) > 12 {
			name = fmt.Sprintf("number %d", i+1)
		}
		return nil, fmt.Errorf("--secret %s: no environment variable of that name has a value (give the name, without $ or =)", name)
	}
	for _, name := range policy.Secrets() {
		if secrets[name].Value == "" {
			return nil, fmt.Errorf("the policy refers to ${secret:%s}: add --secret %[1]s", name)
		}
	}
	return secrets, nil
}

func (o *egressOptions) proxy() (p egress.Proxy, err error) {
	text := cmp.Or(o.Proxy, os.Getenv("PADDOCK_PROXY"))
	if p.ResolvesNames = o.ProxyNames; text == "" {
		if o.ProxyNames {
			err = errors.New("--proxy-resolves needs --proxy")
		}
		return p, err
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if p.URL, err = url.Parse(text); err != nil { // which would quote the password
		err = errors.New("--proxy: give a URL such as http://user:password@proxy.example.com:3128, with the password percent-encoded")
	}
	return p, err
}

// filePath is a flag's file, which is neither empty nor a standard stream.
type filePath struct{ path *string }

func (filePath) Type() string     { return "FILE" }
func (f filePath) String() string { return *f.path }

func (f filePath) Set(text string) error {
	if text == "" || text == "-" || *f.path != "" {
		return errors.New("give the path of one file")
	}
	*f.path = text
	return nil
}

// checkedList is a flag that may be repeated.
type checkedList struct {
	values *[]string
	check  func(string) error
}

func (checkedList) Type() string     { return "TEXT" }
func (l checkedList) String() string { return strings.Join(*l.values, ",") }

func (l checkedList) Set(text string) error {
	*l.values = append(*l.values, text)
	return l.check(text)
}
