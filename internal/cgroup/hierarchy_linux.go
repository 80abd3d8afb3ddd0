package cgroup

import (
	"bufio"
	"io"
	"path"
	"slices"
	"strings"
)

// A hierarchy is one tree of groups that this process belongs to.
type hierarchy struct {
	controllers []Controller // bound to it in version 1; nil for version 2
	own         string       // this process's group
	root        string       // the group that is mounted
	mount       string       // where, or "" if it is not
}

func (h *hierarchy) v2() bool { return h.controllers == nil }

// dir returns the folder of a group, if the mount shows it.
func (h *hierarchy) dir(group string) (string, bool) {
	if !within(group, h.root) || within(group, "/..") && !within(h.root, "/..") {
		return "", false
	}
	return path.Join(h.mount, strings.TrimPrefix(group, h.root)), true
}

func within(p, dir string) bool {
	return dir == "/" || p == dir || strings.HasPrefix(p, dir+"/")
}

// parseMembership reads /proc/self/cgroup, leaving out the hierarchies of no use here.
func parseMembership(text string) []*hierarchy {
	var all []*hierarchy
	for line := range strings.Lines(text) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(parts) != 3 {
			continue
		}
		h := &hierarchy{own: parts[2]}
		for _, c := range []Controller{Memory, CPU, Pids, Freezer, cpuacct} {
			if listed(parts[1], ",", c) {
				h.controllers = append(h.controllers, c)
			}
		}
		if parts[0] == "0" || h.controllers != nil {
			all = append(all, h)
		}
	}
	return all
}

func listed(list, separator string, c Controller) bool {
	return slices.Contains(strings.Split(list, separator), string(c))
}

// findMounts returns the hierarchies that mountinfo has a usable mount for. It
// stops at the last one: they come early, and a host may have thousands of mounts.
func findMounts(all []*hierarchy, mountinfo io.Reader, visible func(mount string) bool) []*hierarchy {
	var found []*hierarchy
	for r := bufio.NewReader(mountinfo); len(found) < len(all); {
		line, err := r.ReadString('\n')
		if err != nil {
			break
		}
		head, tail, ok := strings.Cut(line, " - cgroup")
		if !ok {
			continue
		}
		fields, v2 := strings.Split(head, " "), strings.HasPrefix(tail, "2 ")
		options := strings.TrimSpace(tail[strings.LastIndexByte(tail, ' ')+1:])
		for _, h := range all {
			if len(fields) < 5 || h.mount != "" || h.v2() != v2 || !v2 && !listed(options, ",", h.controllers[0]) {
				continue
			}
			mounted := hierarchy{h.controllers, h.own, unescape(fields[3]), unescape(fields[4])}
			if dir, ok := mounted.dir(h.own); ok && visible(dir) {
				*h = mounted
				found = append(found, h)
			}
		}
	}
	return found
}

func unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(s)
}
