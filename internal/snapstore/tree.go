package snapstore

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// A tree is its entries in the order of [fstree.Compare], in pages. A page ends after
// a path whose hash says so, so a change rewrites one page and the index of pages.
const (
	pageAverage = 128
	pageMax     = 1024
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// endsPage reports whether path, as entry number count, is the last of its page.
func endsPage(path string, count int) bool {
	// The multiplication spreads a CRC, whose low bits follow patterns in names.
	return count >= pageMax || crc32.Checksum([]byte(path), castagnoli)*0x9e3779b1 < math.MaxUint32/pageAverage
}

// Node is an entry of a stored tree.
type Node struct {
	fstree.Entry
	extents []extent
}

// page is a line of the index. It has all that a save needs to keep the page unread.
type page struct {
	first          string
	entries, bytes int64
	data           int64 // bytes, without holes
	blob           []extent
	uses           frameSet // its own frames, and those of its files
}

// entry writes all of e but its stamp.
func (e *encoder) entry(n *fstree.Entry) {
	e.text(n.Path)
	e.text(n.Target)
	e.flag(n.Opaque)
	for _, field := range [...]uint64{uint64(n.Kind), uint64(n.Mode), uint64(n.UID), uint64(n.GID), uint64(n.ModTime), uint64(n.Size)} {
		e.number(field)
	}
}

func (d *decoder) entry() fstree.Entry {
	return fstree.Entry{
		Path: d.text(), Target: d.text(), Opaque: d.flag(),
		Kind: fstree.Kind(d.number(math.MaxUint8)), Mode: uint32(d.number(math.MaxUint32)),
		UID: uint32(d.number(math.MaxUint32)), GID: uint32(d.number(math.MaxUint32)),
		ModTime: int64(d.number(math.MaxUint64)), Size: d.size(),
	}
}

// addSize adds sizes, which holes can make as large as they like.
func addSize(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

func dataSize(list []extent) (n int64) {
	for i := range list {
		n += int64(list[i].length)
	}
	return n
}

// encodePage returns a page that lacks only the place of its bytes.
func encodePage(nodes []Node, scratch *encoder) (pg page, data []byte, err error) {
	pg = page{first: nodes[0].Path, entries: int64(len(nodes)), uses: frameSet{}}
	e := encoder{b: scratch.b[:0]}
	for i := range nodes {
		n := &nodes[i]
		e.entry(&n.Entry)
		e.extents(n.extents)
		pg.bytes, pg.data = addSize(pg.bytes, n.Size), pg.data+dataSize(n.extents)
		pg.uses.addExtents(n.extents)
	}
	if len(e.b) > maxBlob {
		return pg, nil, fmt.Errorf("%w: the files near %q have too many chunks", fstree.ErrLimit, pg.first)
	}
	scratch.b = e.b
	return pg, slices.Clone(e.b), nil
}

// index stores the index of pages, and adds what the tree needs to uses.
func (p *packer) index(pages []page, uses frameSet) (part *Part, err error) {
	part = &Part{}
	var e encoder
	for i := range pages {
		pg := &pages[i]
		e.text(pg.first)
		for _, n := range [...]int64{pg.entries, pg.bytes, pg.data} {
			e.number(uint64(n))
		}
		e.extents(pg.blob)
		e.frames(pg.uses)
		part.Entries, part.Bytes = part.Entries+pg.entries, addSize(part.Bytes, pg.bytes)
		uses.add(pg.uses)
	}
	if len(e.b) > maxBlob {
		return nil, fmt.Errorf("%w: its index has over %d bytes", fstree.ErrLimit, maxBlob)
	}
	part.index, err = p.blob(e.b)
	uses.addExtents(part.index)
	return part, err
}

// Tree reads one part of a snapshot. It is for one goroutine at a time.
type Tree struct {
	part   *Part
	fetch  *fetcher
	pages  []page
	loaded int // the page in nodes
	nodes  []Node
}

// Tree reads the index of a part. The context governs all later reads. A nil part
// gives a tree without entries.
func (s *Store) Tree(ctx context.Context, part *Part) (*Tree, error) {
	if part == nil {
		part = &Part{}
	}
	t := &Tree{part: part, fetch: s.newFetcher(ctx), loaded: -1}
	b, err := t.fetch.blob(part.index)
	if err != nil {
		return nil, err
	}
	d := decoder{b: b}
	for len(d.b) > 0 {
		pg := page{first: d.text(), entries: int64(d.number(pageMax)), bytes: d.size(), data: d.size(), blob: d.extents(maxBlob), uses: d.frames()}
		if n := len(t.pages); len(pg.blob) == 0 || n > 0 && fstree.Compare(t.pages[n-1].first, pg.first) >= 0 {
			d.fail()
		}
		t.pages = append(t.pages, pg)
	}
	if d.bad {
		return nil, damaged(part.index[0].pack.key(), "has a malformed index of pages")
	}
	return t, nil
}

func (t *Tree) page(i int) ([]Node, error) {
	if i == t.loaded {
		return t.nodes, nil
	}
	pg := &t.pages[i]
	b, err := t.fetch.blob(pg.blob)
	if err != nil {
		return nil, fmt.Errorf("the entries from %q on: %w", pg.first, err)
	}
	d := decoder{b: b}
	nodes := make([]Node, pg.entries)
	for j := range nodes {
		n := &nodes[j]
		n.Entry = d.entry()
		n.extents = d.extents(n.Size)
		if n.Validate() != nil || j > 0 && fstree.Compare(nodes[j-1].Path, n.Path) >= 0 {
			d.fail()
		}
	}
	if !d.done() || len(nodes) == 0 || nodes[0].Path != pg.first ||
		i+1 < len(t.pages) && fstree.Compare(nodes[len(nodes)-1].Path, t.pages[i+1].first) >= 0 {
		return nil, damaged(pg.blob[0].pack.key(), "has a malformed page of entries")
	}
	t.loaded, t.nodes = i, nodes
	return nodes, nil
}

// pageOf returns the page that would have path, or -1.
func (t *Tree) pageOf(path string) int {
	return sort.Search(len(t.pages), func(i int) bool { return fstree.Compare(t.pages[i].first, path) > 0 }) - 1
}

// locate returns the node at path and its place, or nil.
func (t *Tree) locate(path string) (n *Node, page, at int, err error) {
	if page = t.pageOf(path); page < 0 {
		return nil, 0, 0, nil
	}
	nodes, err := t.page(page)
	at, found := sort.Find(len(nodes), func(i int) int { return fstree.Compare(path, nodes[i].Path) })
	if !found {
		return nil, 0, 0, err
	}
	return &nodes[at], page, at, nil
}

// Lookup returns the node at path, or nil. A hard link is given as what it names.
func (t *Tree) Lookup(path string) (*Node, error) {
	n, _, _, err := t.locate(path)
	if n == nil {
		return nil, err
	}
	return t.follow(n)
}

func (t *Tree) follow(n *Node) (*Node, error) {
	if n.Kind != fstree.Hardlink {
		return n, nil
	}
	target, _, _, err := t.locate(n.Target)
	if err != nil {
		return nil, err
	}
	if target == nil || target.Kind == fstree.Hardlink || target.Kind == fstree.Dir {
		return nil, damaged(t.part.index[0].pack.key(), "has a hard link %q to nothing", n.Path)
	}
	same := *target
	same.Path = n.Path
	return &same, nil
}

// All yields the nodes in order, and stops after an error. They must not be changed.
func (t *Tree) All() iter.Seq2[*Node, error] {
	return func(yield func(*Node, error) bool) {
		for c := t.cursor(); ; {
			n, err := c.next()
			if errors.Is(err, io.EOF) || !yield(n, err) || err != nil {
				return
			}
		}
	}
}

type cursor struct {
	tree  *Tree
	page  int
	nodes []Node
	meter *fstree.Meter
}

func (t *Tree) cursor() *cursor {
	return &cursor{tree: t, meter: fstree.NewMeter(t.fetch.store.limits)}
}

func (c *cursor) next() (n *Node, err error) {
	if len(c.nodes) == 0 {
		if c.page == len(c.tree.pages) {
			return nil, io.EOF
		}
		if c.nodes, err = c.tree.page(c.page); err != nil {
			return nil, err
		}
		c.page++
	}
	n, c.nodes = &c.nodes[0], c.nodes[1:]
	if err := c.meter.Entry(&n.Entry); err != nil {
		return nil, err
	}
	if err := c.meter.Content(n.Path, dataSize(n.extents)); err != nil {
		return nil, err
	}
	return n, nil
}
