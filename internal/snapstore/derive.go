package snapstore

import (
	"context"
	"fmt"
)

// Derive stores a snapshot with the trees of its parent, without reading them.
func (s *Store) Derive(ctx context.Context, label Label) (*Record, error) {
	return s.Graft(ctx, label, label.Parent)
}

// Graft is Derive with the system layer of another snapshot.
func (s *Store) Graft(ctx context.Context, label Label, system string) (r *Record, err error) {
	err = s.saving(ctx, label, func(v *save) error {
		r = v.record
		for i, id := range []string{label.Parent, system} {
			from, err := s.Get(ctx, id)
			if err != nil {
				return err
			} else if v.doomed.touches(from.uses) {
				return fmt.Errorf("snapshot %s is caught in a collection: try again when one has finished", id)
			}
			if r.System = from.System; i == 0 {
				r.Workspace = from.Workspace
			}
			r.uses.add(from.uses)
		}
		return v.commit(ctx)
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Withdraw takes a snapshot out of its name's history, even the latest, and returns a
// pinned one without a name that has taken its place.
func (s *Store) Withdraw(ctx context.Context, r *Record) (*Record, error) {
	kept, err := s.Derive(ctx, Label{Parent: r.ID, Pinned: true, Meta: r.Meta})
	if err != nil {
		return nil, err
	}
	steps, err := s.History(ctx, r.Name)
	for _, step := range steps {
		if step.ID == r.ID {
			err = s.blobs.Delete(ctx, step.key())
		}
	}
	if err != nil {
		return nil, err
	}
	return kept, s.blobs.Delete(ctx, recordPrefix+r.ID)
}

// Footprint estimates the disk space of a part, once it is unpacked.
func (s *Store) Footprint(ctx context.Context, part *Part) (size int64, err error) {
	t, err := s.Tree(ctx, part)
	if err != nil {
		return 0, err
	}
	for _, pg := range t.pages {
		size = addSize(addSize(size, pg.data), pg.entries*4096)
	}
	return size, nil
}
