package cgroup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

var background = context.Background()

// owner opens an owner in the layout, and checks in the end that it leaves nothing.
func owner(t *testing.T, needs ...Controller) *Owner {
	t.Helper()
	missing, ok := os.LookupEnv(missingVariable)
	if !ok {
		t.Skip("run by TestVersion1 and TestVersion2")
	}
	for _, c := range needs {
		if listed(missing, " ", c) {
			t.Skipf("this layout has no %s", c)
		}
	}
	o := Open(os.Getenv(parentVariable))
	t.Cleanup(func() {
		check(t, o.Close())
		wantGone(t, o.Dirs())
	})
	return o
}

func wantGone(t *testing.T, dirs []string) {
	t.Helper()
	if i := slices.IndexFunc(dirs, exists); i >= 0 {
		t.Errorf("%s is still there", dirs[i])
	}
}

func started(t *testing.T, o *Owner, name string, limits Limits) *box {
	t.Helper()
	b, err := start(o, name, limits)
	check(t, err)
	t.Cleanup(func() {
		check(t, b.Remove())
		_ = b.guest.Wait()
	})
	b.do(t, request{})
	return b
}

func (b *box) do(t *testing.T, req request) reply {
	t.Helper()
	rep, err := b.ask(req)
	check(t, err)
	return rep
}

func dead(pid int) bool {
	stat := read(fmt.Sprintf("/proc/%d/stat", pid))
	return stat == "" || strings.Contains(stat, ") Z ")
}

func TestInPlace(t *testing.T) {
	for range 2 { // the second finds the process where the first has moved it
		o := owner(t)
		var missing []string
		for c, reason := range o.Missing() {
			missing = append(missing, string(c))
			if reason.Why == "" || !strings.Contains(reason.Fix, os.Getenv(fixVariable)) {
				t.Errorf("%s: %s", c, reason)
			}
		}
		slices.Sort(missing)
		if strings.Join(missing, " ") != os.Getenv(missingVariable) {
			t.Fatalf("missing: %v", o.Missing())
		}
		g, err := o.New("tasks", Limits{}, os.Geteuid())
		check(t, err)
		for c, err := range map[Controller]error{
			Memory:  second(o.New("m", Limits{Memory: 1 << 30}, os.Geteuid())),
			CPU:     second(o.New("c", Limits{CPUs: 1}, os.Geteuid())),
			Pids:    second(o.New("p", Limits{Processes: 1}, os.Geteuid())),
			Freezer: g.Freeze(background),
		} {
			refusal, refused := errors.AsType[*MissingError](err)
			if refused != slices.Contains(missing, string(c)) || refused && refusal.Controller != c || !refused && err != nil {
				t.Errorf("using %s: %v", c, err)
			}
		}
		if want := os.Getenv(placeVariable); want != "" {
			got, _, _ := strings.Cut(g.at[Freezer].dir, "/paddock-")
			if ok, _ := path.Match(path.Join("/sys/fs/cgroup", want), got); !ok {
				t.Errorf("the freezer is %s, want it in %s", g.at[Freezer].dir, want)
			}
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestInMemory(t *testing.T) {
	o := owner(t, Memory)
	b, neighbour := started(t, o, "hog", Limits{Memory: 24 << 20}), started(t, o, "neighbour", Limits{Memory: 24 << 20})
	const take = "exec dd if=/dev/zero of=/dev/null count=1 status=none bs="
	if rep := b.do(t, request{take + "64M", true}); rep.Status.Signal() != syscall.SIGKILL {
		t.Errorf("the hog ended with %+v", rep)
	}
	if rep := b.do(t, request{take + "8M", true}); rep.Status != 0 || rep.Errno != 0 {
		t.Errorf("a modest command ended with %+v", rep)
	}
	if kills, refusals := b.Events(); kills != 1 || refusals != 0 {
		t.Errorf("events: %d, %d", kills, refusals)
	}
	if kills, _ := neighbour.Events(); kills != 0 {
		t.Errorf("the neighbour has %d kills", kills)
	}
	neighbour.do(t, request{Script: "dd if=/dev/zero bs=12M count=1 | sleep 1000"})
	testkit.Eventually(t, "the memory is counted", func() bool { return neighbour.Usage().Memory >= 12<<20 })
}

func TestInSockets(t *testing.T) {
	o := owner(t, Memory)
	self, err := os.Executable()
	check(t, err)
	req := request{"CGROUP_TEST_ROLE=flood exec " + self, true}
	if rep := started(t, o, "free", Limits{}).do(t, req); rep.Status.ExitStatus() != 7 {
		t.Fatalf("without a limit: %+v", rep)
	}
	if rep := started(t, o, "held", Limits{Memory: 24 << 20}).do(t, req); rep.Status != 0 && rep.Status.Signal() != syscall.SIGKILL {
		t.Errorf("with a limit: %+v", rep)
	}
}

func TestInProcesses(t *testing.T) {
	b := started(t, owner(t, Pids), "storm", Limits{Processes: 3})
	for i, want := range []syscall.Errno{0, 0, 0, syscall.EAGAIN} {
		if rep := b.do(t, request{Script: "exec sleep 1000"}); rep.Errno != want {
			t.Errorf("process %d: %+v", i+1, rep)
		}
	}
	if _, refusals := b.Events(); refusals != 1 || b.Usage().Processes != 3 {
		t.Errorf("%d refusals, %+v", refusals, b.Usage())
	}
}

func TestInCPU(t *testing.T) {
	b := started(t, owner(t, CPU), "spin", Limits{CPUs: 0.1})
	begin := time.Now()
	b.do(t, request{Script: "while :; do :; done"})
	testkit.Eventually(t, "it has computed", func() bool { return b.Usage().CPU > 60*time.Millisecond })
	// A busy machine can only make the share smaller.
	if share := b.Usage().CPU.Seconds() / time.Since(begin).Seconds(); share > 0.25 {
		t.Errorf("it had %.2f of a core", share)
	}
}

func TestInFreeze(t *testing.T) {
	b := started(t, owner(t, Freezer), "spin", Limits{})
	pid := b.do(t, request{Script: "while :; do echo >/dev/null; done"}).Pid
	for range 2 {
		check(t, b.Freeze(background))
		time.Sleep(20 * time.Millisecond) // the last moments are still being counted
		before := b.Usage().CPU
		b.do(t, request{}) // the guest answers
		time.Sleep(50 * time.Millisecond)
		if after := b.Usage().CPU; after != before {
			t.Errorf("it ran for %v while frozen", after-before)
		}
		check(t, b.Thaw())
		testkit.Eventually(t, "it runs again", func() bool { return b.Usage().CPU > before+5*time.Millisecond })
	}
	check(t, b.Freeze(background))
	check(t, b.Remove())
	testkit.Eventually(t, "the frozen process is dead", func() bool { return dead(pid) })
	if err := b.Freeze(background); err == nil {
		t.Error("a removed group was frozen")
	}
}

func TestInRemove(t *testing.T) {
	o := owner(t, Pids, CPU)
	descriptors := func() int { entries, _ := os.ReadDir("/proc/self/fd"); return len(entries) }
	neighbour := started(t, o, "neighbour", Limits{})
	bystander := neighbour.do(t, request{Script: "exec sleep 1000"}).Pid

	before := descriptors()
	g, err := o.New("idle", Limits{}, os.Geteuid())
	check(t, err)
	g.Started()
	if held := descriptors() - before; held > 2 {
		t.Errorf("a group holds %d descriptors", held)
	}
	check(t, g.Remove())
	if held := descriptors() - before; held != 0 {
		t.Errorf("%d descriptors are left", held)
	}

	b := started(t, o, "storm", Limits{Processes: 20, CPUs: 1})
	if _, err := o.New("storm", Limits{}, os.Geteuid()); !errors.Is(err, os.ErrExist) {
		t.Errorf("a second group of one name: %v", err)
	}
	b.do(t, request{Script: "exec 2>&-; while :; do (setsid sleep 1000 &); done"})
	testkit.Eventually(t, "forks are refused", func() bool { _, refusals := b.Events(); return refusals > 0 })
	dirs := b.dirs
	check(t, b.Remove())
	wantGone(t, dirs)
	successor := started(t, o, "storm", Limits{})
	check(t, b.Remove())
	successor.do(t, request{})
	if dead(bystander) {
		t.Error("the neighbour's process was killed")
	}
}

func TestInDeathOfOwner(t *testing.T) {
	o := owner(t, Freezer)
	// Folders that only look like an owner's.
	var strangers []string
	for _, name := range []string{"paddock-notes", "paddock-1-0123456789abcdef0", "paddock-01-0123456789abcdef"} {
		dir := path.Join(path.Dir(o.Dirs()[0]), name)
		check(t, os.Mkdir(dir, 0o755))
		defer os.Remove(dir)
		strangers = append(strangers, dir)
	}
	for name, clean := range map[string]func(dirs []string) error{
		"janitor": RemoveAll,
		"sweep":   func([]string) error { return o.Sweep() },
	} {
		cmd := role("owner")
		_, err := cmd.StdinPipe()
		check(t, err)
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		var left orphan
		check(t, json.NewDecoder(out).Decode(&left))
		check(t, o.Sweep())
		if dead(left.Pid) || !exists(left.Dirs[0]) {
			t.Fatal("a live owner was swept")
		}
		check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		testkit.Eventually(t, "the "+name+" is done", func() bool { return clean(left.Dirs) == nil && dead(left.Pid) })
		wantGone(t, left.Dirs)
		check(t, clean(left.Dirs))
	}
	for _, dir := range append(strangers, path.Dir(o.Dirs()[0])) {
		if err := RemoveAll([]string{dir}); err == nil || !exists(dir) {
			t.Errorf("RemoveAll of %s: %v", dir, err)
		}
	}
}

func TestInCrowd(t *testing.T) {
	want := len(owner(t, Pids).Dirs())
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 10 {
				o := Open(os.Getenv(parentVariable))
				swept := o.Sweep()
				_, err := o.New("a", Limits{Processes: 1}, os.Geteuid())
				if err := errors.Join(swept, err, o.Close()); err != nil || len(o.Dirs()) != want {
					t.Errorf("%v, missing %v", err, o.Missing())
				}
			}
		})
	}
	wg.Wait()
}
