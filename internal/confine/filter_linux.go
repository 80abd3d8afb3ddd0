package confine

import (
	"runtime"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's struct seccomp_data. Arguments are 64 bits wide; the
// rules test the low halves, which are all that the kernel reads of them.
const (
	offsetNumber = 0
	offsetArch   = 4
	OffsetArgs   = 16
)

const (
	allow  = unix.SECCOMP_RET_ALLOW
	refuse = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]

// free lists what the Go runtime, and a C library's threads, may call with any
// arguments. None of it names anything outside the process.
var free = []uint32{
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_PPOLL, unix.SYS_FUTEX, unix.SYS_SCHED_YIELD, unix.SYS_EPOLL_PWAIT,
	unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
	unix.SYS_RESTART_SYSCALL, unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_GETRANDOM,
	unix.SYS_MUNMAP, unix.SYS_BRK, unix.SYS_RSEQ, unix.SYS_SET_ROBUST_LIST, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
}

// test holds if argument arg, under mask, has one of the values.
type test struct {
	arg, mask uint32
	values    []uint32
}

// rule allows a call if all its tests hold.
type rule struct {
	number uint32
	tests  []test
}

func rules(pid uint32) []rule {
	const all = ^uint32(0)
	const thread = unix.CLONE_VM | unix.CLONE_SIGHAND | unix.CLONE_THREAD
	const threadOptions = unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SYSVSEM | unix.CLONE_SETTLS |
		unix.CLONE_PARENT_SETTID | unix.CLONE_CHILD_CLEARTID
	noExec := test{2, unix.PROT_EXEC, []uint32{0}}
	return []rule{
		// Shared and stack mappings would escape the limit on data.
		{unix.SYS_MMAP, []test{noExec, {3, unix.MAP_TYPE | unix.MAP_ANONYMOUS | unix.MAP_GROWSDOWN | unix.MAP_HUGETLB | unix.MAP_LOCKED,
			[]uint32{unix.MAP_PRIVATE | unix.MAP_ANONYMOUS}}}},
		{unix.SYS_MPROTECT, []test{noExec}},
		{unix.SYS_MADVISE, []test{{2, all, []uint32{unix.MADV_DONTNEED, unix.MADV_FREE, unix.MADV_HUGEPAGE, unix.MADV_NOHUGEPAGE}}}},
		{unix.SYS_CLONE, []test{{0, all &^ threadOptions, []uint32{thread}}}},
		{unix.SYS_TGKILL, []test{{0, all, []uint32{pid}}}},
		// A C library asks for a new thread's affinity and fails without it.
		{unix.SYS_SCHED_GETAFFINITY, nil},
	}
}

// NativeOnly starts a filter: it kills a caller of another architecture, whose
// numbers mean other things, and loads the system call's number.
func NativeOnly() []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: offsetArch, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		bpf.LoadAbsolute{Off: offsetNumber, Size: 4},
	}
}

// filter returns the allow-list. Each rule ends in a verdict, so an argument is
// never left in the accumulator to be taken for a system call's number.
func filter(pid uint32) []bpf.Instruction {
	program := NativeOnly()
	on := func(number uint32, body ...bpf.Instruction) {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: number, SkipFalse: uint8(len(body))})
		program = append(program, body...)
	}
	for _, number := range free {
		on(number, bpf.RetConstant{Val: allow})
	}
	for _, r := range rules(pid) {
		var body []bpf.Instruction
		for _, t := range r.tests {
			body = append(body, bpf.LoadAbsolute{Off: OffsetArgs + 8*t.arg, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: t.mask})
			for i, value := range t.values {
				body = append(body, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(t.values) - i)})
			}
			body = append(body, bpf.RetConstant{Val: refuse})
		}
		on(r.number, append(body, bpf.RetConstant{Val: allow})...)
	}
	// A filter cannot read clone3's arguments. ENOSYS makes C libraries use clone.
	on(unix.SYS_CLONE3, bpf.RetConstant{Val: absent})
	return append(program, bpf.RetConstant{Val: refuse})
}
