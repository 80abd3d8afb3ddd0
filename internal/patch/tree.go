package patch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

const maxLinks = 40

var (
	errFileSize = fmt.Errorf("%w: a file may have %d MiB", ErrLimit, MaxFileBytes>>20)
	errFolder   = fmt.Errorf("%w: it is a folder", ErrMismatch)
)

// A tree is the part of a workspace that a patch has looked at, as it is and as it will be.
type tree struct {
	Workspace
	nodes            map[string]*node
	bytes, nameBytes int
	// Git orders a diff by name, so a path may lead through what is a link only before
	// that diff, or only after it. These are the names that it adds or takes away.
	passing map[string]bool
}

// A node is a path without links among its folders.
type node struct {
	path   string
	info   *Info // nil if nothing is there now
	loaded bool
	// Nil stands for no file: nothing, or a folder.
	before, after *File
	// Whether a folder is to be made here, or to be removed.
	mkdir, rmdir bool
}

func newTree(w Workspace) *tree { return &tree{Workspace: w, nodes: map[string]*node{}} }

func (n *node) isFolder() bool { return n.info != nil && n.info.Mode.IsDir() }

func (n *node) changes() bool {
	if n.before == nil || n.after == nil {
		return n.before != n.after
	}
	return n.before.Mode != n.after.Mode || !bytes.Equal(n.before.Data, n.after.Data)
}

// sorted returns the nodes with each folder before what it holds.
func (t *tree) sorted() []*node {
	return slices.SortedFunc(maps.Values(t.nodes), func(a, b *node) int { return strings.Compare(a.path, b.path) })
}

func (t *tree) charge(size int) error {
	if size > MaxFileBytes {
		return errFileSize
	}
	if t.bytes += size; t.bytes > MaxTotalBytes {
		return fmt.Errorf("%w: the files that it reads and writes may have %d MiB together", ErrLimit, MaxTotalBytes>>20)
	}
	return nil
}

// node returns the node for a path whose folders have been looked at.
func (t *tree) node(ctx context.Context, name string) (*node, error) {
	if n := t.nodes[name]; n != nil {
		return n, nil
	}
	if t.nameBytes += len(name); len(t.nodes) >= maxPaths || t.nameBytes > maxNameBytes || len(name) > maxPathBytes {
		return nil, fmt.Errorf("%w: it may involve %d files and folders, with paths of %d bytes each and %d MiB in all", ErrLimit, maxPaths, maxPathBytes, maxNameBytes>>20)
	}
	n := &node{path: name}
	if parent := t.nodes[path.Dir(name)]; parent == nil || parent.isFolder() {
		info, err := t.FS.Lstat(ctx, name)
		if err == nil {
			n.info = &info
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	t.nodes[name] = n
	return n, nil
}

func (t *tree) load(ctx context.Context, n *node) error {
	if n.loaded || n.info == nil || n.isFolder() {
		return nil
	}
	if n.info.Mode.Type()&^fs.ModeSymlink != 0 {
		return fmt.Errorf("%w: it is not a regular file", ErrMismatch)
	}
	if n.info.Size > MaxFileBytes {
		return errFileSize
	}
	data, err := t.FS.Read(ctx, n.path, MaxFileBytes+1)
	if err != nil {
		return err
	}
	n.before = &File{n.info.Mode, data, n.info.Owner}
	n.after, n.loaded = n.before, true
	return t.charge(len(data))
}

// file resolves a name as the kernel would after the sections so far, and reads it.
// Follow says whether a link at the end is resolved too.
func (t *tree) file(ctx context.Context, name string, follow bool) (*node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if name == "" || strings.HasSuffix(name, "/") || strings.Contains(name, "\x00") || len(name) > maxPathBytes {
		return nil, fmt.Errorf("%w: this is not the name of a file", ErrSyntax)
	}
	at := "."
	var rest []string
	enter := func(target string) error {
		if path.IsAbs(target) {
			inside, ok := strings.CutPrefix(target+"/", strings.TrimSuffix(t.Root, "/")+"/")
			if !ok || t.Root == "" {
				return ErrOutside
			}
			at, target = ".", inside
		}
		rest = append(slices.DeleteFunc(strings.Split(target, "/"), func(part string) bool { return part == "" || part == "." }), rest...)
		return nil
	}
	if err := enter(name); err != nil {
		return nil, err
	}
	for links := 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		if part == ".." {
			if at == "." {
				return nil, ErrOutside
			}
			at = path.Dir(at)
			continue
		}
		n, err := t.node(ctx, path.Join(at, part))
		if err == nil {
			err = t.load(ctx, n)
		}
		if err != nil {
			return nil, err
		}
		if n.after == nil || !n.after.isLink() || len(rest) == 0 && !follow || len(rest) > 0 && t.passing[n.path] {
			at = n.path
			continue
		}
		if links++; links > maxLinks || len(n.after.Data) > maxPathBytes {
			return nil, fmt.Errorf("%w: a path may go through %d links", ErrLimit, maxLinks)
		}
		if err := enter(string(n.after.Data)); err != nil {
			return nil, fmt.Errorf("%w, through the link %s", err, quotePath(n.path))
		}
	}
	if at == "." {
		return nil, errFolder
	}
	return t.nodes[at], nil
}

// settleFolders works out the folders that new files need, and those that make way for one.
func (t *tree) settleFolders() error {
	nodes := t.sorted()
	for _, n := range nodes {
		parent := t.nodes[path.Dir(n.path)]
		n.rmdir = n.isFolder() && (n.after != nil || parent != nil && parent.rmdir)
	}
	for _, n := range slices.Backward(nodes) {
		parent := t.nodes[path.Dir(n.path)]
		switch {
		case parent == nil || n.after == nil && !n.mkdir:
		case parent.rmdir:
			return fmt.Errorf("%s: %w", quotePath(parent.path), errFolder)
		case parent.after != nil:
			return fmt.Errorf("%s: %w: %s is not a folder", quotePath(n.path), ErrMismatch, quotePath(parent.path))
		case !parent.isFolder():
			parent.mkdir = true
		}
	}
	return nil
}
