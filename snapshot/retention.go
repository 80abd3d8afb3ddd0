package snapshot

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// Retention says which snapshots stay in a history: those that either rule keeps.
// The latest one, pinned ones and the one that a sandbox was created with always stay.
type Retention struct {
	// Name limits the pruning to one history. Empty means all.
	Name string
	// KeepLast keeps this many of the newest.
	KeepLast int
	// KeepFor keeps those that entered the history less than this long ago.
	KeepFor time.Duration
}

// Prune shortens histories, deletes the snapshots that leave them, and returns
// their ids. At least one rule must be set. [Store.Collect] frees their space.
func (s *Store) Prune(ctx context.Context, keep Retention) ([]string, error) {
	if keep.KeepLast == 0 && keep.KeepFor == 0 {
		return nil, errors.New("a retention needs a number or an age of snapshots to keep")
	}
	return s.core().Prune(ctx, snapstore.Retention{Name: keep.Name, KeepLast: keep.KeepLast, KeepFor: keep.KeepFor})
}

// Forget removes a name and its history, deletes those of its snapshots that are not
// pinned, and returns their ids.
func (s *Store) Forget(ctx context.Context, name string) ([]string, error) {
	return s.core().Forget(ctx, name)
}

// Delete removes one snapshot, even a pinned one. Others do not depend on it. The
// latest of a name gives [ErrInUse], unless it is damaged: then the one before it
// becomes the latest.
func (s *Store) Delete(ctx context.Context, ref string) error {
	id, err := s.core().Resolve(ctx, ref)
	if err != nil {
		return err
	}
	return s.core().Delete(ctx, id)
}

// Collect deletes the data that no snapshot uses, and what killed processes have left,
// and returns how many bytes of data that freed. It waits for the saves that are
// running, and holds none up.
func (s *Store) Collect(ctx context.Context) (int64, error) { return s.core().Collect(ctx) }
