package workload

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Kill ends every process that descends from a command, and returns when they are gone.
func (w *Workload) Kill(id uint32) error {
	mark := w.markOf(id)
	for round, pause := 0, 200*time.Microsecond; ; round, pause = round+1, min(2*pause, 50*time.Millisecond) {
		// Processes that fork faster than they are found must be held still. That
		// briefly stops the other commands too, so it is not the first resort.
		found, settled, err := w.sweep(mark, round >= 3)
		if err != nil || found == 0 && settled {
			return err
		}
		time.Sleep(pause)
	}
}

// sweep kills the processes with a mark. If it found none, and the workload has
// settled, meaning that nothing forked meanwhile, there are none.
func (w *Workload) sweep(mark uint64, stop bool) (found int, settled bool, err error) {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	before := w.lastPID()
	if stop && w.paused == nil {
		running, err := w.stopAll()
		if err != nil {
			return 0, false, err
		}
		defer w.continueAll(running)
	}
	pids, err := w.pids()
	for _, pid := range pids {
		if m, err := w.reaper.markOf(pid); err == nil && m == mark && !w.isRemnant(pid) {
			w.reaper.kill(pid, unix.SIGKILL)
			found++
		}
	}
	return found, stop || before != "" && before == w.lastPID(), err
}

// guardStart kills a command that another process stops before it has executed,
// which would hold the thread that forks for ever.
func (w *Workload) guardStart(id uint32) (started func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(100*time.Millisecond, func() {
		for {
			pids, _ := w.pids()
			for _, pid := range pids {
				if mark, err := w.reaper.markOf(pid); err == nil && mark == w.markOf(id) && w.stat(pid).state == 'T' {
					w.reaper.kill(pid, unix.SIGKILL)
				}
			}
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	return func() {
		timer.Stop()
		close(done)
	}
}

// Pause stops the workload with signals, for want of a freezer, or continues it.
func (w *Workload) Pause(pause bool) (err error) {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	switch {
	case pause && w.paused == nil:
		w.paused, err = w.stopAll()
	case !pause && w.paused != nil:
		w.continueAll(w.paused)
		w.paused = nil
	}
	return err
}

// stopAll returns, never as nil, the processes that were not stopped already.
func (w *Workload) stopAll() (running []int, err error) {
	// A child that is stopped before it executes would hold the forking thread.
	w.forking.Lock()
	defer w.forking.Unlock()
	pids, err := w.pids()
	if err != nil {
		return nil, err
	}
	stopped := slices.DeleteFunc(pids, func(pid int) bool { return w.stat(pid).state != 'T' })
	w.reaper.kill(-1, unix.SIGSTOP)
	// A fork that was under way ends with a child that is stopped as well.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(200 * time.Microsecond) {
		if pids, err = w.pids(); err != nil {
			w.reaper.kill(-1, unix.SIGCONT)
			return nil, err
		}
		busy := slices.ContainsFunc(pids, func(pid int) bool { s := w.stat(pid).state; return s == 'R' || s == 'S' })
		if !busy || time.Now().After(deadline) {
			break
		}
	}
	if pids, err = w.pids(); err != nil {
		w.reaper.kill(-1, unix.SIGCONT)
		return nil, err
	}
	return append([]int{}, slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(stopped, pid) })...), nil
}

// continueAll wakes children before parents, so that a shell finds no job stopped.
func (w *Workload) continueAll(pids []int) {
	for _, pid := range slices.Backward(pids) {
		w.reaper.kill(pid, unix.SIGCONT)
	}
}

// Crowded reports whether the workload is at or near Options.Processes.
func (w *Workload) Crowded() bool {
	if w.options.Processes == 0 {
		return false
	}
	pids, _ := w.pids()
	threads := 0
	for _, pid := range pids {
		threads += w.stat(pid).threads
	}
	return threads >= w.options.Processes*3/4
}

// Busy reports whether the workload has a process.
func (w *Workload) Busy() bool {
	pids, err := w.pids()
	return len(pids) > 0 || err != nil
}

// pids lists the workload's processes in rising order, without the reaper.
func (w *Workload) pids() (pids []int, err error) {
	fd, err := unix.Openat(w.proc, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	buf := make([]byte, 8192)
	for {
		n, err := unix.ReadDirent(fd, buf)
		if n <= 0 {
			return pids, err
		}
		_, _, names := unix.ParseDirent(buf[:n], -1, nil)
		for _, name := range names {
			if pid, err := strconv.Atoi(name); err == nil && pid > 1 {
				pids = append(pids, pid)
			}
		}
	}
}

func (w *Workload) readProc(name string) []byte {
	fd, err := unix.Openat(w.proc, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	buf := make([]byte, 512)
	n, _ := unix.Read(fd, buf)
	_ = unix.Close(fd)
	return buf[:max(n, 0)]
}

type procStat struct {
	state   byte // zero if the process has gone
	threads int
}

func (w *Workload) stat(pid int) (s procStat) {
	text := w.readProc(strconv.Itoa(pid) + "/stat")
	if fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:]); len(fields) > 17 {
		s.state = fields[0][0]
		s.threads, _ = strconv.Atoi(string(fields[17]))
	}
	return s
}

// isRemnant reports a zombie. A process whose first thread has ended looks like one.
func (w *Workload) isRemnant(pid int) bool {
	s := w.stat(pid)
	return s.state == 'Z' && s.threads <= 1
}

// lastPID changes with every fork: it is the number last given out in the guest's
// pid namespace, which contains the workload's.
func (w *Workload) lastPID() string {
	text := w.readProc("loadavg")
	if last := string(text[bytes.LastIndexByte(text, ' ')+1:]); last != "0\n" { // gVisor does not tell
		return last
	}
	return ""
}
