package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/container"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// silence ends a guest whose engine failed to tell it that the host has gone. It is long,
// because a host may be stopped by a debugger or by Ctrl-Z.
const silence = 10 * time.Minute

// launch is a sandbox that is being started.
type launch struct {
	*instance
	engine *engine
	facts  *facts
	spec   sandbox.Spec
	again  bool      // its container exists
	made   time.Time // and was made then

	root         bool
	resources    resources
	image, guest image
	// installed says that this start has filled the guest's volume.
	installed bool
	// inherited is the workspace's volume, if it came from another container.
	inherited string
}

// Start implements [sandbox.Backend]. Use [sandbox.Open].
func (b *Backend) Start(ctx context.Context, spec sandbox.Spec) (_ sandbox.Instance, err error) {
	held := native.StartOf(ctx)
	l := &launch{engine: b.engine, spec: spec, again: held.Again}
	l.instance = &instance{backend: b, name: containerName(cmp.Or(held.Key, spec.ID)), kept: held.Key != "", limits: spec.Limits}
	if l.facts, err = b.engine.describe(ctx); err != nil {
		return nil, err
	}
	if l.facts.mapsIDs() && !b.config.Root { // it may have been restarted without, and then root is the machine's
		if l.facts, err = b.engine.describeAnew(ctx); err != nil {
			return nil, err
		}
	}
	l.root = b.config.Root || l.facts.mapsIDs()
	b.sweeping.Do(func() { _ = b.engine.sweep(ctx, l.facts.SystemTime.Add(-abandoned)) }) // what is left can wait for the next
	for _, step := range []func(context.Context) error{l.limit, l.findGuest, l.findBase} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if err = l.provideGuest(ctx); err == nil {
		err = l.boot(ctx)
	}
	// The volume may be empty: another start was cut short, or is under way.
	if err != nil && ctx.Err() == nil && !l.installed {
		if err = errors.Join(l.undo(), l.install(ctx)); err == nil {
			err = l.boot(ctx)
		}
	}
	if err == nil {
		err = b.adopt(l.instance)
	}
	if err != nil {
		return nil, errors.Join(err, l.undo())
	}
	return l.instance, nil
}

func (b *Backend) adopt(in *instance) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	b.instances[in] = struct{}{}
	return nil
}

// undo leaves nothing but what was there before.
func (l *launch) undo() error {
	err := l.end()
	if l.kept && !l.again {
		err = errors.Join(err, l.engine.drop(context.Background(), l.name))
	}
	if l.inherited != "" { // the engine forgets it if the container has never run
		err = errors.Join(err, unless(l.engine.call(context.Background(), "DELETE /volumes/"+l.inherited, nil, nil), http.StatusNotFound))
	}
	l.Guest, l.streams, l.inherited = nil, nil, ""
	return err
}

// without runs the sandbox without a default limit, and refuses to without one that was asked for.
func (l *launch) without(limit sandbox.Limit, asked bool, reason string) error {
	if asked {
		return fmt.Errorf("the %s limit cannot be enforced here: %s: %w", limit, reason, errors.ErrUnsupported)
	}
	l.unenforced = append(l.unenforced, sandbox.Unenforced{Limit: limit, Reason: reason})
	return nil
}

// limit asks only for what the engine can do, since it drops the rest with a mere warning.
func (l *launch) limit(context.Context) error {
	const noController = "the Docker engine has no cgroup controller for it; see the warnings of `docker info`"
	asked, r := l.spec.Asked, &l.resources
	var errs []error
	if l.facts.MemoryLimit {
		r.Memory = l.limits.Memory + container.GuestMemory
		r.MemorySwap = r.Memory
	} else {
		l.limits.Memory, errs = 0, append(errs, l.without(sandbox.LimitMemory, asked.Memory != 0, noController))
	}
	if l.facts.CPUCfsQuota {
		r.CPUPeriod = 100_000
		r.CPUQuota = int64(min(l.limits.CPUs, float64(max(l.facts.NCPU, 1))) * float64(r.CPUPeriod))
	} else {
		l.limits.CPUs, errs = 0, append(errs, l.without(sandbox.LimitCPUs, asked.CPUs != 0, noController))
	}
	if l.facts.PidsLimit {
		r.PidsLimit = l.limits.Processes + container.GuestThreads
	} else {
		l.limits.Processes, errs = 0, append(errs, l.without(sandbox.LimitProcesses, asked.Processes != 0, noController))
	}
	return errors.Join(errs...)
}

func (l *launch) imageRef() string { return cmp.Or(l.spec.Image, l.backend.config.Image) }

// findBase finds the image, or the container that is kept.
func (l *launch) findBase(ctx context.Context) (err error) {
	if l.again {
		return l.recall(ctx)
	}
	l.image, err = l.engine.findImage(ctx, l.imageRef(), true, l.spec.Progress)
	for dir := range l.image.Config.Volumes {
		for _, ours := range []string{sandbox.Workspace, container.GuestDir, l.spec.Home} {
			if ours != "" && strings.HasPrefix(path.Clean("/"+dir), ours+"/") {
				return fmt.Errorf("the image %s has a VOLUME at %q, and nothing can be mounted below %s", l.imageRef(), dir, ours)
			}
		}
	}
	return err
}

// recall takes up what a kept container was made with, and ends what still runs in it.
func (l *launch) recall(ctx context.Context) error {
	c, err := l.engine.inspect(ctx, l.name)
	if err != nil {
		return err
	}
	labels := c.Config.Labels
	wasRoot := labels[labelRoot] == "true"
	switch {
	case labels[labelFormat] != format:
		return fmt.Errorf("the sandbox's container has format %q, and this Paddock reads format %s", labels[labelFormat], format)
	case l.spec.Image != "" && l.spec.Image != labels[labelImage]:
		return fmt.Errorf("the sandbox was made from %s, and its image cannot be changed", labels[labelImage])
	case l.spec.Home != "" && l.spec.Home != labels[labelHome]:
		return fmt.Errorf("the sandbox was made without the workspace at %s, and that cannot be changed: %w", l.spec.Home, errors.ErrUnsupported)
	case l.root && !wasRoot:
		return fmt.Errorf("the sandbox was made for a user that is not root, and that cannot be changed: %w", errors.ErrUnsupported)
	}
	l.root, l.made = wasRoot, c.Created
	if c.State.Running {
		return l.engine.stop(ctx, l.name)
	}
	return nil
}

func (l *launch) boot(ctx context.Context) (err error) {
	if l.again {
		err = l.engine.call(ctx, "POST /containers/"+l.name+"/update", l.resources, nil)
	} else {
		err = l.create(ctx)
	}
	if err == nil {
		l.streams, err = l.engine.run(ctx, l.name)
	}
	if err != nil {
		return fmt.Errorf("start the sandbox's container: %w", err)
	}
	l.Guest, err = container.Connect(ctx, l.streams, l.spec, container.Options{Root: l.root, Disk: l.limits.Disk, Made: l.made, Silence: silence})
	if words := l.streams.lastWords(); err != nil && ctx.Err() == nil && words != "" {
		return fmt.Errorf("the guest did not start: %s", words)
	}
	return err
}

func (l *launch) create(ctx context.Context) (err error) {
	c := confined(l.image.ID, container.StdioCommand(), volume(l.guestVolume(), container.GuestDir, true))
	c.Hostname = container.Hostname
	c.Labels[labelImage], c.Labels[labelRoot], c.Labels[labelHome] = l.imageRef(), strconv.FormatBool(l.root), l.spec.Home
	host := &c.HostConfig
	host.resources, host.CapAdd = l.resources, append(container.Capabilities(l.root), container.SealCapability)
	// Memory that no process holds could be freed only by ending the guest.
	host.ShmSize, host.Sysctls = l.spec.Limits.Memory/4, map[string]string{"kernel.shm_rmid_forced": "1"}
	if l.kept {
		c.Labels[labelKind], c.Labels[labelFormat], host.AutoRemove = kindKept, format, false
	}
	workspace := volume("", sandbox.Workspace, false)
	if l.spec.Home == "" {
		host.Mounts = append(host.Mounts, workspace)
		return l.engine.create(ctx, l.name, c)
	}

	// A second mount of a volume needs its name, and one that was given a name outlives its
	// container. So the volume is inherited from a container that never runs.
	donor := helperName()
	if err := l.engine.create(ctx, donor, confined(l.guest.ID, container.InstallCommand(), workspace)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.engine.remove(context.WithoutCancel(ctx), donor)) }() // which spares a volume in use
	made, err := l.engine.inspect(ctx, donor)
	if err != nil {
		return err
	}
	for _, m := range made.Mounts {
		if m.Destination == sandbox.Workspace {
			host.Mounts, l.inherited = append(host.Mounts, volume(m.Name, l.spec.Home, false)), m.Name
		}
	}
	host.VolumesFrom = []string{donor}
	return l.engine.create(ctx, l.name, c)
}
