package mcpclient

import (
	"errors"
	"time"
)

// State is what the latest attempt to list a server's tools found.
type State int

// The states.
const (
	Connecting State = iota // the first attempt has not ended
	Ready
	Down
	NeedsLogin
)

// Status describes a server. Two are equal if nothing has been learnt in between.
type Status struct {
	Name, Global string

	server  *server
	listing *listing
}

// Err says, for the user, why the server is neither connecting nor ready.
func (s Status) Err() error { return s.listing.failures[s.Name] }

// Tools returns the server's tools. The slice is shared.
func (s Status) Tools() []Tool { return s.listing.tools }

// State returns the server's state.
func (s Status) State() State {
	switch err := s.Err(); {
	case s.listing == unasked:
		return Connecting
	case errors.Is(err, ErrLogin):
		return NeedsLogin
	case err != nil:
		return Down
	}
	return Ready
}

// Servers returns the servers that have a global, sorted by name. It never waits.
func (c *Client) Servers() []Status {
	all := make([]Status, len(c.servers))
	for i, s := range c.servers {
		all[i] = Status{Name: s.name, Global: s.global, server: s, listing: s.listing.Load()}
	}
	return all
}

// Reach lists a server's tools in the background, connecting if need be, unless an
// attempt is under way or ended less than rest ago. The channel is closed when
// that attempt has ended.
func (c *Client) Reach(status Status, rest time.Duration) <-chan struct{} {
	s := status.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reaching != nil {
		return s.reaching
	}
	done := make(chan struct{})
	if time.Since(s.reached) < rest || s.listing.Load() != status.listing {
		close(done)
		return done
	}
	s.reaching = done
	go func() {
		defer close(done)
		s.refresh(c.life)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reaching, s.reached = nil, time.Now()
	}()
	return done
}
