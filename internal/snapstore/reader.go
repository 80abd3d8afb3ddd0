package snapstore

import (
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
)

// framesAhead is how many frames a Reader fetches before they are needed.
const framesAhead = 12

// Reader yields nodes with their contents, as an [fstree.Source] that is
// [tarfs.Mapped]. No byte leaves it before its hash is checked.
type Reader struct {
	fetch  *fetcher
	queue  chan ahead
	budget chan struct{}
	stop   chan struct{}

	node  *Node
	next  int // the first extent that is not taken from the queue
	at    int64
	chunk []byte
	err   error
}

// ahead is a node, the frame of its next extent, or the end.
type ahead struct {
	node    *Node
	frame   *frame
	started bool
	err     error
}

// read returns a Reader of nodes, which it iterates on another goroutine.
func (f *fetcher) read(nodes iter.Seq2[*Node, error]) *Reader {
	r := &Reader{fetch: f, queue: make(chan ahead, 512), budget: make(chan struct{}, framesAhead), stop: make(chan struct{}), node: &Node{}}
	go func() {
		defer close(r.queue)
		for n, err := range nodes {
			if !send(r.queue, ahead{node: n, err: err}, r.stop) || err != nil {
				return
			}
			for i := range n.extents {
				fr, started := r.fetch.start(&n.extents[i].ref)
				if started && !send(r.budget, struct{}{}, r.stop) || !send(r.queue, ahead{frame: fr, started: started}, r.stop) {
					return
				}
			}
		}
		send(r.queue, ahead{err: io.EOF}, r.stop)
	}()
	return r
}

func send[T any](to chan<- T, v T, stop <-chan struct{}) bool {
	select {
	case to <- v:
		return true
	case <-stop:
		return false
	}
}

// Close stops the reading ahead.
func (r *Reader) Close() error {
	select {
	case <-r.stop:
	default:
		close(r.stop)
		for range r.queue {
		}
		r.err = io.ErrClosedPipe
	}
	return nil
}

func (r *Reader) take() ahead {
	a := <-r.queue
	if a.started {
		<-a.frame.done
		<-r.budget
	}
	return a
}

// Next implements [fstree.Source].
func (r *Reader) Next() (fstree.Entry, error) {
	for r.err == nil {
		a := r.take()
		if r.err = a.err; r.err == nil && a.node != nil {
			r.node, r.next, r.at, r.chunk = a.node, 0, 0, nil
			return a.node.Entry, r.fetch.ctx.Err()
		}
	}
	return fstree.Entry{}, r.err
}

func (r *Reader) hole() int64 {
	switch {
	case len(r.chunk) > 0:
		return 0
	case r.next < len(r.node.extents):
		return r.node.extents[r.next].at - r.at
	}
	return r.node.Size - r.at
}

// SkipHole implements [fstree.Sparse].
func (r *Reader) SkipHole() (int64, error) {
	n := r.hole()
	r.at += n
	return n, nil
}

// Read reads the current file.
func (r *Reader) Read(p []byte) (n int, err error) {
	switch hole := r.hole(); {
	case r.at == r.node.Size:
		return 0, io.EOF
	case r.err != nil:
		return 0, r.err
	case hole > 0:
		n = int(min(hole, int64(len(p))))
		clear(p[:n])
		r.at += int64(n)
		return n, nil
	case len(r.chunk) == 0:
		if r.chunk, r.err = r.fetch.chunk(&r.node.extents[r.next].ref, r.take().frame); r.err != nil {
			return 0, r.err
		}
		r.next++
	}
	n = copy(p, r.chunk)
	r.chunk, r.at = r.chunk[n:], r.at+int64(n)
	return n, nil
}

// Extents implements [tarfs.Mapped].
func (r *Reader) Extents() []tarfs.Extent {
	list := make([]tarfs.Extent, len(r.node.extents))
	for i, x := range r.node.extents {
		list[i] = tarfs.Extent{Offset: x.at, Length: int64(x.length)}
	}
	return list
}

// Open returns the content of one file of this store.
func (s *Store) Open(ctx context.Context, n *Node) (io.ReadCloser, error) {
	r := s.newFetcher(ctx).read(func(yield func(*Node, error) bool) { yield(n, nil) })
	if _, err := r.Next(); err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// Stream writes a part to w for [fstree.Unpack]. After an error the stream has no
// end mark, so its reader fails too.
func (s *Store) Stream(ctx context.Context, w io.Writer, part *Part) error {
	return s.Source(ctx, part, func(r *Reader) error {
		out := fstree.NewWriter(w)
		if err := fstree.Copy(out, r); err != nil {
			return err
		}
		return out.Close()
	})
}

// Source lends a Reader of a part to use.
func (s *Store) Source(ctx context.Context, part *Part, use func(*Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	t, err := s.Tree(ctx, part)
	if err != nil {
		cancel()
		return err
	}
	r := t.fetch.read(t.All())
	defer r.Close() //nolint:errcheck // it cannot fail
	defer cancel()
	return use(r)
}

// Verify reads all of a snapshot. The error names the first damaged file and object.
func (s *Store) Verify(ctx context.Context, r *Record) error {
	for _, part := range []*Part{r.Workspace, r.System} {
		if err := s.Stream(ctx, io.Discard, part); err != nil {
			return fmt.Errorf("snapshot %s: %w", r.ID, err)
		}
	}
	return nil
}
