package cli_test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// begin starts a command, and returns its two outputs as one.
func begin(t *testing.T, cmd *exec.Cmd) (*bufio.Reader, io.Closer) {
	out, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return bufio.NewReader(out), out
}

// readUntil returns what comes up to the end of a text.
func readUntil(t *testing.T, r io.Reader, text string) string {
	t.Helper()
	var seen []byte
	for b := make([]byte, 1); !strings.HasSuffix(string(seen), text); seen = append(seen, b[0]) {
		if _, err := io.ReadFull(r, b); err != nil {
			t.Fatalf("waited in vain for %q (%v), and got %q", text, err, seen)
		}
	}
	return string(seen)
}

func wantStatus(t *testing.T, cmd *exec.Cmd, want int) {
	t.Helper()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != want {
		t.Errorf("got %v, want status %d", err, want)
	}
}

func TestExecPassesOnOneSignalAndThenKills(t *testing.T) {
	cmd := newSandboxShell(t).command("exec", "sh", "-c", "trap 'echo caught' TERM; echo ready; while :; do sleep 0.01; done")
	out, _ := begin(t, cmd)
	for _, word := range []string{"ready", "caught"} {
		readUntil(t, out, word)
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	wantStatus(t, cmd, 137)
}

func TestExecStreamsInFlatMemory(t *testing.T) {
	cmd := newSandboxShell(t).command("exec", "-q", "cat")
	zeros, err := os.Open("/dev/zero")
	if err != nil {
		t.Fatal(err)
	}
	defer zeros.Close()
	cmd.Stdin = zeros
	out, pipe := begin(t, cmd)
	after := func(size int64) int {
		_, err := io.CopyN(io.Discard, out, size)
		time.Sleep(200 * time.Millisecond) // the reader stalls, and the writers do not
		kib := 0
		for _, pid := range append(proctest.Children(cmd.Process.Pid), cmd.Process.Pid) {
			n, convErr := strconv.Atoi(proctest.Field(pid, "status", "RssAnon"))
			kib, err = kib+n, errors.Join(err, convErr)
		}
		if err != nil {
			t.Fatal(err)
		}
		return kib
	}
	if first, last := after(1<<20), after(512<<20); last > first+32<<10 {
		t.Errorf("memory grew from %d to %d KiB", first, last)
	}
	pipe.Close()
	wantStatus(t, cmd, 141)
}

func TestExecForwardsAPort(t *testing.T) {
	cmd := newSandboxShell(t).command("exec", "-q", "-p", "0:8000", "python3", "-c",
		`import socket; s = socket.create_server(("", 8000)); print("ready", flush=True); s.accept()[0].sendall(b"hello"); s.accept()`)
	out, _ := begin(t, cmd)
	readUntil(t, out, "port 8000 is at ")
	address := strings.TrimSpace(readUntil(t, out, "\n"))
	readUntil(t, out, "ready")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	readUntil(t, conn, "hello")
}

func TestExecOnATerminal(t *testing.T) {
	s := newSandboxShell(t)
	screen, tty := testkit.Terminal(t)
	defer tty.Close()
	_ = screen.SetReadDeadline(time.Now().Add(time.Minute))
	on := func(args ...string) *exec.Cmd {
		cmd := s.command(append([]string{"exec", "-q"}, args...)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		return cmd
	}
	resize := func(rows uint16) {
		_ = unix.IoctlSetWinsize(int(tty.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: 90})
	}
	before, _ := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)

	resize(20)
	cmd := on("sh", "-c", "trap 'stty size' WINCH; trap 'exit 5' INT; stty size; while :; do sleep 0.01; done")
	readUntil(t, screen, "20 90")
	resize(30)
	readUntil(t, screen, "30 90")
	_, _ = screen.WriteString("\x03")
	wantStatus(t, cmd, 5)
	if after, _ := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS); *after != *before {
		t.Error("the terminal's settings were not restored")
	}

	for _, flag := range []string{"--tty=true", "--tty=false"} {
		cmd := on(flag, "python3", "-c", `
import fcntl, os, termios
for name in "/dev/stdin", "/dev/stdout", "/dev/tty":
    try:
        for c in b"pushed\n": fcntl.ioctl(os.open(name, os.O_RDWR), termios.TIOCSTI, bytes([c]))
    except OSError: pass
print("tried")`)
		seen := readUntil(t, screen, "tried")
		wantStatus(t, cmd, 0)
		if waiting, _ := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCINQ); waiting != 0 || strings.Contains(seen, "pushed") {
			t.Errorf("%s: %d bytes were pushed into the terminal, which showed %q", flag, waiting, seen)
		}
	}
}

// Where there can be no sandbox, the command does not run at all.
func TestExecNeverRunsUnconfined(t *testing.T) {
	s := newSandboxShell(t)
	testkit.Need(t, os.Geteuid() == 0, "root")
	for args, want := range map[string]int{"exec touch " + s.dir + "/ran": 125, "doctor": 1} {
		// In a user namespace of the test's own, this limit touches nothing else.
		cmd := s.command(strings.Fields(args)...)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"`, "sh"}, cmd.Args...)
		all := []syscall.SysProcIDMap{{Size: 1<<31 - 1}}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: all, GidMappings: all, GidMappingsEnableSetgroups: true}
		out, _ := cmd.CombinedOutput()
		if _, err := os.Stat(s.dir + "/ran"); err == nil || cmd.ProcessState.ExitCode() != want || !strings.Contains(string(out), "sudo sysctl user.max_user_namespaces") {
			t.Errorf("%s: %v: %s", args, cmd.ProcessState, out)
		}
	}
}
