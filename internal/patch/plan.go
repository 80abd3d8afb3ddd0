package patch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

var errExists = fmt.Errorf("%w: update it, or delete it first", ErrExists)

// A planner applies sections, in order, to a tree in memory.
type planner struct {
	tree   *tree
	budget budget
	// Git copies from a file as it was before the commit, whatever else the commit does to it.
	base map[*node]*File
}

// beginCommit prepares for the first commit among the sections. Most patches have only one.
func (p *planner) beginCommit(sections []section) {
	p.base, p.tree.passing = map[*node]*File{}, map[string]bool{}
	for _, s := range sections {
		if s.commit != sections[0].commit {
			break
		}
		if s.unified && s.op != Update {
			p.tree.passing[s.path], p.tree.passing[s.dest] = true, true
		}
	}
}

func (p *planner) apply(ctx context.Context, s section) (Change, error) {
	p.choose(ctx, &s)
	if err := p.checkName(ctx, &s); err != nil {
		return Change{}, err
	}
	// An edit goes through a link to its file, unless the diff is of the link itself.
	n, err := p.tree.file(ctx, s.path, s.op == Update && !s.link)
	if err != nil {
		return Change{}, err
	}
	old := n.after
	if base, changed := p.base[n]; changed && s.copies {
		old = base
	}
	// Without /dev/null, a diff from nothing is the only sign of a new file.
	if s.unified && s.op == Update && len(s.hunks) == 1 && s.hunks[0].start == 0 && len(s.hunks[0].old()) == s.hunks[0].spare &&
		(old == nil || len(old.Data) > 0 && !hasID(old.Data, s.oldID)) {
		s.op = Add
	}
	switch {
	case s.op == Add && old != nil:
		return Change{}, errExists
	case s.op != Add && old == nil && n.isFolder():
		return Change{}, errFolder
	case s.op != Add && old == nil:
		return Change{}, ErrMissing
	}
	next, err := p.rewrite(&s, old)
	if err != nil {
		return Change{}, err
	}

	change := Change{Op: s.op, Path: n.path}
	for _, h := range s.hunks {
		change.Added += h.count('+')
		change.Removed += h.count('-')
	}
	if s.op == Delete && s.hunks == nil && !isBinary(old.Data) {
		for range bytes.Lines(old.Data) {
			change.Removed++
		}
	}
	if s.op == Move {
		dest, err := p.tree.file(ctx, s.dest, false)
		switch {
		case err != nil:
			return Change{}, fmt.Errorf("%s: %w", quotePath(s.dest), err)
		case dest == n:
			change.Op = Update
		case dest.after != nil:
			return Change{}, fmt.Errorf("%s: %w", quotePath(s.dest), errExists)
		case s.copies:
			change.Op, change.Path = Add, dest.path
		default:
			change.From, change.Path = n.path, dest.path
			p.set(n, nil)
		}
		n = dest
	}
	p.set(n, next)
	if next == nil {
		return change, nil
	}
	return change, p.tree.charge(len(next.Data))
}

func (p *planner) set(n *node, file *File) {
	if _, changed := p.base[n]; !changed {
		p.base[n] = n.after
	}
	n.after = file
}

// choose picks the file that a plain diff means by its two names: old/x and new/x
// mean x, and x.orig and x mean x.
func (p *planner) choose(ctx context.Context, s *section) {
	if s.other == "" || s.other == s.path {
		return
	}
	names := []string{s.path, s.other}
	slices.SortStableFunc(names, func(a, b string) int { return len(path.Base(a)) - len(path.Base(b)) })
	common := commonName(s.path, s.other)
	if s.op == Add {
		s.path = cmp.Or(common, s.other)
		return
	}
	if common != "" {
		names = slices.Insert(names, 0, common)
	}
	s.path = names[max(0, slices.IndexFunc(names, func(name string) bool { return p.existing(ctx, name) != nil }))]
}

// checkName refuses a name without its first folder if the name as written is another file.
func (p *planner) checkName(ctx context.Context, s *section) error {
	if s.op == Add || len(s.written) == 0 || slices.Contains(s.written, s.path) {
		return nil
	}
	chosen := p.existing(ctx, s.path)
	for _, name := range s.written {
		if n := p.existing(ctx, name); chosen != nil && n != nil && n != chosen {
			return fmt.Errorf(`%w: it may mean %s or %s: name the file with a "diff --git a/PATH b/PATH" line`, ErrAmbiguous, quotePath(chosen.path), quotePath(n.path))
		}
	}
	return ctx.Err()
}

// existing returns the node of a name at which there is a file, even one that cannot be read.
func (p *planner) existing(ctx context.Context, name string) *node {
	n, err := p.tree.file(ctx, name, false)
	if err == nil && n.after != nil {
		return n
	}
	if n = p.tree.nodes[path.Clean(name)]; err != nil && n != nil && n.info != nil && !n.isFolder() {
		return n
	}
	return nil
}

// rewrite returns what a section makes of a file, which is nil if it is to be added.
func (p *planner) rewrite(s *section, old *File) (*File, error) {
	adding := old == nil
	switch {
	case adding && s.link:
		old = &File{Mode: fs.ModeSymlink | 0o777}
	case adding:
		old = &File{Mode: 0o644}
	case old.isLink() != s.link && (s.link || s.hunks != nil || s.binary != nil):
		return nil, fmt.Errorf("%w: it is a symbolic link where the patch expects a file, or the reverse", ErrMismatch)
	}
	next := *old
	exact := hasID(old.Data, s.oldID)
	var content string
	var err error
	switch {
	case s.binary != nil:
		if !adding && !exact {
			return nil, fmt.Errorf("%w: the binary diff was made from another version of the file", ErrMismatch)
		}
		next.Data, err = s.binary.apply(old.Data)
	case adding:
		content, err = newContent(s)
		next.Data = []byte(content)
	case s.hunks == nil && s.op == Delete && s.unified && !exact && len(old.Data) > 0:
		return nil, fmt.Errorf("%w: the file has content that the diff does not show, and no index line vouches for it", ErrMismatch)
	case s.hunks == nil:
	case !exact && isBinary(old.Data):
		return nil, fmt.Errorf("%w: the file is binary or UTF-16, and hunks are for UTF-8 and the like", ErrMismatch)
	default:
		content, err = edit(s, string(old.Data), exact, &p.budget)
		next.Data = []byte(content)
	}
	switch {
	case err != nil:
		return nil, err
	case s.short && exact && s.op != Delete && !hasID(next.Data, s.newID):
		return nil, fmt.Errorf("%w: it is cut off within its last hunk", ErrSyntax)
	case s.op == Delete && strings.TrimPrefix(content, bom) != "":
		return nil, fmt.Errorf("%w: the file has more lines than the diff deletes", ErrMismatch)
	case s.op == Delete:
		return nil, nil
	case next.isLink() && (len(next.Data) == 0 || len(next.Data) >= maxPathBytes || isBinary(next.Data)):
		return nil, fmt.Errorf("%w: the link's target is not a path", ErrSyntax)
	case next.isLink():
	case s.mode == 0o755:
		next.Mode |= next.Mode&0o444>>2 | 0o100
	case s.mode == 0o644:
		next.Mode &^= 0o111
	}
	return &next, nil
}
