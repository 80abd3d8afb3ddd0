package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// hostLeaf is where a process moves to so that its group can have controllers
// for children: version 2 allows a group either those or processes.
const hostLeaf = "paddock-host"

// limiters are the controllers that version 2 hands down from group to group.
var limiters = []Controller{Memory, Pids, CPU}

// placeV1 returns the folder to make groups in.
func placeV1(h *hierarchy, parent string) (string, error) {
	if parent == "" {
		parent = h.own
	}
	dir, ok := h.dir(parent)
	if !ok {
		return "", fmt.Errorf("the cgroup %s is outside the mount at %s", parent, h.mount)
	}
	return dir, nil
}

// placeV2 returns the folder to make groups in, and which of wanted they will have.
func placeV2(h *hierarchy, parent string, wanted []Controller) (string, []Controller, error) {
	if err := canCloneInto(); err != nil {
		return "", nil, err
	}
	own, _ := h.dir(h.own)
	if path.Base(own) == hostLeaf && own != h.mount {
		own = path.Dir(own)
	}
	if parent != "" {
		dir, err := placeV1(h, parent)
		if err == nil {
			err = reachable(own, dir)
		}
		if err != nil {
			return "", nil, err
		}
		return dir, enable(dir, wanted), nil
	}

	var best string
	var has []Controller
	err := reachable(own, own)
	if err == nil {
		best, has = own, enable(own, wanted)
	}
	for dir := own; dir != h.mount && (best == "" || len(has) < len(wanted)); {
		dir = path.Dir(dir)
		if got := among(dir+"/cgroup.subtree_control", wanted); (best == "" || len(got) > len(has)) && reachable(own, dir) == nil {
			best, has, err = dir, got, nil
		}
	}
	return best, has, err
}

// reachable says why a process in the group from may not make groups in dir and
// start children there, which takes a right on the two groups' common ancestor.
func reachable(from, dir string) error {
	if err := writable(dir); err != nil {
		return &fs.PathError{Op: "make a cgroup in", Path: dir, Err: err}
	}
	common := dir
	for !within(from, common) {
		common = path.Dir(common)
	}
	if err := writable(common + "/cgroup.procs"); err != nil {
		return fmt.Errorf("move a process from %s to %s: %w", from, dir, err)
	}
	return nil
}

// among returns those of wanted that a control file lists.
func among(file string, wanted []Controller) []Controller {
	if len(wanted) == 0 {
		return nil
	}
	list := read(file)
	return slices.DeleteFunc(slices.Clone(wanted), func(c Controller) bool { return !listed(list, " ", c) })
}

// enable turns on what it can of wanted for the children of dir, and returns what is on.
func enable(dir string, wanted []Controller) []Controller {
	control := dir + "/cgroup.subtree_control"
	on, offered := among(control, wanted), among(dir+"/cgroup.controllers", wanted)
	if len(on) == len(offered) || writable(control) != nil || !vacate(dir) {
		return on
	}
	// One at a time, as cpu alone is refused where real-time processes run. Memory
	// is first: if a process has joined dir since, the others would make it threaded.
	for _, c := range offered {
		if err := write(control, "+"+string(c)); errors.Is(err, unix.EBUSY) {
			break
		}
	}
	return among(control, wanted)
}

// vacate reports whether dir may have controllers for its children, after moving
// this process to a leaf if it is the only one in the way.
func vacate(dir string) bool {
	if !exists(dir + "/cgroup.type") {
		return true // the machine's root group is exempt
	}
	switch read(dir + "/cgroup.procs") {
	case "":
		return true
	case strconv.Itoa(os.Getpid()):
		_ = unix.Mkdir(dir+"/"+hostLeaf, 0o755) // if it fails, so does the move
		return write(dir+"/"+hostLeaf+"/cgroup.procs", "0") == nil
	}
	return false
}

// handDown gives the children of an empty group some of its controllers.
func handDown(dir string, controllers []Controller) error {
	var words []string
	for _, c := range controllers {
		if slices.Contains(limiters, c) {
			words = append(words, "+"+string(c))
		}
	}
	if words == nil {
		return nil
	}
	return write(dir+"/cgroup.subtree_control", strings.Join(words, " "))
}

// canCloneInto probes for CLONE_INTO_CGROUP with a descriptor that is out of range.
// A kernel that knows the field says EINVAL; older ones and filters say otherwise.
func canCloneInto() error {
	args := [11]uint64{0: unix.CLONE_INTO_CGROUP, 10: 1 << 40}
	_, _, errno := unix.RawSyscall(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&args)), unsafe.Sizeof(args), 0)
	if errno != unix.EINVAL {
		return fmt.Errorf("%w: %w", errNoClone3, errno)
	}
	return nil
}
