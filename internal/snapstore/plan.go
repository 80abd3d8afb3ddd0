package snapstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// plan is one part on its way from a listing to stored pages.
type plan struct {
	packer   *packer
	old      *Tree
	stamps   *Stamps      // of old, or nil
	pristine fstree.Stamp // of old
	meter    *fstree.Meter
	shape    shape
	disown   bool
	drafts   []draft

	wantedBytes int64
	scratch     encoder
}

// draft is a page of the new tree: one of the old, or nodes until it is sealed.
type draft struct {
	page
	stamps pageStamps
	data   []byte // of a sealed page, yet to be stored

	nodes  []Node
	wanted []*Node
}

// list compares the live tree with the old one, and notes which contents it needs.
func (p *plan) list(ctx context.Context, src Source) error {
	listing, err := src.List(ctx)
	if err != nil {
		return err
	}
	defer listing.Close()
	r := fstree.NewListingReader(listing, p.packer.store.limits)
	nodes := make([]Node, 0, 2*pageAverage)
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) && p.shape.last != "" {
			return p.draft(nodes)
		} else if errors.Is(err, io.EOF) {
			return fmt.Errorf("%w: the listing is empty", fstree.ErrInvalid)
		}
		if err == nil {
			err = p.shape.check(&e)
		}
		if p.disown {
			disown(&e)
		}
		if p.shape.layer && e.Kind == fstree.Dir && !strings.Contains(e.Path, "/") {
			e.ModTime = 0 // the roots of a system's overlays are made at each start
		}
		if nodes = append(nodes, Node{Entry: e}); err == nil && endsPage(e.Path, len(nodes)) {
			err, nodes = p.draft(nodes), nodes[:0]
		}
		if err != nil {
			return err
		}
	}
}

func (p *plan) draft(nodes []Node) error {
	if len(nodes) == 0 {
		return nil
	}
	if i := p.old.pageOf(nodes[0].Path); i >= 0 && p.stamps != nil {
		if seen := hashListing(nodes, &p.scratch); seen != (digest{}) && seen == p.stamps.pages[i].seen {
			p.drafts = append(p.drafts, draft{page: p.old.pages[i], stamps: p.stamps.pages[i]})
			return p.meter.Content(nodes[0].Path, p.old.pages[i].data)
		}
	}
	nodes = slices.Clone(nodes)
	p.drafts = append(p.drafts, draft{nodes: nodes})
	d := &p.drafts[len(p.drafts)-1]
	if i := p.old.pageOf(nodes[0].Path); i >= 0 {
		p.packer.learn(p.old.pages[i].blob)
	}
	for i := range nodes {
		n := &nodes[i]
		if n.Size == 0 {
			continue
		}
		old, page, at, err := p.old.locate(n.Path)
		if err != nil {
			return err
		}
		if old != nil && n.Stamp != (fstree.Stamp{}) && n.Size == old.Size && n.ModTime == old.ModTime &&
			(n.Stamp == p.pristine || p.stamps != nil && n.Stamp == p.stamps.pages[page].stamps[at]) {
			n.extents = old.extents
			if err := p.meter.Content(n.Path, dataSize(n.extents)); err != nil {
				return err
			}
			continue
		}
		if old != nil {
			p.packer.learn(old.extents)
		}
		d.wanted, p.wantedBytes = append(d.wanted, n), addSize(p.wantedBytes, n.Size)
	}
	if d.wanted == nil {
		return p.seal(d)
	}
	return nil
}

// seal encodes a draft whose contents are known, which takes a third of the memory.
func (p *plan) seal(d *draft) (err error) {
	if nodes := slices.DeleteFunc(d.nodes, func(n Node) bool { return n.Kind == 0 }); len(nodes) > 0 {
		d.stamps = stampPage(nodes, &p.scratch)
		d.page, d.data, err = encodePage(nodes, &p.scratch)
	}
	d.nodes, d.wanted = nil, nil
	return err
}

// read stores the contents that list found wanting.
func (p *plan) read(ctx context.Context, src Source) error {
	if p.wantedBytes == 0 {
		return nil
	}
	var request bytes.Buffer
	w := fstree.NewListingWriter(&request)
	for i := range p.drafts {
		for _, n := range p.drafts[i].wanted {
			_ = w.Add(fstree.Entry{Path: n.Path, Kind: fstree.File}, nil) // Close reports it
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	contents, err := src.Contents(ctx, request.Bytes())
	if err != nil {
		return err
	}
	defer contents.Close()
	r := fstree.NewReader(contents, p.packer.store.limits)
	e, err := r.Next()
	for i := range p.drafts {
		for _, n := range p.drafts[i].wanted {
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			} else if err != nil || e.Path != n.Path || e.Kind != fstree.File {
				if n.Kind = 0; p.shape.linked[n.Path] { // it has vanished from a tree that is not frozen
					return fmt.Errorf("%q, which has hard links, vanished while it was saved", n.Path)
				}
				continue
			}
			if e.Size != n.Size || e.ModTime != n.ModTime {
				n.Size, n.ModTime, n.Stamp = e.Size, e.ModTime, fstree.Stamp{}
			}
			if n.extents, err = p.packer.file(&n.Entry, r, p.meter); err != nil {
				return fmt.Errorf("%q: %w", n.Path, err)
			}
			e, err = r.Next()
		}
		if err := p.seal(&p.drafts[i]); err != nil {
			return err
		}
	}
	if err == nil {
		return fmt.Errorf("%w: %q was sent and not asked for", fstree.ErrInvalid, e.Path)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// write stores the new pages and the index.
func (p *plan) write(uses frameSet) (*Part, *Stamps, error) {
	p.packer.endFrame() // so that reading pages decompresses no files
	p.packer.learn(p.old.part.index)
	var pages []page
	stamps := &Stamps{}
	for i := range p.drafts {
		d := &p.drafts[i]
		err := p.seal(d)
		if err == nil && d.data != nil {
			d.blob, err = p.packer.blob(d.data)
			d.uses.addExtents(d.blob)
		}
		if err != nil {
			return nil, nil, err
		} else if d.entries > 0 {
			pages, stamps.pages = append(pages, d.page), append(stamps.pages, d.stamps)
		}
	}
	part, err := p.packer.index(pages, uses)
	if err != nil {
		return nil, nil, err
	}
	stamps.tree = part.Digest()
	return part, stamps, nil
}
