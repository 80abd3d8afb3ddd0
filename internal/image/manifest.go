package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

const (
	maxDocument = 8 << 20 // an index, manifest or configuration
	maxLayers   = 512
	maxNesting  = 8 // of indexes
)

// A description is all that is needed to use an image and fetch its layers.
type description struct {
	ID     string   `json:"id"`
	Env    []string `json:"env"`
	Layers []layer  `json:"layers"`
}

// A blob is found by its digest or, in an archive from `docker save`, by its name.
type blob struct {
	Digest string `json:"digest,omitempty"`
	Name   string `json:"name,omitempty"`
	Size   int64  `json:"size"`
}

type layer struct {
	blob
	DiffID string `json:"diffID"` // the digest of the uncompressed tarball
}

// A descriptor is how one document refers to another, or to a layer.
type descriptor struct {
	Digest      string
	Size        int64
	Platform    *platform
	Annotations map[string]string
}

type platform struct{ OS, Architecture, Variant string }

func (p platform) String() string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

// fits is true also of an image that does not say what it is for.
func (p *platform) fits() bool {
	return p == nil || (p.OS == "" || p.OS == "linux") && (p.Architecture == "" || p.Architecture == runtime.GOARCH)
}

// baseline reports whether the variant runs on every processor that Paddock does.
func (p *platform) baseline() bool {
	return p == nil || p.Variant == "" || p.Variant == map[string]string{"amd64": "v1", "arm64": "v8", "arm": "v7"}[runtime.GOARCH]
}

// A document is an index or a manifest.
type document struct {
	SchemaVersion int
	Manifests     []descriptor
	Config        *descriptor
	Layers        []descriptor
}

func validDigest(digest string) bool {
	hex, ok := strings.CutPrefix(digest, "sha256:")
	return ok && len(hex) == 64 && strings.Trim(hex, "0123456789abcdef") == ""
}

func (d descriptor) blob() (blob, error) {
	if !validDigest(d.Digest) || d.Size < 0 {
		return blob{}, fmt.Errorf("%.100q of %d bytes is not a SHA-256 digest and a size", d.Digest, d.Size)
	}
	return blob{Digest: d.Digest, Size: d.Size}, nil
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func mismatch(what, got, want string) error {
	if got == want {
		return nil
	}
	return fmt.Errorf("%s is damaged: its digest is %s, not %s", what, got, want)
}

type opener func(context.Context, blob) (io.ReadCloser, error)

// load returns a document's bytes, verified if it has a digest.
func (open opener) load(ctx context.Context, what string, b blob) ([]byte, error) {
	r, err := open(ctx, b)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", what, err)
	case len(data) > maxDocument:
		return nil, fmt.Errorf("%s has over %d bytes", what, maxDocument)
	case b.Digest != "":
		err = mismatch(what, digestOf(data), b.Digest)
	}
	return data, err
}

func decode(what string, data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s is damaged: %w", what, err)
	}
	return nil
}

// follow goes from an index or a manifest to the image for this machine.
func follow(ctx context.Context, doc document, manifests, blobs opener) (*description, error) {
	for depth := 0; doc.Config == nil; depth++ {
		if doc.SchemaVersion == 1 {
			return nil, errors.New("its manifest has the obsolete schema 1: push it again with a current tool")
		} else if depth == maxNesting {
			return nil, fmt.Errorf("its indexes are nested over %d deep", maxNesting)
		}
		b, err := choose(doc.Manifests)
		if err != nil {
			return nil, err
		}
		data, err := manifests.load(ctx, "the manifest", b)
		if err != nil {
			return nil, err
		}
		doc = document{}
		if err := decode("the manifest", data, &doc); err != nil {
			return nil, err
		}
	}
	var all []blob
	for _, d := range append(doc.Layers, *doc.Config) {
		b, err := d.blob()
		if err != nil {
			return nil, err
		}
		all = append(all, b)
	}
	return configure(ctx, all[len(all)-1], all[:len(all)-1], blobs)
}

func choose(manifests []descriptor) (blob, error) {
	if len(manifests) == 0 {
		return blob{}, errors.New("its index lists no image")
	}
	i := slices.IndexFunc(manifests, func(d descriptor) bool { return d.Platform.fits() && d.Platform.baseline() })
	if i < 0 {
		i = slices.IndexFunc(manifests, func(d descriptor) bool { return d.Platform.fits() })
	}
	if i >= 0 {
		return manifests[i].blob()
	}
	var others []string
	for _, d := range manifests {
		others = append(others, d.Platform.String())
	}
	return blob{}, wrongPlatform(others...)
}

func wrongPlatform(others ...string) error {
	return fmt.Errorf("it is for %s, and this machine needs linux/%s", list(others), runtime.GOARCH)
}

// list quotes a few of the names that an image gave.
func list(names []string) string {
	slices.Sort(names)
	names = slices.Compact(names)
	return strings.Trim(fmt.Sprintf("%.100q", names[:min(len(names), 12)]), "[]")
}

// configure reads the configuration, which has the digest of each layer's content.
func configure(ctx context.Context, config blob, layers []blob, blobs opener) (*description, error) {
	data, err := blobs.load(ctx, "the configuration", config)
	if err != nil {
		return nil, err
	}
	var c struct {
		platform
		Config struct{ Env []string }
		RootFS *struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	switch err := decode("the configuration", data, &c); {
	case err != nil:
		return nil, err
	case c.RootFS == nil:
		return nil, errors.New("it is not a container image: its configuration has no root filesystem")
	case !c.fits():
		return nil, wrongPlatform(c.String())
	case len(layers) > maxLayers:
		return nil, fmt.Errorf("it has over %d layers", maxLayers)
	case len(layers) != len(c.RootFS.DiffIDs):
		return nil, fmt.Errorf("its manifest has %d layers and its configuration %d", len(layers), len(c.RootFS.DiffIDs))
	}
	for _, v := range c.Config.Env {
		if strings.IndexByte(v, '=') < 1 || strings.IndexByte(v, 0) >= 0 {
			return nil, fmt.Errorf("its variable %.100q is not NAME=VALUE", v)
		}
	}
	d := &description{ID: strings.TrimPrefix(digestOf(data), "sha256:"), Env: c.Config.Env, Layers: []layer{}}
	for i, id := range c.RootFS.DiffIDs {
		if !validDigest(id) {
			return nil, fmt.Errorf("%.100q in its configuration is not a SHA-256 digest", id)
		}
		d.Layers = append(d.Layers, layer{layers[i], id})
	}
	return d, nil
}
