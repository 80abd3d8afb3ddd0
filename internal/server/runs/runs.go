// Package runs runs scripts for callers of the server, and keeps those that are paused.
//
// A run gets a row at its first pause, and no sooner. The row holds the continuation,
// whose journal decides among resumes, and the inbox holds the verdicts. So whoever
// finds a verdict may go on with the run, and whoever finds a resume's result may
// write it down: a crash between any two steps loses nothing.
package runs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/script"
)

const (
	// ledgerBytes bounds all that a run's calls take and give.
	ledgerBytes = 32 << 20
	pausedLife  = 7 * 24 * time.Hour
	endedLife   = 24 * time.Hour
)

// Options are the operator's.
type Options struct {
	GuestPath string
	// MCP names each tenant's file of MCP servers, and Ask has the rules for all of their calls.
	MCP map[string]string
	Ask []string
}

// Service is safe for concurrent use.
type Service struct {
	options Options
	st      *state.State
	inbox   *inbox.Inbox
	log     *audit.Log
	logger  *slog.Logger
	config  script.Config
	runner  *script.Runner             // opens continuations, and has no tenant
	servers map[string]toolbox.Servers // by tenant

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	mu      sync.Mutex
	running map[string]int // by tenant
	tenants map[string]*workers
	turns   map[turnKey]*turn
	doors   map[string]*door // by key
}

// Open returns the service, which must be closed. Its background work ends with ctx.
func Open(ctx context.Context, o Options, st *state.State, in *inbox.Inbox, log *audit.Log, logger *slog.Logger) (_ *Service, err error) {
	s := &Service{
		options: o, st: st, inbox: in, log: log, logger: logger, servers: map[string]toolbox.Servers{},
		running: map[string]int{}, tenants: map[string]*workers{}, turns: map[turnKey]*turn{}, doors: map[string]*door{},
	}
	for tenant, file := range o.MCP {
		if s.servers[tenant], err = readServers(file); err != nil {
			return nil, fmt.Errorf("the MCP servers of the tenant %s: %w", tenant, err)
		}
	}
	if err := st.Migrate(ctx, "runs", migrations...); err != nil {
		return nil, err
	}
	s.config = script.Config{
		GuestPath: o.GuestPath, Limits: script.Limits{LedgerBytes: ledgerBytes},
		Continuations: script.ContinuationConfig{Keys: st.Keys, Audience: "paddock server", TTL: pausedLife, Store: journals{st.Continuations}},
	}
	if s.runner, err = script.NewRunner(s.config); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancel(ctx)
	for tenant := range s.servers {
		box := s.box(tenant)
		s.background.Go(func() { box.Report(s.life) })
	}
	in.Serve(s)
	s.background.Go(s.tend)
	return s, nil
}

// Close ends the runs in progress. One that was being resumed goes on after a restart.
func (s *Service) Close() error {
	s.mu.Lock()
	s.end()
	all := slices.Collect(maps.Values(s.tenants))
	s.mu.Unlock()
	err := s.runner.Close()
	for _, w := range all {
		err = errors.Join(err, w.runner.Close())
	}
	s.background.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.tenants {
		w.box.Close()
	}
	return err
}

var errClosing = api.Unavailable.Errorf("the server is shutting down")

// admit counts a script in progress, until leave is called.
func (s *Service) admit(tenant string, quota int) (leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[tenant] >= quota {
		return nil, api.Quota.Errorf("the tenant has %d scripts in progress, which is its quota: try again when one has ended", quota)
	}
	s.running[tenant]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running[tenant]--
	}, nil
}

// tend goes on with runs whose verdicts a crash or a setback has left unused, and
// deletes the expired.
func (s *Service) tend() {
	for tick, swept := time.Tick(time.Second), (time.Time{}); ; {
		due, err := s.inbox.Due(s.life)
		for id, tenant := range due {
			if !s.busy(tenant, id) {
				s.background.Go(func() {
					if _, err := s.Answered(s.life, tenant, id); err != nil && s.life.Err() == nil {
						s.logger.Warn("a run cannot go on", "run", id, "error", err)
					}
				})
			}
		}
		if err == nil && time.Since(swept) > time.Minute {
			swept = time.Now()
			s.closeIdleDoors()
			_, err = s.st.Exec(s.life, `DELETE FROM paddock_runs WHERE expires <= $1`, swept.UnixMilli())
			err = errors.Join(err, s.inbox.RecordStrays(s.life))
		}
		if err != nil && s.life.Err() == nil {
			s.logger.Warn("paused runs cannot be looked after", "error", err)
		}
		select {
		case <-s.life.Done():
			return
		case <-tick:
		}
	}
}

// Limits returns those that differ from the defaults for every script on the server.
func (s *Service) Limits() script.Limits { return s.config.Limits }
