package fstree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"
)

// folder is what to set on a folder after its members are written.
type folder struct {
	mode, uid, gid uint32
	modTime        int64
	onlyMode       bool // it is not in the stream, and was unlocked for writing
}

func (u *unpacker) folder(e *Entry) error {
	if e.Path != "." {
		parent, name := Split(e.Path)
		d, err := u.seek(parent, u.imply)
		if err != nil {
			return err
		}
		opaque, err := u.makeFolder(d, name)
		if err != nil {
			return err
		}
		e.Opaque = e.Opaque || opaque
	} else if st, err := u.root.stat(); err == nil && u.SetRoot && st.Mode&0o700 != 0o700 {
		_ = u.root.chmod(".", st.Mode|0o700) // if it matters, a later write says so
	}
	if e.Path != "." || u.SetRoot {
		u.folders[e.Path] = folder{mode: e.Mode, uid: e.UID, gid: e.GID, modTime: e.ModTime}
	}
	u.made[e.Path] = Dir
	if e.Opaque {
		return u.hideBelow(e.Path)
	}
	return nil
}

// makeFolder makes sure that name is a folder. One that takes the place of a
// whiteout must be opaque.
func (u *unpacker) makeFolder(d dir, name string) (opaque bool, err error) {
	if err = d.mkdir(name, 0o700); !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	st, err := d.lstat(name)
	if err != nil || st.Kind == Dir {
		return false, err
	}
	if err := d.remove(name); err != nil {
		return false, err
	}
	return st.Kind == Whiteout && u.Whiteouts == OverlayWhiteouts, d.mkdir(name, 0o700)
}

// enter opens a folder, and unlocks it until the end if its owner cannot write to it.
func (u *unpacker) enter(parent dir, path string) (dir, error) {
	_, name := Split(path)
	if st, err := parent.lstat(name); err == nil && st.Kind == Dir && st.Mode&0o700 != 0o700 {
		if _, known := u.folders[path]; parent.chmod(name, st.Mode|0o700) == nil && !known {
			u.folders[path] = folder{mode: st.Mode, onlyMode: true}
		}
	}
	return parent.child(name)
}

// imply is enter for a folder that may have to be made.
func (u *unpacker) imply(parent dir, path string) (dir, error) {
	u.made[path] = Dir
	d, err := u.enter(parent, path)
	if errors.Is(err, syscall.ENOTDIR) {
		return d, fmt.Errorf("%q is a link or a file: %w", path, err)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return d, err
	}
	_, name := Split(path)
	if err := parent.mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return dir{}, err
	}
	if d, err = parent.child(name); err != nil {
		return d, err
	}
	if err = errors.Join(u.impliedOwner(d), d.chmod(".", 0o755)); err != nil {
		d.close()
	}
	return d, err
}

func (u *unpacker) impliedOwner(d dir) error {
	if u.MapOwner == nil {
		return nil
	}
	return u.own(&Entry{}, func(uid, gid int) error { return d.chown(".", uid, gid) })
}

// hideBelow hides what the folder at path held before the stream.
func (u *unpacker) hideBelow(path string) error {
	if u.made[path] != Dir {
		return nil
	}
	d, err := u.seek(path, u.enter)
	if err != nil {
		return err
	}
	if u.Whiteouts == OverlayWhiteouts {
		return d.setOpaque()
	}
	fresh, err := d.child(".")
	if err != nil {
		return err
	}
	list, err := fresh.members()
	fresh.close()
	for i := 0; err == nil && i < len(list); i++ {
		if sub := Join(path, list[i].name); u.made[sub] != 0 {
			err = u.hideBelow(sub)
		} else {
			err = d.removeAll(list[i].name)
		}
	}
	return err
}

// finishFolders describes the folders, each after those below it.
func (u *unpacker) finishFolders() (first error) {
	for _, path := range slices.Backward(slices.SortedFunc(maps.Keys(u.folders), Compare)) {
		f := u.folders[path]
		d, err := u.seek(path, dir.childAt)
		if errors.Is(err, fs.ErrPermission) { // it was locked before, and nothing was written to it
			d, err = u.seek(path, u.enter)
		}
		switch {
		case gone(err): // a later entry took its place
			continue
		case err == nil && f.onlyMode:
			err = d.chmod(".", f.mode)
		case err == nil:
			err = u.describe(d, ".", &Entry{Kind: Dir, Mode: f.mode, UID: f.uid, GID: f.gid, ModTime: f.modTime})
		}
		if first == nil {
			first = pathError("write", path, err)
		}
	}
	return first
}
