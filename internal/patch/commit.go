package patch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"
)

// stepTimeout bounds each call on the FS that the caller's context must not cut short.
const stepTimeout = time.Minute

// A transaction changes files so that every step can be taken back without free
// space: new contents are written beside their places first, and old files are
// renamed aside until all is done.
type transaction struct {
	*tree
	prefix string
	count  int
	back   []func(context.Context) error // what takes back each step so far
	aside  []string
}

func (t *tree) commit(ctx context.Context) error {
	tx := &transaction{tree: t, prefix: ".paddock-patch-" + rand.Text()[:10]}
	err := tx.run(ctx)
	if err == nil {
		for _, name := range tx.aside {
			// The patch is applied, and a file that is left over does not change that.
			_ = steadily(ctx, func(ctx context.Context) error { return t.FS.Remove(ctx, name) })
		}
		return nil
	}
	var stuck error
	for _, step := range slices.Backward(tx.back) {
		if err := steadily(ctx, step); err != nil && stuck == nil {
			stuck = err
		} else if errors.Is(err, context.DeadlineExceeded) {
			break // the FS has stopped answering
		}
	}
	if stuck != nil {
		return fmt.Errorf("%w; %w, and the old ones are in files named %s-*: %w", err, ErrRollback, tx.prefix, stuck)
	}
	return err
}

// steadily runs a step to its end even if ctx is cancelled, so that its outcome is known.
func steadily(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	return step(ctx)
}

func (tx *transaction) run(ctx context.Context) error {
	nodes := tx.sorted()
	changed := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.changes() })
	reversed := slices.Clone(nodes)
	slices.Reverse(reversed)
	staged := map[*node]string{}
	for _, phase := range []struct {
		nodes []*node
		step  func(context.Context, *node) error
	}{
		{changed, func(ctx context.Context, n *node) error {
			if n.after == nil {
				return nil
			}
			name := tx.spareName(n)
			staged[n] = name
			tx.back = append(tx.back, func(ctx context.Context) error { return unlessMissing(tx.FS.Remove(ctx, name)) })
			return tx.FS.Create(ctx, name, *n.after)
		}},
		{changed, tx.verify},
		{reversed, tx.clear},
		{nodes, func(ctx context.Context, n *node) error { return tx.fill(ctx, n, staged[n]) }},
	} {
		for _, n := range phase.nodes {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := steadily(ctx, func(ctx context.Context) error { return phase.step(ctx, n) }); err != nil {
				return fmt.Errorf("%s: %w", quotePath(n.path), err)
			}
		}
	}
	return nil
}

// spareName returns an unused name in the nearest folder that is there before and after.
func (tx *transaction) spareName(n *node) string {
	folder := path.Dir(n.path)
	for folder != "." && (!tx.nodes[folder].isFolder() || tx.nodes[folder].rmdir) {
		folder = path.Dir(folder)
	}
	tx.count++
	return path.Join(folder, fmt.Sprint(tx.prefix, "-", tx.count))
}

// verify checks that a file is still what the plan was made from.
func (tx *transaction) verify(ctx context.Context, n *node) error {
	if parent := tx.nodes[path.Dir(n.path)]; parent != nil && !parent.isFolder() || n.isFolder() {
		return nil // making or removing the folder will fail instead
	}
	now, err := tx.FS.Lstat(ctx, n.path)
	if unlessMissing(err) != nil {
		return err
	}
	if was := n.info; (was == nil) != (err != nil) || was != nil && (was.Mode != now.Mode || was.Size != now.Size || !was.ModTime.Equal(now.ModTime)) {
		return fmt.Errorf("%w since it was read", ErrChanged)
	}
	return nil
}

// clear takes away what must go, except for a file that another replaces.
func (tx *transaction) clear(ctx context.Context, n *node) error {
	switch {
	case n.rmdir:
		if err := tx.FS.Remove(ctx, n.path); err != nil {
			return fmt.Errorf("%w as a folder, which cannot be removed: %w", fs.ErrExist, err)
		}
		tx.back = append(tx.back, func(ctx context.Context) error { return tx.FS.Mkdir(ctx, n.path, n.info.Mode&^fs.ModeType) })
	case n.before != nil && n.after == nil:
		return tx.setAside(ctx, n)
	}
	return nil
}

func (tx *transaction) fill(ctx context.Context, n *node, staged string) error {
	if n.mkdir {
		err := tx.FS.Mkdir(ctx, n.path, 0o755)
		if err == nil {
			tx.back = append(tx.back, func(ctx context.Context) error { return tx.FS.Remove(ctx, n.path) })
		}
		return err
	}
	if staged == "" {
		return nil
	}
	if n.before != nil {
		if err := tx.setAside(ctx, n); err != nil {
			return err
		}
	}
	return tx.rename(ctx, staged, n.path)
}

func (tx *transaction) setAside(ctx context.Context, n *node) error {
	name := tx.spareName(n)
	tx.aside = append(tx.aside, name)
	return tx.rename(ctx, n.path, name)
}

func (tx *transaction) rename(ctx context.Context, from, to string) error {
	err := tx.FS.Rename(ctx, from, to)
	tx.back = append(tx.back, func(ctx context.Context) error {
		if err != nil { // it may have happened all the same, if only the answer was lost
			if _, err := tx.FS.Lstat(ctx, from); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return tx.FS.Rename(ctx, to, from)
	})
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
