package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Group holds one sandbox. Its methods are safe for concurrent use.
type Group struct {
	owner *Owner
	dirs  []string             // what to remove
	at    map[Controller]place // where the workload is
	// Kept open, as they are read around every command.
	memoryEvents, pidsEvents *os.File

	mu                sync.Mutex
	guestDir, workDir *os.File
	tasks             []*os.File
}

type place struct {
	dir string
	v2  bool
}

// file returns the path of a control file, given its name in each version.
func (p place) file(v1, v2 string) string {
	if p.v2 {
		return p.dir + "/" + v2
	}
	return p.dir + "/" + v1
}

// New makes a group. The name is 1 to 128 letters, digits, '.', '-' and '_', and
// unique in the owner. guestUID is the guest's filesystem uid as the host sees it.
// A limit whose controller is missing gives a [*MissingError].
func (o *Owner) New(name string, limits Limits, guestUID int) (*Group, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	if name == "" || len(name) > 128 || strings.Trim(name, allowed) != "" {
		return nil, fmt.Errorf("a cgroup's name must be 1 to 128 letters, digits, '.', '-' and '_', not %q", name)
	}
	if err := limits.check(); err != nil {
		return nil, err
	}
	for _, c := range limiters {
		if err := o.need(c); err != nil && limits.uses(c) {
			return nil, err
		}
	}
	g := &Group{owner: o, at: map[Controller]place{}}
	for _, m := range o.homes {
		// The prefix keeps the name apart from those of control files.
		if err := g.build(m, m.dir+"/box-"+name, limits, guestUID); err != nil {
			return nil, errors.Join(fmt.Errorf("make the sandbox's cgroup: %w", err), g.Remove())
		}
	}
	return g, nil
}

// build makes the group's part in one hierarchy.
func (g *Group) build(m *home, dir string, limits Limits, guestUID int) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	g.dirs = append(g.dirs, dir)
	work, apply := place{dir, false}, limits.applyV1
	if m.v2 {
		work, apply = place{dir + "/work", true}, limits.applyV2
		if err := g.split(dir, m.serves, guestUID); err != nil {
			return err
		}
	} else {
		tasks, err := open(dir+"/tasks", unix.O_WRONLY)
		if err != nil {
			return err
		}
		g.tasks = append(g.tasks, tasks)
	}
	for _, c := range m.serves {
		g.at[c] = work
		var err error
		switch c {
		case Memory:
			g.memoryEvents, err = open(work.file("memory.oom_control", "memory.events"), unix.O_RDONLY)
		case Pids:
			g.pidsEvents, err = open(work.dir+"/pids.events", unix.O_RDONLY)
		}
		if err == nil && limits.uses(c) {
			err = apply(c, work.dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// split makes the two leaves of a version 2 group, and lets the guest fork from
// one into the other.
func (g *Group) split(dir string, controllers []Controller, guestUID int) (err error) {
	if err := handDown(dir, controllers); err != nil {
		return err
	}
	if g.guestDir, err = makeLeaf(dir + "/guest"); err != nil {
		return err
	}
	if g.workDir, err = makeLeaf(dir + "/work"); err != nil || guestUID == os.Geteuid() {
		return err
	}
	for _, procs := range []string{dir + "/cgroup.procs", dir + "/work/cgroup.procs"} {
		// An ordinary user cannot give a file away. The wider mode opens nothing to
		// others, who cannot enter the folders above.
		if os.Chown(procs, guestUID, -1) != nil {
			if err := os.Chmod(procs, 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}

func makeLeaf(dir string) (*os.File, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
}

// GuestDir returns the version 2 folder to start the guest in, or nil.
func (g *Group) GuestDir() *os.File {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.guestDir
}

// WorkDir returns the version 2 folder to start the workload in, or nil. The
// workload must not inherit it.
func (g *Group) WorkDir() *os.File {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.workDir
}

// Tasks returns the version 1 files by which a thread joins the workload's groups.
// The workload must not inherit them.
func (g *Group) Tasks() []*os.File {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tasks
}

// Started closes the files of GuestDir, WorkDir and Tasks, once the guest has them.
func (g *Group) Started() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range append(g.tasks, g.guestDir, g.workDir) {
		f.Close()
	}
	g.guestDir, g.workDir, g.tasks = nil, nil, nil
}

// Events returns how many processes have been killed for want of memory, and how
// many forks the process limit has refused. After Remove both are zero.
func (g *Group) Events() (oomKills, forkRefusals uint64) {
	return counter(g.memoryEvents, "oom_kill"), counter(g.pidsEvents, "max")
}

func counter(f *os.File, key string) uint64 {
	if f == nil {
		return 0
	}
	var buf [512]byte
	n, _ := f.ReadAt(buf[:], 0)
	return uint64(field(string(buf[:n]), key))
}

// Usage is what a workload consumes. What cannot be measured here is zero.
type Usage struct {
	Memory    int64         // bytes now, with cached files
	CPU       time.Duration // in all
	Processes int           // now, with threads
}

// Usage measures the workload.
func (g *Group) Usage() Usage {
	var u Usage
	if p, ok := g.at[Memory]; ok {
		u.Memory = number(read(p.file("memory.usage_in_bytes", "memory.current")))
	}
	if p, ok := g.at[cpuacct]; p.v2 {
		u.CPU = time.Duration(field(read(p.dir+"/cpu.stat"), "usage_usec")) * time.Microsecond
	} else if ok {
		u.CPU = time.Duration(number(read(p.dir + "/cpuacct.usage")))
	}
	if p, ok := g.at[Pids]; ok {
		u.Processes = int(number(read(p.dir + "/pids.current")))
		if !p.v2 {
			u.Processes = max(u.Processes-1, 0) // less the thread that forks them
		}
	}
	return u
}

// Freeze stops the workload, and returns when all of it has stopped. If ctx ends
// first, the workload runs on. Without a freezer the error is a [*MissingError].
//
// Version 1 also stops the thread that forks. Waking its goroutine then would stall
// the guest's runtime, so the guest must start nothing until Thaw.
func (g *Group) Freeze(ctx context.Context) error {
	if err := g.setFreezer("FROZEN", "1"); err != nil {
		return err
	}
	p := g.at[Freezer]
	for pause := backoff(0); ; pause.sleep() {
		state := read(p.file("freezer.state", "cgroup.events"))
		if state == "FROZEN" || field(state, "frozen") == 1 {
			return nil
		}
		if ctx.Err() != nil {
			return errors.Join(ctx.Err(), g.Thaw())
		}
		// Version 1 can miss a process that was forking. This also notices a removal.
		if err := g.setFreezer("FROZEN", "1"); err != nil {
			return err
		}
	}
}

// Thaw lets a frozen workload continue.
func (g *Group) Thaw() error { return g.setFreezer("THAWED", "0") }

func (g *Group) setFreezer(v1, v2 string) error {
	if err := g.owner.need(Freezer); err != nil {
		return err
	}
	p := g.at[Freezer]
	if p.v2 {
		return write(p.dir+"/cgroup.freeze", v2)
	}
	return write(p.dir+"/freezer.state", v1)
}

// Remove kills what is left of the workload and the guest, frozen or not, waits for
// it to end, and removes the group. It may be called again.
func (g *Group) Remove() error {
	g.Started()
	g.memoryEvents.Close()
	g.pidsEvents.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.at[Freezer]; p.v2 && g.dirs != nil {
		// By name, which saves listing the folder. destroy deals with a failure.
		_ = unix.Rmdir(p.dir)
		_ = unix.Rmdir(strings.TrimSuffix(p.dir, "work") + "guest")
	}
	err := destroy(g.dirs, patience)
	if err == nil {
		g.dirs = nil // the name is free, and may come to be another group's
	}
	return err
}
