// Package replica lets several servers share one PostgreSQL database. Each has a row
// there for as long as it is alive, and passes on the requests that only another can serve.
package replica

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/state"
)

// A row says when its own lease ends, since replicas differ in theirs while the setting is changed.
var schema = []string{`CREATE TABLE paddock_replicas (id TEXT NOT NULL PRIMARY KEY, address TEXT NOT NULL, expires BIGINT NOT NULL)`}

// now is PostgreSQL's clock, so that no two machines' clocks are compared.
const now = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`

// Config describes one replica.
type Config struct {
	// Listener is where the others reach it. Without one, the server is alone.
	Listener net.Listener
	// Shared says that the database is PostgreSQL, which another server could use too.
	Shared bool
	// Lease is how long it may be silent before the others take it for dead.
	Lease time.Duration
	// Expelled is called if they have. Its sandboxes are then theirs, so it must save nothing more.
	Expelled func()
	Logger   *slog.Logger
}

// Self is a server's place among the replicas. It is safe for concurrent use.
type Self struct {
	// ID is empty for a server that is alone.
	ID string

	c         Config
	address   string // in its row
	state     *state.State
	trust     trust
	transport *http.Transport
	// sure is the time until which no other can have taken this one for dead.
	sure  atomic.Pointer[time.Time]
	leave context.CancelFunc
	left  chan struct{}
}

// Join makes the server known to the others. It must be closed.
func Join(ctx context.Context, st *state.State, c Config) (_ *Self, err error) {
	s := &Self{c: c, state: st}
	if err := st.Migrate(ctx, "replicas", schema); err != nil {
		return nil, err
	}
	if c.Listener == nil && c.Shared {
		return s, s.joinAlone(ctx)
	} else if c.Listener == nil {
		return s, nil
	}
	if s.trust, err = newTrust(st.Keys); err != nil {
		return nil, err
	}
	s.ID, s.transport = state.NewID(8), s.trust.transport()
	s.address = c.Listener.Addr().String()
	began := time.Now()
	// Whoever had this address is gone, since we listen there.
	if _, err := st.Exec(ctx, `DELETE FROM paddock_replicas WHERE address = $1`, s.address); err != nil {
		return nil, err
	}
	if _, err := st.Exec(ctx, `INSERT INTO paddock_replicas (id, address, expires) VALUES ($1, $2, `+now+` + $3)`, s.ID, s.address, c.Lease.Milliseconds()); err != nil {
		return nil, err
	}
	s.sure.Store(new(began.Add(c.Lease)))
	s.start(ctx, s.beat)
	return s, s.refuseBeside(ctx, `id = $1`, "a server without --replica is using this database: stop it first, and if it was killed, wait for its lease to end")
}

// start runs beat until Close.
func (s *Self) start(ctx context.Context, beat func(context.Context)) {
	ctx, s.leave = context.WithCancel(context.WithoutCancel(ctx))
	s.left = make(chan struct{})
	go func() {
		defer close(s.left)
		beat(ctx)
	}()
}

func (s *Self) beat(ctx context.Context) {
	steady := time.Now() // since when its own beats have had no gap
	for tick := time.Tick(s.c.Lease / 10); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		began := time.Now()
		brief, cancel := context.WithTimeout(ctx, s.c.Lease/2)
		n, err := s.state.Exec(brief, `UPDATE paddock_replicas SET expires = `+now+` + $2 WHERE id = $1`, s.ID, s.c.Lease.Milliseconds())
		if err == nil && n == 0 {
			s.c.Expelled()
		} else if err == nil {
			// After an outage of the database, the others need time to be heard again.
			if time.Until(*s.sure.Swap(new(began.Add(s.c.Lease)))) < s.c.Lease/2 {
				steady = time.Now()
			}
			if time.Since(steady) > s.c.Lease/2 {
				_, err = s.state.Exec(brief, `DELETE FROM paddock_replicas WHERE expires < `+now)
			}
		}
		if cancel(); err != nil && ctx.Err() == nil {
			s.c.Logger.Warn("could not tell the other replicas that this one is alive", "error", err)
		}
	}
}

// Check returns an error while others may have taken this server's sandboxes.
func (s *Self) Check() error {
	if s.ID == "" || time.Now().Before(*s.sure.Load()) {
		return nil
	}
	return api.Unavailable.Errorf("this replica has lost touch with the database")
}

// Listener returns the connections of the other replicas, or nil for a server that is alone.
func (s *Self) Listener() net.Listener {
	if s.ID == "" {
		return nil
	}
	return s.trust.listener(s.c.Listener)
}

// Close tells the others that the server has gone. It must hold no sandbox.
func (s *Self) Close() error {
	if s.leave == nil {
		return nil
	}
	s.leave()
	if <-s.left; s.ID != "" {
		s.transport.CloseIdleConnections()
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.c.Lease)
	defer cancel()
	_, err := s.state.Exec(ctx, `DELETE FROM paddock_replicas WHERE id = $1 AND address = $2`, cmp.Or(s.ID, alone), s.address)
	return err
}
