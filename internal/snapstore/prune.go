package snapstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Retention says which steps of a history stay: those that either rule keeps, and
// always the last, the last origin, and those of pinned snapshots.
type Retention struct {
	Name     string // empty for every name
	KeepLast int
	KeepFor  time.Duration
	Spare    []string // ids that stay all the same
}

// Prune drops steps, and deletes their snapshots. For all names, it also forgets the
// expired ones, and deletes snapshots that a crash has left without their step. It
// returns the ids, and frees no space.
func (s *Store) Prune(ctx context.Context, keep Retention) ([]string, error) {
	if keep.KeepLast < 0 || keep.KeepFor < 0 {
		return nil, errors.New("a retention cannot be negative")
	}
	var steps, drop []Step
	var orphans []string
	var err error
	if keep.Name != "" {
		steps, err = s.History(ctx, keep.Name)
	} else if orphans, err = s.settledIDs(ctx); err == nil {
		steps, err = s.steps(ctx, headPrefix)
	}
	if err != nil {
		return nil, err
	}
	var newer int
	var hasOrigin bool
	inHistory := map[string]bool{}
	for i, step := range slices.Backward(steps) {
		if isLast(steps, i) {
			newer, hasOrigin = 0, false
		}
		if expired(step.Name) || newer >= max(keep.KeepLast, 1) && time.Since(step.Time) >= keep.KeepFor && (hasOrigin || !step.Origin) && !slices.Contains(keep.Spare, step.ID) {
			drop = append(drop, step)
		}
		newer, hasOrigin, inHistory[step.ID] = newer+1, hasOrigin || step.Origin, true
	}
	return s.drop(ctx, drop, slices.DeleteFunc(orphans, func(id string) bool { return inHistory[id] }), true)
}

// settledIDs lists snapshots whose saves have ended, and so have their steps if ever.
func (s *Store) settledIDs(ctx context.Context) ([]string, error) {
	lease, err := s.blobs.Lease(ctx, leaseDelete)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	ids, err := s.ids(ctx)
	if err != nil {
		return nil, err
	}
	return ids, s.awaitSaves(ctx)
}

// Forget removes a name with its history, and deletes the snapshots that are not pinned.
func (s *Store) Forget(ctx context.Context, name string) ([]string, error) {
	steps, err := s.History(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.drop(ctx, steps, nil, false)
}

// drop removes steps, in order. Then it deletes those of their snapshots, and of the
// others, that were saved under a name and are neither pinned nor damaged.
func (s *Store) drop(ctx context.Context, steps []Step, others []string, keepPinned bool) (deleted []string, err error) {
	for _, step := range steps {
		others = append(others, step.ID)
	}
	pinned := map[string]bool{}
	var unwanted []string
	err = s.eachRecord(ctx, others, func(r *Record) {
		if pinned[r.ID] = r.Pinned; r.Name != "" && !r.Pinned {
			unwanted = append(unwanted, r.ID)
		}
	})
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	for _, step := range steps {
		if keepPinned && pinned[step.ID] && !expired(step.Name) {
			continue
		}
		if err := s.blobs.Delete(ctx, step.key()); err != nil {
			return nil, err
		}
	}
	slices.Sort(unwanted)
	for i, id := range unwanted {
		if err := s.blobs.Delete(ctx, recordPrefix+id); err != nil {
			return unwanted[:i], err
		}
	}
	return unwanted, nil
}

// Delete removes a snapshot, even a pinned or damaged one, and its step. It refuses
// the latest of a name, unless that cannot be restored: the one before takes its place.
func (s *Store) Delete(ctx context.Context, id string) error {
	if !validID(id) {
		return fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	r, readErr := s.Get(ctx, id)
	var steps []Step
	var err error
	switch {
	case errors.Is(readErr, ErrDamaged), errors.Is(readErr, ErrNotFound):
		steps, err = s.steps(ctx, headPrefix)
	case readErr != nil:
		return readErr
	case r.Name != "":
		if steps, err = s.History(ctx, r.Name); err == nil && !slices.ContainsFunc(steps, func(step Step) bool { return step.ID == id }) {
			if _, err = s.settledIDs(ctx); err == nil { // its step may be on its way
				steps, err = s.History(ctx, r.Name)
			}
		}
	}
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(steps, func(step Step) bool { return step.ID == id }); i >= 0 {
		if readErr == nil && isLast(steps, i) && !errors.Is(s.Verify(ctx, r), ErrDamaged) {
			return fmt.Errorf("%w: %s is the latest of %q", ErrInUse, id, r.Name)
		}
		if err := s.blobs.Delete(ctx, steps[i].key()); err != nil {
			return err
		}
	}
	return s.blobs.Delete(ctx, recordPrefix+id)
}
