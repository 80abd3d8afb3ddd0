package userns

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// Launcher starts the guest's program.
type Launcher struct {
	// Program is its path, and Dir its working folder.
	Program, Dir string
}

// Role says how to start it.
type Role struct {
	Args []string
	// IDs, if set, gives it a user namespace with all capabilities there. It keeps
	// the caller's identity, and must not change that until it hears from the caller.
	IDs IDs
	// Namespaces are further CLONE_NEW flags.
	Namespaces uintptr
	// Files become descriptor 4 and those after it. The channel is 3.
	Files []*os.File
	// Cgroup, if set, is the v2 folder to start in.
	Cgroup *os.File
}

// Child is a process that was started.
type Child struct {
	Conn    *net.UnixConn
	Frames  *channel.Frames
	process *os.Process
	stderr  *os.File
}

// guestCapabilities must be ambient, because exec drops all others of a process whose id is not mapped.
var guestCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL,
	unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_SETPCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_ADMIN, unix.CAP_SYS_CHROOT,
	unix.CAP_SYS_PTRACE, unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_MKNOD, unix.CAP_LEASE, unix.CAP_SETFCAP,
}

// Start starts a child in a session of its own, with an empty environment but for
// one setting of Go's. The child ends when its channel closes.
func (l Launcher) Start(role Role) (_ *Child, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "channel"), os.NewFile(uintptr(fds[1]), "channel")
	defer ours.Close()
	defer theirs.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	stderr, childStderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childStderr.Close()

	sys := &syscall.SysProcAttr{Setsid: true, Cloneflags: role.Namespaces}
	if role.IDs.Count > 0 {
		sys.Cloneflags, sys.AmbientCaps = sys.Cloneflags|unix.CLONE_NEWUSER, guestCapabilities
	}
	if role.Cgroup != nil {
		sys.UseCgroupFD, sys.CgroupFD = true, int(role.Cgroup.Fd())
	}
	c := &Child{stderr: stderr}
	restore := shareSignals()
	c.process, err = os.StartProcess(l.Program, append([]string{"paddock-guest"}, role.Args...), &os.ProcAttr{
		Dir: l.Dir, Env: []string{"GOMAXPROCS=2"}, Files: append([]*os.File{null, childStderr, childStderr, theirs}, role.Files...), Sys: sys,
	})
	restore()
	if err != nil {
		stderr.Close()
		return nil, err
	}
	conn, err := net.FileConn(ours)
	if err == nil {
		c.Conn, c.Frames = conn.(*net.UnixConn), channel.NewFrames(conn)
		err = mapIDs(c.process.Pid, role.IDs)
	}
	if err != nil {
		return nil, errors.Join(err, c.Kill())
	}
	return c, nil
}

var sharing sync.Mutex

// shareSignals halves this process's limit on queued signals for a moment. Linux charges
// those of a user namespace to its owner, up to the limit that the owner had on making
// it. So sandboxes, whatever ids they take, leave half to the owner's other programs.
func shareSignals() (restore func()) {
	sharing.Lock()
	var old unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_SIGPENDING, &old) != nil || unix.Setrlimit(unix.RLIMIT_SIGPENDING, &unix.Rlimit{Cur: old.Cur / 2, Max: old.Max}) != nil {
		return sharing.Unlock
	}
	return func() {
		_ = unix.Setrlimit(unix.RLIMIT_SIGPENDING, &old) // raising a soft limit cannot fail
		sharing.Unlock()
	}
}

// mapIDs runs while the child is starting up.
func mapIDs(pid int, ids IDs) error {
	write := func(name, text string) error {
		return os.WriteFile("/proc/"+strconv.Itoa(pid)+"/"+name, []byte(text), 0)
	}
	set := func(kind string, first int) error {
		line := fmt.Sprintf("0 %d %d", first, ids.Count)
		if !ids.Range() || os.Geteuid() == 0 {
			return write(kind+"_map", line)
		}
		tool := "new" + kind + "map"
		if out, err := exec.Command(tool, append([]string{strconv.Itoa(pid)}, strings.Fields(line)...)...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", tool, err, bytes.TrimSpace(out))
		}
		return nil
	}
	switch {
	case ids.Count == 0:
		return nil
	case ids.UID == 0:
		return errors.New("a sandbox must not have the id of the host's root")
	case !ids.Range():
		if err := write("setgroups", "deny"); err != nil {
			return err
		}
	case os.Geteuid() != 0:
		groups := make(chan error)
		go func() { groups <- set("gid", ids.GID) }()
		return cmp.Or(set("uid", ids.UID), <-groups)
	}
	return cmp.Or(set("uid", ids.UID), set("gid", ids.GID))
}

// Talk runs an exchange on the channel that the context can cut short.
func (c *Child) Talk(ctx context.Context, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.Conn.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// Kill ends the child and frees it. The error holds what it wrote to standard error
// and how it ended, unless that was without a word and by success or this call.
func (c *Child) Kill() error {
	_ = c.process.Kill()
	state, err := c.process.Wait()
	if c.Conn != nil {
		_ = c.Conn.Close()
	}
	defer c.stderr.Close()
	if err != nil {
		return err
	}
	_ = c.stderr.SetReadDeadline(time.Now().Add(time.Second))
	words, _ := io.ReadAll(io.LimitReader(c.stderr, 2048))
	if status := state.Sys().(syscall.WaitStatus); state.Success() || status.Signal() == unix.SIGKILL && len(words) == 0 {
		return nil
	}
	return fmt.Errorf("the guest ended with %v: %s", state, bytes.TrimSpace(words))
}
