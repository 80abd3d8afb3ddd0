package diskmeter

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"
)

// signs are the counters that move when the sandbox writes.
type signs struct {
	io      int // /proc/self/io, which not every kernel has
	written int64
	free    [len(disks)]struct{ bytes, files int64 }
}

// An engine may keep its volumes on another disk than its containers.
var disks = [...]string{"/", workspace}

func openSigns() signs {
	fd, _ := unix.Open("/proc/self/io", unix.O_RDONLY|unix.O_CLOEXEC, 0) // reading -1 fails
	return signs{io: fd}
}

// growth returns the most that the signs allow to have been added since the last call.
func (s *signs) growth() (most int64) {
	var buf [256]byte
	if n, err := unix.Pread(s.io, buf[:], 0); err == nil {
		_, rest, _ := bytes.Cut(buf[:n], []byte("\nwrite_bytes: "))
		number, _, _ := bytes.Cut(rest, []byte("\n"))
		if written, err := strconv.ParseInt(string(number), 10, 64); err == nil {
			most, s.written = written-s.written, written
		}
	}
	for i, path := range disks {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) == nil {
			last := s.free[i]
			s.free[i].bytes, s.free[i].files = int64(fs.Bfree)*int64(fs.Bsize), int64(fs.Ffree) //nolint:unconvert // Bsize is narrower on some systems
			most = max(most, max(0, last.bytes-s.free[i].bytes)+max(0, last.files-s.free[i].files)*LeastFile)
		}
	}
	return most
}
