// Package patch applies V4A patches and unified diffs to a workspace, to all of
// their files or to none, and undoes them. It also writes diffs as git does.
package patch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"
)

// The limits on one patch.
const (
	MaxPatchBytes = 16 << 20
	MaxFileBytes  = 32 << 20
	// MaxTotalBytes bounds the files that a patch reads and makes, together.
	MaxTotalBytes = 128 << 20

	maxLines     = 1 << 20 // of the patch, and of each file that has hunks
	maxSections  = 10000
	maxPathBytes = 4096
	maxPaths     = 100000  // files and folders looked at
	maxNameBytes = 4 << 20 // of their paths together
	maxSteps     = 1 << 28 // line comparisons
)

// Errors match one of these, or what the FS returned.
var (
	ErrSyntax    = errors.New("invalid patch")
	ErrMismatch  = errors.New("the patch does not fit")
	ErrAmbiguous = errors.New("the patch is ambiguous")
	ErrExists    = errors.New("it exists already")
	ErrMissing   = errors.New("there is no such file")
	ErrOutside   = errors.New("the path leaves the workspace")
	ErrLimit     = errors.New("the patch is beyond a limit")
	// ErrChanged means that a file changed while a patch was applied, or before it was undone.
	ErrChanged = errors.New("a file has changed")
	// ErrNotLogged means that the log has no such patch to undo.
	ErrNotLogged = errors.New("there is nothing to undo")
	// ErrRollback is the one failure after which files may differ from what they were.
	ErrRollback = errors.New("the files could not all be put back")
)

// An FS holds a workspace. Names are clean, relative to its root and separated by
// slashes. No method needs to follow a symbolic link. Errors for a missing file
// match fs.ErrNotExist.
type FS interface {
	Lstat(ctx context.Context, name string) (Info, error)
	// Read returns at most limit bytes of a file, or the target of a link.
	Read(ctx context.Context, name string, limit int64) ([]byte, error)
	// Create makes a new file with exactly the given mode, or a link.
	Create(ctx context.Context, name string, file File) error
	Rename(ctx context.Context, from, to string) error
	// Remove removes a file, a link or an empty folder.
	Remove(ctx context.Context, name string) error
	Mkdir(ctx context.Context, name string) error
}

// Info describes a file, a link or a folder.
type Info struct {
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	Owner   Owner
}

// A File is a regular file or, with fs.ModeSymlink, a link whose Data is its target.
type File struct {
	Mode  fs.FileMode
	Data  []byte
	Owner Owner
}

// An Owner is passed from an old file to the one that replaces it. A new file has the zero value.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

func (f *File) isLink() bool { return f.Mode&fs.ModeSymlink != 0 }

// A Workspace is where patches apply. Its methods must not run concurrently.
type Workspace struct {
	FS  FS
	Log Log
	// Root is the workspace's absolute path, under which patches and links may name
	// its files. If it is empty, no absolute path is accepted.
	Root string
}

// An Op is what happens to a file.
type Op string

// The operations.
const (
	Add    Op = "add"
	Update Op = "update"
	Delete Op = "delete"
	Move   Op = "move"
)

// A Change is one section of a patch, as it was applied.
type Change struct {
	Op Op `json:"op"`
	// Path is relative to the workspace, with links resolved. From is set for a move.
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	// Added and Removed count lines of text.
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// Check returns what Apply would change.
func (w Workspace) Check(ctx context.Context, patch string) ([]Change, error) {
	_, changes, err := w.plan(ctx, patch)
	return changes, err
}

// plan works a patch out in memory.
func (w Workspace) plan(ctx context.Context, patch string) (*tree, []Change, error) {
	sections, err := parse(patch)
	if err == nil {
		err = w.Recover(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	p := &planner{tree: newTree(w), budget: budget{ctx: ctx}}
	changes := make([]Change, len(sections))
	for i, s := range sections {
		if i == 0 || s.commit != sections[i-1].commit {
			p.beginCommit(sections[i:])
		}
		if changes[i], err = p.apply(ctx, s); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", quotePath(s.path), err)
		}
	}
	if err := p.tree.settleFolders(); err != nil {
		return nil, nil, err
	}
	return p.tree, changes, nil
}
