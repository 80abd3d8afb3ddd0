package snapstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

// Collect deletes the frames that no snapshot uses, and returns the bytes freed. It
// waits for saves that are running, and none waits for it.
func (s *Store) Collect(ctx context.Context) (freed int64, err error) {
	lease, err := s.blobs.Lease(ctx, leaseDelete)
	if err != nil {
		return 0, err
	}
	defer lease.Release()
	abandoned, err := s.abandonedNotices(ctx)
	if err != nil {
		return 0, err
	}
	packs, err := s.blobs.List(ctx, packPrefix)
	if err != nil {
		return 0, err
	}
	// Without this wait the notice would name the packs of running saves, and their
	// children would have to store everything again.
	if err := s.awaitSaves(ctx); err != nil {
		return 0, err
	}
	live, marked := frameSet{}, map[string]bool{}
	if err := s.mark(ctx, live, marked); err != nil {
		return 0, err
	}
	doomed, sizes := &notice{frames: frameSet{}}, map[packID]int64{}
	for _, o := range packs {
		if id, ok := parsePackKey(o.Key); ok && ^live[id] != 0 {
			doomed.frames[id], sizes[id] = ^live[id], o.Size
		}
	}
	err = s.announce(ctx, lease, doomed, func() error {
		if err := s.mark(ctx, live, marked); err != nil {
			return err
		}
		if err := lease.Check(); err != nil {
			return err
		}
		freed, err = s.sweep(ctx, sizes, live)
		return err
	})
	// All that their owners could still delete, should they wake up, is gone now.
	for i := 0; err == nil && i < len(abandoned); i++ {
		err = s.blobs.Delete(ctx, abandoned[i])
	}
	return freed, err
}

// CollectEvery is Collect, unless that has been tried this way within the period.
func (s *Store) CollectEvery(ctx context.Context, period time.Duration) error {
	const prefix = "collected/"
	marks, err := s.blobs.List(ctx, prefix)
	if err != nil || len(marks) > 0 && time.Since(marks[0].Time).Abs() < period {
		return err
	}
	if err = s.blobs.Put(ctx, prefix+"last"); err == nil {
		_, err = s.Collect(ctx)
	}
	return err
}

func (s *Store) abandonedNotices(ctx context.Context) ([]string, error) {
	keys, err := s.blobs.Keys(ctx, noticePrefix)
	if err != nil {
		return nil, err
	}
	live, err := s.blobs.Leases(ctx)
	return slices.DeleteFunc(keys, func(key string) bool {
		return !snapblob.IsOwn(noticePrefix, key) || slices.Contains(live, strings.TrimPrefix(key, noticePrefix))
	}), err
}

// mark adds the frames of the snapshots that are not marked yet.
func (s *Store) mark(ctx context.Context, live frameSet, marked map[string]bool) error {
	ids, err := s.ids(ctx)
	if err != nil {
		return err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return marked[id] })
	err = s.eachRecord(ctx, ids, func(r *Record) {
		live.add(r.uses)
		marked[r.ID] = true
	})
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("nothing can be collected until these snapshots are deleted: %w", err)
	}
	return err
}

// sweep deletes whole packs first, which makes room for the rewriting of the others.
func (s *Store) sweep(ctx context.Context, sizes map[packID]int64, live frameSet) (int64, error) {
	var freed atomic.Int64
	for _, whole := range []bool{true, false} {
		var work errgroup.Group
		work.SetLimit(4)
		for id, size := range sizes {
			if whole != (live[id] == 0) {
				continue
			}
			work.Go(func() (err error) {
				if whole {
					size, err = s.deletePack(ctx, id, size)
				} else {
					size, err = s.trim(ctx, id, live[id])
				}
				if err == nil {
					freed.Add(size)
				}
				return err
			})
		}
		if err := work.Wait(); err != nil {
			return freed.Load(), err
		}
	}
	return freed.Load(), nil
}

// deletePack spares what is only named like a pack.
func (s *Store) deletePack(ctx context.Context, id packID, size int64) (freed int64, err error) {
	start, err := s.readPack(ctx, id, 0, int64(len(packMagic)))
	if errors.Is(err, ErrDamaged) || err == nil && string(start) != packMagic {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return size, s.blobs.Delete(ctx, id.key())
}

// trim writes a pack again with only its live frames, which keep their numbers. It
// leaves a damaged pack as it is.
func (s *Store) trim(ctx context.Context, id packID, live uint64) (freed int64, err error) {
	defer func() {
		if errors.Is(err, ErrDamaged) {
			err = nil
		}
	}()
	h, err := s.readHeader(ctx, id)
	if err != nil {
		return 0, err
	}
	var present uint64
	for i, size := range h.frames {
		present |= uint64(min(size, 1)) << i
	}
	if present&^live == 0 {
		return 0, nil
	}
	// The header is read again with the rest, since another collection may be at work.
	b, err := s.readPack(ctx, id, 0, headerSize+maxIndex+packFrames*2*maxFrame)
	if err != nil {
		return 0, err
	}
	if h, err = parseHeader(id, b); err != nil || h.frameAt(packFrames) != int64(len(b)) {
		return 0, err
	}
	chunks, err := h.parseIndex(id, b[headerSize:h.frameAt(0)])
	if err != nil {
		return 0, err
	}
	frames := make([][]byte, packFrames)
	for i := range uint8(packFrames) {
		if live&present&(1<<i) != 0 && h.frames[i] > 0 {
			frames[i] = b[h.frameAt(i):h.frameAt(i+1)]
		}
	}
	parts := encodePack(chunks, frames)
	freed = int64(len(b))
	for _, part := range parts {
		freed -= int64(len(part))
	}
	return freed, s.blobs.Put(ctx, id.key(), parts...)
}
