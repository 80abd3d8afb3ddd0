package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// save needs snaps.mu, and a sandbox in which nothing runs until captured is called.
func (s *Sandbox) save(ctx context.Context, m *machine, how shot, captured func()) (id string, err error) {
	store, err := s.store()
	if err != nil {
		return "", err
	}
	if s.snaps.midPatch.Load() {
		if err := s.patchWorkspace(m).Recover(ctx); err != nil {
			return "", fmt.Errorf("no snapshot was taken, because a patch that was cut short cannot be taken back: %w", err)
		}
		s.snaps.midPatch.Store(false)
	}
	label, steps, rival, err := s.label(ctx, store, how)
	if err != nil {
		return "", fmt.Errorf("take a snapshot: %w", err)
	}
	req := snapstore.Request{Label: label, Workspace: s.input(m.parts, false), Captured: captured}
	if layered, ok := m.Instance.(based); ok {
		system := s.input(m.parts, true)
		system.Base, req.System = layered.Base(), &system
	}
	if !how.pinned && !how.origin && how.as == "" {
		req.Redundant = func(parent *snapstore.Record) bool {
			inPlace := len(steps) > 0 && steps[len(steps)-1].ID == parent.ID
			if label.Name == "" {
				inPlace = parent.Pinned
			}
			return inPlace && bytes.Equal(parent.Meta, label.Meta)
		}
	}
	saved, err := store.Save(ctx, req)
	if err == nil && s.name != "" && label.Name == s.name {
		saved.Record, rival, err = s.follow(context.WithoutCancel(ctx), store, saved.Record, steps)
	}
	if err != nil {
		return "", fmt.Errorf("take a snapshot: %w", err)
	}
	s.snaps.last.Store(saved.ID)
	s.snaps.stale = false
	s.keepStamps(saved.WorkspaceStamps, saved.SystemStamps)
	if rival != "" {
		return saved.ID, fmt.Errorf("%w: %s has snapshot %s, and the files here are kept as snapshot %s", ErrConflict, s.name, rival, saved.ID)
	}
	// Some are pruned at a time, to make it rare.
	if keep := cmp.Or(s.snaps.config.Snapshots.Keep, 20); !how.pinned && !how.keepAll && len(steps) >= keep+keep/2 {
		s.snaps.pruned = true
		_, _ = store.Prune(ctx, snapstore.Retention{Name: label.Name, KeepLast: keep, Spare: []string{how.spare}}) // the next one tries again
	}
	return saved.ID, nil
}

// label says where a snapshot goes, and returns that history. If another copy of the
// sandbox has added to it, rival is that snapshot, and this one stays out.
func (s *Sandbox) label(ctx context.Context, store *snapstore.Store, how shot) (l snapstore.Label, steps []snapstore.Step, rival string, err error) {
	l = snapstore.Label{Name: s.name, Parent: s.LastSnapshot(), Pinned: how.pinned, Origin: how.origin}
	if how.as != "" {
		l.Name = how.as
		return l, nil, "", nil
	}
	r := s.currentRecord()
	if l.Meta, err = r.meta(); err != nil {
		return l, nil, "", err
	}
	if s.name == "" && !how.pinned {
		l.Name = s.tempName()
	}
	if l.Name != "" && !how.aside {
		steps, err = store.History(ctx, l.Name)
	}
	if n := len(steps); n > 0 && s.name != "" && !r.Copy.leads(steps[n-1]) {
		rival = steps[n-1].ID
	}
	if rival != "" || how.aside {
		l.Name, l.Pinned, l.Origin = "", true, false
	}
	return l, steps, rival, err
}

func (s *Sandbox) tempName() string {
	s.snaps.temp = cmp.Or(s.snaps.temp, snapstore.TempName(s.id, time.Now().Add(s.limits.Lifetime).AddDate(0, 0, 1)))
	return s.snaps.temp
}

// follow records that the files are those of snap, which was saved after the steps
// before. If another has been saved meanwhile, snap leaves the history instead. Of two
// at once, at least the later one to look sees the other.
func (s *Sandbox) follow(ctx context.Context, store *snapstore.Store, snap *snapstore.Record, before []snapstore.Step) (_ *snapstore.Record, rival string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	steps, err := store.History(ctx, s.name)
	if err != nil {
		return nil, "", err
	}
	among := func(steps []snapstore.Step, id string) int {
		return slices.IndexFunc(steps, func(step snapstore.Step) bool { return step.ID == id })
	}
	own := among(steps, snap.ID)
	if own < 0 {
		return snap, "", nil // the name has been removed from another machine
	}
	for _, step := range steps {
		// A later one that was built on snap is no rival: the next save finds that.
		if among(before, snap.ID) < 0 && step.ID != snap.ID && among(before, step.ID) < 0 && !builtOn(ctx, store, step.ID, snap.ID) {
			snap, err = store.Withdraw(ctx, snap)
			return snap, step.ID, err
		}
	}
	identities, err := store.Identities(ctx)
	if err != nil {
		return nil, "", err
	}
	s.recording.Lock()
	defer s.recording.Unlock()
	return snap, "", s.writeRecord(func(r *record) { r.Copy.moveTo(steps[own], identities) })
}

func builtOn(ctx context.Context, store *snapstore.Store, id, parent string) bool {
	snap, err := store.Get(ctx, id)
	return err == nil && snap.Parent == parent
}

// meta is the record as a snapshot has it.
func (r record) meta() ([]byte, error) {
	r.Copy = localCopy{}
	return json.Marshal(r)
}

// livePart is a part of a running sandbox, as the source of a save.
type livePart struct {
	guest snapshotter
	part  channel.Part
}

func (p livePart) List(ctx context.Context) (io.ReadCloser, error) {
	return p.guest.ListPart(ctx, p.part)
}

func (p livePart) Contents(ctx context.Context, wanted []byte) (io.ReadCloser, error) {
	return p.guest.PackPart(ctx, p.part, wanted)
}

func (s *Sandbox) partOf(guest snapshotter, system bool) livePart {
	below, exclude := s.currentRecord().Copy.Workspace, s.ephemeral()
	if system {
		below, exclude = s.currentRecord().Copy.System, notSystem
	}
	pristine := snapstore.Pristine(below)
	return livePart{guest, channel.Part{System: system, Exclude: exclude, Inode: pristine.Inode, ChangeTime: pristine.ChangeTime}}
}

func (s *Sandbox) input(guest snapshotter, system bool) snapstore.Input {
	i := 0
	if system {
		i = 1
	}
	if cache, ok := s.claim.(cacher); ok && s.snaps.stamps[i] == nil {
		s.snaps.stamps[i], _ = snapstore.DecodeStamps(cache.Cached(stampNames[i])) // without them, all is read
	}
	return snapstore.Input{Source: s.partOf(guest, system), Stamps: s.snaps.stamps[i]}
}

func (s *Sandbox) keepStamps(workspace, system *snapstore.Stamps) {
	s.snaps.stamps = [2]*snapstore.Stamps{workspace, system}
	cache, ok := s.claim.(cacher)
	for i, stamps := range s.snaps.stamps {
		if ok && stamps != nil {
			cache.Cache(stampNames[i], stamps.Encode())
		}
	}
}
