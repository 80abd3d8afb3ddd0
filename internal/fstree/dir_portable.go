//go:build !linux || fstree_portable

package fstree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// dir is an open folder, for hosts other than Linux. It reads hard links as
// separate files, knows no owners or stamps, and makes no FIFOs. A link that
// appears during a call may be followed, but never out of the folder.
type dir struct{ root *os.Root }

var errNoOverlay = fmt.Errorf("overlay layers need Linux: %w", errors.ErrUnsupported)

// checkName refuses what is one name on Linux, and something else on Windows.
func checkName(name string) error {
	if runtime.GOOS == "windows" && (strings.ContainsAny(name, `\:`) || !filepath.IsLocal(name)) {
		return fmt.Errorf("%w: Windows cannot have a file named %q", ErrInvalid, name)
	}
	return nil
}

// named runs an operation on a checked name.
func named(name string, op func() error) error {
	if err := checkName(name); err != nil {
		return err
	}
	return op()
}

func openDir(path string) (dir, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return dir{}, syscall.ENOTDIR
	}
	root, err := os.OpenRoot(path)
	return dir{root}, err
}

func (d dir) child(name string) (dir, error) {
	st, err := d.lstat(name)
	if err != nil {
		return dir{}, err
	}
	if st.Kind != Dir {
		return dir{}, syscall.ENOTDIR
	}
	root, err := d.root.OpenRoot(name)
	return dir{root}, err
}

func (d dir) close() { _ = d.root.Close() }

func (d dir) members() ([]member, error) {
	f, err := d.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	list := make([]member, len(names))
	for i, name := range names {
		list[i].name = name
	}
	return list, err
}

func (d dir) lstat(name string) (status, error) {
	if err := checkName(name); err != nil {
		return status{}, err
	}
	return statusOf(d.root.Lstat(name))
}

func (d dir) stat() (status, error) { return d.lstat(".") }

func statusOf(info fs.FileInfo, err error) (status, error) {
	if err != nil {
		return status{}, err
	}
	e := Entry{Mode: uint32(info.Mode().Perm()), ModTime: Nanos(info.ModTime())}
	if runtime.GOOS == "windows" {
		e.Mode &^= 0o022
	}
	for flag, bit := range specialBits {
		if info.Mode()&flag != 0 {
			e.Mode |= bit
		}
	}
	switch info.Mode().Type() {
	case 0:
		e.Kind, e.Size = File, info.Size()
	case fs.ModeDir:
		e.Kind = Dir
	case fs.ModeSymlink:
		e.Kind = Symlink
	case fs.ModeNamedPipe:
		e.Kind = FIFO
	}
	return status{Entry: e}, nil
}

func fileMode(mode uint32) fs.FileMode { return (&Entry{Kind: File, Mode: mode}).FileMode() }

func (d dir) readlink(name string) (string, error) {
	target, err := d.root.Readlink(name)
	return filepath.ToSlash(target), err
}

func (d dir) opaque() (bool, error)        { return false, errNoOverlay }
func (d dir) setOpaque() error             { return errNoOverlay }
func (d dir) whiteout(string) error        { return errNoOverlay }
func (d dir) mkfifo(string) error          { return errNoFIFOs }
func (d dir) rename(from, to string) error { return d.root.Rename(from, to) }

func (d dir) mkdir(name string, mode uint32) error {
	return named(name, func() error { return d.root.Mkdir(name, fileMode(mode)) })
}

func (d dir) symlink(target, name string) error {
	return named(name, func() error { return d.root.Symlink(target, name) })
}

func (d dir) link(root dir, target, parent, name string) error {
	return named(name, func() error { return root.root.Link(target, Join(parent, name)) })
}

func (d dir) remove(name string) error {
	return named(name, func() error { return d.root.Remove(name) })
}

func (d dir) chown(name string, uid, gid int) error { return d.root.Lchown(name, uid, gid) }
func (d dir) chmod(name string, mode uint32) error  { return d.root.Chmod(name, fileMode(mode)) }

func (d dir) setTime(name string, nanos int64) error {
	if st, err := d.lstat(name); err != nil || st.Kind == Symlink {
		return err
	}
	return d.root.Chtimes(name, time.Time{}, time.Unix(0, nanos))
}

type file struct{ *os.File }

func (d dir) open(name string) (file, status, error) {
	return opened(d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

func openPath(path string) (file, status, error) {
	return opened(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

func opened(f *os.File, err error) (file, status, error) {
	if err != nil {
		return file{}, status{}, err
	}
	st, err := statusOf(f.Stat())
	if err == nil && st.Kind != File {
		err = errReplaced
	}
	if err != nil {
		f.Close()
	}
	return file{f}, st, err
}

func (d dir) create(name string, mode uint32) (file, error) {
	if err := checkName(name); err != nil {
		return file{}, err
	}
	f, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode(mode))
	return file{f}, err
}

// status is unknown, since not every system has modes and owners to compare.
func (f file) status() (st status, known bool) { return st, false }

func (f file) writeAt(p []byte, at int64) error {
	_, err := f.WriteAt(p, at)
	return err
}

func (f file) extent(at, size int64) (start, end int64) { return at, size }
func (f file) chmod(mode uint32) error                  { return f.Chmod(fileMode(mode)) }
func (f file) discard()                                 { _ = f.Close() }

// Nothing is read ahead here.
func (f file) expect() {}
func diskReads() int64 { return 0 }

func hostStamper(dir) stamper { return func(*status, bool) Stamp { return Stamp{} } }
