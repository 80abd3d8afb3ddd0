package patch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
)

// A record is the stored form of what undoes a patch. Paths are bytes, since JSON's
// strings hold only UTF-8.
type record struct {
	Format  int          `json:"format"`
	Files   []recordFile `json:"files"`
	Folders [][]byte     `json:"folders,omitempty"` // that the patch made, outermost first
}

type recordFile struct {
	Path   []byte   `json:"path"`
	Before *version `json:"before,omitempty"`
	After  *version `json:"after,omitempty"`
}

// A version has the content from before a patch, or the digest of that after it.
type version struct {
	Mode   fs.FileMode `json:"mode"`
	Data   []byte      `json:"data,omitempty"`
	SHA256 []byte      `json:"sha256"`
	Owner  Owner       `json:"owner,omitzero"`
}

func digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

func (t *tree) record() []byte {
	r := record{Format: logFormat}
	for _, n := range t.sorted() {
		if n.mkdir {
			r.Folders = append(r.Folders, []byte(n.path))
		}
		if !n.changes() {
			continue
		}
		f := recordFile{Path: []byte(n.path)}
		if n.before != nil {
			f.Before = &version{n.before.Mode, n.before.Data, digest(n.before.Data), n.before.Owner}
		}
		if n.after != nil {
			f.After = &version{Mode: n.after.Mode, SHA256: digest(n.after.Data)}
		}
		r.Files = append(r.Files, f)
	}
	data, _ := json.Marshal(r) // only numbers and bytes
	return data
}

// Undo puts back the files of a logged patch, all or none, and removes the folders
// that it made if they are empty. Zero means the latest that is not undone. It fails
// with [ErrChanged] if the content or mode of any file is not as the patch left it.
func (w Workspace) Undo(ctx context.Context, id int) (*Entry, error) {
	e, err := w.undoable(ctx, id)
	if err != nil {
		return nil, err
	}
	var r record
	if err := w.readLog(ctx, recordName(e.ID), maxRecordBytes, &r, &r.Format); err != nil {
		return nil, err
	}
	t := newTree(w)
	nodes := make([]*node, len(r.Files))
	// In order, so that a link which took a folder's place is gone before the folder's files are looked for.
	for i, f := range r.Files {
		n, err := t.unchanged(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", quotePath(string(f.Path)), err)
		}
		nodes[i], n.after = n, nil
	}
	for i, f := range r.Files {
		if v := f.Before; v != nil {
			if !bytes.Equal(digest(v.Data), v.SHA256) || v.Mode.Type()&^fs.ModeSymlink != 0 {
				return nil, fmt.Errorf("%w at %s", errDamaged, recordName(e.ID))
			}
			nodes[i].after = &File{v.Mode, v.Data, v.Owner}
		}
	}
	if err := t.settleFolders(); err != nil {
		return nil, fmt.Errorf("%w since the patch: %w", ErrChanged, err)
	}
	if err := t.commit(ctx, journal{ID: e.ID, Undoing: true, Spent: r.Folders}, func(context.Context) error { return nil }); err != nil {
		return nil, err
	}
	e.Undone = true
	return e, nil
}

func (w Workspace) undoable(ctx context.Context, id int) (*Entry, error) {
	if err := w.Recover(ctx); err != nil {
		return nil, err
	}
	ids, sizes, err := w.index(ctx)
	if err != nil {
		return nil, err
	}
	for _, logged := range slices.Backward(ids) {
		if _, ok := sizes[recordName(logged)]; ok && (id == 0 || id == logged) {
			return w.entry(ctx, logged, sizes)
		}
	}
	switch {
	case id == 0:
		return nil, ErrNotLogged
	case slices.Contains(ids, id):
		return nil, fmt.Errorf("%w: patch %d is undone already", ErrNotLogged, id)
	}
	return nil, fmt.Errorf("%w: patch %d is not in the log", ErrNotLogged, id)
}

// unchanged returns a file's node, if the file is as the patch left it.
func (t *tree) unchanged(ctx context.Context, f recordFile) (*node, error) {
	n, err := t.file(ctx, string(f.Path), false)
	if err != nil {
		return nil, err
	}
	now, left := n.after, f.After
	if n.path != string(f.Path) || (now == nil) != (left == nil) || now != nil && (now.Mode != left.Mode || !bytes.Equal(digest(now.Data), left.SHA256)) {
		return nil, fmt.Errorf("%w since the patch, so nothing was undone", ErrChanged)
	}
	return n, nil
}
