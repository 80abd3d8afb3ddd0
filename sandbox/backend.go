package sandbox

import (
	"context"
	"io"
	"io/fs"
	"net"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// Backend is a place where sandboxes run. The types in this file are for those who
// write one: package sandboxtest says whether it behaves.
type Backend interface {
	// Start makes a sandbox. The context bounds only the start.
	Start(ctx context.Context, spec Spec) (Instance, error)
}

// Spec is what a back end is asked for.
type Spec struct {
	// ID is unique, and made of lower-case letters and digits.
	ID    string
	Image string
	// Home, if set, is a folder directly below /home at which the workspace must also
	// appear, as a folder and not as a link.
	Home string
	// Limits has every default filled in, and Asked only what the caller set. If
	// one of Memory, CPUs, Processes and Disk cannot be enforced, the start must
	// fail if it was asked for, and otherwise [Instance.Limits] must say so.
	Limits, Asked Limits
	// Gateway must get all that leaves the sandbox.
	Gateway *egress.Gateway
	// Progress is never nil.
	Progress func(Progress)
	// Workspace and System, if set, are what the sandbox's own files must lie on.
	// Only a [Layerer] is given them.
	Workspace, System *Layer
}

// Layer is a read-only part of a snapshot.
type Layer struct {
	// Key is fit for a file's name. Layers with one key have the same files.
	Key string
	// Write produces the files, in the form that Paddock's guest unpacks.
	Write func(ctx context.Context, w io.Writer) error
}

// Layerer is a [Backend] that keeps what a sandbox installs apart from its base, and
// can start one on layers.
type Layerer interface {
	Backend
	// Base identifies what a sandbox with spec.Image would lie on. A system layer
	// fits only the base that it was made on.
	Base(ctx context.Context, spec Spec) (string, error)
}

// Storer is a [Backend] with a store of its own, for sandboxes that are given none.
type Storer interface {
	Backend
	Snapshots() (*snapshot.Store, error)
}

// Instance is a running sandbox, safe for concurrent use. Paths are absolute, and
// arguments have been checked. It may also be a [Pauser], a [Dialer] or a [Notifier].
type Instance interface {
	// Exec starts a command and returns once it runs. The context bounds only
	// that. Of the streams it needs to know only whether there is input.
	Exec(ctx context.Context, cmd Command, input bool) (Job, error)

	// These are as the methods of [Sandbox]. A full disk is a [*LimitError].
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	Write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error
	Stat(ctx context.Context, path string, follow bool) (FileInfo, error)
	List(ctx context.Context, path string) ([]FileInfo, error)
	MakeDir(ctx context.Context, path string) error
	Move(ctx context.Context, from, to string) error
	Remove(ctx context.Context, path string, all bool) error

	// Limits returns the limits in force, and the defaults that are not.
	Limits() (Limits, []Unenforced)
	// Done is closed when the sandbox has ended, for whatever reason.
	Done() <-chan struct{}
	// Close ends all processes and frees everything. It is called once. If the
	// sandbox had failed, the error says why.
	Close() error
}

// Job is a command that a back end has started.
type Job interface {
	// Write and Close are its standard input.
	io.WriteCloser
	// Wait copies its output until it exits, and is called once. If a limit is
	// why it failed, both a status and a [*LimitError] are returned.
	Wait(ctx context.Context, stdout, stderr io.Writer) (*Status, error)
	Signal(ctx context.Context, signal Signal) error
	Resize(ctx context.Context, size Terminal) error
	// Kill returns when the command and all its descendants are gone.
	Kill(ctx context.Context) error
}

// Pauser is an [Instance] that can freeze its processes.
type Pauser interface {
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
}

// Dialer is an [Instance] whose TCP ports can be reached.
type Dialer interface {
	Dial(ctx context.Context, port int) (net.Conn, error)
}

// Notifier is an [Instance] whose files can be watched.
type Notifier interface {
	// Watch returns once the watch is set. It lasts as long as ctx, and next
	// waits for each event.
	Watch(ctx context.Context, path string, recursive bool) (next func() (Event, error), err error)
}

// treeMover is an [Instance] that sends and takes whole trees, as streams of package fstree.
type treeMover interface {
	PackTree(ctx context.Context, path string) (io.ReadCloser, error)
	UnpackTree(ctx context.Context, path string, write func(io.Writer) error) error
}

// snapshotter is an [Instance] with Paddock's guest, whose parts can be saved.
type snapshotter interface {
	ListPart(ctx context.Context, part channel.Part) (io.ReadCloser, error)
	PackPart(ctx context.Context, part channel.Part, wanted []byte) (io.ReadCloser, error)
	RestoreWorkspace(ctx context.Context, write func(io.Writer) error) error
}

// based is an [Instance] of a [Layerer].
type based interface{ Base() string }

// shelver is a [Claim] that can put its files and record aside, and then is as if new.
// The next Save deletes them. Without that they come back, also after a crash.
type shelver interface{ Shelve() error }

// cacher is a [Claim] that keeps bytes which may be lost or damaged, for as long as its files.
type cacher interface {
	Cached(name string) []byte
	Cache(name string, data []byte)
}

// Keeper is a [Backend] that keeps named sandboxes.
type Keeper interface {
	Backend
	// Claim takes a name for the caller alone. If another holds it, even in another
	// process, Claim calls waiting once and waits.
	Claim(ctx context.Context, name string, waiting func()) (Claim, error)
	// Kept lists the names that have a record.
	Kept(ctx context.Context) ([]Kept, error)
}

// Claim is the hold on a name. The sandbox that it starts has the name's files.
type Claim interface {
	Backend
	// Record returns what was last saved, or nil if the name is new.
	Record() []byte
	// Save replaces the record, durably. The first call makes the files last.
	Save(record []byte) error
	// Discard deletes the record and the files. No instance may be running.
	Discard() error
	// Release gives up the name, and deletes the files if there is no record.
	Release() error
}

// Kept describes a named sandbox to package sandbox.
type Kept struct {
	Name, Image string
	InUse       bool
	Record      []byte
	// Err is why the sandbox cannot be read, if it cannot.
	Err error
}
