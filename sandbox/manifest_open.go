package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/internal/snapstore"
	"github.com/paddock-sandbox/paddock/internal/statedir"
)

// manifestState is what a sandbox keeps of its manifest. It is set before the start.
type manifestState struct {
	ephemeral []string
	// envErr is why a stored manifest's variables are missing. It stops commands
	// only, so that the files can still be reached.
	envErr error
	// whole and options furnish a later machine. whole is nil without a manifest.
	whole   *manifest.Manifest
	options manifest.Options
	// setsUpInside says that setups run in the sandbox's own machine.
	setsUpInside bool
}

// ephemeral lists the paths in the workspace that snapshots leave out.
func (s *Sandbox) ephemeral() []string { return s.manifest.ephemeral }

// origin is where the files of a sandbox come from, before its manifest has a say.
type origin struct {
	kept      bool   // they are on this machine, under its name
	snapshot  string // or else in this snapshot, if any
	otherBase bool   // whose system layer does not fit
}

// furnishing is what [Open] has fetched for a sandbox that is yet to start.
type furnishing struct {
	// snapshot has the files to start from, if any: the origin's, or the result of a setup.
	snapshot string

	s    *Sandbox
	tree *manifest.Tree // nil if there is nothing to add

	// Without a system layer, setups are left for the machine: again are those that the
	// snapshot has had, which run on original, and fresh run once all files are in place.
	again, fresh []manifest.Setup
	original     *manifest.Tree
}

// prepareManifest settles the sandbox's manifest and environment, fetches the
// sources, and runs the setup. The caller must close the result.
func (s *Sandbox) prepareManifest(ctx context.Context, backend Backend, c Config, from origin) (f *furnishing, err error) {
	f = &furnishing{s: s, snapshot: from.snapshot}
	if c.forSetup || c.Manifest == nil && s.record.Manifest == nil {
		return f, nil
	}
	stored := new(manifest.Manifest)
	if s.record.Manifest != nil {
		if stored, err = manifest.Parse(s.record.Manifest, ""); err != nil {
			return f, fmt.Errorf("the stored manifest: %w", err)
		}
	}
	m, setups, err := stored.Override(c.Manifest.inner())
	if err != nil {
		return f, fmt.Errorf("the manifest does not fit that of the snapshot: %w", err)
	}
	// An existing name is one whose files are here, or that is rebuilt from its own snapshot.
	// The manifest of a fork is that of its snapshot, with the given one on top.
	given := m
	if s.record.Fork == "" && c.Manifest != nil {
		given = c.Manifest.inner()
	}
	if existing := from.kept || from.snapshot != "" && c.From == ""; existing && !bytes.Equal(given.Canonical(), stored.Canonical()) {
		return f, fmt.Errorf("sandbox %s was made with another manifest: leave the manifest out, use another name, or remove the sandbox first", s.name)
	}
	var again []manifest.Setup // whose packages the snapshot has, but for another base
	if from.otherBase || from.snapshot != "" && s.traits.Base == nil {
		again = stored.Setup()
	}
	s.record.Manifest, s.manifest.ephemeral = m.Canonical(), m.Ephemeral()

	options := c.fetchOptions()
	env, err := m.Environment(options.Access)
	if err != nil {
		if c.Manifest != nil || len(setups)+len(again) > 0 {
			return f, err
		}
		s.manifest.envErr, env = fmt.Errorf("the sandbox's manifest: %w", err), map[string]string{}
	}
	maps.Copy(env, s.env)
	if s.env = env; from.kept {
		return f, checkEnv(env)
	}
	if from.snapshot != "" {
		options.Restored = stored
	}
	paths, variables := m.Withheld()
	for _, name := range variables {
		paths = append(paths, "$"+name)
	}
	s.snaps.restored.Withheld = paths
	if c.Fetch.HostPaths {
		if state, err := statedir.Default(); err == nil { // without one, there is nothing to hide
			options.Hidden = []string{state}
		}
	}
	if err = checkEnv(env); err == nil {
		f.tree, err = m.Fetch(ctx, options)
	}
	if err == nil {
		err = f.withholdBlocked(ctx)
	}
	if err == nil && s.traits.Base == nil {
		s.manifest.whole, s.manifest.options, s.manifest.setsUpInside = m, options, len(m.Setup()) > 0
		f.fresh = setups
		return f, f.planAgain(ctx, m, options, again)
	}
	if err == nil && len(again) > 0 {
		err = f.reinstall(ctx, backend, c, m, options, again)
	}
	if err == nil && len(setups) > 0 {
		if err = f.setUpAll(ctx, backend, c, setups); err == nil {
			err = f.withholdBlocked(ctx)
		}
	}
	return f, err
}

func (f *furnishing) setUpAll(ctx context.Context, backend Backend, c Config, setups []manifest.Setup) (err error) {
	for _, setup := range setups {
		if f.snapshot, err = f.setUp(ctx, backend, c, setup); err != nil {
			return err
		}
		f.tree = f.tree.Only(f.s.ephemeral())
	}
	return nil
}

// original fetches what the setups of a snapshot first ran on. They must not run on the
// snapshot's files, which the sandbox's code has chosen, under a policy that is not its own.
func original(ctx context.Context, m *manifest.Manifest, options manifest.Options) (*manifest.Tree, error) {
	options.Restored = new(manifest.Manifest) // which skips only what is withheld
	tree, err := m.Fetch(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("this restore runs the manifest's setup again, which needs its entries: %w", err)
	}
	return tree, nil
}

func hasNetwork(setup manifest.Setup) bool { return setup.Policy.String() != egress.DenyAll().String() }

// reinstall gives the snapshot a system layer for this base, and leaves its workspace as it
// is. If the entries are gone, setups without a network run on a copy of the workspace:
// those can do nothing that the sandbox's code could not.
func (f *furnishing) reinstall(ctx context.Context, backend Backend, c Config, m *manifest.Manifest, options manifest.Options, setups []manifest.Setup) error {
	apart := *f
	if tree, err := original(ctx, m, options); err == nil {
		defer tree.Close()
		apart.snapshot, apart.tree = "", tree
	} else if slices.ContainsFunc(setups, hasNetwork) {
		return err
	}
	if err := apart.setUpAll(ctx, backend, c, setups); err != nil {
		return err
	}
	store, err := f.s.store()
	if err != nil {
		return err
	}
	joined, err := store.Graft(ctx, snapstore.Label{Name: f.s.tempName(), Parent: f.snapshot, Origin: true}, apart.snapshot)
	if err == nil {
		f.snapshot = joined.ID
	}
	return err
}

// withholdBlocked is leaveOutBlocked for Open, whose caller is told.
func (f *furnishing) withholdBlocked(ctx context.Context) error {
	blocked, err := f.leaveOutBlocked(ctx)
	for _, entry := range blocked {
		if withheld := &f.s.snaps.restored.Withheld; !slices.Contains(*withheld, entry) {
			*withheld = append(*withheld, entry)
		}
	}
	return err
}

// leaveOutBlocked drops the ephemeral entries whose way the snapshot's files block.
func (f *furnishing) leaveOutBlocked(ctx context.Context) (blocked []string, err error) {
	if f.snapshot == "" || len(f.s.ephemeral()) == 0 {
		return nil, nil
	}
	store, err := f.s.store()
	if err != nil {
		return nil, err
	}
	snap, err := store.Get(ctx, f.snapshot)
	if err != nil {
		return nil, err
	}
	files, err := store.Tree(ctx, snap.Workspace)
	if err != nil {
		return nil, err
	}
	for _, entry := range f.s.ephemeral() {
		for folder := path.Dir(entry); folder != "."; folder = path.Dir(folder) {
			if n, err := files.Lookup(folder); err != nil {
				return nil, err
			} else if n != nil && n.Kind != fstree.Dir {
				f.tree, blocked = f.tree.Without(entry), append(blocked, entry)
				break
			}
		}
	}
	return blocked, nil
}

func (c Config) fetchOptions() manifest.Options {
	access := manifest.Access{Paths: c.Fetch.HostPaths, Credentials: c.Fetch.HostCredentials, Env: c.Fetch.Env, Secret: c.fetchSecret, Dial: c.Fetch.Dial}
	// One step stands for all entries, since they come in at once.
	var total int64
	underWay := map[string]int64{}
	return manifest.Options{
		Access: access,
		Limits: manifest.Limits{Files: c.Fetch.MaxFiles, Bytes: c.Fetch.MaxBytes, Timeout: c.Fetch.Timeout},
		Progress: func(p manifest.Progress) {
			total += p.Bytes - underWay[p.Entry]
			underWay[p.Entry] = p.Bytes
			c.Progress(Progress{Step: "fetching " + strings.Join(slices.Sorted(maps.Keys(underWay)), ", "), Done: total})
			if p.Done {
				delete(underWay, p.Entry)
			}
		},
	}
}

// unpackTree adds what was fetched, if anything, to a machine that is not yet in use.
func (s *Sandbox) unpackTree(ctx context.Context, m *machine, tree *manifest.Tree) error {
	if tree == nil || tree.Empty() {
		return nil
	}
	if err := m.trees.UnpackTree(ctx, Workspace, func(w io.Writer) error { return tree.Write(ctx, w) }); err != nil {
		return fmt.Errorf("unpack the manifest's entries: %w", s.valued(err))
	}
	return nil
}

// close frees the staging areas.
func (f *furnishing) close() {
	for _, tree := range []*manifest.Tree{f.tree, f.original} {
		if tree != nil {
			tree.Close()
		}
	}
}
