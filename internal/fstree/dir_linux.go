//go:build !fstree_portable

package fstree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const opaqueAttribute = "user.overlay.opaque"

// dir is an open folder. Its methods take a single name, and never follow a link.
type dir struct {
	fd    int
	flags int // for opening the files in and below it
}

// retry repeats a call that a signal interrupted, as happens on FUSE and NFS.
func retry(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return err
		}
	}
}

func openat(dirfd int, name string, flags int, mode uint32) (fd int, err error) {
	err = retry(func() error {
		fd, err = unix.Openat(dirfd, name, flags|unix.O_CLOEXEC|unix.O_LARGEFILE, mode)
		return err
	})
	return fd, err
}

func openDir(path string) (dir, error) {
	fd, err := openat(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	return dir{fd: fd}, err
}

// child fails with ENOTDIR for anything but a folder.
func (d dir) child(name string) (dir, error) {
	fd, err := openat(d.fd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ELOOP) {
		err = unix.ENOTDIR
	}
	return dir{fd, d.flags}, err
}

func (d dir) close() { _ = unix.Close(d.fd) }

var direntKinds = [16]Kind{unix.DT_REG: File, unix.DT_DIR: Dir}

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// members lists d once, in no order.
func (d dir) members() (list []member, err error) {
	buf := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buf)
	for {
		var n int
		if err := retry(func() error { n, err = unix.Getdents(d.fd, buf[:]); return err }); err != nil || n == 0 {
			return list, err
		}
		// A linux_dirent64 has its length at 16, its type at 18 and its name at 19.
		for b := buf[:n]; len(b) > 0; b = b[binary.NativeEndian.Uint16(b[16:]):] {
			m := member{name: string(b[19 : 19+bytes.IndexByte(b[19:], 0)]), kind: direntKinds[b[18]&15]}
			if m.name != "." && m.name != ".." {
				list = append(list, m)
			}
		}
	}
}

func (d dir) lstat(name string) (status, error) {
	var st unix.Stat_t
	err := retry(func() error { return unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return statusOf(&st), err
}

func (d dir) stat() (status, error) { return fstat(d.fd) }

func fstat(fd int) (status, error) {
	var st unix.Stat_t
	err := retry(func() error { return unix.Fstat(fd, &st) })
	return statusOf(&st), err
}

//nolint:unconvert // the fields' types vary with the architecture
func statusOf(st *unix.Stat_t) status {
	s := status{
		Entry:  Entry{Mode: st.Mode & 0o7777, UID: st.Uid, GID: st.Gid, ModTime: Nanos(time.Unix(st.Mtim.Unix()))},
		id:     fileID{uint64(st.Dev), st.Ino},
		ctime:  st.Ctim.Nano(),
		atime:  st.Atim.Nano(),
		linked: st.Nlink > 1,
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.Kind, s.Size, s.sparse = File, st.Size, st.Blocks*512 < st.Size
	case unix.S_IFDIR:
		s.Kind = Dir
	case unix.S_IFLNK:
		s.Kind = Symlink
	case unix.S_IFIFO:
		s.Kind = FIFO
	case unix.S_IFCHR:
		if st.Rdev == 0 {
			s.Kind = Whiteout
		}
	}
	return s
}

func (d dir) readlink(name string) (string, error) {
	var buf [MaxPath + 1]byte
	n, err := unix.Readlinkat(d.fd, name, buf[:])
	if errors.Is(err, unix.EINVAL) {
		err = errReplaced
	}
	return string(buf[:max(n, 0)]), err
}

func (d dir) opaque() (bool, error) {
	var value [8]byte
	n, err := unix.Fgetxattr(d.fd, opaqueAttribute, value[:])
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ERANGE) {
		return false, nil
	}
	return n == 1 && value[0] == 'y', err
}

func (d dir) setOpaque() error { return unix.Fsetxattr(d.fd, opaqueAttribute, []byte("y"), 0) }

func (d dir) mkdir(name string, mode uint32) error { return unix.Mkdirat(d.fd, name, mode) }
func (d dir) symlink(target, name string) error    { return unix.Symlinkat(target, d.fd, name) }
func (d dir) mkfifo(name string) error             { return unix.Mknodat(d.fd, name, unix.S_IFIFO|0o600, 0) }
func (d dir) whiteout(name string) error           { return unix.Mknodat(d.fd, name, unix.S_IFCHR, 0) }
func (d dir) rename(from, to string) error         { return unix.Renameat(d.fd, from, d.fd, to) }

// link makes name in d a hard link to target, a path in the tree at root.
func (d dir) link(root dir, target, _, name string) error {
	c := cursor{root: root}
	defer c.close()
	parent, old := Split(target)
	from, err := c.seek(parent, dir.childAt)
	if err != nil {
		return err
	}
	return unix.Linkat(from.fd, old, d.fd, name, 0)
}

// remove removes anything but a folder with members.
func (d dir) remove(name string) error {
	err := unix.Unlinkat(d.fd, name, 0)
	if errors.Is(err, unix.EISDIR) {
		return unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR)
	}
	return err
}

func (d dir) chown(name string, uid, gid int) error {
	return unix.Fchownat(d.fd, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
}

func (d dir) setTime(name string, nanos int64) error {
	t, err := unix.TimeToTimespec(time.Unix(0, nanos))
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(d.fd, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, t}, unix.AT_SYMLINK_NOFOLLOW)
}

func (d dir) chmod(name string, mode uint32) error {
	if name == "." {
		return unix.Fchmod(d.fd, mode)
	}
	if unix.Fchmodat(d.fd, name, mode, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return nil
	}
	// Before Linux 6.6 that call always follows a link.
	fd, err := openat(d.fd, name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file{fd}.discard()
	if st, err := fstat(fd); err != nil || st.Kind == Symlink {
		return errors.Join(errReplaced, err)
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

// file is a bare descriptor, which saves the system calls that an os.File makes.
type file struct{ fd int }

// open does not wait if a FIFO has taken the file's place.
func (d dir) open(name string) (file, status, error) {
	f, st, err := openFile(d.fd, name, unix.O_NOFOLLOW|d.flags)
	if errors.Is(err, unix.ELOOP) {
		err = errReplaced
	}
	return f, st, err
}

func openPath(path string) (file, status, error) { return openFile(unix.AT_FDCWD, path, 0) }

func openFile(dirfd int, name string, flags int) (file, status, error) {
	fd, err := openat(dirfd, name, flags|unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if errors.Is(err, unix.ENXIO) {
		err = errReplaced
	}
	if err != nil {
		return file{}, status{}, err
	}
	st, err := fstat(fd)
	if err == nil && st.Kind != File {
		err = errReplaced
	}
	if err != nil {
		file{fd}.discard()
	}
	return file{fd}, st, err
}

func (d dir) create(name string, mode uint32) (file, error) {
	fd, err := openat(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	return file{fd}, err
}

func (f file) status() (st status, known bool) {
	st, err := fstat(f.fd)
	return st, err == nil
}

func (f file) ReadAt(p []byte, at int64) (n int, err error) {
	if err := retry(func() error { n, err = unix.Pread(f.fd, p, at); return err }); err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// expect has the start of the file read in the background.
func (f file) expect() { _ = unix.Fadvise(f.fd, 0, bufferSize, unix.FADV_WILLNEED) }

// diskReads changes whenever this process makes the kernel read from a disk.
func diskReads() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // then it never changes
	return int64(usage.Inblock)                  //nolint:unconvert // it is narrower on some systems
}

func (f file) writeAt(p []byte, at int64) error {
	for len(p) > 0 {
		var n int
		if err := retry(func() (err error) { n, err = unix.Pwrite(f.fd, p, at); return err }); err != nil {
			return err
		}
		p, at = p[n:], at+int64(n)
	}
	return nil
}

// extent returns the first run of data at or after at, in a file of the given size.
func (f file) extent(at, size int64) (start, end int64) {
	start, err := unix.Seek(f.fd, at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err == nil {
		end, err = unix.Seek(f.fd, start, unix.SEEK_HOLE)
	}
	if err != nil || start < at || end <= start {
		return at, size
	}
	return min(start, size), min(end, size)
}

func (f file) Truncate(size int64) error { return unix.Ftruncate(f.fd, size) }
func (f file) Chown(uid, gid int) error  { return unix.Fchown(f.fd, uid, gid) }
func (f file) chmod(mode uint32) error   { return unix.Fchmod(f.fd, mode) }
func (f file) Close() error              { return unix.Close(f.fd) }
func (f file) discard()                  { _ = f.Close() }
