package fstree

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Owners says what [Unpack] does with the owners in a stream.
type Owners uint8

const (
	IgnoreOwners     Owners = iota // all belongs to the caller
	KeepOwners                     // an owner that cannot be set is an error
	KeepMappedOwners               // as KeepOwners, but ids outside the user namespace are ignored
)

// Whiteouts says what [Unpack] does with whiteouts and opaque folders.
type Whiteouts uint8

const (
	RefuseWhiteouts  Whiteouts = iota // they are errors, so that a stream deletes nothing
	OverlayWhiteouts                  // they are written for an overlayfs mounted with userxattr
	ApplyWhiteouts                    // they delete what was there before the stream
)

// UnpackOptions adjusts [Unpack]. The zero value suits a download to the host.
type UnpackOptions struct {
	Owners Owners
	// MapOwner, if set, gives the owner to keep for the one in the stream. It is
	// also asked, with zeros, about folders that the stream only implies.
	MapOwner func(uid, gid uint32) (uint32, uint32)
	// KeepSetID keeps the setuid and setgid bits, which are otherwise dropped.
	KeepSetID bool
	// SetRoot gives the mode, owner and time of the entry "." to a folder that
	// exists already. A folder that Unpack makes always gets them.
	SetRoot bool
	// Whiteouts, other than by default, also lets a file replace a folder with members.
	Whiteouts Whiteouts
	Limits    Limits
}

// Unpack merges the stream r into the folder at path, which it makes if need be,
// with any folders that the stream leaves out. A stream of only the file "."
// becomes the file at path. Links in path itself are followed, and none below it:
// an entry replaces a link of its own name, and one below a link is an error. A
// hard link must name an earlier entry. Each file is replaced whole or not at all,
// but an error leaves the entries before it in place. Nothing is synced to disk.
func Unpack(ctx context.Context, r io.Reader, path string, opts UnpackOptions) error {
	return UnpackFrom(ctx, NewReader(r, opts.Limits), path, opts)
}

// UnpackFrom is [Unpack] for any source. Limits are left to the source.
func UnpackFrom(ctx context.Context, src Source, path string, opts UnpackOptions) error {
	u := &unpacker{UnpackOptions: opts, ctx: ctx, src: src, made: map[string]Kind{}, folders: map[string]folder{}}
	e, err := src.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err == nil && e.Path == "." && e.Kind == File {
		return u.single(e, filepath.Clean(path))
	}
	if err := u.openRoot(path); err != nil {
		return err
	}
	defer u.root.close()
	defer u.close()
	for err == nil {
		if err = pathError("write", e.Path, u.entry(&e)); err == nil {
			e, err = src.Next()
		}
	}
	if finished := u.finishFolders(); errors.Is(err, io.EOF) {
		return finished
	}
	return err
}

type unpacker struct {
	UnpackOptions
	cursor
	ctx     context.Context
	src     Source
	made    map[string]Kind   // what the stream has written
	folders map[string]folder // what to set on folders once they are full
	native  *[2]uint32        // the owner in the stream that a new file was seen to have already
	buf     []byte
}

func (u *unpacker) openRoot(path string) (err error) {
	if u.root, err = openDir(path); errors.Is(err, fs.ErrNotExist) {
		u.SetRoot = true
		if err = os.MkdirAll(path, 0o755); err == nil {
			if u.root, err = openDir(path); err == nil {
				if err = u.impliedOwner(u.root); err != nil {
					u.root.close()
				}
			}
		}
	}
	return pathError("open", path, err)
}

func (u *unpacker) single(e Entry, path string) error {
	if err := u.openRoot(filepath.Dir(path)); err != nil {
		return err
	}
	defer u.root.close()
	name, temp := filepath.Base(path), tempName()
	if st, err := u.root.lstat(name); err == nil && st.Kind == Dir {
		return pathError("write", path, syscall.EISDIR)
	}
	if err := u.file(u.root, temp, &e); err != nil {
		return pathError("write", path, err)
	}
	_, err := u.src.Next()
	if err == nil {
		err = fmt.Errorf("%w: there are entries after the file \".\"", ErrInvalid)
	} else if errors.Is(err, io.EOF) {
		err = pathError("write", path, u.root.rename(temp, name))
	}
	if err != nil {
		_ = u.root.remove(temp)
	}
	return err
}

func tempName() string { return ".paddock-" + rand.Text()[:16] }

func (u *unpacker) entry(e *Entry) error {
	if err := errors.Join(u.ctx.Err(), e.Validate()); err != nil {
		return err
	}
	switch {
	case (e.Kind == Whiteout || e.Opaque) && u.Whiteouts == RefuseWhiteouts:
		return fmt.Errorf("%w: %q would delete files, which is not allowed here", ErrInvalid, e.Path)
	case e.Kind == Dir:
		return u.folder(e)
	case e.Path == ".":
		return fmt.Errorf("%w: the file \".\" is not the only entry", ErrInvalid)
	case e.Kind == Hardlink && (u.made[e.Target] == 0 || u.made[e.Target] == Dir):
		return fmt.Errorf("%w: %q is a hard link to %q, which is not an earlier file of the same tree", ErrInvalid, e.Path, e.Target)
	case e.Kind == Whiteout && u.made[e.Path] != 0:
		return u.hideBelow(e.Path)
	}
	parent, name := Split(e.Path)
	if e.Kind == Whiteout && u.Whiteouts == ApplyWhiteouts {
		d, err := u.seek(parent, u.enter)
		if gone(err) {
			return nil
		} else if err != nil {
			return err
		}
		return d.removeAll(name)
	}
	d, err := u.seek(parent, u.imply)
	if err != nil {
		return err
	}
	if err = u.node(d, name, e); errors.Is(err, fs.ErrExist) {
		err = u.replace(d, name, e)
	}
	if errors.Is(err, errNoFIFOs) {
		return nil
	}
	if e.Kind != Whiteout {
		u.made[e.Path] = e.Kind
	}
	return err
}

// replace writes e beside what has its name, and then moves it there.
func (u *unpacker) replace(d dir, name string, e *Entry) error {
	temp := tempName()
	err := u.node(d, temp, e)
	if err != nil {
		return err
	}
	if st, _ := d.lstat(name); st.Kind == Dir && u.Whiteouts != RefuseWhiteouts {
		err = d.removeAll(name)
	} else if st.Kind == Dir && d.remove(name) != nil {
		err = syscall.EISDIR
	}
	if err == nil {
		err = d.rename(temp, name)
	}
	// A rename between two names of one file succeeds and does nothing.
	if err != nil || e.Kind == Hardlink {
		_ = d.remove(temp)
	}
	return err
}

// node makes anything but a folder, under a name that is free.
func (u *unpacker) node(d dir, name string, e *Entry) (err error) {
	switch e.Kind {
	case File:
		return u.file(d, name, e)
	case Whiteout:
		return d.whiteout(name)
	case Hardlink:
		parent, _ := Split(e.Path)
		return d.link(u.root, e.Target, parent, name)
	case Symlink:
		err = d.symlink(e.Target, name)
	default:
		err = d.mkfifo(name)
	}
	if err != nil {
		return err
	}
	if err = u.describe(d, name, e); err != nil {
		_ = d.remove(name)
	}
	return err
}

// describe sets the owner, time and mode, in that order: a change of owner clears
// setuid, and a mode may lock a folder.
func (u *unpacker) describe(d dir, name string, e *Entry) error {
	err := u.own(e, func(uid, gid int) error { return d.chown(name, uid, gid) })
	if err == nil {
		err = d.setTime(name, e.ModTime)
	}
	if err == nil && e.Kind != Symlink {
		err = d.chmod(name, u.mode(e))
	}
	return err
}

func (u *unpacker) mode(e *Entry) uint32 {
	if u.KeepSetID {
		return e.Mode
	}
	return e.Mode &^ 0o6000
}

func (u *unpacker) own(e *Entry, chown func(uid, gid int) error) error {
	if u.Owners == IgnoreOwners {
		return nil
	}
	uid, gid := e.UID, e.GID
	if u.MapOwner != nil {
		uid, gid = u.MapOwner(uid, gid)
	}
	err := chown(int(uid), int(gid))
	if u.Owners != KeepMappedOwners || !errors.Is(err, syscall.EINVAL) {
		return err
	}
	for _, half := range [][2]int{{int(uid), -1}, {-1, int(gid)}} {
		if err := chown(half[0], half[1]); err != nil && !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	return nil
}

func (u *unpacker) file(d dir, name string, e *Entry) error {
	mode := uint32(0o600) // until it has its owner
	if u.Owners == IgnoreOwners || u.native != nil && *u.native == [2]uint32{e.UID, e.GID} {
		mode |= e.Mode & 0o777
	}
	f, err := d.create(name, mode)
	if err != nil {
		return err
	}
	if err = u.fill(f, e.Size); err == nil {
		err = u.describeFile(f, e)
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = d.setTime(name, e.ModTime)
	}
	if err != nil {
		_ = d.remove(name)
	}
	return err
}

// describeFile sets only what differs, since each change costs a journalled write.
func (u *unpacker) describeFile(f file, e *Entry) error {
	st, known := f.status()
	err := u.own(e, func(uid, gid int) error {
		if !known || uid != int(st.UID) || gid != int(st.GID) {
			return f.Chown(uid, gid)
		}
		u.native = &[2]uint32{e.UID, e.GID}
		return nil
	})
	if err != nil || known && st.Mode == u.mode(e) {
		return err
	}
	return f.chmod(u.mode(e))
}

func (u *unpacker) fill(f file, size int64) error {
	if u.buf == nil {
		u.buf = make([]byte, bufferSize)
	}
	var written int64
	err := EachRun(u.src, size, u.buf, func(at int64, data []byte) error {
		written = at + int64(len(data))
		return errors.Join(u.ctx.Err(), f.writeAt(data, at))
	})
	if err == nil && written < size {
		err = f.Truncate(size)
	}
	return err
}
