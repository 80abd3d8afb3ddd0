//go:build linux

package rig

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// The tests watch from outside: this binary enters a rig only as their child.
func TestMain(m *testing.M) {
	if os.Getenv("RIG_TEST_CHILD") != "" {
		Main(m)
	}
	testkit.Main(m)
}

func child(t *testing.T, role string) *exec.Cmd {
	testkit.Need(t, lack() == "", lack())
	needTools(t)
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "RIG_TEST_CHILD="+role)
	return cmd
}

// traces lists what exists of the rig with this folder.
func traces(folder string) (found []string) {
	if exists(folder) {
		found = append(found, folder)
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, _ error) error {
		if entry != nil && entry.Name() == filepath.Base(folder) {
			found = append(found, path)
		}
		return nil // others' groups come and go
	})
	return found
}

func TestFailureIsPassedOn(t *testing.T) {
	if dir() != "" {
		t.Fatal("in " + dir())
	}
	t.Parallel()
	cmd := child(t, "fail")
	out, _ := cmd.CombinedOutput()
	_, rest, inside := strings.Cut(string(out), ": in ")
	if !inside || cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("%v: %s", cmd.ProcessState, out)
	}
	if left := traces(strings.Fields(rest)[0]); left != nil {
		t.Errorf("left behind: %q", left)
	}
}

func TestNoRouteOut(t *testing.T) {
	if dir() == "" {
		t.Parallel()
		if out, err := child(t, "look").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	links, err := net.Interfaces()
	must(t, err)
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Name != "lo" && link.Name != "cni0" {
			t.Errorf("%s is up", link.Name)
		}
	}
	if routes := Run(t, "ip", "route", "show", "table", "all"); strings.Contains(routes, "default") {
		t.Errorf("the routes are:\n%s", routes)
	}
	if writable := syscall.Access("/proc/sys/vm/overcommit_memory", 2) == nil; writable {
		t.Error("the machine's settings can be written")
	}
}

func TestKilledTestLeavesNothing(t *testing.T) {
	if dir() != "" {
		Docker(t)
		Run(t, "docker", "run", "--rm", "--user=1000", "--network=none", Tools, "sh", "-ec", "for p in bash python3 pip node npm curl git apt-get psql; do $p --version; done")
		Run(t, "docker", "pause", Run(t, "docker", "run", "--detach", Busybox))
		fmt.Println(dir())
		time.Sleep(5 * time.Minute)
		return
	}
	t.Parallel()
	cmd := child(t, "wait")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	var said []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if said = append(said, lines.Text()); filepath.IsAbs(said[0]) {
			break
		}
	}
	var before []string
	if len(said) == 1 {
		before = traces(said[0])
	}
	must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	_ = cmd.Wait() // it was killed
	if len(before) < 2 {
		t.Fatalf("the rig has %q, and said:\n%s", before, strings.Join(said, "\n"))
	}
	// A cgroup can be removed only when its processes are gone.
	testkit.Eventually(t, "the folder and the cgroups are gone", func() bool { return traces(said[0]) == nil })
}
