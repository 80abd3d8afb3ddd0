package patch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"
)

const (
	// stepTimeout bounds each step that the caller's context must not cut short.
	stepTimeout = time.Minute
	sparePrefix = ".paddock-patch-"
)

// A transaction changes files so that every step can be taken back without free
// space, and by another process: its journal is written first, new contents are
// written beside their places, and old files are renamed aside until all is done.
type transaction struct {
	*tree
	journal journal
	swaps   map[*node]swap
}

// commit writes the tree's files. Prepare writes to the log what goes with them.
func (t *tree) commit(ctx context.Context, j journal, prepare func(context.Context) error) error {
	tx := &transaction{tree: t, journal: j, swaps: map[*node]swap{}}
	nodes := t.sorted()
	tx.describe(nodes)
	if !tx.journal.withinLimits() {
		return fmt.Errorf("%w: it involves too many files and folders to be taken back, so split it", ErrLimit)
	}
	err := tx.run(ctx, nodes, prepare)
	ctx = context.WithoutCancel(ctx) // the files must end up all changed or all as they were
	if err != nil {
		// The last rename may have happened, and only its answer been lost.
		if lost := steadily(ctx, func(ctx context.Context) error { return exists(ctx, t.Log, doneJournal) }); lost == nil {
			err = nil
		}
	}
	if err == nil {
		_ = t.finish(ctx, &tx.journal) // the patch is applied, and the next call tidies what is left
		return nil
	}
	if stuck := t.rollBack(ctx, &tx.journal); stuck != nil {
		return fmt.Errorf("%w; %w", err, stuck)
	}
	return err
}

// steadily runs a step to its end even if ctx is cancelled, so that its outcome is known.
func steadily(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	return step(ctx)
}

// describe fills in the journal.
func (tx *transaction) describe(nodes []*node) {
	j, token := &tx.journal, rand.Text()[:10]
	j.Format = logFormat
	for i, n := range nodes {
		if n.mkdir {
			j.Made = append(j.Made, []byte(n.path))
		} else if n.rmdir {
			j.Removed = append(j.Removed, []byte(n.path))
		}
		if !n.changes() {
			continue
		}
		// Spare names are in the nearest folder that is there both before and after.
		folder := path.Dir(n.path)
		for folder != "." && (!tx.nodes[folder].isFolder() || tx.nodes[folder].rmdir) {
			folder = path.Dir(folder)
		}
		s := swap{Path: []byte(n.path), Spare: []byte(path.Join(folder, fmt.Sprint(sparePrefix, token, "-", i))), Existed: n.before != nil}
		if n.after != nil {
			s.SHA256, s.Size = digest(n.after.Data), len(n.after.Data)
		}
		tx.swaps[n], j.Swaps = s, append(j.Swaps, s)
	}
}

func (tx *transaction) run(ctx context.Context, nodes []*node, prepare func(context.Context) error) error {
	step := func(work func(context.Context) error) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return steadily(ctx, work)
	}
	err := step(func(ctx context.Context) error {
		data, _ := json.Marshal(tx.journal) // only numbers and bytes
		if err := tx.Log.Create(ctx, pendingJournal, File{Mode: 0o600, Data: data}); err != nil {
			return err
		}
		return prepare(ctx)
	})
	if err != nil {
		return fmt.Errorf("write the patch log: %w", err)
	}
	reversed := slices.Clone(nodes)
	slices.Reverse(reversed)
	for _, phase := range []struct {
		nodes []*node
		work  func(context.Context, *node) error
	}{{nodes, tx.stage}, {nodes, tx.verify}, {reversed, tx.clear}, {nodes, tx.fill}} {
		for _, n := range phase.nodes {
			if _, swapped := tx.swaps[n]; !swapped && !n.mkdir && !n.rmdir {
				continue
			}
			if err := step(func(ctx context.Context) error { return phase.work(ctx, n) }); err != nil {
				return fmt.Errorf("%s: %w", quotePath(n.path), err)
			}
		}
	}
	return step(func(ctx context.Context) error { return tx.Log.Rename(ctx, pendingJournal, doneJournal) })
}

func (tx *transaction) stage(ctx context.Context, n *node) error {
	if n.after == nil {
		return nil
	}
	return tx.FS.Create(ctx, tx.swaps[n].staged(), *n.after)
}

// verify checks that a file is still what the plan was made from.
func (tx *transaction) verify(ctx context.Context, n *node) error {
	if parent := tx.nodes[path.Dir(n.path)]; parent != nil && !parent.isFolder() || n.isFolder() {
		return nil // the folder above is checked, and one that has been filled cannot be removed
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
			return fmt.Errorf("%w as a folder, which cannot be removed: %w", ErrExists, err)
		}
	case n.before != nil && n.after == nil:
		return tx.FS.Rename(ctx, n.path, tx.swaps[n].aside())
	}
	return nil
}

func (tx *transaction) fill(ctx context.Context, n *node) error {
	switch {
	case n.mkdir:
		return tx.FS.Mkdir(ctx, n.path)
	case n.after == nil:
		return nil
	case n.before != nil:
		if err := tx.FS.Rename(ctx, n.path, tx.swaps[n].aside()); err != nil {
			return err
		}
	}
	return tx.FS.Rename(ctx, tx.swaps[n].staged(), n.path)
}

func exists(ctx context.Context, files FS, name string) error {
	_, err := files.Lstat(ctx, name)
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
