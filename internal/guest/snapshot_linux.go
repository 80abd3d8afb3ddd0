package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

const workspace = "/workspace"

// The host holds a snapshot to its store's limits, so the guest sets none.
var unlimited = fstree.Limits{Entries: 1 << 62, Bytes: 1 << 62}

func (s *server) dispatchSnapshot(op channel.Op, r request) (reply any, err error) {
	switch op {
	case channel.OpListPart:
		return serve(r, func(stream *channel.Stream, p channel.Part) (any, error) {
			return nil, s.withPart(p, func(tree fstree.Live, opts fstree.PackOptions) error {
				return tree.List(context.Background(), stream.Writer(), opts)
			})
		})
	case channel.OpPackPart:
		return serve(r, func(stream *channel.Stream, p channel.Part) (any, error) {
			wanted, err := io.ReadAll(stream.Reader()) // the host reads only once it has sent all
			if err != nil {
				return nil, err
			}
			return nil, s.withPart(p, func(tree fstree.Live, opts fstree.PackOptions) error {
				return tree.PackFiles(context.Background(), stream.Writer(), bytes.NewReader(wanted), opts)
			})
		})
	case channel.OpRestore:
		return serve(r, func(stream *channel.Stream, _ any) (any, error) {
			defer s.Disk.Begin()()
			tree := s.incoming(stream, unlimited)
			opts := fstree.UnpackOptions{Owners: fstree.KeepMappedOwners, KeepSetID: true, SetRoot: true}
			if s.Account == nil {
				return nil, fstree.UnpackFrom(context.Background(), tree, workspace, opts)
			}
			opts.Owners = fstree.IgnoreOwners
			return nil, fstree.UnpackFrom(context.Background(), adopted{tree}, workspace, opts)
		})
	}
	return nil, fmt.Errorf("this guest does not know request %d", op)
}

// withPart reads a part from its layers, and not through their overlay, so that it
// is plain which files are still those of the snapshot below.
func (s *server) withPart(p channel.Part, work func(fstree.Live, fstree.PackOptions) error) (err error) {
	tree := fstree.Live{
		Pristine: fstree.Stamp{Inode: p.Inode, ChangeTime: p.ChangeTime}, Processes: s.Workload.Proc(),
		StrictAtime: strictAtime("/") && strictAtime(workspace), Wary: s.inContainer(),
	}
	opts := fstree.PackOptions{Exclude: p.Exclude, Overlay: p.System, Limits: unlimited}
	from, path, below := unix.AT_FDCWD, workspace, s.WorkspaceBelow
	switch {
	case p.System && s.System == nil:
		return errors.New("this sandbox has no system layer")
	case p.System:
		from, path, below = int(s.System.Fd()), ".", s.SystemBelow
		// Without its empty overlays, the layer of a sandbox that installed nothing is empty.
		opts.Skip = func(name string) bool {
			return !strings.Contains(name, "/") && isEmpty(s.System, name) && isEmpty(below, name)
		}
	case below != nil:
		from, path = int(s.System.Fd()), ".."+workspace
	}
	if below != nil {
		tree.Below = int(below.Fd())
	}
	read := func() error {
		root, err := openFolder(from, path)
		if err != nil {
			return err
		}
		defer root.Close()
		tree.Root = int(root.Fd())
		return work(tree, opts)
	}
	if s.Account == nil {
		return read()
	}
	// The account can lock itself out of a file. No link below the workspace is followed.
	opts.MapOwner, opts.Go = s.Account.asRoot, func(f func()) { go workload.ReadingAll(f) }
	workload.ReadingAll(func() { err = read() })
	return err
}

func openFolder(from int, path string) (*os.File, error) {
	fd, err := unix.Openat(from, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// isEmpty reports that there is no such folder in parent, or nothing in it.
func isEmpty(parent *os.File, name string) bool {
	if parent == nil {
		return true
	}
	folder, err := openFolder(int(parent.Fd()), name)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func strictAtime(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Flags&(unix.ST_RELATIME|unix.ST_NOATIME) == 0
}
