package workload

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// Options say how to confine the workload.
type Options struct {
	// Tasks are the tasks files of the v1 cgroups to join.
	Tasks []int
	// Cgroup is the folder of the v2 cgroup to start in, or zero.
	Cgroup int
	// Processes, if set, is enforced with RLIMIT_NPROC.
	Processes int

	// shared says that the guest is in the workload's pid namespace, and the kernel may be gVisor.
	shared bool
}

// Workload is the set of a sandbox's processes.
type Workload struct {
	options Options
	jobs    chan func()
	reaper  *reaper // nil if the guest shares the pid namespace
	proc    int     // the folder of its proc file system
	// pidNamespace is open until the thread that forks has entered it.
	pidNamespace int
	// rss is the guest's own RLIMIT_RSS, below which the marks of commands lie.
	rss unix.Rlimit
	// user and oomScore are set in a container.
	user     *syscall.Credential
	oomScore *oomScore

	// forking is held while a child has its marks but has not yet executed.
	forking  sync.Mutex
	children sync.Mutex
	exits    map[int]chan<- syscall.WaitStatus
	ended    chan struct{}
	forked   chan struct{} // in gVisor, where the guest may have no child to wait for

	// sweeping is held while the whole workload is stopped, or on its way there.
	sweeping sync.Mutex
	paused   []int // what to continue; nil unless paused
}

// New starts the thread that forks, and puts it in the v1 cgroups, which an
// ordinary user's guest can join only while it still has that user's id.
// [Workload.MountProc] and [Workload.Confine] must follow.
//
// The caller must be locked to the main thread, so that it does not become the one
// that forks: v1 charges a process's memory to its main thread's cgroup.
func New(o Options) (*Workload, error) {
	w := &Workload{options: o, jobs: make(chan func()), exits: map[int]chan<- syscall.WaitStatus{}, ended: make(chan struct{})}
	go func() {
		runtime.LockOSThread() // for good: the thread must never run anything else
		for job := range w.jobs {
			job()
		}
	}()
	if err := w.limitResources(); err != nil {
		return nil, err
	}
	return w, w.onThread(func() error {
		for _, fd := range o.Tasks {
			if _, err := unix.Write(fd, []byte("0")); err != nil {
				return fmt.Errorf("join the sandbox's cgroup: %w", err)
			}
			_ = unix.Close(fd)
		}
		return nil
	})
}

// MountProc makes the pid namespace, and mounts its proc file system at path.
func (w *Workload) MountProc(path string) (err error) {
	if w.reaper, err = startReaper(path); err != nil {
		return err
	}
	go w.collect()
	if w.proc, err = unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		w.pidNamespace, err = unix.Openat(w.proc, "1/ns/pid", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	return os.NewSyscallError("open the workload's /proc", err)
}

func (w *Workload) onThread(job func() error) error {
	done := make(chan error, 1)
	w.jobs <- func() { done <- job() }
	return <-done
}

// Process describes a command.
type Process struct {
	// ID marks the process and all that descends from it.
	ID        uint32
	Path, Dir string
	Args, Env []string
	Files     [3]uintptr
	// Terminal makes its standard input the controlling terminal.
	Terminal bool
	// User is nil for the sandbox's own: root, or that of [NewInContainer].
	User *syscall.Credential
}

// Child is a command that was started.
type Child struct {
	w   *Workload
	pid int
	// Exit gets its status.
	Exit <-chan syscall.WaitStatus
}

// Start runs a command in a session of its own.
func (w *Workload) Start(p Process) (*Child, error) {
	attr := &syscall.ProcAttr{Env: p.Env, Files: p.Files[:], Sys: &syscall.SysProcAttr{
		Setsid: true, Setctty: p.Terminal, Credential: cmp.Or(p.User, w.user),
		UseCgroupFD: w.options.Cgroup != 0, CgroupFD: w.options.Cgroup,
	}}
	w.forking.Lock()
	defer w.forking.Unlock()
	restore, err := w.mark(p.ID)
	if err != nil {
		return nil, err
	}
	defer restore()
	lower, err := w.oomScore.raise()
	if err != nil {
		return nil, err
	}
	defer lower()
	defer w.guardStart(p.ID)()
	exit := make(chan syscall.WaitStatus, 1)
	child := &Child{w: w, Exit: exit}
	return child, w.onThread(func() (err error) {
		// The child must not be the one to change folder. Until it executes, its
		// /proc/self/fd leads to the guest's descriptors, and a link can lead there.
		if err := unix.Chdir(p.Dir); err != nil {
			return &os.PathError{Op: "enter", Path: p.Dir, Err: err}
		}
		w.children.Lock()
		defer w.children.Unlock()
		if child.pid, err = syscall.ForkExec(p.Path, p.Args, attr); err != nil {
			failure := channel.ErrorOf(&os.PathError{Op: "execute", Path: p.Path, Err: err})
			failure.Program = !failure.NoProcess() && !failure.NoMemory()
			return failure
		}
		w.exits[child.pid] = exit
		select {
		case w.forked <- struct{}{}:
		default:
		}
		return nil
	})
}

// Signal sends a signal to the command's process group, unless it has ended.
func (c *Child) Signal(signal syscall.Signal) error {
	c.w.children.Lock()
	defer c.w.children.Unlock()
	if _, running := c.w.exits[c.pid]; !running {
		return nil
	}
	if err := unix.Kill(-c.pid, signal); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

// collect reaps the guest's children, up to the last, which is the reaper.
func (w *Workload) collect() {
	defer close(w.ended)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ECHILD) && w.forked != nil:
			<-w.forked
		case err != nil || w.reaper != nil && pid == w.reaper.pid:
			return
		case status.Stopped(): // it asked for the guest as its debugger, and would wait for ever
			_ = unix.Kill(pid, unix.SIGKILL)
		default:
			w.children.Lock()
			if exit, ok := w.exits[pid]; ok {
				exit <- status
				delete(w.exits, pid)
			}
			w.children.Unlock()
		}
	}
}

// Proc is the descriptor of the folder of the workload's proc file system.
func (w *Workload) Proc() int { return w.proc }

// Ended is closed once no process is left and none can be started.
func (w *Workload) Ended() <-chan struct{} { return w.ended }

// End kills every process. Linux does that when a pid namespace loses its first.
func (w *Workload) End() { _ = unix.Kill(w.reaper.pid, unix.SIGKILL) }
