package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/filelock"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/statedir"
	"github.com/paddock-sandbox/paddock/internal/userns"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// The members of a named sandbox's folder. It exists once it has a record, and
// keeps its files in either a disk image or a folder.
const (
	recordFile = "record.json"
	keptFile   = "local.json"
	diskFile   = "disk.ext4"
	dataDir    = "data"
)

const keptVersion = 1

// keptState is what a named sandbox's files depend on.
type keptState struct {
	Version int        `json:"version"`
	IDs     userns.IDs `json:"ids"`
	// Image is as it was given, and ImageID and Env are what that meant.
	Image   string   `json:"image,omitempty"`
	ImageID string   `json:"imageId,omitempty"`
	Env     []string `json:"env,omitempty"`
	// Layers are the names of those that must not be pruned.
	Layers []string `json:"layers,omitempty"`
	// Disk is the size of the disk image, or zero for a folder.
	Disk int64 `json:"disk,omitempty"`
	// GVisor is set once it has run there. Its programs may then be hostile to the host's kernel.
	GVisor bool `json:"gvisor,omitempty"`
}

func (b *Backend) readKept(name string) (kept keptState, err error) {
	path := b.path(namedDir, name, keptFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return kept, err
	}
	err = json.Unmarshal(data, &kept)
	switch {
	case kept.Version > keptVersion:
		return kept, fmt.Errorf("%s has format %d, and this Paddock reads format %d", path, kept.Version, keptVersion)
	case err != nil || kept.Version < 1 || kept.IDs.Count < 1:
		return kept, fmt.Errorf("%s is damaged", path)
	}
	return kept, nil
}

// recall takes up what a named sandbox was made with.
func (l *launch) recall(ctx context.Context) (err error) {
	l.needsGVisor = native.StartOf(ctx).Runtime != ""
	if l.named == nil {
		return nil
	}
	if l.named.Record() == nil {
		if err := l.named.wipe(); err != nil { // of a start that was cut short
			return err
		}
		return os.Mkdir(l.named.path(), 0o700)
	}
	if l.kept, err = l.backend.readKept(l.named.name); err == nil && l.spec.Image != "" && l.spec.Image != l.kept.Image {
		err = fmt.Errorf("sandbox %s was made from %s, and its image cannot be changed", l.named.name, cmp.Or(l.kept.Image, "the host's /usr"))
	}
	return err
}

func (l *launch) remember(context.Context) error {
	entersGVisor := l.plan.Runsc != "" && !l.kept.GVisor
	if l.named == nil || l.named.Record() != nil && !entersGVisor {
		return nil
	}
	l.kept.GVisor = l.plan.Runsc != ""
	data, err := json.Marshal(l.kept)
	if err != nil {
		return err
	}
	return statedir.Replace(l.named.path(keptFile), data)
}

type claim struct {
	backend *Backend
	name    string
	lock    *os.File
	record  []byte
	shelved bool
}

// keeper is the back end as a [native.Keeper].
type keeper struct{ *Backend }

func (b keeper) Claim(ctx context.Context, name string, waiting func()) (_ native.Claim, err error) {
	if !filepath.IsLocal(name) || filepath.Base(name) != name || name[0] == '.' {
		return nil, fmt.Errorf("%q cannot name a sandbox", name)
	}
	c := &claim{backend: b.Backend, name: name}
	c.lock, err = filelock.Retry(ctx, waiting, func() (*os.File, error) { return filelock.Try(b.path(locksDir, name), filelock.Exclusive) })
	if err != nil {
		return nil, err
	}
	if err = c.clearShelf(); err == nil {
		c.record, err = os.ReadFile(c.path(recordFile))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.lock.Close()
		return nil, err
	}
	return c, nil
}

// shelf stands for the folder in which a sandbox waits while it is being replaced.
func (c *claim) shelf() *claim { return &claim{backend: c.backend, name: "." + c.name} }

func (c *claim) Shelve() error {
	if c.record == nil {
		return nil
	}
	if err := os.Rename(c.path(), c.shelf().path()); err != nil {
		return err
	}
	c.record, c.shelved = nil, true
	return nil
}

// clearShelf deletes a shelved sandbox if its successor has a record, and otherwise puts it back.
func (c *claim) clearShelf() error {
	shelf := c.shelf()
	if _, err := os.Lstat(shelf.path()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := os.Lstat(c.path(recordFile)); err == nil {
		return shelf.Discard()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.wipe(); err != nil {
		return err
	}
	return os.Rename(shelf.path(), c.path())
}

func (c *claim) path(parts ...string) string {
	return c.backend.path(append([]string{namedDir, c.name}, parts...)...)
}

func (c *claim) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	return c.backend.start(ctx, spec, c)
}

func (c *claim) Record() []byte { return c.record }

func (c *claim) Save(record []byte) error {
	if err := statedir.Replace(c.path(recordFile), record); err != nil {
		return err
	}
	c.record = record
	// Without its record a sandbox would be wiped, so the new name must reach the disk.
	dir, err := os.Open(c.path())
	if err != nil {
		return err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil || !c.shelved {
		return err
	}
	c.shelved = false
	_ = c.clearShelf() // the next claim tries again
	return nil
}

func (c *claim) Cached(name string) []byte {
	data, _ := os.ReadFile(c.path(name))
	return data
}

// Cache writes in place: replacing or emptying a file would make ext4 flush it.
func (c *claim) Cache(name string, data []byte) {
	f, err := os.OpenFile(c.path(name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer f.Close()
	if _, err := f.Write(data); err == nil {
		_ = f.Truncate(int64(len(data)))
	}
}

func (c *claim) Discard() error {
	if err := os.Remove(c.path(recordFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.record = nil
	return c.wipe()
}

func (c *claim) wipe() error {
	ids := c.backend.ids
	if kept, err := c.backend.readKept(c.name); err == nil {
		ids = kept.IDs
	}
	if err := layer.Remove(c.backend.launcher, ids, c.path(dataDir)); err != nil {
		return err
	}
	return os.RemoveAll(c.path())
}

func (c *claim) Release() (err error) {
	if c.shelved {
		err = c.clearShelf()
	} else if c.record == nil {
		err = c.wipe()
		os.Remove(c.lock.Name())
	}
	return errors.Join(err, c.lock.Close())
}

// names lists the sandboxes that exist, or are being made.
func (b *Backend) names() (names []string, err error) {
	entries, err := os.ReadDir(b.path(namedDir))
	for _, entry := range entries {
		if _, err := os.Stat(b.path(namedDir, entry.Name(), keptFile)); !errors.Is(err, fs.ErrNotExist) && entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (b keeper) Kept(context.Context) (all []native.Kept, err error) {
	entries, err := os.ReadDir(b.path(namedDir))
	for _, entry := range entries {
		name, shelved := strings.CutPrefix(entry.Name(), ".")
		if _, err := os.Lstat(b.path(namedDir, name, recordFile)); shelved && err == nil {
			continue
		}
		k := native.Kept{Name: name, InUse: filelock.Held(b.path(locksDir, name))}
		if k.Record, k.Err = os.ReadFile(b.path(namedDir, entry.Name(), recordFile)); errors.Is(k.Err, fs.ErrNotExist) || !entry.IsDir() {
			continue
		}
		kept, keptErr := b.readKept(entry.Name())
		k.Image, k.Err = kept.Image, errors.Join(k.Err, keptErr)
		all = append(all, k)
	}
	return all, err
}
