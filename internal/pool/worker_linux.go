package pool

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// hasUnread reports whether bytes are left in the pipe that f writes to.
func hasUnread(f *os.File) (unread bool) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, err := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
			unread = err == nil && n > 0
		})
	}
	return unread
}
