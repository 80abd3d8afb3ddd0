package sandbox

import (
	"context"
	"sync"
	"time"
)

const wholeGate = 1 << 30

// change is call for work that alters the sandbox, and so must not overlap a freeze.
func (s *Sandbox) change(ctx context.Context, work func() error) error {
	return s.gated(ctx, 1, work)
}

// alone is call for work that nothing may alter the sandbox during.
func (s *Sandbox) alone(ctx context.Context, work func() error) error {
	return s.gated(ctx, wholeGate, work)
}

func (s *Sandbox) gated(ctx context.Context, share int64, work func() error) error {
	return s.call(func() error {
		if s.gate.Acquire(ctx, share) != nil {
			return context.Cause(ctx)
		}
		defer s.gate.Release(share)
		s.snaps.changed.Store(true)
		return work()
	})
}

// Pause freezes every process, and the timeouts of commands. Files can still be
// used, and the idle and lifetime limits still run. Pausing twice is no error.
// A named sandbox then takes a snapshot: if that fails, it is paused all the same.
func (s *Sandbox) Pause(ctx context.Context) error {
	if err := s.alone(ctx, func() error { return s.setPaused(ctx, true) }); err != nil || !s.savesOnStop() {
		return err
	}
	_, err := s.take(ctx, shot{})
	return err
}

// Resume continues the processes of a paused sandbox.
func (s *Sandbox) Resume(ctx context.Context) error {
	return s.alone(ctx, func() error { return s.setPaused(ctx, false) })
}

// Paused reports whether the sandbox is paused.
func (s *Sandbox) Paused() bool {
	_, stopped := s.clock.now()
	return stopped
}

// setPaused needs the whole gate.
func (s *Sandbox) setPaused(ctx context.Context, pause bool) (err error) {
	pauser, ok := s.instance.(Pauser)
	switch {
	case !ok:
		return unsupported("pause")
	case pause == s.Paused():
		return nil
	case pause:
		err = pauser.Pause(ctx)
	default:
		err = pauser.Resume(ctx)
	}
	if err == nil {
		s.clock.set(pause)
	}
	return err
}

// clock tells the time that the sandbox's processes have been free to run.
type clock struct {
	mu      sync.Mutex
	stopped time.Time     // zero while it runs
	lost    time.Duration // in earlier pauses
}

func (c *clock) set(stop bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stop {
		c.stopped = time.Now()
	} else {
		c.lost, c.stopped = c.lost+time.Since(c.stopped), time.Time{}
	}
}

func (c *clock) now() (t time.Time, stopped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped.IsZero() {
		return time.Now().Add(-c.lost), false
	}
	return c.stopped.Add(-c.lost), true
}

// after is time.AfterFunc on this clock.
func (c *clock) after(d time.Duration, f func()) (cancel func()) {
	start, _ := c.now()
	var mu sync.Mutex
	var timer *time.Timer
	canceled := false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(d, func() {
		now, stopped := c.now()
		left := d - now.Sub(start)
		mu.Lock()
		due := !canceled && left <= 0
		if stopped {
			left = max(left, 50*time.Millisecond)
		}
		if !canceled && !due {
			timer.Reset(left)
		}
		mu.Unlock()
		if due {
			f()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		canceled = true
		timer.Stop()
	}
}
