// Package objects describes cloud buckets without linking any cloud SDK. Package
// buckets implements it, and only programs that import that package pay for it.
package objects

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// A Provider is a kind of object store.
type Provider string

// The providers.
const (
	S3    Provider = "s3"
	R2    Provider = "r2"
	GCS   Provider = "gcs"
	Azure Provider = "azure"
)

// A Source names a bucket and says how to sign in to it. With no credentials and
// without Ambient, access is anonymous.
type Source struct {
	Provider Provider
	Bucket   string // for Azure, the container
	Account  string // R2's account id, or Azure's storage account
	Region   string
	Endpoint string // an http or https URL in place of the provider's

	KeyID          string // of an access key for S3 or R2, or of an HMAC key for GCS
	Secret         string // of that key, or Azure's account key
	Token          string // an S3 session token, a GCS access token or an Azure SAS token
	ServiceAccount string // the JSON key of a GCS service account
	Identity       string // the client id of an Azure managed identity; needs Ambient

	// Ambient lets a source without credentials use the host's: its environment,
	// configuration files and instance identity.
	Ambient bool
	// Dial makes every connection, except those that obtain ambient credentials.
	// Nil means the default dialer and the proxy of the environment.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// An Object is one row of a listing.
type Object struct {
	Key     string // exactly as stored
	Size    int64  // from Read, -1 if the server does not say
	ModTime time.Time
	Folder  bool // it stands for a folder, and has no content
}

// A Reader reads a bucket that any program may have written. Its methods are safe
// for concurrent use.
type Reader interface {
	// List calls each for the objects whose keys start with prefix, until it fails.
	List(ctx context.Context, prefix string, each func(Object) error) error
	// Read opens an object. The error for a missing one matches [io/fs.ErrNotExist].
	Read(ctx context.Context, key string) (Object, io.ReadCloser, error)
	Close() error
}

// An Opener makes a Reader.
type Opener func(context.Context, Source) (Reader, error)

var opener atomic.Pointer[Opener]

// Register sets the function behind [Open].
func Register(open Opener) { opener.Store(&open) }

// Open returns a Reader for the source, if the program links package buckets.
func Open(ctx context.Context, source Source) (Reader, error) {
	open := opener.Load()
	if open == nil {
		return nil, errors.New(`this program has no cloud clients: add import _ "github.com/paddock-sandbox/paddock/sandbox/cloud"`)
	}
	return (*open)(ctx, source)
}
