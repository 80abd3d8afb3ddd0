package snapstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Filter adjusts a tree that comes from outside any sandbox.
type Filter struct {
	Exclude []string
	// KeepOwners records them as they are. Otherwise all belongs to user 0, as whom a
	// sandbox works, and no file becomes setuid or setgid for that user.
	KeepOwners bool
}

func disown(e *fstree.Entry) {
	if e.UID != 0 && e.Kind == fstree.File {
		e.Mode &^= 0o4000
	}
	if e.GID != 0 && e.Kind == fstree.File {
		e.Mode &^= 0o2000
	}
	e.UID, e.GID = 0, 0
}

// Import stores src as the workspace of a snapshot. Its entries may come in any
// order, leave out folders, and repeat a path, where the last one counts.
func (s *Store) Import(ctx context.Context, src fstree.Source, filter Filter, label Label) (r *Record, err error) {
	err = s.saving(ctx, label, func(v *save) error {
		if err := v.useCatalog(ctx); err != nil {
			return err
		}
		tree, err := v.gather(src, filter)
		if err != nil {
			return err
		}
		p := &plan{packer: v.packer, old: &Tree{part: &Part{}}}
		if p.drafts, err = arrange(tree); err != nil {
			return err
		}
		r = v.record
		if r.Workspace, _, err = p.write(r.uses); err != nil {
			return err
		}
		return v.commit(ctx)
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// gather stores the contents. In its result, hard links share a node.
func (v *save) gather(src fstree.Source, filter Filter) (map[string]*Node, error) {
	meter := fstree.NewMeter(v.store.limits)
	implied := &Node{Entry: fstree.Entry{Kind: fstree.Dir, Mode: 0o755, ModTime: v.record.Time.UnixNano()}}
	tree := map[string]*Node{".": implied}
	for {
		e, err := src.Next()
		if errors.Is(err, io.EOF) {
			return tree, nil
		} else if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(filter.Exclude, func(dir string) bool { return fstree.Within(e.Path, dir) }) {
			continue
		}
		if !filter.KeepOwners {
			disown(&e)
		}
		n := &Node{Entry: e}
		if e.Kind == fstree.Hardlink {
			if n = tree[e.Target]; n == nil || n.Kind == fstree.Dir {
				return nil, fmt.Errorf("%w: %q is a hard link to %q, which is not an earlier file", fstree.ErrInvalid, e.Path, e.Target)
			}
		}
		for path := e.Path; tree[path] == nil; path, _ = fstree.Split(path) {
			if err := meter.Entry(&fstree.Entry{Path: path}); err != nil {
				return nil, err
			}
			tree[path] = implied
		}
		if tree[e.Path] = n; e.Kind == fstree.File {
			if n.extents, err = v.file(&e, src, meter); err != nil {
				return nil, fmt.Errorf("%q: %w", e.Path, err)
			}
		}
	}
}

// arrange sorts a tree into pages. The first name of each file gets its content.
func arrange(tree map[string]*Node) (drafts []draft, err error) {
	var shape shape
	var nodes []Node
	first := map[*Node]string{}
	for _, path := range slices.SortedFunc(maps.Keys(tree), fstree.Compare) {
		n := *tree[path]
		if target, seen := first[tree[path]]; seen {
			n = Node{Entry: fstree.Entry{Kind: fstree.Hardlink, Target: target}}
		} else if n.Kind != fstree.Dir {
			first[tree[path]] = path
		}
		n.Path = path
		if err := shape.check(&n.Entry); err != nil {
			return nil, err
		}
		if nodes = append(nodes, n); endsPage(path, len(nodes)) {
			drafts, nodes = append(drafts, draft{nodes: nodes}), nil
		}
	}
	if nodes != nil {
		drafts = append(drafts, draft{nodes: nodes})
	}
	return drafts, nil
}
