package snapshot

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/patch"
)

// maxDiffFile bounds a file in a diff, which needs both of its versions in memory.
const maxDiffFile = 64 << 20

// maxDiff bounds all versions together, which holes and copies make cheap to inflate.
const maxDiff = 1 << 30

// WriteDiff writes changes as a patch for git apply, binary files included. It leaves
// out what git cannot hold: folders, FIFOs, and all inside a .git. If a file has over
// 64 MiB, or all versions together over 1 GiB, it writes nothing and returns [ErrLimit].
func WriteDiff(ctx context.Context, w io.Writer, changes []Change) error {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return slices.ContainsFunc(strings.Split(c.Path, "/"), func(name string) bool { return strings.EqualFold(name, ".git") })
	})
	var total int64
	for _, c := range changes {
		for _, f := range []*File{c.Before, c.After} {
			if f == nil {
				continue
			} else if f.Size > maxDiffFile {
				return fmt.Errorf("%w for a diff: %q has over %d MiB", ErrLimit, c.Path, maxDiffFile>>20)
			} else if total += f.Size; total > maxDiff {
				return fmt.Errorf("%w for a diff: with %q, its files have over %d MiB together", ErrLimit, c.Path, maxDiff>>20)
			}
		}
	}
	for _, c := range changes {
		before, err := c.Before.load(ctx)
		if err != nil {
			return fmt.Errorf("%q: %w", c.Path, err)
		}
		after, err := c.After.load(ctx)
		if err != nil {
			return fmt.Errorf("%q: %w", c.Path, err)
		}
		if err := patch.WriteDiff(w, c.Path, before, after); err != nil {
			return err
		}
	}
	return nil
}

// load returns nil for what git takes as absent.
func (f *File) load(ctx context.Context) (*patch.File, error) {
	switch {
	case f != nil && f.Mode.Type() == fs.ModeSymlink:
		return &patch.File{Mode: f.Mode, Data: []byte(f.Target)}, nil
	case f == nil || !f.Mode.IsRegular():
		return nil, nil
	}
	r, err := f.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	file := &patch.File{Mode: f.Mode, Data: make([]byte, f.Size)}
	_, err = io.ReadFull(r, file.Data)
	return file, err
}
