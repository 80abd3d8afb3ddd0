package cgroup

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// A Controller is one thing that control groups can do to a sandbox.
type Controller string

// The controllers, by the kernel's names.
const (
	Memory  Controller = "memory"
	CPU     Controller = "cpu"
	Pids    Controller = "pids"
	Freezer Controller = "freezer"

	cpuacct Controller = "cpuacct" // measures CPU time; version 2 always does
)

// A Reason tells a user why a controller is not available, and what to do.
type Reason struct {
	Why string
	Fix string
}

func (r Reason) String() string { return r.Why + "; " + r.Fix }

// MissingError is the error for a limit or a pause that this machine cannot enforce.
type MissingError struct {
	Controller Controller
	Reason     Reason
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("the cgroup controller %s is not available: %s", e.Controller, e.Reason)
}

var (
	errNotMounted   = errors.New("no cgroup filesystem with this controller is mounted")
	errNotDelegated = errors.New("it is not enabled in a cgroup that this process may write to")
	errNoClone3     = errors.New("processes cannot be started in a cgroup (clone3)")
	errSwap         = errors.New("the machine has swap, and the kernel does not count it for each cgroup")
)

// explain adds the remedy to the cause. h is nil where there is no hierarchy.
func explain(err error, c Controller, h *hierarchy, parent string) Reason {
	r := Reason{Why: err.Error()}
	switch {
	case errors.Is(err, errNotMounted):
		r.Fix = "mount cgroup2 at /sys/fs/cgroup, or give the container a writable cgroup filesystem"
	case errors.Is(err, errNoClone3):
		r.Fix = "use Linux 5.7 or later, and allow clone3 in the container's seccomp profile"
	case errors.Is(err, errSwap):
		r.Fix = "boot with swapaccount=1, or turn swap off"
	case errors.Is(err, unix.EROFS):
		r.Fix = "give the container a writable cgroup filesystem, in a cgroup namespace of its own"
	case parent != "" && errors.Is(err, fs.ErrNotExist):
		r.Fix = fmt.Sprintf("create the cgroup %s under %s and give it to this user, or correct the parent cgroup in the configuration", parent, h.mount)
	case !h.v2():
		if parent == "" {
			parent = "/paddock"
		}
		r.Fix = fmt.Sprintf("run `sudo install -d -o $USER %s%s` and configure %[2]s as the parent cgroup, or boot with cgroup v2", h.mount, parent)
	case parent != "":
		r.Fix = fmt.Sprintf("delegate %s to this user with its controllers, and start Paddock in a cgroup below it", parent)
	case unix.Geteuid() == 0:
		r.Fix = "start Paddock with `systemd-run --scope -p Delegate=yes`, or set Delegate=yes in its service"
	default:
		r.Fix = "start Paddock with `systemd-run --user --scope -p Delegate=yes`, or set Delegate=yes in its service"
		if c == CPU {
			r.Fix += " (before systemd 252, also set `Delegate=cpu memory pids` with `sudo systemctl edit user@.service`)"
		}
	}
	return r
}
