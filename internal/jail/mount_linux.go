package jail

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// builder does steps on the file system until one fails, and keeps that error.
type builder struct{ err error }

func (b *builder) do(op, path string, step func() error) {
	if b.err != nil {
		return
	}
	if err := step(); err != nil {
		b.err = &os.PathError{Op: op, Path: strings.TrimPrefix(path, newRoot), Err: err}
	}
}

// mkdir leaves an existing folder as it is.
func (b *builder) mkdir(path string, mode uint32) {
	b.do("make", path, func() error {
		switch err := unix.Mkdir(path, mode); {
		case err == unix.EEXIST:
			return nil
		case err != nil || mode&0o022 == 0:
			return err
		}
		return unix.Chmod(path, mode) // past the umask
	})
}

func (b *builder) write(path string, content []byte) {
	b.do("write", path, func() error {
		fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(fd) }()
		if n, err := unix.Write(fd, content); err != nil || n == len(content) {
			return err
		}
		return unix.ENOSPC
	})
}

// append adds up to 4 MiB of another file.
func (b *builder) append(path string, from int) {
	b.do("write", path, func() error {
		fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(fd) }()
		if _, err = unix.Seek(fd, 0, unix.SEEK_END); err == nil {
			_, err = unix.Sendfile(fd, from, new(int64), 4<<20)
		}
		return err
	})
}

func (b *builder) symlink(target, path string) {
	b.do("link", path, func() error { return unix.Symlink(target, path) })
}

// open returns a name for what is at path now, which works whatever is mounted over
// the path, whoever may reach it, and whatever characters it has.
func (b *builder) open(path string, fds *[]int) (name string) {
	b.do("open", path, func() error {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err == nil {
			*fds, name = append(*fds, fd), "/proc/self/fd/"+strconv.Itoa(fd)
		}
		return err
	})
	return name
}

func (b *builder) mount(kind, path string, flags uintptr, options string) {
	b.do("mount "+kind+" at", path, func() error { return unix.Mount(kind, path, kind, flags|unix.MS_NOSUID, options) })
}

// resemble gives a folder the owner, mode and times of another.
func (b *builder) resemble(path, model string) {
	b.do("set up", path, func() error {
		var stat unix.Stat_t
		return inOrder(
			func() error { return unix.Stat(model, &stat) },
			func() error { return unix.Chown(path, int(stat.Uid), int(stat.Gid)) },
			func() error { return unix.Chmod(path, stat.Mode&0o7777) },
			func() error { return unix.UtimesNano(path, []unix.Timespec{stat.Atim, stat.Mtim}) },
		)
	})
}

// tmpfsOptions also bound the number of files, each of which takes memory beyond its size.
func tmpfsOptions(size int64, mode uint32) string {
	return fmt.Sprintf("size=%d,nr_inodes=%d,mode=%o", size, max(size/4096, 1024), mode)
}

func (b *builder) tmpfs(path string, size int64, mode uint32) {
	b.mount("tmpfs", path, unix.MS_NODEV, tmpfsOptions(size, mode))
}

// blank covers a folder with an empty one.
func (b *builder) blank(path string) {
	b.mount("tmpfs", path, unix.MS_NODEV|unix.MS_RDONLY, "size=4k,mode=555")
}

func (b *builder) bind(from, path string) {
	b.do("bind", path, func() error { return unix.Mount(from, path, "", unix.MS_BIND|unix.MS_REC, "") })
}

// restrict adds attributes to a mount, and with unix.AT_RECURSIVE to those below it.
func (b *builder) restrict(path string, flags uint, attributes uint64) {
	b.do("restrict", path, func() error {
		return unix.MountSetattr(unix.AT_FDCWD, path, flags, &unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID})
	})
}
