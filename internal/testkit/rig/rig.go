// Package rig gives a test binary a real Docker engine and a real Kubernetes node.
//
// [Main] starts the binary again in namespaces and child cgroups of its own, with
// no route out. There, DOCKER_HOST and KUBECONFIG name the rig's, and docker,
// kubectl and helm are on PATH. All of it goes when the binary ends, even if it is
// killed, and several binaries can run at once.
//
// It needs root on Debian with cgroup v1, and the programs that ./install unpacks.
package rig

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// The addresses at which pods reach servers that a test starts.
const (
	NodeIP   = "198.18.0.1"
	NodeIPv6 = "2001:db8::1"
)

var (
	//go:embed keep.sh
	keepScript string
	//go:embed enter.sh
	enterScript string
	//go:embed daemons.sh
	daemonsScript string
)

// Main is [testkit.Main] inside a rig. Where there can be none the tests run as
// they are, and those that ask for an engine or a cluster call [testkit.Need].
func Main(m *testing.M) {
	_ = Enter()
	testkit.Main(m)
}

// Enter runs this program again inside a rig, and exits as that does. It returns
// nil when inside, and else an error if there can be no rig here.
func Enter() error {
	if dir() != "" {
		return nil
	}
	if what := lack(); what != "" {
		return errors.New("a rig needs " + what)
	}
	status, err := runInside()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		status = 1
	}
	os.Exit(status)
	return nil
}

func runInside() (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	keeper := script(keepScript, append([]string{enterScript, self}, os.Args[1:]...)...)
	keeper.Env = append(os.Environ(), "PATH="+strings.Join(searchPath(), ":"))
	keeper.Stdout, keeper.Stderr = os.Stdout, os.Stderr
	detach(keeper)
	// The keeper's input ends when this process does, however that happens.
	if _, err := keeper.StdinPipe(); err != nil {
		return 0, err
	}
	err = keeper.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

// dir returns the rig's folder, or "" outside a rig.
func dir() string { return os.Getenv("PADDOCK_RIG") }

// cache returns a path in the folder that ./install fills.
func cache(name string) string {
	base, _ := os.UserCacheDir()
	return filepath.Join(base, "paddock-rig", name)
}

func searchPath() []string {
	return append([]string{cache("k8s/bin"), cache("deb/usr/bin"), cache("deb/usr/sbin"), cache("gvisor")}, append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin", "/sbin")...)
}

// lack says what this machine lacks for a rig, or "".
func lack() string {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return "root on Linux"
	}
	if !exists("/sys/fs/cgroup/memory/tasks") {
		return "cgroup v1 (boot with systemd.unified_cgroup_hierarchy=0)"
	}
	for _, program := range strings.Fields("busybox ip iptables openssl runc tini-static unshare") {
		if !onPath(program) {
			return program + " (apt-get install busybox-static iproute2 iptables openssl runc tini)"
		}
	}
	if !exists(cache("deb/usr/sbin/dockerd")) || !exists(cache("k8s/bin/kubelet")) {
		return "Docker and Kubernetes (run internal/testkit/rig/install)"
	}
	if out, err := exec.Command("unshare", "--mount", "--net", "--cgroup", "true").CombinedOutput(); err != nil {
		return fmt.Sprintf("the right to make namespaces (%s)", strings.TrimSpace(string(out)))
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func onPath(program string) bool {
	for _, folder := range searchPath() {
		if exists(filepath.Join(folder, program)) {
			return true
		}
	}
	return false
}

func need(t testing.TB) {
	t.Helper()
	if dir() == "" {
		what := lack()
		testkit.Need(t, what == "", what)
		t.Fatal("TestMain must call rig.Main")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func script(text string, args ...string) *exec.Cmd {
	return exec.Command("bash", append([]string{"-c", text, "rig"}, args...)...)
}

// output runs a command. An error holds what it wrote.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Run runs a program such as kubectl, and returns its trimmed output. It fails
// the test if the program fails, and can be called while the test cleans up.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	need(t)
	out, err := output(exec.CommandContext(context.WithoutCancel(t.Context()), program, args...))
	if err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return out
}
