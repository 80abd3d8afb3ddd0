package rig

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sync/errgroup"
)

// A Store is where an engine or a node keeps images.
type Store struct {
	load   []string // a command that reads an archive
	layers []string // patterns for the folders of unpacked layers
}

// Load adds an image. Its name should start with "localhost/".
func (s Store) Load(t testing.TB, tag string, image v1.Image) {
	t.Helper()
	must(t, s.add(map[string]v1.Image{tag: image}))
}

func (s Store) add(images map[string]v1.Image) error {
	byTag := map[name.Tag]v1.Image{}
	for text, image := range images {
		tag, err := name.NewTag(text)
		if err != nil {
			return err
		}
		byTag[tag] = image
	}
	r, w := io.Pipe()
	defer func() { _ = r.Close() }() // which ends the writer, if the command has not read it all
	go func() { w.CloseWithError(tarball.MultiWrite(byTag, w)) }()
	cmd := exec.Command(s.load[0], s.load[1:]...)
	cmd.Stdin = r
	_, err := output(cmd)
	return err
}

// start runs the command that starts the daemons, and gives them the usual images.
func (s Store) start(daemons *exec.Cmd) error {
	if dir() == "" {
		return errors.New("this program is not inside a rig")
	}
	var steps errgroup.Group
	steps.Go(func() error { _, err := output(daemons); return err })
	steps.Go(func() error { _, err := toolsTree(); return err })
	images, err := usualImages()
	if err := errors.Join(err, steps.Wait()); err != nil {
		return err
	}
	if err := s.add(images); err != nil {
		return err
	}
	return s.graftTools()
}

// graftTools mounts the cached files of [Tools] over its one layer, which holds only
// a marker. Loading them as an archive would take longer than most tests.
func (s Store) graftTools() error {
	tree, err := toolsTree()
	if err != nil {
		return err
	}
	for _, pattern := range s.layers {
		if found, _ := filepath.Glob(filepath.Join(pattern, toolsMarker)); len(found) == 1 {
			_, err := output(exec.Command("mount", "--bind", "-o", "ro", tree, filepath.Dir(found[0])))
			return err
		}
	}
	return fmt.Errorf("the layer of %s is not in %q", Tools, s.layers)
}
