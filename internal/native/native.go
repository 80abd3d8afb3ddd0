// Package native is what Paddock's own back ends and package sandbox share beyond the
// public interfaces. It may change in any release.
package native

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"regexp"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/statedir"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Local is the kind of the local back end.
const Local = "local"

// Traits describes a back end, which gives it from a method Native.
type Traits struct {
	// Kind names it in stored records, and so never changes.
	Kind string
	// OCI says that its images are a registry's references.
	OCI bool
	// Dir is the state folder, with the default store and the locks on names. Empty is the usual one.
	Dir string
	// Runtime names the one that it was told to use, such as gVisor. Named sandboxes remember it.
	Runtime string

	// Without Keeper and Holder, a name is its snapshots.
	Keeper Keeper
	Holder Holder
	// Base is set if it keeps what a sandbox installs apart, and starts sandboxes on layers.
	// It identifies what a sandbox of that image would lie on: a system layer fits only its own.
	Base func(ctx context.Context, image string, progress func(step string, done, total int64)) (string, error)
}

// TraitsOf describes any back end.
func TraitsOf(backend any) Traits {
	if own, ok := backend.(interface{ Native() Traits }); ok {
		return own.Native()
	}
	t := reflect.TypeOf(backend)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return Traits{Kind: "go:" + t.PkgPath()}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// CheckName refuses what cannot name a sandbox.
func CheckName(name string) error {
	if len(name) > 64 || !validName.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a sandbox: use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit", name)
	}
	return nil
}

// Folder returns Dir or its default.
func (t Traits) Folder() (string, error) {
	if t.Dir != "" {
		return t.Dir, nil
	}
	return statedir.Default()
}

// stores has the store of each state folder, so that sandboxes share what it knows.
var stores sync.Map

// Store returns the store of the sandboxes that are given no other.
func (t Traits) Store() (*snapshot.Store, error) {
	dir, err := t.Folder()
	if err != nil {
		return nil, err
	}
	store, err := snapshot.Open(snapshot.Config{Dir: filepath.Join(dir, "snapshots")})
	if err != nil {
		return nil, err
	}
	shared, _ := stores.LoadOrStore(dir, store)
	return shared.(*snapshot.Store), nil
}

// Start is the part of a request for a sandbox that is not in its Spec.
type Start struct {
	// Workspace and System, if set, are what the sandbox's own files must lie on.
	Workspace, System *Layer
	// Key, if set, asks a [Holder] to keep the files under it when the instance closes.
	// It is unique, and made of lower-case letters and digits.
	Key string
	// Again says that the files of Key exist. Whatever still runs on them must be ended first.
	Again bool
	// Runtime, if set, is an earlier [Traits.Runtime] of this kind of back end, which must be used again.
	Runtime string
}

type startKey struct{}

// WithStart returns the context for a back end's Start.
func WithStart(ctx context.Context, s Start) context.Context {
	return context.WithValue(ctx, startKey{}, s)
}

// StartOf is the reverse of [WithStart].
func StartOf(ctx context.Context) Start {
	s, _ := ctx.Value(startKey{}).(Start)
	return s
}

// Layer is a read-only part of a snapshot.
type Layer struct {
	// Key is fit for a file's name. Layers with one key have the same files.
	Key string
	// Write produces the files, as a stream of package fstree.
	Write func(ctx context.Context, w io.Writer) error
}

// Holder keeps the files of named sandboxes, such as stopped containers, and leaves
// their locks and records to package sandbox.
type Holder interface {
	// Place tells one home of such files from another, such as an engine's address.
	Place() string
	// Holds reports whether the files of a key exist.
	Holds(ctx context.Context, key string) (bool, error)
	// Drop deletes them. If there are none, that is no error.
	Drop(ctx context.Context, key string) error
}

// Keeper keeps named sandboxes whole.
type Keeper interface {
	// Claim takes a name for the caller alone. If another holds it, even in another
	// process, Claim calls waiting once and waits.
	Claim(ctx context.Context, name string, waiting func()) (Claim, error)
	// Kept lists the names that have a record.
	Kept(ctx context.Context) ([]Kept, error)
}

// Claim is the hold on a name. That of a [Keeper] is also a back end, whose sandbox has the name's files.
type Claim interface {
	// Record returns what was last saved, or nil if the name has no files here.
	Record() []byte
	// Save replaces the record, durably. The first call makes the files last.
	Save(record []byte) error
	// Shelve puts the files and record aside, and then the claim is as if new. The next
	// Save deletes them. Without that they come back, also after a crash.
	Shelve() error
	// Discard deletes the record and the files. No instance may be running.
	Discard() error
	// Release gives up the name, and deletes the files if there is no record.
	Release() error
}

// Kept describes a named sandbox.
type Kept struct {
	Name, Image string
	InUse       bool
	Record      []byte
	// Err is why the sandbox cannot be read, if it cannot.
	Err error
}
