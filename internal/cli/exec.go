package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// The statuses of exec that are not the command's, as timeout(1) and shells have them.
const (
	exitTimeout    exitStatus = 124
	exitOwnError   exitStatus = 125
	exitCannotRun  exitStatus = 126
	exitNoProgram  exitStatus = 127
	exitBrokenPipe exitStatus = 141
)

type execOptions struct {
	command            sandbox.Command
	env, copies, ports []string
	tty, quiet         bool
}

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG]...",
		Short: "Run a command in a sandbox",
		Long: "Run a command in a sandbox, in /workspace, with your standard streams, and exit with its status:\n" +
			"124 on timeout, 125 on Paddock's own error, 126 or 127 if the program cannot be run or found.",
		Args: cobra.MinimumNArgs(1),
	}
	place, firewall, manifests, snapshots := new(placeOptions), new(egressOptions), new(manifestOptions), new(snapshotOptions)
	parts := []sandboxPart{place, firewall, manifests, snapshots}
	for _, part := range parts {
		part.addFlags(cmd)
	}
	var o execOptions
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.DurationVar(&o.command.Timeout, "timeout", 0, "the limit on the command's time (default 10m, or 24h on a terminal)")
	flags.StringVarP(&o.command.Dir, "dir", "w", "", "the `FOLDER` to start in (default /workspace)")
	flags.StringVarP(&o.command.User, "user", "u", "", "the `USER` to run as (default: the sandbox's root)")
	flags.StringArrayVarP(&o.env, "env", "e", nil, "set `NAME=VALUE` in the command's environment")
	flags.StringArrayVar(&o.copies, "copy", nil, "copy the host's file or folder at `PATH` into /workspace first")
	flags.StringArrayVarP(&o.ports, "port", "p", nil, "serve the sandbox's port on 127.0.0.1, as `[HOSTPORT:]PORT`")
	flags.BoolVarP(&o.tty, "tty", "t", false, "give the command a terminal (default: if all three streams are terminals)")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "do not report default limits that this machine cannot enforce")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.complete(cmd, args); err != nil {
			return err
		}
		var status exitStatus
		err := withBackend(cmd.Context(), parts, func(s *session) (err error) {
			status, err = o.run(cmd.Context(), s)
			return err
		})
		return execEnd(status, err)
	}
	const applies = "name image memory disk cpus processes policy manifest from timeout dir user env copy port tty quiet"
	return onServer(cmd, applies, func(ctx context.Context, r remote, args []string) error {
		if err := cmp.Or(o.complete(cmd, args), o.fitsServer()); err != nil {
			return err
		}
		return execEnd(r.exec(ctx, &o, wanted{place, firewall.Policy, manifests, snapshots}))
	})
}

func execEnd(status exitStatus, err error) error {
	if err != nil || status == 0 {
		return failWith(exitOwnError, err)
	}
	return status
}

// complete checks the flags, and fills in what they leave open.
func (o *execOptions) complete(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	for _, name := range []string{"timeout", "cpus", "processes"} {
		if flag := flags.Lookup(name); flag.Changed && (flag.Value.String() == flag.DefValue || flag.Value.String()[0] == '-') {
			return fmt.Errorf("--%s must be above 0", name)
		}
	}
	if flags.Changed("name") && flags.Lookup("name").Value.String() == "" {
		return errors.New("--name is empty")
	}
	o.command.Args, o.command.Env = args, map[string]string{}
	for _, entry := range o.env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return fmt.Errorf("--env %s: give NAME=VALUE. For a credential, use --secret", entry)
		}
		o.command.Env[name] = value
	}
	for _, port := range o.ports {
		if _, _, err := parsePort(port); err != nil {
			return err
		}
	}
	if !flags.Changed("tty") {
		o.tty = term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
	}
	if o.tty {
		o.command.Timeout = cmp.Or(o.command.Timeout, 24*time.Hour)
	}
	o.command.Timeout = cmp.Or(o.command.Timeout, 10*time.Minute)
	return nil
}

func parsePort(text string) (address string, port int, err error) {
	outside, inside, both := strings.Cut(text, ":")
	if !both {
		inside = outside
	}
	_, outsideErr := strconv.ParseUint(outside, 10, 16)
	n, err := strconv.ParseUint(inside, 10, 16)
	if err != nil || outsideErr != nil || n == 0 {
		return "", 0, fmt.Errorf("--port %s: give PORT or HOSTPORT:PORT", text)
	}
	return net.JoinHostPort("127.0.0.1", outside), int(n), nil
}

// run returns an error only if Paddock itself has failed.
func (o *execOptions) run(ctx context.Context, s *session) (exitStatus, error) {
	s.config.Limits.Lifetime = o.command.Timeout + 24*time.Hour
	if err := s.open(ctx); err != nil {
		return 0, err
	}
	if err := o.furnish(ctx, s); err != nil {
		return 0, err
	}
	res, err := attend(ctx, o.command, o.tty, func(command sandbox.Command) (process, error) { return s.Start(ctx, command) })
	var limit *sandbox.LimitError
	var program *sandbox.ProgramError
	status := exitOwnError
	switch {
	case err == nil:
		return exitStatus(res.ExitCode), nil
	case errors.Is(err, syscall.EPIPE): // as in: paddock exec -- yes | head
		return exitBrokenPipe, nil
	case errors.As(err, &limit) && limit.Limit == sandbox.LimitTimeout:
		status = exitTimeout
	case errors.As(err, &limit) && res != nil:
		status = cmp.Or(exitStatus(res.ExitCode), exitOwnError)
	case errors.As(err, &program) && errors.Is(err, fs.ErrNotExist):
		status = exitNoProgram
	case errors.As(err, &program):
		status = exitCannotRun
	}
	warn("%v", err)
	return status, nil
}

func (o *execOptions) furnish(ctx context.Context, s *session) error {
	var unenforced []string
	for _, u := range s.Unenforced() {
		unenforced = append(unenforced, string(u.Limit))
	}
	if len(unenforced) > 0 && !o.quiet {
		warn("this sandbox has no limit on %s. See: paddock doctor", strings.Join(unenforced, ", "))
	}
	if err := o.copyInto(ctx, s.Sandbox); err != nil {
		return err
	}
	for _, text := range o.ports {
		address, port, _ := parsePort(text)
		listening, err := s.Forward(context.WithoutCancel(ctx), port, address)
		if err != nil {
			return fmt.Errorf("--port %s: %w", text, err)
		}
		if listening.String() != address {
			warn("port %d is at %s", port, listening)
		}
	}
	return nil
}

func (o *execOptions) copyInto(ctx context.Context, sb files) error {
	for _, path := range o.copies {
		absolute, err := filepath.Abs(path)
		if err == nil {
			err = sb.Upload(ctx, path, copyTarget(path, filepath.Base(absolute)))
		}
		if err != nil {
			return fmt.Errorf("--copy %s: %w", path, err)
		}
	}
	return nil
}

// copyTarget is name, or the folder itself for a source that ends in ".", as with cp.
func copyTarget(source, name string) string {
	if source == "." || strings.HasSuffix(filepath.ToSlash(source), "/.") {
		return "."
	}
	return name
}
