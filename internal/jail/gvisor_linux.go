package jail

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/workload"
)

// With gVisor, the guest builds the same sandbox, and still serves its files and
// ports. Only commands go to a second guest, which runsc starts on that root.

// innerProgram is where gVisor finds the guest's program.
const innerProgram = "/run/.paddock-guest"

var runscArgs = []string{
	"/runsc", "--root=/tmp/state", "--ignore-cgroups", "--panic-log=/dev/stderr",
	"--network=host", // which is the sandbox's own, behind its firewall
	// No cache and no layer may keep a file's content from the guest outside.
	"--file-access=shared", "--overlay2=none",
	"run", "--bundle=/", "paddock",
}

// innerPlan is the first message to the guest inside, which replies when it is ready.
type innerPlan struct {
	Version   int
	Range     bool
	Processes int
	Env       channel.Texts
}

// gVisor is runsc on its way to being started.
type gVisor struct {
	plan           *Plan
	workload       *workload.Workload
	runsc, program int      // detached mounts
	scratch        *os.Root // runsc's /tmp
}

// openGVisor must run with the host's identity.
func openGVisor(plan *Plan, w *workload.Workload) (*gVisor, error) {
	var b builder
	g := &gVisor{plan: plan, workload: w, runsc: b.copyMount(string(plan.Runsc)), program: b.copyMount(string(plan.Program))}
	return g, b.err
}

func (g *gVisor) confine() error { return g.workload.ConfineRunsc(g.enterRoot) }

func (g *gVisor) start() (*guest.Inner, error) {
	return guest.StartInner(g.workload, guest.InnerProgram{
		Args: runscArgs,
		Plan: innerPlan{channel.Version, g.plan.Range, g.plan.Processes, g.plan.Env},
		// A runsc that was killed has left its container's name taken.
		Reset: func() error { return g.scratch.RemoveAll("state") },
	})
}

// copyMount returns a detached mount of path and all below it.
func (b *builder) copyMount(path string) (fd int) {
	b.do("open", path, func() (err error) {
		fd, err = unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		return err
	})
	return fd
}

// attach mounts and closes what copyMount returned.
func (b *builder) attach(fd int, path string) {
	b.do("mount at", path, func() error {
		defer func() { _ = unix.Close(fd) }()
		return unix.MoveMount(fd, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// enterRoot leaves the sandbox's root for one that holds it as /root, with the
// two programs. Nothing of the workload's has run yet, and no path here is its own.
func (g *gVisor) enterRoot() error {
	spec, err := json.Marshal(runtimeSpec(g.plan.Hostname))
	if err != nil {
		return err
	}
	const top = "/sys" // an empty mount point
	var b builder
	root := b.copyMount("/")
	b.tmpfs(top, 4<<20, 0o755)
	for _, dir := range []string{"/root", "/proc", "/dev", "/tmp"} {
		b.mkdir(top+dir, 0o755)
	}
	b.attach(root, top+"/root")
	// gVisor has its own of these, and its file server must not reach the host's.
	for _, dir := range []string{"/proc", "/dev"} {
		b.do("move", dir, func() error { return unix.Mount(top+"/root"+dir, top+dir, "", unix.MS_MOVE, "") })
	}
	for path, fd := range map[string]int{top + "/runsc": g.runsc, top + "/guest": g.program} {
		b.write(path, nil)
		b.attach(fd, path)
		b.restrict(path, 0, readOnly)
	}
	b.write(top+"/config.json", spec)
	b.do("enter", top, func() error { return pivotTo(top) })
	b.do("open", "/tmp", func() (err error) {
		g.scratch, err = os.OpenRoot("/tmp")
		return err
	})
	return b.err
}

// runtimeSpec is the container as the OCI runtime specification describes one.
func runtimeSpec(hostname string) any {
	type object = map[string]any
	// The guest inside drops the last four before it starts a command.
	capabilities := []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID",
		"CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT", "CAP_SYS_ADMIN", "CAP_SYS_RESOURCE", "CAP_SETPCAP", "CAP_LEASE",
	}
	bind := func(from, to, mode string) object {
		return object{"type": "bind", "source": from, "destination": to, "options": []string{mode, "nosuid", "nodev"}}
	}
	return object{
		"ociVersion": "1.0.2", "hostname": hostname, "root": object{"path": "/root"}, "linux": object{},
		"process": object{
			"args": []string{innerProgram, innerFlag}, "env": []string{"GOMAXPROCS=2"}, "cwd": "/",
			"user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true,
			"capabilities": object{"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
			"rlimits":      []object{{"type": "RLIMIT_NOFILE", "soft": 16384, "hard": 16384}},
		},
		"mounts": []object{
			bind("/guest", innerProgram, "ro"),
			// Left out, these two would be in gVisor's memory.
			bind("/root/tmp", "/tmp", "rw"), bind("/dev/shm", "/dev/shm", "rw"),
		},
	}
}

func runInner() error {
	if os.Getpid() != 1 {
		return errors.New("this guest must be started by runsc")
	}
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		return fmt.Errorf("open the channel: %w", err)
	}
	frames := channel.NewFrames(conn)
	var plan innerPlan
	if err := frames.Receive(&plan); err != nil {
		return err
	}
	box := guest.Sandbox{Env: plan.Env, Range: plan.Range}
	err = inOrder(
		func() error { return checkVersion(plan.Version) },
		checkGVisor,
		func() error { return becomeRoot(plan.Range) },
		pinDevices,
		workload.LimitFiles,
		func() (err error) {
			box.Workload, err = workload.NewInGVisor(plan.Processes, plan.Range)
			return err
		},
	)
	if err := errors.Join(frames.Answer(nil, err), err); err != nil {
		return err
	}
	return guest.Serve(conn, box)
}

// checkGVisor refuses a version as old as Debian 12's, in which even `ls -l` fails.
func checkGVisor() error {
	if unix.Statx(unix.AT_FDCWD, "/", unix.AT_NO_AUTOMOUNT, 0, new(unix.Statx_t)) != nil {
		return errors.New("this runsc is too old for today's programs: install a release from 2025 or later")
	}
	return nil
}

// pinDevices makes the devices mount points, which cannot be removed. In gVisor
// they could not be written to if /dev were read-only.
func pinDevices() error {
	var b builder
	for _, name := range devices {
		b.bind("/dev"+name, "/dev"+name)
	}
	return b.err
}
