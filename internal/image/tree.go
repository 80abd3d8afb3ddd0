package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// maxLinks is how many symbolic links one path may pass through, as in Linux.
const maxLinks = 40

// A tree is the image's root in memory, as the layers so far have left it.
type tree struct {
	root  *node
	layer int   // the one being applied, from 1
	room  int64 // for more nodes
}

// A node is a name. Hard links are nodes with one member, whose Path means nothing.
type node struct {
	*member
	parent   *node
	children map[string]*node
	// The last layer to write it or below it, and to hide what was in it. Whiteouts
	// apply only to lower layers, wherever in their own they come.
	written, cleared int
}

var impliedFolder = member{Entry: fstree.Entry{Kind: fstree.Dir, Mode: 0o755}}

func newTree(limits fstree.Limits) *tree {
	root := &node{member: &impliedFolder}
	root.parent = root
	return &tree{root: root, room: limits.WithDefaults().Entries}
}

func (t *tree) apply(ctx context.Context, members []member) error {
	t.layer++
	for i := range members {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := t.add(&members[i]); err != nil {
			return fmt.Errorf("%.200q: %w", members[i].Path, err)
		}
	}
	return nil
}

func (t *tree) add(m *member) error {
	dir, name := fstree.Split(m.Path)
	if m.Kind == fstree.Whiteout {
		if parent, _ := t.folder(dir, false); parent != nil {
			t.hide(parent, name)
		}
		return nil
	}
	if m.Kind == fstree.Hardlink {
		targetDir, targetName := fstree.Split(m.Target)
		parent, _ := t.folder(targetDir, false)
		if parent == nil || parent.children[targetName] == nil || parent.children[targetName].Kind == fstree.Dir {
			return fmt.Errorf("it is a hard link to %.200q, which is not a file in the image", m.Target)
		}
		m = parent.children[targetName].member
	}
	parent, err := t.folder(dir, true)
	if err != nil {
		return err
	}
	n := parent.children[name]
	if name == "." {
		n = t.root
	}
	switch {
	case n == nil || n.Kind != fstree.Dir || m.Kind != fstree.Dir:
		if n, err = t.put(parent, name, m); err != nil {
			return err
		}
	case !m.Opaque: // the mark alone says nothing of the folder's mode or owner
		n.member = m
	}
	for above := n; above.written != t.layer; above = above.parent {
		above.written = t.layer
	}
	if m.Opaque {
		t.clear(n)
	}
	return nil
}

func (t *tree) put(parent *node, name string, m *member) (*node, error) {
	if t.room--; t.room < 0 {
		return nil, fmt.Errorf("%w: it has too many entries, with the folders that their paths imply", fstree.ErrLimit)
	}
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	n := &node{member: m, parent: parent}
	parent.children[name] = n
	return n, nil
}

// hide removes what lower layers have at a name.
func (t *tree) hide(parent *node, name string) {
	if n := parent.children[name]; n != nil && n.written == t.layer {
		t.clear(n)
	} else {
		delete(parent.children, name)
	}
}

// clear removes what lower layers have in a folder.
func (t *tree) clear(n *node) {
	if n.cleared != t.layer {
		n.cleared = t.layer
		for name := range n.children {
			t.hide(n, name)
		}
	}
}

// folder resolves a path as if the tree were the root of the machine. A folder that
// is missing is made if create is set, and is otherwise nil.
func (t *tree) folder(path string, create bool) (n *node, err error) {
	n = t.root
	for links := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		switch next := n.children[name]; {
		case name == "" || name == ".":
		case name == "..":
			n = n.parent
		case next == nil && !create:
			return nil, nil
		case next == nil:
			if n, err = t.put(n, name, &impliedFolder); err != nil {
				return nil, err
			}
		case next.Kind == fstree.Dir:
			n = next
		case next.Kind != fstree.Symlink:
			return nil, fmt.Errorf("%.200q on its path is a %s, not a folder", name, next.Kind)
		case links == maxLinks:
			return nil, errors.New("its path has too many symbolic links")
		default:
			links++
			if path = next.Target + "/" + path; path[0] == '/' {
				n = t.root
			}
		}
	}
	return n, nil
}

// walk visits the entries in order. A file's later names are hard links to its first.
func (t *tree) walk(visit func(e fstree.Entry, offset int64) error) error {
	first := map[*member]string{}
	var descend func(n *node, path string) error
	descend = func(n *node, path string) error {
		e := n.Entry
		e.Path, e.Opaque = path, false
		if target, ok := first[n.member]; ok {
			e.Kind, e.Target, e.Size = fstree.Hardlink, target, 0
		} else if e.Kind == fstree.File {
			first[n.member] = path
		}
		if err := visit(e, n.offset); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(n.children)) {
			if err := descend(n.children[name], fstree.Join(path, name)); err != nil {
				return err
			}
		}
		return nil
	}
	return descend(t.root, ".")
}

func (t *tree) write(ctx context.Context, w io.Writer, contents io.ReaderAt, opts Options) error {
	// Links can make paths longer than any in a layer, so they are checked again.
	var total int64
	meter := fstree.NewMeter(opts.Limits)
	if err := t.walk(func(e fstree.Entry, _ int64) error {
		total += e.Size
		return errors.Join(e.Validate(), meter.Entry(&e))
	}); err != nil {
		return err
	}
	step, out := newStep(opts, "Unpacking", total), fstree.NewWriter(w)
	if err := t.walk(func(e fstree.Entry, offset int64) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return out.Add(e, step.reader(ctx, io.NewSectionReader(contents, offset, e.Size)))
	}); err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	step.finish()
	return nil
}
