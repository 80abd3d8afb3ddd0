package local_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

const ownerVariable = "PADDOCK_TEST_OWNER"

type ownerJob struct {
	Config local.Config
	Name   string
	Pause  bool
}

// beOwner holds a busy sandbox until it is killed.
func beOwner(text string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	var job ownerJob
	check(json.Unmarshal([]byte(text), &job))
	ctx := context.Background()
	b, err := local.New(job.Config)
	check(err)
	sb, err := sandbox.Open(ctx, b, sandbox.Config{Name: job.Name})
	check(err)
	_, err = sb.Run(ctx, sandbox.Shell("echo saved > file; echo tool > /usr/local/tool; trap '' HUP TERM; setsid sleep 1000 &"))
	check(err)
	if job.Pause {
		check(sb.Pause(ctx))
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func descendants(pid int) (all []int) {
	for _, child := range proctest.Children(pid) {
		all = append(append(all, child), descendants(child)...)
	}
	return all
}

// mentions reports whether any mount or loop device has to do with a folder.
func mentions(dir string) bool {
	files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	return slices.ContainsFunc(append(files, "/proc/self/mountinfo"), func(file string) bool {
		text, _ := os.ReadFile(file)
		return strings.Contains(string(text), dir)
	})
}

func TestLeftoversOfAKilledOwner(t *testing.T) {
	killOwners(t, localtest.Config(t), localtest.Backend(t))
}

func killOwners(t *testing.T, config local.Config, heir *local.Backend) {
	for _, pause := range []bool{false, true} {
		job := ownerJob{config, fmt.Sprint(t.Name(), "-", pause), pause}
		text, err := json.Marshal(job)
		must(t, err)
		owner := exec.Command("/proc/self/exe")
		owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"="+string(text)), os.Stderr
		owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		_, inErr := owner.StdinPipe()
		out, outErr := owner.StdoutPipe()
		must(t, errors.Join(inErr, outErr, owner.Start()))
		_, err = bufio.NewReader(out).ReadString('\n')
		must(t, err)

		processes, own := descendants(owner.Process.Pid), ownGroups(t, fmt.Sprint(owner.Process.Pid))
		var groups []string // each is an owner's folder, with the sandbox's below it
		for _, pid := range processes {
			for _, dir := range ownGroups(t, fmt.Sprint(pid)) {
				if !slices.Contains(own, dir) {
					groups = append(groups, dir[:strings.LastIndex(dir, "/paddock")+1]+strings.Split(dir[strings.LastIndex(dir, "/paddock")+1:], "/")[0])
				}
			}
		}
		if len(processes) < 3 || os.Geteuid() == 0 && len(groups) == 0 {
			t.Fatalf("the owner has the processes %v and the groups %v", processes, groups)
		}
		must(t, syscall.Kill(-owner.Process.Pid, syscall.SIGKILL))
		_ = owner.Wait()

		sb := localtest.OpenOn(t, heir, sandbox.Config{Name: job.Name, Existing: true})
		wantOutput(t, sb, "cat file /usr/local/tool", "saved\ntool")
		must(t, sb.Close())
		testkit.Eventually(t, "no process is left", func() bool {
			return !slices.ContainsFunc(processes, func(pid int) bool { return !strings.Contains("Z", proctest.Field(pid, "status", "State")) })
		})
		testkit.Eventually(t, "no cgroup is left", func() bool {
			return !slices.ContainsFunc(groups, func(dir string) bool { _, err := os.Stat(dir); return err == nil })
		})
		testkit.Eventually(t, "no mount is left", func() bool { return !mentions(filepath.Join(job.Config.Dir, "sandboxes", job.Name)) })
	}
}

func TestLeftoversOfManySandboxes(t *testing.T) {
	count := func() string {
		fds, _ := os.ReadDir("/proc/self/fd")
		return fmt.Sprint(len(fds), " descriptors, ", runtime.NumGoroutine(), " goroutines, ", len(proctest.Children(os.Getpid())), " children")
	}
	cycle := func(i int) {
		sb, err := sandbox.Open(t.Context(), localtest.Backend(t), sandbox.Config{})
		must(t, err)
		_, err = sb.Start(t.Context(), sandbox.Command{Args: []string{"cat"}, Terminal: &sandbox.Terminal{Cols: 1, Rows: 1}})
		must(t, err)
		_, err = sb.Watch(t.Context(), ".", sandbox.WatchOptions{})
		must(t, errors.Join(err, sb.Close()))
		// A start that is given up at any point must leave nothing either.
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*300*time.Microsecond)
		defer cancel()
		if sb, err := sandbox.Open(ctx, localtest.Backend(t), sandbox.Config{}); err == nil {
			must(t, sb.Close())
		} else if !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	}
	cycle(0)
	var before string
	testkit.Eventually(t, "the count settles", func() bool {
		last := before
		time.Sleep(50 * time.Millisecond)
		before = count()
		return before == last
	})
	for i := range 30 {
		cycle(i)
	}
	defer func() { t.Log("before:", before, "after:", count()) }()
	testkit.Eventually(t, "the count is as before", func() bool { return count() == before })
}

func TestLeftoversInTheGuest(t *testing.T) {
	others := proctest.Children(os.Getpid())
	sb := localtest.Open(t, sandbox.Config{})
	guests := slices.DeleteFunc(proctest.Children(os.Getpid()), func(pid int) bool {
		return slices.Contains(others, pid) || proctest.Field(pid, "status", "NSpid") == "" || len(proctest.Children(pid)) == 0
	})
	if len(guests) != 1 {
		t.Fatalf("the new guests are %v", guests)
	}
	// The table of descriptors never shrinks, and is the one count that an ordinary user can read.
	size := func() string { return proctest.Field(guests[0], "status", "FDSize") }
	before := size()
	for range 100 {
		for _, cmd := range []sandbox.Command{
			{Args: []string{"cat"}, Stdin: strings.NewReader("x")}, {Args: []string{"true"}, Terminal: &sandbox.Terminal{Cols: 1, Rows: 1}},
			{Args: []string{"/missing"}, Stdin: strings.NewReader("x")}, {Args: []string{"/missing"}, Terminal: &sandbox.Terminal{Cols: 1, Rows: 1}},
		} {
			if _, err := sb.Run(t.Context(), cmd); (err != nil) != (cmd.Args[0] == "/missing") {
				t.Fatal(cmd.Args, err)
			}
		}
	}
	if after := size(); after != before {
		t.Errorf("the guest had room for %s descriptors, and needed %s", before, after)
	}

	// If the guest dies, as by the host's own OOM killer, calls say so and the sandbox is cleaned up.
	p, err := sb.Start(t.Context(), sandbox.Shell("sleep 1000"))
	must(t, errors.Join(err, syscall.Kill(guests[0], syscall.SIGKILL)))
	_, err = p.Wait(t.Context())
	wantError(t, err, "stopped unexpectedly")
	<-sb.Done()
}

func TestLeftoversOfADeepTree(t *testing.T) {
	sb := localtest.Open(t, sandbox.Config{Name: "deep", Snapshots: sandbox.SnapshotConfig{When: sandbox.SnapshotNever}})
	python(t, sb, "import os\nos.mkdir('0')\nfor n in range(25000): os.mkdir(str(n + 1), 0o500); os.rename(str(n), f'{n + 1}/d')")
	must(t, errors.Join(sb.Close(), sandbox.Remove(t.Context(), localtest.Backend(t), "deep", sandbox.RemoveOptions{})))
	if _, err := os.Stat(filepath.Join(localtest.Config(t).Dir, "sandboxes", "deep")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("its folder: %v", err)
	}
}
