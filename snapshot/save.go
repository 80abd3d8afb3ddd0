package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/fstree/tarfs"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// SaveOptions adjusts [Store.Save] and [Store.Import].
type SaveOptions struct {
	// Name, of up to 128 bytes, gets the snapshot as its latest. A snapshot saved
	// without a name stays until it is deleted.
	Name string
	// Parent is a ref to what the tree comes from. Empty means the latest of Name.
	Parent string
	// Pinned keeps the snapshot from [Store.Prune] and [Store.Forget].
	Pinned bool
	// Exclude has paths inside the tree to leave out, with all below them.
	Exclude []string
	// KeepOwners records the files' owners. By default all belong to user 0, as whom a
	// sandbox works, and other owners' files lose their setuid and setgid bits.
	KeepOwners bool
}

func (s *Store) label(ctx context.Context, o SaveOptions) (l snapstore.Label, filter snapstore.Filter, err error) {
	filter.KeepOwners = o.KeepOwners
	for _, p := range o.Exclude {
		clean := path.Clean(filepath.ToSlash(p))
		if !fstree.ValidPath(clean) || clean == "." {
			return l, filter, fmt.Errorf("cannot exclude %q: it must be a relative path inside the tree", p)
		}
		filter.Exclude = append(filter.Exclude, clean)
	}
	l = snapstore.Label{Name: o.Name, Pinned: o.Pinned}
	if o.Parent != "" {
		l.Parent, err = s.core().Resolve(ctx, o.Parent)
	} else if o.Name != "" {
		l.Parent, err = s.core().Latest(ctx, o.Name)
	}
	return l, filter, err
}

// Save stores a folder of this machine, without following the links in it. Only what
// the store lacks is written. On Linux, if this Store saved the parent from the same
// folder, only the files that changed are read. Save does not freeze the folder.
func (s *Store) Save(ctx context.Context, dir string, opts SaveOptions) (Info, error) {
	label, filter, err := s.label(ctx, opts)
	if err != nil {
		return Info{}, err
	}
	return infoOf(s.core().SaveFolder(ctx, dir, filter, label))
}

// Import stores a tarball, plain or compressed with gzip, zstd or bzip2. It refuses
// one that is cut short, has ".." in a name, or has an entry below a link. A leading
// "/" is dropped, and so are devices. The holes of sparse files count as bytes.
func (s *Store) Import(ctx context.Context, tarball io.Reader, opts SaveOptions) (Info, error) {
	label, filter, err := s.label(ctx, opts)
	if err != nil {
		return Info{}, err
	}
	src, err := tarfs.NewReader(ctx, tarball, tarfs.Options{Limits: s.core().Limits()})
	if err != nil {
		return Info{}, err
	}
	defer src.Close()
	return infoOf(s.core().Import(ctx, src, filter, label))
}

// RestoreOptions adjusts [Store.Restore]. The zero value is safe for a snapshot that
// hostile code has filled.
type RestoreOptions struct {
	// Replace allows a folder that is not empty. All that it held is removed.
	Replace bool
	// Privileged also restores owners, and the setuid and setgid bits.
	Privileged bool
}

// Restore makes dir equal to a snapshot's workspace. It unpacks and verifies all of
// it beside dir, and then renames it, so after an error dir is as it was. A folder
// that is not empty gives an error that matches [io/fs.ErrExist].
func (s *Store) Restore(ctx context.Context, ref, dir string, opts RestoreOptions) error {
	if dir == "" {
		return errors.New("a restore needs a folder")
	}
	r, err := s.core().Find(ctx, ref)
	if err != nil {
		return err
	}
	var unpack fstree.UnpackOptions
	if opts.Privileged {
		unpack = fstree.UnpackOptions{Owners: fstree.KeepOwners, KeepSetID: true}
	}
	if err := s.core().RestoreFolder(ctx, r.Workspace, dir, opts.Replace, unpack); err != nil {
		return fmt.Errorf("restore snapshot %s: %w", r.ID, err)
	}
	return nil
}

// ExportOptions adjusts [Store.Export].
type ExportOptions struct {
	// System exports the system layer instead of the workspace, with its deletions
	// written as in a layer of an OCI image.
	System bool
}

// Export writes a snapshot as a plain POSIX tarball. After an error, what it has
// written is incomplete.
func (s *Store) Export(ctx context.Context, ref string, w io.Writer, opts ExportOptions) error {
	r, err := s.core().Find(ctx, ref)
	if err != nil {
		return err
	}
	part := r.Workspace
	if opts.System {
		if part = r.System; part == nil {
			return fmt.Errorf("snapshot %s has no system layer", r.ID)
		}
	}
	return s.core().Source(ctx, part, func(src *snapstore.Reader) error {
		return tarfs.Write(ctx, w, src, tarfs.Options{Layer: opts.System})
	})
}
