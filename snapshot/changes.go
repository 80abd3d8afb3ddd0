package snapshot

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// Change is a path that differs between two workspaces. Before is nil for one that
// was added, and After for one that was deleted.
type Change struct {
	Path          string // relative and slash-separated, in the bytes of its file names
	Before, After *File
}

// File is a file, folder, link or FIFO in a snapshot.
type File struct {
	Mode   fs.FileMode
	Size   int64  // with holes, so it can be far beyond the store's limits
	Target string // of a symbolic link

	store *snapstore.Store
	node  snapstore.Node
}

// Open returns the content of a regular file. The context governs its reads.
func (f *File) Open(ctx context.Context) (io.ReadCloser, error) {
	if f.store == nil || !f.Mode.IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", f.node.Path)
	}
	return f.store.Open(ctx, &f.node)
}

func (s *Store) file(n *snapstore.Node) *File {
	if n == nil {
		return nil
	}
	return &File{Mode: n.FileMode(), Size: n.Size, Target: n.Target, store: s.core(), node: *n}
}

// Changes lists what was added, changed or deleted in the workspace from one snapshot
// to another, each folder before its members. Times and owners are not compared. An
// empty from stands for an empty workspace.
func (s *Store) Changes(ctx context.Context, from, to string) ([]Change, error) {
	var trees [2]*snapstore.Tree
	for i, ref := range []string{from, to} {
		r := &snapstore.Record{}
		var err error
		if i == 1 || ref != "" {
			r, err = s.core().Find(ctx, ref)
		}
		if err == nil {
			trees[i], err = s.core().Tree(ctx, r.Workspace)
		}
		if err != nil {
			return nil, err
		}
	}
	pairs, err := snapstore.Changes(trees[0], trees[1])
	changes := make([]Change, len(pairs))
	for i, p := range pairs {
		changes[i] = Change{Path: p.Path(), Before: s.file(p.Before), After: s.file(p.After)}
	}
	return changes, err
}
