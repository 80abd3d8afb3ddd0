package mcpclient

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestEnvironmentAndFolder(t *testing.T) {
	t.Setenv("PADDOCK_KEY", "hush")
	t.Setenv("MCP_KEPT", "kept")
	t.Setenv("MCP_REPLACED", "old")
	base, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, os.Mkdir(filepath.Join(base, "sub"), 0o700))
	folder, name := filepath.Split(stdio(t).Command)
	c := open(t, Config{"srv": {
		Command: name, Cwd: "sub", Env: map[string]string{"PATH": folder, "MCP_REPLACED": "${MCP_KEPT}!"},
	}}, Options{Dir: base})
	for name, want := range map[string]string{"PADDOCK_KEY": "", "MCP_KEPT": "kept", "MCP_REPLACED": "kept!"} {
		if got := describe(t, c, "process", `{"name":"`+name+`"}`); got.Value != want || got.Dir != filepath.Join(base, "sub") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	check(t, open(t, Config{"srv": {Command: "./" + name}}, Options{Dir: folder}).Failures()["srv"])
}

func TestServerThatExitsIsRestartedWithoutResending(t *testing.T) {
	t.Setenv("EFFECTS", filepath.Join(t.TempDir(), "effects"))
	c := connect(t, stdio(t))
	_, err := call(t, c, "refund", `{"id":"A","exit":true}`)
	wantTransportError(t, err, true)
	wantResult(t, c, "refund", `{"id":"B"}`, `{"refunded":"B"}`)
	if effects() != "A B" {
		t.Errorf("effects: %s", effects())
	}
}

func waitForEnd(t *testing.T, pid int) {
	t.Helper()
	testkit.Eventually(t, "the process has ended", func() bool {
		state := proctest.Field(pid, "status", "State")
		return state == "" || state == "Z" && proctest.Field(pid, "status", "Threads") == "1"
	})
}

func TestServerKilledBetweenCalls(t *testing.T) {
	testkit.NeedLinux(t)
	c := connect(t, stdio(t))
	pid := describe(t, c, "process", "").PID
	server, err := os.FindProcess(pid)
	check(t, err)
	check(t, server.Kill())
	waitForEnd(t, pid)
	if describe(t, c, "process", "").PID == pid {
		t.Error("the same process answered")
	}
}

func TestCloseLeavesNoOrphan(t *testing.T) {
	testkit.NeedLinux(t)
	for _, flags := range [][]string{nil, {"-stubborn"}} {
		c := connect(t, stdio(t, flags...))
		server, child := describe(t, c, "process", "").PID, describe(t, c, "spawn", "").PID
		c.Close()
		if state := proctest.Field(server, "status", "State"); state != "" {
			t.Errorf("%v: the server is in state %s", flags, state)
		}
		waitForEnd(t, child)
	}
}

func TestServerOutlivesTheThreadThatConnected(t *testing.T) {
	testkit.NeedLinux(t)
	config, connected := Config{"srv": stdio(t, "-pidfile", filepath.Join(t.TempDir(), "pid"))}, make(chan *Client)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends
		connected <- open(t, config, Options{})
	}()
	c := <-connected
	first := readPID(config["srv"].Args[1])
	wantResult(t, c, "refund", `{"id":1,"delayMs":50}`, `{"refunded":1}`)
	if pid := describe(t, c, "process", "").PID; pid != first {
		t.Errorf("process %d replaced %d", pid, first)
	}
}

func readPID(path string) int {
	data, _ := os.ReadFile(path)
	pid, _ := strconv.Atoi(string(data)) // 0 until it is written
	return pid
}

func TestServerDiesWithItsHost(t *testing.T) {
	testkit.NeedLinux(t)
	if server := os.Getenv("MCP_HOSTED"); server != "" { // this process is the host
		config := ServerConfig{Command: server, Args: []string{"-hang", "-stubborn", "-pidfile", "pid"}}
		Connect(context.Background(), Config{"srv": config}, Options{Timeout: time.Minute}).Close()
		return
	}
	self, err := os.Executable()
	check(t, err)
	host := exec.Command(self, "-test.run=^"+t.Name()+"$")
	host.Dir = t.TempDir()
	host.Env = append(os.Environ(), "MCP_HOSTED="+stdio(t).Command, "TMPDIR="+host.Dir)
	check(t, host.Start())
	defer func() { _, _ = host.Process.Kill(), host.Wait() }()
	pid := 0
	testkit.Eventually(t, "the server runs", func() bool {
		pid = readPID(filepath.Join(host.Dir, "pid"))
		return pid != 0
	})
	check(t, host.Process.Kill())
	waitForEnd(t, pid)
}
