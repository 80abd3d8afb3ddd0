package jail

import "time"

// The flags that give a process its role in a container. Package container says how
// to start each.
const (
	// InstallFlag: the next argument is a folder, which gets a copy of the program.
	InstallFlag = "--paddock-container-install"
	// SealFlag: the network is sealed, for a guest that starts later.
	SealFlag = "--paddock-container-seal"
	// StdioFlag: the guest seals the network itself, and its channel is its standard
	// input and output.
	StdioFlag = "--paddock-container-stdio"
	// ListenFlag: the guest waits at [ClaimPort] for the host of [ClaimVariable]. The next
	// argument is for how long, as a duration.
	ListenFlag = "--paddock-container-listen"
	// RelayFlag: standard input and output are joined to [ClaimPort].
	RelayFlag = "--paddock-container-relay"
	// IdleFlag: nothing happens, until SIGTERM.
	IdleFlag = "--paddock-container-idle"
)

const (
	// GuestDir is where the volume with the guest's program is mounted.
	GuestDir = "/.paddock"
	// ProgramName is that of the installed copy.
	ProgramName = "paddock"
	// ClaimPort is on 127.0.0.1.
	ClaimPort = 65002
	// ClaimVariable is the variable that holds [Key.ForGuest].
	ClaimVariable = "PADDOCK_CLAIM"
)

// The workload's account, unless it is root.
const (
	UserName = "user"
	UserID   = 1000
	UserHome = "/home/user"
)

// GuestThreads is how many threads a guest in a container starts before any command.
// They count towards the container's limit on processes, and a Go program that is
// refused a thread dies.
const GuestThreads = 48

// Hello is a container guest's first reply. The host then sends a [ContainerPlan], and
// the guest replies again when it is ready.
type Hello struct {
	Version int
	// HasRoots says that the image has a list of public certificate authorities.
	HasRoots bool
}

// ContainerPlan is all that a guest in a container learns of its sandbox.
type ContainerPlan struct {
	Root bool
	// Home, if set, is a folder that must show the workspace too.
	Home string
	// CA is [CAPath]. Roots stand in for the image's, if it has none.
	CA, Roots []byte
	// Processes, if set, is enforced with RLIMIT_NPROC.
	Processes int
	// Disk, if set, is enforced by measuring. Made is when the container was, if it has run before.
	Disk int64
	Made time.Time
	// Silence, if set, is how long the host may send nothing.
	Silence time.Duration
}
