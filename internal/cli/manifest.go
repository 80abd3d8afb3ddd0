package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/sandbox"
	_ "github.com/paddock-sandbox/paddock/sandbox/cloud" // for bucket entries
)

type manifestOptions struct {
	files []string
	fresh bool
}

func (o *manifestOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&o.files, "manifest", nil, "start with what the manifest in `FILE` lists; several are merged")
	cmd.Flags().BoolVar(&o.fresh, "fresh-setup", false, "run the manifest's setup even if its result is cached")
}

func (o *manifestOptions) apply(_ context.Context, s *session) (err error) {
	s.config.Fetch.FreshSetup = o.fresh
	s.config.Manifest, err = o.load()
	return err
}

// load returns nil if there are no files.
func (o *manifestOptions) load() (merged *sandbox.Manifest, err error) {
	var all []*sandbox.Manifest
	for _, file := range o.files {
		m, err := sandbox.LoadManifest(file)
		if err != nil {
			return nil, fmt.Errorf("--manifest: %w", err)
		}
		all = append(all, m)
	}
	if len(all) > 0 {
		if merged, err = sandbox.MergeManifests(all...); err != nil {
			return nil, fmt.Errorf("--manifest: %w", err)
		}
	}
	return merged, nil
}

// allowHost lets manifests, stored ones too, use all that the user can: they are the user's own.
func (s *session) allowHost() {
	fetch := &s.config.Fetch
	fetch.HostPaths, fetch.HostCredentials, fetch.Env = true, true, os.LookupEnv
	fetch.Secret = func(_ context.Context, name, _ string) (string, error) {
		if secret, ok := s.config.Egress.Secrets[name]; ok {
			return secret.Value, nil
		}
		return "", errors.New("give it with --secret " + name)
	}
}
