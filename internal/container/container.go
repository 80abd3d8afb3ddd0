// Package container is the host's side of a guest that is a container's first process.
// It is what the Docker and Kubernetes back ends share.
//
// A back end runs up to three containers, each as uid 0 and gid 0, with no capability
// but those listed, without privilege escalation, and in a pid namespace of its own:
//
//  1. [InstallCommand], from the guest image, with a volume at [GuestDir]. No capability.
//  2. Only before [ListenCommand]: [SealCommand], from the guest image, in the sandbox's
//     network namespace, with [SealCapability].
//  3. [StdioCommand] or [ListenCommand], from the sandbox's image, with [Capabilities], a
//     writable root, that volume read-only at [GuestDir], and another at [sandbox.Workspace]
//     and at Spec.Home. StdioCommand also needs SealCapability, and gives it up.
//
// Where [Port] cannot be reached from outside, a fourth runs [IdleCommand], from the guest
// image, as any user, in the same network namespace. [RelayCommand] is executed in that one.
//
// A role that fails says why on standard error, and exits with status 1.
package container

import (
	"crypto/rand"
	"time"

	"github.com/paddock-sandbox/paddock/internal/jail"
)

const (
	// DefaultGuestImage is the one that [BuildHint] makes.
	DefaultGuestImage = "paddock-guest:latest"
	// BuildHint is the command that builds a guest image.
	BuildHint = "go run ./deploy/guest-image"
	// Hostname is what the container should be called.
	Hostname = jail.Hostname
	// GuestDir is where the volume with the guest's program is mounted.
	GuestDir = jail.GuestDir
	// SealCapability is what sealing a network takes.
	SealCapability = "NET_ADMIN"
	// GVisorSealCapability is what it also takes on gVisor.
	GVisorSealCapability = "NET_RAW"
	// Port is where [ListenCommand] waits, on 127.0.0.1.
	Port = jail.ClaimPort
	// KeyVariable is the variable that [ListenCommand] needs, with [Key.ForGuest] as its value.
	KeyVariable = jail.ClaimVariable
	// GuestThreads must be added to a cgroup's limit on processes.
	GuestThreads = jail.GuestThreads
	// GuestMemory must be added to a cgroup's limit on memory.
	GuestMemory = 32 << 20
)

const (
	imageProgram = "/paddock"
	program      = GuestDir + "/" + jail.ProgramName
)

// InstallCommand copies the guest's program into the volume. It may be run again.
func InstallCommand() []string { return []string{imageProgram, jail.InstallFlag, GuestDir} }

// SealCommand takes every device but loopback down, drops all packets that would use
// one, and redirects TCP and DNS to the guest. It may be run again.
func SealCommand() []string { return []string{imageProgram, jail.SealFlag} }

// StdioCommand is a guest whose channel is its standard input and output.
func StdioCommand() []string { return []string{program, jail.StdioFlag} }

// ListenCommand is a guest that serves the first connection to [Port] that proves the
// key, and exits when that ends. It also exits if none has come within wait, and at
// once if the network is not sealed.
func ListenCommand(wait time.Duration) []string {
	return []string{program, jail.ListenFlag, wait.String()}
}

// IdleCommand waits for SIGTERM.
func IdleCommand() []string { return []string{imageProgram, jail.IdleFlag} }

// RelayCommand joins its standard input and output to [Port].
func RelayCommand() []string { return []string{imageProgram, jail.RelayFlag} }

// Capabilities are those that the guest starts with. All are within Kubernetes'
// baseline Pod Security level. root is [Options.Root].
func Capabilities(root bool) []string {
	needed := []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETPCAP", "SETUID"}
	if root {
		return append(needed, "FSETID", "NET_BIND_SERVICE", "SYS_CHROOT")
	}
	return needed
}

// Key is the host's secret for claiming a guest that listens: any 32 secret bytes.
type Key = jail.Key

// NewKey returns a random key.
func NewKey() (k Key) {
	_, _ = rand.Read(k[:]) // it never fails
	return k
}
