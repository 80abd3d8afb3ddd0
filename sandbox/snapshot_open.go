package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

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
