package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guestclient"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/userns"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// startTime is how long a guest may take to be ready.
const startTime = time.Minute

// launch is a sandbox that is being started.
type launch struct {
	*instance
	spec sandbox.Spec
	// kept describes its files. It is stored if the sandbox has a name.
	kept  keptState
	named *claim
	plan  jail.Plan
	// needsGVisor says that it has run there, even if not with these files.
	needsGVisor bool
	// passed are the guest's descriptors from 4 on, and owned those that only it needs.
	passed, owned []*os.File
}

// pass returns the number that f will have in the guest.
func (l *launch) pass(f *os.File) int {
	l.passed = append(l.passed, f)
	return jail.ChannelFD + len(l.passed)
}

// give is pass for a file that the host then closes.
func (l *launch) give(f *os.File) int {
	l.owned = append(l.owned, f)
	return l.pass(f)
}

func (b *Backend) start(ctx context.Context, spec sandbox.Spec, named *claim) (_ sandbox.Instance, err error) {
	l := &launch{instance: &instance{backend: b, limits: spec.Limits}, spec: spec, named: named}
	l.kept = keptState{Version: keptVersion, IDs: b.ids, Image: spec.Image}
	defer func() {
		for _, f := range l.owned {
			f.Close()
		}
		if err != nil {
			err = errors.Join(err, l.Close())
		}
		if failure := (*userns.StartError)(nil); errors.As(err, &failure) {
			err = b.explain(err)
		}
	}()
	for _, step := range []func(context.Context) error{l.recall, l.limit, l.chooseBase, l.chooseLayers, l.chooseStorage, l.boot, l.remember} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed
	}
	b.instances[l.instance] = struct{}{}
	return l.instance, nil
}

// without runs the sandbox without a default limit, and refuses to without one that was asked for.
func (l *launch) without(limit sandbox.Limit, asked bool, reason string) error {
	if asked {
		return fmt.Errorf("the %s limit cannot be enforced here: %s", limit, reason)
	}
	l.unenforced = append(l.unenforced, sandbox.Unenforced{Limit: limit, Reason: reason})
	return nil
}

func (l *launch) limit(context.Context) (err error) {
	owner, err := l.backend.cgroups()
	if err != nil {
		return err
	}
	missing, asked := owner.Missing(), l.spec.Asked
	if reason, ok := missing[cgroup.Memory]; ok {
		l.limits.Memory, err = 0, l.without(sandbox.LimitMemory, asked.Memory != 0, reason.String())
	}
	if reason, ok := missing[cgroup.CPU]; ok && err == nil {
		l.limits.CPUs, err = 0, l.without(sandbox.LimitCPUs, asked.CPUs != 0, reason.String())
	}
	limits := cgroup.Limits{Memory: l.limits.Memory, CPUs: l.limits.CPUs, Processes: l.limits.Processes}
	if reason, ok := missing[cgroup.Pids]; ok && err == nil {
		// RLIMIT_NPROC counts for each user of the sandbox, so it is a limit only if there is one.
		l.plan.Processes, limits.Processes = limits.Processes, 0
		if l.kept.IDs.Range() {
			l.limits.Processes, err = 0, l.without(sandbox.LimitProcesses, asked.Processes != 0, reason.String())
		}
	}
	if err != nil {
		return err
	}
	_, l.noFreezer = missing[cgroup.Freezer]
	if err := l.useGVisor(&limits); err != nil {
		return err
	}
	if l.group, err = owner.New(l.spec.ID, limits, l.kept.IDs.UID); err != nil {
		return err
	}
	for _, tasks := range l.group.Tasks() {
		l.plan.Tasks = append(l.plan.Tasks, l.pass(tasks))
	}
	if dir := l.group.WorkDir(); dir != nil {
		l.plan.Cgroup = l.pass(dir)
	}
	return nil
}

func (l *launch) boot(ctx context.Context) (err error) {
	l.plan.Version, l.plan.Range, l.plan.Hostname = channel.Version, l.kept.IDs.Range(), jail.Hostname
	l.plan.Home = l.spec.Home
	if l.named != nil {
		l.pass(l.named.lock)
	}
	l.child, err = l.backend.launcher.Start(userns.Role{
		Args: []string{jail.GuestFlag}, IDs: l.kept.IDs, Namespaces: namespaces, Files: l.passed, Cgroup: l.group.GuestDir(),
	})
	l.group.Started()
	if err != nil {
		return &userns.StartError{Err: err}
	}
	limited, cancel := context.WithTimeoutCause(ctx, startTime, fmt.Errorf("the guest was not ready after %v", startTime))
	defer cancel()
	if err := l.child.Talk(limited, l.handshake); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return &userns.StartError{Err: err}
	}
	l.Client, err = guestclient.New(l.child.Conn, l.group.Events)
	return err
}

func (l *launch) handshake() error {
	var version int
	sendErr := l.child.Frames.Send(channel.Reply, &l.plan)
	if err := l.child.Frames.Receive(&version); err != nil || sendErr != nil {
		return errors.Join(err, sendErr)
	}
	if version != channel.Version {
		return fmt.Errorf("the host speaks protocol %d, and the guest %d", channel.Version, version)
	}
	files, err := receiveFiles(l.child.Conn, 2)
	l.owned = append(l.owned, files...)
	if err != nil {
		return err
	}
	l.gate, err = openGate(files[0], files[1], l.spec.Gateway())
	return err
}

func receiveFiles(conn *net.UnixConn, count int) (files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*count))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "listener"))
		}
	}
	if err == nil && len(files) != count {
		err = fmt.Errorf("%w: %d listeners", channel.ErrProtocol, len(files))
	}
	return files, err
}
