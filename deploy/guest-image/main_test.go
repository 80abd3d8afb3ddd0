package main

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"io"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/guestimage"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// holdsGuest checks that an image is one static program for that processor.
func holdsGuest(t *testing.T, image v1.Image, arch string) {
	t.Helper()
	config, err := image.ConfigFile()
	must(t, err)
	if got := config.Platform().String(); got != "linux/"+arch {
		t.Errorf("the image for %s is for %s", arch, got)
	}
	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	must(t, err)
	data, err := io.ReadAll(files)
	must(t, err)
	if _, err := files.Next(); err != io.EOF || header.Name != "paddock" || header.Mode != 0o755 {
		t.Errorf("the first file is %s with mode %o, and after it comes %v", header.Name, header.Mode, err)
	}
	program, err := elf.NewFile(bytes.NewReader(data))
	must(t, err)
	if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch]; program.Machine != want || program.Section(".interp") != nil {
		t.Errorf("the program for %s is for %v, or is not static", arch, program.Machine)
	}
}

func TestArchive(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "guest.tar")
	_, err := options{name: container.DefaultGuestImage, output: path}.run(t.Context(), guestimage.Compile)
	must(t, err)
	tag, err := name.NewTag(container.DefaultGuestImage)
	must(t, err)
	image, err := tarball.ImageFromPath(path, &tag)
	must(t, err)
	holdsGuest(t, image, runtime.GOARCH)
}

func TestPush(t *testing.T) {
	testkit.Slow(t) // it compiles for a second processor
	t.Parallel()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	pushed, err := options{name: server.Listener.Addr().String() + "/guest:1", push: true}.run(t.Context(), guestimage.Compile)
	must(t, err)
	ref, err := name.NewDigest(pushed)
	must(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(ref, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		must(t, err)
		holdsGuest(t, image, arch)
	}
}

func TestLoad(t *testing.T) {
	t.Parallel()
	rig.Docker(t)
	loaded, err := options{name: "localhost/loaded"}.run(t.Context(), guestimage.Compile)
	must(t, err)
	if out, _ := exec.Command("docker", "run", "--rm", "--network=none", loaded).CombinedOutput(); !strings.Contains(string(out), "paddock-guest is started by Paddock") {
		t.Errorf("the container said %q", out)
	}
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]options{
		"-name: ":                  {name: "Not A Name"},
		"not both":                 {name: "localhost:1/a", push: true, output: "a.tar"},
		"starts with the registry": {name: container.DefaultGuestImage, push: true},
		`not on "mips"`:            {name: container.DefaultGuestImage, arch: "mips", output: "a.tar"},
	} {
		_, err := o.run(t.Context(), func(context.Context, string) ([]byte, error) {
			t.Fatalf("%+v was accepted", o)
			return nil, nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}
