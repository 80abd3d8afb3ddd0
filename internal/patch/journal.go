package patch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// The journal's two names in the log. The rename between them is what applies a patch.
const (
	pendingJournal = "pending.json"
	doneJournal    = "done.json"
)

// The most calls to the FS that carrying out a journal takes: for one file, and in all.
const (
	callsPerSwap = 10
	maxMendCalls = 250000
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
	// Of the new content, if there is any.
	SHA256 []byte `json:"sha256,omitempty"`
	Size   int    `json:"size,omitempty"`
}

func (s swap) staged() string { return string(s.Spare) + ".new" }
func (s swap) aside() string  { return string(s.Spare) + ".old" }

// withinLimits reports whether carrying out a journal is a bounded amount of work.
// No other is ever written, so one that is not has been forged.
func (j *journal) withinLimits() bool {
	seen := map[string]bool{}
	listed, distinct, content := 0, 0, 0
	note := func(name string) {
		for ; name != "" && !seen[name] && distinct <= maxNameBytes; name = folderOf(name) {
			seen[name] = true
			distinct += len(name)
		}
	}
	folders := slices.Concat(j.Made, j.Removed, j.Spent)
	for _, name := range folders {
		listed += len(name)
		note(string(name))
	}
	for _, s := range j.Swaps {
		if s.Size < 0 || s.Size > MaxFileBytes || content > MaxTotalBytes {
			return false
		}
		listed, content = listed+len(s.Path)+len(s.Spare), content+s.Size
		note(string(s.Path))
		note(folderOf(string(s.Spare)))
	}
	return len(seen) <= maxPaths && distinct <= maxNameBytes && listed <= 3*maxNameBytes && content <= MaxTotalBytes &&
		len(seen)+2*len(folders)+callsPerSwap*len(j.Swaps) <= maxMendCalls
}

// folderOf returns what comes before a name's last slash.
func folderOf(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// Recover takes back a transaction that was cut short, or tidies up after one that
// had just succeeded. The other methods begin with it. If the context ends, it stops
// after the current step, and the next call goes on.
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
		case errors.Is(err, errDamaged), err == nil && !j.withinLimits(): // a journal is whole before any file is touched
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
// outside the workspace or behind a link, and stops at the first failure, or
// between two steps once its context has ended.
type mender struct {
	Workspace
	ctx     context.Context
	err     error
	folders map[string]bool // whether a name is a folder, and behind no link
}

func (w Workspace) mender(ctx context.Context) *mender {
	return &mender{Workspace: w, ctx: ctx, folders: map[string]bool{"": true}}
}

func (m *mender) do(step func(context.Context) error) {
	if m.err == nil {
		m.err = m.ctx.Err()
	}
	if m.err == nil {
		m.err = steadily(m.ctx, step)
	}
}

// stat returns nil for a name that is missing or out of bounds, and whether its folder is within them.
func (m *mender) stat(name string) (info *Info, reachable bool) {
	if m.err != nil || len(name) > maxPathBytes || strings.Contains(name, "\x00") ||
		slices.ContainsFunc(strings.Split(name, "/"), func(p string) bool { return p == "" || p == "." || p == ".." }) || !m.isFolder(folderOf(name)) {
		return nil, false
	}
	info = m.lstat(name)
	return info, m.err == nil
}

func (m *mender) isFolder(name string) bool {
	is, known := m.folders[name]
	if !known {
		if m.isFolder(folderOf(name)) {
			info := m.lstat(name)
			is = info != nil && info.Mode.IsDir()
		}
		m.folders[name] = is
	}
	return is
}

func (m *mender) lstat(name string) (info *Info) {
	m.do(func(ctx context.Context) error {
		found, err := m.FS.Lstat(ctx, name)
		if err == nil {
			info = &found
		}
		return unlessMissing(err)
	})
	return info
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
			m.do(func(ctx context.Context) error {
				if m.FS.Remove(ctx, string(name)) == nil {
					m.folders[string(name)] = false
				}
				return nil
			})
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
	m := w.mender(ctx)
	for _, s := range j.Swaps {
		name := string(s.Path)
		if s.SHA256 == nil || m.hasFile(s.staged()) || s.Existed && !m.hasFile(s.aside()) || !m.hasFile(name) {
			continue // the new file never took its place
		}
		m.do(func(ctx context.Context) error {
			data, err := w.FS.Read(ctx, name, int64(s.Size)+1)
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
			m.folders[string(name)] = true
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
	m := w.mender(ctx)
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
