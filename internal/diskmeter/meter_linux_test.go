package diskmeter

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const mib = 1 << 20

// rig meters a folder, with a limit of 4 MiB.
type rig struct {
	*Meter
	t             *testing.T
	walks, killed int
	afterWalk     func()
	dying         func()
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, afterWalk: func() {}, dying: func() {}}
	r.Meter = New(Config{
		Limit:   4 * mib,
		Reading: func(work func()) { r.walks++; work(); r.afterWalk() },
		Busy:    func() bool { return false },
		Stop:    func() { r.killed++; r.dying() },
	})
	// Other processes' deleted files are not this workload's.
	r.root, r.proc = t.TempDir(), t.TempDir()
	return r
}

func (r *rig) write(name string, size int) {
	if err := os.WriteFile(filepath.Join(r.root, name), make([]byte, size), 0o600); err != nil {
		r.t.Error(err)
	}
}

func (r *rig) wantKills(when string, want int) {
	r.t.Helper()
	if r.measure(); r.killed != want {
		r.t.Fatalf("%s, the workload has been stopped %d times, want %d", when, r.killed, want)
	}
}

func TestAnExcessMustLast(t *testing.T) {
	r := newRig(t)
	r.write("moving", 5*mib)
	r.afterWalk = func() { r.write("moving", 3*mib) }
	r.wantKills("after an excess that one walk saw", 0)
	r.afterWalk = func() {}
	r.write("more", 2*mib)
	r.wantKills("after one that stays", 1)
}

func TestOnlyGrowthStopsAFullSandboxAgain(t *testing.T) {
	r := newRig(t)
	r.write("big", 5*mib)
	r.dying = func() { r.write("big", 8*mib) }
	r.wantKills("over the limit", 1)
	r.dying = func() {}
	r.wantKills("with only what it wrote while dying", 1)
	r.write("big", 6*mib)
	r.wantKills("after deleting some", 1)
	r.write("big", 7*mib)
	r.wantKills("after growing again", 2)
}

func TestCallersShareAWalk(t *testing.T) {
	r := newRig(t)
	r.afterWalk = func() { time.Sleep(50 * time.Millisecond) }
	var callers sync.WaitGroup
	for range 40 {
		callers.Go(func() { r.measure() })
	}
	if callers.Wait(); r.walks > 20 {
		t.Errorf("40 callers at once caused %d walks", r.walks)
	}
}

func TestBusyNeighboursCauseNoWalkForEachWrite(t *testing.T) {
	r := newRig(t)
	r.write("big", 3*mib)
	r.measure()
	r.took, r.grown = time.Hour, 100*mib
	for range 100 {
		if err := r.Admit(LeastFile); err != nil || r.walks != 1 {
			t.Fatalf("got %v after %d walks", err, r.walks)
		}
	}
	if err := r.Admit(2 * mib); !errors.Is(err, unix.ENOSPC) || r.killed > 0 {
		t.Errorf("a write past the limit gave %v, and %d stops", err, r.killed)
	}
}
