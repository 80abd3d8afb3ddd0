package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/names"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const recordVersion = 1

// record is what is kept with a named sandbox, beside its files.
type record struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	// Policy and Manifest are in the formats of their own packages.
	Policy   json.RawMessage `json:"policy,omitempty"`
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Image and Disk are as they were asked for, to build the sandbox again.
	Image string `json:"image,omitempty"`
	Disk  int64  `json:"disk,omitempty"`
	// Images takes the place of Image for the back ends other than local, by their kind.
	Images map[string]namedImage `json:"images,omitempty"`
	// Runtime is the last that a back end named for it. A fork has its own.
	Runtime namedRuntime `json:"runtime,omitzero"`
	// Fork is the snapshot that it was forked from, and ForkRef what that was called.
	Fork    string `json:"fork,omitempty"`
	ForkRef string `json:"forkRef,omitempty"`
	// Furnished says that a manifest added to the files that it was created with.
	Furnished bool `json:"furnished,omitempty"`
	// Copy describes the files on this machine. A snapshot has the record without it.
	Copy localCopy `json:"copy,omitzero"`
}

// localCopy is one of the sets of files that a name has had, here or elsewhere.
type localCopy struct {
	// Head is the name's snapshot that the copy last took, or was built from. Step and
	// Saved are its place in the history, and Store is the identity of its store.
	Head  string    `json:"head,omitempty"`
	Step  uint64    `json:"step,omitempty"`
	Saved time.Time `json:"saved,omitzero"`
	Store string    `json:"store,omitempty"`
	// Left are the heads that it had in the stores that it has moved from.
	Left []string `json:"left,omitempty"`
	// Workspace and System are the digests of the read-only layers below its files,
	// which are parts of the snapshot Below.
	Below     string `json:"below,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	System    string `json:"system,omitempty"`
	// OtherStore says that it has been opened with a store that is not the back end's.
	OtherStore bool `json:"otherStore,omitempty"`
}

func parseRecord(data []byte) (r record, err error) {
	var head struct{ Version int }
	if json.Unmarshal(data, &head) == nil && head.Version > recordVersion {
		return r, fmt.Errorf("its record has format %d, and this Paddock reads format %d", head.Version, recordVersion)
	}
	if err := json.Unmarshal(data, &r); err != nil || r.Version < 1 {
		return r, errors.Join(errors.New("its record is damaged"), err)
	}
	return r, nil
}

func claim(ctx context.Context, backend Backend, name string, waiting func()) (native.Claim, error) {
	if err := native.CheckName(name); err != nil {
		return nil, err
	}
	return keeperOf(backend).Claim(ctx, name, waiting)
}

// claimName takes the sandbox's name, and reads its record, if it has one here.
func (s *Sandbox) claimName(ctx context.Context, backend Backend, c Config) (err error) {
	s.claim, err = claim(ctx, backend, c.Name, func() { c.Progress(Progress{Step: "waiting for " + c.Name + ", which is in use"}) })
	if err != nil {
		return err
	}
	if _, err = noted(s.claim); err == nil && s.claim.Record() != nil {
		s.record, err = parseRecord(s.claim.Record())
	}
	if err != nil {
		return fmt.Errorf("sandbox %s: %w", c.Name, err)
	}
	return nil
}

// currentRecord may be called at any time.
func (s *Sandbox) currentRecord() record {
	s.recording.Lock()
	defer s.recording.Unlock()
	return s.record
}

// updateRecord changes the record, and saves that of a named sandbox. After an error
// it is as it was. The first call makes a new name last, so Open makes it at its end.
func (s *Sandbox) updateRecord(change func(*record)) error {
	s.recording.Lock()
	defer s.recording.Unlock()
	if err := s.Err(); err != nil { // the name may be another's by now
		return err
	}
	before := s.record
	err := s.writeRecord(change)
	if !bytes.Equal(before.Policy, s.record.Policy) {
		s.snaps.changed.Store(true)
	}
	return err
}

// writeRecord is updateRecord for a caller that holds s.recording and the name.
func (s *Sandbox) writeRecord(change func(*record)) error {
	r := s.record
	change(&r)
	data, err := json.Marshal(r)
	if err == nil && s.claim != nil {
		kept := s.claim.Record()
		if s.onlySnapshots() {
			kept, _ = noted(s.claim)
		}
		if !bytes.Equal(data, kept) {
			err = s.claim.Save(data)
		}
	}
	if err == nil {
		s.record = r
	}
	return err
}

// Info describes a named sandbox.
type Info struct {
	Name string
	// Image is empty for the back end's default.
	Image   string
	Created time.Time
	// Policy is the one that is kept with it.
	Policy egress.Policy
	// From is the snapshot that it was forked from, and LastSnapshot its latest, if any.
	From, LastSnapshot string
	// InUse says that it is open, in this process or another.
	InUse bool
	// Err is why it cannot be opened, if its record cannot be read. It can still be removed.
	Err error
}

// List describes a back end's named sandboxes, sorted by name. On any but local, those are
// all that have snapshots in the default store, and those that this machine has opened with another.
func List(ctx context.Context, backend Backend) ([]Info, error) {
	var all []native.Kept
	var err error
	keeper := keeperOf(backend)
	book, inStore := keeper.(names.Book)
	if inStore {
		all, err = keptInStore(ctx, book)
	} else {
		all, err = keeper.Kept(ctx)
	}
	infos := make([]Info, len(all))
	for i, kept := range all {
		var r record
		if kept.Err == nil {
			r, kept.Err = parseRecord(kept.Record)
		}
		if inStore {
			kept.Image, _ = r.imageFor(book.Traits)
		}
		infos[i] = Info{Name: kept.Name, Image: kept.Image, Created: r.Created, From: r.Fork, LastSnapshot: r.Copy.Head, InUse: kept.InUse, Err: kept.Err}
		if r.Policy != nil && kept.Err == nil {
			infos[i].Policy, infos[i].Err = egress.ParsePolicy(r.Policy)
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos, err
}

// RemoveOptions adjusts [Remove].
type RemoveOptions struct {
	// Store is that of [SnapshotConfig]. A sandbox that has had one needs it.
	Store *snapshot.Store
}

// Remove deletes a named sandbox with its files, and with its automatic snapshots,
// from which it would otherwise be rebuilt. Snapshots that were asked for stay. A
// sandbox that is open is an error.
func Remove(ctx context.Context, backend Backend, name string, opts RemoveOptions) error {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The guest of an owner that was just killed needs a moment to end.
	c, err := claim(waiting, backend, name, func() { time.AfterFunc(time.Second, func() { cancel(fmt.Errorf("sandbox %s is in use", name)) }) })
	if err != nil {
		return err
	}
	data, unread := noted(c)
	if r, _ := parseRecord(data); r.Copy.OtherStore && opts.Store == nil {
		return errors.Join(fmt.Errorf("sandbox %s has snapshots in another store, from which it would come back: name that store", name), c.Release())
	}
	known, err := forget(ctx, backend, name, opts.Store)
	if err == nil && !known && data == nil && unread == nil {
		err = fmt.Errorf("sandbox %s: %w", name, ErrNotFound)
	} else if err == nil {
		err = c.Discard()
	}
	return errors.Join(err, c.Release())
}

// Destroy is [Sandbox.Close] and then [Remove], without the snapshot between them.
func (s *Sandbox) Destroy(ctx context.Context) error {
	s.snaps.handedOver.Store(true)
	err := s.Close()
	if s.name == "" {
		return err
	}
	return Remove(ctx, s.snaps.backend, s.name, RemoveOptions{Store: s.snaps.config.Snapshots.Store}) // what Close met no longer matters
}
