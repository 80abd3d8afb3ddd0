package guest

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// makeFolders is MkdirAll that gives the new folders to an owner, if there is one.
func makeFolders(name string, owner *channel.Owner) error {
	var missing []string
	for dir := strings.TrimRight(name, "/"); owner != nil && dir != ""; dir = strings.TrimRight(parentOf(dir), "/") {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	for i := len(missing) - 1; i >= 0; i-- {
		// With "..", a name that was missing may turn out to be an old folder.
		if os.Mkdir(missing[i], 0o755) == nil {
			if err := give(missing[i], owner); err != nil {
				return err
			}
		}
	}
	return os.MkdirAll(name, 0o755)
}

func give(name string, owner *channel.Owner) error {
	if owner == nil {
		return nil
	}
	if err := os.Chown(name, int(owner.UID), int(owner.GID)); !errors.Is(err, unix.EINVAL) { // an id that the sandbox lacks
		return err
	}
	return nil
}
