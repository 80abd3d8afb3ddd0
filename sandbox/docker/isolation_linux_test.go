package docker_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/rig"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/sandbox/docker"
)

func TestContainerIsConfined(t *testing.T) {
	open(t, backend(t, docker.Config{}), sandbox.Config{Limits: sandbox.Limits{Memory: 96 << 20, CPUs: 0.5, Processes: 100}})
	const format = `{{with .HostConfig}}{{.NetworkMode}} {{.LogConfig.Type}} {{.Privileged}} {{.CapDrop}} {{.Memory}} {{.CpuQuota}} {{.PidsLimit}}{{end}}{{range .Mounts}} {{.Type}}{{end}}`
	equal(t, "its settings", cli(t, "inspect", "--format", format, cli(t, "ps", "--quiet")),
		"none none false [ALL] 134217728 50000 148 volume volume")
}

func TestPrivileges(t *testing.T) {
	forEachUser(t, func(t *testing.T, b *docker.Backend, root bool) {
		sb := open(t, b, sandbox.Config{})
		who, capabilities := "uid=1000(user) gid=1000(user) groups=1000(user) /home/user", "0000000000000000"
		if root {
			who, capabilities = "uid=0(root) gid=0(root) groups=0(root) /root", "00000000000404db"
		}
		equal(t, "the user", sh(t, sb, `touch ~/file; echo $(id) $HOME`), who)
		equal(t, "its capabilities", sh(t, sb, `awk '/^Cap(Prm|Eff|Bnd)/ {print $2}' /proc/self/status | sort -u`), capabilities)
		equal(t, "no_new_privs", sh(t, sb, `awk '/^NoNewPrivs/ {print $2}' /proc/self/status`), "1")
		equal(t, "the ids of the guest's threads, and whether any can have CAP_NET_ADMIN", python(t, sb, `
import glob
threads = [dict(line.split(":", 1) for line in open(name)) for name in glob.glob("/proc/1/task/*/status")]
print({id for t in threads for id in t["Uid"].split()[:3]}, any(int(t[set], 16) >> 12 & 1 for t in threads for set in t if set.startswith("Cap")))`),
			"{'65535'} False")

		must(t, errors.Join(sb.WriteFile(t.Context(), "a/b/file", nil), sb.MakeDir(t.Context(), "a/c")))
		equal(t, "files that are not the user's", sh(t, sb, `find /workspace ! -user $(id -u) -o ! -group $(id -g)`), "")
		res, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"id", "-u"}, User: "nobody"})
		if root {
			must(t, err)
			equal(t, "another user", string(res.Stdout), "65534\n")
		} else if failsSaying(t, err, `"nobody"`, "--root"); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v is not ErrUnsupported", err)
		}
	})
}

func TestGuestIsOutOfReach(t *testing.T) {
	forEachUser(t, func(t *testing.T, b *docker.Backend, _ bool) {
		sb := open(t, b, sandbox.Config{})
		equal(t, "what worked", python(t, sb, `
import ctypes, os, resource, socket
libc = ctypes.CDLL(None)
def attempt(what, action):
    try:
        if action() != -1: print(what)
    except (OSError, ValueError): pass
threads = [int(t) for t in os.listdir("/proc/1/task")]
assert len(threads) > 40
for t in threads:
    if t != 1: attempt("signal", lambda: os.kill(t, 0))
    attempt("trace", lambda: libc.ptrace(0x4206, t, 0, 0))
    attempt("renice", lambda: os.setpriority(os.PRIO_PROCESS, t, 19))
    attempt("pin", lambda: os.sched_setaffinity(t, {0}))
    attempt("limit", lambda: resource.prlimit(t, resource.RLIMIT_NOFILE, (1, 1)))
for name in ["mem", "environ", "maps", "root/tmp", "cwd/."] + [f"fd/{n}" for n in range(20)]:
    attempt(name, lambda: os.open("/proc/1/" + name, os.O_RDONLY | os.O_NONBLOCK))
attempt("its id", lambda: os.setuid(65535))
attempt("its program", lambda: os.open("/.paddock/new", os.O_CREAT))
attempt("its folder", lambda: os.rename("/.paddock", "/moved"))
attempt("its priority", lambda: os.setpriority(os.PRIO_PROCESS, 0, 0))
attempt("a namespace", lambda: libc.unshare(0x10000000))
attempt("the firewall", lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12))
def listen():
    s = socket.socket()
    s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1); s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    s.bind(("127.0.0.1", 65001)); s.listen()
attempt("its port", listen)
attempt("a control", lambda: os.kill(os.getpid(), 0))`), "a control")

		targets := []string{"mem", "environ", "maps"}
		for fd := range 12 {
			targets = append(targets, fmt.Sprint("fd/", fd))
		}
		for _, target := range targets {
			sh(t, sb, "ln -sfn /proc/self/"+target+" link")
			if content, err := sb.ReadFile(t.Context(), "link"); err == nil {
				t.Errorf("read %.40q from the guest's %s", content, target)
			}
		}
		sh(t, sb, "ln -sfn /proc/self/fd link")
		_, err := sb.List(t.Context(), "link")
		failsSaying(t, err, "/proc")
		failsSaying(t, sb.Download(t.Context(), "link", filepath.Join(t.TempDir(), "copy")), "/proc")
		equal(t, "a later command", sh(t, sb, "echo alive"), "alive")
	})
}

func TestFileCallsHaveTheWorkloadsRights(t *testing.T) {
	sb, ctx := open(t, backend(t, docker.Config{Image: rig.Busybox}), sandbox.Config{}), t.Context()
	cli(t, "exec", cli(t, "ps", "--quiet"), "sh", "-c", "umask 77; echo secret > /etc/shadow")
	sh(t, sb, "ln -s /etc/shadow secret; ln -s /etc/passwd accounts; mkdir locked; echo text > locked/file; chmod 0 locked/file locked")
	check := func() {
		_, secret := sb.ReadFile(ctx, "secret")
		_, locked := sb.ReadFile(ctx, "locked/file")
		for what, err := range map[string]error{
			"read root's file": secret, "read a locked file": locked, "write": sb.WriteFile(ctx, "accounts", nil),
			"make a folder": sb.MakeDir(ctx, "/usr/new"), "remove": sb.Remove(ctx, "/etc/passwd"), "move": sb.Move(ctx, "/etc/shadow", "/tmp/x"),
		} {
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("%s: %v", what, err)
			}
		}
	}
	check()
	_, err := sb.Snapshot(ctx) // which must read the locked file
	must(t, err)
	for range 20 { // on whichever threads that used
		check()
	}
}

func TestUserInstallsPackages(t *testing.T) {
	sb := open(t, backend(t, docker.Config{}), sandbox.Config{})
	equal(t, "the programs", sh(t, sb, `set -e; exec 3>&1 >&2
mkdir -p js py/demo-1.dist-info
echo '{"name": "demo", "version": "1.0.0", "bin": {"from-npm": "main.js"}}' > js/package.json
printf '#!/usr/bin/env node\nconsole.log("npm")' > js/main.js
echo 'def main(): print("pip")' > py/demo.py
(cd py/demo-1.dist-info; touch RECORD; printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > METADATA
 printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > WHEEL; printf '[console_scripts]\nfrom-pip = demo:main\n' > entry_points.txt)
(cd py; python3 -m zipfile -c ../demo-1-py3-none-any.whl *)
npm install --global --offline --no-audit ./js & pip install --no-index demo-1-py3-none-any.whl; wait
{ from-npm; from-pip; } >&3`), "npm\npip")
}

func hitLimit(t *testing.T, err error, want sandbox.Limit) {
	t.Helper()
	if limit, ok := errors.AsType[*sandbox.LimitError](err); !ok || limit.Limit != want {
		t.Errorf("got the error %v, want the %s limit", err, want)
	}
}

// Each of these processes is smaller than the guest, which Linux would otherwise kill first.
func TestGuestOutlivesSmallHogs(t *testing.T) {
	sb := open(t, backend(t, docker.Config{Image: rig.Busybox}), sandbox.Config{Limits: sandbox.Limits{Memory: 16 << 20}})
	// Each holds a megabyte, and waits for the next. The first to fail ends them all.
	must(t, sb.WriteFile(t.Context(), "hog", []byte(`held=$(printf %01000000d 0) && [ $1 -lt 200 ] && sh hog $(($1 + 1)); kill -KILL 0`)))
	_, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"sh", "hog", "0"}, Timeout: time.Minute})
	hitLimit(t, err, sandbox.LimitMemory)
	equal(t, "a later command", sh(t, sb, "echo alive"), "alive")
}

func TestGuestWorksAtTheProcessLimit(t *testing.T) {
	sb := open(t, backend(t, docker.Config{}), sandbox.Config{Limits: sandbox.Limits{Processes: 32, CPUs: 0.5}})
	storm, err := sb.Start(t.Context(), sandbox.Command{Args: []string{"python3", "-S", "-c", `
import os, socket
for _ in range(100):
    try: child = os.fork()
    except OSError: break
    if not child:
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        while True: resolver.sendto(b"?", ("169.254.0.53", 53))
open("full", "w")
os.wait()`}})
	must(t, err)
	testkit.Eventually(t, "the limit is reached", func() bool { _, err := sb.Stat(t.Context(), "full"); return err == nil })
	_, err = sb.Run(t.Context(), sandbox.Shell("true"))
	hitLimit(t, err, sandbox.LimitProcesses)
	errs := make(chan error)
	for i := range 200 {
		go func() { errs <- sb.WriteFile(t.Context(), fmt.Sprint("file", i), make([]byte, 50_000)) }()
	}
	for range 200 {
		must(t, <-errs)
	}
	_, err = sb.Snapshot(t.Context())
	must(t, errors.Join(err, storm.Kill(t.Context())))
	// Those processes were orphans, so only the guest can have reaped them.
	testkit.Eventually(t, "only the guest and this command are left", func() bool { return sh(t, sb, "set -- /proc/[0-9]*; echo $#") == "2" })
}

func TestMappedIDsMakeRootTheDefault(t *testing.T) {
	socket := t.TempDir() + "/s"
	must(t, os.Symlink(strings.TrimPrefix(rig.Docker(t, "--userns-remap=default").Host, "unix://"), socket))
	b := backend(t, docker.Config{Host: "unix://" + socket, Image: rig.Busybox})
	sb := open(t, b, sandbox.Config{})
	equal(t, "the user, and whether it is the machine's", sh(t, sb, `touch /etc/new; id -u; awk '{print $2 == 0}' /proc/self/uid_map`), "0\n0")
	must(t, errors.Join(sb.Close(), os.Remove(socket), os.Symlink(strings.TrimPrefix(rig.Docker(t).Host, "unix://"), socket)))
	b.HangUp()
	equal(t, "the user once the engine no longer maps ids", sh(t, open(t, b, sandbox.Config{}), "id -u"), "1000")
}
