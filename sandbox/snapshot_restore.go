package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// A fork gets its own copy of a workspace up to this size, which costs no more than a layer.
const copiedEntries, copiedBytes = 32, 256 << 10

// startFrom starts the sandbox with the files of a snapshot, if there is one.
func (s *Sandbox) startFrom(ctx context.Context, c Config, from source, id string) error {
	if id == "" {
		return s.start(ctx, c)
	}
	store, err := s.store()
	if err != nil {
		return err
	}
	snap, err := store.Get(ctx, id)
	if err != nil {
		return err
	}
	if from.replaced != nil || c.RollBack {
		if err := s.makeWay(ctx, store, c, from, snap); err != nil {
			return err
		}
	}
	local := &s.record.Copy
	_, layers := s.snaps.backend.(Layerer)
	if layers && s.record.Fork != "" && !from.existed && !c.Snapshots.Copy && (snap.Workspace.Entries > copiedEntries || snap.Workspace.Bytes > copiedBytes) {
		local.Below, local.Workspace = id, snap.Workspace.Digest()
	}
	if snap.System != nil && snap.System.Entries > 1 && (!from.otherBase || id != from.snapshot) { // a setup's result fits
		local.Below, local.System = id, snap.System.Digest()
	}
	if err := s.start(ctx, c); err != nil {
		return err
	}
	if layered, ok := s.instance.(based); local.System != "" && (!ok || layered.Base() != snap.System.Base) {
		return errors.New("the sandbox's image or host system changed while it was starting: try again")
	}
	if s.snaps.last.Store(id); c.RollBack {
		s.snaps.last.Store(s.snaps.head) // it has the same files
	}
	if local.Workspace != "" {
		return nil
	}
	if err := s.copyIn(ctx, store, snap.Workspace, c.Progress); err != nil {
		return fmt.Errorf("restore snapshot %s: %w", id, err)
	}
	return nil
}

// copyIn fills the workspace, and notes its stamps before anything else touches it.
func (s *Sandbox) copyIn(ctx context.Context, store *snapstore.Store, part *snapstore.Part, progress func(Progress)) error {
	guest, ok := s.instance.(snapshotter)
	if !ok {
		return unsupported("restore snapshots")
	}
	err := guest.RestoreWorkspace(ctx, func(w io.Writer) error {
		var done int64
		return store.Stream(ctx, writerFunc(func(b []byte) (int, error) {
			done += int64(len(b))
			progress(Progress{Step: "restoring the workspace", Done: min(done, part.Bytes), Total: part.Bytes})
			return w.Write(b)
		}), part)
	})
	if err != nil || part.Entries <= copiedEntries && part.Bytes <= copiedBytes {
		return err
	}
	listing, err := s.input(guest, false).Source.List(ctx)
	if err != nil {
		return err
	}
	defer listing.Close()
	stamps, err := store.Adopt(ctx, part, listing)
	s.keepStamps(stamps, nil)
	return err
}

// layers describes the layers in the record. Their snapshot is read only if the back
// end does not have them yet.
func (s *Sandbox) layers() (workspace, system *Layer) {
	local := s.record.Copy
	layer := func(key string, system bool) *Layer {
		if key == "" {
			return nil
		}
		return &Layer{Key: key, Write: func(ctx context.Context, w io.Writer) error {
			store, err := s.store()
			if err != nil {
				return err
			}
			snap, err := store.Get(ctx, local.Below)
			if err == nil && system {
				err = store.Stream(ctx, w, snap.System)
			} else if err == nil {
				err = store.Stream(ctx, w, snap.Workspace)
			}
			if err != nil {
				return fmt.Errorf("restore snapshot %s: %w", local.Below, err)
			}
			return nil
		}}
	}
	return layer(local.Workspace, false), layer(local.System, true)
}

// makeWay discards the files on this machine, once both they and those that take their
// place are known to be whole in the store. From then on a crash means a rebuild.
func (s *Sandbox) makeWay(ctx context.Context, store *snapstore.Store, c Config, from source, snap *snapstore.Record) (err error) {
	c.Progress(Progress{Step: "checking the snapshot"})
	if err := store.Verify(ctx, snap); err != nil {
		return err
	}
	s.snaps.restored.Previous = s.snaps.head
	if from.replaced != nil {
		c.Progress(Progress{Step: "saving the files that are replaced"})
		if s.snaps.restored.Previous, err = s.saveReplaced(ctx, store, c, from); err != nil {
			return fmt.Errorf("the files of %s must be saved before they are replaced (to mend them, open it with an empty store): %w", s.name, err)
		}
	}
	if c.RollBack {
		label := snapstore.Label{Name: s.name, Parent: snap.ID}
		if label.Meta, err = s.record.meta(""); err != nil {
			return err
		}
		head, err := store.Derive(ctx, label)
		if err != nil {
			return err
		}
		s.snaps.head, s.record.Copy.Head = head.ID, head.ID
	}
	return s.claim.Discard()
}

// saveReplaced starts the old copy, only to take a snapshot of it.
func (s *Sandbox) saveReplaced(ctx context.Context, store *snapstore.Store, c Config, from source) (id string, err error) {
	old := newSandbox(s.id+"old", s.name)
	old.record, old.claim, old.gateway, old.manifest = *from.replaced, s.claim, s.gateway, s.manifest
	old.limits, old.snaps.backend, old.snaps.config = s.limits, s.snaps.backend, s.snaps.config
	steps, err := store.History(ctx, s.name)
	for _, step := range slices.Backward(steps) {
		var own bool
		if own, err = old.record.Copy.made(ctx, store, step.ID); err != nil || own {
			old.snaps.last.Store(step.ID)
			break
		}
	}
	if err == nil {
		err = old.start(ctx, Config{Progress: c.Progress})
	}
	if err != nil {
		return "", err
	}
	id, err = old.save(ctx, shot{aside: from.behind, keepAll: true}, nil)
	return id, errors.Join(err, old.instance.Close())
}

// settle makes a named sandbox last, and saves what a new sandbox begins with.
func (s *Sandbox) settle(ctx context.Context, from source, unpacked bool) (err error) {
	furnished := unpacked || s.LastSnapshot() != s.record.Fork
	if err := s.updateRecord(func(r *record) { r.Furnished = r.Furnished || furnished && !from.existed }); err != nil || from.kept {
		return err
	}
	s.snaps.changed.Store(from.otherBase)
	if old := s.snaps.config.succeeds; old != nil {
		s.inherit(old)
	}
	if from.existed {
		return nil
	}
	switch s.snaps.origin = s.LastSnapshot(); {
	case !s.automatic() && unpacked:
		s.snaps.origin = noOrigin
	case !s.automatic():
	case unpacked || from.otherBase && s.name != "":
		s.snaps.origin, err = s.save(ctx, shot{origin: true}, nil)
	case s.name != "" && s.snaps.origin != "":
		err = s.deriveOrigin(ctx)
	}
	if err != nil && s.claim != nil {
		err = errors.Join(err, s.instance.Close(), s.claim.Discard())
		s.instance = nil
	}
	return err
}

// deriveOrigin starts a name's history with the snapshot that it was made from.
func (s *Sandbox) deriveOrigin(ctx context.Context) error {
	store, err := s.store()
	if err != nil {
		return err
	}
	label := snapstore.Label{Name: s.name, Parent: s.snaps.origin, Origin: true}
	if label.Meta, err = s.record.meta(s.record.Copy.ID); err != nil {
		return err
	}
	origin, err := store.Derive(ctx, label)
	if err == nil {
		s.snaps.head = origin.ID
		s.snaps.last.Store(origin.ID)
	}
	return err
}
