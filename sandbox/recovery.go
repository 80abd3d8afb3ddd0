package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// LostError says that the machine below a sandbox has ended unasked, as a pod does when
// it is evicted. The sandbox is still open, and goes on from its last snapshot: its
// processes and all later changes are gone. Only a back end that pauses by snapshot
// gives it: on any other the sandbox closes.
//
// The calls that were under way get it. If there were none, the next call does, and
// does nothing else. It is also the error of every background process that was running.
type LostError struct {
	// Reason is why, as the back end tells it.
	Reason string
	// Snapshot is what the sandbox goes back to. Without one it starts empty.
	Snapshot string
	// Saved is when its files were last known to be those.
	Saved time.Time

	noticed time.Time
}

func (e *LostError) Error() string {
	back := "it had no snapshot, so it starts empty"
	if e.Snapshot != "" {
		back = "it goes back to snapshot " + e.Snapshot
	}
	if e.Snapshot != "" && !e.noticed.IsZero() {
		back += fmt.Sprintf(", which has its files of %v earlier", e.noticed.Sub(e.Saved).Round(time.Second))
	}
	return fmt.Sprintf("the sandbox was lost (%s): %s, and its processes and later changes are gone", e.Reason, back)
}

// errParked is the fate of a machine that a pause has ended.
var errParked = fmt.Errorf("%w, which on this back end ends its processes, and puts its files away until it is resumed", ErrPaused)

// Restarts counts the times that all processes, interpreters included, have ended while
// the sandbox stayed open: by a loss, or by a pause where that is a snapshot. It rises as
// soon as they are gone.
func (s *Sandbox) Restarts() int { return int(s.restarts.Load()) }

// watch notices the loss of a disposable machine also while nothing is called.
func (s *Sandbox) watch(m *machine) {
	select {
	case <-m.Done():
		_ = s.retire(m)
	case <-s.life.Done():
	}
}

// retire ends a disposable machine, unless it has a fate already, and returns its fate.
func (s *Sandbox) retire(m *machine) error {
	if fate := m.ended(); fate != nil {
		return fate
	}
	failure := m.close() // first, so that a snapshot of it gives way
	s.snaps.mu.Lock()
	defer s.snaps.mu.Unlock()
	if fate := cmp.Or(m.ended(), s.Err()); fate != nil {
		return fate
	}
	lost := &LostError{Reason: m.why(cmp.Or(failure, errStopped)).Error(), Snapshot: s.LastSnapshot(), Saved: s.snaps.saved, noticed: time.Now()}
	s.clock.set(false)
	s.restarts.Add(1)
	s.untold.Store(lost)
	m.fate.Store(new(error(lost)))
	return lost
}

// tell notes that err is on its way to a caller.
func (s *Sandbox) tell(err error) error {
	if lost, ok := errors.AsType[*LostError](err); ok {
		s.untold.CompareAndSwap(lost, nil)
	}
	return err
}

// ready returns the machine for a call, after it has replaced one that was lost.
func (s *Sandbox) ready(ctx context.Context) (*machine, error) {
	m := s.machine()
	if m.pauser != nil || !m.over() && s.untold.Load() == nil {
		return m, nil
	} else if errors.Is(m.ended(), errParked) {
		return nil, errParked
	}
	if err := s.inTurn(ctx, func() error { return s.replace(false) }); err != nil {
		return nil, err
	}
	m = s.machine()
	if lost := s.untold.Swap(nil); lost != nil {
		return nil, lost
	}
	return m, nil
}

// inTurn does work that replaces the machine, one at a time. It goes on without a caller
// who gives up, or one with a short deadline would never get a machine.
func (s *Sandbox) inTurn(ctx context.Context, work func() error) error {
	done, err := s.use()
	if err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		done()
		return context.Cause(ctx)
	}
	result := make(chan error, 1)
	go func() {
		defer done()
		defer func() { <-s.turn }()
		result <- work()
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// replace needs the turn. After a failure the next call tries again, unless the snapshot is gone.
func (s *Sandbox) replace(resume bool) error {
	old := s.machine()
	if !old.over() {
		return nil
	}
	fate := s.retire(old)
	if s.Err() != nil || errors.Is(fate, errParked) && !resume {
		return fate
	}
	err := s.rebuild(s.life)
	if err != nil {
		err = &native.HostError{Public: "the sandbox could not be started again", Err: err}
	}
	if lost, ok := errors.AsType[*LostError](fate); ok && err != nil {
		err = fmt.Errorf("the sandbox was lost (%s), and cannot be rebuilt: %w", lost.Reason, err)
	} else if err != nil {
		err = fmt.Errorf("resume the sandbox: %w", err)
	}
	if errors.Is(err, snapstore.ErrNotFound) {
		go s.end(err)
	}
	return err
}

// rebuild gives the sandbox a new machine with the files of its last snapshot.
func (s *Sandbox) rebuild(ctx context.Context) (err error) {
	f, err := s.refetch(ctx)
	defer f.close()
	if err != nil {
		return err
	}
	spec := s.spec
	s.boots++
	spec.ID, spec.Progress = s.id+"r"+strconv.Itoa(s.boots), func(Progress) {}
	m, err := s.boot(ctx, s.snaps.backend, spec, native.Start{})
	if err != nil {
		return err
	}
	var stamps *snapstore.Stamps
	if err = s.checkLimits(m); err == nil {
		stamps, err = f.fill(ctx, m, spec.Progress)
	}
	if err == nil {
		s.snaps.mu.Lock()
		s.snaps.stamps, s.snaps.saved = [2]*snapstore.Stamps{stamps}, time.Now()
		s.snaps.midPatch.Store(false)
		s.snaps.mu.Unlock()
		err = s.install(ctx, m)
	}
	if err != nil {
		return errors.Join(err, m.close())
	}
	go s.watch(m)
	return nil
}

// park is a pause by snapshot. After an error the sandbox runs on.
func (s *Sandbox) park(ctx context.Context) error {
	m, err := s.ready(ctx)
	if errors.Is(err, errParked) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = s.take(ctx, shot{on: m, park: true})
	return err
}
