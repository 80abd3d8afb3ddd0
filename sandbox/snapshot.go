package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// SnapshotConfig says where a sandbox's snapshots go, and which it takes by itself.
type SnapshotConfig struct {
	// Store defaults to the folder snapshots in the state folder, which all back ends share.
	Store *snapshot.Store
	When  SnapshotTime
	// Keep is how many of its newest automatic snapshots a sandbox keeps at least.
	// Zero means 20. Those of a sandbox without a name are deleted when it closes.
	Keep int
	// Copy gives a fork its own copy of the workspace, which takes time and counts
	// towards its disk. By default large workspaces are shared, below an overlay, where
	// renaming one of their folders gives EXDEV, and a write breaks a hard link.
	Copy bool
}

// SnapshotTime is when a sandbox takes a snapshot by itself, if anything has changed.
type SnapshotTime int

const (
	// SnapshotOnStop is when a named sandbox is paused, is closed, or reaches its idle
	// or lifetime limit. Any sandbox also saves what its manifest made, for [Sandbox.Changes].
	SnapshotOnStop SnapshotTime = iota
	// SnapshotEachStep is also after each Run, cell and call that changes files, and at the
	// end of each background process, with or without a name. It is taken before the call,
	// or the process's Wait, returns: so what has returned without an error is in the store.
	SnapshotEachStep
	// SnapshotNever leaves only the snapshots that calls ask for, and those that a back end
	// other than local cannot do without: of a new name, of a pause, and of a name that has no other files.
	SnapshotNever
)

// ErrConflict is matched by the error for a snapshot of a named sandbox that has
// meanwhile been saved from elsewhere. The files are kept as a snapshot without a
// name, which the error gives, and the next [Open] follows the other.
var ErrConflict = errors.New("the sandbox has been saved from another machine")

// snapshotState is what a sandbox knows of its snapshots.
type snapshotState struct {
	backend  Backend
	config   Config
	restored Restored
	// changed is set once anything may have changed since the sandbox was opened.
	changed atomic.Bool
	// patching is held during a patch, and midPatch is set until that is known to be whole.
	patching sync.Mutex
	midPatch atomic.Bool
	last     atomic.Value // the id of the snapshot that the files last equalled

	// begun counts the snapshots that have had the sandbox to themselves.
	begun atomic.Uint64

	// mu is held while one is taken, and guards the rest. It comes before the gate.
	mu      sync.Mutex
	covered uint64    // the number in begun of the last that was saved
	saved   time.Time // when the files last equalled a snapshot, or were none
	stale   bool      // the files may be newer than the latest snapshot, since one was opened
	stamps  [2]*snapstore.Stamps
	temp    string // the name in the store for snapshots that end with the sandbox
	origin  string // what a sandbox without a name began with: "" for nothing
	pruned  bool
	// handedOver says that the next Open takes the last snapshot.
	handedOver atomic.Bool
}

// noOrigin stands for a beginning that was not saved.
const noOrigin = "?"

var stampNames = [2]string{"workspace.stamps", "system.stamps"}

// notSystem is the log of patches, which has old contents of ephemeral files.
var notSystem = []string{"root/var/lib/paddock/patches"}

func (c Config) store(backend Backend) (*snapshot.Store, error) {
	if c.Snapshots.Store != nil {
		return c.Snapshots.Store, nil
	}
	return traitsOf(backend).Store()
}

func (s *Sandbox) store() (*snapstore.Store, error) {
	store, err := s.snaps.config.store(s.snaps.backend)
	return (*snapstore.Store)(store), err
}

// Snapshot saves the workspace, without its ephemeral entries, and what has been
// installed. The sandbox is frozen while its files are read. The snapshot is pinned:
// it stays until it is deleted from the store.
func (s *Sandbox) Snapshot(ctx context.Context) (snapshot.Info, error) {
	return s.describe(ctx, shot{pinned: true})
}

// Checkpoint takes an automatic snapshot now: one that is deleted with the sandbox, or
// when newer ones take its place. A named fork of it does not depend on it.
func (s *Sandbox) Checkpoint(ctx context.Context) (snapshot.Info, error) {
	return s.describe(ctx, shot{})
}

// snapshotAs saves a sandbox without a name as the latest of one, and without its record.
func (s *Sandbox) snapshotAs(ctx context.Context, name string) (snapshot.Info, error) {
	return s.describe(ctx, shot{as: name})
}

func (s *Sandbox) describe(ctx context.Context, how shot) (snapshot.Info, error) {
	id, err := s.take(ctx, how)
	if err != nil {
		return snapshot.Info{}, err
	}
	store, _ := s.store() // take has had it
	return (*snapshot.Store)(store).Get(ctx, id)
}

// LastSnapshot returns the id of the latest snapshot that the sandbox took, or else of
// the one that it started from, or else nothing. It also works after Close.
func (s *Sandbox) LastSnapshot() string {
	id, _ := s.snaps.last.Load().(string)
	return id
}

// afterStep ends a call that ran code or changed files on m, with the outcome err. No gate may be held.
func (s *Sandbox) afterStep(ctx context.Context, m *machine, err error) error {
	c := s.snaps.config
	if c.Snapshots.When != SnapshotEachStep || c.forSetup || err != nil && (ctx.Err() != nil || s.Err() != nil || m.ended() != nil) {
		return err
	}
	if _, unsaved := s.take(ctx, shot{on: m, since: s.snaps.begun.Load() + 1}); unsaved != nil {
		return errors.Join(err, &native.HostError{Public: "the sandbox's files could not be saved afterwards", Err: unsaved})
	}
	return err
}

// automatic reports whether the sandbox may take snapshots by itself.
func (s *Sandbox) automatic() bool {
	c := s.snaps.config
	return c.Snapshots.When != SnapshotNever && !c.forSetup
}

func (s *Sandbox) savesOnStop() bool { return s.name != "" && s.automatic() || s.onlySnapshots() }

// shot describes a snapshot to take. The zero value is an automatic one.
type shot struct {
	pinned, origin bool
	as             string
	// aside keeps the snapshot out of the name's history, and pins it.
	aside bool
	// keepAll prunes nothing, since the caller is about to use an older snapshot.
	keepAll bool
	// spare is the one older snapshot that it is about to use.
	spare string
	// on, if set, is the machine whose files are meant: it is not replaced if it is lost.
	on *machine
	// since, if set, lets a snapshot of at least that number do, so that steps share them.
	since uint64
	// park ends the machine once it is saved.
	park bool
}

// take freezes the sandbox and saves it.
func (s *Sandbox) take(ctx context.Context, how shot) (id string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err = s.call(func() error {
		m := how.on
		if m == nil {
			if m, err = s.ready(ctx); errors.Is(err, errParked) {
				m = s.machine()
			} else if err != nil {
				return err
			}
		}
		id, err = s.shoot(ctx, m, how)
		if errors.Is(m.ended(), errParked) {
			return err
		} else if err = s.explainOn(m, err); how.since != 0 {
			return err // which may be that of a process that nobody waits for
		}
		return s.tell(err)
	})
	return id, err
}

func (s *Sandbox) shoot(ctx context.Context, m *machine, how shot) (id string, err error) {
	s.snaps.mu.Lock()
	defer s.snaps.mu.Unlock()
	switch fate := m.ended(); {
	case how.since != 0 && s.snaps.covered >= how.since && s.machine() == m:
		return s.LastSnapshot(), nil
	case errors.Is(fate, errParked):
		return s.parked(ctx, how)
	case fate != nil:
		return "", fate
	}
	if s.gate.Acquire(ctx, wholeGate) != nil {
		return "", context.Cause(ctx)
	}
	wasPaused, number, began := s.Paused(), s.snaps.begun.Add(1), time.Now()
	thaw := sync.OnceValue(func() error {
		defer s.gate.Release(wholeGate)
		if m.ended() != nil {
			return nil
		}
		return s.setPaused(context.WithoutCancel(ctx), m.freeze, wasPaused)
	})
	captured := func() { _ = thaw() }
	if how.park {
		captured = nil
	}
	if err = s.setPaused(ctx, m.freeze, true); err == nil {
		id, err = s.save(ctx, m, how, captured)
	}
	if err == nil {
		s.snaps.covered, s.snaps.saved = number, began
	}
	if err == nil && how.park {
		s.clock.set(true)
		s.restarts.Add(1)
		m.fate.Store(&errParked)
		err = m.close()
	}
	return id, errors.Join(err, thaw())
}

// parked is the snapshot of a sandbox that is nothing but its last one. It needs snaps.mu.
func (s *Sandbox) parked(ctx context.Context, how shot) (string, error) {
	if !how.pinned {
		return s.LastSnapshot(), nil
	}
	store, err := s.store()
	if err != nil {
		return "", err
	}
	label := snapstore.Label{Parent: s.LastSnapshot(), Pinned: true}
	if label.Meta, err = s.currentRecord().meta(); err != nil {
		return "", err
	}
	snap, err := store.Derive(ctx, label)
	if err != nil {
		return "", err
	}
	return snap.ID, nil
}

// stopTime bounds the last snapshot, since Close has no context.
const stopTime = 15 * time.Minute

// lastSnapshot saves a sandbox that is closing. It does not wait for the gate, which
// calls may hold until the back end has gone.
func (s *Sandbox) lastSnapshot(cause error) error {
	s.snaps.mu.Lock()
	defer s.snaps.mu.Unlock()
	m := s.machine()
	if lost := s.untold.Load(); lost != nil && s.name != "" && !s.snaps.handedOver.Load() {
		return lost
	} else if m.ended() != nil {
		return nil
	}
	var limit *LimitError
	if !s.savesOnStop() || s.snaps.handedOver.Load() || cause != nil && !errors.As(cause, &limit) || !s.snaps.changed.Load() && !s.snaps.stale {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTime)
	defer cancel()
	// A patch is left to finish, unless it hangs: then its files must not be saved.
	idle := make(chan struct{})
	go func() {
		s.snaps.patching.Lock()
		defer s.snaps.patching.Unlock()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(patience):
		return errors.New("no snapshot was taken, because a patch was under way")
	}
	if m.freeze != nil && !s.Paused() {
		if err := m.freeze(ctx, true); err != nil {
			return fmt.Errorf("freeze the sandbox for its snapshot: %w", err)
		}
	} else if m.freeze == nil && m.pauser != nil { // its programs make the snapshot
		if err := s.setPaused(ctx, m.pause, false); err != nil {
			return fmt.Errorf("resume the sandbox for its snapshot: %w", err)
		}
	}
	_, err := s.save(ctx, m, shot{}, nil)
	return err
}
