package cgroup

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"
)

// The main thread stays with TestMain, so that the guest's forks are on another.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	switch os.Getenv("CGROUP_TEST_ROLE") {
	case "guest":
		serveGuest()
	case "owner":
		serveOwner()
	case "flood":
		flood()
	default:
		os.Exit(m.Run())
	}
}

// A request with no Script only asks whether the guest is alive.
type request struct {
	Script string
	Wait   bool
}

type reply struct {
	Pid    int
	Status syscall.WaitStatus
	Errno  syscall.Errno
}

// serveGuest does what the package's comment asks of a guest. Its files are the
// tasks files and then the work folder, if there is one.
func serveGuest() {
	tasks, _ := strconv.Atoi(os.Args[1])
	requests, replies := make(chan request), make(chan reply)
	go func() {
		runtime.LockOSThread()
		for fd := 3; fd < 3+tasks; fd++ {
			if _, err := syscall.Write(fd, []byte("0")); err != nil {
				panic(err)
			}
			_ = syscall.Close(fd)
		}
		syscall.CloseOnExec(3 + tasks)
		attr := &syscall.ProcAttr{
			Env: []string{"PATH=/usr/bin:/bin"}, Files: []uintptr{2, 2, 2},
			Sys: &syscall.SysProcAttr{UseCgroupFD: os.Args[2] == "true", CgroupFD: 3 + tasks},
		}
		replies <- reply{}
		for req := range requests {
			pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", req.Script}, attr)
			errno, _ := err.(syscall.Errno) //nolint:errorlint // ForkExec does not wrap
			replies <- reply{Pid: pid, Errno: errno}
		}
	}()
	<-replies
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var req request
		var rep reply
		if in.Decode(&req) != nil {
			return
		}
		if req.Script != "" {
			requests <- req
			rep = <-replies
		}
		if req.Wait && rep.Errno == 0 {
			_, _ = syscall.Wait4(rep.Pid, &rep.Status, 0, nil)
		}
		_ = out.Encode(rep)
	}
}

// A box is a group with a guest in it.
type box struct {
	*Group
	guest *exec.Cmd
	in    *json.Encoder
	out   *json.Decoder
}

func role(name string, args ...string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), "CGROUP_TEST_ROLE="+name)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return cmd
}

// start runs a guest in a user namespace, and under another uid if this is root.
func start(o *Owner, name string, limits Limits) (*box, error) {
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = 70000, 70000
	}
	g, err := o.New(name, limits, uid)
	if err != nil {
		return nil, err
	}
	defer g.Started()
	cmd := role("guest", strconv.Itoa(len(g.Tasks())), fmt.Sprint(g.WorkDir() != nil))
	cmd.Dir, cmd.ExtraFiles = "/", g.Tasks()
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: gid, Size: 1}},
		Credential:  &syscall.Credential{NoSetGroups: true},
	}
	if g.WorkDir() != nil {
		cmd.ExtraFiles = append(cmd.ExtraFiles, g.WorkDir())
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(g.GuestDir().Fd())
	}
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	return &box{g, cmd, json.NewEncoder(in), json.NewDecoder(out)}, cmd.Start()
}

func (b *box) ask(req request) (rep reply, err error) {
	if err = b.in.Encode(req); err == nil {
		err = b.out.Decode(&rep)
	}
	return rep, err
}

// serveOwner leaves a frozen workload, prints its pid and folders, and waits to be killed.
func serveOwner() {
	o := Open(os.Getenv(parentVariable))
	b, err := start(o, "orphan", Limits{})
	if err != nil {
		panic(err)
	}
	rep, err := b.ask(request{Script: "exec sleep 1000"})
	if err == nil {
		err = b.Freeze(background)
	}
	if err != nil {
		panic(err)
	}
	_ = json.NewEncoder(os.Stdout).Encode(orphan{rep.Pid, o.Dirs()})
	_, _ = os.Stdin.Read(make([]byte, 1))
	_ = o.Close()
}

type orphan struct {
	Pid  int
	Dirs []string
}

// flood fills the buffers of connections to itself, and exits with 0 if they took
// less than 64 MiB. Unchecked, they take several times that.
func flood() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	listener, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(err)
	must(syscall.Bind(listener, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	must(syscall.Listen(listener, 128))
	addr, err := syscall.Getsockname(listener)
	must(err)
	total, chunk := 0, make([]byte, 1<<16)
	for range 100 {
		conn, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		must(err)
		must(syscall.Connect(conn, addr))
		_, _, err = syscall.Accept(listener)
		must(err)
		for {
			n, err := syscall.SendmsgN(conn, chunk, nil, nil, syscall.MSG_DONTWAIT)
			if err != nil {
				break
			}
			if total += n; total >= 64<<20 {
				os.Exit(7)
			}
		}
	}
}
