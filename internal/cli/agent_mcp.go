package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/mcpserver"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// mcpSandbox is paddock mcp --sandbox.
type mcpSandbox struct {
	wanted bool
	skills skillOptions
	idle   time.Duration
	parts  []sandboxPart
	flags  []*pflag.Flag      // all that need --sandbox
	tools  *mcpserver.Sandbox // set by check
}

// addFlags comes before all of the command's others.
func (o *mcpSandbox) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "memory" { // which here is a program's heap
			return "sandbox-memory"
		}
		return pflag.NormalizedName(name)
	})
	o.parts = new(workOptions).addFlags(cmd)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName { return pflag.NormalizedName(name) })
	o.skills.addFlags(cmd)
	flags.DurationVar(&o.idle, "idle", 0, "close the sandbox when it has not been used for this long (default 24h, or 30m with --name)")
	flags.VisitAll(func(f *pflag.Flag) { o.flags = append(o.flags, f) })
	flags.BoolVar(&o.wanted, "sandbox", false, "also offer a shell, files and interpreters in a sandbox, which takes the flags of exec")
}

// check returns the rules that are left for the servers.
func (o *mcpSandbox) check(cmd *cobra.Command, servers toolbox.Servers, rules []string) ([]string, error) {
	if !o.wanted {
		for _, f := range o.flags {
			if f.Changed {
				return nil, fmt.Errorf("--%s needs --sandbox", f.Name)
			}
		}
		return rules, nil
	}
	capabilities, err := o.skills.capabilities()
	if err = cmp.Or(err, checkWorkFlags(cmd), aboveZero(cmd, "idle")); err != nil {
		return nil, err
	}
	named := mcpclient.New(servers.Config, mcpclient.Options{}) // it starts none
	defer named.Close()
	for _, server := range named.Servers() {
		if server.Global == "sandbox" {
			return nil, fmt.Errorf("--mcp: programs would know the server %q as sandbox: rename it", server.Name)
		}
	}
	if o.tools, rules, err = mcpserver.NewSandbox(capabilities, rules); err == nil && len(rules) > 0 && len(servers.Config) == 0 {
		err = fmt.Errorf("--ask %q fits no tool", rules[0])
	}
	return rules, err
}

// serve closes the sandbox after work, which must end ctx.
func (o *mcpSandbox) serve(ctx context.Context, h *host, work func(*mcpserver.Server) error) error {
	return withBackend(ctx, o.parts, func(s *session) error {
		s.allowHost()
		if s.config.Limits.Idle = o.idle; o.idle == 0 && s.config.Name == "" { // its files would go with it
			s.config.Limits.Idle = 24 * time.Hour
		}
		limits := h.limits
		limits.Timeout = cmp.Or(limits.Timeout, 10*time.Minute)
		err := work(o.tools.Server(ctx, mcpserver.SandboxConfig{
			Runner: h.runner, Tools: h.tools, Limits: limits, Warn: warn,
			Open: func(ctx context.Context) (*sandbox.Sandbox, error) {
				progress, config := startProgress(), s.config
				config.Progress = progress.report
				sb, err := sandbox.Open(ctx, s.backend, config)
				if progress.stop(); err == nil {
					reportOpened(s, sb)
				}
				return sb, err
			},
		}))
		return errors.Join(err, o.tools.Close())
	})
}
