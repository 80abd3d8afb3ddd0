// Package tasks runs package agent for callers of the server, in the fleet's sandboxes.
//
// A task works only while a request holds it. Its truth is its journal, in its tenant's
// store. Its row has what a run must be given again, and what the last one came to.
package tasks

import (
	"context"
	"log/slog"
	"sync"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/replica"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/script"
)

// Config is what the rest of the server gives the service.
type Config struct {
	Inbox        *inbox.Inbox
	Audit        *audit.Log
	Replica      *replica.Self
	Logger       *slog.Logger
	Secrets      func(ctx context.Context, tenant string) (egress.Secrets, error)
	Servers      func(tenant string) (*toolbox.Box, error)
	GuestPath    string
	ScriptLimits script.Limits
}

// Service is safe for concurrent use.
type Service struct {
	// Fleet must be set before any request.
	Fleet *fleet.Fleet

	c  Config
	st *state.State

	mu     sync.Mutex
	closed bool
	turns  map[string]*turn // by id
	held   sync.WaitGroup
}

// Open returns the service, which must be closed before the fleet is.
func Open(ctx context.Context, st *state.State, c Config) (*Service, error) {
	if err := st.Migrate(ctx, "tasks", schema); err != nil {
		return nil, err
	}
	// A server that is alone has the empty id before and after a crash.
	if _, err := st.Exec(ctx, `UPDATE paddock_tasks SET holder = NULL WHERE holder = ''`); err != nil {
		return nil, err
	}
	return &Service{c: c, st: st, turns: map[string]*turn{}}, nil
}

// Close ends the runs in progress, and waits until they are written down.
func (s *Service) Close() error {
	s.mu.Lock()
	s.closed = true
	for _, t := range s.turns {
		t.cancel(errClosing)
	}
	s.mu.Unlock()
	s.held.Wait()
	return nil
}
