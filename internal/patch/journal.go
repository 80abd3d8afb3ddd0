package patch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// The journal's two names in the log. The rename between them is what applies a patch.
const (
	pendingJournal = "pending.json"
	doneJournal    = "done.json"
)

// A journal says what a transaction is about to do. How far it got shows in the files.
type journal struct {
	Format  int    `json:"format"`
	ID      int    `json:"id"`
	Undoing bool   `json:"undoing,omitempty"`
	Swaps   []swap `json:"swaps"`
	// Folders, outermost first. Spent ones are removed afterwards, if they are empty.
	Made    [][]byte `json:"made,omitempty"`
	Removed [][]byte `json:"removed,omitempty"`
	Spent   [][]byte `json:"spent,omitempty"`
}

// A swap is the change of one file.
type swap struct {
	Path    []byte `json:"path"`
	Spare   []byte `json:"spare"`
	Existed bool   `json:"existed,omitempty"`
	SHA256  []byte `json:"sha256,omitempty"` // of the new content, if there is any
}

func (s swap) staged() string { return string(s.Spare) + ".new" }
func (s swap) aside() string  { return string(s.Spare) + ".old" }

// Recover takes back a transaction that was cut short, or tidies up after one that
// had just succeeded. The other methods begin with it.
func (w Workspace) Recover(ctx context.Context) error {
	sizes, err := w.Log.List(ctx)
	if err != nil {
		return unlessMissing(err)
	}
	for _, name := range []string{doneJournal, pendingJournal} {
		if _, ok := sizes[name]; !ok {
			continue
		}
		var j journal
		err := w.readLog(ctx, name, maxJournalBytes, &j, &j.Format)
		switch {
		case errors.Is(err, errDamaged): // a journal is whole before any file is touched
			err = w.Log.Remove(ctx, name)
		case err != nil:
		case name == doneJournal:
			err = w.finish(ctx, &j)
		default:
			err = w.rollBack(ctx, &j)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A mender carries out a journal, which may be forged. It touches nothing that is
// outside the workspace or behind a link, and stops at the first failure.
type mender struct {
	Workspace
	ctx context.Context
	err error
}

func (m *mender) do(step func(context.Context) error) {
	if m.err == nil {
		m.err = steadily(m.ctx, step)
	}
}

// stat returns nil for a name that is missing or out of bounds, and whether its folder is within them.
func (m *mender) stat(name string) (info *Info, reachable bool) {
	parts := strings.Split(name, "/")
	if len(name) > maxPathBytes || strings.Contains(name, "\x00") || slices.ContainsFunc(parts, func(p string) bool { return p == "" || p == "." || p == ".." }) {
		return nil, false
	}
	for i := range parts {
		if i > 0 && (info == nil || !info.Mode.IsDir()) {
			return nil, false
		}
		info = nil
		m.do(func(ctx context.Context) error {
			found, err := m.FS.Lstat(ctx, path.Join(parts[:i+1]...))
			if err == nil {
				info = &found
			}
			return unlessMissing(err)
		})
	}
	return info, m.err == nil
}

func (m *mender) hasFile(name string) bool {
	info, _ := m.stat(name)
	return info != nil && info.Mode.Type()&^fs.ModeSymlink == 0
}

func (m *mender) isFree(name string) bool {
	info, reachable := m.stat(name)
	return reachable && info == nil
}

func (m *mender) removeFile(name string) {
	if m.hasFile(name) {
		m.do(func(ctx context.Context) error { return m.FS.Remove(ctx, name) })
	}
}

// removeFolders spares those that have been given other files.
func (m *mender) removeFolders(names [][]byte) {
	for _, name := range slices.Backward(names) {
		if info, _ := m.stat(string(name)); info != nil && info.Mode.IsDir() {
			_ = steadily(m.ctx, func(ctx context.Context) error { return m.FS.Remove(ctx, string(name)) })
		}
	}
}

func (m *mender) removeFromLog(names ...string) {
	for _, name := range names {
		m.do(func(ctx context.Context) error { return unlessMissing(m.Log.Remove(ctx, name)) })
	}
}

// rollBack can itself be cut short and run again. It never replaces a file that
// someone else has written: the old one then stays beside it, under its spare name.
func (w Workspace) rollBack(ctx context.Context, j *journal) error {
	m := &mender{Workspace: w, ctx: ctx}
	for _, s := range j.Swaps {
		name := string(s.Path)
		if s.SHA256 == nil || m.hasFile(s.staged()) || s.Existed && !m.hasFile(s.aside()) || !m.hasFile(name) {
			continue // the new file never took its place
		}
		m.do(func(ctx context.Context) error {
			data, err := w.FS.Read(ctx, name, MaxFileBytes+1)
			if err != nil || !bytes.Equal(digest(data), s.SHA256) {
				return err
			}
			return w.FS.Remove(ctx, name)
		})
	}
	m.removeFolders(j.Made)
	for _, name := range j.Removed {
		if m.isFree(string(name)) {
			m.do(func(ctx context.Context) error { return w.FS.Mkdir(ctx, string(name)) })
		}
	}
	for _, s := range j.Swaps {
		if m.hasFile(s.aside()) && m.isFree(string(s.Path)) {
			m.do(func(ctx context.Context) error { return w.FS.Rename(ctx, s.aside(), string(s.Path)) })
		}
		m.removeFile(s.staged())
	}
	if !j.Undoing {
		m.removeFromLog(entryName(j.ID), recordName(j.ID))
	}
	if m.removeFromLog(pendingJournal); m.err != nil {
		return fmt.Errorf("%w, which the next patch will try again (until then, old files may be named %s*.old): %w", ErrRollback, sparePrefix, m.err)
	}
	return nil
}

func (w Workspace) finish(ctx context.Context, j *journal) error {
	m := &mender{Workspace: w, ctx: ctx}
	for _, s := range j.Swaps {
		if s.Existed {
			m.removeFile(s.aside())
		}
	}
	m.removeFolders(j.Spent)
	if j.Undoing {
		m.removeFromLog(recordName(j.ID))
	}
	m.removeFromLog(doneJournal)
	return m.err
}
