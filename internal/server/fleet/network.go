package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"sync"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// fetchConfig gives a manifest nothing of the host's, and only the addresses that a
// policy could have. Its dialer is made on first use.
func fetchConfig(c egress.Config) sandbox.FetchConfig {
	dialer := sync.OnceValues(func() (func(context.Context, string, string) (net.Conn, error), error) { return egress.Dialer(c) })
	return sandbox.FetchConfig{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		dial, err := dialer()
		if err != nil {
			return nil, err
		}
		return dial(ctx, network, address)
	}}
}

// egress returns the configuration of a sandbox's firewall.
func (f *Fleet) egress(ctx context.Context, i Info, n Network) (c egress.Config, err error) {
	tenant, id := i.Tenant, i.ID
	c = f.Firewall(tenant, id)
	c.Policy, c.SandboxID, c.SandboxName = n.Policy, id, i.Name
	c.Ask = func(ctx context.Context, a egress.Approval) error { return f.c.Ask(ctx, tenant, id, a) }
	if c.Secrets, err = f.c.Secrets(ctx, tenant); err != nil {
		return c, err
	}
	for name, value := range n.Secrets {
		c.Secrets[name] = egress.Secret{Value: value}
	}
	return c, nil
}

// enforceable returns an error if a policy uses a secret that is missing, or not meant for it.
func enforceable(c egress.Config) error {
	if len(c.Policy.Secrets()) == 0 {
		return nil
	}
	trial, err := egress.NewGateway(c)
	if err != nil {
		return api.Invalid.Errorf("the policy: %v", err)
	}
	return trial.Close()
}

// SetPolicy replaces a sandbox's network, without waking it.
func (f *Fleet) SetPolicy(ctx context.Context, by route.Caller, ref string, n Network) (Info, error) {
	if n.Policy.IsZero() {
		n.Policy = egress.DenyAll()
	}
	i, err := f.Get(ctx, by.Tenant, ref)
	if err != nil {
		return Info{}, err
	}
	// A sandbox with processes does not wait for its turn, which a pause may hold for long.
	if l := f.liveByID(i.ID); l != nil && f.c.Replica.Check() == nil {
		if err := f.setPolicy(ctx, by, l.entry, l, n); err == nil || l.Err() == nil {
			return l.Info(), err
		}
	}
	f.interruptStart(ctx, by.Tenant, i.ID, "a new policy")
	return f.with(ctx, by.Tenant, i.ID, func(e *entry) error { return f.setPolicy(ctx, by, e, e.live.Load(), n) })
}

func (f *Fleet) setPolicy(ctx context.Context, by route.Caller, e *entry, l *Live, n Network) error {
	e.network.Lock()
	defer e.network.Unlock()
	i := e.info()
	if i.detail.Policy.Asks() {
		if err := by.Require(route.Approve, "replace a policy that asks for approval"); err != nil {
			return err
		}
	}
	c, err := f.egress(ctx, i, n)
	if err == nil {
		err = enforceable(c)
	}
	if err == nil && l != nil {
		err = f.Explain(l.enforce(c, i.detail.Secrets))
	}
	if err != nil {
		return err
	}
	err = f.save(e, func(i *Info) { i.detail.Policy, i.detail.Secrets, i.detail.Source = n.Policy, n.Secrets, n.Source })
	if err != nil && l != nil {
		return errors.Join(err, l.SetPolicy(egress.DenyAll()))
	}
	return cmp.Or(err, f.c.Audit.Record(by, "sandbox.policy", i.ID, map[string]any{"policy": n.Policy.Redacted()}))
}

// enforce gives a firewall new secrets and a new policy. The old policy keeps the
// sandbox's own former secrets until it is replaced, so that nothing is cut for want of them.
func (l *Live) enforce(c egress.Config, former map[string]string) error {
	both := egress.Secrets{}
	for name, value := range former {
		both[name] = egress.Secret{Value: value}
	}
	maps.Copy(both, c.Secrets)
	if l.SetSecrets(both) != nil {
		if err := errors.Join(l.SetPolicy(egress.DenyAll()), l.SetSecrets(both)); err != nil {
			return err
		}
	}
	if err := l.SetPolicy(c.Policy); err != nil || len(both) == len(c.Secrets) {
		return err
	}
	return l.SetSecrets(c.Secrets)
}

// SecretsChanged gives a tenant's sandboxes its secrets as they now are. One whose
// policy can no longer be enforced is cut off until it can.
func (f *Fleet) SecretsChanged(ctx context.Context, tenant string) (err error) {
	f.secretsVersion.Add(1)
	f.interrupt(errNewSecrets, func(s *starting) bool { return s.tenant == tenant && s.usesSecrets })
	for _, l := range f.Awake() {
		if l.Info().Tenant == tenant {
			err = errors.Join(err, f.refresh(context.WithoutCancel(ctx), l))
		}
	}
	return err
}

func (f *Fleet) refresh(ctx context.Context, l *Live) error {
	l.entry.network.Lock()
	defer l.entry.network.Unlock()
	i := l.Info()
	c, err := f.egress(ctx, i, i.Network())
	if err != nil || enforceable(c) != nil {
		c.Policy = egress.DenyAll()
	}
	if err = errors.Join(err, l.enforce(c, nil)); l.Err() != nil {
		return nil
	}
	return err
}

// policyOf describes a sandbox's policy.
func (f *Fleet) policyOf(ctx context.Context, i Info) (*api.Policy, error) {
	c, err := f.egress(ctx, i, i.Network())
	if err != nil {
		return nil, err
	}
	p := &api.Policy{Policy: c.Policy.Redacted(), Warnings: c.Policy.Warnings()}
	if err := enforceable(c); err != nil {
		p.Warnings = append(p.Warnings, "the sandbox reaches nothing until this is mended: "+err.Error())
	}
	return p, nil
}
