//go:build !fstree_portable

package fstree

import (
	"context"
	"io"

	"golang.org/x/sys/unix"
)

// Live is a sandbox's tree as its guest reaches it: through descriptors of folders,
// which stay the caller's.
type Live struct {
	// Root is the tree, or the upper layer of an overlay whose lower one is Below. The two
	// are then read as one. With PackOptions.Overlay that is a layer again. Zero is none.
	Root, Below int
	// Pristine is the stamp of every file that comes from Below.
	Pristine Stamp
	// Processes is the proc folder of all that can write to the tree.
	Processes int
	// StrictAtime says that they reach it only through mounts with strictatime. Mapping
	// a file then changes its access time, which makes stamps possible on tmpfs.
	StrictAtime bool
	// Wary gives no stamps while there is a process whose mappings cannot be read.
	Wary bool
}

// open opens the layers anew, upper first, so that each listing starts at the beginning.
func (l Live) open() (roots []dir, err error) {
	for _, fd := range []int{l.Root, l.Below} {
		if fd == 0 {
			break
		}
		given := dir{fd: fd}
		if l.StrictAtime {
			given.flags = unix.O_NOATIME
		}
		root, err := given.child(".")
		if err != nil {
			for _, root := range roots {
				root.close()
			}
			return nil, pathError("open", ".", err)
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// List is as the function [List].
func (l Live) List(ctx context.Context, w io.Writer, opts PackOptions) error {
	roots, err := l.open()
	if err != nil {
		return err
	}
	s := stack{upper: &roots[0]}
	if len(roots) > 1 {
		s.lower = &roots[1]
	}
	return list(ctx, w, s, l.stamper(), opts)
}

// PackFiles is as the function [PackFiles].
func (l Live) PackFiles(ctx context.Context, w io.Writer, wanted io.Reader, opts PackOptions) error {
	roots, err := l.open()
	if err != nil {
		return err
	}
	return packFiles(ctx, w, roots, wanted, opts)
}
