// Package server is what paddock serve runs. It joins the packages below it.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"gocloud.dev/blob"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/access"
	"github.com/paddock-sandbox/paddock/internal/server/audit"
	"github.com/paddock-sandbox/paddock/internal/server/console"
	"github.com/paddock-sandbox/paddock/internal/server/e2b"
	"github.com/paddock-sandbox/paddock/internal/server/fleet"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/ports"
	"github.com/paddock-sandbox/paddock/internal/server/replica"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/runs"
	"github.com/paddock-sandbox/paddock/internal/server/secrets"
	"github.com/paddock-sandbox/paddock/internal/server/snapshots"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/server/tasks"
	"github.com/paddock-sandbox/paddock/internal/server/telemetry"
	"github.com/paddock-sandbox/paddock/internal/server/workspace"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Config is the operator's.
type Config struct {
	// Dir is the server's own folder, as an absolute path.
	Dir string
	// Postgres is a database's URL, in place of a SQLite file in Dir.
	Postgres string
	// Bucket opens the place of a tenant's snapshots, in place of a folder in Dir.
	Bucket func(prefix string) (*blob.Bucket, error)
	// Keys is the file of sealing keys, in place of one in Dir.
	Keys    string
	Replica replica.Config
	// FirstKey becomes the first key if there is none, or if ResetFirstKey is set. Without it one is made.
	FirstKey      string
	ResetFirstKey bool
	// PortsURL is the URL below whose host the ports of sandboxes are served.
	PortsURL string

	Backend sandbox.Backend
	Images  map[string]string
	Limits  api.Limits
	Frozen  time.Duration
	// SnapshotEachStep saves a sandbox before each change to it is answered.
	SnapshotEachStep bool
	Egress           egress.Config
	Runs             runs.Options

	// Grace is how long requests may go on once the server has been told to stop.
	Grace  time.Duration
	Logger *slog.Logger
}

// Server is one server, and holds its folder until it is closed.
type Server struct {
	// NewKey is the first key, if this start made it.
	NewKey string

	c       Config
	state   *state.State
	self    *replica.Self
	gate    *access.Gate
	api     *route.API
	handler http.Handler

	stopping atomic.Bool
	end      context.CancelFunc
	closers  []io.Closer
}

// Open makes a server ready. The context bounds only that.
func Open(ctx context.Context, c Config) (_ *Server, err error) {
	s := &Server{c: c}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	s.end = end
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if s.state, err = state.OpenWithKeys(life, c.Dir, c.Postgres, cmp.Or(c.Keys, filepath.Join(c.Dir, "keys"))); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.Dir, "lock"))
	s.closers = append(s.closers, lock, s.state)
	if held, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !held {
		return nil, fmt.Errorf("another server is using %s: stop it, or set PADDOCK_HOME", c.Dir)
	}
	if err := s.assemble(life); err != nil {
		return nil, err
	}
	if s.NewKey, err = s.gate.First(life, c.FirstKey, c.ResetFirstKey); err != nil {
		return nil, err
	} else if c.FirstKey != "" && !s.gate.Knows(life, c.FirstKey) {
		c.Logger.Warn("PADDOCK_API_KEY is not a key of this server, which has keys already: --reset-first-key makes it the first")
	}
	return s, nil
}

func (s *Server) assemble(ctx context.Context) error {
	c, st := s.c, s.state
	observer, err := telemetry.New(ctx, c.Logger)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, observer)
	c.Replica.Shared = c.Postgres != ""
	if s.self, err = replica.Join(ctx, st, c.Replica); err != nil {
		return err
	}
	s.closers = append(s.closers, s.self)
	log, err := audit.Open(ctx, st)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, log)
	if s.gate, err = access.Open(ctx, st, log); err != nil {
		return err
	}
	vault, err := secrets.Open(ctx, st, log)
	if err != nil {
		return err
	}
	approvals, err := inbox.Open(ctx, st, log)
	if err != nil {
		return err
	}
	scripts, err := runs.Open(ctx, c.Runs, st, approvals, log, c.Logger)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, scripts)
	agents, err := tasks.Open(ctx, st, tasks.Config{
		Inbox: approvals, Audit: log, Replica: s.self, Logger: c.Logger, Secrets: vault.For, Servers: scripts.Servers,
		GuestPath: c.Runs.GuestPath, ScriptLimits: scripts.Limits(),
	})
	if err != nil {
		return err
	}
	sandboxes, err := fleet.Open(ctx, st, fleet.Config{
		Backend: c.Backend, Store: s.store, Images: c.Images, Limits: c.Limits, Egress: c.Egress, Frozen: c.Frozen,
		EachStep: c.SnapshotEachStep, Replica: s.self,
		Quotas: s.gate.Quotas, Secrets: vault.For, Ask: approvals.Ask, Deleting: agents.KeepNetwork, Audit: log, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, sandboxes, agents)
	vault.Changed, agents.Fleet = sandboxes.SecretsChanged, sandboxes
	if s.self.ID != "" {
		go vault.Follow(ctx)
	}
	observer.Gauge("paddock_sandboxes_awake", "Sandboxes that hold processes.", func() float64 { return float64(len(sandboxes.Awake())) })
	proxy, err := ports.New(sandboxes, s.gate, c.PortsURL)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	s.api = route.New(mux, s.gate)
	for _, part := range []interface{ Routes(*route.API) }{scripts, approvals, sandboxes, agents, vault, log, s.gate, observer} {
		part.Routes(s.api)
	}
	proxy.Routes(s.api, log)
	workspace.Routes(s.api, sandboxes)
	e2b.Mount(mux, s.gate, sandboxes, proxy, snapshots.Routes(s.api, sandboxes, log))
	console.Mount(mux)
	s.openRoutes(mux)
	s.handler = observer.Around(s.self.Around(proxy.Around(inert(mux))))
	return nil
}

func (s *Server) store(tenant string) (*snapshot.Store, error) {
	if s.c.Bucket == nil {
		return snapshot.Open(snapshot.Config{Dir: filepath.Join(s.c.Dir, "tenants", tenant)})
	}
	bucket, err := s.c.Bucket(tenant + "/")
	if err != nil {
		return nil, err
	}
	return snapshot.Open(snapshot.Config{Bucket: bucket})
}

// Ops lists the routes of the REST API.
func (s *Server) Ops() []route.Op { return s.api.Ops() }

// Serve answers requests until ctx ends, and then lets those in progress finish.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	requests, cut := context.WithCancelCause(context.Background())
	defer cut(nil)
	server := &http.Server{
		Handler: s.handler, BaseContext: func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.c.Logger.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 2)
	for _, l := range []net.Listener{l, s.self.Listener()} {
		if l != nil {
			go func() { failed <- server.Serve(l) }()
		}
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.stopping.Store(true)
	// Streams that outlast the grace are told why they end.
	defer time.AfterFunc(s.c.Grace, func() { cut(api.Unavailable.Errorf("the server is shutting down")) }).Stop()
	patient, cancel := context.WithTimeout(context.Background(), s.c.Grace+5*time.Second)
	defer cancel()
	if server.Shutdown(patient) != nil {
		return server.Close()
	}
	return nil
}

// Close saves the sandboxes, and frees everything.
func (s *Server) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		if closer == s.state {
			s.end()
		}
		err = errors.Join(err, closer.Close())
	}
	s.closers = nil
	s.end()
	return err
}
