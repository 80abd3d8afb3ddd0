package local_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/vmtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// TestOnDebiansKernel runs a part of these tests on Linux 6.1 with only cgroup v2.
func TestOnDebiansKernel(t *testing.T) {
	limited := []string{
		"TestSuite/Limits/Memory", "TestSuite/Limits/CPU", "TestSuite/Limits/ForkStorm", "TestSuite/Limits/Disk",
		"TestSuite/Processes/Pause", "TestSuite/Commands/CancelEndsTheTree", "TestSuite/Lifecycle/NamedKeepsFiles",
		"TestSuite/Isolation/SurvivesItsWorkload", "TestLeftoversOfAKilledOwner", "TestIsolationByNamespaces", "TestIsolationOfTheGuest",
	}
	runs := []struct {
		user       vmtest.User
		unenforced string
		tests      []string
	}{
		{vmtest.Root, "", append([]string{"TestIsolationBySeccomp"}, limited...)},
		{vmtest.Delegated, "", limited},
		{vmtest.Ordinary, "memory cpus processes", []string{"TestSuite/Processes/Pause"}},
	}
	if !testkit.Thorough() {
		runs = runs[1:2]
		runs[0].tests = []string{"TestSuite/Limits/Memory", "TestSuite/Limits/ForkStorm", "TestSuite/Processes/Pause"}
	}
	self, err := os.Executable()
	must(t, err)
	machine := vmtest.Machine{
		Files:    map[string]string{"/test/local.test": self, "/test/guest": localtest.Config(t).GuestPath},
		Packages: strings.Fields("bash dpkg diffutils e2fsprogs findutils grep libc-bin python3 sed uidmap"),
		Swap:     true, Timeout: 9 * time.Minute,
	}
	for i, run := range runs {
		runs[i].tests = append(run.tests, "TestInVM")
		pattern := "^" + strings.ReplaceAll(strings.Join(runs[i].tests, "$|^"), "/", "$/^") + "$"
		machine.Commands = append(machine.Commands, vmtest.Command{
			Args: []string{"/test/local.test", "-test.v", "-test.run", pattern}, User: run.user,
			Env: []string{"PADDOCK_GUEST=/test/guest", "CI=true", "UNENFORCED=" + run.unenforced},
		})
	}
	for i, result := range vmtest.Run(t, machine) {
		for _, name := range runs[i].tests {
			if !strings.Contains(result.Output, "--- PASS: "+name+" ") {
				t.Errorf("run %d: %s did not pass", i, name)
			}
		}
		if t.Logf("run %d:\n%s", i, result.Output); result.Status != 0 {
			t.Errorf("run %d ended with status %d", i, result.Status)
		}
	}
}

func TestInVM(t *testing.T) {
	if !vmtest.Inside() {
		t.Skip("TestOnDebiansKernel runs this one")
	}
	sb := localtest.Open(t, sandbox.Config{})
	wantOutput(t, sb, installPackage, "installed")
	var names []string
	for _, u := range sb.Unenforced() {
		if names = append(names, fmt.Sprint(u.Limit)); !strings.Contains(u.Reason, "systemd-run --user") {
			t.Errorf("the %s limit has no remedy: %s", u.Limit, u.Reason)
		}
	}
	if got := strings.Join(names, " "); got != os.Getenv("UNENFORCED") {
		t.Errorf("not enforced: %q", got)
	}
}
