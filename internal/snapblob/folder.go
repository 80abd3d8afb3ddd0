package snapblob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

const tempPrefix = "tmp/"

// Folder is a [Store] in a local folder, which the first write makes. Leases and
// unfinished objects are locked files, so the system knows when their owners die.
type Folder string

func (f Folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

// inFolder runs an operation that makes a file, and makes its folder if need be.
func inFolder(file string, op func() error) error {
	err := op()
	// Delete removes folders that are empty, also one that was just made.
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < 10; try++ {
		if err = makeFolder(filepath.Dir(file)); err == nil {
			err = op()
		}
	}
	return err
}

func makeFolder(dir string) error {
	if dir == filepath.Dir(dir) {
		return nil
	}
	err := inFolder(dir, func() error { return os.Mkdir(dir, 0o700) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(dir))
}

// createLocked makes a file that a sweep leaves alone while it is open.
func (f Folder) createLocked(prefix string) (file *os.File, err error) {
	for {
		name := f.path(prefix + randomName())
		err := inFolder(name, func() error {
			file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			return err
		})
		if err != nil {
			return nil, err
		}
		if err = lock(file); err == nil {
			if _, err = os.Stat(name); err == nil {
				return file, nil
			}
		}
		file.Close()
		if !errors.Is(err, fs.ErrNotExist) { // otherwise a sweep came before the lock
			os.Remove(name)
			return nil, err
		}
	}
}

func (f Folder) Put(ctx context.Context, key string, parts ...[]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	temp, err := f.createLocked(tempPrefix)
	if err != nil {
		return err
	}
	defer temp.Close()
	for i := 0; err == nil && i < len(parts); i++ {
		_, err = temp.Write(parts[i])
	}
	if err == nil && len(parts) > 0 {
		err = temp.Sync()
	}
	name := f.path(key)
	if err == nil {
		err = inFolder(name, func() error { return renameOpen(temp, name) })
	}
	if err != nil {
		temp.Close()
		os.Remove(temp.Name())
		return err
	}
	return syncFolder(filepath.Dir(name))
}

func (f Folder) Read(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	file, err := os.Open(f.path(key))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, max(0, min(length, info.Size()-offset)))
	n, err := file.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], ctx.Err()
}

func (f Folder) Keys(ctx context.Context, prefix string) (keys []string, err error) {
	members, err := os.ReadDir(f.path(prefix))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, m := range members {
		if !m.IsDir() {
			keys = append(keys, prefix+m.Name())
			continue
		}
		below, err := f.Keys(ctx, prefix+m.Name()+"/")
		if err != nil {
			return nil, err
		}
		keys = append(keys, below...)
	}
	slices.Sort(keys)
	return keys, ctx.Err()
}

func (f Folder) List(ctx context.Context, prefix string) ([]Object, error) {
	keys, err := f.Keys(ctx, prefix)
	if err != nil {
		return nil, err
	}
	objects := make([]Object, 0, len(keys))
	for _, key := range keys {
		if info, err := os.Stat(f.path(key)); err == nil {
			objects = append(objects, Object{key, info.Size(), info.ModTime()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return objects, nil
}

func (f Folder) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := f.path(key)
	if err := os.Remove(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// A deletion that came back after a power cut could name data that did not.
	if err := syncFolder(filepath.Dir(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if path.Dir(path.Dir(key)) != "." {
		os.Remove(filepath.Dir(name))
	}
	return nil
}

func (f Folder) Lease(ctx context.Context, kind string) (Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := f.createLocked(leasePrefix + kind + "-")
	return fileLease{file}, err
}

func (f Folder) Leases(ctx context.Context) (live []string, err error) {
	for _, prefix := range []string{tempPrefix, leasePrefix} {
		keys, err := f.Keys(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.DeleteFunc(keys, func(key string) bool { return !IsOwn(prefix, key) }) {
			if gone, err := removeUnlocked(f.path(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			} else if err == nil && !gone && prefix == leasePrefix {
				live = append(live, path.Base(key))
			}
		}
	}
	return live, nil
}

type fileLease struct{ file *os.File }

func (l fileLease) Name() string { return filepath.Base(l.file.Name()) }

func (l fileLease) Check() error {
	_, err := os.Stat(l.file.Name())
	return err
}

func (l fileLease) Release() {
	l.file.Close()
	os.Remove(l.file.Name())
}
