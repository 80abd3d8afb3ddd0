// Package snapshot keeps trees of files: content-addressed, chunked, compressed and
// incremental, in a local folder or in a bucket. Package sandbox saves workspaces
// here, and a program can save and restore its own folders.
//
// Where a method takes a ref, that is a snapshot's id, or else a name, which stands
// for its latest snapshot, or else the first six or more digits of an id.
package snapshot

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"gocloud.dev/blob"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/snapblob"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/internal/statedir"
)

// Errors to test for with [errors.Is]. Those of the system, such as ENOSPC, match too.
var (
	// ErrNotFound means that a ref stands for no snapshot.
	ErrNotFound = snapstore.ErrNotFound
	// ErrDamaged means that an object is missing or changed. The message names it.
	ErrDamaged = snapstore.ErrDamaged
	// ErrInUse means that the snapshot is the latest of a name.
	ErrInUse = snapstore.ErrInUse
	// ErrLimit means that a tree or an archive is beyond the [Limits].
	ErrLimit = fstree.ErrLimit
	// ErrInvalid means that an archive is malformed, or reaches outside its tree.
	ErrInvalid = fstree.ErrInvalid
)

// Config says where a store is. The zero value is the folder "snapshots" in
// PADDOCK_HOME, with the default limits.
type Config struct {
	// Dir is a local folder, which the first save makes.
	Dir string
	// Bucket takes the place of Dir. The caller opens it, with the driver of its
	// choice, and closes it. Reads and listings must see completed writes, as they do
	// on S3, R2, Google Cloud Storage and Azure Blob.
	Bucket *blob.Bucket
	Limits Limits
}

// Limits bounds each part of a snapshot, when it is written and when it is read.
type Limits struct {
	// Entries counts files, folders and links. Zero means 1,000,000.
	Entries int64
	// Bytes is the content of all files, without their holes. Zero means 64 GiB.
	Bytes int64
}

// Store holds snapshots. Any number of goroutines, processes and machines may use
// one at once, and any of them may be killed at any moment. It needs no closing.
type Store snapstore.Store

func (s *Store) core() *snapstore.Store { return (*snapstore.Store)(s) }

// Open returns a store. It neither reads nor writes it yet.
func Open(c Config) (*Store, error) {
	switch {
	case c.Limits.Entries < 0 || c.Limits.Bytes < 0:
		return nil, errors.New("a snapshot limit cannot be negative")
	case c.Bucket != nil && c.Dir != "":
		return nil, errors.New("a snapshot store has a folder or a bucket, not both")
	}
	limits := fstree.Limits{Entries: c.Limits.Entries, Bytes: c.Limits.Bytes}
	if c.Bucket != nil {
		return (*Store)(snapstore.New(snapblob.Bucket{Blobs: c.Bucket}, limits)), nil
	}
	if c.Dir == "" {
		state, err := statedir.Default()
		if err != nil {
			return nil, err
		}
		c.Dir = filepath.Join(state, "snapshots")
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, err
	}
	return (*Store)(snapstore.New(snapblob.Folder(dir), limits)), nil
}

// Info describes a snapshot.
type Info struct {
	ID     string    `json:"id"`
	Parent string    `json:"parent,omitempty"` // may since have been deleted
	Name   string    `json:"name,omitempty"`   // under which it was saved
	Time   time.Time `json:"time"`
	Pinned bool      `json:"pinned"` // see [SaveOptions.Pinned]
	// Entries and Bytes are the size of the workspace, holes included.
	Entries int64 `json:"entries"`
	Bytes   int64 `json:"bytes"`
	// Stored is how many bytes of compressed data it added to the store.
	Stored int64 `json:"stored"`
	// SystemBase identifies the base that its system layer (the installed packages)
	// fits. It is empty if there is no such layer.
	SystemBase string `json:"systemBase,omitempty"`
}

func infoOf(r *snapstore.Record, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	info := Info{
		ID: r.ID, Parent: r.Parent, Name: r.Name, Time: r.Time, Pinned: r.Pinned,
		Entries: r.Workspace.Entries, Bytes: r.Workspace.Bytes, Stored: r.Stored,
	}
	if r.System != nil {
		info.SystemBase = r.System.Base
	}
	return info, nil
}

// Get describes one snapshot.
func (s *Store) Get(ctx context.Context, ref string) (Info, error) {
	return infoOf(s.core().Find(ctx, ref))
}

// List returns the history of a name, or every snapshot if name is empty, oldest
// first. With an error that matches [ErrDamaged] it still returns the others.
func (s *Store) List(ctx context.Context, name string) ([]Info, error) {
	records, err := s.core().List(ctx, name)
	list := make([]Info, len(records))
	for i, r := range records {
		list[i], _ = infoOf(r, nil)
	}
	return list, err
}

// Names returns the id of the latest snapshot of every name.
func (s *Store) Names(ctx context.Context) (map[string]string, error) {
	heads, err := s.core().Heads(ctx)
	if err != nil {
		return nil, err
	}
	latest := make(map[string]string, len(heads))
	for _, head := range heads {
		latest[head.Name] = head.ID
	}
	return latest, nil
}

// Verify reads all of a snapshot, and checks it against its id.
func (s *Store) Verify(ctx context.Context, ref string) error {
	r, err := s.core().Find(ctx, ref)
	if err != nil {
		return err
	}
	return s.core().Verify(ctx, r)
}
