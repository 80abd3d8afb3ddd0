// Package local runs sandboxes on this machine, in Linux namespaces, as root or as an
// ordinary user. They share the host's kernel: see docs/security.md.
//
// A sandbox's first process is paddock-guest. If that is not installed, the running
// executable starts itself again and takes that role from this package's init function.
// Other init functions may run before it, with an empty environment and working folder.
package local

import "github.com/paddock-sandbox/paddock/internal/jail"

func init() { jail.RunIfAsked() }

// Config describes a back end. The zero value is safe.
type Config struct {
	// Dir holds named sandboxes and unpacked images. The default is $PADDOCK_HOME,
	// and without that, paddock in the user's XDG state folder.
	Dir string
	// GuestPath is the paddock-guest program. The default is the one beside the
	// running executable, and without that, the executable itself.
	GuestPath string
	// Cgroup is a cgroup that is delegated to the user, as a path from the root of the
	// hierarchy. The default is the process's own. Under cgroup v2, a process that is
	// alone in it moves to a leaf below it, for good. If it has company, sandboxes go
	// below the nearest ancestor that will do, outside the limits of its own group.
	Cgroup string
	// RefreshImages looks an image's tag up each time. By default a tag keeps the
	// meaning that it had when it was first used.
	RefreshImages bool
	// Runsc is gVisor's runsc, as a path or a name on PATH. If it is set,
	// commands run on gVisor's kernel rather than the host's, or not at all.
	// A named sandbox that has run there stays there, with runsc from PATH if need be.
	Runsc string
}
