package docker

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// instance is a running sandbox. During its start it may have no guest and no streams.
type instance struct {
	*container.Guest
	streams *attachment
	backend *Backend
	name    string // of its container
	kept    bool

	limits     sandbox.Limits
	unenforced []sandbox.Unenforced

	closing  sync.Once
	closeErr error
}

func (in *instance) Limits() (sandbox.Limits, []sandbox.Unenforced) { return in.limits, in.unenforced }

// Pause does not use the engine's, which would freeze the guest, and so the files too.
func (in *instance) Pause(ctx context.Context) error { return in.PauseWithSignals(ctx, true) }

func (in *instance) Resume(ctx context.Context) error { return in.PauseWithSignals(ctx, false) }

func (in *instance) Close() error {
	in.closing.Do(func() {
		select {
		case <-in.Done():
			const unknown = "it was stopped, or its guest ran out of memory, or the Docker engine went away"
			in.closeErr = errors.New("the sandbox's container has ended: " + cmp.Or(in.streams.lastWords(), unknown))
		default:
		}
		in.closeErr = errors.Join(in.closeErr, in.end())
		in.backend.mu.Lock()
		defer in.backend.mu.Unlock()
		delete(in.backend.instances, in)
	})
	return in.closeErr
}

// end hangs up, which ends the container even if the engine cannot be asked to.
func (in *instance) end() error {
	if in.Guest != nil {
		_ = in.Guest.Close()
	}
	if in.kept {
		return in.backend.engine.stop(context.Background(), in.name)
	}
	return in.backend.engine.remove(context.Background(), in.name)
}
