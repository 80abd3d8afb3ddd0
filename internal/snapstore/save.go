package snapstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

// Source is a live tree, here or in a sandbox. Nothing that it says is trusted.
type Source interface {
	// List returns what [fstree.List] writes.
	List(ctx context.Context) (io.ReadCloser, error)
	// Contents returns what [fstree.PackFiles] writes for the listing wanted.
	Contents(ctx context.Context, wanted []byte) (io.ReadCloser, error)
}

// Input is one part to save.
type Input struct {
	Source Source
	Base   string // see [Part.Base]
	// Stamps are those of the live tree, from the parent's save or from [Store.Adopt].
	// Others are ignored.
	Stamps *Stamps
	// Disown gives all to user 0. See [Filter].
	Disown bool
}

// Label is what the caller says about a new snapshot. See [Record].
type Label struct {
	// Name, if set, gets the snapshot as its latest.
	Name string
	// Parent is an id. If that is gone or damaged, nothing is taken from it.
	Parent string
	Pinned bool
	Meta   []byte
	// Origin marks the step in the name's history. See [Step].
	Origin bool
}

// Request describes a save.
type Request struct {
	Label
	Workspace Input
	System    *Input
	// Redundant, if set, is asked about a parent that has the same trees. If it says so,
	// the parent is returned, and nothing is stored.
	Redundant func(parent *Record) bool
	// Captured, if set, is called once the sources are no longer needed, which is
	// before all is stored. It is not called if the save fails before that.
	Captured func()
}

// Saved is the outcome of a save.
type Saved struct {
	*Record
	WorkspaceStamps, SystemStamps *Stamps
}

// A save looks through other snapshots' chunks only if it has this much to store.
const (
	catalogWithParent    = 1 << 20
	catalogWithoutParent = 4 << 10
)

// save is what saving and importing share.
type save struct {
	*packer
	label  Label
	lease  snapblob.Lease
	doomed *notice
	parent *Record // empty if there is none to take from
	record *Record
}

// saving runs work under a lease. What it has written when the disk is full is
// collected, so that a failed save does not keep the disk that way.
func (s *Store) saving(ctx context.Context, label Label, work func(*save) error) error {
	err := s.underLease(ctx, label, work)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, _ = s.Collect(ctx)
	}
	return err
}

func (s *Store) underLease(ctx context.Context, label Label, work func(*save) error) (err error) {
	if err := checkName(label.Name); err != nil && label.Name != "" {
		return err
	} else if len(label.Meta) > MaxMeta {
		return fmt.Errorf("%w: its manifest and policy have over %d bytes", fstree.ErrLimit, MaxMeta)
	}
	v := &save{label: label, parent: &Record{}}
	v.record = &Record{Parent: label.Parent, Time: time.Now().Round(0), Name: label.Name, Pinned: label.Pinned, Meta: label.Meta, uses: frameSet{}}
	if v.lease, err = s.blobs.Lease(ctx, leaseSave); err != nil {
		return err
	}
	defer v.lease.Release()
	if v.doomed, err = s.notices(ctx); err != nil {
		return err
	}
	if parent, err := s.Get(ctx, label.Parent); err == nil && !v.doomed.touches(parent.uses) {
		v.parent = parent
	} else if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrDamaged) {
		return err
	}
	v.packer = s.newPacker(ctx)
	defer v.close()
	return work(v)
}

// Save stores a snapshot. It asks each source for a listing, and then for the
// contents of the files that the stamps do not vouch for.
func (s *Store) Save(ctx context.Context, req Request) (saved *Saved, err error) {
	work := func(v *save) (err error) {
		saved, err = v.run(ctx, &req)
		return err
	}
	if err = s.saving(ctx, req.Label, work); errors.Is(err, ErrDamaged) && req.Parent != "" {
		// The parent cannot be read, which is no reason to lose the live tree as well.
		err = s.saving(ctx, req.Label, func(v *save) error {
			v.parent, v.doomed = &Record{}, &notice{all: true}
			return work(v)
		})
	}
	return saved, err
}

func (v *save) plan(ctx context.Context, in *Input, old *Part, layer bool) (p *plan, err error) {
	p = &plan{packer: v.packer, meter: fstree.NewMeter(v.store.limits), shape: shape{layer: layer}, disown: in.Disown}
	if p.old, err = v.store.Tree(ctx, old); err != nil {
		return nil, err
	}
	if p.pristine = Pristine(p.old.part.Digest()); in.Stamps.fit(p.old) {
		p.stamps = in.Stamps
	}
	if err := p.list(ctx, in.Source); err != nil {
		return nil, err
	}
	if p.wantedBytes >= catalogWithParent || old == nil && p.wantedBytes >= catalogWithoutParent {
		if err := v.useCatalog(ctx); err != nil {
			return nil, err
		}
	}
	return p, p.read(ctx, in.Source)
}

func (v *save) useCatalog(ctx context.Context) (err error) {
	if v.catalog == nil && !v.doomed.all {
		v.catalog, err = v.store.viewCatalog(ctx, v.doomed)
	}
	return err
}

func (v *save) run(ctx context.Context, req *Request) (*Saved, error) {
	workspace, err := v.plan(ctx, &req.Workspace, v.parent.Workspace, false)
	if err != nil {
		return nil, err
	}
	var system *plan
	if req.System != nil {
		if system, err = v.plan(ctx, req.System, v.parent.System, true); err != nil {
			return nil, fmt.Errorf("the system layer: %w", err)
		}
	}
	if req.Captured != nil {
		req.Captured()
	}
	r := v.record
	saved := &Saved{Record: r}
	if r.Workspace, saved.WorkspaceStamps, err = workspace.write(r.uses); err != nil {
		return nil, err
	}
	if system != nil {
		if r.System, saved.SystemStamps, err = system.write(r.uses); err != nil {
			return nil, err
		}
		r.System.Base = req.System.Base
	}
	if old := v.parent; req.Redundant != nil && samePart(r.Workspace, old.Workspace) && samePart(r.System, old.System) && req.Redundant(old) {
		saved.Record = old
		return saved, nil
	}
	return saved, v.commit(ctx)
}

func samePart(a, b *Part) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Base == b.Base && a.Digest() == b.Digest()
}

// commit stores the record, once all that it refers to is safe, and then the head.
func (v *save) commit(ctx context.Context) error {
	if err := v.finish(); err != nil {
		return err
	}
	r := v.record
	r.Stored = v.stored.Load()
	data := r.encode()
	if r.ID = idOf(data); len(data) > maxRecord {
		return fmt.Errorf("%w: its record has over %d bytes", fstree.ErrLimit, maxRecord)
	}
	if err := v.lease.Check(); err != nil {
		return err
	}
	err := v.store.blobs.Put(ctx, recordPrefix+r.ID, data)
	if lost := v.lease.Check(); lost != nil {
		// A collection may have missed the record, and taken its packs.
		return errors.Join(lost, v.store.blobs.Delete(context.WithoutCancel(ctx), recordPrefix+r.ID))
	}
	if err != nil || r.Name == "" {
		return err
	}
	return v.store.addStep(ctx, r.Name, r.ID, v.label.Origin)
}
