package spin

import "golang.org/x/sys/unix"

// yield lets the other end run if it shares this core.
func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
