// Package audit is each tenant's log of what was done and decided.
package audit

import (
	"context"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// Log is safe for concurrent use.
type Log struct{}

// Open returns the log, which must be closed.
func Open(ctx context.Context, st *state.State) (*Log, error) { return &Log{}, nil }

// Record notes what a caller did. The caller's Key.ID is empty for the server's own acts.
func (l *Log) Record(by route.Caller, action, subject string, detail any) error { return nil }

// Egress notes a decision of a sandbox's firewall.
func (l *Log) Egress(tenant, sandbox string, r egress.Record) error { return nil }

// Routes adds the log's routes.
func (l *Log) Routes(a *route.API) {}

// Close writes what is left.
func (l *Log) Close() error { return nil }
