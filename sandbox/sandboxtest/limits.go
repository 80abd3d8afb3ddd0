package sandboxtest

import (
	"io"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Limits", map[string]func(suite, *testing.T){
		"Memory": suite.memory, "CPU": suite.cpu, "ForkStorm": suite.forkStorm, "Disk": suite.disk, "Inodes": suite.inodes,
		"DiskBeyondMemory": suite.diskBeyondMemory, "Output": suite.output, "DefaultTimeout": suite.defaultTimeout,
		"Idle": suite.idle, "Lifetime": suite.lifetime, "BadLimits": suite.badLimits,
	}})
}

// limited opens a sandbox with a limit, and another beside it. Where the limit is
// reported as not enforced, it checks that asking for it is an error, and skips.
func (s suite) limited(t *testing.T, limit sandbox.Limit, limits sandbox.Limits) (sb, neighbour *sandbox.Sandbox) {
	t.Helper()
	neighbour = s.borrow(t)
	if i := slices.IndexFunc(neighbour.Unenforced(), func(u sandbox.Unenforced) bool { return u.Limit == limit }); i >= 0 {
		_, err := sandbox.Open(t.Context(), s.Backend, sandbox.Config{Image: s.Image, Limits: limits})
		failsSaying(t, "asking for a limit that cannot be enforced", err, string(limit))
		held := neighbour.Limits()
		equal(t, "the limit is reported as in force", map[sandbox.Limit]bool{
			sandbox.LimitMemory: held.Memory != 0, sandbox.LimitCPUs: held.CPUs != 0, sandbox.LimitProcesses: held.Processes != 0, sandbox.LimitDisk: held.Disk != 0,
		}[limit], false)
		t.Skip(neighbour.Unenforced()[i].Reason)
	}
	return s.open(t, sandbox.Config{Limits: limits}), neighbour
}

func (s suite) memory(t *testing.T) {
	sb, neighbour := s.limited(t, sandbox.LimitMemory, sandbox.Limits{Memory: 128 << 20})
	s.need(t, sb, "python3")
	hog := func(mib int) sandbox.Command {
		return sandbox.Command{Args: []string{"python3", "-S", "-c", "b'x' * (" + strconv.Itoa(mib) + " << 20)"}}
	}
	res, err := sb.Run(t.Context(), hog(300))
	hitLimit(t, err, sandbox.LimitMemory)
	equal(t, "the hog's signal", res.Signal, sandbox.SIGKILL)
	for box, mib := range map[*sandbox.Sandbox]int{sb: 30, neighbour: 200} {
		res, err = box.Run(t.Context(), hog(mib))
		must(t, err)
		equal(t, "the status within the limit", res.ExitCode, 0)
	}
	_, err = sb.Run(t.Context(), sandbox.Shell("exit 1"))
	must(t, err) // a later failure is not blamed on the limit
}

// Only too much processor time can fail this, so a slow machine cannot.
func (s suite) cpu(t *testing.T) {
	if s.GVisor {
		t.Skip("only the host can measure this")
	}
	sb, _ := s.limited(t, sandbox.LimitCPUs, sandbox.Limits{CPUs: 0.1})
	share, err := strconv.ParseFloat(sh(t, sb, `TIMEFORMAT=%P; { time { while ((SECONDS < 2)); do :; done; }; } 2>&1`), 64)
	must(t, err)
	if share > 25 {
		t.Errorf("a busy loop got %v%% of a core under a limit of 10%%", share)
	}
}

func (s suite) forkStorm(t *testing.T) {
	sb, neighbour := s.limited(t, sandbox.LimitProcesses, sandbox.Limits{Processes: 64})
	s.need(t, sb, "python3")
	// The count is bounded, so that a back end without the limit does no harm.
	storm := start(t, sb, sandbox.Command{Args: []string{"python3", "-S", "-c", `
import os, resource, sys, time
try: resource.setrlimit(resource.RLIMIT_NPROC, (resource.getrlimit(resource.RLIMIT_NPROC)[1],) * 2)
except (OSError, ValueError): pass
count = 0
try:
    while count < 300:
        if not os.fork():
            os.close(1); os.close(2); os.setsid()
            time.sleep(1000)
        count += 1
except OSError: pass
print(count, "forks", flush=True)
sys.stdin.read()
sys.exit(1)`}})
	forks, _ := strconv.Atoi(until(t, storm, " forks")[:2])
	if forks < 48 || forks > 76 {
		t.Errorf("there were %d forks under a limit of 64", forks)
	}
	until(t, start(t, neighbour, sandbox.Shell("for i in $(seq 100); do sleep 1000 & done; echo forked; wait")), "forked")
	must(t, sb.WriteFile(t.Context(), "file", []byte("the sandbox still answers")))
	must(t, storm.Stdin().Close())
	_, err := storm.Wait(t.Context())
	hitLimit(t, err, sandbox.LimitProcesses)
	sh(t, sb, "for i in $(seq 20); do sleep 0.01 & done; wait")
}

func (s suite) disk(t *testing.T) {
	sb, neighbour := s.limited(t, sandbox.LimitDisk, sandbox.Limits{Disk: 16 << 20})
	dirs := []string{"/workspace", "/tmp", "$HOME"}
	if !s.Unprivileged {
		dirs = append(dirs, "/usr/local")
	}
	for _, dir := range dirs {
		_, err := sb.Run(t.Context(), sandbox.Shell("head -c 32M /dev/zero > "+dir+"/big"))
		hitLimit(t, err, sandbox.LimitDisk)
		sh(t, sb, "rm "+dir+"/big")
	}
	sh(t, neighbour, "head -c 32M /dev/zero > big")
	sh(t, sb, "echo old > kept")
	hitLimit(t, sb.Write(t.Context(), "kept", noise(6, 32<<20), 0), sandbox.LimitDisk)
	equal(t, "the file that could not be replaced", sh(t, sb, "head -c 4M /dev/zero > /tmp/fits; cat kept"), "old")
}

func (s suite) inodes(t *testing.T) {
	sb, _ := s.limited(t, sandbox.LimitDisk, sandbox.Limits{Disk: 4 << 20})
	_, err := sb.Run(t.Context(), sandbox.Shell("seq 5000 | xargs touch 2>/dev/null"))
	hitLimit(t, err, sandbox.LimitDisk)
}

// A disk that fills up must not look like a lack of memory, or leave too little to run rm.
func (s suite) diskBeyondMemory(t *testing.T) {
	sb, _ := s.limited(t, sandbox.LimitMemory, sandbox.Limits{Memory: 128 << 20})
	_, err := sb.Run(t.Context(), sandbox.Shell("head -c 160M /dev/zero > big"))
	if disk := sb.Limits().Disk; disk != 0 && disk < 160<<20 {
		hitLimit(t, err, sandbox.LimitDisk)
	} else {
		must(t, err)
		equal(t, "the size", sh(t, sb, "wc -c < big"), strconv.Itoa(160<<20))
	}
	sh(t, sb, "rm big")
}

func (s suite) output(t *testing.T) {
	res, err := s.borrow(t).Run(t.Context(), sandbox.Command{Args: []string{"yes"}})
	hitLimit(t, err, sandbox.LimitOutput)
	equal(t, "bytes kept by default", len(res.Stdout), 16<<20)

	sb := s.open(t, sandbox.Config{Limits: sandbox.Limits{Output: 10}})
	equal(t, "output at the limit", sh(t, sb, "printf 0123456789"), "0123456789")
	res, err = sb.Run(t.Context(), sandbox.Shell("printf 0123456789x"))
	hitLimit(t, err, sandbox.LimitOutput)
	equal(t, "output beyond it", string(res.Stdout), "0123456789")
	_, err = sb.Run(t.Context(), sandbox.Command{Args: []string{"yes"}, Stdout: io.Discard})
	hitLimit(t, err, sandbox.LimitOutput)
}

func (s suite) defaultTimeout(t *testing.T) {
	sb := s.open(t, sandbox.Config{Limits: sandbox.Limits{Timeout: 50 * time.Millisecond}})
	_, err := sb.Run(t.Context(), sandbox.Shell("sleep 1000"))
	hitLimit(t, err, sandbox.LimitTimeout)
	_, err = sb.Run(t.Context(), sandbox.Command{Args: []string{"sleep", "0.2"}, Timeout: time.Minute})
	must(t, err)
	_, err = start(t, sb, sandbox.Shell("sleep 0.2")).Wait(t.Context())
	must(t, err)
}

func (s suite) idle(t *testing.T) {
	sb := s.open(t, sandbox.Config{Limits: sandbox.Limits{Idle: time.Second}})
	sh(t, sb, "sleep 1.5") // a call is under way
	p := start(t, sb, sandbox.Shell("sleep 1000"))
	<-sb.Done()
	hitLimit(t, sb.Err(), sandbox.LimitIdle)
	_, err := p.Wait(t.Context())
	hitLimit(t, err, sandbox.LimitIdle)
	_, err = sb.Stat(t.Context(), ".")
	failsWith(t, "a later call", err, sandbox.ErrClosed)
}

func (s suite) lifetime(t *testing.T) {
	_, err := s.open(t, sandbox.Config{Limits: sandbox.Limits{Lifetime: 300 * time.Millisecond}}).Run(t.Context(), sandbox.Shell("sleep 1000"))
	hitLimit(t, err, sandbox.LimitLifetime)
	failsWith(t, "the command", err, sandbox.ErrClosed)
}

func (s suite) badLimits(t *testing.T) {
	for want, limits := range map[string]sandbox.Limits{
		"memory limit is 1.0 KiB": {Memory: 1024}, "cpus limit is NaN": {CPUs: math.NaN()}, "disk limit is -1": {Disk: -1},
		"processes limit is 1,": {Processes: 1}, "idle limit is -1s": {Idle: -time.Second},
	} {
		_, err := sandbox.Open(t.Context(), s.Backend, sandbox.Config{Image: s.Image, Limits: limits})
		failsSaying(t, "a bad limit", err, want)
	}
}
