package sandbox

import (
	"context"
	"sync"
	"time"
)

const wholeGate = 1 << 30

// change is onMachine for work that alters the sandbox, and so must not overlap a freeze.
func (s *Sandbox) change(ctx context.Context, work func(*machine) error) error {
	return s.gated(ctx, 1, work)
}

// alone is onMachine for work that nothing may alter the sandbox during.
func (s *Sandbox) alone(ctx context.Context, work func(*machine) error) error {
	return s.gated(ctx, wholeGate, work)
}

func (s *Sandbox) gated(ctx context.Context, share int64, work func(*machine) error) error {
	return s.onMachine(ctx, func(m *machine) error {
		if s.gate.Acquire(ctx, share) != nil {
			return context.Cause(ctx)
		}
		defer s.gate.Release(share)
		if fate := m.ended(); fate != nil {
			return fate
		}
		s.snaps.changed.Store(true)
		return work(m)
	})
}

// Pause freezes every process, and the timeouts of commands. Files can still be
// used, and the idle and lifetime limits still run. Pausing twice is no error.
// A named sandbox then takes a snapshot: if that fails, it is paused all the same.
//
// On a back end that cannot keep a frozen sandbox, such as Kubernetes, a pause is a
// snapshot and the end of the machine. Processes end with [ErrPaused], only the workspace
// comes back, and until then files give that error too. If the snapshot fails, it runs on.
func (s *Sandbox) Pause(ctx context.Context) (unsaved error) {
	m := s.machine()
	if m.pauser == nil {
		return s.call(func() error { return s.park(ctx) })
	}
	if m.plain && s.savesOnStop() && !s.Paused() { // its programs make the snapshot
		_, unsaved = s.take(ctx, shot{})
	}
	if err := s.alone(ctx, func(m *machine) error { return s.setPaused(ctx, m.pause, true) }); err != nil {
		return err
	}
	if !m.plain && s.savesOnStop() {
		_, unsaved = s.take(ctx, shot{})
	}
	return unsaved
}

// Resume continues the processes of a paused sandbox, or gives it a new machine. Then
// the manifest's setup runs again, and after a failure the sandbox is still paused.
func (s *Sandbox) Resume(ctx context.Context) error {
	if s.machine().pauser != nil {
		return s.alone(ctx, func(m *machine) error { return s.setPaused(ctx, m.pause, false) })
	}
	if err := s.call(func() error { return s.inTurn(ctx, func() error { return s.replace(true) }) }); err != nil {
		return err
	}
	return s.alone(ctx, func(m *machine) error { return s.setPaused(ctx, m.freeze, false) })
}

// Paused reports whether the sandbox is paused.
func (s *Sandbox) Paused() bool {
	_, stopped := s.clock.now()
	return stopped
}

// setPaused needs the whole gate. Without a way to do it, it does nothing.
func (s *Sandbox) setPaused(ctx context.Context, how func(context.Context, bool) error, pause bool) error {
	if how == nil || pause == s.Paused() {
		return nil
	}
	err := how(ctx, pause)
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
	if stop != c.stopped.IsZero() {
		return
	} else if stop {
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
