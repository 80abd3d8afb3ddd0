package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/names"
	"github.com/paddock-sandbox/paddock/internal/native"
)

// Workspace is the folder in which commands start, and from which relative paths do.
const Workspace = "/workspace"

// Config describes a sandbox. The zero value is an empty one with no network, which
// leaves nothing behind.
type Config struct {
	// Name makes the sandbox last: the next Open with that name finds its files,
	// image and policy, but not its processes. One Open holds a name at a time, and
	// others wait. If its files are gone, it is rebuilt from its latest snapshot.
	// A name is up to 64 letters, digits, '.', '_' and '-'.
	Name string
	// Existing makes a new Name an [ErrNotFound].
	Existing bool

	// From is a snapshot to start from: its id, or a name for its latest. The sandbox
	// is a fork, with the snapshot's files and, unless others are given, its image,
	// manifest and policy. With a Name that exists, it must be what that was forked from.
	From string
	// Rollback, if set, instead replaces the files of the existing Name with those of
	// From, as [Sandbox.Rollback] does. It also works if the name cannot be opened.
	Rollback  *RollbackOptions
	Snapshots SnapshotConfig

	// Manifest says what a new sandbox starts with. A named one keeps it, and giving
	// another later is an error. With From, what it adds to or changes in the
	// snapshot's manifest is put on top of the snapshot.
	Manifest *Manifest
	// Fetch says what the manifest may use of the host, also when a restore fetches
	// its ephemeral entries again.
	Fetch FetchConfig

	// Image is an OCI image, or what the back end has in their place. The default is up
	// to the back end. For one that was named for another, see [Restored.OtherImage].
	Image string
	// Home, such as /home/user, is a second path at which the workspace appears, hiding
	// what the image has there. It must be directly below /home. It is not kept, so give
	// it with each Open.
	Home string
	// Env is added to the environment of every command. The sandbox can read it,
	// so it is no place for secrets.
	Env    map[string]string
	Limits Limits

	// Egress configures the firewall. Without a SandboxID it gets the sandbox's id and name.
	Egress egress.Config

	// Progress, if set, is told of work that may take long. It is called from one
	// goroutine at a time, and not after Open returns.
	Progress func(Progress)

	// forSetup marks the sandbox in which a manifest's setup runs. It takes only files
	// from a snapshot, and takes none by itself.
	forSetup bool
	// succeeds is the unnamed sandbox whose place this one takes in a rollback.
	succeeds *Sandbox
	// runtime is [native.Start.Runtime].
	runtime string
}

// Progress is a report on a step of [Open].
type Progress struct {
	Step string
	// Done and Total are in bytes. Total is zero if it is not known.
	Done, Total int64
}

// Open starts a sandbox. The context bounds only that: the sandbox runs until it
// is closed, or reaches its idle or lifetime limit.
func Open(ctx context.Context, backend Backend, c Config) (_ *Sandbox, err error) {
	limits := c.Limits.withDefaults(c.Name != "")
	if err := errors.Join(limits.check(), checkEnv(c.Env), c.check()); err != nil {
		return nil, err
	}
	if c.Progress == nil {
		c.Progress = func(Progress) {}
	}
	s := newSandbox(strings.ToLower(rand.Text()[:16]), c.Name)
	s.env, s.limits, s.outputAsked = maps.Clone(c.Env), limits, c.Limits.Output != 0
	s.snaps.backend, s.snaps.config, s.snaps.saved, s.traits = backend, c, time.Now(), traitsOf(backend)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.release())
		}
	}()
	if c.Name != "" {
		if err := s.claimName(ctx, backend, c); err != nil {
			return nil, err
		}
	}
	from, err := s.chooseOrigin(ctx, &c)
	if err != nil {
		return nil, err
	}
	if err := s.openGateway(c.Egress); err != nil {
		return nil, err
	}
	f, err := s.prepareManifest(ctx, backend, from.asSeenBy(c), from.origin)
	defer f.close()
	if err != nil {
		return nil, err
	}
	if s.traits.Base != nil {
		err = s.startFrom(ctx, c, from, f.snapshot)
	} else {
		err = s.startAndFill(ctx, c, from, f)
	}
	if err != nil {
		return nil, err
	}
	if from.kept {
		if s.recoverPatch(ctx); ctx.Err() != nil { // half of a patch may be left
			return nil, context.Cause(ctx)
		}
		s.snaps.stale = true
	}
	if s.traits.Base != nil {
		if err := s.unpackTree(ctx, s.machine(), f.tree); err != nil {
			return nil, err
		}
	}
	if err := s.settle(ctx, c, from, f.tree != nil && !f.tree.Empty() || len(f.fresh) > 0); err != nil {
		return nil, err
	}
	s.supervise()
	return s, nil
}

var homeForm = regexp.MustCompile(`^/home/\w[\w.-]{0,31}$`)

func (c Config) check() error {
	switch {
	case c.Existing && c.Name == "":
		return errors.New("an existing sandbox needs a name")
	case c.Home != "" && !homeForm.MatchString(c.Home):
		return errors.New("a home must be /home/NAME, with up to 32 letters, digits, '.', '_' and '-' in a name that starts with none of '.' and '-'")
	case c.Rollback != nil && (c.Name == "" || c.From == ""):
		return errors.New("a rollback needs a sandbox's name and a snapshot")
	case c.Snapshots.Keep < 0 || c.Snapshots.When < SnapshotOnStop || c.Snapshots.When > SnapshotNever:
		return errors.New("the number of snapshots to keep, or the time to take them, is out of range")
	}
	return nil
}

// start starts the sandbox's first machine, on the layers in the record.
func (s *Sandbox) start(ctx context.Context, c Config) (err error) {
	backend := s.snaps.backend
	var extra native.Start
	extra.Workspace, extra.System = s.layers()
	switch claim := s.claim.(type) {
	case Backend:
		backend = claim
	case *names.Claim:
		if extra.Key, extra.Again, err = claim.Files(); err != nil {
			return err
		}
	}
	if extra.Again {
		kept, _ := s.record.imageFor(s.traits)
		if c.Image != "" && c.Image != kept {
			return fmt.Errorf("sandbox %s was made from %s, and its image cannot be changed", s.name, cmp.Or(kept, "the default image"))
		}
		c.Image = kept
	}
	s.spec = Spec{ID: s.id, Image: c.Image, Home: c.Home, Limits: s.limits, Asked: c.Limits, Progress: c.Progress}
	m, err := s.boot(ctx, backend, s.spec, extra)
	if err != nil {
		return err
	}
	s.current.Store(m)
	var held Limits
	held, s.unenforced = m.Limits()
	s.limits.Memory, s.limits.CPUs, s.limits.Processes, s.limits.Disk = held.Memory, held.CPUs, held.Processes, held.Disk
	return nil
}
