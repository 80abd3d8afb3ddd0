//go:build linux

package deploy_test

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
)

// No registry can be reached, so both base images are stand-ins. The one for Go compiles
// nothing: for each package it writes a script that tells how it would have been built.
const standInGo = `#!/bin/busybox sh
[ "$1" = build ] || exec busybox test -f go.sum
while [ "$1" != -o ]; do shift; done
busybox mkdir -p "$2"
for package in "${3%...}"*; do
  printf '#!/bin/sh\necho %s "$@"\n' "${package##*/} $GOOS/$GOARCH cgo=$CGO_ENABLED" >"$2/${package##*/}"
done
busybox chmod +x "$2"/*
`

func TestDockerfile(t *testing.T) {
	t.Parallel()
	engine := rig.Docker(t)
	path, err := exec.LookPath("busybox")
	must(t, err)
	busybox, err := os.ReadFile(path)
	must(t, err)
	engine.Load(t, "localhost/go:1", rig.Image(t, v1.Config{Env: []string{"PATH=/bin"}},
		map[string]rig.File{"bin/busybox": {Data: busybox}, "bin/sh": {Link: "busybox"}, "bin/go": {Data: []byte(standInGo)}}))
	build := func(args ...string) string {
		return rig.Run(t, "env", append([]string{"DOCKER_BUILDKIT=1", "docker", "build", "--quiet", "--network=none", "-f", "Dockerfile",
			"--build-arg", "GO_IMAGE=localhost/go:1", "--build-arg", "BASE_IMAGE=" + rig.Tools, ".."}, args...)...)
	}
	built := " linux/" + runtime.GOARCH + " cgo=0"

	server := build()
	equal(t, "the server's command", rig.Run(t, "docker", "run", "--rm", "--network=none", server), "paddock"+built+" serve --listen 0.0.0.0:8930")
	equal(t, "its user and its guest", rig.Run(t, "docker", "run", "--rm", "--network=none", "--entrypoint=sh", server, "-ec", "touch ~/state; id -un; paddock-guest"),
		"paddock\npaddock-guest"+built)

	container := rig.Run(t, "docker", "create", build("--target=guest"))
	program := t.TempDir() + "/paddock"
	rig.Run(t, "docker", "cp", container+":/paddock", program)
	equal(t, "the guest image's program", rig.Run(t, program), "paddock-guest"+built)
}
