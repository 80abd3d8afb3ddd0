package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"
)

// Command is a program to run in a sandbox.
type Command struct {
	// Args are the program, which is looked for on the sandbox's PATH, and its
	// arguments. No shell reads them. With Env they may take up to 1 MiB.
	Args []string
	// Dir is where it starts. The default is [Workspace].
	Dir string
	// Env is added to the sandbox's environment. Nothing comes from the host's.
	Env map[string]string
	// User is a name or a number. The default is the sandbox's root, or on a back end
	// whose workload is unprivileged, its one user.
	User string

	// Stdin is its input. Reading may go on after the command has ended.
	Stdin io.Reader
	// Stdout and Stderr get its output as it comes, from one goroutine, and the
	// command waits for them. Without one, that output goes into the [Result].
	Stdout, Stderr io.Writer
	// Terminal, if set, runs it on a pseudo-terminal, all of whose output is Stdout.
	Terminal *Terminal

	// Timeout ends the command and all its descendants. The default is
	// Limits.Timeout for [Sandbox.Run], and none for [Sandbox.Start].
	Timeout time.Duration
}

// Shell returns a command that runs a script in bash, or in sh where there is no bash.
func Shell(script string) Command {
	return Command{Args: []string{"/bin/sh", "-c", `command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"`, script}}
}

// Terminal is a size in characters, each way from 1 to 65,535.
type Terminal struct{ Cols, Rows int }

func (t Terminal) check() error {
	if min(t.Cols, t.Rows) < 1 || max(t.Cols, t.Rows) > 65535 {
		return fmt.Errorf("a terminal cannot have %d columns and %d rows", t.Cols, t.Rows)
	}
	return nil
}

// Signal is a signal by its number on Linux, from 1 to 64.
type Signal int

// The usual signals.
const (
	SIGHUP  Signal = 1
	SIGINT  Signal = 2
	SIGQUIT Signal = 3
	SIGKILL Signal = 9
	SIGUSR1 Signal = 10
	SIGUSR2 Signal = 12
	SIGTERM Signal = 15
)

// Status is how a command ended.
type Status struct {
	// ExitCode is 128 plus the signal's number if a signal ended it.
	ExitCode int
	Signal   Signal
}

// Result is the outcome of a command.
type Result struct {
	Status
	// Stdout and Stderr are the output that had no writer.
	Stdout, Stderr []byte
	// Dropped counts the bytes of a background process that were too old to keep.
	Dropped  int64
	Duration time.Duration
}

const (
	maxCommand = 1 << 20
	// maxString is Linux's limit on one argument or variable.
	maxString = 128<<10 - 1
)

func checkEnv(env map[string]string) error {
	for name, value := range env {
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return fmt.Errorf("%q cannot be the name of an environment variable", name)
		case strings.ContainsRune(value, 0):
			return fmt.Errorf("the environment variable %s holds a NUL", name)
		case len(name)+1+len(value) > maxString:
			return fmt.Errorf("the environment variable %s is longer than Linux's limit of 128 KiB", name)
		}
	}
	return nil
}

// prepare checks a command, and completes its folder and environment.
func (s *Sandbox) prepare(cmd Command) (_ Command, err error) {
	if err := s.manifest.envErr; err != nil {
		return cmd, err
	}
	if len(cmd.Args) == 0 || cmd.Args[0] == "" {
		return cmd, errors.New("the command names no program")
	}
	if cmd.Timeout < 0 {
		return cmd, fmt.Errorf("the timeout %v is negative", cmd.Timeout)
	}
	if cmd.Terminal != nil {
		err = cmd.Terminal.check()
	}
	if err = errors.Join(err, checkEnv(cmd.Env)); err != nil {
		return cmd, err
	}
	env := map[string]string{}
	if cmd.Terminal != nil {
		env["TERM"] = "xterm-256color"
	}
	maps.Copy(env, s.env)
	maps.Copy(env, cmd.Env)
	cmd.Env = env

	const pointer = 9 // Linux counts a pointer and a NUL for each string
	size := len(cmd.User)
	for name, value := range env {
		size += len(name) + len(value) + 1 + pointer
	}
	for i, arg := range cmd.Args {
		if size += len(arg) + pointer; len(arg) > maxString {
			return cmd, fmt.Errorf("argument %d is longer than Linux's limit of 128 KiB: put it in a file or on standard input", i)
		} else if strings.ContainsRune(arg, 0) {
			return cmd, fmt.Errorf("argument %d holds a NUL", i)
		}
	}
	if size > maxCommand {
		return cmd, fmt.Errorf("the arguments and environment take %d bytes, and the limit is %d", size, maxCommand)
	}
	if cmd.Dir == "" {
		cmd.Dir = Workspace
	}
	cmd.Dir, err = absolute(cmd.Dir)
	return cmd, err
}
