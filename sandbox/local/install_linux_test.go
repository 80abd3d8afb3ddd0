package local_test

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// installs checks that what a script installs works, lasts as long as its sandbox,
// and reaches neither the host nor another sandbox.
func installs(t *testing.T, tool, script, program string) {
	t.Parallel()
	_, err := os.Stat(tool)
	testkit.Need(t, err == nil, tool)
	config := sandbox.Config{Name: "install-" + filepath.Base(tool)}
	for _, sb := range []*sandbox.Sandbox{localtest.Open(t, sandbox.Config{}), localtest.Open(t, config)} {
		sh(t, sb, "set -e; "+script+"\ncd; rm -r /workspace/*")
		wantOutput(t, sb, program, "installed")
		must(t, sb.Close())
	}
	path := sh(t, localtest.Open(t, config), "[ $("+program+") = installed ] && printf %s $(command -v "+program+")")
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the host has %s: %v", path, err)
	}
	sh(t, localtest.Open(t, sandbox.Config{}), "! command -v "+program)
}

func TestInstallWithPip(t *testing.T) {
	installs(t, "/usr/bin/pip", `
mkdir -p w/demo-1.dist-info; cd w; echo 'def main(): print("installed")' > demo.py
printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > demo-1.dist-info/WHEEL
printf '[console_scripts]\npip-demo = demo:main\n' > demo-1.dist-info/entry_points.txt
touch demo-1.dist-info/RECORD; python3 -m zipfile -c ../demo-1-py3-none-any.whl *
pip install ../demo-1-py3-none-any.whl`, "pip-demo")
}

func TestInstallWithNpm(t *testing.T) {
	installs(t, "/usr/bin/npm", `
mkdir package app; echo '{"name": "npm-demo", "version": "1.0.0", "bin": "cli.js"}' > package/package.json
printf '#!/usr/bin/env node\nconsole.log("installed")' > package/cli.js; tar czf demo.tgz package
npm install -g --no-audit ./demo.tgz; cd app; npm install --no-audit ../demo.tgz; node_modules/.bin/npm-demo`, "npm-demo")
}

func TestInstallWithDpkg(t *testing.T) {
	if !hasRange(t) {
		t.Skip("this user has no range of ids")
	}
	installs(t, "/usr/bin/dpkg", `
mkdir -p p/DEBIAN p/usr/bin p/usr/share/man/man1 p/usr/share/doc/demo p/etc/demo p/var/lib/demo
printf '#!/bin/sh\necho installed' > p/usr/bin/dpkg-demo; chmod +x p/usr/bin/dpkg-demo; touch p/usr/share/man/man1/demo.1 p/usr/share/doc/demo/x; chown 1:42 p/var/lib/demo
for version in 1 2; do
  printf 'Package: demo\nVersion: %s\nArchitecture: all\nDepends: libc6\nMaintainer: none\nDescription: demo\n' $version > p/DEBIAN/control
  dpkg-deb -Znone --build p demo$version.deb
done
dpkg -i demo1.deb; apt-get install -y ./demo2.deb; [ $(stat -c %u:%g /var/lib/demo) = 1:42 ]`, "dpkg-demo")
}

func TestImageIsUnpackedOnce(t *testing.T) {
	archive := imagetest.Busybox(t, imagetest.File{Name: "greeting", Content: "from the image"})
	steps := 0
	config := sandbox.Config{Image: archive, Progress: func(sandbox.Progress) { steps++ }}
	sb := localtest.Open(t, config)
	wantOutput(t, sb, "cat /greeting; echo; echo changed > /greeting; pwd; ls /usr/bin/python3 2>/dev/null; grep -c BEGIN $NODE_EXTRA_CA_CERTS", "from the image\n/workspace\n1")
	if steps == 0 {
		t.Error("unpacking reported no progress")
	}
	steps, config.Name = 0, "image"
	named := localtest.Open(t, config)
	wantOutput(t, named, "cat /greeting; echo named > /greeting", "from the image")
	if steps != 0 {
		t.Errorf("the second start reported %d steps", steps)
	}
	must(t, errors.Join(sb.Close(), named.Close(), os.Remove(archive)))

	// A named sandbox needs neither the archive nor its name again, and keeps its layer from being pruned.
	b := localtest.Backend(t)
	layers := func() int {
		_, err := b.Prune(t.Context())
		found, globErr := filepath.Glob(filepath.Join(localtest.Config(t).Dir, "layers", "*image*", "tree"))
		must(t, errors.Join(err, globErr))
		return len(found)
	}
	before := layers()
	named = localtest.Open(t, sandbox.Config{Name: "image"})
	wantOutput(t, named, "cat /greeting; ls /bin/busybox", "named\n/bin/busybox")
	must(t, named.Close())
	_, err := sandbox.Open(t.Context(), b, sandbox.Config{Name: "image", Image: "./other.tar"})
	wantError(t, err, "cannot be changed")
	must(t, sandbox.Remove(t.Context(), b, "image", sandbox.RemoveOptions{}))
	if after := layers(); after != before-1 {
		t.Errorf("there were %d images, and are %d after the sandbox has gone", before, after)
	}
	_, err = sandbox.Open(t.Context(), b, sandbox.Config{Image: archive})
	wantError(t, err, archive)
}

func TestImageCannotRedirectMounts(t *testing.T) {
	var links []imagetest.File
	for _, name := range []string{"workspace", "dev", "sys", "run", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"} {
		links = append(links, imagetest.File{Name: name, Type: tar.TypeSymlink, Link: "/../../../etc/passwd"})
	}
	sb := localtest.Open(t, sandbox.Config{Image: imagetest.Busybox(t, links...)})
	wantOutput(t, sb, "touch /workspace/x; ls /dev/null; grep -c root: /etc/ssl/certs/ca-certificates.crt; cut -d' ' -f1 /etc/resolv.conf", "/dev/null\n0\nnameserver")
}
