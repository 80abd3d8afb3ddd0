//go:build unix

package replica

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestEachReplicaHasItsOwnLease(t *testing.T) {
	st, err := state.Open(t.Context(), t.TempDir(), storetest.StartPostgres(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = st.Close() })
	join := func(lease time.Duration) *Self {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		s, err := Join(t.Context(), st, Config{Listener: listener, Lease: lease, Expelled: func() {}, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = s.Close(), listener.Close() })
		return s
	}
	listed := func(s *Self) bool {
		var n int
		if err := st.Get(t.Context(), []any{&n}, `SELECT count(*) FROM paddock_replicas WHERE id = $1`, s.ID); err != nil {
			t.Fatal(err)
		}
		return n == 1
	}
	patient, dead := join(time.Hour), join(time.Second)
	dead.leave()
	join(2 * time.Second)
	if testkit.Eventually(t, "the dead one is expelled", func() bool { return !listed(dead) }); !listed(patient) {
		t.Error("a replica was expelled while it was sure of its sandboxes")
	}
}
