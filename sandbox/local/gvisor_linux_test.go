package local_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/local"
	"github.com/paddock-sandbox/paddock/sandbox/sandboxtest"
)

func TestGVisorSuite(t *testing.T) {
	testkit.Slow(t) // TestGVisorAsOrdinaryUsers always runs a part
	sandboxtest.Run(t, sandboxtest.Config{Backend: localtest.GVisor(t), GVisor: true})
}

func onGVisor(t *testing.T, c sandbox.Config) *sandbox.Sandbox {
	return localtest.OpenOn(t, localtest.GVisor(t), c)
}

// whichKernel prints 1 on gVisor, whose root is always its own kind of 9p.
const whichKernel = `grep -c '^none / 9p ' /proc/mounts; true`

func TestGVisorIsTheKernel(t *testing.T) {
	wantOutput(t, localtest.Open(t, sandbox.Config{}), whichKernel, "0")
	sb := onGVisor(t, sandbox.Config{})
	wantOutput(t, sb, whichKernel, "1")
	if host, err := os.ReadFile("/proc/version"); err != nil || sh(t, sb, "cat /proc/version") == string(host) {
		t.Errorf("the sandbox has the host's version, %s (%v)", host, err)
	}
	// The host's kernel knows nothing of the command, only of runsc.
	sh(t, sb, "sleep 70010 >/dev/null 2>&1 &")
	var all string
	for _, pid := range descendants(os.Getpid()) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if all += string(text); strings.HasPrefix(string(text), "runsc-") {
			if state := proctest.Field(pid, "status", "Seccomp") + proctest.Field(pid, "status", "NoNewPrivs"); state != "21" {
				t.Errorf("%q has seccomp and no_new_privs %s", text, state)
			}
		}
	}
	if !strings.Contains(all, "runsc-sandbox") || strings.Contains(all, "70010") {
		t.Errorf("the host runs %q", all)
	}
	wantOutput(t, sb, `grep CapBnd /proc/self/status | cut -f2 | sed s/3b$/fb/; { echo >>/run/.paddock-guest; unshare -U true || mount -t tmpfs x /mnt || cat /proc/1/mem; } 2>&1 | grep -c -E 'Read-only|not permitted|denied|must be superuser'`,
		"00000000000404fb\n4")
}

func TestGVisorCPULimit(t *testing.T) {
	backend := localtest.GVisor(t)
	if slices.ContainsFunc(localtest.Open(t, sandbox.Config{}).Unenforced(), func(u sandbox.Unenforced) bool { return u.Limit == sandbox.LimitCPUs }) {
		t.Skip("this machine cannot limit processor time")
	}
	others := descendants(os.Getpid())
	sh(t, localtest.OpenOn(t, backend, sandbox.Config{Limits: sandbox.Limits{CPUs: 0.25}}), "while :; do :; done >/dev/null 2>&1 &")
	processes := slices.DeleteFunc(descendants(os.Getpid()), func(pid int) bool { return slices.Contains(others, pid) })
	used := func() (total time.Duration) {
		for _, pid := range processes {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
				user, _ := strconv.Atoi(fields[11])
				system, _ := strconv.Atoi(fields[12])
				total += time.Duration(user+system) * 10 * time.Millisecond
			}
		}
		return total
	}
	// A busy machine can only make the share smaller.
	began, before := time.Now(), used()
	testkit.Eventually(t, "it has computed", func() bool { return used()-before >= 400*time.Millisecond })
	if share := (used() - before).Seconds() / time.Since(began).Seconds(); share > 0.4 {
		t.Errorf("a busy loop got %.2f of a core under a limit of 0.25", share)
	}
}

func TestGVisorFirewall(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, "hello ", r.Host) }))
	defer server.Close()
	at := netip.MustParseAddrPort(server.Listener.Addr().String())
	policy, err := egress.ParsePolicy([]byte(`{"allow": ["allowed.test"]}`))
	must(t, err)
	sb := onGVisor(t, sandbox.Config{Egress: egress.Config{Policy: policy, Resolve: map[string]netip.AddrPort{"allowed.test": at, "denied.test": at}}})
	if got := python(t, sb, `
from urllib.request import urlopen
for host in "allowed.test", "denied.test":
    try: print(urlopen("http://" + host, timeout=30).read().decode())
    except OSError: print("refused")`); got != "hello allowed.test\nrefused" {
		t.Errorf("got %q", got)
	}
}

func TestGVisorImage(t *testing.T) {
	sb := onGVisor(t, sandbox.Config{Image: imagetest.Busybox(t, imagetest.File{Name: "greeting", Content: "hello\n"})})
	wantOutput(t, sb, "cat /greeting; "+whichKernel, "hello\n1")
}

const installPackage = `set -e; mkdir -p p/DEBIAN p/usr/bin; printf '#!/bin/sh\necho installed' > p/usr/bin/demo; chmod +x p/usr/bin/demo
printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n' > p/DEBIAN/control
{ dpkg-deb -Znone --build p demo.deb; dpkg -i demo.deb; } >&2; demo`

func TestGVisorUsersAndInstalls(t *testing.T) {
	sb := onGVisor(t, sandbox.Config{})
	if !hasRange(t) { // another id would have processes of its own to count
		wantOutput(t, sb, "setpriv --reuid 1 true 2>/dev/null || echo refused", "refused")
		return
	}
	cmd := sandbox.Shell("id -un; touch ~/own /etc/x 2>/dev/null; ls ~/own /etc/x 2>/dev/null")
	cmd.User = "user"
	res, err := sb.Run(t.Context(), cmd)
	must(t, err)
	info, err := sb.Stat(t.Context(), "/home/user/own")
	if string(res.Stdout) != "user\n/home/user/own\n" || err != nil || info.UID != 1000 {
		t.Errorf("got %q, and the file %+v (%v)", res.Stdout, info, err)
	}
	wantOutput(t, sb, installPackage, "installed")
}

// What a running command has written only through a mapping is saved too.
func TestGVisorSnapshots(t *testing.T) {
	sb := onGVisor(t, sandbox.Config{})
	sh(t, sb, "echo tool > /usr/local/tool; rm /usr/bin/tac; printf 0 > mapped; mkfifo next done")
	_, err := sb.Start(t.Context(), sandbox.Command{Args: []string{"python3", "-S", "-c", `
import mmap, os
m = mmap.mmap(os.open("mapped", os.O_RDWR), 1)
while True:
    m[0] = open("next", "rb").read()[0]
    open("done", "w").close()`}})
	must(t, err)
	for _, digit := range []string{"1", "2"} {
		sh(t, sb, "echo "+digit+" > next; cat done")
		info, err := sb.Snapshot(t.Context())
		must(t, err)
		wantOutput(t, onGVisor(t, sandbox.Config{From: info.ID}), "! test -e /usr/bin/tac && cat /usr/local/tool mapped", "tool\n"+digit)
	}
}

// Commands that share a kernel die with it, and the sandbox goes on.
func TestGVisorIsStartedAgain(t *testing.T) {
	sb := onGVisor(t, sandbox.Config{})
	sh(t, sb, "echo kept > /tmp/file")
	p, err := sb.Start(t.Context(), sandbox.Command{Args: []string{"sleep", "1000"}})
	must(t, err)
	_, err = sb.Run(t.Context(), sandbox.Command{Args: []string{strings.Repeat("x", 100_000)}})
	wantError(t, err, "xxx") // a long answer is no fault
	wantOutput(t, sb, "cat /proc/[0-9]*/comm | grep -c -x sleep", "1")
	_, err = sb.Run(t.Context(), sandbox.Shell("kill -KILL $(ls /proc/1/task | grep -v '^1$'); sleep 1000"))
	must(t, err)
	res, err := p.Wait(t.Context())
	if err != nil || res.Signal != sandbox.SIGKILL {
		t.Errorf("got %+v, %v", res, err)
	}
	wantOutput(t, sb, "cat /tmp/file; "+whichKernel, "kept\n1")
}

func TestGVisorLeftovers(t *testing.T) {
	config := localtest.Config(t)
	config.Runsc = localtest.Runsc(t)
	killOwners(t, config, localtest.GVisor(t))
}

func TestGVisorIsNeverDropped(t *testing.T) {
	runsc, named := localtest.Runsc(t), sandbox.Config{Name: "on-gvisor"}
	must(t, errors.Join(localtest.Open(t, named).Close(), onGVisor(t, named).Close()))
	t.Setenv("PATH", filepath.Dir(runsc))
	sb := localtest.Open(t, named)
	wantOutput(t, sb, whichKernel, "1")
	must(t, sb.Close())
	t.Setenv("PATH", t.TempDir())
	_, err := sandbox.Open(t.Context(), localtest.Backend(t), named)
	wantError(t, err, "has run on gVisor")

	for program, want := range map[string]string{"runsc": "find gVisor's runsc", "/bin/sh": "linked statically"} {
		_, err := local.New(local.Config{Dir: t.TempDir(), Runsc: program})
		wantError(t, err, want)
	}
	notRunsc := backendWith(t, func(c *local.Config) { c.Runsc = c.GuestPath })
	_, err = sandbox.Open(t.Context(), notRunsc, sandbox.Config{})
	wantError(t, err, "gVisor did not start: paddock-guest is started by Paddock")
}

func TestGVisorTooOld(t *testing.T) {
	const debians = "/usr/bin/runsc"
	if version, _ := exec.Command(debians, "--version").Output(); !strings.Contains(string(version), "~2022") {
		t.Skip("Debian 12's runsc is not installed")
	}
	_, err := sandbox.Open(t.Context(), backendWith(t, func(c *local.Config) { c.Runsc = debians }), sandbox.Config{})
	wantError(t, err, "too old")
}

func TestGVisorAsOrdinaryUsers(t *testing.T) {
	tests, ranges := "^TestGVisor(IsTheKernel|Firewall)$|^TestGVisorSuite$/./^(Memory|Pause|Terminal|CancelEndsTheTree|NamedKeepsFiles)$", []bool{true}
	if testkit.Thorough() {
		tests, ranges = tests+"|^TestGVisor(UsersAndInstalls|Leftovers)$|^TestGVisorSuite$/./^ForkStorm$", []bool{false, true}
	}
	_, err := exec.LookPath("newuidmap")
	testkit.Need(t, err == nil, "newuidmap")
	for _, hasRange := range ranges {
		cmd := rerun(t, asUser, tests)
		must(t, exec.Command("install", "-m755", localtest.Runsc(t), filepath.Join(cmd.Dir, "runsc")).Run())
		cmd.Env = append(cmd.Env, "PADDOCK_TEST_RUNSC="+filepath.Join(cmd.Dir, "runsc"), "PADDOCK_TEST_SLOW=1", "RANGE=", "GROUPS_GIVEN=", "PADDOCK_CGROUP=")
		want := []string{"--- PASS: TestGVisorIsTheKernel", "--- PASS: TestGVisorSuite/Processes/Pause"}
		if hasRange {
			cmd.Env = append(cmd.Env, "RANGE=tester:1000000000:65536\n", "GROUPS_GIVEN="+strings.Join(childGroups(t), " "))
		} else {
			want = append(want, "--- PASS: TestGVisorSuite/Limits/ForkStorm")
		}
		wantPass(t, cmd, want...)
	}
}
