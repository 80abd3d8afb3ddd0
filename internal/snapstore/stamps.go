package snapstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Stamps say which files of a live tree are known to equal those of a stored one, so
// that the next save need not read them. They take 16 bytes for each entry, never
// change, and are only a cache: without them a save reads every file.
type Stamps struct {
	tree  string // the digest of the part
	pages []pageStamps
}

type pageStamps struct {
	// seen is the hash of the listing of the page, or zero if a file had no stamp.
	// A later listing with the same hash is the same page, which need not be read.
	seen   digest
	stamps []fstree.Stamp
}

// stampPage makes the stamps of a page from its nodes' own.
func stampPage(nodes []Node, scratch *encoder) pageStamps {
	ps := pageStamps{stamps: make([]fstree.Stamp, len(nodes))}
	for i := range nodes {
		ps.stamps[i] = nodes[i].Stamp
	}
	ps.seen = hashListing(nodes, scratch)
	return ps
}

func hashListing(nodes []Node, scratch *encoder) digest {
	scratch.b = scratch.b[:0]
	for i := range nodes {
		n := &nodes[i]
		if n.Size > 0 && n.Stamp == (fstree.Stamp{}) {
			return digest{}
		}
		scratch.entry(&n.Entry)
		scratch.number(n.Stamp.Inode)
		scratch.number(uint64(n.Stamp.ChangeTime))
	}
	return sha256.Sum256(scratch.b)
}

// Pristine is the stamp of the files that a live tree has straight from the unpacked
// part with this digest. A child of that part needs no other stamps for them.
func Pristine(partDigest string) fstree.Stamp {
	sum := sha256.Sum256([]byte(partDigest))
	return fstree.Stamp{Inode: binary.BigEndian.Uint64(sum[:]), ChangeTime: -1 - int64(binary.BigEndian.Uint32(sum[8:]))}
}

// fit reports whether the stamps are those of t.
func (s *Stamps) fit(t *Tree) bool {
	if s == nil || s.tree != t.part.Digest() || len(s.pages) != len(t.pages) {
		return false
	}
	for i := range s.pages {
		if int64(len(s.pages[i].stamps)) != t.pages[i].entries {
			return false
		}
	}
	return true
}

// Adopt makes the stamps of a live tree that was just restored from part, out of
// its listing. The caller vouches that nothing has written to the tree in between.
func (s *Store) Adopt(ctx context.Context, part *Part, listing io.Reader) (*Stamps, error) {
	t, err := s.Tree(ctx, part)
	if err != nil {
		return nil, err
	}
	list := fstree.NewListingReader(listing, s.limits)
	live, liveErr := list.Next()
	stamps := &Stamps{tree: part.Digest()}
	var scratch encoder
	for i := range t.pages {
		nodes, err := t.page(i)
		if err != nil {
			return nil, err
		}
		for j := range nodes {
			n := &nodes[j]
			for liveErr == nil && fstree.Compare(live.Path, n.Path) < 0 {
				live, liveErr = list.Next()
			}
			if liveErr == nil && live.Path == n.Path && live.Kind == n.Kind && live.Size == n.Size && live.ModTime == n.ModTime {
				n.Stamp = live.Stamp
			}
		}
		stamps.pages = append(stamps.pages, stampPage(nodes, &scratch))
	}
	for liveErr == nil {
		_, liveErr = list.Next()
	}
	if !errors.Is(liveErr, io.EOF) {
		return nil, liveErr
	}
	return stamps, nil
}

const stampsMagic = "PDKC\x01"

// Encode returns the stamps for [DecodeStamps]. They mean nothing on another machine.
func (s *Stamps) Encode() []byte {
	e := encoder{b: []byte(stampsMagic)}
	e.text(s.tree)
	e.count(len(s.pages))
	for _, ps := range s.pages {
		e.raw(ps.seen[:])
		e.count(len(ps.stamps))
		for _, stamp := range ps.stamps {
			e.number(stamp.Inode)
			e.number(uint64(stamp.ChangeTime))
		}
	}
	e.number(uint64(crc32.ChecksumIEEE(e.b)))
	return e.b
}

// DecodeStamps notices a file that was cut or changed, so one need not be synced.
func DecodeStamps(b []byte) (*Stamps, error) {
	d := decoder{b: b}
	var magic [len(stampsMagic)]byte
	d.raw(magic[:])
	s := &Stamps{tree: d.text(), pages: make([]pageStamps, d.count(sha256.Size))}
	for i := range s.pages {
		ps := &s.pages[i]
		d.raw(ps.seen[:])
		ps.stamps = make([]fstree.Stamp, d.count(2))
		for j := range ps.stamps {
			ps.stamps[j] = fstree.Stamp{Inode: d.number(math.MaxUint64), ChangeTime: int64(d.number(math.MaxUint64))}
		}
	}
	sum := crc32.ChecksumIEEE(b[:len(b)-len(d.b)])
	if d.number(math.MaxUint32) != uint64(sum) || !d.done() || string(magic[:]) != stampsMagic {
		return nil, errors.New("the stamps are damaged, or in the format of a later release")
	}
	return s, nil
}
