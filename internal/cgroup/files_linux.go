package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// open is os.OpenFile without the poller, which control files would be added to.
func open(path string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func write(path, value string) error {
	f, err := open(path, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value)
	return err
}

// read returns a control file's text, which is empty if it cannot be read.
func read(path string) string {
	f, err := open(path, unix.O_RDONLY)
	if err != nil {
		return ""
	}
	defer f.Close()
	var text strings.Builder
	var buf [4096]byte
	for err == nil {
		var n int
		n, err = f.Read(buf[:])
		text.Write(buf[:n])
	}
	return strings.TrimSpace(text.String())
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

// field returns the number of a "key number" line, or zero.
func field(text, key string) int64 {
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, " "); name == key {
			return number(value)
		}
	}
	return 0
}

func exists(path string) bool { return unix.Access(path, unix.F_OK) == nil }

func writable(path string) error {
	return unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS)
}

func isCgroup(path string) bool {
	var st unix.Statfs_t
	return unix.Statfs(path, &st) == nil && (st.Type == unix.CGROUP_SUPER_MAGIC || st.Type == unix.CGROUP2_SUPER_MAGIC)
}

// subgroups returns the paths of the groups directly below dir.
func subgroups(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var dirs []string
	for _, e := range entries {
		if e.IsDir() {
			dirs = append(dirs, dir+"/"+e.Name())
		}
	}
	return dirs
}

// backoff paces a wait for the kernel, which is usually over in microseconds.
type backoff time.Duration

func (b *backoff) sleep() {
	*b = min(max(2**b, backoff(50*time.Microsecond)), backoff(10*time.Millisecond))
	time.Sleep(time.Duration(*b))
}
