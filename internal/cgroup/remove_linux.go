package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// patience is how long killed processes get to end. Freeing much memory takes seconds.
	patience = 30 * time.Second
	// A sweep delays a start, and the next one finishes its work.
	sweepPatience = 250 * time.Millisecond
)

// RemoveAll kills everything in the folders of an owner that has died, and removes
// them. dirs is what [Owner.Dirs] returned: any other folder is an error, and is
// left alone.
func RemoveAll(dirs []string) error {
	var errs []error
	var ours []string
	for _, dir := range dirs {
		if err := checkHome(dir); err == nil {
			ours = append(ours, dir)
		} else if !gone(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, destroy(ours, patience))...)
}

// checkHome says why dir is not a folder that Open made for this user.
func checkHome(dir string) error {
	if path.IsAbs(dir) && path.Clean(dir) == dir && isHomeName(path.Base(dir)) {
		var st unix.Stat_t
		if err := unix.Lstat(dir, &st); err != nil {
			return &fs.PathError{Op: "stat", Path: dir, Err: err}
		}
		if st.Mode&unix.S_IFMT == unix.S_IFDIR && int(st.Uid) == os.Geteuid() && isCgroup(path.Dir(dir)) {
			return nil
		}
	}
	return fmt.Errorf("%q is not a cgroup that Paddock made for this user", dir)
}

// Sweep is [RemoveAll] for this user's dead owners whose folders are beside o's.
func (o *Owner) Sweep() error {
	var stale []string
	for _, m := range o.homes {
		for _, dir := range subgroups(path.Dir(m.dir)) {
			if dir == m.dir || checkHome(dir) != nil {
				continue
			}
			if held, err := lock(dir); err == nil {
				defer held.Close()
				stale = append(stale, dir)
			}
		}
	}
	return destroy(stale, sweepPatience)
}

func gone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) }

// destroy empties and removes trees of groups. It works on all of them in each
// round, since a process that one hierarchy has frozen keeps the others busy.
func destroy(dirs []string, limit time.Duration) error {
	deadline := time.Now().Add(limit)
	for pause := backoff(0); ; pause.sleep() {
		var busy []string
		var errs []error
		for _, dir := range dirs {
			if err := removeTree(dir); err != nil {
				errs = append(errs, err)
				if errors.Is(err, unix.EBUSY) {
					busy = append(busy, dir)
				}
			}
		}
		if busy == nil || time.Now().After(deadline) {
			return errors.Join(errs...)
		}
		for _, dir := range busy {
			if write(dir+"/cgroup.kill", "1") != nil { // version 2, from Linux 5.14
				killTree(dir)
			}
		}
	}
}

func removeTree(dir string) error {
	err := unix.Rmdir(dir)
	if errors.Is(err, unix.EBUSY) {
		for _, child := range subgroups(dir) {
			if err := removeTree(child); err != nil && !errors.Is(err, unix.EBUSY) {
				return err
			}
		}
		err = unix.Rmdir(dir)
	}
	if err == nil || gone(err) {
		return nil
	}
	return &fs.PathError{Op: "remove the cgroup", Path: dir, Err: err}
}

// killTree signals processes one by one. It stops forks first and thaws last, so
// that nothing gets to run again. A hierarchy has only some of these files, and
// whatever survives is found by the next round.
func killTree(dir string) {
	_ = write(dir+"/pids.max", "0")
	for _, child := range subgroups(dir) {
		killTree(child)
	}
	for batch := range slices.Chunk(strings.Fields(read(dir+"/cgroup.procs")), 128) {
		killMembers(dir, batch)
	}
	_ = write(dir+"/freezer.state", "THAWED")
}

// killMembers takes a handle on each process and then checks that it is still in
// the group, so that a pid which has passed to a stranger is never signalled.
func killMembers(dir string, pids []string) {
	handles := map[string]*os.Process{}
	for _, text := range pids {
		// A process of another pid namespace is listed as 0.
		if pid := int(number(text)); pid > 0 && pid != os.Getpid() && handles[text] == nil {
			handles[text], _ = os.FindProcess(pid) // never fails on Unix
		}
	}
	for text := range strings.FieldsSeq(read(dir + "/cgroup.procs")) {
		if p := handles[text]; p != nil {
			_ = p.Kill()
		}
	}
	for _, p := range handles {
		_ = p.Release()
	}
}
