package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const (
	// snapshotLayer starts the keys of unpacked snapshots.
	snapshotLayer = "snapshot-"
	// spareLayers is how many of the last used stay, beside those that sandboxes need.
	spareLayers = 16
)

// Snapshots returns the store of the sandboxes that are given no other.
func (b *Backend) Snapshots() (*snapshot.Store, error) { return b.Native().Store() }

// chooseLayers puts the layers of a snapshot, if any, above the base.
func (l *launch) chooseLayers(ctx context.Context) (err error) {
	if layer := native.StartOf(ctx).Workspace; layer != nil {
		l.plan.Workspace, err = l.unpack(ctx, layer.Key, func(w io.Writer) error { return layer.Write(ctx, w) })
	}
	if layer := native.StartOf(ctx).System; layer != nil && err == nil {
		// A named sandbox keeps the layer that it has, even if the host's system changes.
		key := fmt.Sprintf("%s-%.8x", layer.Key, sha256.Sum256([]byte(l.Base())))
		if i := slices.IndexFunc(l.kept.Layers, func(name string) bool { return strings.Contains(name, snapshotLayer+layer.Key+"-") }); i >= 0 {
			key = l.kept.Layers[i][strings.Index(l.kept.Layers[i], layer.Key):][:len(key)]
		}
		l.plan.System, err = l.unpack(ctx, key, func(w io.Writer) error {
			whole := snapstore.Produce(func(w io.Writer) error { return layer.Write(ctx, w) })
			defer whole.Close()
			return l.dropIdleWhiteouts(w, whole)
		})
	}
	return err
}

func (l *launch) unpack(ctx context.Context, key string, fill func(io.Writer) error) (channel.Text, error) {
	made := false
	path, err := l.pin(ctx, snapshotLayer+key, func(w io.Writer) error {
		made = true
		l.spec.Progress(sandbox.Progress{Step: "unpacking the snapshot"})
		return fill(w)
	})
	if err != nil {
		return "", err
	}
	_ = os.Chtimes(filepath.Dir(string(path)), time.Time{}, time.Now()) // only the order of pruning depends on it
	if made {
		l.backend.later(l.backend.pruneSnapshotLayers)
	}
	return path, nil
}

func (b *Backend) pruneSnapshotLayers() {
	entries, _ := os.ReadDir(b.path(layersDir))
	var layers []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && strings.Contains(entry.Name(), "-"+snapshotLayer) {
			layers = append(layers, info)
		}
	}
	if len(layers) <= spareLayers {
		return
	}
	slices.SortFunc(layers, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	_, _ = b.layers.Prune(b.ids, func(name string) bool {
		return slices.ContainsFunc(layers[spareLayers:], func(old fs.FileInfo) bool { return old.Name() == name }) && !b.pinned(name)
	})
}

// dropIdleWhiteouts copies a system layer without the whiteouts in folders that have
// nothing below them. An overlay would list those as files that do not exist.
func (l *launch) dropIdleWhiteouts(w io.Writer, layer io.Reader) error {
	base, err := os.OpenRoot(string(l.plan.Base))
	if err != nil {
		return err
	}
	defer func() { _ = base.Close() }()
	isBelow := func(folder string) bool {
		overlay, path, _ := strings.Cut(folder, "/")
		at, _ := url.PathUnescape(overlay)
		if overlay == jail.LayerName("/") {
			at = "."
		} else if _, err := os.Lstat(filepath.Join("/", at, path)); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
		_, err := base.Lstat(filepath.Join(at, path))
		return !errors.Is(err, fs.ErrNotExist)
	}
	in, out := fstree.NewReader(layer, fstree.Limits{}), fstree.NewWriter(w)
	for opaque := ""; ; {
		e, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return err
		}
		hidden := opaque != "" && fstree.Within(e.Path, opaque)
		if e.Opaque && !hidden {
			opaque = e.Path
		}
		if folder, _ := fstree.Split(e.Path); e.Kind == fstree.Whiteout && (hidden || !isBelow(folder)) {
			continue
		}
		if err := out.Add(e, in); err != nil {
			return err
		}
	}
}
