package container

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guestclient"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// readyTime is how long a guest may take over each step of its start.
const readyTime = time.Minute

// Options say what a guest is to be.
type Options struct {
	// Root makes the workload uid 0, with the capabilities of a package manager.
	// Otherwise it is uid 1000, with none.
	Root bool
	// Processes, if set, is enforced with RLIMIT_NPROC. Linux counts that for each user,
	// so it suits only a container with a kernel or user ids of its own.
	Processes int
	// Disk, if set, is enforced by measuring the files. Made is when the container was
	// made, by its own clock, if it has run before: older files are the image's.
	Disk int64
	Made time.Time
	// Silence, if set, is how long either side waits for a sign of the other before it
	// hangs up. The guest then exits.
	Silence time.Duration
}

// Guest is a running sandbox. With Limits, and a Close that also removes the container,
// it is a [sandbox.Instance], a [sandbox.Dialer] and a [sandbox.Notifier]. Its
// PauseWithSignals freezes the workload and leaves the files usable.
type Guest struct{ *guestclient.Client }

// EndProcesses returns once no process of the workload is left.
func (g *Guest) EndProcesses(ctx context.Context) error { return g.KillAll(ctx) }

// Authenticate proves the key to a guest that listens, and checks the guest's. It returns
// the channel for [Connect]. From then on the guest serves nobody else, and so the
// connection may also be held for later, up to the guest's waiting time. raw needs no
// deadlines, and is closed after an error.
func Authenticate(ctx context.Context, raw io.ReadWriteCloser, key Key) (io.ReadWriteCloser, error) {
	config, err := key.HostTLS()
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn := tls.Client(channel.AsConn(raw), config)
	err = talk(ctx, raw, func() error {
		// In TLS 1.3 only the server's first bytes show that it has accepted the client.
		return channel.NewFrames(conn).Receive(nil)
	})
	if err != nil {
		return nil, fmt.Errorf("claim the guest: %w", err)
	}
	return secured{conn, raw}, nil
}

// secured closes without TLS's last message, which could wait for ever on a dead peer.
type secured struct {
	io.ReadWriter
	io.Closer
}

// Connect gives the guest at the other end of conn its sandbox, and returns when that is
// ready for commands. Of spec it uses Gateway and Home. The context bounds only this
// call. conn needs no deadlines, but closing it must wake its reader and its writer. It
// is closed after an error, and by the guest's Close.
func Connect(ctx context.Context, conn io.ReadWriteCloser, spec sandbox.Spec, opts Options) (*Guest, error) {
	gateway := spec.Gateway()
	plan := jail.ContainerPlan{
		Root: opts.Root, Home: spec.Home, CA: gateway.CACertificate(), Processes: opts.Processes,
		Disk: opts.Disk, Made: opts.Made, Silence: opts.Silence,
	}
	if err := talk(ctx, conn, func() error { return handshake(channel.NewFrames(conn), plan) }); err != nil {
		return nil, fmt.Errorf("start the guest: %w", err)
	}
	session, err := channel.HostWithGate(channel.Watched(channel.AsConn(conn), opts.Silence))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go serveGate(session, gateway)
	if opts.Silence != 0 {
		go keepAlive(session, opts.Silence/8)
	}
	return &Guest{guestclient.On(session, nil)}, nil
}

// talk bounds work by closing conn, as it also does if that fails.
func talk(ctx context.Context, conn io.Closer, work func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyTime, fmt.Errorf("it did not answer within %v", readyTime))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := work()
	if !stop() {
		return context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func handshake(frames *channel.Frames, plan jail.ContainerPlan) error {
	var hello jail.Hello
	if err := frames.Receive(&hello); err != nil {
		return err
	}
	if hello.Version != channel.Version {
		return fmt.Errorf("the host speaks protocol %d, and the guest %d: build the guest image from this release of Paddock, with: %s",
			channel.Version, hello.Version, BuildHint)
	}
	if !hello.HasRoots {
		plan.Roots = hostRoots()
	}
	if err := frames.Send(channel.Reply, plan); err != nil {
		return err
	}
	return frames.Receive(nil)
}

// hostRoots are the public authorities that this machine keeps in a file, if it does.
var hostRoots = sync.OnceValue(func() []byte {
	for _, name := range jail.Bundles {
		if roots, err := os.ReadFile("/" + name); err == nil && len(roots) < channel.MaxMessage/2 {
			return roots
		}
	}
	return nil
})

// keepAlive gives each side something to hear.
func keepAlive(session *yamux.Session, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_, _ = session.Ping() // a failure closes the session
		case <-session.CloseChan():
			return
		}
	}
}
