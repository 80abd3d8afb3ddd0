package workload

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// reaper is process 1 of the workload's pid namespace. It is a bare fork of the
// guest, which costs a tenth of starting a program. Linux reaps its orphans for
// it, and it makes the few system calls that need a place in that namespace.
type reaper struct {
	pid int
	mu  sync.Mutex
	fd  int
}

// reaperOrder with signal readMark asks for a process's mark instead.
type reaperOrder struct{ pid, signal int64 }

const readMark = -1

type reaperAnswer struct{ errno, mark uint64 }

// reaperState is all the memory that the fork uses.
type reaperState struct {
	fd           uintptr
	proc, target *byte
	all, old     uint64
	ignore       [4]uintptr // the kernel's struct sigaction
	order        reaperOrder
	answer       reaperAnswer
	limit        unix.Rlimit
}

func startReaper(proc string) (*reaper, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	const sigIgn = 1
	s := &reaperState{fd: uintptr(fds[1]), all: ^uint64(0), ignore: [4]uintptr{sigIgn}}
	s.proc, s.target = &[]byte("proc\x00")[0], &[]byte(proc + "\x00")[0]
	pid, errno := forkReaper(s)
	runtime.KeepAlive(s)
	_ = unix.Close(fds[1])
	if errno != 0 {
		return nil, fmt.Errorf("start the workload's first process: %w", errno)
	}
	r := &reaper{pid: int(pid), fd: fds[0]}
	if _, err := r.receive(); err != nil {
		return nil, fmt.Errorf("mount /proc: %w", err)
	}
	return r, nil
}

// forkReaper returns only in the parent. The child has no Go runtime: it must not
// allocate, grow its stack or take a signal.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkReaper(s *reaperState) (pid uintptr, errno syscall.Errno) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&s.all)), uintptr(unsafe.Pointer(&s.old)), 8, 0, 0)
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_NEWPID|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&s.old)), 0, 8, 0, 0)
		return pid, errno
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&s.ignore)), 0, 8, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_DUP3, s.fd, 0, 0, 0, 0, 0)
	if _, _, errno = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, 1, uintptr(^uint32(0)), 0, 0, 0, 0); errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_MOUNT, uintptr(unsafe.Pointer(s.proc)), uintptr(unsafe.Pointer(s.target)),
			uintptr(unsafe.Pointer(s.proc)), unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, 0, 0)
	}
	for {
		s.answer.errno, s.answer.mark = uint64(errno), s.limit.Cur
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, 0, uintptr(unsafe.Pointer(&s.answer)), unsafe.Sizeof(s.answer), 0, 0, 0)
		if n, _, _ := syscall.RawSyscall6(unix.SYS_READ, 0, uintptr(unsafe.Pointer(&s.order)), unsafe.Sizeof(s.order), 0, 0, 0); n != unsafe.Sizeof(s.order) {
			_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
		}
		if s.order.signal == readMark {
			_, _, errno = syscall.RawSyscall6(unix.SYS_PRLIMIT64, uintptr(s.order.pid), unix.RLIMIT_RSS, 0, uintptr(unsafe.Pointer(&s.limit)), 0, 0)
		} else {
			_, _, errno = syscall.RawSyscall6(unix.SYS_KILL, uintptr(s.order.pid), uintptr(s.order.signal), 0, 0, 0, 0)
		}
	}
}

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

func (r *reaper) receive() (mark uint64, err error) {
	var a reaperAnswer
	n, err := unix.Read(r.fd, bytesOf(&a))
	switch {
	case err != nil:
		return 0, err
	case n == 0:
		return 0, unix.EPIPE
	case a.errno != 0:
		return 0, syscall.Errno(a.errno)
	}
	return a.mark, nil
}

func (r *reaper) ask(pid, signal int) (uint64, error) {
	if r == nil {
		return askDirectly(pid, signal)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := unix.Write(r.fd, bytesOf(&reaperOrder{int64(pid), int64(signal)})); err != nil {
		return 0, err
	}
	return r.receive()
}

// kill signals a process by its number in the namespace, or all of them for -1.
// One that has gone is no error.
func (r *reaper) kill(pid int, signal syscall.Signal) { _, _ = r.ask(pid, int(signal)) }

func (r *reaper) markOf(pid int) (uint64, error) { return r.ask(pid, readMark) }
