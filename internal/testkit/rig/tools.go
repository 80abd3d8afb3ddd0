package rig

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

//go:embed tools.sh
var toolsScript string

const toolsMarker = ".rig-tools"

func toolsPackages() []string {
	packages := strings.Fields(`apt base-files bash ca-certificates coreutils curl dash diffutils dpkg findutils git grep gzip hostname
		libc-bin mawk ncurses-base nodejs postgresql-client procps python3 python3-matplotlib python3-pandas python3-pip python3-venv
		sed tar util-linux`)
	if exists("/usr/share/nodejs/npm") { // else it is part of nodejs
		packages = append(packages, "npm")
	}
	return packages
}

var toolsVersions = sync.OnceValues(func() (string, error) {
	return output(exec.Command("dpkg-query", append([]string{"--status"}, toolsPackages()...)...))
})

func needTools(t testing.TB) {
	t.Helper()
	_, err := toolsVersions()
	testkit.Need(t, err == nil, "Debian's "+strings.Join(toolsPackages(), " "))
}

// toolsTree returns the cached folder with the files of [Tools].
var toolsTree = sync.OnceValues(func() (string, error) {
	versions, err := toolsVersions()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(toolsScript + versions))
	tree := cache(fmt.Sprintf("tools-%x", sum[:6]))
	lock, err := waitForLock(cache("tools.lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(tree) {
		return tree, nil
	}
	work := cache("tools.part")
	if err := os.RemoveAll(work); err != nil {
		return "", err
	}
	if err := os.Mkdir(work, 0o700); err != nil {
		return "", err
	}
	cmd := script(toolsScript, toolsPackages()...)
	cmd.Dir = work
	if _, err := output(cmd); err != nil {
		return "", err
	}
	return tree, os.Rename(work, tree)
})
