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
	if layered, ok := s.machine().Instance.(based); local.System != "" && (!ok || layered.Base() != snap.System.Base) {
		return errors.New("the sandbox's image or host system changed while it was starting: try again")
	}
	s.snaps.last.Store(id)
	if local.Workspace != "" {
		return nil
	}
	stamps, err := s.copyIn(ctx, s.machine(), store, snap.Workspace, c.Progress)
	if err != nil {
		return fmt.Errorf("restore snapshot %s: %w", id, err)
	}
	s.keepStamps(stamps, nil)
	return nil
}

// startAndFill is startFrom, and what the manifest adds, on a back end without layers.
func (s *Sandbox) startAndFill(ctx context.Context, c Config, from source, f *furnishing) error {
	if from.replaced != nil {
		store, err := s.store()
		if err != nil {
			return err
		}
		snap, err := store.Get(ctx, f.snapshot)
		if err == nil {
			err = s.makeWay(ctx, store, c, from, snap)
		}
		if err != nil {
			return err
		}
	}
	if err := s.start(ctx, c); err != nil || from.kept {
		return err
	}
	stamps, err := f.fill(ctx, s.machine(), c.Progress)
	if err != nil {
		return err
	}
	s.snaps.last.Store(f.snapshot)
	s.keepStamps(stamps, nil)
	return s.install(ctx, s.machine())
}

// shares decides whether a workspace is a layer: for a fork, and where a copy would
// about fill the sandbox's disk, as after a fork with a small one.
func (s *Sandbox) shares(ctx context.Context, store *snapstore.Store, c Config, from source, part *snapstore.Part) (bool, error) {
	switch {
	case part.Entries <= copiedEntries && part.Bytes <= copiedBytes, c.Snapshots.Copy && !from.existed:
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

// copyIn fills the workspace, and returns its stamps from before anything else touches it.
func (s *Sandbox) copyIn(ctx context.Context, m *machine, store *snapstore.Store, part *snapstore.Part, progress func(Progress)) (*snapstore.Stamps, error) {
	err := m.parts.RestoreWorkspace(ctx, func(w io.Writer) error {
		var done int64
		return store.Stream(ctx, writerFunc(func(b []byte) (int, error) {
			done += int64(len(b))
			progress(Progress{Step: "restoring the workspace", Done: min(done, part.Bytes), Total: part.Bytes})
			return w.Write(b)
		}), part)
	})
	if err != nil || part.Entries <= copiedEntries && part.Bytes <= copiedBytes {
		return nil, err
	}
	listing, err := s.partOf(m.parts, false).List(ctx)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	return store.Adopt(ctx, part, listing)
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
	old.traits = s.traits
	old.wall.state.Store(s.wall.state.Load())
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
	id, err = old.save(ctx, old.machine(), shot{aside: from.behind, keepAll: true}, nil)
	return id, errors.Join(err, old.machine().close())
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
	if err := s.updateRecord(func(r *record) { r.Furnished = r.Furnished || furnished && !from.existed }); err != nil {
		return err
	}
	if from.existed {
		if err := s.publishRecord(ctx); err != nil || from.kept {
			return err
		}
	}
	s.snaps.changed.Store(false)
	s.snaps.stale = true
	if old := c.succeeds; old != nil {
		s.inherit(old)
	}
	if from.existed {
		return nil
	}
	m := s.machine()
	saves := s.automatic() || s.inStore() || m.pauser == nil && !c.forSetup
	switch s.snaps.origin = s.LastSnapshot(); {
	case !saves && unpacked:
		s.snaps.origin = noOrigin
	case !saves:
	case unpacked, from.otherBase && s.name != "" && !s.inStore(), s.inStore() && s.snaps.origin == "":
		s.snaps.origin, err = s.save(ctx, m, shot{origin: true}, nil)
	case s.name != "" && s.snaps.origin != "":
		err = s.derive(ctx, true)
	case m.pauser == nil && s.snaps.origin != "":
		err = s.ownOrigin(ctx)
	}
	if err != nil && s.claim != nil {
		err = errors.Join(err, m.close(), s.claim.Discard())
		s.current.Store(nil)
	}
	return err
}

// ownOrigin gives a fork that may have to be rebuilt a snapshot which no one else deletes.
func (s *Sandbox) ownOrigin(ctx context.Context) error {
	store, err := s.store()
	if err != nil {
		return err
	}
	label := snapstore.Label{Name: s.tempName(), Parent: s.snaps.origin, Origin: true}
	if label.Meta, err = s.currentRecord().meta(); err != nil {
		return err
	}
	snap, err := store.Derive(ctx, label)
	if err == nil {
		s.snaps.origin = snap.ID
		s.snaps.last.Store(snap.ID)
	}
	return err
}

// derive adds the last snapshot of a named sandbox to its history, with the sandbox's
// present record, and saves that record.
func (s *Sandbox) derive(ctx context.Context, origin bool) error {
	store, err := s.store()
	if err != nil {
		return err
	}
	label := snapstore.Label{Name: s.name, Parent: s.LastSnapshot(), Origin: origin}
	if label.Meta, err = s.currentRecord().meta(); err != nil {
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
