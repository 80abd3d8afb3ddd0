package sandbox_test

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/egresstest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

// provider is a back end from outside Paddock, which hides all of local but exec and files.
type provider struct {
	local sandbox.Backend
	// with, if set, changes the spec, and dress the instance.
	with  func(*sandbox.Spec) error
	dress func(shown *bare, spec sandbox.Spec) sandbox.Instance

	mu      sync.Mutex
	started []*bare
}

// ownHome keeps the names and snapshots of a provider out of the user's state folder.
var ownHome = sync.OnceValue(func() error { return os.Setenv("PADDOCK_HOME", testkit.SharedDir("home")) })

func newProvider(t *testing.T) *provider {
	if err := ownHome(); err != nil {
		t.Fatal(err)
	}
	return &provider{local: localtest.Backend(t)}
}

func (p *provider) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	if p.with != nil {
		if err := p.with(&spec); err != nil {
			return nil, err
		}
	}
	in, err := p.local.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	shown := &bare{Instance: in}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.started = append(p.started, shown); p.dress != nil {
		return p.dress(shown, spec), nil
	}
	return shown, nil
}

func (p *provider) last() *bare {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.started[len(p.started)-1]
}

type bare struct {
	sandbox.Instance
	failure sync.Map
}

// evict ends it as a cluster would.
func (b *bare) evict() {
	b.failure.Store(true, errors.New("it was evicted"))
	_ = b.Instance.Close()
}

func (b *bare) Close() error {
	failure, _ := b.failure.Load(true)
	why, _ := failure.(error)
	return errors.Join(b.Instance.Close(), why)
}

// guest is what a container's instance has beside exec and files.
type guest interface {
	PauseWithSignals(ctx context.Context, pause bool) error
	ListPart(ctx context.Context, part channel.Part) (io.ReadCloser, error)
	PackPart(ctx context.Context, part channel.Part, wanted []byte) (io.ReadCloser, error)
	RestoreWorkspace(ctx context.Context, write func(io.Writer) error) error
}

func withGuest(shown *bare, _ sandbox.Spec) sandbox.Instance {
	return struct {
		*bare
		guest
	}{shown, shown.Instance.(guest)}
}

// enforcing has a firewall of its own, of which package sandbox knows nothing.
type enforcing struct {
	*bare
	gateway *egress.Gateway
	// veto, if set, is asked first.
	veto func(egress.Config) error
}

func (e enforcing) Enforce(_ context.Context, c egress.Config) error {
	if e.veto != nil {
		if err := e.veto(c); err != nil {
			return err
		}
	}
	if e.gateway.SetSecrets(c.Secrets) == nil {
		return e.gateway.SetPolicy(c.Policy)
	}
	return errors.Join(e.gateway.SetPolicy(c.Policy), e.gateway.SetSecrets(c.Secrets))
}

func newEnforcer(t *testing.T, operator egress.Config, veto func(egress.Config) error) *provider {
	p := newProvider(t)
	p.with = func(spec *sandbox.Spec) error {
		own := operator
		own.Policy, own.Secrets = spec.Egress.Policy, spec.Egress.Secrets
		gateway, err := egress.NewGateway(own)
		if err == nil {
			t.Cleanup(func() { _ = gateway.Close() })
		}
		spec.Gateway = func() *egress.Gateway { return gateway }
		return err
	}
	p.dress = func(shown *bare, spec sandbox.Spec) sandbox.Instance { return enforcing{shown, spec.Gateway(), veto} }
	return p
}

func plainSuite(t *testing.T) sandboxtest.Config {
	return sandboxtest.Config{Backend: newProvider(t), NoSystemLayer: true, PauseBySnapshot: true, Lacks: []sandboxtest.Feature{sandboxtest.Ports, sandboxtest.Watch}}
}

func TestExecAndFilesAreEnough(t *testing.T) { sandboxtest.Run(t, plainSuite(t)) }

func TestPortable(t *testing.T) {
	t.Parallel()
	sandboxtest.Portable(t, sandboxtest.Config{Backend: localtest.Backend(t)}, plainSuite(t))
}

func TestPolicyEnforcedElsewhere(t *testing.T) {
	const same = "it tests only the gateway, which is the same here as on local"
	egresstest.Run(t, newProvider(t), egresstest.Options{
		NoSystemLayer: true,
		Elsewhere:     func(t *testing.T, operator egress.Config) sandbox.Backend { return newEnforcer(t, operator, nil) },
		Skip:          map[string]string{"Clients": same, "Git": same, "Packages": same, "Postgres": same, "Streams": same, "Gigabyte": same, "Neighbours": same},
	})
}
