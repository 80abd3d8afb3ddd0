package local

import (
	"context"
	"errors"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/guestclient"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/userns"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// instance is a running sandbox. During its start any of its parts may be missing.
type instance struct {
	*guestclient.Client
	backend    *Backend
	limits     sandbox.Limits
	unenforced []sandbox.Unenforced
	noFreezer  bool
	base       string // the identity of what lies below its system layer

	group  *cgroup.Group
	layers []*layer.Layer
	child  *userns.Child
	gate   *gate

	closing  sync.Once
	closeErr error
}

func (in *instance) Limits() (sandbox.Limits, []sandbox.Unenforced) { return in.limits, in.unenforced }

func (in *instance) Pause(ctx context.Context) error {
	if in.noFreezer {
		return in.PauseWithSignals(ctx, true)
	}
	return in.group.Freeze(ctx)
}

func (in *instance) Resume(ctx context.Context) error {
	if in.noFreezer {
		return in.PauseWithSignals(ctx, false)
	}
	return in.group.Thaw()
}

func (in *instance) Close() error {
	in.closing.Do(func() { in.closeErr = in.close() })
	return in.closeErr
}

func (in *instance) close() (err error) {
	if in.gate != nil {
		in.gate.close()
	}
	if in.child != nil {
		if !in.noFreezer {
			_ = in.group.Thaw() // under v1 a frozen process cannot die
		}
		// The guest is process 1 of the sandbox, so it is gone only when all others are.
		err = in.child.Kill()
	}
	if in.Client != nil {
		_ = in.Client.Close()
	}
	if in.group != nil {
		err = errors.Join(err, in.group.Remove())
	}
	for _, l := range in.layers {
		err = errors.Join(err, l.Close())
	}
	in.backend.mu.Lock()
	defer in.backend.mu.Unlock()
	delete(in.backend.instances, in)
	return err
}
