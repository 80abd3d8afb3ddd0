package kubernetes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// maxKinds bounds the kinds of sandbox that are kept warm.
	maxKinds = 4
	// warmTime is how long a pod waits before it is replaced. It bounds the life of one whose
	// owner has vanished. A kind that is not the latest is dropped when it is unused that long.
	warmTime = 10 * time.Minute
	// maxLaunches bounds how many warm pods are starting at once.
	maxLaunches = 16
)

// pool keeps pods whose channel is ready. Only this process has their keys, so that
// taking one needs no agreement with others, and no call to the API server.
type pool struct {
	backend  *Backend
	launches chan struct{}

	mu sync.Mutex
	// shelves has the latest kind first.
	shelves []*shelf
}

// shelf has the pods of one kind.
type shelf struct {
	kind  kind
	used  time.Time
	ready []*offer
	drop  context.CancelFunc
}

// offer is a pod that belongs to whoever removes it from its shelf.
type offer struct {
	pod   *pod
	taken chan struct{}
}

// take returns a pod that nobody else has had or will, or nil.
func (l *pool) take(k kind) *pod {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.shelves {
		if s.kind == k && len(s.ready) > 0 {
			o := s.ready[0]
			s.ready = slices.Delete(s.ready, 0, 1)
			close(o.taken)
			return o.pod
		}
	}
	return nil
}

// want keeps a kind warm. It is for one that has been seen to start. The caller holds backend.work.
func (l *pool) want(k kind) {
	b := l.backend
	if b.config.Warm == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var s *shelf
	if i := slices.IndexFunc(l.shelves, func(s *shelf) bool { return s.kind == k }); i >= 0 {
		s = l.shelves[i]
		l.shelves = slices.Delete(l.shelves, i, i+1)
	} else {
		ctx, drop := context.WithCancel(b.life)
		s = &shelf{kind: k, drop: drop}
		for range b.config.Warm {
			b.work.Go(func() { l.stock(ctx, s) })
		}
	}
	s.used = time.Now()
	l.shelves = slices.Insert(l.shelves, 0, s)
	l.trim()
}

// trim drops the kinds that are no longer wanted. The caller holds l.mu.
func (l *pool) trim() {
	for n := len(l.shelves); n > maxKinds || n > 1 && time.Since(l.shelves[n-1].used) > warmTime; n-- {
		l.shelves[n-1].drop()
		l.shelves = l.shelves[:n-1]
	}
}

// stock keeps one place on a shelf filled. Its errors go nowhere: a Start that finds the
// shelf empty makes a pod of its own, and meets them itself.
func (l *pool) stock(ctx context.Context, s *shelf) {
	for delay := time.Duration(0); sleep(ctx, delay); {
		select {
		case l.launches <- struct{}{}:
		case <-ctx.Done():
			return
		}
		p, err := l.backend.launch(ctx, s.kind, warmTime, func(sandbox.Progress) {})
		<-l.launches
		if err == nil && l.offer(ctx, s, p) {
			delay = 0
		} else {
			delay = min(2*delay+time.Second, time.Minute)
		}
		l.mu.Lock()
		l.trim()
		l.mu.Unlock()
	}
}

// offer waits until p is taken, or else removes it. It returns false if p failed first.
func (l *pool) offer(ctx context.Context, s *shelf, p *pod) bool {
	o := &offer{p, make(chan struct{})}
	l.mu.Lock()
	s.ready = append(s.ready, o)
	l.mu.Unlock()
	select {
	case <-o.taken:
	case <-p.life.Done():
	case <-time.After(warmTime):
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(s.ready, o)
	if i < 0 {
		return true
	}
	s.ready = slices.Delete(s.ready, i, i+1)
	sound := p.life.Err() == nil
	p.end(errRemoved)
	return sound
}

func (l *pool) count() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.shelves {
		n += len(s.ready)
	}
	return n
}
