package confine

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const testPID = 4242

func verdicts(t *testing.T) func(arch, number uint32, args ...uint32) uint32 {
	vm, err := bpf.NewVM(filter(testPID))
	if err != nil {
		t.Fatal(err)
	}
	return func(arch, number uint32, args ...uint32) uint32 {
		data := make([]byte, 64) // this interpreter loads big-endian words
		binary.BigEndian.PutUint32(data[offsetNumber:], number)
		binary.BigEndian.PutUint32(data[offsetArch:], arch)
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[OffsetArgs+8*i:], arg)
		}
		verdict, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(verdict)
	}
}

func TestArgumentsDecide(t *testing.T) {
	const rw, private = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	const goThread = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_SYSVSEM | unix.CLONE_THREAD
	verdict := verdicts(t)
	for _, c := range []struct {
		want, number uint32
		args         []uint32
	}{
		{allow, unix.SYS_MMAP, []uint32{0, 1, rw, private | unix.MAP_FIXED}},
		{refuse, unix.SYS_MMAP, []uint32{0, 1, rw | unix.PROT_EXEC, private}},
		{refuse, unix.SYS_MMAP, []uint32{0, 1, rw, unix.MAP_SHARED | unix.MAP_ANONYMOUS}},
		{refuse, unix.SYS_MMAP, []uint32{0, 1, rw, unix.MAP_PRIVATE}},
		{refuse, unix.SYS_MMAP, []uint32{0, 1, rw, private | unix.MAP_GROWSDOWN}},
		{allow, unix.SYS_MPROTECT, []uint32{0, 1, rw}},
		{refuse, unix.SYS_MPROTECT, []uint32{0, 1, unix.PROT_EXEC}},
		{allow, unix.SYS_MADVISE, []uint32{0, 1, unix.MADV_DONTNEED}},
		{allow, unix.SYS_MADVISE, []uint32{0, 1, unix.MADV_NOHUGEPAGE}},
		{refuse, unix.SYS_MADVISE, []uint32{0, 1, unix.MADV_HWPOISON}},
		{allow, unix.SYS_CLONE, []uint32{goThread}},
		{refuse, unix.SYS_CLONE, []uint32{goThread &^ unix.CLONE_THREAD}},
		{refuse, unix.SYS_CLONE, []uint32{goThread | unix.CLONE_NEWNET}},
		{absent, unix.SYS_CLONE3, nil},
		{allow, unix.SYS_TGKILL, []uint32{testPID}},
		{refuse, unix.SYS_TGKILL, []uint32{testPID + 1}},
		{refuse, unix.SYS_TGKILL, []uint32{unix.SYS_SCHED_GETAFFINITY}}, // an argument is not a later rule's number
		{refuse, unix.SYS_READ | 0x40000000, nil},                       // the x32 ABI
	} {
		if got := verdict(auditArch, c.number, c.args...); got != c.want {
			t.Errorf("call %d %#x: got %#x, want %#x", c.number, c.args, got, c.want)
		}
	}
	if got := verdict(unix.AUDIT_ARCH_I386, unix.SYS_READ); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("another architecture got %#x", got)
	}
}

func TestUnlistedCallsAreRefused(t *testing.T) {
	verdict, random := verdicts(t), rand.New(rand.NewPCG(1, 1))
	for number := range uint32(600) {
		if slices.Contains(free, number) || slices.ContainsFunc(rules(testPID), func(r rule) bool { return r.number == number }) {
			continue
		}
		for range 20 {
			if verdict(auditArch, number, random.Uint32N(600), random.Uint32(), random.Uint32N(600), random.Uint32N(600)) == allow {
				t.Fatalf("call %d is allowed", number)
			}
		}
	}
}
