package cli

import (
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/diskimage"
	"github.com/paddock-sandbox/paddock/internal/hostbase"
	"github.com/paddock-sandbox/paddock/internal/pool"
	"github.com/paddock-sandbox/paddock/internal/userns"
)

// checkSystem reports on what one plain sandbox does not show.
func checkSystem() []finding {
	var noDisk, noFreezer, noRange, readOnly, noGuest string
	if err := diskimage.Unavailable(); err != nil {
		noDisk = "a named sandbox has no disk limit, and any other keeps its files in memory: " + err.Error()
		if !diskimage.MemoryServes() {
			noDisk += "\nBefore Linux 6.6, dpkg and others cannot rename folders outside /workspace there: use --name"
		}
	}
	groups := cgroup.Open(os.Getenv("PADDOCK_CGROUP"))
	if reason, missing := groups.Missing()[cgroup.Freezer]; missing {
		noFreezer = "it uses SIGSTOP, which a hostile program can undo with a timer: " + reason.String()
	}
	_ = groups.Close() // it holds no group
	if _, reason, err := userns.Detect(); err != nil {
		noRange = err.Error()
	} else if reason != "" {
		noRange = "sandboxes have your own user id and no other, so files cannot change owner and some packages cannot be installed: " + reason
	}
	if host, err := hostbase.Survey(); err == nil && len(host.Binds) > 0 {
		readOnly = "parts of " + strings.Join(host.Binds, ", ") + " have mounts below them, and are read-only in a sandbox: use --image to install there"
	}
	program, err := pool.FindProgram(os.Getenv("PADDOCK_GUEST"))
	if err != nil {
		noGuest = err.Error()
	} else if program.Self {
		noGuest = "paddock-guest is not beside paddock, which is larger and slower to start: go install ./cmd/..."
	}
	return []finding{
		found("disks", "named sandboxes get a disk of a fixed size", noDisk),
		found("pause", "it uses the cgroup freezer", noFreezer),
		found("user ids", "sandboxes have 65,536 that are not yours", noRange),
		found("host's /usr", "sandboxes can install packages over it", readOnly),
		found("guest", program.Path, noGuest),
	}
}
