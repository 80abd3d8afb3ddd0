package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// save needs snaps.mu, and a sandbox in which nothing runs until captured is called.
func (s *Sandbox) save(ctx context.Context, how shot, captured func()) (id string, err error) {
	guest, ok := s.instance.(snapshotter)
	if !ok {
		return "", unsupported("take snapshots")
	}
	store, err := s.store()
	if err != nil {
		return "", err
	}
	label, steps, conflict, err := s.label(ctx, store, how)
	if err != nil {
		return "", fmt.Errorf("take a snapshot: %w", err)
	}
	req := snapstore.Request{Label: label, Workspace: s.input(guest, false), Captured: captured}
	if layered, ok := s.instance.(based); ok {
		system := s.input(guest, true)
		system.Base, req.System = layered.Base(), &system
	}
	if !how.pinned && !how.origin && how.as == "" {
		req.Redundant = func(parent *snapstore.Record) bool {
			inHistory := len(steps) > 0 && steps[len(steps)-1].ID == parent.ID
			return (inHistory || label.Name == "") && sameSandbox(parent.Meta, label.Meta)
		}
	}
	saved, err := store.Save(ctx, req)
	if err != nil {
		return "", fmt.Errorf("take a snapshot: %w", err)
	}
	s.snaps.last.Store(saved.ID)
	s.keepStamps(saved.WorkspaceStamps, saved.SystemStamps)
	switch keep := cmp.Or(s.snaps.config.Snapshots.Keep, 20); {
	case conflict != "":
		return saved.ID, fmt.Errorf("%w: the latest of %s is %s, and the files here are kept as snapshot %s", ErrConflict, s.name, conflict, saved.ID)
	case label.Name == "" || how.as != "":
	case !how.pinned && !how.keepAll && len(steps) >= keep+keep/2: // some at a time, to make it rare
		s.snaps.pruned = true
		_, _ = store.Prune(ctx, snapstore.Retention{Name: label.Name, KeepLast: keep}) // the next one tries again
		fallthrough
	default:
		s.snaps.head = saved.ID
	}
	return saved.ID, nil
}

// label says where a snapshot goes, and returns that history. If another copy of the
// sandbox has added to it, conflict is that snapshot, and this one stays out.
func (s *Sandbox) label(ctx context.Context, store *snapstore.Store, how shot) (l snapstore.Label, steps []snapstore.Step, conflict string, err error) {
	l = snapstore.Label{Name: s.name, Parent: s.LastSnapshot(), Pinned: how.pinned, Origin: how.origin}
	if how.as != "" {
		l.Name = how.as
		return l, nil, "", nil
	}
	r := s.currentRecord()
	if l.Meta, err = r.meta(r.Copy.ID); err != nil {
		return l, nil, "", err
	}
	if s.name == "" && !how.pinned {
		s.snaps.temp = cmp.Or(s.snaps.temp, snapstore.TempName(s.id, time.Now().Add(s.limits.Lifetime).AddDate(0, 0, 1)))
		l.Name = s.snaps.temp
	}
	if l.Name != "" && !how.aside {
		steps, err = store.History(ctx, l.Name)
	}
	if n := len(steps); n > 0 && s.name != "" && steps[n-1].ID != s.snaps.head {
		var own bool
		if own, err = r.Copy.made(ctx, store, steps[n-1].ID); !own {
			conflict = steps[n-1].ID
		}
	}
	if conflict != "" || how.aside {
		l.Name, l.Pinned, l.Origin = "", true, false
	}
	return l, steps, conflict, err
}

// meta is the record as a snapshot has it, with the copy that took that, if one did.
func (r record) meta(copyID string) ([]byte, error) {
	r.Copy = localCopy{ID: copyID}
	return json.Marshal(r)
}

// sameSandbox compares two snapshots' records, whichever copies took them.
func sameSandbox(a, b []byte) bool {
	var plain [2][]byte
	for i, meta := range [][]byte{a, b} {
		r, err := parseRecord(meta)
		if err != nil {
			return false
		}
		plain[i], _ = r.meta("") // it has just been JSON
	}
	return bytes.Equal(plain[0], plain[1])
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

func (s *Sandbox) input(guest snapshotter, system bool) snapstore.Input {
	i, below, exclude := 0, s.currentRecord().Copy.Workspace, s.ephemeral()
	if system {
		i, below, exclude = 1, s.currentRecord().Copy.System, notSystem
	}
	if cache, ok := s.claim.(cacher); ok && s.snaps.stamps[i] == nil {
		s.snaps.stamps[i], _ = snapstore.DecodeStamps(cache.Cached(stampNames[i])) // without them, all is read
	}
	pristine := snapstore.Pristine(below)
	part := channel.Part{System: system, Exclude: exclude, Inode: pristine.Inode, ChangeTime: pristine.ChangeTime}
	return snapstore.Input{Source: livePart{guest, part}, Stamps: s.snaps.stamps[i]}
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
