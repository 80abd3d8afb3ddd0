package script

import (
	"cmp"
	"fmt"
	"time"
)

// Limits bound one run. A zero field in a [Request] takes the value in the
// [Config], and a zero field there takes the default. None can be switched off.
//
// Sizes of values count their encoded bytes, which are close to those of JSON.
type Limits struct {
	// Timeout covers the whole of a call to Run or Resume, queueing included.
	// The default is 30 s.
	Timeout time.Duration
	// Compute covers only the time in which the program is not waiting for a
	// host function or a timer. The default is 30 s.
	Compute time.Duration
	// MemoryBytes is the size of the heap. The default is 64 MiB, the most 4 GiB.
	MemoryBytes int
	// StackDepth is how deeply calls may nest. A call through a built-in, such as
	// Array.prototype.map, counts several times. The default and the most is 10,000.
	StackDepth int
	// SourceBytes bounds the program, and each module. The default is 256 KiB.
	SourceBytes int
	// ResultBytes bounds the returned value. The default is 1 MiB.
	ResultBytes int
	// ConsoleBytes bounds the logs. Further output is dropped, and the last entry
	// says so. The default is 64 KiB.
	ConsoleBytes int
	// ArgumentBytes bounds the arguments of one call. The default is 1 MiB.
	ArgumentBytes int
	// OutputBytes bounds what one call returns, and the input. The default is 4 MiB.
	OutputBytes int
	// LedgerBytes bounds what the host records of a run: all arguments, outputs,
	// clock readings and timers together. The default is 256 MiB.
	LedgerBytes int
	// Calls is how many calls and imports a run may make. The default is 1,000.
	Calls int
	// InFlight is how many of them run at once. The rest wait their turn. The
	// default is 32.
	InFlight int
}

var defaultLimits = Limits{
	Timeout: 30 * time.Second, Compute: 30 * time.Second, MemoryBytes: 64 << 20, StackDepth: 10_000,
	SourceBytes: 256 << 10, ResultBytes: 1 << 20, ConsoleBytes: 64 << 10, ArgumentBytes: 1 << 20,
	OutputBytes: 4 << 20, LedgerBytes: 256 << 20, Calls: 1000, InFlight: 32,
}

// over returns l with its zero fields taken from base.
func (l Limits) over(base Limits) (Limits, error) {
	var err error
	const year, gib = 365 * 24 * time.Hour, 1 << 30
	l = Limits{
		Timeout:       bounded(&err, "Timeout", l.Timeout, base.Timeout, year),
		Compute:       bounded(&err, "Compute", l.Compute, base.Compute, year),
		MemoryBytes:   bounded(&err, "MemoryBytes", l.MemoryBytes, base.MemoryBytes, 4*gib),
		StackDepth:    bounded(&err, "StackDepth", l.StackDepth, base.StackDepth, defaultLimits.StackDepth),
		SourceBytes:   bounded(&err, "SourceBytes", l.SourceBytes, base.SourceBytes, 64<<20),
		ResultBytes:   bounded(&err, "ResultBytes", l.ResultBytes, base.ResultBytes, gib),
		ConsoleBytes:  bounded(&err, "ConsoleBytes", l.ConsoleBytes, base.ConsoleBytes, gib),
		ArgumentBytes: bounded(&err, "ArgumentBytes", l.ArgumentBytes, base.ArgumentBytes, gib),
		OutputBytes:   bounded(&err, "OutputBytes", l.OutputBytes, base.OutputBytes, gib),
		LedgerBytes:   bounded(&err, "LedgerBytes", l.LedgerBytes, base.LedgerBytes, 2*gib),
		Calls:         bounded(&err, "Calls", l.Calls, base.Calls, 1_000_000),
		InFlight:      bounded(&err, "InFlight", l.InFlight, base.InFlight, 10_000),
	}
	return l, err
}

func bounded[T int | time.Duration](err *error, name string, v, base, most T) T {
	if v < 0 || v > most {
		*err = fmt.Errorf("the limit %s is %v: it must be between 0 (the default) and %v", name, v, most)
	}
	return cmp.Or(v, base)
}
