package jail

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// RunIfAsked takes the role that the arguments name, if any, and then exits. It
// must be called from an init function, or first thing in main.
func RunIfAsked() {
	if len(os.Args) < 2 {
		return
	}
	var err error
	switch os.Args[1] {
	case GuestFlag:
		err = runGuest()
	case innerFlag:
		err = runInner()
	case FilesFlag:
		err = runChore()
	case InstallFlag:
		err = runInstall()
	case SealFlag:
		err = runSeal()
	case StdioFlag:
		err = runStdio()
	case ListenFlag:
		err = runListen()
	case RelayFlag:
		err = runRelay()
	case IdleFlag:
		err = runIdle()
	case JanitorFlag:
		_, _ = io.Copy(io.Discard, os.NewFile(ChannelFD, "channel"))
		err = cgroup.RemoveAll(os.Args[2:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Go runs init functions on the main thread. A guest must stay there.
func init() {
	if len(os.Args) > 1 && slices.Contains([]string{GuestFlag, innerFlag, StdioFlag, ListenFlag}, os.Args[1]) {
		runtime.LockOSThread()
	}
}

func openChannel() (*net.UnixConn, error) {
	f := os.NewFile(ChannelFD, "channel")
	defer f.Close()
	conn, err := net.FileConn(f)
	if socket, ok := conn.(*net.UnixConn); ok {
		return socket, nil
	}
	return nil, errors.Join(errors.New("there is no channel to a host"), err)
}

func checkVersion(host int) error {
	if host != channel.Version {
		return fmt.Errorf("the host speaks protocol %d, and the guest %d", host, channel.Version)
	}
	return nil
}

func runGuest() error {
	debug.SetGCPercent(50)
	if os.Getpid() != 1 {
		return errors.New("a guest must be started in namespaces of its own")
	}
	conn, err := openChannel()
	if err != nil {
		return err
	}
	frames := channel.NewFrames(conn)
	var plan Plan
	if err := frames.Receive(&plan); err != nil {
		return err
	}
	box, listeners, err := build(&plan)
	if err := errors.Join(frames.Answer(channel.Version, err), err); err != nil {
		return err
	}
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(listeners...), nil); err != nil {
		return err
	}
	for _, fd := range listeners {
		_ = unix.Close(fd)
	}
	// The workload ends before the guest does, and so before the lock of a named
	// sandbox, which the guest holds too, is free.
	defer func() {
		box.Workload.End()
		<-box.Workload.Ended()
	}()
	if err := workload.LimitFiles(); err != nil {
		return err
	}
	return guest.Serve(conn, box)
}

// build carries out the plan, and returns the listeners for the gateway.
func build(plan *Plan) (box guest.Sandbox, listeners []int, err error) {
	if err := errors.Join(checkVersion(plan.Version), shedInheritance()); err != nil {
		return box, nil, err
	}
	box = guest.Sandbox{Env: plan.Env, Range: plan.Range}
	options := workload.Options{Tasks: plan.Tasks, Cgroup: plan.Cgroup, Processes: plan.Processes}
	if plan.Runsc != "" {
		options.Processes = 0 // the guest inside sets that limit
	}
	if box.Workload, err = workload.New(options); err != nil {
		return box, nil, err
	}
	r, err := openRoot(plan)
	if err != nil {
		return box, nil, err
	}
	confine, userNamespaces := box.Workload.Confine, "0"
	var second *gVisor
	if plan.Runsc != "" {
		if second, err = openGVisor(plan, box.Workload); err != nil {
			return box, nil, err
		}
		// runsc insists on these, though it makes none, and its parts' filters refuse them.
		confine, userNamespaces = second.confine, "256"
	}
	if err := becomeRoot(plan.Range); err != nil {
		return box, nil, err
	}
	network := make(chan error, 1)
	go func() {
		var err error
		listeners, err = setUpNetwork()
		network <- err
	}()
	err = inOrder(
		func() error { return os.NewSyscallError("sethostname", unix.Sethostname([]byte(plan.Hostname))) },
		func() error { return limitNamespace(userNamespaces) },
		r.assemble,
		func() error { return box.Workload.MountProc(newRoot + "/proc") },
		r.enter,
		confine,
		hideProc,
	)
	box.System, box.SystemBelow, box.WorkspaceBelow = r.system, r.systemBelow, r.workspaceBelow
	if err = errors.Join(err, <-network); err == nil && second != nil {
		box.Inner, err = second.start()
	}
	return box, listeners, err
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
