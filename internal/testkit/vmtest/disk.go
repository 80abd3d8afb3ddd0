package vmtest

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const mke2fs = "/sbin/mke2fs"

var (
	//go:embed boot.sh
	bootScript string
	//go:embed init.sh
	initScript string
)

// A tree is a folder that becomes one of the machine's filesystems.
type tree struct {
	t   testing.TB
	dir string
}

// path returns where a file of the tree is, and makes its folder.
func (tr tree) path(name string) string {
	path := filepath.Join(tr.dir, name)
	check(tr.t, os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (tr tree) write(name, text string) {
	check(tr.t, os.WriteFile(tr.path(name), []byte(text), 0o755))
}

func (tr tree) copy(name, from string) {
	from, err := filepath.EvalSymlinks(from)
	check(tr.t, err)
	run(tr.t, "", "cp", "-RT", from, tr.path(name))
}

func run(t testing.TB, dir string, args ...string) {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
}

func (tr tree) addBusybox(name string) {
	busybox, err := exec.LookPath("busybox")
	check(tr.t, err)
	tr.copy(name, busybox)
}

//go:embed packages.sh
var packagesScript string

func (tr tree) addPackages(packages []string) {
	testkit.Need(tr.t, os.Geteuid() == 0, "root")
	run(tr.t, tr.dir, slices.Concat([]string{"bash", "-c", packagesScript, "packages.sh", "coreutils", "dash", "util-linux"}, packages)...)
	tr.write("var/lib/dpkg/status", "")
}

func makeInitramfs(t testing.TB, dir, kernel string) {
	tr := tree{t, filepath.Join(dir, "boot")}
	tr.write("init", bootScript)
	tr.addBusybox("bin/busybox")
	for i, module := range withDependencies(t, kernel, "virtio_pci", "virtio_blk", "crc32c_generic", "ext4") {
		tr.copy(fmt.Sprintf("modules/%02d.ko", i), module)
	}
	run(t, tr.dir, "sh", "-c", "find . | busybox cpio -o -H newc >../initramfs")
}

// withDependencies returns the files of kernel modules in an order to load them in.
func withDependencies(t testing.TB, kernel string, names ...string) []string {
	lists, _ := filepath.Glob(filepath.Join(kernel, "lib/modules/*/modules.dep"))
	if len(lists) != 1 {
		t.Fatalf("%s is damaged: remove it and run get-kernel", kernel)
	}
	list, err := os.ReadFile(lists[0])
	check(t, err)
	needs, byName := map[string][]string{}, map[string]string{}
	for line := range strings.Lines(string(list)) {
		file, others, _ := strings.Cut(line, ":")
		needs[file], byName[filepath.Base(file)] = strings.Fields(others), file
	}
	var order []string
	var visit func(file string)
	visit = func(file string) {
		for _, other := range needs[file] {
			visit(other)
		}
		if path := filepath.Join(filepath.Dir(lists[0]), file); !slices.Contains(order, path) {
			order = append(order, path)
		}
	}
	for _, name := range names {
		if file, ok := byName[name+".ko"]; ok { // else it is built in
			visit(file)
		}
	}
	return order
}

func makeDisk(t testing.TB, dir, kernel string, m Machine) {
	tr := tree{t, filepath.Join(dir, "root")}
	for _, name := range strings.Fields("dev home/user proc root run sys tmp usr var/tmp vm/results") {
		check(t, os.MkdirAll(tr.path(name), 0o755))
	}
	for _, name := range strings.Fields("bin lib lib64 sbin") {
		check(t, os.Symlink("usr/"+name, tr.path(name)))
	}
	// What programs in /usr rely on.
	for _, name := range strings.Fields("alternatives ld.so.cache os-release ssl/certs") {
		if _, err := os.Stat("/etc/" + name); err == nil {
			tr.copy("etc/"+name, "/etc/"+name)
		}
	}
	if m.Packages != nil {
		tr.addPackages(m.Packages)
	}
	tr.write("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n")
	tr.write("etc/group", "root:x:0:\nuser:x:1000:\n")
	tr.write("etc/subuid", "user:100000:65536\n")
	tr.write("etc/subgid", "user:100000:65536\n")
	tr.addBusybox("vm/bin/busybox")
	tr.copy("vm/lib", filepath.Join(kernel, "lib"))
	tr.write("vm/init.sh", initScript)
	tr.write("vm/commands.sh", m.script())
	for name, from := range m.Files {
		tr.copy(name, from)
	}
	run(t, dir, "chmod", "-R", "a+rX", "root")
	run(t, dir, mke2fs, "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum", "-d", "root", "disk", "8G")
}

// script returns the machine's commands as calls of init.sh's run.
func (m Machine) script() string {
	var b strings.Builder
	if m.Swap {
		b.WriteString("fallocate -l 256M /swap; chmod 600 /swap; mkswap /swap; swapon /swap\n")
	}
	for i, c := range m.Commands {
		who := map[User]string{
			Root:      "0 0 HOME=/root",
			Delegated: "1000 1000 HOME=/home/user",
			Ordinary:  "1000 0 HOME=/home/user",
		}[c.User]
		fmt.Fprintf(&b, "run %d %s PATH=/usr/local/bin:/usr/bin:/usr/sbin %s=1", i, who, insideVariable)
		for _, word := range slices.Concat(c.Env, c.Args) {
			b.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
		}
		b.WriteString("\n")
	}
	return b.String()
}
