package local

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.closed {
			b.chores.Go(func() {
				_, _ = b.layers.Prune(b.ids, func(name string) bool { return strings.Contains(name, "-host-") })
			})
		}
	}
	return err
}

func (l *launch) useImage(ctx context.Context) (err error) {
	var found *image.Image
	find := func() (err error) {
		found, err = image.Open(ctx, l.kept.Image, image.Options{
			CacheDir: l.backend.path(imagesDir), Refresh: l.backend.config.RefreshImages,
			Progress: func(step string, done, total int64) {
				l.spec.Progress(sandbox.Progress{Step: step, Done: done, Total: total})
			},
		})
		return err
	}
	if l.kept.ImageID == "" {
		if err := find(); err != nil {
			return err
		}
		l.kept.ImageID, l.kept.Env = found.ID, found.Env
	}
	l.plan.Base, err = l.pin(ctx, "image-"+l.kept.ImageID, func(w io.Writer) error {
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
func (b *Backend) Prune() (int, error) {
	return b.layers.Prune(b.ids, func(name string) bool {
		names, err := b.names()
		return err == nil && !slices.ContainsFunc(names, func(sandbox string) bool {
			kept, err := b.readKept(sandbox)
			return err != nil || slices.Contains(kept.Layers, name)
		})
	})
}
