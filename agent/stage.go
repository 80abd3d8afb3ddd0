package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/internal/taskhost"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// keptSteps is how many snapshots of steps a task keeps at least, beside its first.
const keptSteps = 20

var (
	// errLost marks a step whose sandbox did not live to its end.
	errLost = errors.New("the sandbox was lost")
	// errUnsaved marks one whose files could not be taken from it.
	errUnsaved = errors.New("the sandbox's files cannot be saved")
)

// stage is the sandbox of a run, and its snapshots.
type stage struct {
	place  taskhost.Place
	config sandbox.Config
	store  *snapstore.Store
	opened func(*sandbox.Sandbox)

	sb       *sandbox.Sandbox
	restarts int // as they were when the files were last known
	saved    int // counts this run's snapshots
}

// machine changes whenever the sandbox's processes are lost.
func (s *stage) machine() string { return fmt.Sprintf("%s.%d", s.sb.ID(), s.restarts) }

// lost says why the sandbox can no longer be trusted to have the last step's files.
func (s *stage) lost() error {
	if err := s.sb.Err(); err != nil {
		return fmt.Errorf("%w: %w", errLost, err)
	} else if s.sb.Restarts() != s.restarts {
		return errLost
	}
	return nil
}

// acquire gets the sandbox, and makes it from a snapshot, if given, where it is gone.
func (s *stage) acquire(ctx context.Context, snapshot string) (err error) {
	if s.sb, err = s.place.Acquire(ctx, s.config, snapshot); err == nil {
		s.restarts = s.sb.Restarts()
		s.opened(s.sb)
	}
	return err
}

func (s *stage) release() error {
	sb := s.sb
	if s.sb = nil; sb == nil {
		return nil
	}
	return s.place.Release(sb)
}

// restore gives the sandbox the files of a snapshot, and reports whether it had others.
// Those stay among the sandbox's own snapshots, unless they cannot be saved.
func (s *stage) restore(ctx context.Context, snapshot string) (changed bool, err error) {
	want, err := s.store.Get(ctx, snapshot)
	if err != nil {
		return false, fmt.Errorf("the snapshot of the last step: %w", err)
	}
	if have, err := s.checkpoint(ctx); err == nil && sameFiles(have, want) {
		s.restarts = s.sb.Restarts()
		return false, nil
	}
	next, err := s.place.Restore(ctx, s.sb, snapshot)
	if err != nil {
		return false, fmt.Errorf("go back to the last step: %w", err)
	}
	s.sb, s.restarts = next, next.Restarts()
	s.opened(next)
	return true, nil
}

func (s *stage) checkpoint(ctx context.Context) (*snapstore.Record, error) {
	info, err := s.sb.Checkpoint(ctx)
	if _, ok := errors.AsType[*sandbox.LostError](err); ok { // which is told once
		info, err = s.sb.Checkpoint(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s.store.Get(ctx, info.ID)
}

func sameFiles(a, b *snapstore.Record) bool {
	if a.Workspace.Digest() != b.Workspace.Digest() || (a.System == nil) != (b.System == nil) {
		return false
	}
	return a.System == nil || a.System.Digest() == b.System.Digest()
}

// save returns a snapshot of the present files and policy, which outlives the sandbox.
// That is last, if it has them.
func (s *stage) save(ctx context.Context, last string, origin bool) (string, error) {
	now, err := s.checkpoint(ctx)
	if lost := s.lost(); lost != nil {
		return "", lost
	} else if errors.Is(err, sandbox.ErrConflict) {
		return "", fmt.Errorf("%w: %w", ErrConflict, err)
	} else if err != nil && ctx.Err() != nil {
		return "", err
	} else if err != nil {
		return "", fmt.Errorf("%w: %w", errUnsaved, err)
	}
	if !origin {
		if before, err := s.store.Get(ctx, last); err == nil && sameFiles(before, now) && bytes.Equal(before.Meta, now.Meta) {
			return last, nil
		}
	}
	name := history(s.config.Name)
	own, err := s.store.Derive(ctx, snapstore.Label{Name: name, Parent: now.ID, Meta: now.Meta, Origin: origin})
	if err != nil {
		return "", err
	}
	if s.saved++; s.saved%(keptSteps/2) == 2 { // early, so that short runs prune too
		_, _ = s.store.Prune(ctx, snapstore.Retention{Name: name, KeepLast: keptSteps, Spare: []string{last}}) // a later step tries again
	}
	return own.ID, nil
}

// ownPlace opens the sandbox for one run. Its name keeps other runs waiting.
type ownPlace struct{ backend sandbox.Backend }

func (p ownPlace) Acquire(ctx context.Context, c sandbox.Config, snapshot string) (*sandbox.Sandbox, error) {
	if snapshot == "" {
		return sandbox.Open(ctx, p.backend, c)
	}
	c.From, c.Existing = "", true
	sb, err := sandbox.Open(ctx, p.backend, c)
	if errors.Is(err, sandbox.ErrNotFound) {
		c.From, c.Existing = snapshot, false
		return sandbox.Open(ctx, p.backend, c)
	}
	return sb, err
}

func (ownPlace) Restore(ctx context.Context, sb *sandbox.Sandbox, snapshot string) (*sandbox.Sandbox, error) {
	return sb.Rollback(ctx, snapshot, sandbox.RollbackOptions{Discard: true})
}

func (ownPlace) Release(sb *sandbox.Sandbox) error { return sb.Close() }
