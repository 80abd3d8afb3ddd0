package e2b

import (
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/route"
)

func (s *service) kill(r *request) error {
	return r.done(s.fleet.Delete(r.Context(), r.by, r.sandbox()))
}

// connect never brings a deadline nearer.
func (s *service) connect(r *request, in e2bwire.Connect) error {
	timeout, err := timeoutOf(in.Timeout)
	if err != nil {
		return err
	}
	i, err := s.fleet.Get(r.Context(), r.by.Tenant, r.sandbox())
	status := http.StatusOK
	if err == nil && stateOf(i) == paused {
		if status = http.StatusCreated; isFalse(in.Memory) {
			_, err = s.fleet.Stop(r.Context(), r.by, i.ID)
		}
		if err == nil {
			_, err = s.fleet.Resume(r.Context(), r.by, i.ID)
		}
		if err == nil {
			i, err = s.fleet.Renew(r.Context(), r.by, i.ID, timeout)
		}
	} else if err == nil {
		i, err = s.fleet.Extend(r.Context(), r.by, i.ID, timeout)
	}
	if err != nil {
		return err
	}
	return route.WriteJSON(r.w, status, s.access(i))
}

func (s *service) setTimeout(r *request, in e2bwire.Timeout) error {
	timeout, err := timeoutOf(in.Timeout)
	if in.Timeout == nil {
		err = api.Invalid.Errorf("the timeout is missing")
	} else if err == nil {
		_, err = s.fleet.Renew(r.Context(), r.by, r.sandbox(), timeout)
	}
	return r.done(err)
}

func (s *service) pause(r *request, in e2bwire.Pause) error {
	i, err := s.fleet.Get(r.Context(), r.by.Tenant, r.sandbox())
	switch {
	case err != nil:
	case stateOf(i) == paused:
		err = api.Conflict.Errorf("the sandbox is paused already")
	case isFalse(in.Memory):
		_, err = s.fleet.Stop(r.Context(), r.by, i.ID)
	default:
		_, err = s.fleet.Pause(r.Context(), r.by, i.ID)
	}
	// The clients take a conflict to mean that it was paused already.
	if err != nil && stateOf(i) != paused && route.Classify(err).Status == http.StatusConflict {
		err = api.Failed.Errorf("%s", route.Classify(err).Message)
	}
	return r.done(err)
}

func (s *service) setNetwork(r *request, in e2bwire.NetworkUpdate) error {
	n, err := networkOf(in)
	if err == nil {
		_, err = s.fleet.SetPolicy(r.Context(), r.by, r.sandbox(), n)
	}
	return r.done(err)
}
