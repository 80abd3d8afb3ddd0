package userns

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"
)

// Detect returns the ids for this user's sandboxes. If that is not a range, the
// text says why, and how to get one.
func Detect() (ids IDs, noRange string, err error) {
	uid := os.Geteuid()
	if uid == 0 {
		first, uidErr := rangeForRoot(readFile("/proc/self/uid_map"))
		group, gidErr := rangeForRoot(readFile("/proc/self/gid_map"))
		return IDs{first, group, RangeSize}, "", cmp.Or(uidErr, gidErr)
	}
	var name string
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		name = u.Username
	}
	first, hasUIDs := subordinate(readFile("/etc/subuid"), name, uid)
	group, hasGIDs := subordinate(readFile("/etc/subgid"), name, uid)
	_, uidErr := exec.LookPath("newuidmap")
	_, gidErr := exec.LookPath("newgidmap")
	switch {
	case !hasUIDs || !hasGIDs:
		noRange = "the user has no 65,536 ids in /etc/subuid and /etc/subgid: give it a free range with sudo usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST"
	case errors.Join(uidErr, gidErr) != nil:
		noRange = "newuidmap and newgidmap are not on PATH: install the package uidmap or shadow-utils"
	case cannotGainPrivileges():
		noRange = "this process has no_new_privs, so newuidmap cannot work"
	default:
		return IDs{first, group, RangeSize}, "", nil
	}
	return IDs{uid, os.Getegid(), 1}, noRange, nil
}

func cannotGainPrivileges() bool {
	set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return err == nil && set == 1
}
