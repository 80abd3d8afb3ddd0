package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/diskimage"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/native"
	"github.com/paddock-sandbox/paddock/internal/pool"
	"github.com/paddock-sandbox/paddock/internal/statedir"
	"github.com/paddock-sandbox/paddock/internal/userns"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// The folders in Config.Dir.
const (
	namedDir  = "sandboxes"
	locksDir  = "locks"
	layersDir = "layers"
	imagesDir = "images"
	emptyDir  = "empty"
)

var errClosed = errors.New("the local back end is closed")

// Backend runs sandboxes on this machine. It is safe for concurrent use, and several
// processes may share its folder.
type Backend struct {
	config   Config
	program  pool.Program
	launcher userns.Launcher
	layers   layer.Store
	ids      userns.IDs
	noDisks  func() error // why there can be no disk images
	disks    diskimage.Formatter
	chores   sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	groups    *cgroup.Owner // made for the first sandbox
	janitor   *userns.Child
	instances map[*instance]struct{}
}

// New returns a back end, which must be closed. It starts nothing yet.
func New(c Config) (_ *Backend, err error) {
	if c.Dir == "" {
		if c.Dir, err = statedir.Default(); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{namedDir, locksDir, layersDir, imagesDir, emptyDir} {
		if err := makePrivate(filepath.Join(c.Dir, name)); err != nil {
			return nil, err
		}
	}
	if c.Dir, err = filepath.Abs(c.Dir); err == nil {
		c.Dir, err = filepath.EvalSymlinks(c.Dir)
	}
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(c.Dir, "/usr/") {
		return nil, fmt.Errorf("the state folder %s is in /usr, which sandboxes see: choose another", c.Dir)
	}
	b := &Backend{config: c, noDisks: sync.OnceValue(diskimage.Unavailable), instances: map[*instance]struct{}{}}
	if b.program, err = pool.FindProgram(c.GuestPath); err != nil {
		return nil, fmt.Errorf("find the guest's program: %w", err)
	}
	if c.Runsc != "" {
		if b.config.Runsc, err = findRunsc(c.Runsc); err != nil {
			return nil, err
		}
	}
	b.launcher = userns.Launcher{Program: b.program.Path, Dir: b.path(emptyDir)}
	b.layers = layer.Store{Dir: b.path(layersDir), Launcher: b.launcher}
	if b.ids, _, err = userns.Detect(); err != nil {
		return nil, err
	}
	return b, nil
}

// makePrivate makes sure of a folder that only the user can enter: those in it are open to all.
func makePrivate(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return os.MkdirAll(dir, 0o700)
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fmt.Errorf("%s belongs to another user: each needs a state folder of their own", dir)
	case info.Mode().Perm() != 0o700:
		return os.Chmod(dir, 0o700)
	}
	return nil
}

func (b *Backend) path(parts ...string) string {
	return filepath.Join(append([]string{b.config.Dir}, parts...)...)
}

// Start implements [sandbox.Backend]. Use [sandbox.Open].
func (b *Backend) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Instance, error) {
	return b.start(ctx, spec, nil)
}

// Native is for package sandbox, and no part of the API.
func (b *Backend) Native() native.Traits {
	t := native.Traits{Kind: native.Local, OCI: true, Dir: b.config.Dir, Keeper: keeper{b}, Base: b.identify}
	if b.config.Runsc != "" {
		t.Runtime = "gvisor"
	}
	return t
}

// cgroups returns the process's place for groups. With it comes a janitor, which
// removes them if the process is killed.
func (b *Backend) cgroups() (*cgroup.Owner, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed
	}
	if b.groups != nil {
		return b.groups, nil
	}
	groups := cgroup.Open(b.config.Cgroup)
	if dirs := groups.Dirs(); len(dirs) > 0 {
		var err error
		if b.janitor, err = b.launcher.Start(userns.Role{Args: append([]string{jail.JanitorFlag}, dirs...)}); err != nil {
			return nil, errors.Join(b.explain(err), groups.Close())
		}
		b.chores.Go(func() { _ = groups.Sweep() }) // what is left now can wait for the next
	}
	b.groups = groups
	return groups, nil
}

// explain adds to a failure of the guest's program what the operator can do about it.
func (b *Backend) explain(err error) error {
	program := b.program.Path
	if b.program.Self {
		program, _ = os.Executable()
	}
	if obstacle := userns.Obstacle(program); obstacle != "" {
		return fmt.Errorf("cannot start a sandbox: %w\nThe likely cause: %s", err, obstacle)
	}
	const option = "name it in Config.GuestPath (PADDOCK_GUEST for the command line)"
	var refusal *channel.Error
	switch {
	case errors.As(err, &refusal):
		return fmt.Errorf("cannot start a sandbox: %w", err)
	case b.program.Self:
		return fmt.Errorf("cannot start this executable again as a sandbox's guest, where init functions run with an empty environment "+
			"and an empty working folder: %w. Install paddock-guest beside it, or %s", err, option)
	}
	return fmt.Errorf("cannot start %s as a sandbox's guest: %w. Build paddock-guest from this release of Paddock, and %s", program, err, option)
}

// Close ends the sandboxes that are still running. It may be called again.
func (b *Backend) Close() (err error) {
	b.mu.Lock()
	groups, janitor, running := b.groups, b.janitor, slices.Collect(maps.Keys(b.instances))
	b.closed, b.groups, b.janitor = true, nil, nil
	b.mu.Unlock()
	for _, in := range running {
		err = errors.Join(err, in.Close())
	}
	b.chores.Wait()
	if groups != nil {
		err = errors.Join(err, groups.Close())
	}
	if janitor != nil {
		_ = janitor.Kill() // it has had nothing to do
	}
	return err
}
