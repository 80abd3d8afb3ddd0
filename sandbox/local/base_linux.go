package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/hostbase"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// hold returns the folder of a layer, which stays for as long as the sandbox runs.
func (l *launch) hold(ctx context.Context, key string, fill func(io.Writer) error) (channel.Text, error) {
	held, err := l.backend.layers.Get(ctx, key, l.kept.IDs, fill)
	if err != nil {
		return "", err
	}
	l.layers = append(l.layers, held)
	return channel.Text(held.Path), nil
}

// pin is hold for a layer that a named sandbox also needs when it is not running.
func (l *launch) pin(ctx context.Context, key string, fill func(io.Writer) error) (channel.Text, error) {
	if name := layer.Name(key, l.kept.IDs); !slices.Contains(l.kept.Layers, name) {
		l.kept.Layers = append(l.kept.Layers, name)
	}
	return l.hold(ctx, key, fill)
}

func (l *launch) chooseBase(ctx context.Context) (err error) {
	if l.kept.Image == "" {
		err = l.useHost(ctx)
	} else if err = l.useImage(ctx); err != nil {
		err = fmt.Errorf("image %s: %w", l.kept.Image, err)
	}
	if err == nil {
		l.furnish()
	}
	return err
}

func (l *launch) useHost(ctx context.Context) error {
	host, err := hostbase.Survey()
	if err != nil {
		return err
	}
	l.plan.Trees, l.plan.Binds = host.Trees, host.Binds
	if home, err := filepath.EvalSymlinks(os.Getenv("HOME")); err == nil && strings.HasPrefix(home, "/usr/") && strings.Count(home, "/") > 2 {
		l.plan.Hide = []string{home}
	}
	made := false
	l.plan.Base, err = l.hold(ctx, host.Key, func(w io.Writer) error {
		made = true
		return host.WriteLayer(w)
	})
	if err == nil && made { // the host has changed, so the older ones are of no use
		b := l.backend
		b.later(func() {
			_, _ = b.layers.Prune(b.ids, func(name string) bool { return strings.Contains(name, "-host-") })
		})
	}
	return err
}

// later does a chore in the background. Close waits for it.
func (b *Backend) later(chore func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.chores.Go(chore)
	}
}

// hostIdentities remembers the identity for each key, since it takes a while.
var hostIdentities sync.Map

func hostIdentity(host hostbase.Host) string {
	identity, known := hostIdentities.Load(host.Key)
	if !known {
		identity = host.Identity()
		hostIdentities.Store(host.Key, identity)
	}
	return identity.(string)
}

const imageLayer = "image-"

// identify names what a sandbox of an image would lie on.
func (b *Backend) identify(ctx context.Context, ref string, progress func(step string, done, total int64)) (string, error) {
	if ref == "" {
		host, err := hostbase.Survey()
		if err != nil {
			return "", err
		}
		return hostIdentity(host), nil
	}
	found, err := b.findImage(ctx, ref, progress)
	if err != nil {
		return "", fmt.Errorf("image %s: %w", ref, err)
	}
	return imageLayer + found.ID, nil
}

// Base asks about the host only now, since a sandbox sees its /usr change.
func (in *instance) Base() string {
	if in.base != "" {
		return in.base
	}
	identity, _ := in.backend.identify(context.Background(), "", nil) // without one, the layer fits nowhere
	return identity
}

func (b *Backend) findImage(ctx context.Context, ref string, progress func(step string, done, total int64)) (*image.Image, error) {
	return image.Open(ctx, ref, image.Options{CacheDir: b.path(imagesDir), Refresh: b.config.RefreshImages, Progress: progress})
}

func (l *launch) useImage(ctx context.Context) (err error) {
	var found *image.Image
	find := func() (err error) {
		found, err = l.backend.findImage(ctx, l.kept.Image, func(step string, done, total int64) {
			l.spec.Progress(sandbox.Progress{Step: step, Done: done, Total: total})
		})
		return err
	}
	if l.kept.ImageID == "" {
		if err := find(); err != nil {
			return err
		}
		l.kept.ImageID, l.kept.Env = found.ID, found.Env
	}
	l.base = imageLayer + l.kept.ImageID
	l.plan.Base, err = l.pin(ctx, l.base, func(w io.Writer) error {
		if found == nil { // a named sandbox whose layer someone has deleted
			if err := find(); err != nil {
				return err
			}
		}
		if found.ID != l.kept.ImageID {
			return fmt.Errorf("it is no longer the image %s that the sandbox was made from", l.kept.ImageID)
		}
		return found.WriteTree(ctx, w)
	})
	return err
}

// Prune deletes the unpacked images and other layers that no sandbox uses, running
// or named, and returns how many. They are made again when they are needed.
func (b *Backend) Prune(ctx context.Context) (int, error) {
	n, err := b.layers.Prune(b.ids, func(name string) bool { return ctx.Err() == nil && !b.pinned(name) })
	return n, cmp.Or(err, ctx.Err())
}

// pinned reports whether a named sandbox needs a layer, or might.
func (b *Backend) pinned(layer string) bool {
	names, err := b.names()
	return err != nil || slices.ContainsFunc(names, func(sandbox string) bool {
		kept, err := b.readKept(sandbox)
		return err != nil || slices.Contains(kept.Layers, layer)
	})
}
