package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/patch"
)

// patchFolder is a folder of the sandbox for package patch. Its user holds the whole gate.
type patchFolder struct {
	s    *Sandbox
	m    *machine
	root string
}

func (f patchFolder) at(name string) string { return f.root + "/" + name }

// named gives a limit its value, which an error keeps once it has been wrapped.
func (f patchFolder) named(err error) error {
	if limit := (*LimitError)(nil); errors.As(err, &limit) && f.s.limits.number(limit.Limit) != 0 {
		return f.s.limits.exceeded(limit.Limit)
	}
	return err
}

func (f patchFolder) Lstat(ctx context.Context, name string) (patch.Info, error) {
	info, err := f.m.Stat(ctx, f.at(name), false)
	return patch.Info{Mode: info.Mode, Size: info.Size, ModTime: info.ModTime, Owner: patch.Owner{UID: info.UID, GID: info.GID}}, err
}

func (f patchFolder) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	info, err := f.m.Stat(ctx, f.at(name), false)
	if err != nil || info.Mode&fs.ModeSymlink != 0 {
		return []byte(info.Target), err
	}
	r, err := f.m.Open(ctx, f.at(name))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, limit))
}

func (f patchFolder) Create(ctx context.Context, name string, file patch.File) error {
	name = f.at(name)
	if file.Mode&fs.ModeSymlink != 0 {
		return f.named(f.symlink(ctx, string(file.Data), name))
	}
	if err := f.m.Write(ctx, name, bytes.NewReader(file.Data), file.Mode.Perm()); err != nil {
		return f.named(err)
	}
	// Back ends have no calls for these, which few files need.
	if file.Owner != (patch.Owner{}) && !f.owns(ctx, file.Owner, name) {
		// Its status is ignored, since an owner from outside the sandbox has no id to give.
		if _, err := f.run(ctx, "chown", fmt.Sprintf("%d:%d", file.Owner.UID, file.Owner.GID), name); err != nil {
			return fmt.Errorf("keep the file's owner: %w", err)
		}
	}
	if file.Mode != file.Mode.Perm() || file.Mode == 0 {
		status, err := f.run(ctx, "chmod", fmt.Sprintf("%04o", unixMode(file.Mode)), name)
		if err == nil && status.ExitCode != 0 {
			err = errors.New("chmod failed")
		}
		if err != nil {
			return fmt.Errorf("keep the file's mode: %w", err)
		}
	}
	return nil
}

func (f patchFolder) owns(ctx context.Context, owner patch.Owner, path string) bool {
	info, err := f.m.Stat(ctx, path, false)
	return err == nil && owner == patch.Owner{UID: info.UID, GID: info.GID}
}

func (f patchFolder) symlink(ctx context.Context, target, name string) error {
	folder, base := path.Split(name)
	return f.m.trees.UnpackTree(ctx, path.Clean(folder), func(w io.Writer) error {
		stream := fstree.NewWriter(w)
		link := fstree.Entry{Path: base, Kind: fstree.Symlink, Mode: 0o777, ModTime: fstree.Nanos(time.Now()), Target: target}
		return errors.Join(stream.Add(link, nil), stream.Close())
	})
}

func (f patchFolder) run(ctx context.Context, args ...string) (*Status, error) {
	if f.s.Paused() {
		return nil, ErrPaused
	}
	job, err := f.m.Exec(ctx, Command{Args: args, Dir: "/"}, false)
	if err != nil {
		return nil, err
	}
	status, err := job.Wait(ctx, io.Discard, io.Discard)
	if err != nil {
		ctx, cancel := context.WithTimeout(f.s.life, patience)
		defer cancel()
		_ = job.Kill(ctx)
	}
	return status, err
}

func (f patchFolder) Rename(ctx context.Context, from, to string) error {
	return f.named(f.m.Move(ctx, f.at(from), f.at(to)))
}

func (f patchFolder) Remove(ctx context.Context, name string) error {
	return f.named(f.m.Remove(ctx, f.at(name), false))
}

func (f patchFolder) Mkdir(ctx context.Context, name string) error {
	return f.named(f.m.MakeDir(ctx, f.at(name)))
}

func (f patchFolder) List(ctx context.Context) (map[string]int64, error) {
	infos, err := f.m.List(ctx, f.root)
	sizes := map[string]int64{}
	for _, info := range infos {
		sizes[info.Name] = info.Size
	}
	return sizes, err
}
