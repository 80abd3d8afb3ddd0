package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// OtherBase means that the snapshot was taken on another image or host system, or that
	// its back end or this one keeps only the workspace. So what was installed is missing,
	// but for what the manifest's setup installs.
	OtherBase bool
	// OtherImage is the snapshot's image, if that was named for another back end and could
	// mean something else to this one. The sandbox then has this one's default.
	OtherImage string
	// Withheld lists the manifest's ephemeral entries, by path, and its variables, as
	// $NAME, that are missing because their content, value or credential was written
	// out, and so was not stored. They come back only if the Open that forks, rebuilds or
	// rolls back has the manifest. It also lists entries whose folder is no longer a folder.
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
	// head is the name's latest snapshot, if it has one.
	head string
}

// asSeenBy hides From in a rollback, where the manifest must stay as in a rebuild.
func (from source) asSeenBy(c Config) Config {
	if from.existed {
		c.From = ""
	}
	return c
}

// leads reports whether the copy is as new as the last step of its name: that is its
// own, or comes before its own, which has been deleted.
func (c localCopy) leads(last snapstore.Step) bool {
	return last.ID == c.Head || slices.Contains(c.Left, last.ID) || last.Number < c.Step && last.Time.Before(c.Saved)
}

// moveTo makes a step the copy's own, in the store with these identities.
func (c *localCopy) moveTo(step snapstore.Step, store []string) {
	if !slices.Contains(store, c.Store) {
		if c.Store = store[0]; c.Head != "" {
			c.Left = append(slices.Clone(c.Left[max(0, len(c.Left)-7):]), c.Head)
		}
	}
	c.Head, c.Step, c.Saved = step.ID, step.Number, step.Time.UTC()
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
	if c.From != "" || s.name != "" {
		if store, err = s.store(); err != nil {
			return from, err
		}
	}
	var snap *snapstore.Record
	if s.name != "" {
		if snap, err = s.followHead(ctx, store, c, &from); err != nil {
			return from, fmt.Errorf("sandbox %s: %w", s.name, err)
		}
	}
	switch {
	case !from.existed && (c.Existing || c.Rollback != nil):
		return from, fmt.Errorf("sandbox %s: %w", s.name, ErrNotFound)
	case c.Rollback != nil, c.From != "" && !from.existed:
		snap, err = s.fork(ctx, store, c, &from)
	case c.From != "" && c.From != s.record.ForkRef:
		if id, _ := store.Resolve(ctx, c.From); id == "" || id != s.record.Fork {
			err = fmt.Errorf("sandbox %s exists, and is no fork of %s: roll it back, remove it, or use another name", s.name, c.From)
		}
	}
	if err == nil {
		err = s.chooseRuntime()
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
	s.record.Copy.Below, s.record.Copy.Workspace, s.record.Copy.System = "", "", ""
	if c.Image != "" {
		s.record.setImage(s.traits, c.Image)
	}
	var otherImage string
	c.Image, otherImage = s.record.imageFor(s.traits)
	s.record.Disk = cmp.Or(c.Limits.Disk, s.record.Disk)
	s.limits.Disk = cmp.Or(s.record.Disk, s.limits.Disk)
	if snap == nil {
		return from, nil
	}
	if from.snapshot = snap.ID; snap.System != nil {
		base, err := systemBase(ctx, s.snaps.backend, *c)
		if err != nil {
			return from, err
		}
		from.otherBase = base == "" || base != snap.System.Base
	} else {
		from.otherBase = len(snap.Meta) > 0 // one that was imported has nothing missing
	}
	s.snaps.restored = Restored{Snapshot: snap.ID, Rebuilt: snap.ID == from.head && c.Rollback == nil, OtherBase: from.otherBase, OtherImage: otherImage}
	return from, nil
}

// followHead returns the name's latest snapshot, unless the files here are as new.
func (s *Sandbox) followHead(ctx context.Context, store *snapstore.Store, c *Config, from *source) (*snapstore.Record, error) {
	steps, err := store.History(ctx, s.name)
	if err == nil && len(steps) == 0 && s.inStore() && !from.kept {
		return nil, s.checkStore(ctx, store)
	} else if err != nil || len(steps) == 0 {
		return nil, err
	}
	last, local := steps[len(steps)-1], s.record.Copy
	identities, err := store.Identities(ctx)
	if err != nil {
		return nil, err
	}
	from.existed, from.head = true, last.ID
	foreign := from.kept && local.Store != "" && !slices.Contains(identities, local.Store)
	switch {
	case from.kept && (last.ID == local.Head || slices.Contains(local.Left, last.ID) || !foreign && local.leads(last)):
		s.snaps.last.Store(last.ID)
		return nil, nil
	case foreign && c.Rollback == nil:
		return nil, errors.New("its snapshots are in another store, and this one has a different history under its name: name that store, or roll back to take the files from this one")
	}
	from.behind = from.kept
	local.moveTo(last, identities)
	snap, err := store.Get(ctx, last.ID)
	if errors.Is(err, snapstore.ErrNotFound) {
		err = fmt.Errorf("%w: its latest snapshot, %s, is missing", snapstore.ErrDamaged, last.ID)
	}
	switch {
	case c.Rollback != nil && (foreign || errors.Is(err, snapstore.ErrDamaged)):
		err = nil // it keeps the policy that it has here, if any
	case err == nil:
		noted := s.record.Runtime
		s.record, err = recordOf(snap, s.record)
		s.record.Runtime = cmp.Or(s.record.Runtime, noted)
	}
	s.record.Copy = local
	return snap, err
}

// fork finds c.From, and gives a new sandbox what it inherits from it.
func (s *Sandbox) fork(ctx context.Context, store *snapstore.Store, c *Config, from *source) (*snapstore.Record, error) {
	snap, err := store.Find(ctx, c.From)
	switch old := c.succeeds; {
	case err != nil, c.Rollback != nil, c.forSetup:
	case old != nil:
		s.record, from.existed = old.currentRecord(), true
	default:
		var r record
		r, err = recordOf(snap, s.record)
		s.record.Policy, s.record.Manifest, s.record.Image, s.record.Images = r.Policy, r.Manifest, r.Image, r.Images
		s.record.Fork, s.record.ForkRef = snap.ID, c.From
	}
	return snap, err
}

// systemBase identifies what a new sandbox would lie on. It is empty where the back
// end has no system layer.
func systemBase(ctx context.Context, backend Backend, c Config) (string, error) {
	base := traitsOf(backend).Base
	if base == nil {
		return "", nil
	}
	return base(ctx, c.Image, func(step string, done, total int64) { c.Progress(Progress{step, done, total}) })
}
