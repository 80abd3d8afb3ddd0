package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/manifest"
	"github.com/paddock-sandbox/paddock/snapshot"
)

const (
	// setupPrefix starts the names of cached setups in a store. No sandbox can have such a name.
	setupPrefix = "setup:"
	setupTail   = 4 << 10
)

// SetupError is the failure of a manifest's setup command.
type SetupError struct {
	Command string
	// Output is the last 4 KiB of its standard output and error. The command chose
	// those bytes: Error shows them without control characters.
	Output []byte
	// Status is how it ended, unless Err is set.
	Status Status
	// Err is the limit or the other cause that stopped it, if it did not exit by itself.
	Err error
}

func (e *SetupError) Error() string {
	why := fmt.Sprintf("exited with status %d", e.Status.ExitCode)
	if e.Err != nil {
		why = "failed: " + e.Err.Error()
	}
	return strings.TrimSpace(fmt.Sprintf("the setup command %.200q %s\n%s", e.Command, why, tail(e.Output).printable()))
}

// tail keeps the end of a command's output.
type tail []byte

func (t *tail) Write(b []byte) (int, error) {
	*t = append(*t, b[max(0, len(b)-setupTail):]...)
	*t = (*t)[max(0, len(*t)-setupTail):]
	return len(b), nil
}

func (t tail) printable() string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || strconv.IsPrint(r) {
			return r
		}
		return -1
	}, string(t))
}

func (e *SetupError) Unwrap() error { return e.Err }

// setUp returns the snapshot of the files so far after one more group of commands. They
// run in a sandbox of their own, so neither their policy nor a process outlasts them.
func (f *furnishing) setUp(ctx context.Context, backend Backend, c Config, setup manifest.Setup) (string, error) {
	base, err := systemBase(ctx, backend, c)
	if err != nil {
		return "", err
	}
	store, err := c.store(backend)
	if err != nil {
		return "", err
	}
	name := setupPrefix + setup.Key(f.tree, f.s.env, append([]string{base, f.snapshot}, f.s.ephemeral()...)...)
	release, err := takeTurn(ctx, name, func() { c.Progress(Progress{Step: "waiting for the same setup in another sandbox"}) })
	if err != nil {
		return "", err
	}
	defer release()
	if info, err := store.Get(ctx, name); err == nil && !c.Fetch.FreshSetup {
		return info.ID, nil
	} else if err != nil && !errors.Is(err, snapshot.ErrNotFound) && !c.Fetch.FreshSetup {
		return "", fmt.Errorf("the cached setup: %w", err)
	}

	own := Config{From: f.snapshot, Image: c.Image, Env: f.s.env, Egress: c.Egress, Progress: c.Progress, Snapshots: c.Snapshots, forSetup: true}
	own.runtime = f.s.snaps.config.runtime
	own.Egress.Policy, own.Egress.Offline = setup.Policy, false
	own.Limits = Limits{Memory: c.Limits.Memory, CPUs: c.Limits.CPUs, Processes: c.Limits.Processes, Disk: c.Limits.Disk}
	s, err := Open(ctx, backend, own)
	if err != nil && c.Egress.Offline && setup.Policy.Secrets() != nil {
		return "", fmt.Errorf("start the setup: %w; start a fork of the snapshot with the secrets first, and its setup will be reused", err)
	} else if err != nil {
		return "", fmt.Errorf("start the setup: %w", err)
	}
	defer s.Close() //nolint:errcheck // its result is saved, or there is another error
	s.manifest.ephemeral = f.s.ephemeral()
	if err := s.unpackTree(ctx, s.machine(), f.tree); err != nil {
		return "", err
	}
	for _, command := range setup.Commands {
		c.Progress(setupStep(command))
		if err := s.runSetup(ctx, command, setup.Timeout); err != nil {
			return "", err
		}
	}
	c.Progress(Progress{Step: "saving the setup's result"})
	info, err := s.snapshotAs(ctx, name)
	if err != nil {
		return "", fmt.Errorf("save the setup's result: %w", err)
	}
	return info.ID, nil
}

func setupStep(command string) Progress {
	return Progress{Step: fmt.Sprintf("setup: %.80s", strings.Join(strings.Fields(command), " "))}
}

// setupCommand stops at the first failure, so that one in the middle is not cached as a success.
func setupCommand(command string) Command { return Shell("set -e; " + command) }

func (s *Sandbox) runSetup(ctx context.Context, command string, timeout time.Duration) error {
	var output tail
	cmd := setupCommand(command)
	cmd.Stdout, cmd.Stderr, cmd.Timeout = &output, &output, timeout
	res, err := s.Run(ctx, cmd)
	if err != nil {
		return &SetupError{Command: command, Output: output, Err: err}
	} else if res.ExitCode != 0 {
		return &SetupError{Command: command, Output: output, Status: res.Status}
	}
	return nil
}

// turns has a channel for each setup that this process is running, closed at its end.
// Two processes may both run a setup, and either result serves.
var turns sync.Map

func takeTurn(ctx context.Context, name string, waiting func()) (release func(), err error) {
	mine := make(chan struct{})
	for {
		other, taken := turns.LoadOrStore(name, mine)
		if !taken {
			return func() {
				turns.Delete(name)
				close(mine)
			}, nil
		}
		waiting()
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
