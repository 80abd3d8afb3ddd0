// Package snapblob is the storage below snapshots: a local folder or a bucket.
package snapblob

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"time"
)

// Store keeps objects under slash-separated keys. What one call has done, any later
// call sees, from any process. A missing object matches [io/fs.ErrNotExist].
type Store interface {
	// Put stores the parts as one object, whole or not at all, and durably.
	Put(ctx context.Context, key string, parts ...[]byte) error
	// Read returns length bytes from offset, or as many as there are.
	Read(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// Keys lists the keys below a prefix that ends in a slash, sorted.
	Keys(ctx context.Context, prefix string) ([]string, error)
	// List is Keys with sizes and times.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Delete removes an object, if there is one.
	Delete(ctx context.Context, key string) error

	// Lease announces running work until it is released or its process dies.
	Lease(ctx context.Context, kind string) (Lease, error)
	// Leases names the live leases, and clears away what dead processes have left.
	// The caller must hold one.
	Leases(ctx context.Context) ([]string, error)
}

// Object describes a stored object.
type Object struct {
	Key  string
	Size int64
	Time time.Time
}

// Lease is a sign of life. It excludes nobody.
type Lease interface {
	// Name is unique, and starts with the kind and a hyphen.
	Name() string
	// Check fails if anyone may ever have taken the lease for dead.
	Check() error
	Release()
}

const leasePrefix = "leases/"

// randomName has a form that IsOwn can tell from the files of anyone else.
func randomName() string { return strings.ToLower(rand.Text()[:26]) + ".paddock" }

var ownName = regexp.MustCompile(`^([a-z]+-)?[a-z2-7]{26}\.paddock$`)

// IsOwn reports whether key is directly below prefix, and named like a lease. A store
// may be in a folder or bucket with other things, and deletes nothing but its own.
func IsOwn(prefix, key string) bool {
	name, below := strings.CutPrefix(key, prefix)
	return below && ownName.MatchString(name)
}
