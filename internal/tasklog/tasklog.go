// Package tasklog keeps the journals of tasks in a snapshot store, so that a
// conversation goes wherever its snapshots go.
//
// An entry is the object tasks/NAME/NUMBER-ID-BEFORE, with the name in hexadecimal.
// It holds 8 random bytes and then its data. ID is the start of its SHA-256, and
// BEFORE the id of the entry that it follows. No write replaces another, so the store
// needs no conditional writes: of two writers at once, at least one sees the other.
package tasklog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/snapblob"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
)

// MaxEntry is the most bytes in an entry.
const MaxEntry = 128 << 20

const (
	root     = "tasks/"
	saltSize = 8
	noEntry  = "0000000000000000"

	readAtOnce = 8
)

// ErrConflict means that another has added to the journal, or has removed it.
var ErrConflict = errors.New("the task has been run or removed from elsewhere")

type key struct {
	number     int
	id, before string
}

var keyForm = regexp.MustCompile(`^tasks/([0-9a-f]+)/(\d{8})-([0-9a-f]{16})-([0-9a-f]{16})$`)

// Log is one journal, for one goroutine at a time.
type Log struct {
	blobs  snapblob.Store
	prefix string
	last   key
}

// New returns the journal of a name, placed before its first entry.
func New(blobs snapblob.Store, name string) *Log {
	return &Log{blobs: blobs, prefix: root + hex.EncodeToString([]byte(name)) + "/", last: key{id: noEntry}}
}

func (l *Log) path(k key) string {
	return fmt.Sprintf("%s%08d-%s-%s", l.prefix, k.number, k.id, k.before)
}

// keys lists the entries by number, those that lost to another included.
func (l *Log) keys(ctx context.Context) (keys []key, err error) {
	paths, err := l.blobs.Keys(ctx, l.prefix)
	for _, path := range paths {
		if m := keyForm.FindStringSubmatch(path); m != nil {
			number, _ := strconv.Atoi(m[2])
			keys = append(keys, key{number, m[3], m[4]})
		}
	}
	return keys, err
}

func idOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}

// Read passes on, in order, the entries that have been added since the last Read or
// Append. It holds only a few at a time, and stops at the first error of each.
func (l *Log) Read(ctx context.Context, each func(data []byte) error) error {
	chain, err := l.unread(ctx)
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(chain, readAtOnce) {
		entries := make([][]byte, len(keys))
		group, ctx := errgroup.WithContext(ctx)
		for i, k := range keys {
			group.Go(func() (err error) {
				entries[i], err = l.entry(ctx, k)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i, data := range entries {
			if err := each(data); err != nil {
				return err
			}
			l.last = keys[i]
		}
	}
	return nil
}

func (l *Log) entry(ctx context.Context, k key) ([]byte, error) {
	content, err := l.blobs.Read(ctx, l.path(k), 0, saltSize+MaxEntry)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, ErrConflict
	case err != nil:
		return nil, err
	case len(content) < saltSize || idOf(content) != k.id:
		return nil, fmt.Errorf("%w: %s has changed", snapstore.ErrDamaged, l.path(k))
	}
	return content[saltSize:], nil
}

// removed reports whether a removal has begun since the Log's last entry.
func (l *Log) removed(keys []key) bool {
	return l.last.number > 0 && (!slices.Contains(keys, l.last) || keys[0].number != 1)
}

// unread follows the highest entry back to the last one that is known.
func (l *Log) unread(ctx context.Context) (chain []key, err error) {
	keys, err := l.keys(ctx)
	if err != nil {
		return nil, err
	}
	for _, k := range slices.Backward(keys) {
		if n := len(chain); k.number > l.last.number && (n == 0 || k.number == chain[n-1].number-1 && k.id == chain[n-1].before) {
			chain = append(chain, k)
		}
	}
	slices.Reverse(chain)
	switch {
	case l.removed(keys):
		return nil, ErrConflict
	case len(chain) == 0:
		return nil, nil
	case chain[0].number != l.last.number+1:
		return nil, fmt.Errorf("%w: entry %d of %s is missing", snapstore.ErrDamaged, chain[0].number-1, l.prefix)
	case chain[0].before != l.last.id:
		return nil, ErrConflict
	}
	return chain, nil
}

// Append adds an entry, durably. After an error it may have been added, and the Log
// must not be used.
func (l *Log) Append(ctx context.Context, data []byte) error {
	if len(data) > MaxEntry {
		return fmt.Errorf("a step of %d bytes is beyond the limit of %d", len(data), MaxEntry)
	}
	content := make([]byte, saltSize, saltSize+len(data))
	_, _ = rand.Read(content) // it never fails
	content = append(content, data...)
	own := key{l.last.number + 1, idOf(content), l.last.id}
	if err := l.blobs.Put(ctx, l.path(own), content); err != nil {
		return err
	}
	keys, err := l.keys(ctx)
	if err != nil {
		return err
	}
	rival := slices.ContainsFunc(keys, func(k key) bool { return k.number >= own.number && k != own })
	if rival || l.removed(keys) {
		if slices.ContainsFunc(keys, func(k key) bool { return k.before == own.id }) {
			return ErrConflict // the other has built on it
		}
		return errors.Join(ErrConflict, l.blobs.Delete(context.WithoutCancel(ctx), l.path(own)))
	}
	l.last = own
	return nil
}

// Exists reports whether the journal has its first entry.
func (l *Log) Exists(ctx context.Context) (bool, error) {
	keys, err := l.keys(ctx)
	return len(keys) > 0 && keys[0].number == 1, err
}

// Remove deletes the journal, and reports whether there was one. It begins with the
// oldest entry, so that what a crash leaves is never taken for an earlier state, and
// a writer stops. What that has added meanwhile is deleted too.
func (l *Log) Remove(ctx context.Context) (existed bool, err error) {
	for {
		keys, err := l.keys(ctx)
		// A first entry is then that of a new journal.
		if err != nil || len(keys) == 0 || existed && keys[0].number == 1 {
			return existed, err
		}
		existed = true
		for _, k := range keys {
			if err := l.blobs.Delete(ctx, l.path(k)); err != nil {
				return true, err
			}
		}
	}
}

// Names lists the tasks that have a journal, sorted.
func Names(ctx context.Context, blobs snapblob.Store) (names []string, err error) {
	paths, err := blobs.Keys(ctx, root)
	for _, path := range paths {
		if m := keyForm.FindStringSubmatch(path); m != nil {
			if name, err := hex.DecodeString(m[1]); err == nil {
				names = append(names, string(name))
			}
		}
	}
	slices.SortFunc(names, strings.Compare)
	return slices.Compact(names), err
}
