package sandbox

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Limits bound a sandbox. A zero field takes its default, and none can be switched
// off. One that is set and cannot be enforced is an error. A default that cannot
// be enforced is listed by [Sandbox.Unenforced].
type Limits struct {
	// Memory is in bytes, for all processes together. The default is 4 GiB.
	Memory int64
	// CPUs is processor time, as a number of cores. The default is 2.
	CPUs float64
	// Processes counts threads too. The default is 1,024.
	Processes int
	// Disk is in bytes, for all that is written. The default is 2 GiB, and 16 GiB
	// for a named sandbox, which keeps the size that it was made with.
	Disk int64

	// Output is how many bytes a command may write. By default that is 16 MiB if
	// they are collected in a [Result], and any number if they go to a writer. It
	// also bounds [Sandbox.ReadFile].
	Output int64
	// Timeout is the time for each [Sandbox.Run]. The default is 10 minutes.
	Timeout time.Duration
	// Background is how many processes from [Sandbox.Start] may run at once. The default is 5.
	Background int

	// Idle closes a sandbox in which no call has been under way for that long.
	// The default is 30 minutes.
	Idle time.Duration
	// Lifetime closes it that long after it was opened. The default is 24 hours.
	Lifetime time.Duration
}

// Limit names one of the [Limits].
type Limit string

// The names of the limits.
const (
	LimitMemory     Limit = "memory"
	LimitCPUs       Limit = "cpus"
	LimitProcesses  Limit = "processes"
	LimitDisk       Limit = "disk"
	LimitOutput     Limit = "output"
	LimitTimeout    Limit = "timeout"
	LimitBackground Limit = "background"
	LimitIdle       Limit = "idle"
	LimitLifetime   Limit = "lifetime"
)

// Unenforced is a default limit that a sandbox runs without.
type Unenforced struct {
	Limit Limit
	// Reason says why, and how to mend it.
	Reason string
}

func (l Limits) withDefaults(named bool) Limits {
	disk := int64(2 << 30)
	if named {
		disk = 16 << 30
	}
	return Limits{
		Memory: cmp.Or(l.Memory, 4<<30), CPUs: cmp.Or(l.CPUs, 2), Processes: cmp.Or(l.Processes, 1024), Disk: cmp.Or(l.Disk, disk),
		Output: cmp.Or(l.Output, 16<<20), Timeout: cmp.Or(l.Timeout, 10*time.Minute), Background: cmp.Or(l.Background, 5),
		Idle: cmp.Or(l.Idle, 30*time.Minute), Lifetime: cmp.Or(l.Lifetime, 24*time.Hour),
	}
}

func (l Limits) check() error {
	const longest = 10 * 365 * 24 * time.Hour
	low := Limits{Memory: 8 << 20, CPUs: 0.01, Processes: 4, Disk: 1 << 20, Output: 1, Timeout: time.Millisecond, Background: 1, Idle: time.Millisecond, Lifetime: time.Millisecond}
	high := Limits{Memory: 1 << 50, CPUs: 4096, Processes: 1 << 20, Disk: 1 << 43, Output: 1 << 60, Timeout: longest, Background: 512, Idle: longest, Lifetime: longest}
	for _, limit := range []Limit{LimitMemory, LimitCPUs, LimitProcesses, LimitDisk, LimitOutput, LimitTimeout, LimitBackground, LimitIdle, LimitLifetime} {
		if n := l.number(limit); !(n >= low.number(limit) && n <= high.number(limit)) { // NaN fails both
			return fmt.Errorf("the %s limit is %s, and must be between %s and %s", limit, l.show(limit), low.show(limit), high.show(limit))
		}
	}
	return nil
}

func (l Limits) number(limit Limit) float64 {
	switch limit {
	case LimitMemory:
		return float64(l.Memory)
	case LimitCPUs:
		return l.CPUs
	case LimitProcesses:
		return float64(l.Processes)
	case LimitDisk:
		return float64(l.Disk)
	case LimitOutput:
		return float64(l.Output)
	case LimitTimeout:
		return float64(l.Timeout)
	case LimitBackground:
		return float64(l.Background)
	case LimitIdle:
		return float64(l.Idle)
	}
	return float64(l.Lifetime)
}

func (l Limits) show(limit Limit) string {
	switch n := l.number(limit); {
	case limit == LimitTimeout || limit == LimitIdle || limit == LimitLifetime:
		return time.Duration(n).String()
	case n >= 0 && (limit == LimitMemory || limit == LimitDisk || limit == LimitOutput):
		return humanize.IBytes(uint64(n))
	default:
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
}
