// Package pool starts worker processes and shares them out among runs.
package pool

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"
)

// MaxNesting is how deeply runs may be started by host functions of other runs.
const MaxNesting = 8

// spares is how many unused workers wait when each run needs a new one.
const spares = 2

// Errors of [Pool.Acquire].
var (
	ErrFull   = errors.New("the queue is full")
	ErrClosed = errors.New("the runner is closed")
)

// Config sizes a Pool. Every number must be positive, except MaxQueue.
type Config struct {
	Program Program
	// MaxWorkers bounds the runs that hold a worker. Each level of nesting may
	// go one beyond it, so that runs never wait for each other in a circle.
	MaxWorkers int
	// MaxComputing bounds those of them that are not waiting on the host.
	MaxComputing int
	MaxQueue     int
	IdleTimeout  time.Duration
	// SingleUse gives every run a process of its own.
	SingleUse bool
	// Capacity is the heap size of workers that start ahead of need.
	Capacity int64
}

// Need describes a run to the pool.
type Need struct {
	Scope    string
	Capacity int64
	Nesting  int
}

// Pool is safe for concurrent use.
type Pool struct {
	config Config
	cores  int
	exits  sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	live      map[*Worker]struct{} // until the process has been reaped
	idle      []*Worker            // least recently used first
	dying     int                  // live, and killed by the pool
	held      int
	computing int
	queue     []*waiter // for a worker, most deeply nested first
	resuming  []*waiter // for a turn to compute; they go first
	janitor   *time.Timer
}

type waiter struct {
	need    Need
	worker  *Worker
	granted chan struct{}
}

// New returns a pool whose first worker is already starting.
func New(config Config) *Pool {
	p := &Pool{config: config, cores: runtime.GOMAXPROCS(0), live: map[*Worker]struct{}{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rest(p.spawn(config.Capacity))
	return p
}

// Acquire returns a worker, which may still be starting, with a turn to compute.
func (p *Pool) Acquire(ctx context.Context, need Need) (*Worker, error) {
	w := &waiter{need: need, granted: make(chan struct{})}
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return nil, ErrClosed
	}
	place := len(p.queue)
	for place > 0 && p.queue[place-1].need.Nesting < need.Nesting {
		place--
	}
	p.queue = slices.Insert(p.queue, place, w)
	p.dispatch()
	// Runs that only wait for an evicted worker to exit are as good as admitted.
	admissible := max(0, min(p.config.MaxWorkers+need.Nesting-p.held, p.config.MaxComputing-p.computing))
	if ahead := slices.Index(p.queue, w); ahead >= p.config.MaxQueue+admissible {
		p.queue = slices.Delete(p.queue, ahead, ahead+1)
		p.mu.Unlock()
		return nil, ErrFull
	}
	p.mu.Unlock()
	if err := p.wait(ctx, w, &p.queue); err != nil {
		return nil, err
	}
	return w.worker, nil
}

func (p *Pool) wait(ctx context.Context, w *waiter, line *[]*waiter) error {
	select {
	case <-w.granted:
	default:
		select {
		case <-w.granted:
		case <-ctx.Done():
			p.mu.Lock()
			defer p.mu.Unlock()
			if i := slices.Index(*line, w); i >= 0 {
				*line = slices.Delete(*line, i, i+1)
				return ctx.Err()
			}
		}
	}
	if w.worker == nil {
		return ErrClosed
	}
	return nil
}

// Yield gives up w's turn to compute, while its run waits on the host.
func (p *Pool) Yield(w *Worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endTurn(w)
	p.dispatch()
}

// Resume waits for w's next turn to compute.
func (p *Pool) Resume(ctx context.Context, w *Worker) error {
	p.mu.Lock()
	if p.computing < p.config.MaxComputing || p.closed {
		p.beginTurn(w)
		p.mu.Unlock()
		return nil
	}
	waiting := &waiter{worker: w, granted: make(chan struct{})}
	p.resuming = append(p.resuming, waiting)
	p.mu.Unlock()
	return p.wait(ctx, waiting, &p.resuming)
}

// Release returns w. Unless it is sound, with no run in it, it is killed.
func (p *Pool) Release(w *Worker, sound bool) {
	if sound { // any other may still be reading its handshake
		w.Conn.Rest()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held--
	p.endTurn(w)
	if _, live := p.live[w]; live && sound && !p.closed && !p.config.SingleUse && !w.Conn.Buffered() {
		p.rest(w)
	} else {
		p.kill(w)
	}
	p.dispatch()
}

// Close kills every worker, those in use too, and waits until they have exited.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for w := range p.live {
		p.kill(w)
	}
	for _, w := range slices.Concat(p.queue, p.resuming) {
		close(w.granted)
	}
	p.idle, p.queue, p.resuming = nil, nil, nil
	if p.janitor != nil {
		p.janitor.Stop()
	}
	p.mu.Unlock()
	p.exits.Wait()
}

// Closed reports whether Close has been called.
func (p *Pool) Closed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closed
}

// The methods below need p.mu.

func (p *Pool) beginTurn(w *Worker) {
	p.computing++
	w.computing = true
	w.Spin = 2*p.computing <= p.cores
}

func (p *Pool) endTurn(w *Worker) {
	if w.computing {
		p.computing--
		w.computing = false
	}
}

// dispatch grants whatever can be granted.
func (p *Pool) dispatch() {
	for len(p.resuming) > 0 && p.computing < p.config.MaxComputing {
		p.beginTurn(p.resuming[0].worker)
		close(p.resuming[0].granted)
		p.resuming = p.resuming[1:]
	}
	// The first blocked waiters keep their claim while a worker exits for them.
	for blocked := 0; blocked < len(p.queue) && p.computing+blocked < p.config.MaxComputing; {
		next := p.queue[blocked]
		limit := p.config.MaxWorkers + next.need.Nesting
		if p.held+blocked >= limit {
			break
		}
		if next.worker = p.takeIdle(next.need); next.worker == nil && len(p.live) < limit {
			next.worker = p.spawn(next.need.Capacity)
		}
		if next.worker == nil {
			for blocked++; len(p.live)-p.dying+blocked > limit && len(p.idle) > 0; {
				p.evictOldest()
			}
			continue
		}
		w := next.worker
		w.Reused, w.used, w.scope = w.idleSince != time.Time{}, true, next.need.Scope
		p.held++
		p.beginTurn(w)
		close(next.granted)
		p.queue = slices.Delete(p.queue, blocked, blocked+1)
		p.refill()
	}
}

func (p *Pool) takeIdle(need Need) *Worker {
	for i := range p.idle {
		if !p.config.SingleUse { // the warmest, rather than the likeliest to have started
			i = len(p.idle) - 1 - i
		}
		if w := p.idle[i]; w.capacity == need.Capacity && (!w.used || w.scope == need.Scope) {
			p.idle = slices.Delete(p.idle, i, i+1)
			return w
		}
	}
	return nil
}

func (p *Pool) refill() {
	for p.config.SingleUse && !p.closed && len(p.queue) == 0 && len(p.idle) < spares && len(p.live) < p.config.MaxWorkers {
		p.rest(p.spawn(p.config.Capacity))
	}
}

func (p *Pool) spawn(capacity int64) *Worker {
	w := newWorker(capacity)
	p.live[w] = struct{}{}
	p.exits.Go(func() {
		w.supervise(p.config.Program)
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, w); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			w.Kill()
		}
		delete(p.live, w)
		if w.doomed {
			p.dying--
		}
		p.dispatch()
		if w.used { // or else a program that cannot start would be started forever
			p.refill()
		}
	})
	return w
}

func (p *Pool) kill(w *Worker) {
	if _, live := p.live[w]; live && !w.doomed {
		w.doomed = true
		p.dying++
	}
	w.Kill()
}

func (p *Pool) evictOldest() {
	p.kill(p.idle[0])
	p.idle = slices.Delete(p.idle, 0, 1)
}

func (p *Pool) rest(w *Worker) {
	w.idleSince = time.Now()
	p.idle = append(p.idle, w)
	if p.janitor == nil {
		p.janitor = time.AfterFunc(p.config.IdleTimeout, p.sweep)
	}
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.janitor = nil
	for len(p.idle) > 0 {
		if left := p.config.IdleTimeout - time.Since(p.idle[0].idleSince); left > 0 {
			p.janitor = time.AfterFunc(left, p.sweep)
			return
		}
		p.evictOldest()
	}
}
