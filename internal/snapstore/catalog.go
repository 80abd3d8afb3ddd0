package snapstore

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

// The catalog covers the newest packs, within these bounds. A chunk that is only in
// an older one, and not in the parent, is stored again.
const (
	catalogChunks     = 400_000
	catalogLargePacks = 1024
	catalogSmallPacks = 64
	smallPack         = 64 << 10
)

// catalog finds chunks that other snapshots have stored.
type catalog struct {
	loading sync.Mutex
	current *catalogData
}

type catalogData struct {
	packs map[packVersion]*packVersion // guarded by catalog.loading
	count int                          // likewise: the chunks ever added

	mu     sync.RWMutex
	chunks map[digest]place
}

// packVersion tells a pack from what it was before frames were collected.
type packVersion struct {
	id   packID
	size int64
}

type place struct {
	pack           *packVersion
	offset, length uint32
	frame          uint8
}

func (at place) ref(hash digest) ref { return ref{hash, at.pack.id, at.frame, at.offset, at.length} }

// catalogView is the part of the catalog that one save may use.
type catalogView struct {
	*catalogData
	usable map[*packVersion]uint64
}

func (v *catalogView) find(hash digest) (ref, bool) {
	if v == nil {
		return ref{}, false
	}
	v.mu.RLock()
	at, ok := v.chunks[hash]
	v.mu.RUnlock()
	if !ok || v.usable[at.pack]&(1<<at.frame) == 0 {
		return ref{}, false
	}
	return at.ref(hash), true
}

// newestPacks chooses the packs for the catalog, newest first.
func newestPacks(objects []snapblob.Object) (chosen []packVersion) {
	slices.SortFunc(objects, func(a, b snapblob.Object) int { return b.Time.Compare(a.Time) })
	room := map[bool]int{true: catalogSmallPacks, false: catalogLargePacks}
	for _, o := range objects {
		if id, ok := parsePackKey(o.Key); ok && room[o.Size < smallPack] > 0 {
			room[o.Size < smallPack]--
			chosen = append(chosen, packVersion{id, o.Size})
		}
	}
	return chosen
}

// viewCatalog brings the catalog up to date. The caller has read doomed under a lease.
func (s *Store) viewCatalog(ctx context.Context, doomed *notice) (*catalogView, error) {
	objects, err := s.blobs.List(ctx, packPrefix)
	if err != nil {
		return nil, err
	}
	chosen := newestPacks(objects)
	c := &s.catalog
	c.loading.Lock()
	defer c.loading.Unlock()
	// A catalog is filled to three quarters, and started again when later packs fill it.
	limit := catalogChunks
	if c.current == nil || c.current.count >= limit {
		c.current = &catalogData{packs: map[packVersion]*packVersion{}, chunks: map[digest]place{}}
		limit = limit * 3 / 4
	}
	view := &catalogView{c.current, map[*packVersion]uint64{}}
	if err := view.load(ctx, s, chosen, limit); err != nil {
		return nil, err
	}
	for _, version := range chosen {
		if pack := view.packs[version]; pack != nil {
			view.usable[pack] = ^doomed.framesOf(pack.id)
		}
	}
	return view, nil
}

func (c *catalogData) load(ctx context.Context, s *Store, packs []packVersion, limit int) error {
	packs = slices.DeleteFunc(slices.Clone(packs), func(v packVersion) bool { _, seen := c.packs[v]; return seen })
	fresh := map[*packVersion]bool{}
	for group := range slices.Chunk(packs, 8) {
		var indexes [8][]ref
		var reads errgroup.Group
		for i := 0; i < len(group) && c.count < limit; i++ {
			reads.Go(func() (err error) {
				if indexes[i], err = s.readIndex(ctx, group[i].id, group[i].size); errors.Is(err, ErrDamaged) {
					return nil // or collected meanwhile: its chunks are not offered
				}
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		c.mu.Lock()
		for i, version := range group {
			c.packs[version], fresh[&version] = &version, true
			c.count += len(indexes[i]) + 1
			for _, r := range indexes[i] {
				if !fresh[c.chunks[r.hash].pack] { // the newest copy wins
					c.chunks[r.hash] = place{&version, r.offset, r.length, r.frame}
				}
			}
		}
		c.mu.Unlock()
	}
	return nil
}
