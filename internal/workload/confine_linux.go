package workload

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/confine"
)

// kept are the capabilities of the sandbox's root: what package managers need.
// They hold in the sandbox's user namespace alone.
const kept = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SYS_CHROOT

// Confine applies the confinement that commands inherit. The root must be in
// place. From here on the workload has a mount namespace of its own.
func (w *Workload) Confine() error {
	return w.onThread(func() error {
		if err := w.separate(); err != nil {
			return err
		}
		if err := dropPrivileges(kept); err != nil {
			return err
		}
		if err := landlock(); err != nil {
			return err
		}
		return enforce(filter(w.options.Processes != 0))
	})
}

// separate puts the calling thread in the workload's namespaces.
func (w *Workload) separate() error {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make the workload's mount namespace: %w", err)
	}
	if err := unix.Setns(w.pidNamespace, unix.CLONE_NEWPID); err != nil {
		return fmt.Errorf("enter the workload's pid namespace: %w", err)
	}
	_ = unix.Close(w.pidNamespace)
	return nil
}

// enforce gives the calling thread a filter, which must refuse keyctl.
func enforce(program block) error {
	if err := confine.Thread(program); err != nil {
		return err
	}
	// Without the filter this call would fail in another way.
	if _, err := unix.KeyctlInt(-1, 0, 0, 0, 0); !errors.Is(err, unix.EPERM) {
		return fmt.Errorf("the seccomp filter is not in force: keyctl gave %w", err)
	}
	return nil
}

// dropPrivileges changes the calling thread alone.
func dropPrivileges(kept uint32) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("setresuid", errno)
	}
	for capability := range 64 {
		if uint64(kept)&(1<<capability) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // the kernel knows no more
		} else if err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	// A child shares the guest's memory until it executes. Linux lets no process
	// trace another that holds a capability which it lacks, so one is held till then.
	sets := [2]unix.CapUserData{{Effective: kept, Permitted: kept | 1<<unix.CAP_LEASE}}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return os.NewSyscallError("set no_new_privs", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// MinLandlock is the first version under which files can move between folders.
const MinLandlock = 2

// LandlockVersion returns the kernel's version of Landlock, or zero.
func LandlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// landlock keeps the thread from any file outside its root, however that is reached,
// and from tracing (and in newer kernels, signalling) any process outside the workload.
func landlock() error {
	version := LandlockVersion()
	if version < MinLandlock {
		return errors.New("the kernel lacks Landlock, which needs Linux 5.19 and landlock in the lsm= boot option")
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if version >= 3 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= 6 {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer func() { _ = unix.Close(int(ruleset)) }()
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open the root", err)
	}
	defer func() { _ = unix.Close(root) }()
	rule := unix.LandlockPathBeneathAttr{
		Allowed_access: attr.Handled_access_fs &^ (unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK),
		Parent_fd:      int32(root),
	}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}
