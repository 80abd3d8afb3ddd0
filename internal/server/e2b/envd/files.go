package envd

import (
	"errors"
	"io/fs"
	"path"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// A listing's limits, at any depth.
const (
	maxListed      = 100_000
	maxListedBytes = 32 << 20
)

// describer turns what the sandbox says of files into entries.
type describer struct {
	*Call
	users, groups names
}

// describer shows numbers for the owners whose names it cannot read.
func (c *Call) describer() describer {
	users, _ := readTable(c.ctx(), c.Sandbox, "/etc/passwd")
	groups, _ := readTable(c.ctx(), c.Sandbox, "/etc/group")
	return describer{c, users.names(), groups.names()}
}

// entry gives a link the type of its target, since older clients skip any other.
func (d describer) entry(name string, info sandbox.FileInfo) e2bwire.Entry {
	e := e2bwire.Entry{
		Name: path.Base(name), Type: e2bwire.TypeFile, Path: name, Size: info.Size, Mode: uint32(info.Mode.Perm()), Permissions: info.Mode.String(),
		Owner: d.users.of(info.UID), Group: d.groups.of(info.GID), ModifiedTime: info.ModTime.UTC(),
		SymlinkTarget: info.Target, IsSymlink: info.Mode&fs.ModeSymlink != 0,
	}
	if e.IsSymlink {
		info, _ = d.Sandbox.Stat(d.ctx(), name) // One that leads nowhere counts as a file.
	}
	if info.Mode.IsDir() {
		e.Type = e2bwire.TypeFolder
	}
	return e
}

func (c *Call) describe(name string) (e2bwire.OneEntry, error) {
	info, err := c.Sandbox.Lstat(c.ctx(), name)
	if err != nil {
		return e2bwire.OneEntry{}, err
	}
	return e2bwire.OneEntry{Entry: c.describer().entry(name, info)}, nil
}

func (c *Call) stat(in e2bwire.Path) (e2bwire.OneEntry, error) {
	user, err := c.caller()
	if err != nil {
		return e2bwire.OneEntry{}, err
	}
	return c.describe(user.resolve(in.Path))
}

// folder resolves a path that must lead to a folder.
func (c *Call) folder(user account, name string) (string, error) {
	name = user.resolve(name)
	info, err := c.Sandbox.Stat(c.ctx(), name)
	if err == nil && !info.Mode.IsDir() {
		err = api.Invalid.Errorf("%s is not a folder", name)
	}
	return name, err
}

func (c *Call) listFolder(in e2bwire.Path) (out e2bwire.Entries, err error) {
	user, err := c.caller()
	if err != nil {
		return out, err
	}
	top, err := c.folder(user, in.Path)
	if err != nil {
		return out, err
	}
	d, count, size := c.describer(), 0, 0
	var list func(dir string, depth uint32) error
	list = func(dir string, depth uint32) error {
		infos, err := c.Sandbox.List(c.ctx(), dir)
		for _, info := range infos {
			size += len(dir) + len(info.Name) + len(info.Target)
		}
		if count += len(infos); count > maxListed || size > maxListedBytes {
			return api.Limit.Errorf("%s has more than %d entries or %d bytes of names at that depth", top, maxListed, maxListedBytes)
		}
		for _, info := range infos {
			name := path.Join(dir, info.Name)
			if out.Entries = append(out.Entries, d.entry(name, info)); info.Mode.IsDir() && depth > 1 {
				if err := list(name, depth-1); err != nil && !errors.Is(err, fs.ErrNotExist) { // as opposed to removed meanwhile
					return err
				}
			}
		}
		return err
	}
	err = list(top, in.Depth)
	return out, err
}

func (c *Call) makeFolder(in e2bwire.Path) (e2bwire.OneEntry, error) {
	user, err := c.caller()
	if err != nil {
		return e2bwire.OneEntry{}, err
	}
	name, err := c.folder(user, in.Path)
	if err == nil {
		err = answer.Exists.Errorf("the folder %s exists", name)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = c.Sandbox.MakeDir(user.owning(c.ctx()), name)
	}
	if err != nil {
		return e2bwire.OneEntry{}, err
	}
	return c.describe(name)
}

var errNoPath = api.Invalid.Errorf("the path is empty")

func (c *Call) move(in e2bwire.Move) (e2bwire.OneEntry, error) {
	user, err := c.caller()
	if in.Source == "" || in.Destination == "" {
		err = errNoPath
	} else if err == nil {
		err = c.Sandbox.Move(user.owning(c.ctx()), user.resolve(in.Source), user.resolve(in.Destination))
	}
	if err != nil {
		return e2bwire.OneEntry{}, err
	}
	return c.describe(user.resolve(in.Destination))
}

func (c *Call) remove(in e2bwire.Path) (none e2bwire.Empty, err error) {
	user, err := c.caller()
	if err != nil {
		return none, err
	} else if in.Path == "" { // It would stand for the whole home.
		return none, errNoPath
	}
	return none, c.Sandbox.RemoveAll(c.ctx(), user.resolve(in.Path))
}
