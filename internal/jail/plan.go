// Package jail turns a process that the local back end started in new namespaces
// into a sandbox's guest. It also holds the two helpers of that back end: the one
// that handles files under a sandbox's user ids, and the janitor. And it does the
// same for a container's first process, whose host is package container.
package jail

import "github.com/paddock-sandbox/paddock/internal/channel"

// The flags that give a process its role. Each has its channel as descriptor 3.
const (
	// GuestFlag: the host sends a [Plan]. The guest replies with its
	// [channel.Version], passes its two listeners, and starts the session.
	GuestFlag = "--paddock-sandbox-guest"
	// FilesFlag: the host sends a [Chore], whose folder is descriptor 4.
	FilesFlag = "--paddock-sandbox-files"
	// JanitorFlag: the other arguments are cgroup folders, which are removed
	// when the channel closes.
	JanitorFlag = "--paddock-sandbox-janitor"
	// innerFlag is for the guest inside gVisor, whose channel is its standard input.
	innerFlag = "--paddock-sandbox-inner"
)

// ChannelFD is the descriptor of the channel.
const ChannelFD = 3

// The sandbox's own address, and the one that its resolver is told to ask.
const (
	Address  = "169.254.0.1"
	Resolver = "169.254.0.53"
)

// The sandbox's own certificate authority, and all that it trusts. They differ for each
// start, so they are where no change to them can last.
const (
	CAPath     = "/run/paddock/ca.crt"
	BundlePath = "/run/paddock/ca-bundle.crt"
)

// The folders of a sandbox's data.
const (
	// SystemDir holds an upper layer for each overlay, named by [LayerName].
	SystemDir    = "system"
	WorkspaceDir = "workspace"
)

// Plan describes a sandbox. Its paths are the host's.
type Plan struct {
	Version int
	// Range means that the user namespace maps 65,536 ids rather than one.
	Range    bool
	Hostname string

	// Base is the lowest layer of the root.
	Base channel.Text
	// Trees are folders of the host, each shown at its own path below an overlay.
	Trees channel.Texts
	// Binds are folders of the host that have mounts below them, which an overlay
	// cannot take. They are shown read-only, before Trees.
	Binds channel.Texts
	// Hide are folders within those that must look empty.
	Hide channel.Texts
	// System, if set, is a read-only layer above the base, laid out like [SystemDir].
	System channel.Text
	// Workspace, if set, is a read-only layer below /workspace.
	Workspace channel.Text
	// Home, if set, is a folder directly below /home that shows the workspace too.
	Home string
	// Files are shown in the root, by absolute path, without being part of its data.
	Files map[string][]byte
	// Links are symbolic links of the same kind.
	Links map[string]string

	// CA is [CAPath], and is added to the certificates in descriptor Roots, if set, to make [BundlePath].
	CA    []byte
	Roots int

	// The data lives in the first of these that is set: a folder, the descriptor
	// of a detached mount, or memory.
	DataDir   channel.Text
	DataMount int
	DataSize  int64
	// SharedMemory is the size of /dev/shm.
	SharedMemory int64

	// Tasks, Cgroup and Processes are as in the options of package workload.
	Tasks     []int
	Cgroup    int
	Processes int

	// Runsc, if set, makes commands run in gVisor, where Program is the guest.
	Runsc, Program channel.Text

	// Env is the environment that every command starts from.
	Env channel.Texts
}

// Chore is work on a folder whose content belongs to a sandbox's user ids.
type Chore struct {
	Version int
	Range   bool
	// Unpack, if set, is the name in the folder that the tree which follows as
	// Data is written to. Otherwise the folder is emptied.
	Unpack string
}
