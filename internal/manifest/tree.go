package manifest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// A Tree is what was fetched. It no longer depends on its sources, and several
// goroutines may write it at once.
type Tree struct {
	items   []*item // in the order of fstree.Compare
	staging *staging
}

// An item is a file, folder or link in the workspace.
type item struct {
	fstree.Entry
	owner  *entry
	inline string
	staged staged
	// volatile marks git's packs and index, which differ from one fetch of a commit to the next.
	volatile bool
}

// arrange puts the items of all jobs in order. Folders merge. Any other overlap is an
// error, and so is an item below a link, through which it could leave the workspace.
func arrange(jobs []*job) ([]*item, error) {
	var all []*item
	for _, j := range jobs {
		all = append(all, j.items...)
	}
	slices.SortStableFunc(all, func(a, b *item) int { return fstree.Compare(a.Path, b.Path) })
	items := all[:0]
	for _, it := range all {
		if len(items) == 0 || !fstree.Within(it.Path, items[len(items)-1].Path) {
			items = append(items, it)
			continue
		}
		last := items[len(items)-1]
		switch {
		case last.Kind == fstree.Dir && last.Path != it.Path:
			items = append(items, it)
		case last.Kind == fstree.Dir && it.Kind == fstree.Dir:
			if it.Path == it.owner.path && it.owner.hasMode {
				last.Mode = it.Mode
			}
		default:
			where := "the same source"
			if last.owner != it.owner {
				where = fmt.Sprintf("the entry %q", last.owner.path)
			}
			return nil, it.owner.failure(fmt.Errorf("%q conflicts with the %v %q of %s", it.Path, last.Kind, last.Path, where))
		}
	}
	return items, nil
}

// Only returns the part of the tree at and below some paths. Closing either closes both.
func (t *Tree) Only(paths []string) *Tree {
	wanted := map[string]bool{}
	for _, p := range paths {
		wanted[p] = true
	}
	part, top := &Tree{staging: t.staging}, ""
	for _, it := range t.items {
		if top == "" || !fstree.Within(it.Path, top) {
			if top = ""; wanted[it.Path] {
				top = it.Path
			}
		}
		if top != "" {
			part.items = append(part.items, it)
		}
	}
	return part
}

// Without returns the tree but for a path and all below it. Closing either closes both.
func (t *Tree) Without(path string) *Tree {
	items := slices.DeleteFunc(slices.Clone(t.items), func(it *item) bool { return fstree.Within(it.Path, path) })
	return &Tree{items: items, staging: t.staging}
}

// Empty reports whether there is nothing to unpack.
func (t *Tree) Empty() bool { return len(t.items) == 0 }

// Write writes the tree as one whole [fstree] stream, to be unpacked in the workspace.
// Everything in it belongs to user 0, and it leaves out folders that are only implied.
func (t *Tree) Write(ctx context.Context, w io.Writer) error {
	stream := fstree.NewWriter(w)
	for _, it := range t.items {
		if err := ctx.Err(); err != nil {
			return err
		}
		var content io.Reader = strings.NewReader(it.inline)
		if it.staged.file != nil {
			content = io.NewSectionReader(it.staged.file, it.staged.offset, it.staged.size)
		}
		if err := stream.Add(it.Entry, content); err != nil {
			return err
		}
	}
	return stream.Close()
}

// Close frees the staging area.
func (t *Tree) Close() { t.staging.close() }

// Key identifies the result of running the setup on a tree with these variables, and
// of whatever else the caller lists. It ignores times and where the files came from.
func (s Setup) Key(t *Tree, env map[string]string, more ...string) string {
	h := sha256.New()
	record(h, "paddock setup", version, s.Commands, string(s.policyJSON), more)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		record(h, "variable", name, env[name])
	}
	for _, it := range t.items {
		if it.volatile {
			continue
		}
		sum := it.staged.sum
		if it.staged.file == nil {
			sum = sha256.Sum256([]byte(it.inline))
		}
		record(h, "item", it.Path, uint32(it.Kind), it.Mode, it.Target, sum[:])
	}
	return hex.EncodeToString(h.Sum(nil))
}

// record hashes values so that no two lists of them run together.
func record(h hash.Hash, values ...any) {
	_, _ = fmt.Fprintf(h, "%#v\n", values)
}
