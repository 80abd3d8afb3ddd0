// Package imagetest builds images for tests, from local files alone.
package imagetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// Env is the environment of every image made here.
var Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "FROM_IMAGE=yes"}

// A File is a member of a layer. A Name that ends in "/" is a folder.
type File struct {
	Name    string
	Content string
	Type    byte   // of package tar; zero for a file or folder
	Link    string // the target, for a link
	Mode    int64  // zero means 0755
	Owner   int    // both uid and gid
}

// Tar returns the files as a tarball.
func Tar(t testing.TB, files ...File) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, f := range files {
		check(t, w.WriteHeader(&tar.Header{
			Name: f.Name, Typeflag: f.Type, Linkname: f.Link, Size: int64(len(f.Content)),
			Mode: cmp.Or(f.Mode, 0o755), Uid: f.Owner, Gid: f.Owner, ModTime: time.Unix(1_700_000_000, 0),
		}))
		_, err := io.WriteString(w, f.Content)
		check(t, err)
	}
	check(t, w.Close())
	return buf.Bytes()
}

// Build returns an image for this machine with the given layers.
func Build(t testing.TB, layers ...[]File) v1.Image {
	t.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: Env}, RootFS: v1.RootFS{Type: "layers"},
	})
	check(t, err)
	for _, files := range layers {
		data := Tar(t, files...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
		check(t, err)
		img, err = mutate.AppendLayers(img, layer)
		check(t, err)
	}
	return img
}

// Save writes an image as `docker save` does, and returns the archive's path.
func Save(t testing.TB, img v1.Image) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	check(t, tarball.WriteToFile(path, name.MustParseReference("test:latest"), img))
	return path
}

// Busybox returns the path of an archive whose image has Debian's busybox-static
// with all its commands in /usr/bin, to which /bin links. The extra files are a
// second layer.
func Busybox(t testing.TB, extra ...File) string {
	t.Helper()
	path, err := exec.LookPath("busybox")
	testkit.Need(t, err == nil && static(path), "busybox-static")
	program, err := os.ReadFile(path)
	check(t, err)
	commands, err := exec.Command(path, "--list").Output()
	check(t, err)
	base := []File{
		{Name: "bin", Type: tar.TypeSymlink, Link: "usr/bin"},
		{Name: "etc/passwd", Content: "root:x:0:0:root:/root:/bin/sh\n", Mode: 0o644},
		{Name: "etc/group", Content: "root:x:0:\n", Mode: 0o644},
		{Name: "root/", Mode: 0o700},
		{Name: "tmp/", Mode: 0o1777},
		{Name: "usr/bin/busybox", Content: string(program)},
	}
	for command := range strings.FieldsSeq(string(commands)) {
		if command != "busybox" {
			base = append(base, File{Name: "usr/bin/" + command, Type: tar.TypeSymlink, Link: "busybox"})
		}
	}
	return Save(t, Build(t, base, extra))
}

func static(path string) bool {
	f, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return f.Section(".interp") == nil
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
