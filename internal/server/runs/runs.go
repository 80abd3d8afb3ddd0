// Package runs runs scripts for callers of the server, and keeps those that are paused.
package runs

import (
	"context"
	"log/slog"

	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Options are the operator's.
type Options struct {
	GuestPath string
	// MCP names each tenant's file of MCP servers, and Ask has the rules for all of their calls.
	MCP map[string]string
	Ask []string
}

// Service is safe for concurrent use.
type Service struct{}

// Open returns the service, which must be closed. Its background work ends with ctx.
func Open(ctx context.Context, o Options, st *state.State, in *inbox.Inbox, log *audit.Log, logger *slog.Logger) (*Service, error) {
	return &Service{}, nil
}

// Routes adds the routes for scripts, and the MCP endpoint.
func (s *Service) Routes(a *route.API) {}

// Close ends the runs in progress.
func (s *Service) Close() error { return nil }
