package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/vmtest"
)

// The tests named TestIn... run only in a layout that a test here has set up, and
// learn from these variables what to expect.
const (
	missingVariable = "CGROUP_TEST_MISSING" // the controllers that it lacks
	parentVariable  = "CGROUP_TEST_PARENT"
	placeVariable   = "CGROUP_TEST_PLACE" // a pattern for the folder that holds the freezer's home
	fixVariable     = "CGROUP_TEST_FIX"   // a part of the remedy
)

type layout struct {
	name, setup, run            string
	missing, parent, place, fix string
	user                        vmtest.User
}

const everything = "cpu freezer memory pids"

func (l layout) env() []string {
	return []string{missingVariable + "=" + l.missing, parentVariable + "=" + l.parent, placeVariable + "=" + l.place, fixVariable + "=" + l.fix}
}

// script ends by running its arguments, the tests.
func (l layout) script() string {
	if l.run == "" {
		l.run = "^TestIn"
	}
	return fmt.Sprintf("set -e\n%s\nexec $as \"$0\" -test.v -test.run '%s'", l.setup, l.run)
}

func (l layout) verify(t *testing.T, output string, ok bool) {
	t.Helper()
	if !ok || !strings.Contains(output, "--- PASS: TestInPlace") {
		t.Errorf("%s:\n%s", l.name, output)
	}
}

const asUser = `as="setpriv --reuid 1000 --regid 1000 --clear-groups"`

// TestVersion1 gives each layout child groups of the test's own, which a cgroup
// namespace makes the roots of its hierarchies.
func TestVersion1(t *testing.T) {
	testkit.Need(t, os.Geteuid() == 0, "root")
	mountinfo, err := os.Open("/proc/self/mountinfo")
	check(t, err)
	defer mountinfo.Close()
	mounted := findMounts(parseMembership(read("/proc/self/cgroup")), mountinfo, isCgroup)
	if !slices.ContainsFunc(mounted, (*hierarchy).v2) || !slices.ContainsFunc(mounted, func(h *hierarchy) bool { return slices.Contains(h.controllers, Memory) }) {
		t.Skip("this machine does not have both versions mounted")
	}
	binary := publicCopy(t)
	const unified = "mkdir unified; mount -t cgroup2 none unified\n"
	for _, l := range []layout{
		{name: "hybrid", setup: unified, place: "unified"},
		{name: "only version 1", place: "freezer"},
		{name: "root that cannot chown", setup: unified + `as="setpriv --bounding-set -chown"`, place: "unified", run: "InPlace|InFreeze"},
		{name: "user who owns the group", setup: unified + "chown -R 1000 .;" + asUser, place: "unified"},
		// The user cannot move a process into the version 2 parent, being outside it.
		{name: "user with a parent", setup: unified + "for h in *; do mkdir $h/given; chown -R 1000 $h/given; done;" + asUser, parent: "given", place: "freezer/given"},
		{name: "user with nothing", setup: unified + asUser, missing: everything, fix: "sudo install -d"},
		{name: "user with memory only", setup: "chown 1000 memory;" + asUser, missing: "cpu freezer pids", fix: "sudo install -d", run: "InPlace|InMemory"},
		{name: "parent that does not exist", setup: unified, parent: "/absent", missing: everything, fix: "create the cgroup /absent"},
		{name: "read-only", setup: "for h in *; do mount -o remount,bind,ro $h; done", missing: everything, fix: "writable"},
		{name: "not mounted", setup: "umount *", missing: everything, fix: "mount cgroup2"},
		{name: "no OOM killer above", setup: "echo 1 >memory/memory.oom_control", place: "freezer", run: "InPlace|InMemory"},
		{name: "lower quota above", setup: "echo 50000 | tee cpu*/cpu.cfs_quota_us", place: "freezer", run: "InPlace|InRemove"},
	} {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			join, mount := "set -e\n", "mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup\n"
			var dirs []string
			for _, h := range mounted {
				own, _ := h.dir(h.own)
				dir, err := os.MkdirTemp(own, "paddock-test-")
				check(t, err)
				dirs = append(dirs, dir)
				check(t, os.Chmod(dir, 0o755))
				join += fmt.Sprintf("echo 0 >'%s/cgroup.procs'\n", dir)
				if !h.v2() {
					names := strings.ReplaceAll(strings.Trim(fmt.Sprint(h.controllers), "[]"), " ", ",")
					mount += fmt.Sprintf("mkdir %s; mount -t cgroup -o %[1]s none %[1]s\n", names)
				}
			}
			defer func() { check(t, destroy(dirs, patience)) }()
			l.setup = mount + l.setup
			cmd := exec.Command("sh", "-c", join+`exec unshare --mount --cgroup sh -c "$1" "$0"`, binary, l.script())
			cmd.Env = append(os.Environ(), l.env()...)
			output, err := cmd.CombinedOutput()
			l.verify(t, string(output), err == nil)
		})
	}
}

func TestVersion2(t *testing.T) {
	const (
		own     = "own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cd $own\n"
		company = "sleep 1000 &\n"
		// As in a terminal under systemd: in a shared scope, below a slice of the user's.
		slice = own + "mkdir terminal; echo 0 >terminal/cgroup.procs\n" + company
		scope = "test.slice/run-*.scope"
	)
	layouts := []layout{
		{name: "user alone in a delegated scope", user: vmtest.Delegated, place: scope},
		{name: "root in company", setup: company, place: "test.slice", run: "InPlace|InMemory|InProcess|InFreeze"},
		{name: "root in the root group", setup: "echo 0 >/sys/fs/cgroup/cgroup.procs", place: ".", run: "InPlace"},
		{name: "root that cannot chown", setup: `as="setpriv --bounding-set -chown"`, place: scope, run: "InPlace|InProcess"},
		{name: "container", setup: `as="unshare --mount --cgroup sh /tmp/enter"; echo 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"' >/tmp/enter`, place: ".", run: "InPlace|InProcess"},
		{name: "user in a terminal", user: vmtest.Delegated, setup: slice + "echo +memory +pids >cgroup.subtree_control", place: scope, missing: "cpu", fix: "user@.service", run: "InPlace|InProcess"},
		{name: "user in company", user: vmtest.Delegated, setup: company, place: scope, missing: "cpu memory pids", fix: "systemd-run --user", run: "InPlace|InFreeze"},
		{name: "user with nothing", user: vmtest.Ordinary, missing: everything, fix: "systemd-run --user", run: "InPlace"},
		{name: "user with a parent", user: vmtest.Delegated, place: scope + "/given", run: "InPlace|InProcess",
			setup: slice + "echo +memory +pids +cpu >cgroup.subtree_control; mkdir given; export " + parentVariable + "=${own#/sys/fs/cgroup}/given"},
		{name: "user outside the parent", setup: "cd /sys/fs/cgroup; mkdir given; chown -R 1000 given;" + asUser, parent: "/given", missing: everything, fix: "a cgroup below it", run: "InPlace"},
	}
	self, err := os.Executable()
	check(t, err)
	machine := vmtest.Machine{Files: map[string]string{"/cgroup.test": self}, Swap: true}
	for _, l := range layouts {
		machine.Commands = append(machine.Commands, vmtest.Command{Args: []string{"sh", "-c", l.script(), "/cgroup.test"}, Env: l.env(), User: l.user})
	}
	t.Parallel()
	for i, result := range vmtest.Run(t, machine) {
		layouts[i].verify(t, result.Output, result.Status == 0)
	}
}

// publicCopy returns a copy of the test binary that any user can run.
func publicCopy(t *testing.T) string {
	dir, err := os.MkdirTemp("", "paddock-test-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	check(t, os.Chmod(dir, 0o755))
	self, err := os.Executable()
	check(t, err)
	path := filepath.Join(dir, "cgroup.test")
	check(t, exec.Command("install", "-m755", self, path).Run())
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
