// Package vmtest runs programs in a virtual machine, to test them on what most users
// have and a test machine may not: a distribution's kernel with only cgroup v2.
//
// The machine is emulated in software, some ten times slower than its host, and has
// no network device. It has an ext4 root of its own and the host's /usr, read-only.
// Its needs are Debian's qemu-system-x86, busybox-static and e2fsprogs, and the
// kernel that the script get-kernel prepares.
package vmtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// A User is who runs a command. Each command starts alone in a new cgroup.
type User int

const (
	Root      User = iota
	Delegated      // uid 1000, whose cgroup is its own, with memory, pids and cpu
	Ordinary       // uid 1000, with no cgroup that it may write to
)

// A Command is a program to run in the machine, in /tmp.
type Command struct {
	Args []string
	Env  []string // beside PATH, HOME and what [Inside] looks for
	User User
}

// A Machine says what to run in one boot.
type Machine struct {
	// Files maps paths in the machine, outside /usr, to the host's files and folders.
	Files map[string]string
	// Packages, if set, are installed Debian packages that make up a small /usr on the
	// machine's own disk, with their dependencies and a shell's tools. That needs root,
	// and is for programs that walk /usr, which takes minutes through the share.
	Packages []string
	Commands []Command     // run one after another
	Swap     bool          // whether it has 256 MiB of swap
	Timeout  time.Duration // for the whole run; zero means 5 minutes
}

// A Result is how a command ended.
type Result struct {
	Output string // both streams
	Status int
}

const insideVariable = "PADDOCK_TEST_IN_VM"

// Inside reports whether this process was started by [Run].
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Run boots a machine and returns the result of each command. It calls
// [testkit.Need] for what is missing, and skips the test inside a machine.
func Run(t testing.TB, m Machine) []Result {
	t.Helper()
	if Inside() {
		t.Skip("already in the virtual machine")
	}
	kernel := need(t)
	dir := t.TempDir()
	results := filepath.Join(dir, "results")
	check(t, os.Mkdir(results, 0o755))
	makeInitramfs(t, dir, kernel)
	makeDisk(t, dir, kernel, m)

	if m.Timeout == 0 {
		m.Timeout = 5 * time.Minute
	}
	ctx, cancel := context.WithTimeout(t.Context(), m.Timeout)
	defer cancel()
	// setpriv ends the emulator if the test is killed.
	qemu := exec.CommandContext(ctx, "setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64",
		"-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "2048",
		"-kernel", filepath.Join(kernel, "vmlinux"), "-initrd", "initramfs",
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check tsc=reliable init_on_alloc=0",
		"-drive", "file=disk,format=raw,if=virtio,cache=unsafe",
		"-virtfs", "local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap",
		"-virtfs", "local,path=results,mount_tag=results,security_model=none")
	qemu.Dir = dir
	runtime.LockOSThread() // the signal comes when the starting thread ends
	defer runtime.UnlockOSThread()
	console, err := qemu.CombinedOutput()

	all := make([]Result, len(m.Commands))
	for i, c := range m.Commands {
		output, _ := os.ReadFile(filepath.Join(results, fmt.Sprint(i, ".output")))
		text, _ := os.ReadFile(filepath.Join(results, fmt.Sprint(i, ".status")))
		status, unfinished := strconv.Atoi(strings.TrimSpace(string(text)))
		if unfinished != nil {
			t.Fatalf("%q did not finish (qemu: %v, timeout: %v)\n%s\nconsole:\n%s", c.Args, err, ctx.Err() != nil, output, console)
		}
		all[i] = Result{string(output), status}
	}
	return all
}

// need returns the kernel's folder.
func need(t testing.TB) string {
	t.Helper()
	testkit.Need(t, runtime.GOOS == "linux" && runtime.GOARCH == "amd64", "Linux on amd64")
	for _, program := range []string{"qemu-system-x86_64", "busybox", "setpriv", mke2fs} {
		_, err := exec.LookPath(program)
		testkit.Need(t, err == nil, program)
	}
	cache, _ := os.UserCacheDir()
	kernel := filepath.Join(cache, "paddock-ci", "kernel")
	_, err := os.Stat(filepath.Join(kernel, "vmlinux"))
	testkit.Need(t, err == nil, "a kernel (internal/testkit/vmtest/get-kernel)")
	return kernel
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
