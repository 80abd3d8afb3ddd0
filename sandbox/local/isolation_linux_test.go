package local_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func python(t *testing.T, sb *sandbox.Sandbox, source string) string {
	t.Helper()
	_, err := os.Stat("/usr/bin/python3")
	testkit.Need(t, err == nil, "/usr/bin/python3")
	must(t, sb.WriteFile(t.Context(), "/tmp/probe.py", []byte(source)))
	return strings.TrimSpace(sh(t, sb, "python3 /tmp/probe.py"))
}

func TestIsolationByNamespaces(t *testing.T) {
	sb := localtest.Open(t, sandbox.Config{})
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		if theirs := sh(t, sb, "readlink /proc/self/ns/"+kind); theirs == ours+"\n" {
			t.Errorf("the sandbox shares the host's %s namespace", kind)
		}
	}
	if outside := strings.Fields(sh(t, sb, "cat /proc/self/uid_map"))[1]; outside == "0" {
		t.Error("the sandbox's root is the host's")
	}
	wantOutput(t, sb, `grep -E '^(NoNewPrivs|Seccomp|CapBnd|CapAmb|SigIgn):' /proc/self/status | tr -d '\t' | xargs`,
		"SigIgn:0000000000000000 CapBnd:00000000000404fb CapAmb:0000000000000000 NoNewPrivs:1 Seccomp:2")
	wantOutput(t, sb, `tail -n +3 /proc/net/dev | grep -v -E '^ *(sit0|tunl0|ip6tnl0):' | cut -d: -f1 | xargs`, "lo")
	wantOutput(t, sb, "ls /dev | xargs", "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero")
}

func TestIsolationFromTheHostsFilesAndEnvironment(t *testing.T) {
	t.Setenv("HOST_SECRET", "hunter2")
	// A descriptor that the host's process leaks must stop at the guest.
	leaked, err := unix.Open("/", unix.O_RDONLY, 0)
	must(t, err)
	defer func() { must(t, unix.Close(leaked)) }()
	sb := localtest.Open(t, sandbox.Config{})
	wantOutput(t, sb, "exec ls /proc/self/fd", "0\n1\n2\n3")
	wantOutput(t, sb, "cat /proc/*/environ 2>/dev/null | grep -c hunter2; ls -A /root /home/* /run /tmp /sys /mnt /opt | grep -v : | xargs", "0\nlock paddock")
	wantOutput(t, sb, "ls -d "+localtest.Config(t).Dir+" /etc/shadow /etc/ssh /etc/environment /etc/machine-id 2>/dev/null; cat /proc/cmdline /proc/keys", "")

	address := fmt.Sprint("paddock-test-", os.Getpid())
	listener, err := net.Listen("unix", "@"+address)
	must(t, err)
	defer func() { _ = listener.Close() }()
	if got := python(t, sb, `import errno, socket; print(errno.errorcode[socket.socket(socket.AF_UNIX).connect_ex("\0`+address+`")])`); got != "ECONNREFUSED" {
		t.Errorf("connecting to the host's abstract socket: %s", got)
	}
}

// Each call has arguments that name nothing, so it would be harmless if it were let through.
func TestIsolationBySeccomp(t *testing.T) {
	source := "import ctypes, errno, os\ncall = ctypes.CDLL(None, use_errno=True).syscall\n" +
		"def attempt(name, *args):\n" +
		"    print(name, 'done' if call(*map(ctypes.c_long, args)) >= 0 else errno.errorcode[ctypes.get_errno()])\n"
	var want []string
	for _, c := range []struct {
		name, errno string
		args        []int64
	}{
		{"mount", "EPERM", []int64{unix.SYS_MOUNT, 0, 0, 0, 0, 0}},
		{"user namespace", "EPERM", []int64{unix.SYS_UNSHARE, unix.CLONE_NEWUSER}},
		{"unshare files", "done", []int64{unix.SYS_UNSHARE, unix.CLONE_FILES}},
		{"setns", "EPERM", []int64{unix.SYS_SETNS, -1, 0}},
		{"bpf", "EPERM", []int64{unix.SYS_BPF, -1, 0, 0}},
		{"io_uring", "EPERM", []int64{unix.SYS_IO_URING_SETUP, 0, 0}},
		{"keyctl", "EPERM", []int64{unix.SYS_KEYCTL, -1}},
		{"perf", "EPERM", []int64{unix.SYS_PERF_EVENT_OPEN, 0, 0, 0, 0, 0}},
		{"TIOCSTI", "EPERM", []int64{unix.SYS_IOCTL, -1, unix.TIOCSTI, 0}},
		{"TIOCSTI with high bits", "EPERM", []int64{unix.SYS_IOCTL, -1, 1<<32 | unix.TIOCSTI, 0}},
		{"TIOCLINUX", "EPERM", []int64{unix.SYS_IOCTL, -1, unix.TIOCLINUX, 0}},
		{"other ioctl", "EBADF", []int64{unix.SYS_IOCTL, -1, unix.TIOCGWINSZ, 0}},
		{"vsock", "EAFNOSUPPORT", []int64{unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM, 0}},
		{"kernel crypto", "EAFNOSUPPORT", []int64{unix.SYS_SOCKET, unix.AF_ALG, unix.SOCK_SEQPACKET, 0}},
		{"netfilter", "EPROTONOSUPPORT", []int64{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER}},
		{"MPTCP", "EPROTONOSUPPORT", []int64{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP}},
		{"TCP", "done", []int64{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_CLOEXEC, 0}},
		{"AIO", "ENOSYS", []int64{unix.SYS_IO_SETUP, 0, 0}},
		{"lease", "EINVAL", []int64{unix.SYS_FCNTL, -1, unix.F_SETLEASE, 0}},
		{"unknown call", "ENOSYS", []int64{unix.SYS_OPEN_TREE_ATTR, -1, 0, 0, 0, 0}},
		{"the guest's id", "EPERM", []int64{unix.SYS_SETRESUID, -1, -1, 65535}},
	} {
		source += fmt.Sprintf("attempt(%q, %s)\n", c.name, strings.ReplaceAll(strings.Trim(fmt.Sprint(c.args), "[]"), " ", ", "))
		want = append(want, c.name+" "+c.errno)
	}
	// The filter cannot see these flags, so the namespace's own limit must refuse them.
	source += fmt.Sprintf("args = (ctypes.c_uint64 * 8)(%d)\nattempt('clone3', %d, ctypes.addressof(args), 64)\n", unix.CLONE_NEWUSER, unix.SYS_CLONE3)
	want = append(want, "clone3 ENOSPC")
	if got := python(t, localtest.Open(t, sandbox.Config{}), source); got != strings.Join(want, "\n") {
		t.Errorf("got:\n%s\nwant:\n%s", got, strings.Join(want, "\n"))
	}
}

// Of the guest's processes, the workload has a number only for the first of its own namespace.
func TestIsolationOfTheGuest(t *testing.T) {
	sb := localtest.Open(t, sandbox.Config{})
	wantOutput(t, sb, "ls -A /proc/1; echo $PPID; cd /proc; set -- [0-9]*; echo $#", "0\n2")
	got := python(t, sb, `
import ctypes, os, resource
libc = ctypes.CDLL(None, use_errno=True)
def trace():
    if libc.ptrace(0x4206, 1, 0, 0): raise OSError
for name, act in {
    "trace": trace,
    "limit": lambda: resource.prlimit(1, resource.RLIMIT_CPU, (0, 0)),
    "slow down": lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
    "pin": lambda: os.sched_setaffinity(1, {0}),
    "set a sysctl": lambda: open("/proc/sys/kernel/shmmax", "w"),
    "allow namespaces": lambda: open("/proc/sys/user/max_user_namespaces", "w"),
    "make a device": lambda: os.mknod("/tmp/null", 0o20600, os.makedev(1, 3)),
    "touch a device": lambda: os.utime("/dev/null"),
    "replace ptmx": lambda: os.unlink("/dev/ptmx"),
    "open the caller's terminal": lambda: open("/dev/tty"),
}.items():
    try: act(); print("could", name)
    except OSError: pass`)
	if got != "" {
		t.Error(got)
	}
}

// Until a command executes, it is a copy of the guest, whose program and descriptors
// are behind /proc/self. The workload can plant links there for the caller to use.
func TestIsolationFromLinksIntoTheGuest(t *testing.T) {
	sb, ctx := localtest.Open(t, sandbox.Config{}), t.Context()
	sh(t, sb, "ln -s /proc/self/exe program; printf '#!/proc/self/exe\n' > script; chmod +x script; for n in $(seq 0 40); do ln -s /proc/self/fd/$n fd$n; done")
	for _, program := range []string{"./program", "./script"} {
		_, err := sb.Run(ctx, sandbox.Command{Args: []string{program}})
		wantError(t, err, "permission denied")
	}
	if _, err := sb.ReadFile(ctx, "program"); err == nil {
		t.Error("the guest's program can be read")
	}
	if sb.WriteFile(ctx, "program", []byte("x")) == nil {
		t.Error("the guest's program can be written")
	}
	for n := range 41 {
		link := fmt.Sprint("fd", n)
		_, enterErr := sb.Run(ctx, sandbox.Command{Args: []string{"/bin/true"}, Dir: link})
		_, runErr := sb.Run(ctx, sandbox.Command{Args: []string{"./" + link + strings.Repeat("/..", 12) + localtest.Config(t).GuestPath}})
		_, listErr := sb.List(ctx, link)
		if enterErr == nil || runErr == nil || listErr == nil {
			t.Errorf("descriptor %d of the guest is within reach: %v, %v, %v", n, enterErr, runErr, listErr)
		}
	}
}

func TestIsolationOfUsers(t *testing.T) {
	sb := localtest.Open(t, sandbox.Config{})
	cmd := sandbox.Shell("id -un >/dev/stdout; echo $HOME; touch ~/own; touch /etc/x 2>/dev/null || echo refused")
	cmd.User = "user"
	res, err := sb.Run(t.Context(), cmd)
	if !hasRange(t) {
		wantError(t, err, "single user id")
		t.Skip("this user has no range of ids")
	}
	must(t, err)
	if got := string(res.Stdout) + string(res.Stderr); got != "user\n/home/user\nrefused\n" {
		t.Errorf("got %q", got)
	}
	wantOutput(t, sb, "useradd -m builder; su builder -c 'id -un'; runuser -u user -- id -un", "builder\nuser")
}

// A command can be stopped between its fork and its exec, while the guest waits for it.
func TestIsolationFromAWorkloadThatStopsEverything(t *testing.T) {
	sb := localtest.Open(t, sandbox.Config{})
	stopper, err := sb.Start(t.Context(), sandbox.Shell("while :; do kill -STOP -1; done 2>/dev/null"))
	must(t, err)
	for range 15 {
		_, _ = sb.Run(t.Context(), sandbox.Command{Args: []string{"true"}, Timeout: 50 * time.Millisecond})
	}
	must(t, stopper.Kill(t.Context()))
	wantOutput(t, sb, "echo alive", "alive")
}

// Linux counts these for each user of the host, and so across sandboxes.
func TestIsolationOfDescriptorsInFlight(t *testing.T) {
	if hasRange(t) {
		t.Skip("the guest has an id of its own")
	}
	if os.Getuid() != testerID {
		t.Skip("this test would disturb the user's other programs")
	}
	python(t, localtest.Open(t, sandbox.Config{}), `
import os, socket, time
pairs = []
try:
    while len(pairs) < 200:
        pairs.append(socket.socketpair())
        socket.send_fds(pairs[-1][0], [b"x"], [0] * 250)
except OSError: pass
if not os.fork(): time.sleep(1000)`)
	wantOutput(t, localtest.Open(t, sandbox.Config{}), "cat /proc/self/oom_score_adj", "1000")
}

// These two change /usr, in a mount namespace of their own.
func TestHostsPrivateFilesInUsr(t *testing.T) {
	wantPass(t, rerun(t, `
mkdir upper work; mount -t overlay -o lowerdir=/usr,upperdir=upper,workdir=work overlay /usr
mkdir -m 700 /usr/private; echo secret | tee /usr/private/key /usr/local/key >/dev/null; chmod 640 /usr/local/key
mkdir -p /usr/home/someone; touch /usr/home/someone/notes
HOME=/usr/home/someone USR_TEST=private exec "$@"`, "^TestInUsr$"), "--- PASS: TestInUsr")
}

func TestMountsBelowUsr(t *testing.T) {
	wantPass(t, rerun(t, `mount -t tmpfs -o mode=777 none /usr/share/man; touch /usr/share/man/mounted; USR_TEST=mounts exec "$@"`, "^TestInUsr$"), "--- PASS: TestInUsr")
}

func TestInUsr(t *testing.T) {
	switch os.Getenv("USR_TEST") {
	case "private":
		wantOutput(t, localtest.Open(t, sandbox.Config{}), `ls /usr/local/key; chmod -R a+rx /usr/private /usr/local/key 2>/dev/null
cat /usr/private/key /usr/local/key 2>/dev/null; ls -A /usr/home/someone`, "/usr/local/key")
	case "mounts":
		wantOutput(t, localtest.Open(t, sandbox.Config{}), "touch /usr/bin/new /usr/local/bin/new; touch /usr/share/man/new 2>/dev/null; ls /usr/bin/new /usr/share/man/*",
			"/usr/bin/new\n/usr/share/man/mounted")
	default:
		t.Skip("other tests run this one")
	}
}
