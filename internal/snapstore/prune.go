package snapstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Retention says which steps of a history stay: those that either rule keeps, and
// always the last, the last origin, and those of pinned snapshots.
type Retention struct {
	Name     string // empty for every name
	KeepLast int
	KeepFor  time.Duration
}

// Prune drops steps, and deletes the snapshots that were saved under a name, are not
// pinned, and are now in no history. It returns their ids, and frees no space.
func (s *Store) Prune(ctx context.Context, keep Retention) ([]string, error) {
	if keep.KeepLast < 0 || keep.KeepFor < 0 {
		return nil, errors.New("a retention cannot be negative")
	}
	var steps []Step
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
	var drop []Step
	var newer int
	var hasOrigin bool
	for i, step := range slices.Backward(steps) {
		if isLast(steps, i) {
			newer, hasOrigin = 0, false
		} else if newer >= keep.KeepLast && time.Since(step.Time) >= keep.KeepFor && (hasOrigin || !step.Origin) {
			drop = append(drop, step)
		}
		newer, hasOrigin = newer+1, hasOrigin || step.Origin
	}
	return s.dropSteps(ctx, drop, orphans, true)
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
	return ids, s.await(ctx, leaseSave)
}

// Forget removes a name with its whole history, and deletes snapshots as Prune does.
func (s *Store) Forget(ctx context.Context, name string) ([]string, error) {
	steps, err := s.History(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.dropSteps(ctx, steps, nil, false)
}

// dropSteps removes steps, in order. Then it deletes those of their snapshots, and of
// the candidates, that nothing keeps. A crash in between leaves them to a later Prune.
func (s *Store) dropSteps(ctx context.Context, steps []Step, candidates []string, keepPinned bool) ([]string, error) {
	for _, step := range steps {
		candidates = append(candidates, step.ID)
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	slices.Sort(candidates)
	pinned, unwanted := map[string]bool{}, map[string]bool{}
	err := s.eachRecord(ctx, slices.Compact(candidates), func(r *Record) {
		if pinned[r.ID] = r.Pinned; r.Name != "" && !r.Pinned {
			unwanted[r.ID] = true
		}
	})
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	for _, step := range steps {
		if keepPinned && pinned[step.ID] {
			continue
		}
		if err := s.blobs.Delete(ctx, step.key()); err != nil {
			return nil, err
		}
	}
	return s.deleteRecords(ctx, unwanted, func(steps []Step) {
		for _, step := range steps {
			delete(unwanted, step.ID)
		}
	})
}

// Delete removes a snapshot, even a pinned or damaged one, and its steps. It refuses
// the latest of a name, unless that cannot be restored: the one before takes its place.
func (s *Store) Delete(ctx context.Context, id string) error {
	if !validID(id) {
		return fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	var own []Step
	var refusal error
	broken := sync.OnceValue(func() bool {
		r, err := s.Get(ctx, id)
		if err == nil {
			err = s.Verify(ctx, r)
		}
		return errors.Is(err, ErrDamaged) || errors.Is(err, ErrNotFound)
	})
	unwanted := map[string]bool{id: true}
	_, err := s.deleteRecords(ctx, unwanted, func(steps []Step) {
		own = nil
		for i, step := range steps {
			if step.ID != id {
				continue
			}
			if own = append(own, step); isLast(steps, i) && !broken() {
				refusal = fmt.Errorf("%w: %s is the latest of %q", ErrInUse, id, step.Name)
				clear(unwanted)
			}
		}
	})
	if err = errors.Join(err, refusal); err != nil {
		return err
	}
	for _, step := range own {
		if err := s.blobs.Delete(ctx, step.key()); err != nil {
			return err
		}
	}
	return nil
}

// deleteRecords deletes what is left of unwanted once spare has seen all steps, before
// the notice and after it.
func (s *Store) deleteRecords(ctx context.Context, unwanted map[string]bool, spare func([]Step)) (deleted []string, err error) {
	look := func() error {
		steps, err := s.steps(ctx, headPrefix)
		spare(steps)
		return err
	}
	if len(unwanted) == 0 {
		return nil, nil
	}
	if err := look(); err != nil || len(unwanted) == 0 {
		return nil, err
	}
	lease, err := s.blobs.Lease(ctx, leaseDelete)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	err = s.announce(ctx, lease, &notice{snapshots: unwanted}, leaseHead, func() error {
		if err := look(); err != nil {
			return err
		}
		for _, id := range slices.Sorted(maps.Keys(unwanted)) {
			if err := lease.Check(); err != nil {
				return err
			}
			if err := s.blobs.Delete(ctx, recordPrefix+id); err != nil {
				return err
			}
			deleted = append(deleted, id)
		}
		return nil
	})
	return deleted, err
}
