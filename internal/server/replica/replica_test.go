//go:build unix

package replica

import (
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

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
