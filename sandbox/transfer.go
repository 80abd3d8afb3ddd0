package sandbox

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Upload copies the host's file or folder to a path in the sandbox, with modes, times
// and links. A folder is merged into one that exists. Links below hostPath are
// copied as links, and never followed. A tree may have 1,000,000 entries and 64 GiB.
func (s *Sandbox) Upload(ctx context.Context, hostPath, path string) error {
	if _, err := os.Stat(hostPath); err != nil {
		return err
	}
	return s.unpack(ctx, path, func(w io.Writer) error { return fstree.Pack(ctx, w, hostPath, fstree.PackOptions{}) })
}

// unpack merges into path the stream of package fstree that write produces.
func (s *Sandbox) unpack(ctx context.Context, path string, write func(io.Writer) error) error {
	mover, ok := s.instance.(treeMover)
	if !ok {
		return unsupported("copy trees")
	}
	return s.changePath(ctx, path, func(path string) error { return mover.UnpackTree(ctx, path, write) })
}

// Download is the reverse of Upload. It writes nothing outside hostPath, and drops
// owners and the setuid and setgid bits. The links that it copies may point anywhere,
// so it refuses a hostPath that is itself a link.
func (s *Sandbox) Download(ctx context.Context, path, hostPath string) error {
	mover, ok := s.instance.(treeMover)
	if !ok {
		return unsupported("copy trees")
	}
	if info, err := os.Lstat(hostPath); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return fmt.Errorf("download to %s: it is a symbolic link, which a sandbox may have made", hostPath)
	}
	_, err := look(s, path, func(path string) (any, error) {
		tree, err := mover.PackTree(ctx, path)
		if err != nil {
			return nil, err
		}
		defer tree.Close()
		return nil, fstree.Unpack(ctx, tree, hostPath, fstree.UnpackOptions{})
	})
	return err
}
