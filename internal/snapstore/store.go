// Package snapstore keeps snapshots. Package snapshot is its public face.
//
// A store of format 1 has these objects:
//
//	snapshots/ID     a record, whose hash is its id (record.go)
//	packs/NAME       compressed frames of chunks, and their index (pack.go)
//	heads/NAME/STEP  empty: one step in the history of a name (heads.go)
//	leases/NAME      work in progress (package snapblob)
//	notices/LEASE    what that work is about to delete (notice.go)
//	identity/NAME    empty: tells this store from others
//	collected/last   empty: its time is that of the last automatic collection
//	tasks/NAME/...   the journal of an agent's task (package tasklog)
//
// A record refers to an index of pages, a page to the chunks of its files (tree.go).
// Every reference has both the chunk's hash and its place, so reading needs no
// index of the whole store and trusts nothing but the id. Objects are written in
// the order packs, record, head: a crash leaves only what nothing refers to.
package snapstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/snapblob"
)

// These errors are documented in package snapshot.
var (
	ErrNotFound = errors.New("no such snapshot")
	ErrDamaged  = errors.New("the snapshot store is damaged")
	ErrInUse    = errors.New("the snapshot is in use")
)

// Store is safe for concurrent use, also with other processes on the same objects.
type Store struct {
	blobs   snapblob.Store
	limits  fstree.Limits
	catalog catalog
	folders folderStamps
}

// New returns a store that holds each part of a snapshot to the limits.
func New(blobs snapblob.Store, limits fstree.Limits) *Store {
	return &Store{blobs: blobs, limits: limits.WithDefaults()}
}

// Limits returns the store's limits, with their defaults.
func (s *Store) Limits() fstree.Limits { return s.limits }

// Blobs returns the objects below the store, for what is kept beside snapshots.
func (s *Store) Blobs() snapblob.Store { return s.blobs }

// Identities returns what tells this store from others, and makes that if need be.
// There is one, unless two callers were the first.
func (s *Store) Identities(ctx context.Context) ([]string, error) {
	const prefix = "identity/"
	keys, err := s.blobs.Keys(ctx, prefix)
	if err != nil || len(keys) > 0 {
		return keys, err
	}
	key := prefix + strings.ToLower(rand.Text())
	return []string{key}, s.blobs.Put(ctx, key)
}

func damaged(key, format string, args ...any) error {
	return fmt.Errorf("%w: %s %s", ErrDamaged, key, fmt.Sprintf(format, args...))
}
