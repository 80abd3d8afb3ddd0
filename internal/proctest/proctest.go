// Package proctest looks at processes through Linux's /proc, for tests and benchmarks.
package proctest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Children lists the children of pid, those not yet reaped too.
func Children(pid int) (children []int) {
	entries, _ := os.ReadDir("/proc") // no /proc, no children
	for _, entry := range entries {
		if child, err := strconv.Atoi(entry.Name()); err == nil && Field(child, "status", "PPid") == strconv.Itoa(pid) {
			children = append(children, child)
		}
	}
	return children
}

// Field returns the first word after "name:" in a file of pid's, or "" if there is none.
func Field(pid int, file, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // the process may have gone
	for line := range strings.Lines(string(data)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name+":" {
			return words[1]
		}
	}
	return ""
}

// TreePSS returns the proportional set size, in KiB, of pid and its descendants.
func TreePSS(pid int) (int, error) {
	total, err := strconv.Atoi(Field(pid, "smaps_rollup", "Pss"))
	if err != nil {
		return 0, fmt.Errorf("the memory of process %d cannot be read", pid)
	}
	for _, child := range Children(pid) {
		kib, err := TreePSS(child)
		if err != nil {
			return 0, err
		}
		total += kib
	}
	return total, nil
}
