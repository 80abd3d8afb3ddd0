package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// workOptions are the flags of a sandbox that a model works in.
type workOptions struct {
	place     placeOptions
	firewall  egressOptions
	manifests manifestOptions
	content   contentOptions
	snapshots snapshotOptions
}

func (o *workOptions) addFlags(cmd *cobra.Command) []sandboxPart {
	parts := []sandboxPart{&o.place, &o.firewall, &o.manifests, &o.content, &o.snapshots}
	for i, part := range parts {
		part.addFlags(cmd)
		parts[i] = usagePart{part}
	}
	return parts
}

func checkWorkFlags(cmd *cobra.Command) error {
	if name := cmd.Flag("name"); name.Changed && name.Value.String() == "" {
		return errors.New("--name is empty")
	}
	return aboveZero(cmd, "cpus", "processes")
}

// aboveZero checks flags whose zero stands for a default.
func aboveZero(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && (flag.Value.String() == flag.DefValue || flag.Value.String()[0] == '-') {
			return fmt.Errorf("--%s must be above 0", name)
		}
	}
	return nil
}

// usagePart is one whose errors are mistakes in its flags.
type usagePart struct{ sandboxPart }

func (p usagePart) apply(ctx context.Context, s *session) error {
	if err := p.sandboxPart.apply(ctx, s); err != nil {
		return usageError{err}
	}
	return nil
}

// contentOptions are exec's --env and --copy for a sandbox that is opened many times. A
// copy is an entry of the manifest, so that it never replaces the model's work.
type contentOptions struct{ env, copies []string }

func (o *contentOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&o.env, "env", "e", nil, "set `NAME=VALUE` in the environment of every command")
	cmd.Flags().StringArrayVar(&o.copies, "copy", nil, "start with the host's file or folder at `PATH` in /workspace")
}

func (o *contentOptions) apply(_ context.Context, s *session) error {
	s.config.Env = map[string]string{}
	for _, entry := range o.env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return fmt.Errorf("--env %s: give NAME=VALUE. For a credential, use --secret", entry)
		}
		s.config.Env[name] = value
	}
	for _, path := range o.copies {
		m, err := manifestOf(path)
		if err == nil {
			s.config.Manifest, err = sandbox.MergeManifests(s.config.Manifest, m)
		}
		if err != nil {
			return fmt.Errorf("--copy %s: %w", path, err)
		}
	}
	return nil
}

// manifestOf returns a manifest that has only a copy of the host's path.
func manifestOf(path string) (*sandbox.Manifest, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source, err := filepath.EvalSymlinks(absolute) // a manifest follows none
	if err != nil {
		return nil, err
	}
	entry := map[string]string{"type": "local_file", "src": source}
	if info.IsDir() {
		entry["type"] = "local_dir"
	}
	text, err := json.Marshal(map[string]any{"entries": map[string]any{copyTarget(path, filepath.Base(absolute)): entry}})
	if err != nil {
		return nil, err
	}
	return sandbox.ParseManifest(text, filepath.Dir(source))
}

// reportOpened tells what the user has not asked for, of a sandbox that has just started.
func reportOpened(s *session, sb *sandbox.Sandbox) {
	reportRestore(sb, s.place.kind == onLocal)
	var unenforced []string
	for _, u := range sb.Unenforced() {
		unenforced = append(unenforced, string(u.Limit))
	}
	if len(unenforced) > 0 {
		warn("this sandbox has no limit on %s. See: paddock doctor", strings.Join(unenforced, ", "))
	}
}
