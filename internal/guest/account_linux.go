package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Account is the one user of an unprivileged workload. Its group has the same number.
type Account struct {
	Name string
	ID   uint32
}

// admit checks the user that a command asks for.
func (a *Account) admit(user string) error {
	if user == "" || user == a.Name || user == strconv.Itoa(int(a.ID)) {
		return nil
	}
	return &channel.Error{Errno: int(unix.EOPNOTSUPP), Message: fmt.Sprintf(
		"cannot run as %q: this sandbox has only the user %q. For others, set the back end's option Root (--root)", user, a.Name)}
}

// asRoot records the account's files as root's, which is how a snapshot names the
// workload's user on any back end.
func (a *Account) asRoot(uid, gid uint32) (uint32, uint32) {
	if uid == a.ID {
		uid = 0
	}
	if gid == a.ID {
		gid = 0
	}
	return uid, gid
}

// adopted is a tree that becomes the account's. Another user's setuid and setgid bits do not.
type adopted struct{ meteredTree }

func (a adopted) Next() (fstree.Entry, error) {
	e, err := a.meteredTree.Next()
	if e.UID != 0 {
		e.Mode &^= unix.S_ISUID
	}
	if e.GID != 0 {
		e.Mode &^= unix.S_ISGID
	}
	return e, err
}

// openPlainly follows no link of /proc to what the guest has open, if the kernel can tell.
// Otherwise such a file is opened anew, with no more than the workload's rights.
func openPlainly(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_MAGICLINKS})
	switch {
	case err == nil:
		return os.NewFile(uintptr(fd), name), nil
	case errors.Is(err, unix.ELOOP):
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.OpenFile(name, flags, 0)
}

var errProc = fmt.Errorf("only commands can use /proc: %w", unix.EACCES)

// notProc refuses a file of /proc, where the guest may see more of itself than the workload may.
func notProc(f *os.File) error {
	var system unix.Statfs_t
	raw, err := f.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = unix.Fstatfs(int(fd), &system) }) // f is open
	}
	if err == nil && system.Type == unix.PROC_SUPER_MAGIC {
		return &fs.PathError{Op: "open", Path: f.Name(), Err: errProc}
	}
	return err
}

// serveFile is serve for a request about files.
func (s *server) serveFile(r request, handler func(*channel.Stream, channel.File) (any, error)) (any, error) {
	return serve(r, func(stream *channel.Stream, f channel.File) (any, error) {
		if s.Account != nil {
			f.Owner = nil // all that the guest makes is the account's
		}
		s.turns.take()
		defer s.turns.leave()
		return handler(s.turns.yielding(stream), f)
	})
}
