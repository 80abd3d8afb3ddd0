package sandbox

import (
	"context"
	"io"
	"io/fs"
	"net"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/native"
)

// Backend is a place where sandboxes run. The types in this file are for those who
// write one: docs/backends.md says how, and package sandboxtest whether it behaves.
// The interfaces never gain methods. Structs may gain fields, and a new field that a
// back end must not ignore is set only for one that has a new optional interface.
type Backend interface {
	// Start makes a sandbox, in which [Workspace] is an empty folder that commands can
	// write to. The context bounds only the start.
	Start(ctx context.Context, spec Spec) (Instance, error)
}

// Spec is what a back end is asked for. What it cannot give, it must refuse with an
// error that matches [errors.ErrUnsupported].
type Spec struct {
	// ID is unique, and made of up to 32 lower-case letters and digits.
	ID string
	// Image is empty for the back end's default.
	Image string
	// Home, if set, is a folder directly below /home at which the workspace must also
	// appear, as a folder and not as a link.
	Home string
	// Limits has every default filled in, and Asked only what the caller set. If
	// one of Memory, CPUs, Processes and Disk cannot be enforced, the start must
	// fail if it was asked for, and otherwise [Instance.Limits] must say so.
	Limits, Asked Limits

	// Gateway returns the firewall. To call it is to promise that it gets all that leaves
	// the sandbox. An instance that is started without that call must be an [Enforcer],
	// or it is closed unused.
	Gateway func() *egress.Gateway
	// Egress is what an [Enforcer] must enforce from its first moment. Its Policy is never
	// zero, Offline is never set, and Secrets has only those that the policy refers to.
	Egress egress.Config

	// Progress is never nil.
	Progress func(Progress)
}

// Instance is a running sandbox, safe for concurrent use. Paths are absolute, and
// arguments have been checked. It may also be an [Enforcer], a [Pauser], a [Dialer] or
// a [Notifier]. Names, snapshots, manifests and the rest are built on these methods.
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
	// Done is closed when the sandbox has ended, for whatever reason, and before any call
	// fails because of that.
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

// Enforcer is an [Instance] that enforces the egress policy itself, without the gateway.
type Enforcer interface {
	// Enforce takes the place of [Spec.Egress] when the policy or a secret changes, and
	// cuts the connections that are no longer allowed. To refuse, it changes nothing
	// and returns an error that matches [errors.ErrUnsupported]. After any other error
	// the sandbox is set to deny-all, and failing that closed.
	Enforce(ctx context.Context, c egress.Config) error
}

// Pauser is an [Instance] that can freeze its processes, and stay. Any other is disposable:
// a pause is a snapshot and its end, and if it ends unasked it is replaced. See [LostError].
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

// based is an [Instance] with a system layer.
type based interface{ Base() string }

// cacher is a claim that keeps bytes which may be lost or damaged, for as long as its files.
type cacher interface {
	Cached(name string) []byte
	Cache(name string, data []byte)
}

// signaller is an [Instance] with Paddock's guest, which can stop its processes for a snapshot.
type signaller interface {
	PauseWithSignals(ctx context.Context, pause bool) error
}

// traitsOf describes a back end. One from elsewhere is known by its type's package.
func traitsOf(backend Backend) native.Traits { return native.TraitsOf(backend) }
