package fstree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

var (
	errReplaced = errors.New("it is no longer the same kind of file")
	errNoFIFOs  = errors.New("this system has no FIFOs")
)

// member is a name in a folder.
type member struct {
	name string
	kind Kind // File or Dir, if the folder says so
}

type fileID struct{ device, inode uint64 }

// status is what the system says about a file. Kind is zero for a socket or device.
type status struct {
	Entry
	id             fileID
	ctime, atime   int64
	linked, sparse bool
}

// gone reports that a name was removed or reused since it was seen.
func gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, errReplaced)
}

// cursor keeps open the folders from the root to the last one visited.
type cursor struct {
	root  dir
	paths []string
	dirs  []dir
}

// seek returns the folder at path, which stays open until the next call. It calls
// step for each folder on the way that is not open yet.
func (c *cursor) seek(path string, step func(parent dir, path string) (dir, error)) (dir, error) {
	for n := len(c.paths); n > 0 && !Within(path, c.paths[n-1]); n-- {
		c.dirs[n-1].close()
		c.paths, c.dirs = c.paths[:n-1], c.dirs[:n-1]
	}
	d, at := c.root, 0
	if n := len(c.paths); n > 0 {
		d, at = c.dirs[n-1], len(c.paths[n-1])+1
	}
	for path != "." && at < len(path) {
		name, _, _ := strings.Cut(path[at:], "/")
		next, err := step(d, path[:at+len(name)])
		if err != nil {
			return dir{}, err
		}
		c.paths, c.dirs = append(c.paths, path[:at+len(name)]), append(c.dirs, next)
		d, at = next, at+len(name)+1
	}
	return d, nil
}

// childAt is the plain step for [cursor.seek].
func (d dir) childAt(path string) (dir, error) {
	_, name := Split(path)
	return d.child(name)
}

// close closes all but the root.
func (c *cursor) close() { _, _ = c.seek(".", nil) }

// RemoveAll is [os.RemoveAll] that also removes read-only folders of the caller's.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	path = filepath.Clean(path)
	name := filepath.Base(path)
	if !ValidPath(name) || name == "." {
		return pathError("remove", path, syscall.EINVAL)
	}
	d, err := openDir(filepath.Dir(path))
	if err == nil {
		defer d.close()
		err = d.removeAll(name)
	}
	return pathError("remove", path, err)
}

func (d dir) removeAll(name string) error {
	err := d.remove(name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if st, statErr := d.lstat(name); statErr != nil || st.Kind != Dir {
		return err
	} else if st.Mode&0o700 != 0o700 {
		_ = d.chmod(name, 0o700) // if it matters, what follows says so
	}
	sub, err := d.child(name)
	if err != nil {
		return err
	}
	list, err := sub.members()
	for i := 0; err == nil && i < len(list); i++ {
		err = sub.removeAll(list[i].name)
	}
	sub.close()
	if err != nil {
		return err
	}
	return d.remove(name)
}
