package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/sandbox"
)

// sandboxPart is a group of flags that shape a sandbox.
type sandboxPart interface {
	addFlags(cmd *cobra.Command)
	// apply completes the configuration. What it opens for the sandbox, it registers with the session.
	apply(ctx context.Context, s *session) error
}

// session is a sandbox as one command uses it.
type session struct {
	*sandbox.Sandbox // nil until it is open
	config           sandbox.Config
	place            *backendOptions
	backend          backend
	closers          []func() error
}

// onClose registers work for the end of the session, after the sandbox has closed.
func (s *session) onClose(f func() error) { s.closers = append(s.closers, f) }

func (s *session) close() (err error) {
	for i := len(s.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, s.closers[i]())
	}
	return err
}

// withBackend does work on the back end that one of the parts chooses, without opening a sandbox.
func withBackend(ctx context.Context, parts []sandboxPart, work func(*session) error) (err error) {
	s := new(session)
	defer func() { err = errors.Join(err, s.close()) }()
	for _, part := range parts {
		if err := part.apply(ctx, s); err != nil {
			return err
		}
	}
	if s.backend, err = s.place.open(""); err != nil {
		return err
	}
	s.onClose(s.backend.Close)
	return work(s)
}

// open starts the session's sandbox, and shows the progress of that.
func (s *session) open(ctx context.Context) (err error) {
	s.allowHost()
	progress := startProgress()
	s.config.Progress = progress.report
	s.Sandbox, err = sandbox.Open(ctx, s.backend, s.config)
	progress.stop()
	if err == nil {
		s.onClose(s.Close)
		reportRestore(s.Sandbox, s.place.kind == onLocal)
	}
	return err
}

// withNamed does work on the files of a sandbox that exists, and that runs no command meanwhile.
func withNamed(ctx context.Context, name string, parts []sandboxPart, work func(*session) error) error {
	return withBackend(ctx, parts, func(s *session) error {
		s.config.Name, s.config.Existing, s.config.Egress.Offline = name, true, true
		if err := s.open(ctx); err != nil {
			return err
		}
		return work(s)
	})
}

// failWith reports an error, unless it is a [usageError].
func failWith(status exitStatus, err error) error {
	if _, usage := errors.AsType[usageError](err); usage || err == nil {
		return err
	}
	warn("%v", err)
	return status
}

// placeOptions say where a sandbox runs, and within which limits.
type placeOptions struct {
	backendOptions
	name, image string
	limits      sandbox.Limits
}

func (o *placeOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "keep the sandbox's files under this `NAME`, for the next call")
	o.backendOptions.addFlags(cmd)
	flags.StringVar(&o.image, "image", "", "an OCI image, as a registry's `REF` or locally an archive's path; on E2B a template (default: locally the host's /usr)")
	flags.BoolVar(&o.pull, "pull", false, "look the image's tag up again")
	flags.BoolVar(&o.gvisor, "gvisor", false, "run on gVisor's kernel rather than the host's, with runsc from PATH")
	flags.Var((*size)(&o.limits.Memory), "memory", "the limit on memory (default 4GiB)")
	flags.Var((*size)(&o.limits.Disk), "disk", "the limit on files (default 2GiB, or 16GiB with --name)")
	flags.Var((*size)(&o.limits.Output), "output", "the limit on the command's output (default: none)")
	flags.Float64Var(&o.limits.CPUs, "cpus", 0, "the limit on processor time, as a `NUMBER` of cores (default 2)")
	flags.IntVar(&o.limits.Processes, "processes", 0, "the limit on the `NUMBER` of processes and threads (default 1024)")
}

func (o *placeOptions) apply(ctx context.Context, s *session) error {
	s.config.Name, s.config.Image, s.config.Limits = o.name, o.image, o.limits
	return o.backendOptions.apply(ctx, s)
}

// size is a flag's number of bytes.
type size int64

func (*size) Type() string { return "SIZE" }

func (s *size) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > 1<<60 {
		return errors.New("give a size above 0, such as 512MiB")
	}
	*s = size(n)
	return nil
}

// choice is a flag's word from a list.
type choice struct {
	value   *string
	allowed []string
}

func (choice) Type() string     { return "NAME" }
func (c choice) String() string { return *c.value }

func (c choice) Set(text string) error {
	if !slices.Contains(c.allowed, text) {
		return fmt.Errorf("it must be one of: %s", strings.Join(c.allowed, ", "))
	}
	*c.value = text
	return nil
}
