package workload

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/confine"
)

// refused reach beyond the sandbox, or into parts of the kernel with a record of
// exploits. Most also need a capability that the workload lacks.
var refused = []uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN,
	unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_SETNS,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_SYSLOG, unix.SYS_VHANGUP,
	unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES,
}

// newest is the last system call that was weighed for the list. Programs must
// already cope with kernels that lack later ones.
const newest = unix.SYS_FCHMODAT2

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

var (
	allow  = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	refuse = fail(unix.EPERM)
	// pretend succeeds without doing anything.
	pretend = fail(0)
)

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// block is a piece of a filter.
type block = []bpf.Instruction

// low loads what the kernel reads of an int argument, and high the rest of a pointer.
func low(arg uint32) block { return block{bpf.LoadAbsolute{Off: confine.OffsetArgs + 8*arg, Size: 4}} }
func high(arg uint32) block {
	return block{bpf.LoadAbsolute{Off: confine.OffsetArgs + 8*arg + 4, Size: 4}}
}

func join(blocks ...block) (all block) {
	for _, b := range blocks {
		all = append(all, b...)
	}
	return all
}

// when runs body if the accumulator has one of the values. A body that loads must
// end in a verdict, or what it loaded would be taken for the value tested next.
func when(values []uint32, body ...bpf.Instruction) (b block) {
	for i, value := range values {
		jump := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - 1 - i)}
		if i == len(values)-1 {
			jump.SkipFalse = uint8(len(body))
		}
		b = append(b, jump)
	}
	return append(b, body...)
}

func is(values ...uint32) []uint32 { return values }

// ifNull runs body, which must end in a verdict, if a pointer argument is null.
func ifNull(arg uint32, body ...bpf.Instruction) block {
	return join(low(arg), when(is(0), join(high(arg), when(is(0), body...))...))
}

// filter returns the workload's seccomp program. It lets clone3 through, whose
// flags no filter can read, because the guest needs it: the sandbox's limit of zero
// user namespaces and its lack of CAP_SYS_ADMIN close that way instead.
func filter(fixProcesses bool) block {
	fixed := is(unix.RLIMIT_RSS, unix.RLIMIT_CORE)
	if fixProcesses {
		fixed = append(fixed, unix.RLIMIT_NPROC)
	}
	noNamespace := join(low(0), block{bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: namespaces, SkipFalse: 1}, refuse, allow})
	notGuest := func(args uint32) (b block) {
		for arg := range args {
			b = join(b, low(arg), when(is(GuestID), refuse))
		}
		return append(b, allow)
	}
	return join(
		confine.NativeOnly(),
		block{bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newest, SkipFalse: 1}, fail(unix.ENOSYS)}, // and all of x32
		when(is(unix.SYS_IOCTL), join(low(1), when(is(unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD, unix.TIOCCONS), refuse), block{allow})...),
		when(is(unix.SYS_CLONE, unix.SYS_UNSHARE), noNamespace...),
		// Other families reach past the network namespace, as vsock does, or load modules.
		when(is(unix.SYS_SOCKET, unix.SYS_SOCKETPAIR), join(low(0),
			when(is(unix.AF_UNIX), allow),
			when(is(unix.AF_NETLINK), join(low(2), when(is(unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG), allow), block{fail(unix.EPROTONOSUPPORT)})...),
			when(is(unix.AF_INET, unix.AF_INET6), join(
				low(1), block{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xf}},
				when(is(unix.SOCK_STREAM, unix.SOCK_DGRAM), join(low(2), when(is(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP), allow))...),
				block{fail(unix.EPROTONOSUPPORT)})...),
			block{fail(unix.EAFNOSUPPORT)})...),
		// Programs such as su and gpg give up if they cannot set these limits.
		when(is(unix.SYS_SETRLIMIT), join(low(0), when(fixed, pretend), block{allow})...),
		when(is(unix.SYS_PRLIMIT64), join(
			ifNull(2, allow),
			low(0), when(is(1), refuse),
			low(1), when(fixed, join(ifNull(3, pretend), block{refuse})...),
			block{allow})...),
		when(is(unix.SYS_SETUID), notGuest(1)...),
		when(is(unix.SYS_SETREUID), notGuest(2)...),
		when(is(unix.SYS_SETRESUID), notGuest(3)...),
		// A lease on a program would hold up the thread that starts it.
		when(is(unix.SYS_FCNTL), join(low(1), when(is(unix.F_SETLEASE), fail(unix.EINVAL)), block{allow})...),
		when(is(unix.SYS_IO_SETUP), fail(unix.ENOSYS)), // the whole machine shares one pool of these
		when(is(unix.SYS_SYNC), pretend),               // it would flush every disk of the host
		when(append(refusedHere, refused...), refuse),
		block{allow},
	)
}
