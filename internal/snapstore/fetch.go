package snapstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
)

const cachedFrames = 48

// fetcher reads chunks, and keeps the frames that it used last.
type fetcher struct {
	ctx   context.Context
	store *Store

	mu      sync.Mutex
	headers map[packID]func() (*packHeader, error)
	frames  map[frameID]*frame
	clock   int64
}

type frameID struct {
	pack  packID
	frame uint8
}

// frame is decompressed data that may still be on its way.
type frame struct {
	done chan struct{}
	data []byte
	err  error
	used int64 // guarded by fetcher.mu
}

func (s *Store) newFetcher(ctx context.Context) *fetcher {
	return &fetcher{ctx: ctx, store: s, headers: map[packID]func() (*packHeader, error){}, frames: map[frameID]*frame{}}
}

// start returns the frame of r, and whether it had to be asked for.
func (f *fetcher) start(r *ref) (fr *frame, started bool) {
	id := frameID{r.pack, r.frame}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.clock++
	if fr = f.frames[id]; fr != nil {
		fr.used = f.clock
		return fr, false
	}
	if len(f.frames) >= cachedFrames {
		var oldest frameID
		used := f.clock
		for id, fr := range f.frames {
			if fr.used < used {
				oldest, used = id, fr.used
			}
		}
		delete(f.frames, oldest)
	}
	if f.headers[id.pack] == nil {
		f.headers[id.pack] = sync.OnceValues(func() (*packHeader, error) { return f.store.readHeader(f.ctx, id.pack) })
	}
	header := f.headers[id.pack]
	fr = &frame{done: make(chan struct{}), used: f.clock}
	f.frames[id] = fr
	go func() {
		defer close(fr.done)
		var h *packHeader
		if h, fr.err = header(); fr.err == nil {
			fr.data, fr.err = f.load(id, h)
		}
	}()
	return fr, true
}

func (f *fetcher) load(id frameID, h *packHeader) ([]byte, error) {
	size := int64(h.frames[id.frame])
	if size == 0 {
		return nil, damaged(id.pack.key(), "has no frame %d", id.frame)
	}
	packed, err := f.store.readPack(f.ctx, id.pack, h.frameAt(id.frame), size)
	if err != nil {
		return nil, err
	}
	if int64(len(packed)) < size {
		return nil, damaged(id.pack.key(), "is cut short")
	}
	data, err := decompressor().DecodeAll(packed, nil)
	if err != nil {
		return nil, damaged(id.pack.key(), "has a broken frame %d", id.frame)
	}
	return data, nil
}

// chunk returns the verified bytes of r, which must not be changed.
func (f *fetcher) chunk(r *ref, fr *frame) ([]byte, error) {
	for seen := (*packHeader)(nil); ; {
		data, err := fr.chunk(r)
		if !errors.Is(err, ErrDamaged) {
			return data, err
		}
		// A collection moves frames within their pack. It is damage only if a read fails
		// and the pack's header is the same before and after.
		now, headerErr := f.store.readHeader(f.ctx, r.pack)
		if headerErr != nil {
			return nil, headerErr
		} else if seen != nil && *seen == *now {
			return nil, err
		}
		seen = now
		f.mu.Lock()
		f.headers[r.pack] = func() (*packHeader, error) { return now, nil }
		delete(f.frames, frameID{r.pack, r.frame})
		f.mu.Unlock()
		fr, _ = f.start(r)
	}
}

func (fr *frame) chunk(r *ref) ([]byte, error) {
	if <-fr.done; fr.err != nil {
		return nil, fr.err
	}
	if end := r.offset + r.length; int(end) <= len(fr.data) && sha256.Sum256(fr.data[r.offset:end]) == r.hash {
		return fr.data[r.offset:end], nil
	}
	return nil, damaged(r.pack.key(), "has a chunk in frame %d that does not match its hash", r.frame)
}

// blob reads a page or an index.
func (f *fetcher) blob(list []extent) (data []byte, err error) {
	for i := range list {
		fr, _ := f.start(&list[i].ref)
		chunk, err := f.chunk(&list[i].ref, fr)
		if err != nil || len(list) == 1 {
			return chunk, err
		}
		data = append(data, chunk...)
	}
	return data, nil
}
