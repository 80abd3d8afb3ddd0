package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/statedir"
)

const recordVersion = 1

// A record is the stored form of what a reference stood for.
type record struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
	Stamp   string `json:"stamp,omitempty"`
	description
}

// lookUp describes an image from its record. One that is stale, damaged or of
// another version is made again.
func lookUp(ctx context.Context, from origin, opts Options) (*description, error) {
	key, stamp, err := from.identify()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(opts.CacheDir, "refs", fmt.Sprintf("%x.json", sha256.Sum256([]byte(runtime.GOARCH+" "+key))))
	if opts.CacheDir != "" && !opts.Refresh {
		var r record
		data, err := os.ReadFile(path)
		if err == nil && json.Unmarshal(data, &r) == nil && r.Version == recordVersion && r.Stamp == stamp && r.sound() {
			return &r.description, nil
		}
	}
	src, err := from.open(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer src.close()
	d, err := src.describe(ctx)
	if err != nil || opts.CacheDir == "" {
		return d, err
	}
	return d, record{recordVersion, key, stamp, *d}.save(path)
}

func (d *description) sound() bool {
	return validDigest("sha256:"+d.ID) && d.Layers != nil && !slices.ContainsFunc(d.Layers, func(l layer) bool { return !validDigest(l.DiffID) })
}

func (r record) save(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return statedir.Replace(path, append(data, '\n'))
}

// A temporary is a file that, where the system allows, has no name, so that not
// even a killed process leaves it behind.
type temporary struct {
	*os.File
	named bool
}

func newTemporary(dir string) (*temporary, error) {
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	f, err := os.CreateTemp(dir, ".image-")
	if err != nil {
		return nil, err
	}
	return &temporary{f, os.Remove(f.Name()) != nil}, nil
}

func (t *temporary) discard() {
	_ = t.Close()
	if t.named {
		os.Remove(t.Name())
	}
}
