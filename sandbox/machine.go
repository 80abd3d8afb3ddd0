package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/exectree"
	"github.com/paddock-sandbox/paddock/internal/native"
)

// machine is an instance, with what stands in for the parts that it lacks. A sandbox
// has one at a time.
type machine struct {
	Instance
	trees treeMover
	parts snapshotter
	// plain says that it has no guest, so its trees move by its own programs.
	plain bool
	// freeze stops or continues its processes for a snapshot. It is nil if that cannot be done.
	freeze func(ctx context.Context, stop bool) error
	// pauser is nil if it is disposable.
	pauser Pauser
	// gateway is nil unless it has taken one, and enforcer unless it is one.
	gateway  *egress.Gateway
	enforcer Enforcer
	// wall is the state of the firewall that it has been given.
	wall *egress.Config

	// fate is set once a disposable one has gone: to errParked or a *LostError.
	fate atomic.Pointer[error]
	// fault is why it was given up, if it was.
	fault  atomic.Pointer[error]
	closed atomic.Bool
	close  func() error
}

func (s *Sandbox) machine() *machine { return s.current.Load() }

// over reports whether it has ended, or is about to.
func (m *machine) over() bool {
	select {
	case <-m.Done():
		return true
	default:
		return m.closed.Load()
	}
}

// ended returns the fate, if it has one yet.
func (m *machine) ended() error {
	if fate := m.fate.Load(); fate != nil {
		return *fate
	}
	return nil
}

// boot starts a machine, which the sandbox does not use yet.
func (s *Sandbox) boot(ctx context.Context, backend Backend, spec Spec, extra native.Start) (_ *machine, err error) {
	m := &machine{wall: s.wall.state.Load()}
	gateway := s.gateway
	if s.manifest.setsUpInside { // its policy will differ for a while from that of the Transport
		shut := *m.wall
		shut.Policy, m.wall = egress.DenyAll(), &shut
		if gateway, err = egress.NewGateway(online(*m.wall)); err != nil {
			return nil, err
		}
	}
	free := func() error {
		if gateway == s.gateway {
			return nil
		}
		return gateway.Close()
	}
	var taken atomic.Bool
	spec.Egress, spec.Gateway = forEnforcer(*m.wall), func() *egress.Gateway {
		taken.Store(true)
		return gateway
	}
	extra.Runtime = s.snaps.config.runtime
	if m.Instance, err = backend.Start(native.WithStart(ctx, extra), spec); err != nil {
		return nil, errors.Join(err, free())
	}
	m.close = sync.OnceValue(func() error {
		m.closed.Store(true)
		return errors.Join(m.Close(), free())
	})
	if m.enforcer, _ = m.Instance.(Enforcer); taken.Load() {
		m.gateway = gateway
	} else if m.enforcer == nil {
		return nil, errors.Join(errors.New("the back end has neither taken the gateway nor is an Enforcer, so the sandbox would have no firewall"), m.close())
	}
	m.pauser, _ = m.Instance.(Pauser)
	stand := exectree.Trees{Machine: plainMachine{m.Instance, s}}
	m.trees, _ = m.Instance.(treeMover)
	m.parts, _ = m.Instance.(snapshotter)
	m.plain = m.parts == nil
	m.trees, m.parts = cmp.Or(m.trees, treeMover(stand)), cmp.Or(m.parts, snapshotter(stand))
	if guest, ok := m.Instance.(signaller); ok && m.pauser == nil {
		m.freeze = guest.PauseWithSignals
	} else if m.pauser != nil && !m.plain {
		m.freeze = m.pause
	}
	return m, nil
}

func (m *machine) pause(ctx context.Context, stop bool) error {
	if stop {
		return m.pauser.Pause(ctx)
	}
	return m.pauser.Resume(ctx)
}

// callOn is call for work on a machine that may have gone.
func (s *Sandbox) callOn(m *machine, work func() error) error {
	return s.call(func() error { return s.tell(s.explainOn(m, work())) })
}

// onMachine is call for work that needs the sandbox's machine.
func (s *Sandbox) onMachine(ctx context.Context, work func(*machine) error) error {
	return s.call(func() error {
		m, err := s.ready(ctx)
		if err != nil {
			return err
		}
		return s.tell(s.explainOn(m, work(m)))
	})
}

// explainOn puts the reason for a machine's end in place of what that broke. No lock may be held.
func (s *Sandbox) explainOn(m *machine, err error) error {
	if err != nil && m.pauser == nil && m.over() && s.Err() == nil {
		return s.retire(m)
	}
	return s.explain(err)
}

// abandon gives up a machine that no longer obeys.
func (s *Sandbox) abandon(m *machine, why error) {
	if m.fault.CompareAndSwap(nil, &why); m.pauser == nil {
		_ = s.retire(m)
	} else {
		s.end(why)
	}
}

// why returns its fault, or else otherwise.
func (m *machine) why(otherwise error) error {
	if fault := m.fault.Load(); fault != nil {
		return *fault
	}
	return otherwise
}

// checkLimits makes sure that a new machine has the limits that the sandbox reports.
func (s *Sandbox) checkLimits(m *machine) error {
	held, _ := m.Limits()
	for _, limit := range []Limit{LimitMemory, LimitCPUs, LimitProcesses, LimitDisk} {
		if s.limits.number(limit) != 0 && held.number(limit) == 0 {
			return fmt.Errorf("the %s limit can no longer be enforced", limit)
		}
	}
	return nil
}
