package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// tempPrefix starts the name under which a file's replacement is written.
const tempPrefix = ".paddock-write-"

var errIrregular = errors.New("not a regular file")

// openRegular refuses what could block or never end, such as a FIFO or a device.
func openRegular(name string) (*os.File, error) {
	f, err := openPlainly(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil {
		err = mustBeRegular("read", name, info)
	}
	if err == nil {
		err = notProc(f)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func mustBeRegular(op, name string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return &fs.PathError{Op: op, Path: name, Err: unix.EISDIR}
	case !info.Mode().IsRegular():
		return &fs.PathError{Op: op, Path: name, Err: errIrregular}
	}
	return nil
}

func readFile(stream *channel.Stream, r channel.File) (any, error) {
	f, err := openRegular(string(r.Path))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	c := channel.NewChunk()
	defer c.Free()
	for err = stream.Answer(nil, nil); err == nil; {
		var n int
		if n, err = f.Read(c.Bytes()); n > 0 {
			err = stream.SendChunk(channel.Data, c, n)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return nil, err
}

// parentOf leaves ".." for the kernel to resolve, as a link may come before it.
func parentOf(name string) string { return name[:strings.LastIndexByte(name, '/')+1] }

// followLinks returns the name that opening name for writing would create or change.
func followLinks(name string) string {
	for range 40 {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = parentOf(name) + target
		}
		name = target
	}
	return name
}

// writeFile leaves the old content, or no file, unless all the new has arrived.
func (s *server) writeFile(stream *channel.Stream, r channel.File) (any, error) {
	defer s.Disk.Begin()()
	name := followLinks(string(r.Path))
	mode, uid, gid := uint32(0o644), -1, -1
	old, err := os.Lstat(name)
	switch {
	case err == nil:
		stat := old.Sys().(*syscall.Stat_t)
		mode, uid, gid = stat.Mode&0o7777, int(stat.Uid), int(stat.Gid)
		err = mustBeRegular("write", string(r.Path), old)
	case errors.Is(err, fs.ErrNotExist):
		err = makeFolders(parentOf(name), r.Owner)
	}
	if err != nil {
		return nil, err
	}
	if r.Mode != 0 {
		mode = r.Mode
	}
	if r.Owner != nil {
		uid, gid = int(r.Owner.UID), int(r.Owner.GID)
	}
	temp := parentOf(name) + tempPrefix + rand.Text()
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = f.Chown(uid, gid) // the owner of a file from the host's /usr has no id here
		_, err = io.Copy(f, meteredFile{stream.Reader(), s.Disk})
		if err == nil {
			err = unix.Fchmod(int(f.Fd()), mode)
		}
		if closeErr := f.Close(); err == nil {
			err = closeErr
		}
	}
	if err == nil {
		err = unix.Rename(temp, name)
	}
	if err != nil {
		os.Remove(temp)
		if errno := syscall.Errno(0); errors.As(err, &errno) {
			err = &fs.PathError{Op: "write", Path: string(r.Path), Err: errno}
		}
	}
	return nil, err
}

func describeFile(name string, stat func(string) (fs.FileInfo, error)) (channel.Info, error) {
	info, err := stat(name)
	if err != nil {
		return channel.Info{}, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err = os.Readlink(name)
	}
	return channel.Info{
		Name: channel.Text(info.Name()), Size: info.Size(), Mode: uint32(info.Mode()), ModTime: fstree.Nanos(info.ModTime()),
		UID: owner.Uid, GID: owner.Gid, Target: channel.Text(target),
	}, err
}

func statFile(_ *channel.Stream, r channel.File) (any, error) {
	if r.Follow {
		return describeFile(string(r.Path), os.Stat)
	}
	return describeFile(string(r.Path), os.Lstat)
}

func listFolder(stream *channel.Stream, r channel.File) (any, error) {
	dir, err := os.OpenFile(string(r.Path), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := notProc(dir); err != nil {
		return nil, err
	}
	for {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		var batch []channel.Info
		for _, name := range names {
			switch info, statErr := describeFile(string(r.Path)+"/"+name, os.Lstat); {
			case statErr == nil:
				batch = append(batch, info)
			case !errors.Is(statErr, fs.ErrNotExist): // as opposed to removed meanwhile
				err = statErr
			}
		}
		if err == nil && len(batch) > 0 {
			err = stream.Answer(batch, nil)
		}
		if err != nil {
			return nil, err
		}
	}
}

func makeFolder(_ *channel.Stream, r channel.File) (any, error) {
	if err := makeFolders(string(r.Path), r.Owner); err != nil {
		return nil, err
	}
	return nil, give(string(r.Path), r.Owner)
}

func remove(_ *channel.Stream, r channel.File) (any, error) {
	if !r.Deep {
		return nil, os.Remove(string(r.Path))
	}
	return nil, os.RemoveAll(string(r.Path))
}

func move(_ *channel.Stream, r channel.File) (any, error) {
	from, to := string(r.Path), strings.TrimRight(string(r.To), "/")
	info, err := os.Lstat(from)
	if err == nil {
		err = makeFolders(parentOf(to), r.Owner)
	}
	if err != nil {
		return nil, err
	}
	// Overlays and the workspace are separate mounts, and a lower layer's folder cannot be renamed.
	if err = unix.Rename(from, to); errors.Is(err, unix.EXDEV) {
		if err = copyOver(from, to, info); err == nil {
			err = os.RemoveAll(from)
		}
	}
	if err != nil {
		return nil, &os.LinkError{Op: "move", Old: from, New: to, Err: err}
	}
	return nil, nil
}

// copyOver makes a whole copy beside to, and then renames it.
func copyOver(from, to string, info fs.FileInfo) (err error) {
	temp := parentOf(to) + tempPrefix + rand.Text()
	if info.Mode()&fs.ModeSymlink != 0 {
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, temp)
		}
	} else {
		r, w := io.Pipe()
		go func() { w.CloseWithError(fstree.Pack(context.Background(), w, from, fstree.PackOptions{})) }()
		err = fstree.Unpack(context.Background(), r, temp, fstree.UnpackOptions{Owners: fstree.KeepMappedOwners, KeepSetID: true})
		r.CloseWithError(err)
	}
	if err == nil {
		err = unix.Rename(temp, to)
	}
	if err != nil {
		_ = os.RemoveAll(temp)
	}
	return err
}
