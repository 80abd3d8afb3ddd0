package jail

import (
	"context"
	"errors"
	"os"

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

func emptyFolder() error {
	entries, err := os.ReadDir(".")
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(entry.Name()))
	}
	return err
}
