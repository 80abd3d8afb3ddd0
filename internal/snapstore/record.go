package snapstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	recordPrefix = "snapshots/"
	recordMagic  = "PDKS\x01"
	maxRecord    = 16 << 20
	// MaxMeta is the most bytes in [Record.Meta].
	MaxMeta = 4 << 20
	// maxBlob bounds a page or an index.
	maxBlob = 128 << 20

	idLength     = 32
	minIDPrefix  = 6
	parallelGets = 16
)

// Record describes a snapshot. It never changes.
type Record struct {
	ID        string
	Parent    string // may since have been deleted
	Time      time.Time
	Name      string // under which it was saved
	Pinned    bool   // only Delete removes it
	Meta      []byte // the caller's own
	Workspace *Part
	System    *Part // nil if there is none
	Stored    int64 // bytes that the save added to the store, without the record

	uses frameSet // all that the snapshot needs
}

// Part is one tree of a snapshot.
type Part struct {
	Base    string // for a system layer, the identity of what it lies on
	Entries int64
	Bytes   int64 // the sizes of its files

	index []extent
}

// Digest names the tree. Equal digests mean equal trees, but not the reverse.
func (p *Part) Digest() string {
	h := sha256.New()
	for i := range p.index {
		h.Write(p.index[i].hash[:])
	}
	return hex.EncodeToString(h.Sum(nil))[:idLength]
}

func idOf(record []byte) string {
	sum := sha256.Sum256(record)
	return hex.EncodeToString(sum[:])[:idLength]
}

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdef") == "" }

func validID(id string) bool { return len(id) == idLength && isHex(id) }

func (r *Record) encode() []byte {
	e := encoder{b: []byte(recordMagic)}
	e.text(r.Parent)
	e.number(uint64(r.Time.UnixNano()))
	e.text(r.Name)
	e.flag(r.Pinned)
	e.text(string(r.Meta))
	e.number(uint64(r.Stored))
	for _, p := range []*Part{r.Workspace, r.System} {
		if e.flag(p != nil); p != nil {
			e.text(p.Base)
			e.number(uint64(p.Entries))
			e.number(uint64(p.Bytes))
			e.extents(p.index)
		}
	}
	e.frames(r.uses)
	return e.b
}

func decodeRecord(id string, b []byte) (*Record, error) {
	if idOf(b) != id {
		return nil, damaged(recordPrefix+id, "does not match its hash")
	}
	if !strings.HasPrefix(string(b[:min(len(b), len(recordMagic))]), recordMagic) {
		return nil, fmt.Errorf("snapshot %s is in the format of a later release", id)
	}
	d := decoder{b: b[len(recordMagic):]}
	r := &Record{ID: id, Parent: d.text(), Time: time.Unix(0, int64(d.number(math.MaxUint64))), Name: d.text(), Pinned: d.flag()}
	r.Meta, r.Stored = []byte(d.text()), d.size()
	for _, p := range []**Part{&r.Workspace, &r.System} {
		if d.flag() {
			*p = &Part{Base: d.text(), Entries: d.size(), Bytes: d.size(), index: d.extents(maxBlob)}
		}
	}
	if r.uses = d.frames(); !d.done() || r.Workspace == nil {
		return nil, damaged(recordPrefix+id, "is malformed")
	}
	return r, nil
}

// Get reads the record with exactly this id.
func (s *Store) Get(ctx context.Context, id string) (*Record, error) {
	if !validID(id) {
		return nil, fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	b, err := s.blobs.Read(ctx, recordPrefix+id, 0, maxRecord)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, id)
	} else if err != nil {
		return nil, err
	}
	return decodeRecord(id, b)
}

// Resolve finds the id that ref stands for: an id, else a name, for its latest
// snapshot, else the start of one id. It does not read the record.
func (s *Store) Resolve(ctx context.Context, ref string) (string, error) {
	if validID(ref) {
		if _, err := s.blobs.Read(ctx, recordPrefix+ref, 0, 1); !errors.Is(err, fs.ErrNotExist) {
			return ref, err
		}
	}
	if checkName(ref) == nil {
		if id, err := s.Latest(ctx, ref); err != nil || id != "" {
			return id, err
		}
	}
	var ids []string
	if len(ref) >= minIDPrefix && isHex(ref) {
		all, err := s.ids(ctx)
		if err != nil {
			return "", err
		}
		ids = slices.DeleteFunc(all, func(id string) bool { return !strings.HasPrefix(id, ref) })
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("%w: %.130q", ErrNotFound, ref)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("%q is the start of several snapshots' ids: %s", ref, strings.Join(ids, ", "))
}

// Find reads the record that ref stands for. See [Store.Resolve].
func (s *Store) Find(ctx context.Context, ref string) (*Record, error) {
	if validID(ref) {
		if r, err := s.Get(ctx, ref); !errors.Is(err, ErrNotFound) {
			return r, err
		}
	}
	id, err := s.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	r, err := s.Get(ctx, id)
	if errors.Is(err, ErrNotFound) && !strings.HasPrefix(id, ref) {
		// Nothing deletes the latest snapshot of a name, unless the name has moved on.
		if again, _ := s.Resolve(ctx, ref); again != id {
			return s.Find(ctx, ref)
		}
		return nil, damaged(recordPrefix+id, "is missing, and is the latest snapshot of %q", ref)
	}
	return r, err
}

func (s *Store) ids(ctx context.Context) (ids []string, err error) {
	keys, err := s.blobs.Keys(ctx, recordPrefix)
	for _, key := range keys {
		if id := strings.TrimPrefix(key, recordPrefix); validID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// eachRecord visits the records that still exist, one at a time and in no order. It
// goes on past damaged ones, and returns their errors.
func (s *Store) eachRecord(ctx context.Context, ids []string, visit func(*Record)) error {
	var mu sync.Mutex
	var damage []error
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelGets)
	for _, id := range ids {
		reads.Go(func() error {
			r, err := s.Get(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				visit(r)
			case errors.Is(err, ErrDamaged):
				damage = append(damage, err)
			case !errors.Is(err, ErrNotFound):
				return err
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	return errors.Join(damage...)
}

// List returns the snapshots in the history of a name, or all for the empty name,
// oldest first and without Meta. With an [ErrDamaged] it still returns the others.
func (s *Store) List(ctx context.Context, name string) (records []*Record, err error) {
	var ids []string
	if name == "" {
		ids, err = s.ids(ctx)
	} else {
		var steps []Step
		steps, err = s.History(ctx, name)
		for _, step := range steps {
			ids = append(ids, step.ID)
		}
	}
	if err != nil {
		return nil, err
	}
	byID := map[string]*Record{}
	err = s.eachRecord(ctx, ids, func(r *Record) { r.Meta, r.uses, byID[r.ID] = nil, nil, r })
	for _, id := range ids {
		if r := byID[id]; r != nil {
			records = append(records, r)
		}
	}
	if name == "" {
		slices.SortStableFunc(records, func(a, b *Record) int { return a.Time.Compare(b.Time) })
	}
	return records, err
}
