//go:build !fstree_portable

package fstree

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// fileClock reads the clock that the kernel stamps files with.
func fileClock() int64 {
	var t unix.Timespec
	if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &t) != nil {
		return 0
	}
	return t.Nano()
}

// stampRule returns which files below root can be stamped by a listing begun at now.
func stampRule(root dir, now int64) func(*status) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(root.fd, &fs) != nil || fs.Type == unix.TMPFS_MAGIC {
		return func(*status) bool { return false }
	}
	mapped := mappedInodes()
	return func(st *status) bool { return settled(st.ctime, now) && !mapped[st.id.inode] }
}

// settled reports whether any change after now must give a later time than ctime.
// A whole second suggests a filesystem that keeps no fractions, or only even seconds.
func settled(ctime, now int64) bool {
	margin := 10 * time.Millisecond
	if ctime%int64(time.Second) == 0 {
		margin += 2 * time.Second
	}
	return ctime < now-int64(margin)
}

// mappedInodes finds the files that processes share a mapping of. A read-only one
// counts, since it can be made writable. Devices are not compared, because overlayfs
// reports two for one file: a false match only costs a read.
func mappedInodes() map[uint64]bool {
	inodes := map[uint64]bool{}
	processes, _ := os.ReadDir("/proc")
	for _, p := range processes {
		if c := p.Name()[0]; c < '0' || c > '9' {
			continue
		}
		maps, _ := os.ReadFile("/proc/" + p.Name() + "/maps")
		for line := range bytes.Lines(maps) {
			// The fields are addresses, permissions, offset, device, inode and path.
			if _, rest, _ := bytes.Cut(line, []byte(" ")); len(rest) < 4 || rest[3] != 's' {
				continue
			}
			if fields := bytes.Fields(line); len(fields) > 4 {
				inode, _ := strconv.ParseUint(string(fields[4]), 10, 64)
				inodes[inode] = true
			}
		}
	}
	return inodes
}
