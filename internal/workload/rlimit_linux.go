package workload

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// guestThreads is what RLIMIT_NPROC leaves for the guest, whose threads it counts too.
const guestThreads = 12

// LimitFiles bounds open files, and with them the descriptors that can wait in sockets.
// Linux counts those for each user, so the guest calls this once it has passed its own,
// and leaves room for the next guest to.
func LimitFiles() error {
	var old syscall.Rlimit
	if err := syscall.Getrlimit(unix.RLIMIT_NOFILE, &old); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	limit := min(16384, old.Max-min(old.Max/2, 512))
	return os.NewSyscallError("limit open files", syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit}))
}

// limitResources sets the other limits that the workload inherits.
func (w *Workload) limitResources() error {
	for _, l := range []struct {
		resource int
		limit    uint64
	}{
		{unix.RLIMIT_SIGPENDING, 1024},
		{unix.RLIMIT_MSGQUEUE, 0},
		{unix.RLIMIT_MEMLOCK, 1 << 20},
		{unix.RLIMIT_RTPRIO, 0},
		{unix.RLIMIT_NICE, 0},
		// Unlike 0, a limit of 1 also keeps a crash from starting the host's core handler.
		{unix.RLIMIT_CORE, 1},
	} {
		var old syscall.Rlimit
		err := syscall.Getrlimit(l.resource, &old)
		if limit := min(l.limit, old.Max); err == nil {
			err = syscall.Setrlimit(l.resource, &syscall.Rlimit{Cur: limit, Max: limit})
		}
		// Linux lets any limit be lowered, but gVisor refuses most.
		if err != nil && (!w.options.shared || l.resource == unix.RLIMIT_CORE) {
			return fmt.Errorf("set resource limit %d: %w", l.resource, err)
		}
	}
	return unix.Getrlimit(unix.RLIMIT_RSS, &w.rss)
}

// markOf is the RLIMIT_RSS of a command's processes. Linux ignores that limit,
// every fork inherits it, and the filter lets no process change it: so it tells
// whose descendant a process is, even one that left its session and its parent.
func (w *Workload) markOf(id uint32) uint64 { return min(w.rss.Max, 1<<62) - 1 - uint64(id) }

// mark gives the guest the limits that its next child must inherit.
func (w *Workload) mark(id uint32) (restore func(), err error) {
	restore = func() {}
	if err := unix.Setrlimit(unix.RLIMIT_RSS, &unix.Rlimit{Cur: w.markOf(id), Max: w.rss.Max}); err != nil {
		return nil, fmt.Errorf("mark the command: %w", err)
	}
	if w.options.Processes == 0 {
		return restore, nil
	}
	allowed := w.options.Processes
	if w.user == nil { // the guest has the same user
		allowed += guestThreads
	}
	var old unix.Rlimit
	if err = unix.Getrlimit(unix.RLIMIT_NPROC, &old); err == nil {
		err = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(uint64(allowed), old.Max), Max: old.Max})
	}
	if err != nil {
		return nil, fmt.Errorf("limit the command's processes: %w", err)
	}
	return func() { _ = unix.Setrlimit(unix.RLIMIT_NPROC, &old) }, nil // raising a soft limit cannot fail
}
