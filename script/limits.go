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

// limitField is a field of Limits. Continuations store its name.
type limitField struct {
	name     string
	count    *int
	duration *time.Duration
	most     int64
}

func (l *Limits) fields() [12]limitField {
	const year, gib = int64(365 * 24 * time.Hour), 1 << 30
	return [...]limitField{
		{"Timeout", nil, &l.Timeout, year},
		{"Compute", nil, &l.Compute, year},
		{"MemoryBytes", &l.MemoryBytes, nil, 4 * gib},
		{"StackDepth", &l.StackDepth, nil, 10_000},
		{"SourceBytes", &l.SourceBytes, nil, 64 << 20},
		{"ResultBytes", &l.ResultBytes, nil, gib},
		{"ConsoleBytes", &l.ConsoleBytes, nil, gib},
		{"ArgumentBytes", &l.ArgumentBytes, nil, gib},
		{"OutputBytes", &l.OutputBytes, nil, gib},
		{"LedgerBytes", &l.LedgerBytes, nil, 2 * gib},
		{"Calls", &l.Calls, nil, 1_000_000},
		{"InFlight", &l.InFlight, nil, 10_000},
	}
}

func (f limitField) get() int64 {
	if f.duration != nil {
		return int64(*f.duration)
	}
	return int64(*f.count)
}

func (f limitField) set(n int64) {
	if f.duration != nil {
		*f.duration = time.Duration(n)
	} else {
		*f.count = int(n)
	}
}

// set reports whether there is a field of that name.
func (l *Limits) set(name string, n int64) bool {
	for _, f := range l.fields() {
		if f.name == name {
			f.set(n)
			return true
		}
	}
	return false
}

// over returns l with its zero fields taken from base.
func (l Limits) over(base Limits) (Limits, error) {
	defaults := base.fields()
	for i, f := range l.fields() {
		n := f.get()
		if n < 0 || n > f.most {
			var most any = f.most
			if f.duration != nil {
				most = time.Duration(f.most)
			}
			return l, fmt.Errorf("the limit %s is %d: it must be between 0 (the default) and %v", f.name, n, most)
		}
		f.set(cmp.Or(n, defaults[i].get()))
	}
	return l, nil
}
