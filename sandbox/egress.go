package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/egress"
)

// firewall is what the gateway has been told, for the machines that must follow it.
type firewall struct {
	// changing is held to change the state, or the machine. It comes before s.recording.
	changing sync.Mutex
	state    atomic.Pointer[egress.Config]
}

// openGateway makes the sandbox's firewall. The record of a named sandbox has been
// read: its policy applies if the caller gives none, and otherwise gives way.
func (s *Sandbox) openGateway(c egress.Config) (err error) {
	if c.SandboxID == "" {
		c.SandboxID, c.SandboxName = s.id, s.name
	}
	c.Secrets = maps.Clone(c.Secrets)
	kept := c.Policy.IsZero() && s.record.Policy != nil
	if kept {
		err = json.Unmarshal(s.record.Policy, &c.Policy)
	} else if !c.Policy.IsZero() {
		s.record.Policy, err = json.Marshal(c.Policy)
	}
	if s.wall.state.Store(&c); err == nil {
		s.gateway, err = egress.NewGateway(c)
	}
	if err != nil && kept {
		return fmt.Errorf("the policy that is kept with the sandbox: %w", err)
	}
	return err
}

// online says all of c with its policy, so that another can take that one's place.
func online(c egress.Config) egress.Config {
	if c.Offline || c.Policy.IsZero() {
		c.Policy, c.Offline = egress.DenyAll(), false
	}
	return c
}

// forEnforcer is [Spec.Egress].
func forEnforcer(c egress.Config) egress.Config {
	c = online(c)
	all := c.Secrets
	c.Secrets = egress.Secrets{}
	for _, name := range c.Policy.Secrets() {
		c.Secrets[name] = all[name]
	}
	return c
}

// checkEgress gives the error that a gateway would.
func checkEgress(c egress.Config) error {
	trial, err := egress.NewGateway(c)
	if err != nil {
		return err
	}
	return trial.Close()
}

// enforce gives c to a machine's own part of the firewall, if it has one. With cut, no
// connection outlasts that, and both the policy and the secrets may be new.
func (s *Sandbox) enforce(ctx context.Context, m *machine, c *egress.Config, cut bool) error {
	if cut {
		shut := *m.wall
		shut.Policy = egress.DenyAll()
		if err := s.enforce(ctx, m, &shut, false); err != nil {
			return err
		}
	}
	if m.enforcer != nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := m.enforcer.Enforce(ctx, forEnforcer(*c)); err != nil {
			return err
		}
	}
	if m.gateway != nil && m.gateway != s.gateway {
		if err := m.gateway.SetSecrets(c.Secrets); err != nil {
			return err
		}
		if err := m.gateway.SetPolicy(online(*c).Policy); err != nil {
			return err
		}
	}
	m.wall = c
	return nil
}

// install makes m the sandbox's machine, under the policy and secrets of this moment.
func (s *Sandbox) install(ctx context.Context, m *machine) error {
	s.wall.changing.Lock()
	defer s.wall.changing.Unlock()
	if now := s.wall.state.Load(); m.wall != now {
		if err := s.enforce(ctx, m, now, true); err != nil {
			return err
		}
	}
	s.clock.set(false)
	s.current.Store(m)
	return nil
}

// alter changes the policy or the secrets everywhere, or nowhere if that is refused. Of
// the gateway it asks that with own. It needs wall.changing.
func (s *Sandbox) alter(next egress.Config, own func() error) error {
	if m := s.machine(); (m.enforcer != nil || m.gateway != s.gateway) && !m.over() {
		if err := checkEgress(next); err != nil {
			return err
		}
		if err := s.enforce(s.life, m, &next, false); errors.Is(err, errors.ErrUnsupported) {
			return err
		} else if err != nil {
			s.shut()
			return fmt.Errorf("the back end did not confirm the change, so the sandbox is now at deny-all: %w", err)
		}
	}
	err := own()
	if err == nil {
		s.wall.state.Store(&next)
	}
	return err
}

// shut leaves the sandbox at deny-all, and failing that without its machine. It needs wall.changing.
func (s *Sandbox) shut() {
	next := *s.wall.state.Load()
	next.Policy = egress.DenyAll()
	_ = s.gateway.SetPolicy(next.Policy) // this fails only once all is closed
	s.wall.state.Store(&next)
	if m := s.machine(); !m.over() {
		if err := s.enforce(s.life, m, &next, false); err != nil {
			why := fmt.Errorf("its firewall could not be set: %w", err)
			m.fault.Store(&why)
			_ = m.close() // at once: abandon may have to wait for a snapshot
			go s.abandon(m, why)
		}
	}
}

// Policy returns the sandbox's egress policy.
func (s *Sandbox) Policy() egress.Policy { return s.gateway.Policy() }

// SetPolicy replaces the egress policy in one step, and cuts the connections that
// the new one does not allow. A named sandbox keeps it for the next [Open].
//
// A policy that cannot be enforced, for want of a secret or by this back end, changes
// nothing. If it cannot be saved, the old one stays kept and the live sandbox is left at deny-all.
func (s *Sandbox) SetPolicy(p egress.Policy) error {
	stored, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.call(func() error {
		// Live first, so that no disk delays a cut; and under one lock, so that of two
		// calls at once the same one wins in both places.
		s.wall.changing.Lock()
		next, before := *s.wall.state.Load(), s.currentRecord().Policy
		next.Policy = p
		refused := s.alter(next, func() error { return s.gateway.SetPolicy(p) })
		if refused == nil {
			err = s.updateRecord(func(r *record) { r.Policy = stored })
		}
		s.wall.changing.Unlock()
		if refused != nil {
			return refused
		}
		if err == nil {
			if err = s.publishRecord(s.life); err == nil {
				return nil
			}
		}
		s.wall.changing.Lock()
		defer s.wall.changing.Unlock()
		s.shut()
		_ = s.updateRecord(func(r *record) { // there is an error already
			if string(r.Policy) == string(stored) {
				r.Policy = before
			}
		})
		return fmt.Errorf("the policy could not be saved, so the sandbox is now at deny-all: %w", err)
	})
}

// SetSecrets replaces the secrets of the firewall: see [egress.Gateway.SetSecrets].
// They outlast a [Sandbox.Rollback], and are never stored.
func (s *Sandbox) SetSecrets(secrets egress.Secrets) error {
	return s.call(func() error {
		s.wall.changing.Lock()
		defer s.wall.changing.Unlock()
		next := *s.wall.state.Load()
		next.Secrets = maps.Clone(secrets)
		return s.alter(next, func() error { return s.gateway.SetSecrets(secrets) })
	})
}

// Transport makes requests from the host through the sandbox's firewall: see
// [egress.Gateway.RoundTrip]. Package script/fetch gives it to a script.
func (s *Sandbox) Transport() http.RoundTripper { return transport{s.gateway} }

// transport hides the gateway's other methods.
type transport struct{ http.RoundTripper }
