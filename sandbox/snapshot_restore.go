package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/native"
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
	if from.replaced != nil {
		if err := s.makeWay(ctx, store, c, from, snap); err != nil {
			return err
		}
	}
	local := &s.record.Copy
	if shared, err := s.shares(ctx, store, c, from, snap.Workspace); err != nil {
		return err
	} else if shared {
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
	s.snaps.last.Store(id)
	if local.Workspace != "" {
		return nil
	}
	if err := s.copyIn(ctx, store, snap.Workspace, c.Progress); err != nil {
		return fmt.Errorf("restore snapshot %s: %w", id, err)
	}
	return nil
}

// shares decides whether a workspace is a layer: for a fork, and where a copy would
// about fill the sandbox's disk, as after a fork with a small one.
func (s *Sandbox) shares(ctx context.Context, store *snapstore.Store, c Config, from source, part *snapstore.Part) (bool, error) {
	switch {
	case traitsOf(s.snaps.backend).Base == nil, part.Entries <= copiedEntries && part.Bytes <= copiedBytes, c.Snapshots.Copy && !from.existed:
		return false, nil
	case s.record.Fork != "" && !from.existed:
		return true, nil
	}
	room := s.limits.Disk
	if s.name == "" {
		room = min(room, s.limits.Memory/2) // its files may be kept in memory
	}
	size, err := store.Footprint(ctx, part)
	return size > room/4*3, err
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
func (s *Sandbox) layers() (workspace, system *native.Layer) {
	local := s.record.Copy
	layer := func(key string, system bool) *native.Layer {
		if key == "" {
			return nil
		}
		return &native.Layer{Key: key, Write: func(ctx context.Context, w io.Writer) error {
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

// makeWay puts the files on this machine aside, once both they and those that take their
// place are known to be whole in the store. They come back if this Open fails.
func (s *Sandbox) makeWay(ctx context.Context, store *snapstore.Store, c Config, from source, snap *snapstore.Record) (err error) {
	c.Progress(Progress{Step: "checking the snapshot"})
	if err := store.Verify(ctx, snap); err != nil {
		return err
	}
	if c.Rollback == nil || !c.Rollback.Discard {
		c.Progress(Progress{Step: "saving the files that are replaced"})
		if s.snaps.restored.Previous, err = s.saveReplaced(ctx, c, from); err != nil {
			return fmt.Errorf("the files of %s cannot be saved before they are replaced, unless a rollback is told to discard them: %w", s.name, err)
		}
	}
	return s.claim.Shelve()
}

// saveReplaced starts the old copy, only to take a snapshot of it.
func (s *Sandbox) saveReplaced(ctx context.Context, c Config, from source) (id string, err error) {
	old := newSandbox(s.id+"old", s.name)
	old.record, old.claim, old.gateway = *from.replaced, s.claim, s.gateway
	old.limits, old.snaps.backend, old.snaps.config = s.limits, s.snaps.backend, s.snaps.config
	if old.record.Manifest != nil {
		m, err := manifest.Parse(old.record.Manifest, "")
		if err != nil {
			return "", fmt.Errorf("the stored manifest: %w", err)
		}
		old.manifest.ephemeral = m.Ephemeral()
	}
	if old.snaps.last.Store(old.record.Copy.Head); !from.behind {
		old.snaps.last.Store(from.head)
	}
	old.snaps.midPatch.Store(true)
	if err := old.start(ctx, Config{Progress: c.Progress}); err != nil {
		return "", err
	}
	id, err = old.save(ctx, shot{aside: from.behind, keepAll: true}, nil)
	return id, errors.Join(err, old.instance.Close())
}

// settle makes a named sandbox last, and saves what a new sandbox begins with.
func (s *Sandbox) settle(ctx context.Context, c Config, from source, unpacked bool) (err error) {
	if c.Rollback != nil { // only now that the files are in place does the history move
		if from.replaced == nil {
			s.snaps.restored.Previous = from.head
		}
		if err := s.derive(ctx, false); err != nil {
			return err
		}
	}
	furnished := unpacked || s.LastSnapshot() != s.record.Fork
	if err := s.updateRecord(func(r *record) { r.Furnished = r.Furnished || furnished && !from.existed }); err != nil || from.kept {
		return err
	}
	s.snaps.changed.Store(false)
	s.snaps.stale = true
	if old := c.succeeds; old != nil {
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
		err = s.derive(ctx, true)
	}
	if err != nil && s.claim != nil {
		err = errors.Join(err, s.instance.Close(), s.claim.Discard())
		s.instance = nil
	}
	return err
}

// derive adds the snapshot that a named sandbox has just been made from to its history,
// with the sandbox's own record, and saves that record.
func (s *Sandbox) derive(ctx context.Context, origin bool) error {
	store, err := s.store()
	if err != nil {
		return err
	}
	label := snapstore.Label{Name: s.name, Parent: s.LastSnapshot(), Origin: origin}
	if label.Meta, err = s.record.meta(); err != nil {
		return err
	}
	before, err := store.History(ctx, s.name)
	if err != nil {
		return err
	}
	snap, err := store.Derive(ctx, label)
	if err != nil {
		return err
	}
	if _, rival, err := s.follow(context.WithoutCancel(ctx), store, snap, before); err != nil {
		return err
	} else if rival != "" {
		return fmt.Errorf("%w: %s has snapshot %s", ErrConflict, s.name, rival)
	}
	s.snaps.last.Store(snap.ID)
	s.snaps.stale = false
	return nil
}
