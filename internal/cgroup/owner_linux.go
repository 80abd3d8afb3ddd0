package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// An Owner is one process's place for groups. Its methods are safe for concurrent use.
type Owner struct {
	homes   []*home
	missing map[Controller]Reason
}

// A home is the owner's folder in one hierarchy. The lock on it lasts as long as
// the process, and tells others, in any namespace, that the folder is in use.
type home struct {
	dir    string
	lock   *os.File
	v2     bool
	serves []Controller
}

// Open finds where this process may make groups, and makes its own folder there.
// What it cannot do is reported by [Owner.Missing].
//
// parent, if not empty, is a delegated group's path from the root of each hierarchy.
// Otherwise the place is the process's own group or, in version 2, the nearest
// writable ancestor if that has more controllers. A process that is alone in its
// version 2 group is moved to a leaf of it, so call Open before starting children.
func Open(parent string) *Owner {
	if parent != "" {
		parent = path.Clean("/" + parent)
	}
	o := &Owner{missing: map[Controller]Reason{}}
	for _, c := range []Controller{Memory, CPU, Pids, Freezer} {
		o.missing[c] = explain(errNotMounted, c, nil, parent)
	}
	mountinfo, err := open("/proc/self/mountinfo", unix.O_RDONLY)
	if err != nil {
		return o
	}
	defer mountinfo.Close()
	all := parseMembership(read("/proc/self/cgroup"))
	mounted := findMounts(all, mountinfo, isCgroup)

	// Version 2 goes first, as its freezer is the better one: what it holds can be killed.
	if i := slices.IndexFunc(mounted, (*hierarchy).v2); i >= 0 {
		unbound := slices.DeleteFunc(slices.Clone(limiters), func(c Controller) bool {
			return slices.ContainsFunc(all, func(h *hierarchy) bool { return slices.Contains(h.controllers, c) })
		})
		o.openV2(mounted[i], parent, unbound)
	}
	for _, h := range mounted {
		o.openV1(h, parent)
	}
	return o
}

func (o *Owner) openV2(h *hierarchy, parent string, wanted []Controller) {
	place, has, err := placeV2(h, parent, wanted)
	var made *home
	if err == nil {
		made, err = makeHome(place, func(dir string) error { return handDown(dir, has) })
	}
	if err != nil {
		o.lack(err, h, parent, append(wanted, Freezer)...)
		return
	}
	o.lack(errNotDelegated, h, parent, wanted...)
	if slices.Contains(has, Memory) && !exists(made.dir+"/memory.swap.max") && hasSwap() {
		o.lack(errSwap, h, parent, Memory)
		has = has[1:]
	}
	made.v2 = true
	o.add(made, append(has, Freezer, cpuacct))
}

func (o *Owner) openV1(h *hierarchy, parent string) {
	wanted := slices.DeleteFunc(slices.Clone(h.controllers), func(c Controller) bool {
		return slices.ContainsFunc(o.homes, func(m *home) bool { return slices.Contains(m.serves, c) })
	})
	if len(wanted) == 0 {
		return
	}
	place, err := placeV1(h, parent)
	var made *home
	if err == nil {
		made, err = makeHome(place, func(dir string) error {
			// Inherited from the parent, this would make a hog hang rather than die.
			if control := dir + "/memory.oom_control"; slices.Contains(wanted, Memory) && field(read(control), "oom_kill_disable") != 0 {
				return write(control, "0")
			}
			return nil
		})
	}
	if err != nil {
		o.lack(err, h, parent, wanted...)
		return
	}
	o.add(made, wanted)
}

func (o *Owner) add(m *home, serves []Controller) {
	m.serves = serves
	o.homes = append(o.homes, m)
	for _, c := range serves {
		delete(o.missing, c)
	}
}

func (o *Owner) lack(err error, h *hierarchy, parent string, controllers ...Controller) {
	for _, c := range controllers {
		if c != cpuacct {
			o.missing[c] = explain(err, c, h, parent)
		}
	}
}

func hasSwap() bool {
	var info unix.Sysinfo_t
	return unix.Sysinfo(&info) != nil || info.Totalswap > 0
}

const homeName = "paddock-%d-%016x"

// isHomeName reports whether makeHome could have chosen name.
func isHomeName(name string) bool {
	var pid uint
	var random uint64
	_, err := fmt.Sscanf(name, homeName, &pid, &random)
	return err == nil && name == fmt.Sprintf(homeName, pid, random)
}

// makeHome makes, locks and prepares a folder in place. Until it is locked another
// process's sweep may take it for stale, and then a new one is tried.
func makeHome(place string, prepare func(dir string) error) (*home, error) {
	var err error
	for range 16 {
		m := &home{dir: path.Join(place, fmt.Sprintf(homeName, os.Getpid(), rand.Uint64()))}
		if err := unix.Mkdir(m.dir, 0o700); err != nil {
			return nil, &fs.PathError{Op: "make a cgroup in", Path: place, Err: err}
		}
		if m.lock, err = lock(m.dir); err == nil {
			if err = prepare(m.dir); err == nil {
				return m, nil
			}
			m.lock.Close()
		}
		_ = unix.Rmdir(m.dir)
		if !errors.Is(err, unix.EWOULDBLOCK) && !gone(err) {
			break
		}
	}
	return nil, err
}

// lock takes the lock of a folder that still exists, without waiting.
func lock(dir string) (*os.File, error) {
	f, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Access(dir+"/cgroup.procs", unix.F_OK)
	}
	if err != nil {
		f.Close()
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return f, nil
}

// Missing returns the controllers that are not available here.
func (o *Owner) Missing() map[Controller]Reason { return maps.Clone(o.missing) }

func (o *Owner) need(c Controller) error {
	if reason, ok := o.missing[c]; ok {
		return &MissingError{c, reason}
	}
	return nil
}

// Dirs returns the owner's folders, for [RemoveAll].
func (o *Owner) Dirs() []string {
	var dirs []string
	for _, m := range o.homes {
		dirs = append(dirs, m.dir)
	}
	return dirs
}

// Close kills what is left in the owner's groups and removes them. What cannot be
// removed is left for a later [Owner.Sweep].
func (o *Owner) Close() error {
	err := destroy(o.Dirs(), patience)
	for _, m := range o.homes {
		m.lock.Close()
	}
	return err
}
