// Package guestimage builds the image from which containers get Paddock's guest.
package guestimage

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Compile builds paddock-guest for Linux, from the module of the current folder.
func Compile(ctx context.Context, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "paddock-guest-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is in the temporary folder
	path := filepath.Join(dir, "paddock-guest")
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", path, "github.com/paddock-sandbox/paddock/cmd/paddock-guest")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the guest for linux/%s: %w\n%s", arch, err, bytes.TrimSpace(out))
	}
	return os.ReadFile(path)
}

// New returns an image that holds only the program, at /paddock. The same
// program gives the same digest.
func New(program []byte, arch string) (v1.Image, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: "paddock", Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(program); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return FromLayer(layer, arch, v1.Config{Entrypoint: []string{"/paddock"}})
}

// FromLayer returns a Linux image of one layer.
func FromLayer(layer v1.Layer, arch string, config v1.Config) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
