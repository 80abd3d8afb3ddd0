package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// reserveSlack is address space that the Go and C runtimes reserve and never use.
const reserveSlack = 1 << 30

// Self confines every thread of the process. After an error the process must exit.
func Self(o Options) error {
	// The runtime opens its poller for the first timer, which it could not do later.
	time.AfterFunc(time.Hour, func() {}).Stop()
	if err := limitResources(o.Memory); err != nil {
		return err
	}
	if err := closeOthers(o); err != nil {
		return err
	}
	if err := install(filter(uint32(os.Getpid()))); err != nil {
		return err
	}
	return verify()
}

func limitResources(memory uint64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return fmt.Errorf("measure the process: %w", err)
	}
	var total, data, skip uint64
	if _, err := fmt.Sscan(string(statm), &total, &skip, &skip, &skip, &skip, &data); err != nil {
		return fmt.Errorf("read /proc/self/statm: %w", err)
	}
	page := uint64(os.Getpagesize())
	memory *= shadowFactor
	for resource, limit := range map[int]uint64{
		unix.RLIMIT_CORE:  0,
		unix.RLIMIT_FSIZE: 0,
		unix.RLIMIT_DATA:  data*page + memory,
		unix.RLIMIT_AS:    total*page + memory + reserveSlack,
	} {
		var old unix.Rlimit
		if err := unix.Getrlimit(resource, &old); err != nil {
			return fmt.Errorf("read resource limit %d: %w", resource, err)
		}
		limit = min(limit, old.Cur)
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
			return fmt.Errorf("set resource limit %d: %w", resource, err)
		}
	}
	return nil
}

// closeOthers closes what the host leaked to the process and what its init
// functions opened, sparing only the Go runtime's poller.
func closeOthers(o Options) error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("list descriptors: %w", err)
	}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if fd == o.Read || fd == o.Write || fd == unix.Stderr {
			continue
		}
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name())
		if !strings.HasPrefix(target, "anon_inode:[event") {
			_ = unix.Close(fd) // Linux frees the descriptor whatever close returns
		}
	}
	return nil
}

func install(program []bpf.Instruction) error {
	// TSYNC carries no_new_privs from this thread to the others.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	return load(program, unix.SECCOMP_FILTER_FLAG_TSYNC)
}

// Thread puts a filter on the calling thread, which must have no_new_privs.
func Thread(program []bpf.Instruction) error { return load(program, 0) }

func load(program []bpf.Instruction, flags uintptr) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	code := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		code[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	header := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	if thread != 0 {
		return fmt.Errorf("install the seccomp filter: thread %d has a filter of its own", thread)
	}
	return nil
}

// verify catches a kernel that accepts a filter and does not apply it. Without
// the filter, each of these calls would fail in another way.
func verify() error {
	_, open := unix.Open("", unix.O_RDONLY, 0)
	_, socket := unix.Socket(-1, 0, 0)
	for name, err := range map[string]error{"open": open, "socket": socket, "execve": unix.Exec("", nil, nil)} {
		if !errors.Is(err, unix.EPERM) {
			return fmt.Errorf("the seccomp filter is not in force: %s gave %w", name, err)
		}
	}
	return nil
}
