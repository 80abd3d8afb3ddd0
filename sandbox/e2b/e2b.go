// Package e2b runs sandboxes on E2B, or on a server that speaks its API, such as
// paddock serve. It has not been run against the hosted service. See docs/e2b.md.
package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Config describes a back end.
type Config struct {
	// APIKey goes to APIURL and nowhere else. The default is $E2B_API_KEY.
	APIKey string
	// APIURL must be https, or http on loopback. The default is $E2B_API_URL, and then
	// https://api. before $E2B_DOMAIN or e2b.app.
	APIURL string
	// SandboxURL is one address for the calls to all sandboxes, under the same rule. The
	// default is $E2B_SANDBOX_URL, and then a host for each below the domain that the API gives.
	SandboxURL string
	// Template is that of a sandbox that names no image. The default is base.
	Template string
	// Lease is how long a sandbox outlives this process, or its link to the API: from 4
	// seconds to an hour. The default is 2 minutes.
	Lease time.Duration
	// Accept lists the gaps that you can live with. A policy that meets any other is refused.
	Accept []Gap
	// Dir holds snapshots and the locks on names. The default is $PADDOCK_HOME, and
	// without that, paddock in the user's XDG state folder.
	Dir string
}

// Gap is a way in which E2B's firewall does less than Paddock's.
type Gap string

const (
	// GapDomains is met by a policy that allows domains. E2B then also opens all of
	// 8.8.8.8, where any name resolves, so data can leave in DNS queries. It reads only the
	// first request of a plain HTTP connection, and lets a name lead to a reserved address.
	GapDomains Gap = "domains"
	// GapSecrets is met by a rule that sets headers. The provider gets their values, and
	// may keep them. It is not known to mask them in replies, to keep them off plain
	// HTTP, or to check a request's Host.
	GapSecrets Gap = "secrets"
	// GapConnections is met by a change of policy that takes something away. The
	// connections that are open stay open.
	GapConnections Gap = "connections"
	// GapAudit is met by a policy that allows anything, if Audit is set. It gets no records.
	GapAudit Gap = "audit"
)

var gapCosts = map[Gap]string{
	GapDomains:     "to allow a domain, E2B also opens 8.8.8.8, where any name resolves, so data can leave by DNS",
	GapSecrets:     "to set a header, its value must be handed to the provider, which does not mask it in replies",
	GapConnections: "the new policy takes something away, and E2B does not cut the connections that are open",
	GapAudit:       "E2B gives no audit records",
}

// Backend runs sandboxes through one API.
type Backend struct {
	config Config
	client *client

	mu   sync.Mutex
	live map[*instance]struct{} // nil once closed
}

// New returns a back end, which must be closed. It sends nothing yet.
func New(c Config) (*Backend, error) {
	domain := cmp.Or(os.Getenv("E2B_DOMAIN"), "e2b.app")
	c.APIKey = cmp.Or(c.APIKey, os.Getenv("E2B_API_KEY"))
	c.APIURL = cmp.Or(c.APIURL, os.Getenv("E2B_API_URL"), "https://api."+domain)
	c.SandboxURL = cmp.Or(c.SandboxURL, os.Getenv("E2B_SANDBOX_URL"))
	c.Template, c.Lease, c.Accept = cmp.Or(c.Template, "base"), cmp.Or(c.Lease, 2*time.Minute), slices.Clone(c.Accept)
	if c.Lease < 4*time.Second || c.Lease > time.Hour {
		return nil, fmt.Errorf("the lease is %v, and must be from 4 seconds to an hour", c.Lease)
	}
	for _, gap := range c.Accept {
		if gapCosts[gap] == "" {
			return nil, fmt.Errorf("there is no gap %q: there are %v", gap, slices.Sorted(maps.Keys(gapCosts)))
		}
	}
	client, err := newClient(c, domain)
	if err != nil {
		return nil, err
	}
	return &Backend{config: c, client: client, live: map[*instance]struct{}{}}, nil
}

// Native is for package sandbox, and no part of the API.
func (b *Backend) Native() native.Traits { return native.Traits{Kind: "e2b", Dir: b.config.Dir} }

var errBackendClosed = errors.New("the back end is closed")

// Start implements [sandbox.Backend]. Use [sandbox.Open].
func (b *Backend) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	i := &instance{backend: b}
	err := i.setLimits(spec)
	if err == nil {
		i.reach, err = translate(spec.Egress, b.config.Accept)
	}
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	closed := b.live == nil
	b.mu.Unlock()
	if closed {
		return nil, errBackendClosed
	} else if err := i.create(ctx, spec); err != nil {
		return nil, err
	}
	if err = b.adopt(i); err == nil {
		err = i.prepare(ctx, spec)
	}
	if err != nil {
		return nil, errors.Join(err, i.Close())
	}
	return i, nil
}

func (b *Backend) adopt(i *instance) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.live == nil {
		return errBackendClosed
	}
	b.live[i] = struct{}{}
	return nil
}

func (b *Backend) forget(i *instance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.live, i)
}

// Close kills the sandboxes that are still running.
func (b *Backend) Close() error {
	b.mu.Lock()
	live := slices.Collect(maps.Keys(b.live))
	b.live = nil
	b.mu.Unlock()
	errs := make([]error, len(live))
	var all sync.WaitGroup
	for n, i := range live {
		all.Go(func() {
			i.end(errBackendClosed)
			errs[n] = i.kill()
		})
	}
	all.Wait()
	b.client.http.CloseIdleConnections()
	return errors.Join(errs...)
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}
