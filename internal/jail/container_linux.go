package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/diskmeter"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

func argument() (string, error) {
	if len(os.Args) != 3 {
		return "", errors.New(os.Args[1] + " takes one argument")
	}
	return os.Args[2], nil
}

// runInstall replaces the copy whole, since other containers may be running it.
func runInstall() error {
	dir, err := argument()
	if err != nil {
		return err
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	temp, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = io.Copy(temp, self)
	if err = errors.Join(err, temp.Chmod(0o555), temp.Sync(), temp.Close()); err != nil {
		return fmt.Errorf("copy the guest's program: %w", err)
	}
	return os.Rename(temp.Name(), filepath.Join(dir, ProgramName))
}

// inContainer refuses a place where the guest's work would harm anything.
func inContainer() error {
	if os.Getpid() != 1 || os.Geteuid() != 0 {
		return errors.New("this role is for a container's first process, running as root")
	}
	return nil
}

func runSeal() error { return inOrder(inContainer, seal) }

func runStdio() error {
	if err := runSeal(); err != nil {
		return err
	}
	return runContainerGuest(func() (net.Conn, error) {
		// Nothing that is printed by mistake may land in the channel.
		in, inErr := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 3)
		out, outErr := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
		if err := errors.Join(inErr, outErr, unix.Dup3(2, 1, 0), unix.SetNonblock(in, true), unix.SetNonblock(out, true)); err != nil {
			return nil, fmt.Errorf("open the channel: %w", err)
		}
		return channel.AsConn(pipes{os.NewFile(uintptr(in), "channel"), os.NewFile(uintptr(out), "channel")}), nil
	}, planTime)
}

type pipes struct {
	io.ReadCloser
	io.Writer
}

func runListen() error {
	text, err := argument()
	if err != nil {
		return err
	}
	wait, err := time.ParseDuration(text)
	if err = errors.Join(err, inContainer()); err != nil {
		return err
	}
	// Kubernetes mounts this file of the node's for all to write, and shows it as the guest's last words.
	if err := os.Chmod("/dev/termination-log", 0o600); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return runContainerGuest(func() (net.Conn, error) {
		config, err := guestTLS(os.Getenv(ClaimVariable))
		if err != nil {
			return nil, err
		}
		listener, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", ClaimPort))
		if err != nil {
			return nil, err
		}
		return awaitClaim(listener, config, wait)
	}, wait)
}

// planTime is how long a host that is attached from the start may take to send its plan.
const planTime = 2 * time.Minute

// runContainerGuest serves the channel that connect returns. The container ends with it.
func runContainerGuest(connect func() (net.Conn, error), wait time.Duration) error {
	// The image's variables are meant for its own programs.
	runtime.GOMAXPROCS(2)
	debug.SetGCPercent(50)
	debug.SetMemoryLimit(1 << 62)
	unix.Umask(0o022)
	waiting, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	out, err := openGate()
	if err != nil {
		return err
	}
	roots := imageRoots()
	conn, err := connect()
	if err != nil {
		return err
	}
	var plan ContainerPlan
	frames := channel.NewFrames(conn)
	impatient := context.AfterFunc(waiting, func() { _ = conn.Close() })
	if err = frames.Answer(Hello{Version: channel.Version, HasRoots: roots != nil}, nil); err == nil {
		err = frames.Receive(&plan)
	}
	if !impatient() {
		return fmt.Errorf("no host gave this guest a sandbox within %v", wait)
	} else if err != nil {
		return nil //nolint:nilerr // the host has hung up, which is how a guest is told to end
	}
	if roots != nil {
		plan.Roots = roots
	}
	box, err := buildInContainer(&plan)
	if err := errors.Join(frames.Answer(nil, err), err); err != nil {
		return err
	}
	box.Gate = out.serve
	return guest.Serve(channel.Watched(conn, plan.Silence), box)
}

func buildInContainer(plan *ContainerPlan) (box guest.Sandbox, err error) {
	box = guest.Sandbox{Env: containerEnv(os.Environ(), plan.Root), Range: true, Counters: cgroup.OwnEvents()}
	var user uint32
	if !plan.Root {
		user, box.Account = UserID, &guest.Account{Name: UserName, ID: UserID}
	}
	if err := errors.Join(furnishContainer(plan), workload.LimitFiles()); err != nil {
		return box, err
	}
	if plan.Disk != 0 {
		box.Disk = diskmeter.New(diskmeter.Config{
			Limit: plan.Disk, Since: plan.Made, Skip: []string{"dev", "proc", "sys", GuestDir[1:]}, Reading: workload.ReadingAll,
			Busy: func() bool { return box.Workload.Busy() }, Stop: func() { _ = box.Workload.KillAll() },
		})
	}
	if box.Workload, err = workload.NewInContainer(user, plan.Processes); err == nil {
		reserveThreads()
	}
	return box, err
}

// reserveThreads leaves the runtime with about GuestThreads. It never ends an idle one.
func reserveThreads() {
	const busy = 5 // the main thread, the one that forks or waits, and the runtime's own
	var locked, done sync.WaitGroup
	locked.Add(GuestThreads - busy)
	for range GuestThreads - busy {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
