package snapstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Folder is a [Source] on this machine.
type Folder struct {
	Path    string
	Options fstree.PackOptions
}

func (f Folder) List(ctx context.Context) (io.ReadCloser, error) {
	return Produce(func(w io.Writer) error { return fstree.List(ctx, w, f.Path, f.Options) }), nil
}

func (f Folder) Contents(ctx context.Context, wanted []byte) (io.ReadCloser, error) {
	return Produce(func(w io.Writer) error { return fstree.PackFiles(ctx, w, f.Path, bytes.NewReader(wanted), f.Options) }), nil
}

// Produce returns what write writes, and then its error. Close waits for it.
func Produce(write func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	p := &producer{PipeReader: r}
	p.running.Go(func() { w.CloseWithError(write(w)) })
	return p
}

type producer struct {
	*io.PipeReader
	running sync.WaitGroup
}

func (p *producer) Close() error {
	defer p.running.Wait()
	return p.PipeReader.Close()
}

// folderStamps remembers the stamps of the folders that were saved last.
type folderStamps struct {
	mu     sync.Mutex
	recent []stampedFolder
}

type stampedFolder struct {
	path   string
	stamps *Stamps
}

const rememberedFolders = 32

// swap returns the stamps of path, and keeps the new ones, if any, in their place.
func (f *folderStamps) swap(path string, stamps *Stamps) (old *Stamps) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.recent, func(s stampedFolder) bool { return s.path == path }); i >= 0 {
		old = f.recent[i].stamps
		f.recent = slices.Delete(f.recent, i, i+1)
	}
	if stamps != nil {
		f.recent = append(f.recent[max(0, len(f.recent)+1-rememberedFolders):], stampedFolder{path, stamps})
	}
	return old
}

// SaveFolder saves a folder of this machine as a workspace.
func (s *Store) SaveFolder(ctx context.Context, dir string, filter Filter, label Label) (*Record, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	source := Folder{dir, fstree.PackOptions{Exclude: filter.Exclude, Limits: s.limits}}
	saved, err := s.Save(ctx, Request{Label: label, Workspace: Input{Source: source, Stamps: s.folders.swap(dir, nil), Disown: !filter.KeepOwners}})
	if err != nil {
		return nil, err
	}
	s.folders.swap(dir, saved.WorkspaceStamps)
	return saved.Record, nil
}

// RestoreFolder unpacks a part beside dir, and only then puts it in dir's place.
// Without replace, dir must be missing or empty.
func (s *Store) RestoreFolder(ctx context.Context, part *Part, dir string, replace bool, opts fstree.UnpackOptions) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	members, err := os.ReadDir(dir)
	exists := err == nil
	if !exists && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(members) > 0 && !replace {
		return fmt.Errorf("%s is not empty: %w", dir, fs.ErrExist)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	staged, err := os.MkdirTemp(filepath.Dir(dir), ".paddock-restore-")
	if err != nil {
		return err
	}
	opts.SetRoot = true
	err = s.Source(ctx, part, func(r *Reader) error { return fstree.UnpackFrom(ctx, r, staged, opts) })
	switch {
	case err != nil:
	case len(members) > 0:
		err = exchange(staged, dir)
	case exists:
		if err = os.Remove(dir); err == nil { // which fails if it is no longer empty
			err = os.Rename(staged, dir)
		}
	default:
		err = os.Rename(staged, dir)
	}
	return errors.Join(err, fstree.RemoveAll(staged))
}

// exchangeInSteps swaps two folders where the system cannot do it at once.
func exchangeInSteps(staged, dir string) error {
	aside := staged + ".old"
	if err := os.Rename(dir, aside); err != nil {
		return err
	}
	if err := os.Rename(staged, dir); err != nil {
		return errors.Join(err, os.Rename(aside, dir))
	}
	return os.Rename(aside, staged)
}
