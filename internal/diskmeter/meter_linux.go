package diskmeter

import (
	"io"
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
	slack = 64 << 10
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
	wake chan struct{}

	walking sync.Mutex // also held while the workload is stopped
	least   int64      // the limit or, above it, the least sum since the last stop

	mu          sync.Mutex
	signs       signs
	used, grown int64 // the last sum, and the most that can have been added since
	walked      time.Time
	took        time.Duration
	users       int
	watching    bool
	stops       int
}

// New must be called while the process can still open its own files in /proc.
func New(c Config) *Meter {
	m := &Meter{Config: c, wake: make(chan struct{}, 1), least: c.Limit, signs: openSigns(), walked: time.Now()}
	if c.Since.IsZero() {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // the clock of files' times
		m.Since = time.Unix(now.Unix())
	} else {
		m.least, m.walked = math.MaxInt64, time.Time{} // it may be over the limit already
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
		m.fits(0)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.users--
		return m.stops != stops
	}
}

// Reader fails with ENOSPC in place of giving more of r than there is room to write.
func (m *Meter) Reader(r io.Reader) io.Reader {
	if m == nil {
		return r
	}
	return metered{r, m}
}

type metered struct {
	io.Reader
	meter *Meter
}

func (r metered) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if n > 0 && !r.meter.fits(int64(n)) {
		return 0, unix.ENOSPC
	}
	return n, err
}

// estimate returns the last sum, and the most that can have been added since.
func (m *Meter) estimate() (used, grown int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grown += m.signs.growth()
	return m.used, m.grown
}

func (m *Meter) fits(more int64) bool {
	if used, grown := m.estimate(); used+grown+more <= m.Limit {
		return true
	}
	return m.measure()+more <= m.Limit
}

// measure stops a workload that is over the limit and has grown. One that has not is
// left to run, so that it can delete files.
func (m *Meter) measure() int64 {
	m.walking.Lock()
	defer m.walking.Unlock()
	last, grown := m.estimate()
	began := time.Now()
	var used int64
	var whole bool
	m.Reading(func() { used, whole = sum("/", "/proc", m.Since, m.Skip) })
	if !whole {
		used = max(used, last+grown)
	}
	m.mu.Lock()
	m.used, m.grown, m.walked, m.took = used, m.grown-grown, time.Now(), time.Since(began)
	m.mu.Unlock()
	if used-slack <= m.least {
		m.least = min(m.least, max(used, m.Limit))
		return used
	}
	m.Stop()
	m.least = used
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stops++
	return used
}

// watch follows the workload while anything runs. Walks take at most a fifth of that time.
func (m *Meter) watch() {
	for range m.wake {
		for watching := true; watching; {
			time.Sleep(tick)
			used, grown := m.estimate()
			m.mu.Lock()
			rested := time.Since(m.walked)
			due := grown > 0 && used+grown > m.Limit
			walk := due && rested > 4*m.took || rested > max(period, 100*m.took)
			watching = due && !walk || m.users > 0 || m.Busy()
			m.watching = watching
			m.mu.Unlock()
			if walk {
				m.measure()
			}
		}
	}
}
