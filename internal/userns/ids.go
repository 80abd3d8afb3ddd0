// Package userns starts the guest's program in a user namespace, and decides which
// of the host's ids that namespace gets.
package userns

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// RangeSize is how many ids a sandbox has, if it has more than one.
const RangeSize = 65536

// rootRange starts root's range. It lies above those that useradd and systemd give out.
const rootRange = 0x7000_0000

// IDs are the host's ids for a sandbox's root, and how many follow from there.
type IDs struct {
	UID   int `json:"uid"`
	GID   int `json:"gid"`
	Count int `json:"count"`
}

// Range reports whether the sandbox has ids of its own, rather than the user's alone.
func (ids IDs) Range() bool { return ids.Count > 1 }

func (ids IDs) String() string { return fmt.Sprintf("%d.%d.%d", ids.UID, ids.GID, ids.Count) }

// rangeForRoot chooses from the text of /proc/self/uid_map or gid_map, in which a
// container has less than all ids. It never includes root's own.
func rangeForRoot(idMap string) (int, error) {
	best := 0
	for line := range strings.Lines(idMap) {
		var first, outside, count int64
		if _, err := fmt.Sscan(line, &first, &outside, &count); err != nil {
			continue
		}
		if first <= rootRange && first+count >= rootRange+RangeSize {
			return rootRange, nil
		}
		if start := first + count - RangeSize; start >= max(first, 1) && start < rootRange {
			best = int(start)
		}
	}
	if best == 0 {
		return 0, errors.New("this container has too few user ids to give a sandbox 65,536 that are not root's: run Paddock as an ordinary user")
	}
	return best, nil
}

// subordinate finds a user's range in the text of /etc/subuid or /etc/subgid.
func subordinate(table, name string, uid int) (first int, found bool) {
	for line := range strings.Lines(table) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || fields[0] != strconv.Itoa(uid) && (name == "" || fields[0] != name) {
			continue
		}
		first, firstErr := strconv.Atoi(fields[1])
		if count, err := strconv.Atoi(fields[2]); err == nil && firstErr == nil && first > 0 && count >= RangeSize {
			return first, true
		}
	}
	return 0, false
}
