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
	maxSteps     = 1 << 28 // line comparisons
)

// Errors match one of these, fs.ErrExist, fs.ErrNotExist, or what the FS returned.
var (
	ErrSyntax    = errors.New("invalid patch")
	ErrMismatch  = errors.New("the patch does not fit")
	ErrAmbiguous = errors.New("the patch is ambiguous")
	ErrOutside   = errors.New("the path leaves the workspace")
	ErrLimit     = errors.New("the patch is beyond a limit")
	// ErrChanged means that a file changed while a patch was applied, or before it was undone.
	ErrChanged = errors.New("a file has changed")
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
	Mkdir(ctx context.Context, name string, mode fs.FileMode) error
}

// Info describes a file, a link or a folder.
type Info struct {
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
}

// A File is a regular file or, with fs.ModeSymlink, a link whose Data is its target.
type File struct {
	Mode fs.FileMode
	Data []byte
}

func (f *File) isLink() bool { return f.Mode&fs.ModeSymlink != 0 }

// A Workspace is where patches apply. Apply and Undo must not run on it concurrently.
type Workspace struct {
	FS FS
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
	Op Op
	// Path is relative to the workspace, with links resolved. From is set for a move.
	Path, From string
	// Added and Removed count lines of text.
	Added, Removed int
}

// A Plan is a patch that has been worked out in memory.
type Plan struct {
	Changes []Change
	tree    *tree
}

// Plan reads a patch in either format and fits it to the files, without changing any.
func (w Workspace) Plan(ctx context.Context, patch string) (*Plan, error) {
	sections, err := parse(patch)
	if err != nil {
		return nil, err
	}
	p := &planner{tree: newTree(w), budget: maxSteps}
	plan := &Plan{tree: p.tree}
	for i, s := range sections {
		if i == 0 || s.commit != sections[i-1].commit {
			p.beginCommit(sections[i:])
		}
		change, err := p.apply(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", quotePath(s.path), err)
		}
		plan.Changes = append(plan.Changes, change)
	}
	return plan, p.tree.settleFolders()
}

// Commit writes the files. If it fails, or the context ends first, they are left as
// they were, unless the error is [ErrRollback].
func (p *Plan) Commit(ctx context.Context) error { return p.tree.commit(ctx) }
