package workload

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/confine"
)

// With gVisor there are two workloads. That of the sandbox's guest is runsc, and
// that of a second guest, inside gVisor, is the commands.

// OnGVisor reports whether that is the kernel. Its log always begins with the same words,
// which any process may read.
func OnGVisor() bool {
	const readAll = 3
	log := make([]byte, 4096)
	n, err := unix.Klogctl(readAll, log)
	first, _, _ := bytes.Cut(log[:max(n, 0)], []byte("\n"))
	return err == nil && bytes.HasSuffix(first, []byte("Starting gVisor..."))
}

// forRunsc are the capabilities that runsc needs to confine its own parts.
const forRunsc = kept | 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_DAC_READ_SEARCH

// ConfineRunsc takes the place of [Workload.Confine] where the only command is runsc.
// enter gives it a root, in its own mount namespace. There is no Landlock, under
// which nothing can be mounted.
func (w *Workload) ConfineRunsc(enter func() error) error {
	return w.onThread(func() error {
		if err := w.separate(); err != nil {
			return err
		}
		if err := enter(); err != nil {
			return err
		}
		if err := dropPrivileges(forRunsc); err != nil {
			return err
		}
		needless := slices.DeleteFunc(slices.Concat(refused, refusedHere), func(call uint32) bool {
			return call == unix.SYS_MOUNT || call == unix.SYS_UMOUNT2 || call == unix.SYS_PIVOT_ROOT
		})
		return enforce(join(confine.NativeOnly(), when(needless, refuse), block{allow}))
	})
}

// NewInGVisor returns a workload that is ready for commands, with what gVisor has
// of Linux's means. No thread can make a pid namespace there, so the guest is its
// own reaper. Without a range of ids, commands cannot leave root's, which
// makes the limit on one user's processes a limit on all.
func NewInGVisor(processes int, hasRange bool) (*Workload, error) {
	w, err := newShared(processes)
	if err != nil {
		return nil, err
	}
	return w, w.onThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		capabilities := uint32(kept)
		if !hasRange {
			capabilities &^= 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
		}
		if err := dropPrivileges(capabilities); err != nil {
			return err
		}
		return errors.Join(confine.Thread(sharedFilter()), enforce(filter(processes != 0)))
	})
}

// newShared is [New] for a guest that is process 1 of the workload's pid namespace.
func newShared(processes int) (*Workload, error) {
	w, err := New(Options{Processes: processes, shared: true})
	if err != nil {
		return nil, err
	}
	if w.proc, err = unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil, os.NewSyscallError("open /proc", err)
	}
	w.forked = make(chan struct{}, 1)
	go w.collect()
	return w, nil
}

// askDirectly does the reaper's work, for a guest that shares the workload's pid namespace.
func askDirectly(pid, signal int) (uint64, error) {
	if signal != readMark {
		return 0, unix.Kill(pid, unix.Signal(signal))
	}
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit)
	if errors.Is(err, unix.EPERM) {
		return markFromProc(pid)
	}
	return limit.Cur, err
}

// sharedFilter makes up for two things that gVisor lacks, and a container may: a limit
// on user namespaces, and the protection of process 1 from signals.
func sharedFilter() block {
	signals := is(unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO)
	return join(
		block{bpf.LoadAbsolute{Off: 0, Size: 4}}, // the call's number
		when(is(unix.SYS_CLONE3, unix.SYS_PIDFD_SEND_SIGNAL), fail(unix.ENOSYS)),
		when(signals, join(low(0), when(is(1), pretend))...),
		block{allow},
	)
}

// KillAll ends every process, and leaves the workload able to start others.
func (w *Workload) KillAll() error {
	for ; ; time.Sleep(time.Millisecond) {
		w.reaper.kill(-1, unix.SIGKILL)
		if pids, err := w.pids(); len(pids) == 0 {
			return err
		}
	}
}
