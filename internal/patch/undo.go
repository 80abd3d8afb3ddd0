package patch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

const recordFormat = 1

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
}

func digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

// Record returns what [Workspace.Undo] needs once the plan is committed. It holds
// the old contents, and can be stored before the commit.
func (p *Plan) Record() []byte {
	r := record{Format: recordFormat}
	for _, n := range p.tree.sorted() {
		if n.mkdir {
			r.Folders = append(r.Folders, []byte(n.path))
		}
		if !n.changes() {
			continue
		}
		f := recordFile{Path: []byte(n.path)}
		if n.before != nil {
			f.Before = &version{n.before.Mode, n.before.Data, digest(n.before.Data)}
		}
		if n.after != nil {
			f.After = &version{Mode: n.after.Mode, SHA256: digest(n.after.Data)}
		}
		r.Files = append(r.Files, f)
	}
	data, _ := json.Marshal(r) // only numbers and bytes
	return data
}

// Undo puts back the files of a patch, all or none, and removes the folders that it
// made if they are empty. It fails with [ErrChanged] if the content or mode of any
// of those files is not as the patch left it.
func (w Workspace) Undo(ctx context.Context, data []byte) error {
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return fmt.Errorf("the undo record is damaged: %w", err)
	}
	if r.Format != recordFormat {
		return fmt.Errorf("the undo record has format %d, and this version reads format %d", r.Format, recordFormat)
	}
	t := newTree(w)
	nodes := make([]*node, len(r.Files))
	// In order, so that a link which took a folder's place is gone before the folder's files are looked for.
	for i, f := range r.Files {
		n, err := t.unchanged(ctx, f)
		if err != nil {
			return fmt.Errorf("%s: %w", quotePath(string(f.Path)), err)
		}
		nodes[i], n.after = n, nil
	}
	for i, f := range r.Files {
		if v := f.Before; v != nil {
			if !bytes.Equal(digest(v.Data), v.SHA256) || v.Mode.Type()&^fs.ModeSymlink != 0 {
				return errors.New("the undo record is damaged")
			}
			nodes[i].after = &File{v.Mode, v.Data}
		}
	}
	if err := t.settleFolders(); err != nil {
		return fmt.Errorf("%w since the patch: %w", ErrChanged, err)
	}
	if err := t.commit(ctx); err != nil {
		return err
	}
	for _, name := range slices.Backward(r.Folders) {
		if n := t.nodes[string(name)]; n != nil && n.isFolder() && !n.rmdir {
			// This fails for a folder that has been given other files, which is to stay.
			_ = steadily(ctx, func(ctx context.Context) error { return w.FS.Remove(ctx, n.path) })
		}
	}
	return nil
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
