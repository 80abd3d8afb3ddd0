//go:build unix

package replica

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestOneServerIsAlone(t *testing.T) {
	st, err := state.Open(t.Context(), t.TempDir(), storetest.StartPostgres(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = st.Close() })
	expelled, expel := context.WithCancel(t.Context())
	defer expel()
	join := func(dir string, lease time.Duration) (*Self, error) {
		elsewhere := *st
		elsewhere.Dir = dir
		return Join(t.Context(), &elsewhere, Config{Shared: true, Lease: lease, Expelled: expel})
	}
	first, err := join("first", time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := join("second", time.Hour); !errors.Is(err, errNotAlone) {
		t.Errorf("a second server got %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}

	// One whose row was taken while it stalled gives up, and leaves that row.
	second, err := join("second", time.Second)
	if err == nil {
		_, err = st.Exec(t.Context(), `UPDATE paddock_replicas SET address = 'third', expires = expires + 3600000`)
	}
	if err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the second server is expelled", func() bool { return expelled.Err() != nil })
	_ = second.Close() // with so short a lease, it may give up on a busy machine
	if _, err := join("second", time.Hour); !errors.Is(err, errNotAlone) {
		t.Errorf("beside the third it got %v", err)
	}
}

func TestWhoSharesADatabase(t *testing.T) {
	st, err := state.Open(t.Context(), t.TempDir(), storetest.StartPostgres(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = st.Close() })
	try := func(lease time.Duration, replica bool) (s *Self, err error) {
		c := Config{Shared: true, Lease: lease, Expelled: func() {}, Logger: slog.New(slog.DiscardHandler)}
		if replica {
			if c.Listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = c.Listener.Close() })
		}
		if s, err = Join(t.Context(), st, c); err == nil {
			t.Cleanup(func() { _ = s.Close() })
		}
		return s, err
	}
	join := func(lease time.Duration, replica bool) *Self {
		s, err := try(lease, replica)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	refused := func(replica bool, want string) {
		if _, err := try(time.Hour, replica); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	join(time.Hour, false).leave() // One that was killed can start again at once.
	single := join(time.Hour, false)
	refused(true, "a server without --replica")
	if err := single.Close(); err != nil {
		t.Fatal(err)
	}

	// Each replica is judged by its own lease.
	listed := func(s *Self) bool {
		var n int
		if err := st.Get(t.Context(), []any{&n}, `SELECT count(*) FROM paddock_replicas WHERE id = $1`, s.ID); err != nil {
			t.Fatal(err)
		}
		return n == 1
	}
	patient, dead := join(time.Hour, true), join(time.Second, true)
	dead.leave()
	refused(false, "--replica too")
	join(2*time.Second, true)
	if testkit.Eventually(t, "the dead one is expelled", func() bool { return !listed(dead) }); !listed(patient) {
		t.Error("a replica was expelled while it was sure of its sandboxes")
	}
}
