package rig

import (
	"archive/tar"
	"bytes"
	"context"
	"maps"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/guestimage"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// The images that every engine and node has.
const (
	// Busybox sleeps unless it is given a command.
	Busybox = "localhost/busybox:1"
	// Tools is Debian with bash, python3, pip, pandas, matplotlib, node, npm, curl,
	// git, apt and psql. It can be run and built on, but not saved or removed.
	Tools = "localhost/tools:1"
	// Guest is the guest image, freshly built. It also has its default name.
	Guest = "localhost/paddock-guest:1"
)

// A File is a program, or if Link is set a symbolic link.
type File struct {
	Data []byte
	Link string
}

// Image makes an image of these files, by path, and of an empty /tmp.
func Image(t testing.TB, config v1.Config, files map[string]File) v1.Image {
	t.Helper()
	image, err := assemble(config, files)
	must(t, err)
	return image
}

// ServerImage makes an image with a freshly built paddock, laid out as deploy/Dockerfile does.
func ServerImage(t testing.TB) v1.Image {
	t.Helper()
	files := map[string]File{}
	for _, program := range []string{"paddock", "paddock-guest"} {
		data, err := os.ReadFile(testkit.Build(t, "cmd/"+program))
		must(t, err)
		files["usr/local/bin/"+program] = File{Data: data}
	}
	return Image(t, v1.Config{Entrypoint: []string{"paddock"}, User: "65532:65532", Env: []string{"PATH=/usr/local/bin", "HOME=/home/paddock"}}, files)
}

func assemble(config v1.Config, files map[string]File) (v1.Image, error) {
	headers := map[string]*tar.Header{"tmp": {Typeflag: tar.TypeDir, Mode: 0o1777}}
	contents := map[string][]byte{}
	for name, file := range files {
		name = strings.TrimPrefix(name, "/")
		headers[name], contents[name] = &tar.Header{Mode: 0o755, Size: int64(len(file.Data))}, file.Data
		if file.Link != "" {
			headers[name] = &tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: file.Link}
		}
		for folder := path.Dir(name); folder != "." && headers[folder] == nil; folder = path.Dir(folder) {
			headers[folder] = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		}
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		headers[name].Name = name
		if err := w.WriteHeader(headers[name]); err != nil {
			return nil, err
		}
		if _, err := w.Write(contents[name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return guestimage.FromLayer(static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer), runtime.GOARCH, config)
}

func busyboxImage() (v1.Image, error) {
	program, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	applets, err := output(exec.Command(program, "--list"))
	if err != nil {
		return nil, err
	}
	files := map[string]File{"usr/bin/env": {Link: "/bin/busybox"}}
	for applet := range strings.FieldsSeq(applets) {
		files["bin/"+applet] = File{Link: "busybox"}
	}
	files["bin/busybox"] = File{Data: data}
	return assemble(v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"/bin/sh", "-c", "trap exit TERM; sleep 2147483 & wait"}}, files)
}

var usualImages = sync.OnceValues(func() (map[string]v1.Image, error) {
	busybox, err := busyboxImage()
	if err != nil {
		return nil, err
	}
	tools, err := assemble(v1.Config{Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, Cmd: []string{"bash"}}, map[string]File{toolsMarker: {}})
	if err != nil {
		return nil, err
	}
	program, err := guestimage.Compile(context.Background(), runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	guest, err := guestimage.New(program, runtime.GOARCH)
	return map[string]v1.Image{Busybox: busybox, Tools: tools, Guest: guest, container.DefaultGuestImage: guest}, err
})
