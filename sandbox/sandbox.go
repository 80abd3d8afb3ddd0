package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/native"
)

// Sandbox is a running sandbox. It is safe for concurrent use, and must be closed.
type Sandbox struct {
	id, name    string
	env         map[string]string
	limits      Limits
	outputAsked bool
	unenforced  []Unenforced

	traits  native.Traits
	spec    Spec // of its first machine
	current atomic.Pointer[machine]
	gateway *egress.Gateway
	wall    firewall
	claim   native.Claim // nil without a name

	// turn is held to replace a disposable machine, and guards boots. It comes before snaps.mu.
	turn     chan struct{}
	boots    int
	restarts atomic.Int64
	untold   atomic.Pointer[LostError] // a loss that no caller has been given

	recording sync.Mutex
	record    record

	manifest manifestState
	snaps    snapshotState

	// gate is shared by calls that change files or start commands, and is taken
	// whole to freeze the sandbox.
	gate  *semaphore.Weighted
	clock clock

	// life ends, with the reason, as soon as the sandbox starts to close.
	life     context.Context
	endLife  context.CancelCauseFunc
	closing  sync.Once
	done     chan struct{}
	closeErr error
	// supervised says that the end of its machine will be noticed.
	supervised atomic.Bool

	mu           sync.Mutex
	calls        int       // under way
	lastCall     time.Time // when the last one ended
	processes    []*Process
	starting     int // background processes that are not yet listed
	lastID       int
	interpreters int // that are open
}

func newSandbox(id, name string) *Sandbox {
	s := &Sandbox{id: id, name: name, gate: semaphore.NewWeighted(wholeGate), done: make(chan struct{}), turn: make(chan struct{}, 1)}
	s.record = record{Version: recordVersion, Created: time.Now().UTC()}
	s.life, s.endLife = context.WithCancelCause(context.Background())
	return s
}

// ID is different each time that a sandbox is opened.
func (s *Sandbox) ID() string { return s.id }

// Name is that of the [Config].
func (s *Sandbox) Name() string { return s.name }

// Limits returns the limits in force. One that is not enforced is zero.
func (s *Sandbox) Limits() Limits { return s.limits }

// Unenforced lists the default limits that this machine cannot enforce.
func (s *Sandbox) Unenforced() []Unenforced { return slices.Clone(s.unenforced) }

// Done is closed once the sandbox has ended and has been cleaned up.
func (s *Sandbox) Done() <-chan struct{} { return s.done }

// Err is nil while the sandbox runs. Then it matches [ErrClosed], and says why.
func (s *Sandbox) Err() error { return context.Cause(s.life) }

// Close ends every process and every call. A named sandbox keeps its files and takes
// a snapshot of them, and any other loses them. Close may be called again.
func (s *Sandbox) Close() error {
	s.end(nil)
	return s.closeErr
}

// errStopped is why a sandbox ends whose back end did so unasked.
var errStopped = errors.New("it stopped unexpectedly")

func (s *Sandbox) end(cause error) {
	s.closing.Do(func() {
		defer close(s.done)
		switch {
		case errors.Is(cause, errStopped): // only the back end's Close can say why
			s.closeErr = errors.Join(s.release(), s.tidySnapshots())
			s.endLife(fmt.Errorf("%w: %w", ErrClosed, errors.Join(cause, s.closeErr)))
			return
		case cause != nil:
			s.endLife(fmt.Errorf("%w: %w", ErrClosed, cause))
		default:
			s.endLife(ErrClosed)
		}
		s.turn <- struct{}{} // a machine that is being built has been told to stop
		defer func() { <-s.turn }()
		s.closeErr = errors.Join(s.lastSnapshot(cause), s.release(), s.tidySnapshots())
	})
}

// release frees whatever has been made so far.
func (s *Sandbox) release() (err error) {
	if m := s.machine(); m != nil && m.ended() == nil {
		err = m.close()
	}
	if s.gateway != nil {
		err = errors.Join(err, s.gateway.Close())
	}
	if s.claim != nil {
		s.recording.Lock()
		defer s.recording.Unlock()
		err = errors.Join(err, s.claim.Release())
	}
	return err
}

// supervise ends the sandbox when its time is up, or its back end fails.
func (s *Sandbox) supervise() {
	s.lastCall = time.Now()
	s.supervised.Store(true)
	m := s.machine()
	stopped := m.Done()
	if m.pauser == nil {
		stopped = nil
		go s.watch(m)
	}
	go func() {
		lifetime, idle := time.NewTimer(s.limits.Lifetime), time.NewTimer(s.limits.Idle)
		defer lifetime.Stop()
		defer idle.Stop()
		for s.Err() == nil {
			select {
			case <-s.life.Done():
			case <-stopped:
				s.end(m.why(errStopped))
			case <-lifetime.C:
				s.end(s.limits.exceeded(LimitLifetime))
			case <-idle.C:
				if left := s.idleLeft(); left > 0 {
					idle.Reset(left)
				} else {
					s.end(s.limits.exceeded(LimitIdle))
				}
			}
		}
	}()
}

func (s *Sandbox) idleLeft() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls > 0 {
		return s.limits.Idle
	}
	return s.limits.Idle - time.Since(s.lastCall)
}

// use keeps the sandbox from being idle until done is called.
func (s *Sandbox) use() (done func(), err error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.calls++
	s.mu.Unlock()
	return sync.OnceFunc(func() {
		s.mu.Lock()
		s.calls--
		s.lastCall = time.Now()
		s.mu.Unlock()
	}), nil
}

// call does the work of a method.
func (s *Sandbox) call(work func() error) error {
	done, err := s.use()
	if err != nil {
		return err
	}
	defer done()
	return s.explain(work())
}

// explain puts the reason for the sandbox's end in place of what that broke.
func (s *Sandbox) explain(err error) error {
	if err == nil {
		return nil
	}
	if m := s.machine(); s.supervised.Load() && m.pauser != nil {
		select {
		case <-m.Done():
			<-s.life.Done()
		default:
		}
	}
	if ended := s.Err(); ended != nil {
		return ended
	}
	return s.valued(err)
}

// valued adds the value to a back end's limit.
func (s *Sandbox) valued(err error) error {
	if limit := (*LimitError)(nil); errors.As(err, &limit) && limit.value == "" && s.limits.number(limit.Limit) != 0 {
		limit.value = s.limits.show(limit.Limit)
	}
	return err
}
