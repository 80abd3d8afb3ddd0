package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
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
	return s.changePath(ctx, path, func(m *machine, path string) error { return m.trees.UnpackTree(ctx, path, write) })
}

// Download is the reverse of Upload. It writes nothing outside hostPath, and drops
// owners and the setuid and setgid bits. The links that it copies may point anywhere,
// so it refuses a hostPath that is itself a link.
func (s *Sandbox) Download(ctx context.Context, path, hostPath string) error {
	if info, err := os.Lstat(hostPath); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return fmt.Errorf("download to %s: it is a symbolic link, which a sandbox may have made", hostPath)
	}
	return s.pack(ctx, path, func(tree io.Reader) error { return fstree.Unpack(ctx, tree, hostPath, fstree.UnpackOptions{}) })
}

// pack lends read the tree at path, as a stream of package fstree.
func (s *Sandbox) pack(ctx context.Context, path string, read func(io.Reader) error) error {
	_, err := look(ctx, s, path, func(m *machine, path string) (any, error) {
		tree, err := m.trees.PackTree(ctx, path)
		if err != nil {
			return nil, err
		}
		defer tree.Close()
		return nil, read(tree)
	})
	return err
}

// UploadArchive merges a tarball, plain or compressed with gzip, zstd or bzip2, into
// a folder, which it makes if need be. Its files, holes included, may be as large as
// the sandbox's disk together. An error leaves the entries before it in place.
func (s *Sandbox) UploadArchive(ctx context.Context, tarball io.Reader, path string) error {
	return s.unpack(ctx, path, func(w io.Writer) error {
		return tarfs.ToStream(ctx, w, tarball, tarfs.Options{Limits: fstree.Limits{Bytes: s.limits.Disk}})
	})
}

// DownloadArchive writes a folder as a plain tarball, in which holes are zeros. With
// those it may have 64 GiB. After an error, what it has written is incomplete.
func (s *Sandbox) DownloadArchive(ctx context.Context, path string, w io.Writer) error {
	return s.pack(ctx, path, func(tree io.Reader) error {
		return tarfs.Write(ctx, w, archived{fstree.NewReader(tree, fstree.Limits{}), fstree.NewMeter(fstree.Limits{})}, tarfs.Options{})
	})
}

// archived is a tree that a tarball can hold.
type archived struct {
	fstree.Source
	meter *fstree.Meter
}

func (a archived) Next() (fstree.Entry, error) {
	e, err := a.Source.Next()
	if err != nil {
		return e, err
	} else if e.Path == "." && e.Kind != fstree.Dir {
		return e, errors.New("only a folder can be archived")
	}
	return e, a.meter.Content(e.Path, e.Size)
}
