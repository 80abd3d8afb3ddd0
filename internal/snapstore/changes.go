package snapstore

import (
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Pair is one path in two trees. It is nil in a tree that does not have it.
type Pair struct{ Before, After *Node }

// Pairs yields every path of two trees in order, and stops after an error.
func Pairs(before, after *Tree) iter.Seq2[Pair, error] {
	return func(yield func(Pair, error) bool) {
		a, b := before.cursor(), after.cursor()
		x, xErr := a.next()
		y, yErr := b.next()
		for x != nil || y != nil || !errors.Is(xErr, io.EOF) || !errors.Is(yErr, io.EOF) {
			for _, err := range []error{xErr, yErr} {
				if err != nil && !errors.Is(err, io.EOF) {
					yield(Pair{}, err)
					return
				}
			}
			var pair Pair
			order := 0
			if x != nil && y != nil {
				order = fstree.Compare(x.Path, y.Path)
			}
			if x != nil && order <= 0 {
				pair.Before = x
				x, xErr = a.next()
			}
			if y != nil && order >= 0 {
				pair.After = y
				y, yErr = b.next()
			}
			if !yield(pair, nil) {
				return
			}
		}
	}
}

// Changes returns the paths that differ in kind, mode, target or content. Times and
// owners do not count, nor does the root, and a hard link is taken as what it names.
func Changes(before, after *Tree) (changes []Pair, err error) {
	for p, err := range Pairs(before, after) {
		if err == nil && p.Before != nil {
			p.Before, err = before.follow(p.Before)
		}
		if err == nil && p.After != nil {
			p.After, err = after.follow(p.After)
		}
		if err != nil {
			return nil, err
		}
		if p.Path() != "." && (p.Before == nil || p.After == nil || !alike(p.Before, p.After)) {
			changes = append(changes, p)
		}
	}
	return changes, nil
}

// Path returns the path of either node.
func (p Pair) Path() string {
	if p.Before != nil {
		return p.Before.Path
	}
	return p.After.Path
}

func alike(a, b *Node) bool {
	return a.Kind == b.Kind && a.Target == b.Target && a.Opaque == b.Opaque && (a.Mode == b.Mode || a.Kind == fstree.Symlink) && SameContent(a, b)
}

// SameContent compares two files. Equal bytes are always cut into equal chunks.
func SameContent(a, b *Node) bool {
	return a.Size == b.Size && slices.EqualFunc(a.extents, b.extents, func(x, y extent) bool { return x.at == y.at && x.hash == y.hash })
}
