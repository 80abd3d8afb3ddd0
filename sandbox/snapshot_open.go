package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// Restored says what [Open] has taken from a snapshot. It is zero if nothing.
type Restored struct {
	// Snapshot is what the sandbox was forked from, rebuilt from or rolled back to.
	Snapshot string
	// Rebuilt means that Snapshot is the latest of the sandbox's name, whose files
	// were not on this machine, or were older.
	Rebuilt bool
	// Previous is a snapshot of the files that were replaced, if any were.
	Previous string
	// OtherBase means that the snapshot was taken on another image or host system, so
	// what was installed is missing, and the manifest's setup has run again.
	OtherBase bool
	// Withheld lists the manifest's ephemeral entries, by path, and its variables, as
	// $NAME, that are missing because their content, value or credential was written
	// out, and so was not stored. Giving the manifest again brings them back.
	Withheld []string
}

// Restored says where the sandbox's files came from when it was opened.
func (s *Sandbox) Restored() Restored { return s.snaps.restored }

// source is an origin, with what it takes to get there.
type source struct {
	origin
	// existed is false for a sandbox that this Open creates.
	existed bool
	// replaced is the record of the files on this machine, if they must give way.
	replaced *record
	// behind says that those files have not made the name's latest snapshot.
	behind bool
}

// asSeenBy hides From in a rollback, where the manifest must stay as in a rebuild.
func (from source) asSeenBy(c Config) Config {
	if from.existed {
		c.From = ""
	}
	return c
}

// made reports whether this copy took a snapshot, or was built from it. One that is
// damaged has nothing better to offer.
func (c localCopy) made(ctx context.Context, store *snapstore.Store, id string) (bool, error) {
	if id == c.Head {
		return true, nil
	}
	snap, err := store.Get(ctx, id)
	if errors.Is(err, snapstore.ErrDamaged) || errors.Is(err, snapstore.ErrNotFound) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	r, _ := parseRecord(snap.Meta)
	return r.Copy.ID == c.ID && c.ID != "", nil
}

// recordOf returns the record in a snapshot. One that was imported has none.
func recordOf(snap *snapstore.Record, otherwise record) (r record, err error) {
	if len(snap.Meta) == 0 {
		return otherwise, nil
	} else if r, err = parseRecord(snap.Meta); err != nil {
		return r, fmt.Errorf("snapshot %s: %w", snap.ID, err)
	}
	return r, nil
}

// chooseOrigin decides where the files come from, and sets the record and c.Image to suit.
func (s *Sandbox) chooseOrigin(ctx context.Context, c *Config) (from source, err error) {
	from.kept = s.claim != nil && s.claim.Record() != nil
	from.existed = from.kept
	var store *snapstore.Store
	if _, stores := s.snaps.backend.(Storer); c.From != "" || s.name != "" && (stores || c.Snapshots.Store != nil) {
		if store, err = s.store(); err != nil {
			return from, err
		}
	}
	var snap *snapstore.Record
	if s.name != "" && store != nil {
		if snap, err = s.followHead(ctx, store, c, &from); err != nil {
			return from, fmt.Errorf("sandbox %s: %w", s.name, err)
		}
	}
	switch {
	case !from.existed && (c.Existing || c.RollBack):
		return from, fmt.Errorf("sandbox %s: %w", s.name, ErrNotFound)
	case c.RollBack, c.From != "" && !from.existed:
		snap, err = s.fork(ctx, store, c, &from)
	case c.From != "" && c.From != s.record.ForkRef:
		if id, _ := store.Resolve(ctx, c.From); id == "" || id != s.record.Fork {
			err = fmt.Errorf("sandbox %s exists, and is no fork of %s: roll it back, remove it, or use another name", s.name, c.From)
		}
	}
	if err != nil {
		return from, err
	}
	s.record.Copy.OtherStore = s.record.Copy.OtherStore || c.Snapshots.Store != nil
	if from.kept && snap == nil {
		return from, nil
	}
	if from.kept {
		kept, _ := parseRecord(s.claim.Record()) // claimName has checked it
		from.kept, from.replaced = false, &kept
	}
	s.record.Copy = localCopy{ID: rand.Text(), Head: s.snaps.head, OtherStore: s.record.Copy.OtherStore}
	c.Image, s.record.Disk = cmp.Or(c.Image, s.record.Image), cmp.Or(c.Limits.Disk, s.record.Disk)
	s.record.Image, s.limits.Disk = c.Image, cmp.Or(s.record.Disk, s.limits.Disk)
	if snap == nil {
		return from, nil
	}
	if from.snapshot = snap.ID; snap.System != nil {
		base, err := systemBase(ctx, s.snaps.backend, *c)
		if err != nil {
			return from, err
		}
		from.otherBase = base != snap.System.Base
	}
	s.snaps.restored = Restored{Snapshot: snap.ID, Rebuilt: snap.ID == s.snaps.head && !c.RollBack, OtherBase: from.otherBase}
	return from, nil
}

// followHead returns the name's latest snapshot, unless the files here are as new.
func (s *Sandbox) followHead(ctx context.Context, store *snapstore.Store, c *Config, from *source) (*snapstore.Record, error) {
	head, err := store.Latest(ctx, s.name)
	if s.snaps.head = head; err != nil || head == "" {
		return nil, err
	}
	if from.existed = true; from.kept {
		if own, err := s.record.Copy.made(ctx, store, head); err != nil || own {
			s.snaps.last.Store(head)
			return nil, err
		}
	}
	snap, err := store.Find(ctx, s.name)
	if c.RollBack && errors.Is(err, snapstore.ErrDamaged) {
		return nil, nil // its policy is lost, so it has none
	} else if err != nil {
		return nil, err
	}
	from.behind, s.snaps.head = from.kept, snap.ID
	other := s.record.Copy.OtherStore
	s.record, err = recordOf(snap, s.record)
	s.record.Copy.OtherStore = other
	return snap, err
}

// fork finds c.From, and gives a new sandbox what it inherits from it.
func (s *Sandbox) fork(ctx context.Context, store *snapstore.Store, c *Config, from *source) (*snapstore.Record, error) {
	snap, err := store.Find(ctx, c.From)
	switch old := c.succeeds; {
	case err != nil, c.RollBack, c.forSetup:
	case old != nil:
		s.record, from.existed = old.currentRecord(), true
	default:
		var r record
		r, err = recordOf(snap, s.record)
		s.record.Policy, s.record.Manifest, s.record.Image = r.Policy, r.Manifest, r.Image
		s.record.Fork, s.record.ForkRef = snap.ID, c.From
	}
	return snap, err
}

// systemBase identifies what a new sandbox would lie on. It is empty where the back
// end has no system layer.
func systemBase(ctx context.Context, backend Backend, c Config) (string, error) {
	layerer, ok := backend.(Layerer)
	if !ok {
		return "", nil
	}
	return layerer.Base(ctx, Spec{Image: c.Image, Progress: c.Progress})
}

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
			return fmt.Errorf("the files of %s that would be replaced: %w", s.name, err)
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
