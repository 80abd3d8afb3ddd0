package diskmeter

import (
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is how often the signs are read while anything runs.
	tick = 50 * time.Millisecond
	// A neighbour that frees space hides the signs, so there is also a walk this often.
	period = 10 * time.Second
	// slack is growth that stops nothing, as a file system adds blocks of its own to files.
	slack   = 64 << 10
	unknown = math.MaxInt64
)

// Config says what to measure, and how to act on the workload.
type Config struct {
	Limit int64
	// Since is when a container that has run before was made. Older files are its image's.
	Since time.Time
	// Skip has folders of the root that hold nothing of the sandbox's.
	Skip []string
	// Reading runs work with the right to read any folder.
	Reading func(work func())
	// Busy reports whether the workload has a process, and Stop ends them all.
	Busy func() bool
	Stop func()
}

// Meter is safe for concurrent use. A nil one limits nothing.
type Meter struct {
	Config
	root, proc string
	wake       chan struct{}

	walking sync.Mutex // also held while the workload is stopped
	least   int64      // the limit or, above it, the least sum since the last stop
	began   time.Time  // the last walk

	mu          sync.Mutex
	signs       signs
	used, grown int64 // the last sum, and the most that can have been added since
	admitted    int64 // of that, by Admit
	walked      time.Time
	took        time.Duration
	users       int
	watching    bool
	stops       int
}

// New must be called while the process can still open its own files in /proc.
func New(c Config) *Meter {
	m := &Meter{Config: c, root: "/", proc: "/proc", wake: make(chan struct{}, 1), least: c.Limit, signs: openSigns(), walked: time.Now()}
	if c.Since.IsZero() {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // the clock of files' times
		m.Since = time.Unix(now.Unix())
	} else {
		m.least, m.walked = unknown, time.Time{} // it may be over the limit already
	}
	go m.watch()
	return m
}

// Begin marks the start of work that may write. end reports whether the workload was
// stopped meanwhile, or is now, for what that work has left.
func (m *Meter) Begin() (end func() (stopped bool)) {
	if m == nil {
		return func() bool { return false }
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.users++; !m.watching {
		m.signs.growth() // that of an idle time is the neighbours'
		m.watching = true
		m.wake <- struct{}{}
	}
	stops := m.stops
	return func() bool {
		if used, grown := m.estimate(); used+grown > m.Limit {
			m.measure()
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.users--
		return m.stops != stops
	}
}

// Admit returns ENOSPC unless there is room for some bytes that the guest is about to write.
func (m *Meter) Admit(bytes int64) error {
	if m == nil {
		return nil
	}
	used, grown := m.estimate()
	m.mu.Lock()
	m.admitted += bytes
	// Soon after a walk only these writes count, or busy neighbours would cause one for each.
	fits := used+m.admitted <= m.Limit && (used+grown+bytes <= m.Limit || m.resting())
	m.mu.Unlock()
	if !fits && m.measure()+bytes > m.Limit {
		return unix.ENOSPC
	}
	return nil
}

// estimate returns the last sum, and the most that can have been added since.
func (m *Meter) estimate() (used, grown int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grown += m.signs.growth()
	return m.used, m.grown
}

// resting holds walks to a fifth of the time. The caller has mu.
func (m *Meter) resting() bool { return time.Since(m.walked) < 4*m.took }

// measure stops a workload that is over the limit and has grown. One that has not is
// left to run, so that it can delete files.
func (m *Meter) measure() int64 {
	asked := time.Now()
	m.walking.Lock()
	defer m.walking.Unlock()
	last, grown := m.estimate()
	if m.began.After(asked) {
		return last
	}
	used := m.walk()
	if m.least == unknown {
		m.least = max(used-grown, m.Limit)
	}
	if used-slack > m.least {
		used = m.walk() // files that move during a walk may count twice
	}
	if used-slack <= m.least {
		m.least = min(m.least, max(used, m.Limit))
		return used
	}
	m.Stop()
	m.mu.Lock()
	m.stops++
	m.mu.Unlock()
	used = m.walk() // it wrote on until now, and its deleted files are gone
	m.least = max(used, m.Limit)
	return used
}

func (m *Meter) walk() (used int64) {
	last, grown := m.estimate()
	m.began = time.Now()
	var whole bool
	m.Reading(func() { used, whole = sum(m.root, m.proc, m.Since, m.Skip) })
	if !whole {
		used = max(used, last+grown)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.used, m.grown, m.admitted, m.walked, m.took = used, m.grown-grown, 0, time.Now(), time.Since(m.began)
	return used
}

// watch follows the workload while anything runs.
func (m *Meter) watch() {
	for range m.wake {
		for watching := true; watching; {
			time.Sleep(tick)
			used, grown := m.estimate()
			m.mu.Lock()
			due := grown > 0 && used+grown > m.Limit
			walk := due && !m.resting() || time.Since(m.walked) > max(period, 100*m.took)
			watching = due && !walk || m.users > 0 || m.Busy()
			m.watching = watching
			m.mu.Unlock()
			if walk {
				m.measure()
			}
		}
	}
}
