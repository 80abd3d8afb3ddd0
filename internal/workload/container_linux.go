package workload

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/confine"
)

// In a container the guest can make no namespace, so its user id is all that parts it
// from the workload. No thread of it ever has the workload's, other than for files.

// containerRoot are the capabilities of a workload that is root. With CAP_KILL it could
// signal the guest.
const containerRoot = kept &^ (1 << unix.CAP_KILL)

// NewInContainer takes the calling process, which must be a container's first and root,
// to the guest's identity. It returns a workload whose commands run as user unless they
// name another, which only a user that is root can.
//
// From here on the process has the rights to files that this user's commands have, and no more.
func NewInContainer(user uint32, processes int) (*Workload, error) {
	w, err := newShared(processes)
	if err != nil {
		return nil, err
	}
	w.user = &syscall.Credential{Uid: user, Gid: user}
	if w.oomScore, err = openOOMScore(); err != nil {
		return nil, err
	}
	const forGuest, forStart = 1<<unix.CAP_KILL | 1<<unix.CAP_DAC_OVERRIDE, 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var given uint32
	if user == 0 {
		given = containerRoot
	}
	if err := becomeGuest(user, given, given|forGuest|forStart, given|1<<unix.CAP_KILL); err != nil {
		return nil, fmt.Errorf("take the guest's identity, for which the container must start as root with the capabilities that Paddock asks for: %w", err)
	}
	return w, w.onThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil && !errors.Is(err, unix.EPERM) {
			return os.NewSyscallError("unshare", err)
		} // a container's own filter may refuse it, and no path that the guest uses is relative
		// All share one allowance of processor time, of which the guest must always get some.
		if err := unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 19); err != nil {
			return os.NewSyscallError("setpriority", err)
		}
		// Until a child executes, CAP_KILL is the capability that keeps others from tracing it.
		if err := setCapabilities(onThisThread, given|forStart|1<<unix.CAP_KILL, given|forStart); err != nil {
			return err
		}
		return errors.Join(confine.Thread(sharedFilter()), enforce(filter(processes != 0)))
	})
}

// caller makes a system call on one thread or on all.
type caller func(trap, a1, a2, a3, a4, a5, a6 uintptr) (uintptr, uintptr, syscall.Errno)

var onThisThread, onAllThreads caller = syscall.RawSyscall6, syscall.AllThreadsSyscall6

func (call caller) do(name string, trap, a1, a2, a3 uintptr) error {
	if _, _, errno := call(trap, a1, a2, a3, 0, 0, 0); errno == unix.ENOTSUP {
		return errors.New("the guest's program must be built with CGO_ENABLED=0")
	} else if errno != 0 {
		return os.NewSyscallError(name, errno)
	}
	return nil
}

func setCapabilities(call caller, permitted, effective uint32) error {
	request := &struct {
		header unix.CapUserHeader
		sets   [2]unix.CapUserData
	}{unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{{Permitted: permitted, Effective: effective}}}
	var pin runtime.Pinner // which also keeps it off a stack that may move
	defer pin.Unpin()
	pin.Pin(request)
	return call.do("capset", unix.SYS_CAPSET, uintptr(unsafe.Pointer(&request.header)), uintptr(unsafe.Pointer(&request.sets)), 0)
}

// becomeGuest changes every thread. No program that is executed later can have a
// capability outside bound.
func becomeGuest(files, bound, permitted, effective uint32) error {
	all := onAllThreads
	for capability := range uintptr(64) {
		if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); held == 1 && uint64(bound)&(1<<capability) == 0 {
			if err := all.do("drop a capability", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); err != nil {
				return err
			}
		}
	}
	return errors.Join(
		all.do("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0),
		all.do("keep capabilities", unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1, 0),
		all.do("setgroups", unix.SYS_SETGROUPS, 0, 0, 0),
		takeIDs(files, permitted),
		setCapabilities(all, permitted, effective),
		os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)),
	)
}

// takeIDs leaves every thread with the guest's ids, but for files.
func takeIDs(files, permitted uint32) error {
	all := onAllThreads
	if OnGVisor() {
		// It has no ids for files but the effective ones. The right to signal or trace a
		// process, or to set its limits, depends on the real and the saved ones.
		return errors.Join(
			all.do("setresgid", unix.SYS_SETRESGID, GuestID, uintptr(files), GuestID),
			all.do("setresuid", unix.SYS_SETRESUID, GuestID, uintptr(files), GuestID),
		)
	}
	err := errors.Join(
		all.do("setresgid", unix.SYS_SETRESGID, GuestID, GuestID, GuestID),
		all.do("setresuid", unix.SYS_SETRESUID, GuestID, GuestID, GuestID),
		setCapabilities(all, permitted, permitted),
		all.do("setfsgid", unix.SYS_SETFSGID, uintptr(files), 0, 0),
		all.do("setfsuid", unix.SYS_SETFSUID, uintptr(files), 0, 0),
	)
	// These two calls never report a failure.
	uid, _ := unix.SetfsuidRetUid(-1)
	gid, _ := unix.SetfsgidRetGid(-1)
	if err == nil && (uid != int(files) || gid != int(files)) {
		err = errors.New("setfsuid had no effect")
	}
	return err
}

// ReadingAll runs work with the right to read any file, whatever its mode. It is for
// the guest in a container, and goroutines that work starts do not have that right.
func ReadingAll(work func()) {
	runtime.LockOSThread()
	var sets [2]unix.CapUserData
	// If the right cannot be had, work fails at the first file that needs it.
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil &&
		setCapabilities(onThisThread, sets[0].Permitted, sets[0].Effective|1<<unix.CAP_DAC_OVERRIDE) == nil {
		work()
		if err := setCapabilities(onThisThread, sets[0].Permitted, sets[0].Effective); err != nil {
			panic(err) // the thread must not serve anything else
		}
	} else {
		work()
	}
	runtime.UnlockOSThread()
}

// oomScore is the guest's oom_score_adj. The guest shares its memory limit with the
// workload, whose processes must be the ones to go.
type oomScore struct {
	fd  int
	own []byte
}

func openOOMScore() (*oomScore, error) {
	const path = "/proc/self/oom_score_adj"
	own, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	return &oomScore{fd, own}, os.NewSyscallError("open "+path, err)
}

// raise gives the guest the score that its next child must inherit.
func (s *oomScore) raise() (restore func(), err error) {
	if s == nil {
		return func() {}, nil
	}
	_, err = unix.Write(s.fd, []byte("1000"))
	return func() { _, _ = unix.Write(s.fd, s.own) }, os.NewSyscallError("set oom_score_adj", err)
}

// markFromProc is for a process of another user, whose limits no system call tells.
func markFromProc(pid int) (uint64, error) {
	limits, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	_, rest, _ := bytes.Cut(limits, []byte("Max resident set"))
	soft, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(soft), 10, 64)
}
