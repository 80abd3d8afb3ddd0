package worker

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "probe" {
		probe(os.Args[2])
	}
	os.Exit(m.Run())
}

// probe starts a real worker, then does what code that broke out of the engine would.
func probe(dir string) {
	early := make(chan func())
	go func() { // a thread that is older than the filter
		runtime.LockOSThread()
		for f := range early {
			f()
		}
	}()
	early <- func() {}
	if _, err := start([]string{"3", "4", "1048576"}); err != nil {
		panic(err)
	}
	attempts := map[string]func() error{
		"read a file":      func() error { _, err := os.ReadFile(filepath.Join(dir, "secret")); return err },
		"create a file":    func() error { return os.WriteFile(filepath.Join(dir, "new"), nil, 0o600) },
		"remove a file":    func() error { return unix.Unlink(filepath.Join(dir, "secret")) },
		"make a socket":    func() error { _, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); return err },
		"listen":           func() error { _, err := net.Listen("unix", filepath.Join(dir, "socket")); return err },
		"become a program": func() error { return unix.Exec("/bin/true", []string{"true"}, nil) },
		"fork": func() error {
			pid, _, errno := unix.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
			if errno == 0 && pid == 0 {
				unix.Exit(0)
			}
			return errno
		},
		"start a program": func() error { _, err := syscall.ForkExec("/bin/true", []string{"true"}, nil); return err },
		"be traced": func() error {
			_, _, errno := unix.RawSyscall(unix.SYS_PTRACE, unix.PTRACE_TRACEME, 0, 0)
			return errno
		},
		"signal the test":  func() error { return unix.Kill(parent, 0) },
		"signal a thread":  func() error { return unix.Tgkill(parent, parent, 0) },
		"outlive the host": func() error { return unix.Prctl(unix.PR_SET_PDEATHSIG, 0, 0, 0, 0) },
		"change a limit":   func() error { return unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) },
		"map code": func() error {
			_, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON)
			return err
		},
	}
	report := func(thread string) {
		for name, attempt := range attempts {
			if err := attempt(); !errors.Is(err, unix.EPERM) {
				fmt.Fprintf(os.Stderr, "%s thread: %s gave %v\n", thread, name, err)
			}
		}
	}
	report("main")
	early <- func() { report("older") }
	early <- func() {}
	if _, err := unix.Mmap(-1, 0, 16<<30, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE); !errors.Is(err, unix.ENOMEM) {
		fmt.Fprintln(os.Stderr, "mapping 16 GiB gave", err)
	}
	fmt.Fprintf(os.Stderr, "%d attempts refused", len(attempts))
	os.Exit(0)
}

var parent = os.Getppid()

func TestNothingOutsideCanBeReachedFromInside(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "secret"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	cmd := exec.Command(os.Args[0], "probe", dir)
	cmd.ExtraFiles = []*os.File{r, w}
	out, err := cmd.CombinedOutput()
	if err != nil || strings.TrimSpace(string(out)) != "14 attempts refused" {
		t.Errorf("%v\n%s", err, out)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}
