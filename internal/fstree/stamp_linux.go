//go:build !fstree_portable

package fstree

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func hostStamper(root dir) stamper {
	proc, err := openDir("/proc")
	if err != nil {
		return func(*status, bool) Stamp { return Stamp{} }
	}
	defer proc.close()
	return Live{Root: root.fd, Processes: proc.fd}.stamper()
}

func (l Live) stamper() stamper {
	var now unix.Timespec // by the clock that the kernel stamps files with
	var fs unix.Statfs_t
	err := errors.Join(unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now), unix.Fstatfs(l.Root, &fs))
	mapped, mapErr := mappedInodes(dir{fd: l.Processes}, l.Wary)
	inMemory := fs.Type == unix.TMPFS_MAGIC
	possible := err == nil && mapErr == nil && (!inMemory || l.StrictAtime)
	return func(st *status, lower bool) Stamp {
		touched := st.ctime
		if inMemory {
			touched = max(touched, st.atime)
		}
		switch {
		case lower:
			return l.Pristine
		case possible && settled(touched, now.Nano()) && !mapped[st.id.inode]:
			return Stamp{Inode: st.id.inode, ChangeTime: touched}
		}
		return Stamp{}
	}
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
func mappedInodes(proc dir, wary bool) (map[uint64]bool, error) {
	proc, err := proc.child(".")
	if err != nil {
		return nil, err
	}
	defer proc.close()
	processes, err := proc.members()
	inodes := map[uint64]bool{}
	var maps bytes.Buffer
	for _, p := range processes {
		if c := p.name[0]; c < '0' || c > '9' {
			continue
		}
		fd, err := openat(proc.fd, p.name+"/maps", unix.O_RDONLY, 0)
		if wary && errors.Is(err, os.ErrPermission) {
			return nil, err
		} else if err != nil { // it has ended, or is another user's
			continue
		}
		f := os.NewFile(uintptr(fd), "maps")
		maps.Reset()
		_, _ = maps.ReadFrom(f)
		f.Close()
		for line := range bytes.Lines(maps.Bytes()) {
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
	return inodes, err
}
