package jail

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// runChore works as root of a sandbox's user ids, and so can harm nothing that
// belongs to the host's root.
func runChore() error {
	conn, err := openChannel()
	if err != nil {
		return err
	}
	frames := channel.NewFrames(conn)
	var chore Chore
	if err := frames.Receive(&chore); err != nil {
		return err
	}
	unix.Umask(0o022)
	return frames.Answer(nil, inOrder(
		func() error { return checkVersion(chore.Version) },
		func() error { return os.NewSyscallError("fchdir", unix.Fchdir(ChannelFD+1)) },
		func() error { return becomeRoot(chore.Range) },
		func() error {
			if chore.Unpack == "" {
				return emptyFolder()
			}
			return fstree.Unpack(context.Background(), frames.Reader(), chore.Unpack, fstree.UnpackOptions{
				Owners: fstree.KeepMappedOwners, KeepSetID: true, Whiteouts: fstree.OverlayWhiteouts,
			})
		},
	))
}

// emptyFolder moves folders up rather than going down into them, as a workload can
// nest more of them than a process may have open.
func emptyFolder() error {
	for prefix, moved := rand.Text(), 0; ; {
		entries, err := os.ReadDir(".")
		if len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			err := unix.Unlink(entry.Name())
			if errors.Is(err, unix.EISDIR) {
				err = dissolve(entry.Name(), func() string { moved++; return prefix + strconv.Itoa(moved) })
			}
			if err != nil {
				return &os.PathError{Op: "remove", Path: entry.Name(), Err: err}
			}
		}
	}
}

// dissolve deletes a folder and its files, and gives the folders in it new names beside it.
func dissolve(name string, newName func() string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	members, err := dir.Readdirnames(-1)
	for _, member := range members {
		if err == nil {
			err = unix.Unlinkat(int(dir.Fd()), member, 0)
		}
		if errors.Is(err, unix.EISDIR) {
			if err = unix.Unlinkat(int(dir.Fd()), member, unix.AT_REMOVEDIR); err != nil {
				err = unix.Renameat(int(dir.Fd()), member, unix.AT_FDCWD, newName())
			}
		}
	}
	if err != nil {
		return err
	}
	return unix.Rmdir(name)
}
