package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/buckets"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
)

// storeOptions say where snapshots are.
type storeOptions struct{ address string }

// storeFlag gives cmd the flag --store.
func storeFlag(cmd *cobra.Command) *storeOptions {
	o := new(storeOptions)
	o.addFlags(cmd)
	return o
}

func (o *storeOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.address, "store", "", "keep snapshots at this `PLACE`: a folder, or an s3, r2, gs or azblob URL (default: $PADDOCK_STORE, or in the state folder)")
}

func (o *storeOptions) apply(ctx context.Context, s *session) (err error) {
	c := snapshot.Config{Dir: cmp.Or(o.address, os.Getenv("PADDOCK_STORE"))}
	if c.Dir == "" {
		return nil
	}
	if strings.Contains(c.Dir, "://") {
		if c.Bucket, err = buckets.OpenURL(ctx, c.Dir); err != nil {
			return fmt.Errorf("the snapshot store: %w", err)
		}
		c.Dir = ""
		s.onClose(c.Bucket.Close)
	}
	s.config.Snapshots.Store, err = snapshot.Open(c)
	return err
}

// store returns the session's store. It needs no back end, so it works on any system.
func (s *session) store() (*snapshot.Store, error) {
	if store := s.config.Snapshots.Store; store != nil {
		return store, nil
	}
	return snapshot.Open(snapshot.Config{})
}

// snapshotOptions say what a sandbox starts from, and whether it is saved.
type snapshotOptions struct {
	storeOptions
	from       string
	copy, none bool
	cmd        *cobra.Command
}

func (o *snapshotOptions) addFlags(cmd *cobra.Command) {
	o.cmd = cmd
	o.storeOptions.addFlags(cmd)
	cmd.Flags().StringVar(&o.from, "from", "", "start as a fork of this `SNAPSHOT`: an id, or a sandbox's name for its latest")
	cmd.Flags().BoolVar(&o.copy, "own-copy", false, "give a fork its own copy of the workspace, instead of sharing the snapshot's")
	cmd.Flags().BoolVar(&o.none, "no-snapshot", false, "take no snapshot of a named sandbox at the end")
}

func (o *snapshotOptions) check() error {
	if o.from == "" && o.cmd.Flags().Changed("from") {
		return errors.New("--from is empty")
	}
	return nil
}

func (o *snapshotOptions) apply(ctx context.Context, s *session) error {
	if err := o.check(); err != nil {
		return err
	}
	s.config.From, s.config.Snapshots.Copy = o.from, o.copy
	if o.none || s.config.Name == "" {
		s.config.Snapshots.When = sandbox.SnapshotNever
	}
	return o.storeOptions.apply(ctx, s)
}

// reportRestore tells what the user has not asked for. Only a back end with layers restores what was installed.
func reportRestore(sb *sandbox.Sandbox, layers bool) {
	r := sb.Restored()
	switch {
	case r.Rebuilt && r.Previous != "":
		warn("%s was saved from elsewhere, and now has the files of snapshot %s. Those that it had here are snapshot %s", sb.Name(), r.Snapshot, r.Previous)
	case r.Rebuilt:
		warn("%s was rebuilt from snapshot %s", sb.Name(), r.Snapshot)
	}
	const kept = "the workspace is restored, and of the installed packages only those of a manifest's setup"
	if r.OtherBase && layers {
		warn("snapshot %s was taken on another image or host system: %s", r.Snapshot, kept)
	} else if r.OtherBase {
		warn("on this back end %s", kept)
	}
	if r.OtherImage != "" {
		warn("the snapshot's image %s was named for another back end, so the sandbox has this one's default: give --image to choose", r.OtherImage)
	}
	if len(r.Withheld) > 0 {
		warn("the sandbox lacks %s, which snapshots do not keep: give --manifest to a fork or a rollback. An entry also needs the folders above it to be folders", strings.Join(r.Withheld, ", "))
	}
}
