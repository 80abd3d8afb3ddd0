// Command guest-image builds the image from which the Docker and Kubernetes back ends
// get Paddock's guest. It works on any system, and needs no base image.
//
//	go run ./deploy/guest-image                          load it into the Docker engine
//	go run ./deploy/guest-image -output guest.tar        write an archive
//	go run ./deploy/guest-image -push -name HOST/NAME:1  push it, for amd64 and arm64
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/guestimage"
)

type options struct {
	name, arch, output string
	push               bool
}

func main() {
	var o options
	flag.StringVar(&o.name, "name", container.DefaultGuestImage, "the image's `NAME:TAG`")
	flag.StringVar(&o.arch, "arch", "", "amd64 or arm64 (default: the engine's; this machine's with -output; both with -push)")
	flag.StringVar(&o.output, "output", "", "write an archive to `FILE`, as docker save does")
	flag.BoolVar(&o.push, "push", false, "push to the registry in -name, with docker login's credentials")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	result, err := o.run(ctx, guestimage.Compile)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "guest-image:", err)
		os.Exit(1)
	}
	fmt.Println(result)
}

type compiler func(ctx context.Context, arch string) ([]byte, error)

func (c compiler) image(ctx context.Context, arch string) (v1.Image, error) {
	if arch != "amd64" && arch != "arm64" {
		return nil, fmt.Errorf("the guest runs on amd64 and arm64, not on %q", arch)
	}
	program, err := c(ctx, arch)
	if err != nil {
		return nil, err
	}
	return guestimage.New(program, arch)
}

// run returns what to give --guest-image.
func (o options) run(ctx context.Context, compile compiler) (string, error) {
	tag, err := name.NewTag(o.name, name.WithDefaultRegistry(""))
	switch {
	case err != nil:
		return "", fmt.Errorf("-name: %w", err)
	case o.push && o.output != "":
		return "", errors.New("give -push or -output, not both")
	case o.push && tag.RegistryStr() == "":
		return "", errors.New("-push needs a -name that starts with the registry, such as registry.example.com/paddock-guest:1")
	case o.push:
		return o.pushTo(ctx, tag, compile)
	case o.arch != "":
	case o.output != "":
		o.arch = runtime.GOARCH
	default:
		if o.arch, err = docker(ctx, nil, "version", "--format", "{{.Server.Arch}}"); err != nil {
			return "", err
		}
	}
	image, err := compile.image(ctx, o.arch)
	if err != nil {
		return "", err
	}
	var archive bytes.Buffer
	if err := tarball.Write(tag, image, &archive); err != nil {
		return "", err
	}
	if o.output != "" {
		return o.name, os.WriteFile(o.output, archive.Bytes(), 0o666)
	}
	_, err = docker(ctx, archive.Bytes(), "load")
	return o.name, err
}

func (o options) pushTo(ctx context.Context, tag name.Tag, compile compiler) (string, error) {
	arches := []string{"amd64", "arm64"}
	if o.arch != "" {
		arches = []string{o.arch}
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arch := range arches {
		image, err := compile.image(ctx, arch)
		if err != nil {
			return "", err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("push %s: %w", o.name, err)
	}
	digest, err := index.Digest()
	return tag.Digest(digest.String()).String(), err
}

// docker runs the command, which knows the user's engine and how to reach it.
func docker(ctx context.Context, input []byte, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("docker %s: %w\n%sWithout an engine, use -output or -push", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
