package diskmeter

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	workspace = "/workspace"
	// LeastFile is what any file counts for at least, so that their number is bounded too.
	LeastFile = 4096
	// maxDepth bounds a walk's descriptors and memory. No path of 4,096 bytes is deeper.
	maxDepth = 2048
)

type fileID struct{ device, inode uint64 }

type tally struct {
	since     int64
	workspace fileID // which may be mounted twice
	seen      map[fileID]bool
	bytes     int64
	partial   bool
}

// sum adds up the files below root that have changed since a time, and the deleted ones that
// the processes in proc hold open. whole is false if a folder could not be read.
func sum(root, proc string, since time.Time, skip []string) (bytes int64, whole bool) {
	t := &tally{since: since.UnixNano(), seen: map[fileID]bool{}}
	var st unix.Stat_t
	if unix.Stat(root+workspace, &st) == nil {
		t.workspace = idOf(&st)
	}
	t.folder(unix.AT_FDCWD, root, 0, skip)
	open, _ := filepath.Glob(proc + "/[0-9]*/fd/*") // the pattern is valid
	for _, path := range open {
		var fs unix.Statfs_t
		if unix.Stat(path, &st) == nil && st.Nlink == 0 && st.Mode&unix.S_IFMT == unix.S_IFREG &&
			unix.Statfs(path, &fs) == nil && fs.Type != unix.TMPFS_MAGIC && t.first(&st) {
			t.add(&st)
		}
	}
	return t.bytes, !t.partial
}

func idOf(st *unix.Stat_t) fileID { return fileID{uint64(st.Dev), st.Ino} } //nolint:unconvert // Dev is narrower on some systems

func (t *tally) first(st *unix.Stat_t) bool {
	seen := t.seen[idOf(st)]
	t.seen[idOf(st)] = true
	return !seen
}

// add goes by the time of the last change, which no process can set.
func (t *tally) add(st *unix.Stat_t) {
	if st.Ctim.Nano() >= t.since {
		t.bytes += max(st.Blocks*512, LeastFile)
	}
}

func (t *tally) failed(err error) bool {
	gone := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
	t.partial = t.partial || err != nil && !gone
	return err != nil
}

func (t *tally) folder(parent int, name string, depth int, skip []string) {
	if depth > maxDepth {
		t.partial = true
		return
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if t.failed(err) {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	for buf := make([]byte, 2048); ; {
		n, err := unix.ReadDirent(fd, buf)
		if t.failed(err) || n == 0 {
			return
		}
		_, _, names := unix.ParseDirent(buf[:n], -1, nil)
		for _, name := range names {
			if !slices.Contains(skip, name) {
				t.member(fd, name, depth)
			}
		}
	}
}

func (t *tally) member(parent int, name string, depth int) {
	var st unix.Stat_t
	if t.failed(unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW)) {
		return
	}
	isFolder := st.Mode&unix.S_IFMT == unix.S_IFDIR
	if repeats := idOf(&st) == t.workspace || !isFolder && st.Nlink > 1; repeats && !t.first(&st) {
		return
	}
	if t.add(&st); isFolder {
		t.folder(parent, name, depth+1, nil)
	}
}
