package local_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// asUser makes the account in a mount namespace, so the machine's own files stay as they are.
const asUser = `
mkdir etc work; mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=work overlay /etc
echo 'tester:x:54321:54321::/nonexistent:/bin/sh' >> /etc/passwd
printf '%s' "$RANGE" | tee /etc/subuid > /etc/subgid
for group in $GROUPS_GIVEN; do chown -R 54321 "$group"; echo 0 > "$group/cgroup.procs"; done
exec setpriv --reuid 54321 --regid 54321 --clear-groups env HOME=/nonexistent PATH=/usr/bin:/bin "$@"`

const testerID = 54321 // as in asUser

const userTests = "^Test(Suite|Isolation.*|Install.*|Image.*|Leftovers.*|Damaged.*)$"

func TestAsAnOrdinaryUser(t *testing.T) {
	cmd := rerun(t, asUser, userTests)
	cmd.Env = append(cmd.Env, "RANGE=", "GROUPS_GIVEN=", "PADDOCK_CGROUP=")
	wantPass(t, cmd, "--- SKIP: TestSuite/Limits/Memory", "--- PASS: TestSuite/Limits/ForkStorm", "--- PASS: TestSuite/Processes/Pause", "--- PASS: TestInstallWithPip")
}

func TestAsAUserWithARangeAndCgroups(t *testing.T) {
	tests := userTests
	if !testkit.Thorough() { // those for which ids and cgroups matter most
		tests = "^Test(Isolation.*|InstallWithDpkg|Image.*|LeftoversOfAKilledOwner)$|^TestSuite$/^(Limits|Isolation|Lifecycle|Snapshots)$"
	}
	cmd := rerun(t, asUser, tests)
	_, err := exec.LookPath("newuidmap")
	testkit.Need(t, err == nil, "newuidmap")
	groups := childGroups(t)
	cmd.Env = append(cmd.Env, "RANGE=tester:1000000000:65536\n", "GROUPS_GIVEN="+strings.Join(groups, " "), "PADDOCK_CGROUP=")
	want := []string{"--- PASS: TestInstallWithDpkg", "--- PASS: TestIsolationOfUsers"}
	if len(groups) > 1 { // under v2 alone, this process's own group has no controllers to give
		want = append(want, "--- PASS: TestSuite/Limits/Memory", "--- PASS: TestSuite/Limits/CPU")
	}
	wantPass(t, cmd, want...)
}

// ownGroups returns this process's folder in each hierarchy that sandboxes use.
func ownGroups(t *testing.T, pid string) (dirs []string) {
	text, err := os.ReadFile("/proc/" + pid + "/cgroup")
	must(t, err)
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := fields[1]
		if _, err := os.Stat("/sys/fs/cgroup/unified"); hierarchy == "" && err == nil {
			hierarchy = "unified"
		}
		if strings.Contains(",,unified,memory,pids,cpu,cpu,cpuacct,freezer,", ","+hierarchy+",") && hierarchy != "cpuacct" {
			dirs = append(dirs, filepath.Join("/sys/fs/cgroup", hierarchy, fields[2]))
		}
	}
	return dirs
}

// childGroups makes groups below the test's own. Removing them shows that nothing was left in them.
func childGroups(t *testing.T) (dirs []string) {
	for _, own := range ownGroups(t, "self") {
		dir := filepath.Join(own, fmt.Sprint("paddock-test-", os.Getpid()))
		must(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() {
			testkit.Eventually(t, dir+" is empty", func() bool { return os.Remove(dir) == nil })
		})
		dirs = append(dirs, dir)
	}
	return dirs
}
