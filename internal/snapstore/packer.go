package snapstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// packer stores the chunks of one save. It hashes on the caller's goroutine, and
// compresses and uploads on others.
type packer struct {
	ctx     context.Context
	store   *Store
	known   map[digest]place        // chunks of this save, and of its parent
	packs   map[packID]*packVersion // what those places share
	catalog *catalogView            // nil until it is worth loading
	chunker chunker
	buf     []byte

	pack        *openPack
	frame       []byte
	compressing chan struct{}
	uploads     *errgroup.Group
	cancel      context.CancelFunc
	stored      atomic.Int64
}

type openPack struct {
	id     packID
	chunks []ref
	frames [packFrames][]byte
	count  uint8
	raw    int
	ready  sync.WaitGroup
}

var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *Store) newPacker(ctx context.Context) *packer {
	p := &packer{store: s, known: map[digest]place{}, packs: map[packID]*packVersion{}, compressing: make(chan struct{}, 2*workers())}
	ctx, p.cancel = context.WithCancel(ctx)
	p.uploads, p.ctx = errgroup.WithContext(ctx)
	p.uploads.SetLimit(2)
	p.chunker.put = p.put
	return p
}

// learn offers stored chunks for reuse.
func (p *packer) learn(list []extent) {
	for i := range list {
		p.remember(&list[i].ref)
	}
}

func (p *packer) remember(r *ref) {
	if p.packs[r.pack] == nil {
		p.packs[r.pack] = &packVersion{id: r.pack}
	}
	p.known[r.hash] = place{p.packs[r.pack], r.offset, r.length, r.frame}
}

func (p *packer) put(data []byte) (ref, error) {
	hash := sha256.Sum256(data)
	if at, ok := p.known[hash]; ok {
		return at.ref(hash), nil
	}
	if r, ok := p.catalog.find(hash); ok {
		return r, nil
	}
	if p.pack == nil {
		p.pack = &openPack{}
		_, _ = rand.Read(p.pack.id[:]) // it never fails
	}
	if p.frame == nil {
		p.frame = (*frameBuffers.Get().(*[]byte))[:0]
	}
	r := ref{hash, p.pack.id, p.pack.count, uint32(len(p.frame)), uint32(len(data))}
	p.frame = append(p.frame, data...)
	p.pack.chunks = append(p.pack.chunks, r)
	p.remember(&r)
	if len(p.frame) >= frameTarget || len(p.pack.chunks) >= packChunks {
		p.endFrame()
		return r, context.Cause(p.ctx)
	}
	return r, nil
}

func (p *packer) endFrame() {
	if p.frame == nil {
		return
	}
	pack, raw, slot := p.pack, p.frame, p.pack.count
	p.frame, pack.count, pack.raw = nil, slot+1, pack.raw+len(raw)
	p.compressing <- struct{}{}
	pack.ready.Go(func() {
		scratch := frameBuffers.Get().(*[]byte)
		*scratch = compressor().EncodeAll(raw, (*scratch)[:0])
		pack.frames[slot] = append([]byte(nil), *scratch...)
		frameBuffers.Put(scratch)
		frameBuffers.Put(&raw)
		<-p.compressing
	})
	if pack.count == packFrames || pack.raw >= packTarget || len(pack.chunks) >= packChunks {
		p.endPack()
	}
}

func (p *packer) endPack() {
	pack := p.pack
	if p.pack = nil; pack == nil {
		return
	}
	p.uploads.Go(func() error {
		pack.ready.Wait()
		parts := encodePack(pack.chunks, pack.frames[:pack.count])
		for _, part := range parts {
			p.stored.Add(int64(len(part)))
		}
		return p.store.blobs.Put(p.ctx, pack.id.key(), parts...)
	})
}

// file stores the content of e. The meter is charged for short holes, which are
// stored, and for each long one as if it were short, which bounds the extents.
func (p *packer) file(e *fstree.Entry, content io.Reader, meter *fstree.Meter) ([]extent, error) {
	if p.buf == nil {
		p.buf = make([]byte, 128<<10)
	}
	err := fstree.EachRun(content, e.Size, p.buf, func(at int64, data []byte) error {
		if err := meter.Content(e.Path, min(at-p.chunker.end(), minHole)+int64(len(data))); err != nil {
			return err
		}
		return p.chunker.write(at, data)
	})
	if err == nil {
		err = meter.Content(e.Path, min(e.Size-p.chunker.end(), minHole))
	}
	if err != nil {
		return nil, err
	}
	return p.chunker.finish(e.Size)
}

// blob stores a page or an index.
func (p *packer) blob(data []byte) ([]extent, error) {
	if err := p.chunker.write(0, data); err != nil {
		return nil, err
	}
	return p.chunker.finish(int64(len(data)))
}

// finish waits until all is stored.
func (p *packer) finish() error {
	p.endFrame()
	p.endPack()
	return p.uploads.Wait()
}

// close stops the uploads, and waits for them.
func (p *packer) close() {
	p.cancel()
	_ = p.uploads.Wait() // put or finish has reported it
}
