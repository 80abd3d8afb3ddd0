package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Backend runs sandboxes in one namespace, which other processes may share.
type Backend struct {
	config  Config
	api     *api
	pool    pool
	sweeper sync.Once
	// sweepTime is the time between sweeps, and how long an owner has to delete a pod itself.
	sweepTime time.Duration

	// mu orders the end of life and the first addition to work.
	mu   sync.Mutex
	life context.Context
	end  context.CancelCauseFunc
	// work counts starts, pods and background tasks.
	work sync.WaitGroup
	// leftover is why Close could not delete a pod.
	leftover atomic.Pointer[error]
}

var errClosed = errors.New("the back end is closed")

const (
	// silence is how long a host and a guest wait for a sign of each other.
	silence = time.Minute
	// warmClaimTime bounds the wait for a warm pod whose connection has died unnoticed.
	warmClaimTime = 20 * time.Second

	noProcessLimit = "Kubernetes has no limit on processes for a single pod: set the kubelet's podPidsLimit"
)

// New returns a back end, which must be closed. It reads the kubeconfig, and starts nothing yet.
func New(config Config) (*Backend, error) {
	config, err := config.settled()
	if err != nil {
		return nil, fmt.Errorf("kubernetes: %w", err)
	}
	b := &Backend{config: config, sweepTime: time.Minute}
	if b.api, err = newAPI(config); err != nil {
		return nil, fmt.Errorf("kubernetes: %w", err)
	}
	b.pool = pool{backend: b, launches: make(chan struct{}, maxLaunches)}
	b.life, b.end = context.WithCancelCause(context.Background())
	return b, nil
}

// Native is for package sandbox, and no part of the API.
func (b *Backend) Native() native.Traits {
	return native.Traits{Kind: "kubernetes", OCI: true, Dir: b.config.Dir, Runtime: b.config.RuntimeClass}
}

// Start implements [sandbox.Backend]. Use [sandbox.Open].
func (b *Backend) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	if spec.Asked.Processes != 0 {
		return nil, fmt.Errorf("the %s limit cannot be enforced: %s: %w", sandbox.LimitProcesses, noProcessLimit, errors.ErrUnsupported)
	}
	if !b.enter() {
		return nil, errClosed
	}
	defer b.work.Done()
	b.sweeper.Do(func() { b.work.Go(b.sweepForever) })

	k := kind{image: cmp.Or(spec.Image, b.config.Image), home: spec.Home, memory: spec.Limits.Memory, disk: spec.Limits.Disk, cpus: spec.Limits.CPUs}
	k.runtime = cmp.Or(b.config.RuntimeClass, native.StartOf(ctx).Runtime)
	started := b.claim(ctx, k, spec)
	if started == nil {
		p, err := b.launch(ctx, k, 0, spec.Progress)
		if err != nil {
			return nil, err
		}
		if started, err = b.connect(ctx, p, spec); err != nil {
			return nil, err
		}
	}
	b.pool.want(k)
	return started, nil
}

// enter adds to b.work, unless the back end is closed.
func (b *Backend) enter() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return false
	}
	b.work.Add(1)
	return true
}

// claim returns a sandbox in a warm pod, or nil.
func (b *Backend) claim(ctx context.Context, k kind, spec sandbox.Spec) *instance {
	ctx, cancel := context.WithTimeout(ctx, warmClaimTime)
	defer cancel()
	for ctx.Err() == nil {
		p := b.pool.take(k)
		if p == nil {
			break
		}
		if started, err := b.connect(ctx, p, spec); err == nil {
			return started
		}
	}
	return nil
}

// connect makes a pod a sandbox's, or else gives it up.
func (b *Backend) connect(ctx context.Context, p *pod, spec sandbox.Spec) (*instance, error) {
	guest, err := container.Connect(ctx, p.conn, spec, container.Options{Root: b.config.Root, Silence: silence})
	if err != nil {
		p.end(err)
		return nil, fmt.Errorf("start %s: %w", p, context.Cause(p.life))
	}
	return &instance{Guest: guest, pod: p, limits: spec.Limits}, nil
}

// WarmPods returns how many warm pods are waiting.
func (b *Backend) WarmPods() int { return b.pool.count() }

// Close ends the sandboxes that are still running, and deletes their pods and the warm ones.
func (b *Backend) Close() error {
	b.mu.Lock()
	b.end(errClosed)
	b.mu.Unlock()
	b.work.Wait()
	if err := b.leftover.Load(); err != nil {
		return *err
	}
	return nil
}
