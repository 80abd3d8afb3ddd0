package script_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

func checkConfined(t *testing.T, pid int) {
	t.Helper()
	proc := fmt.Sprintf("/proc/%d/", pid)
	tasks, err := os.ReadDir(proc + "task")
	if err != nil || len(tasks) < 2 {
		t.Fatal(tasks, err)
	}
	for _, task := range tasks {
		status := "task/" + task.Name() + "/status"
		if proctest.Field(pid, status, "Seccomp") != "2" || proctest.Field(pid, status, "NoNewPrivs") != "1" {
			t.Errorf("thread %s is not confined", task.Name())
		}
	}
	if env, err := os.ReadFile(proc + "environ"); err != nil || len(env) > 0 {
		t.Errorf("the environment is %q, %v", env, err)
	}
	fds, err := os.ReadDir(proc + "fd")
	if err != nil {
		t.Fatal(err)
	}
	var kinds []string
	for _, fd := range fds {
		if target, _ := os.Readlink(proc + "fd/" + fd.Name()); !strings.HasPrefix(target, "anon_inode:[event") {
			kind, _, _ := strings.Cut(target, ":")
			kinds = append(kinds, fd.Name()+" "+kind)
		}
	}
	if got := strings.Join(kinds, ", "); got != "2 pipe, 3 pipe, 4 pipe" {
		t.Errorf("the worker holds %s", got)
	}
	limits, _ := os.ReadFile(proc + "limits")
	for line := range strings.Lines(string(limits)) {
		for _, name := range []string{"Max data size", "Max address space", "Max core file size", "Max file size"} {
			if strings.HasPrefix(line, name) && strings.Contains(line, "unlimited") {
				t.Error(line)
			}
		}
	}
}

// This runs the test binary as the worker, under the race detector too.
func TestWorkerIsConfined(t *testing.T) {
	testkit.NeedLinux(t)
	runner, err := script.NewRunner(script.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	checkConfined(t, servedBy(t, runner, "", ""))
	wantValue(t, mustRun(t, runner, script.Request{Source: `const s: string = JSON.stringify(await tools.echo([1])); return s`, Functions: tools()}), `"[1]"`)
}

func TestHostWithCgo(t *testing.T) {
	testkit.NeedLinux(t)
	_, err := exec.LookPath("gcc")
	testkit.Need(t, err == nil, "gcc")
	cmd := exec.Command(testkit.Build(t, "script/testdata/hosts/cgo", "CGO_ENABLED=1"))
	leaked, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer leaked.Close()
	cmd.ExtraFiles, cmd.Stderr = []*os.File{5: leaked}, os.Stderr // the host passes it on, as it is not close-on-exec
	stdin, _ := cmd.StdinPipe()
	defer stdin.Close()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "ok\n" {
		t.Fatal(line, err)
	}
	worker := proctest.Children(cmd.Process.Pid)[0]
	checkConfined(t, worker)

	// The worker is in a built-in that never returns, and must die with its host.
	kill(t, cmd.Process.Pid)
	testkit.Eventually(t, "the worker is dead", func() bool {
		state := proctest.Field(worker, "status", "State")
		return state == "" || state == "Z"
	})
}

func TestHostWhoseInitNeedsItsEnvironment(t *testing.T) {
	host, guest := testkit.Build(t, "script/testdata/hosts/needsenv"), testkit.Build(t, "cmd/paddock-guest")
	run := func(env ...string) string {
		cmd := exec.Command(host)
		cmd.Env = append(env, "DATABASE_URL=x")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return strings.TrimPrefix(string(out), "starting\n")
	}
	out := run()
	for _, part := range []string{"worker: ", "exit status 7", "DATABASE_URL is not set", "empty environment", "Config.GuestPath"} {
		if !strings.Contains(out, part) {
			t.Errorf("%q lacks %q", out, part)
		}
	}
	if out := run("GUEST=" + guest); out != "42 <nil>\n" {
		t.Errorf("with GuestPath: %s", out)
	}
	beside := filepath.Join(filepath.Dir(host), filepath.Base(guest))
	if err := os.Link(guest, beside); err != nil {
		t.Fatal(err)
	}
	defer os.Remove(beside)
	if out := run(); out != "42 <nil>\n" {
		t.Errorf("with a guest beside it: %s", out)
	}
}

func TestHostDistrustsItsWorker(t *testing.T) {
	testkit.NeedLinux(t)
	liar := testkit.Build(t, "script/testdata/hosts/liar")
	runner := newRunner(t, script.Config{GuestPath: liar})
	var calls, loads atomic.Int64
	req := script.Request{
		Functions: script.Functions{"f": script.Func(func() []byte { calls.Add(1); return make([]byte, 100_000) })},
		Loader:    func(context.Context, string) (string, error) { loads.Add(1); return "", nil },
	}
	for _, req.Source = range []string{
		"unknown function", "too many calls", "bad value", "huge message", "module outside the root", "endless logs", "waits for nothing",
	} {
		_, err := runner.Run(t.Context(), req)
		wantCode(t, err, script.CodeWorker, "misbehaved")
	}
	if calls.Load() > 1000 || loads.Load() > 0 {
		t.Errorf("it got %d calls and %d loads", calls.Load(), loads.Load())
	}
	req.Limits.Timeout = 300 * time.Millisecond
	for _, req.Source = range []string{"says nothing", "stops reading"} {
		_, err := runner.Run(t.Context(), req)
		wantCode(t, err, script.CodeTimeout, "")
	}
	testkit.Eventually(t, "every liar is dead", func() bool { return len(workers()) == 0 })

	_, err := newRunner(t, script.Config{GuestPath: liar, Limits: script.Limits{MemoryBytes: 1234}}).Run(t.Context(), script.Request{})
	wantCode(t, err, script.CodeWorker, "protocol version 999")
}
