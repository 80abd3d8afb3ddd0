package sandbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/egress"
)

// openGateway makes the sandbox's firewall. The record of a named sandbox has been
// read: its policy applies if the caller gives none, and otherwise gives way.
func (s *Sandbox) openGateway(c egress.Config) (err error) {
	c.SandboxID, c.SandboxName = s.id, s.name
	s.secrets.set(c.Secrets)
	kept := c.Policy.IsZero() && s.record.Policy != nil
	if kept {
		err = json.Unmarshal(s.record.Policy, &c.Policy)
	} else if !c.Policy.IsZero() {
		s.record.Policy, err = json.Marshal(c.Policy)
	}
	if err == nil {
		s.gateway, err = egress.NewGateway(c)
	}
	if err != nil && kept {
		return fmt.Errorf("the policy that is kept with the sandbox: %w", err)
	}
	return err
}

// Policy returns the sandbox's egress policy.
func (s *Sandbox) Policy() egress.Policy { return s.gateway.Policy() }

// SetPolicy replaces the egress policy in one step, and cuts the connections that
// the new one does not allow. A named sandbox keeps it for the next [Open].
//
// A policy that cannot be enforced, for want of a secret, changes nothing. If it
// cannot be saved, the old one stays kept and the live sandbox is left at deny-all.
func (s *Sandbox) SetPolicy(p egress.Policy) error {
	stored, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.call(func() error {
		var refused error
		// Live first, so that no disk delays a cut; and under the record's lock, so
		// that of two calls at once the same one wins in both places.
		err := s.updateRecord(func(r *record) {
			if refused = s.gateway.SetPolicy(p); refused == nil {
				r.Policy = stored
			}
		})
		if err != nil && refused == nil {
			_ = s.gateway.SetPolicy(egress.DenyAll()) // this fails only once all is closed
			return fmt.Errorf("the policy could not be saved, so the sandbox is now at deny-all: %w", err)
		}
		return refused
	})
}

// SetSecrets replaces the secrets of the firewall: see [egress.Gateway.SetSecrets].
// They outlast a [Sandbox.Rollback], and are never stored.
func (s *Sandbox) SetSecrets(secrets egress.Secrets) error {
	return s.call(func() error {
		s.secrets.changing.Lock()
		defer s.secrets.changing.Unlock()
		err := s.gateway.SetSecrets(secrets)
		if err == nil {
			s.secrets.set(secrets)
		}
		return err
	})
}

// liveSecrets are those that the gateway has, for the sandbox that takes this one's place.
type liveSecrets struct {
	changing sync.Mutex
	values   atomic.Pointer[egress.Secrets]
}

func (l *liveSecrets) set(secrets egress.Secrets) { l.values.Store(new(maps.Clone(secrets))) }
func (l *liveSecrets) get() egress.Secrets        { return *l.values.Load() }

// Transport makes requests from the host through the sandbox's firewall: see
// [egress.Gateway.RoundTrip]. Package script/fetch gives it to a script.
func (s *Sandbox) Transport() http.RoundTripper { return transport{s.gateway} }

// transport hides the gateway's other methods.
type transport struct{ http.RoundTripper }
