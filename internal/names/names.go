// Package names holds the names of sandboxes for back ends that do not keep them
// themselves. In the state folder, each has
//
//	locks/NAME             a lock, which all back ends share
//	names/PLACE/NAME.json  a note, with its record and the key of its files, if it has any
//
// A capital letter in a note's name has a '!' before it. The note is no more than this
// machine's knowledge: the name's truth is its snapshots.
package names

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/filelock"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/statedir"
)

const (
	version  = 1
	suffix   = ".json"
	dropTime = time.Minute
)

type note struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record,omitempty"`
	// Key is that of the record's files. Strays are those of files that are not, or no longer, wanted.
	Key    string   `json:"key,omitempty"`
	Strays []string `json:"strays,omitempty"`
}

func readNote(path string) (n note, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return n, nil
	} else if err != nil {
		return n, err
	}
	if err := json.Unmarshal(data, &n); n.Version > version {
		return note{}, fmt.Errorf("%s has format %d, and this Paddock reads format %d", path, n.Version, version)
	} else if err != nil || n.Version < 1 {
		return note{}, fmt.Errorf("%s is damaged", path)
	}
	return n, nil
}

// Book is the [native.Keeper] of such a back end.
type Book struct{ native.Traits }

func (b Book) folders() (locks, notes string, err error) {
	place := b.Kind
	if b.Holder != nil {
		place += " " + b.Holder.Place()
	}
	dir, err := b.Folder()
	return filepath.Join(dir, "locks"), filepath.Join(dir, "names", fmt.Sprintf("%.8x", sha256.Sum256([]byte(place)))), err
}

var capital = regexp.MustCompile(`[A-Z]`)

// apart keeps names that differ only in case from sharing a file on macOS and Windows.
func apart(name string) string { return capital.ReplaceAllString(name, "!$0") }

// lockName is on Linux that of the local back end.
func lockName(name string) string {
	if runtime.GOOS == "linux" {
		return name
	}
	return apart(name)
}

// InUse reports whether a name is held.
func (b Book) InUse(name string) bool {
	locks, _, err := b.folders()
	return err == nil && filelock.Held(filepath.Join(locks, lockName(name)))
}

// Kept implements [native.Keeper].
func (b Book) Kept(context.Context) (all []native.Kept, err error) {
	_, notes, err := b.folders()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(notes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(strings.ReplaceAll(entry.Name(), "!", ""), suffix); ok {
			if n, err := readNote(filepath.Join(notes, entry.Name())); err != nil || n.Record != nil {
				all = append(all, native.Kept{Name: name, InUse: b.InUse(name), Record: n.Record, Err: err})
			}
		}
	}
	return all, err
}

// Claim implements [native.Keeper], with a [*Claim]. The name must be fit for a file.
func (b Book) Claim(ctx context.Context, name string, waiting func()) (native.Claim, error) {
	locks, notes, err := b.folders()
	if err == nil {
		err = os.MkdirAll(locks, 0o700)
	}
	if err != nil {
		return nil, err
	}
	c := &Claim{holder: b.Holder, path: filepath.Join(notes, apart(name)+suffix)}
	if c.lock, err = filelock.Retry(ctx, waiting, func() (io.Closer, error) { return filelock.Take(filepath.Join(locks, lockName(name))) }); err != nil {
		return nil, err
	}
	if c.note, c.unread = readNote(c.path); c.holder != nil && c.note.Key != "" {
		if c.here, err = c.holder.Holds(ctx, c.note.Key); err != nil {
			return nil, errors.Join(err, c.lock.Close())
		}
	}
	return c, nil
}

// Claim is the hold on a name.
type Claim struct {
	holder native.Holder
	path   string
	lock   io.Closer
	note   note
	unread error
	// here says that the files of the note exist, and are in use. Otherwise fresh is
	// the key of those that will take their place, once there are any.
	here  bool
	fresh string
}

// Noted returns what was last saved on this machine, with or without files.
func (c *Claim) Noted() ([]byte, error) { return c.note.Record, c.unread }

// Record implements [native.Claim].
func (c *Claim) Record() []byte {
	if !c.here {
		return nil
	}
	return c.note.Record
}

// Files says where the next instance must keep its files. New ones are noted first, so
// that a crash leaves none behind for good.
func (c *Claim) Files() (key string, again bool, err error) {
	if c.holder == nil || c.here {
		return c.note.Key, c.here, nil
	}
	c.fresh = strings.ToLower(rand.Text()[:20])
	n := c.note
	n.Strays = append(slices.Clone(n.Strays), c.fresh)
	return c.fresh, false, c.write(n)
}

func (c *Claim) write(n note) (err error) {
	if n.Version = version; n.Record != nil || len(n.Strays) > 0 {
		var data []byte
		if data, err = json.Marshal(n); err == nil {
			err = statedir.Replace(c.path, data)
		}
	} else if err = os.Remove(c.path); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil {
		c.note = n
	}
	return err
}

// switchTo saves a record with the files of key, and makes strays of all others.
func (c *Claim) switchTo(record []byte, key string) error {
	strays := append(slices.Clone(c.note.Strays), c.note.Key)
	err := c.write(note{Record: record, Key: key, Strays: slices.DeleteFunc(strays, func(stray string) bool { return stray == key || stray == "" })})
	if err == nil {
		c.here, c.fresh = key != "", ""
	}
	return err
}

// Save implements [native.Claim].
func (c *Claim) Save(record []byte) error {
	if c.here {
		return c.switchTo(record, c.note.Key)
	}
	return c.switchTo(record, c.fresh)
}

// Shelve implements [native.Claim].
func (c *Claim) Shelve() error {
	c.here = false
	return nil
}

// Discard implements [native.Claim]. If the files cannot be deleted, the next claim tries again.
func (c *Claim) Discard() error {
	if err := c.switchTo(nil, ""); err != nil {
		return err
	}
	return c.dropStrays()
}

func (c *Claim) dropStrays() error {
	if len(c.note.Strays) == 0 || c.holder == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), dropTime)
	defer cancel()
	for _, key := range c.note.Strays {
		if err := c.holder.Drop(ctx, key); err != nil {
			return err
		}
	}
	n := c.note
	n.Strays = nil
	return c.write(n)
}

// Release implements [native.Claim].
func (c *Claim) Release() error {
	err := c.dropStrays()
	if file, ok := c.lock.(*os.File); ok && c.note.Record == nil { // only this kind of lock may be deleted
		_ = os.Remove(file.Name())
	}
	return errors.Join(err, c.lock.Close())
}
