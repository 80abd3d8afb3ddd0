package cgroup

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// OwnEvents returns [Group.Events] for the groups that this process is in, such as a
// container's. What cannot be read counts as zero.
func OwnEvents() func() (oomKills, forkRefusals uint64) {
	var mounted []*hierarchy
	if mountinfo, err := open("/proc/self/mountinfo", unix.O_RDONLY); err == nil {
		mounted = findMounts(parseMembership(read("/proc/self/cgroup")), mountinfo, isCgroup)
		mountinfo.Close()
	}
	find := func(c Controller, v1, v2 string) *os.File {
		for _, h := range mounted {
			name := v1
			if h.v2() {
				name = v2
			} else if !slices.Contains(h.controllers, c) {
				continue
			}
			dir, _ := h.dir(h.own)
			if f, err := open(dir+"/"+name, unix.O_RDONLY); err == nil {
				return f
			}
		}
		return nil
	}
	g := &Group{memoryEvents: find(Memory, "memory.oom_control", "memory.events"), pidsEvents: find(Pids, "pids.events", "pids.events")}
	return g.Events
}
