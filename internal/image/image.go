// Package image reads OCI and Docker images, from a registry or a local archive,
// and flattens their layers into one tree. It treats an image as hostile, and
// never writes a path that an image names.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Options adjusts [Open] and [Image.WriteTree].
type Options struct {
	// CacheDir remembers what each reference stood for, and holds the temporary
	// files of WriteTree. If it is empty, nothing is remembered and the system's
	// temporary folder is used.
	CacheDir string
	// Refresh looks a reference up again, even if it is remembered.
	Refresh bool
	// Progress, if set, is told of long steps, one call at a time. done and total
	// are bytes, and a step ends with the two equal.
	Progress func(text string, done, total int64)
	// Limits bounds all layers together, with the files that later ones replace.
	Limits fstree.Limits
}

// An Image is one version of an image, for Linux on the host's architecture.
type Image struct {
	// ID is the SHA-256 digest of the image's configuration in hexadecimal. It is the
	// same from any source, and fixes what WriteTree writes.
	ID string
	// Env holds the image's variables as NAME=VALUE.
	Env []string

	ref    string
	from   origin
	layers []layer
	opts   Options
}

// An origin is a place that a reference names.
type origin interface {
	// identify returns a name for the place, and a stamp that changes with its content.
	identify() (key, stamp string, err error)
	open(ctx context.Context, opts Options) (store, error)
}

// A store is an open origin.
type store interface {
	describe(ctx context.Context) (*description, error)
	// blob returns unverified content. It is safe for concurrent use.
	blob(ctx context.Context, b blob) (io.ReadCloser, error)
	close()
}

// Open finds an image without reading its layers.
//
// A reference that is an absolute path, starts with "./" or "../", or ends like a
// tarball's name is local: the output of `docker save` or an OCI layout, as a folder
// or a tarball, plain or compressed with gzip or zstd. "#NAME" after the path chooses
// among several images. It is read again only when it has changed.
//
// Anything else is in a registry, reached with Docker's credentials and, except on
// loopback, only over TLS. A tag keeps its first meaning until Options.Refresh.
func Open(ctx context.Context, ref string, opts Options) (*Image, error) {
	from, err := parse(ref)
	var d *description
	if err == nil {
		d, err = lookUp(ctx, from, opts)
	}
	if err != nil {
		return nil, fmt.Errorf("image %.200q: %w", ref, err)
	}
	return &Image{ID: d.ID, Env: d.Env, ref: ref, from: from, layers: d.Layers, opts: opts}, nil
}

func parse(ref string) (origin, error) {
	if ref == "" || len(ref) > 4096 {
		return nil, errors.New("a reference must have 1 to 4096 bytes")
	}
	if local, ok := parseLocal(ref); ok {
		return local, nil
	}
	return parseRemote(ref)
}

// WriteTree writes the image's root to w as an [fstree] stream, in the order of
// [fstree.Compare] and without whiteouts, devices or extended attributes. It fetches
// and verifies every layer before it writes anything, and until it returns needs
// disk space for their files.
func (im *Image) WriteTree(ctx context.Context, w io.Writer) error {
	if err := im.writeTree(ctx, w); err != nil {
		return fmt.Errorf("image %.200q: %w", im.ref, err)
	}
	return nil
}

func (im *Image) writeTree(ctx context.Context, w io.Writer) error {
	src, err := im.from.open(ctx, im.opts)
	if err != nil {
		return err
	}
	defer src.close()
	contents, err := newTemporary(im.opts.CacheDir)
	if err != nil {
		return err
	}
	defer contents.discard()
	layers, err := im.readLayers(ctx, src, contents)
	if err != nil {
		return err
	}
	root := newTree(im.opts.Limits)
	for i, members := range layers {
		if err := root.apply(ctx, members); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return root.write(ctx, w, contents, im.opts)
}
