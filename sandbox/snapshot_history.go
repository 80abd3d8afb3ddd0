package sandbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Changes lists what was added, changed and deleted in the workspace since a snapshot,
// or since the sandbox was created if that is empty. It takes an automatic snapshot
// to compare with. [snapshot.WriteDiff] makes a patch of the result.
func (s *Sandbox) Changes(ctx context.Context, since string) ([]snapshot.Change, error) {
	store, err := s.store()
	if err != nil {
		return nil, err
	}
	if since == "" {
		since, err = s.createdWith(ctx, store)
	} else {
		since, err = store.Resolve(ctx, since) // first, in case it is the sandbox's own name
	}
	if err != nil {
		return nil, err
	}
	now, err := s.take(ctx, shot{spare: since})
	if err != nil {
		return nil, err
	}
	return (*snapshot.Store)(store).Changes(ctx, since, now)
}

// createdWith returns the snapshot that the sandbox began with, or "" if it began empty.
func (s *Sandbox) createdWith(ctx context.Context, store *snapstore.Store) (string, error) {
	id := s.snaps.origin
	if s.name != "" {
		steps, err := store.History(ctx, s.name)
		if err != nil {
			return "", err
		}
		for _, step := range slices.Backward(steps) {
			if step.Origin {
				return step.ID, nil
			}
		}
		r := s.currentRecord()
		if id = r.Fork; r.Furnished {
			id = noOrigin
		}
	}
	if id == noOrigin {
		return "", errors.New("there is no snapshot of what the sandbox was created with: name one to compare with")
	}
	return id, nil
}

// RollbackOptions adjusts a rollback.
type RollbackOptions struct {
	// Discard does not save the present files first. It is the way back for a sandbox
	// whose files are beyond the limits of a snapshot.
	Discard bool
}

// Rollback closes the sandbox, and returns one in its place that has the files of a
// snapshot, both workspace and installed packages, and the same name, configuration,
// manifest and policy. Processes end, /tmp is emptied, and ephemeral entries are
// fetched again. The files that it had become [Restored.Previous].
//
// If the snapshot is missing or damaged, s runs on. After any other error a named
// sandbox may be closed, and the next [Open] finds its old files.
func (s *Sandbox) Rollback(ctx context.Context, to string, opts RollbackOptions) (*Sandbox, error) {
	store, err := s.store()
	if err = errors.Join(err, s.Err()); err != nil {
		return nil, err
	}
	snap, err := store.Find(ctx, to)
	if err != nil {
		return nil, err
	}
	c := s.snaps.config
	c.From, c.Progress, c.Egress.Policy = snap.ID, nil, egress.Policy{} // the record has the policy of the moment
	c.Egress.Secrets = s.wall.state.Load().Secrets
	if s.name != "" {
		if err := store.Verify(ctx, snap); err != nil {
			return nil, err
		}
		if s.onlySnapshots() && !opts.Discard {
			if _, err := s.take(ctx, shot{keepAll: true}); err != nil {
				return nil, err
			}
		}
		// Open saves the files that it finds, and does so without pruning the snapshot that it wants.
		s.snaps.handedOver.Store(true)
		if err := s.Close(); err != nil {
			return nil, err
		}
		c.Rollback = &opts
		return Open(ctx, s.snaps.backend, c)
	}
	var previous string
	if !opts.Discard {
		if previous, err = s.take(ctx, shot{keepAll: true}); err != nil {
			return nil, err
		}
	}
	c.succeeds = s
	next, err := Open(ctx, s.snaps.backend, c)
	if err != nil {
		return nil, err
	}
	next.snaps.restored.Previous = previous
	_ = s.Close() // its files are saved, and it is not wanted
	return next, nil
}

// inherit takes over the automatic snapshots of a sandbox without a name.
func (s *Sandbox) inherit(old *Sandbox) {
	old.snaps.mu.Lock()
	defer old.snaps.mu.Unlock()
	s.snaps.origin, s.snaps.config.succeeds = old.snaps.origin, nil
	s.snaps.temp, old.snaps.temp = old.snaps.temp, s.snaps.temp
}

// tidyTime bounds work that can as well be left to a later day.
const tidyTime = 10 * time.Second

// tidySnapshots forgets the snapshots that end with the sandbox. If some
// have gone, it collects the back end's own store, at most once an hour.
func (s *Sandbox) tidySnapshots() error {
	s.snaps.mu.Lock()
	defer s.snaps.mu.Unlock()
	if s.snaps.temp == "" && !s.snaps.pruned {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), tidyTime)
	defer cancel()
	store, err := s.store()
	if err == nil && s.snaps.temp != "" {
		_, err = store.Forget(ctx, s.snaps.temp)
	}
	if err == nil && s.snaps.config.Snapshots.Store == nil {
		_ = store.CollectEvery(ctx, time.Hour)
	}
	return err
}

// forget removes a name from a store, if any, and from the back end's, which it collects.
func forget(ctx context.Context, backend Backend, name string, given *snapshot.Store) (known bool, err error) {
	own, err := Config{}.store(backend)
	if err != nil {
		return false, err
	}
	for _, store := range []*snapshot.Store{given, own} {
		if store == nil {
			continue
		}
		if head, err := (*snapstore.Store)(store).Latest(ctx, name); err != nil {
			return known, err
		} else if head == "" {
			continue
		}
		if _, err := store.Forget(ctx, name); err != nil {
			return known, err
		}
		if known = true; store == own {
			brief, cancel := context.WithTimeout(ctx, tidyTime)
			_, _ = store.Collect(brief)
			cancel()
		}
	}
	return known, nil
}
