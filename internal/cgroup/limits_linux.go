package cgroup

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// Limits bound a workload. Zero means no limit.
type Limits struct {
	// Memory is in bytes, at least 1 MiB, and swap does not extend it. It includes
	// socket buffers in version 2; version 1 allows TCP as much again.
	Memory int64
	// CPUs is processor time as a number of cores, from 0.01 to 65536.
	CPUs float64
	// Processes counts threads too. It is at most 4,000,000.
	Processes int
}

const cpuPeriod = 100_000 // microseconds, and the kernel's default

func (l Limits) check() error {
	switch {
	case l.Memory != 0 && l.Memory < 1<<20:
		return fmt.Errorf("the memory limit must be at least 1 MiB, not %d bytes", l.Memory)
	case l.CPUs != 0 && !(l.CPUs >= 0.01 && l.CPUs <= 65536):
		return fmt.Errorf("the CPU limit must be from 0.01 to 65536, not %g", l.CPUs)
	case l.Processes < 0 || l.Processes > 4_000_000:
		return fmt.Errorf("the process limit must be from 1 to 4000000, not %d", l.Processes)
	}
	return nil
}

func (l Limits) uses(c Controller) bool {
	return c == Memory && l.Memory != 0 || c == CPU && l.CPUs != 0 || c == Pids && l.Processes != 0
}

func (l Limits) quota() string { return strconv.FormatInt(int64(l.CPUs*cpuPeriod+0.5), 10) }

func (l Limits) applyV2(c Controller, dir string) error {
	switch c {
	case Memory:
		if err := write(dir+"/memory.swap.max", "0"); err != nil && (!gone(err) || hasSwap()) {
			return err
		}
		return write(dir+"/memory.max", strconv.FormatInt(l.Memory, 10))
	case CPU:
		return write(dir+"/cpu.max", l.quota())
	default:
		return write(dir+"/pids.max", strconv.Itoa(l.Processes))
	}
}

func (l Limits) applyV1(c Controller, dir string) error {
	switch c {
	case Memory:
		bytes := strconv.FormatInt(l.Memory, 10)
		if err := write(dir+"/memory.limit_in_bytes", bytes); err != nil {
			return err
		}
		if err := write(dir+"/memory.kmem.tcp.limit_in_bytes", bytes); err != nil && !gone(err) && !errors.Is(err, unix.ENOTSUP) {
			return err
		}
		err := write(dir+"/memory.memsw.limit_in_bytes", bytes)
		if gone(err) { // swap is not counted, so keep the group from using it
			return write(dir+"/memory.swappiness", "0")
		}
		return err
	case CPU:
		// A quota in range is invalid only if an ancestor's is lower, which then applies.
		if err := write(dir+"/cpu.cfs_quota_us", l.quota()); !errors.Is(err, unix.EINVAL) {
			return err
		}
		return nil
	default:
		return write(dir+"/pids.max", strconv.Itoa(l.Processes+1)) // and the thread that forks them
	}
}
