package layer

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/filelock"
	"github.com/paddock-sandbox/paddock/internal/userns"
)

// format starts the name of every layer.
const format = "1-"

// Store is a folder of layers, which several processes can share. Each has a lock,
// and a folder in which "tree" appears once it is whole.
type Store struct {
	// Dir must be private to the user, since the layers' own folders are not.
	Dir      string
	Launcher userns.Launcher
}

// Layer is held, and cannot be pruned, until it is closed.
type Layer struct {
	// Path is the folder with its files.
	Path string
	lock *os.File
}

// Close lets go of the layer.
func (l *Layer) Close() error { return l.lock.Close() }

// Name returns the name of the layer with a key, for sandboxes with those ids.
func Name(key string, ids userns.IDs) string { return format + key + "-" + ids.String() }

// Get returns the layer with a key, which must be fit for a file's name. If it is
// missing, one caller makes it from the stream of package fstree that fill writes.
func (s Store) Get(ctx context.Context, key string, ids userns.IDs, fill func(io.Writer) error) (*Layer, error) {
	dir := filepath.Join(s.Dir, Name(key, ids))
	l := &Layer{Path: filepath.Join(dir, "tree")}
	return filelock.Retry(ctx, nil, func() (_ *Layer, err error) {
		if l.lock, err = filelock.Try(dir+".lock", filelock.Shared); err != nil {
			return nil, err
		}
		if _, err = os.Lstat(l.Path); errors.Is(err, os.ErrNotExist) {
			if err = filelock.Set(l.lock, filelock.Exclusive); err == nil {
				err = errors.Join(s.make(ctx, dir, ids, fill), filelock.Set(l.lock, filelock.Shared))
			}
		}
		if err != nil {
			l.lock.Close()
			return nil, err
		}
		return l, nil
	})
}

func (s Store) make(ctx context.Context, dir string, ids userns.IDs, fill func(io.Writer) error) error {
	if err := errors.Join(Remove(s.Launcher, ids, dir), MakeOpen(dir)); err != nil {
		return err
	}
	err := Unpack(ctx, s.Launcher, ids, dir, "new", fill)
	if err == nil {
		err = syncAll(dir)
	}
	if err == nil {
		err = os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "tree"))
	}
	if err != nil {
		return errors.Join(err, Remove(s.Launcher, ids, dir))
	}
	return nil
}

func syncAll(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
}

// Prune removes the layers that nobody holds and that drop agrees to. It asks with
// the layer locked, and returns how many it removed.
func (s Store) Prune(ids userns.IDs, drop func(name string) bool) (removed int, err error) {
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if !isLock || !strings.HasPrefix(name, format) {
			continue
		}
		dir := filepath.Join(s.Dir, name)
		lock, lockErr := filelock.Try(dir+".lock", filelock.Exclusive)
		if lockErr != nil {
			continue
		}
		if drop(name) {
			// What is left after a failure must not look whole.
			failure := os.Rename(filepath.Join(dir, "tree"), filepath.Join(dir, "old"))
			if failure == nil || errors.Is(failure, os.ErrNotExist) {
				failure = Remove(s.Launcher, ids, dir)
			}
			if failure == nil {
				os.Remove(lock.Name())
				removed++
			}
			err = errors.Join(err, failure)
		}
		lock.Close()
	}
	return removed, err
}
