package snapstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

// Collecting is safe beside saves without a lock, and never holds one up:
//
//   - A save takes a lease, and then reads the notices. It adds no reference to the
//     frames that they name, and takes nothing from a parent that has one.
//   - A collection posts a notice, and then waits for the leases that exist. It looks
//     again at what is referred to, and deletes the rest of what it named.
//
// So a reference is either seen in the second look, or never made.
const (
	noticePrefix = "notices/"
	noticeMagic  = "PDKN\x01"

	leaseSave   = "save"   // may refer to frames
	leaseDelete = "delete" // may post a notice
)

type notice struct {
	// all stands for a notice that cannot be read, or an empty one: on a full disk
	// that is all that can be written.
	all    bool
	frames frameSet
}

func (n *notice) framesOf(pack packID) uint64 {
	if n.all {
		return math.MaxUint64
	}
	return n.frames[pack]
}

func (n *notice) touches(set frameSet) bool {
	for pack, frames := range set {
		if n.framesOf(pack)&frames != 0 {
			return true
		}
	}
	return false
}

func (n *notice) encode() []byte {
	e := encoder{b: []byte(noticeMagic)}
	e.frames(n.frames)
	sum := sha256.Sum256(e.b)
	return append(e.b, sum[:]...)
}

func (n *notice) merge(b []byte) {
	end := len(b) - sha256.Size
	if end < len(noticeMagic) || string(b[:len(noticeMagic)]) != noticeMagic || sha256.Sum256(b[:end]) != digest(b[end:]) {
		n.all = true
		return
	}
	d := decoder{b: b[len(noticeMagic):end]}
	n.frames.add(d.frames())
	n.all = n.all || !d.done()
}

// notices returns all that is posted.
func (s *Store) notices(ctx context.Context) (*notice, error) {
	keys, err := s.blobs.Keys(ctx, noticePrefix)
	if err != nil {
		return nil, err
	}
	all := &notice{frames: frameSet{}}
	for _, key := range slices.DeleteFunc(keys, func(key string) bool { return !snapblob.IsOwn(noticePrefix, key) }) {
		if b, err := s.blobs.Read(ctx, key, 0, maxBlob); err == nil {
			all.merge(b)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return all, nil
}

// announce posts n, waits for the running saves, and runs remove.
func (s *Store) announce(ctx context.Context, lease snapblob.Lease, n *notice, remove func() error) error {
	key := noticePrefix + lease.Name()
	err := s.blobs.Put(ctx, key, n.encode())
	if err != nil {
		err = s.blobs.Put(ctx, key)
	}
	if err == nil {
		err = s.awaitSaves(ctx)
	}
	if err == nil {
		// After a failure a deletion may still be on its way, so the notice stays.
		if err := remove(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return errors.Join(err, s.blobs.Delete(ctx, key))
}

// awaitSaves waits for the saves that are running now.
func (s *Store) awaitSaves(ctx context.Context) error {
	waiting, err := s.blobs.Leases(ctx)
	waiting = slices.DeleteFunc(waiting, func(name string) bool { return !strings.HasPrefix(name, leaseSave+"-") })
	for pause := 2 * time.Millisecond; err == nil && len(waiting) > 0; pause = min(2*pause, time.Second) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		var live []string
		live, err = s.blobs.Leases(ctx)
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return !slices.Contains(live, name) })
	}
	return err
}
