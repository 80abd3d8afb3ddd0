package jail

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/workload"
)

// shedInheritance keeps from the workload what the host's process passed down.
func shedInheritance() error {
	unix.Umask(0o022)
	// Go catches all other signals, and a caught one is reset by exec.
	for _, signal := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT} {
		var byDefault [4]uintptr // the kernel's struct sigaction
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0); errno != 0 {
			return os.NewSyscallError("rt_sigaction", errno)
		}
	}
	if err := unix.CloseRange(ChannelFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close_range, which needs Linux 5.11: %w", err)
	}
	// If the host runs out of memory, sandboxes go first, the largest process before the others.
	return errors.Join(writeSetting("/proc/self/oom_score_adj", "1000"), os.Chdir("/"))
}

// becomeRoot gives up the host's identity for root of the user namespace. With a
// single id the two are the same. With a range, the real id is one that the workload
// cannot take, so that what Linux counts by user is not shared with it.
func becomeRoot(hasRange bool) error {
	if hasRange {
		err := inOrder(
			func() error { return syscall.Setgroups(nil) },
			func() error { return syscall.Setresgid(0, 0, 0) },
			func() error { return syscall.Setresuid(workload.GuestID, 0, workload.GuestID) },
		)
		if err != nil {
			return fmt.Errorf("take the sandbox's user id: %w", err)
		}
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// limitNamespace limits further user namespaces, and bounds what Linux would
// otherwise take from the allowance of the user who owns this one.
func limitNamespace(userNamespaces string) error {
	for _, setting := range [][2]string{{"max_user_namespaces", userNamespaces}, {"max_inotify_instances", "32"}, {"max_inotify_watches", "32768"}} {
		if err := writeSetting("/proc/sys/user/"+setting[0], setting[1]); err != nil {
			return err
		}
	}
	return nil
}

func writeSetting(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("set the sandbox's %s: %w", path, err)
	}
	return nil
}
