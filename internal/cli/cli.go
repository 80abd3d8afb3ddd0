// Package cli is the paddock command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/textfile"
)

// exitStatus ends the command with a status, its message already given. Every
// other error is a usage error.
type exitStatus int

const (
	exitFailed exitStatus = 1
	exitUsage  exitStatus = 2
	exitPaused exitStatus = 3
)

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// usageError is a mistake in the flags that shows only once the work has begun.
type usageError struct{ error }

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	root := &cobra.Command{
		Use:           "paddock",
		Short:         "Paddock runs code that AI agents write",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(runCommand(), resumeCommand(), mcpCommand(), serveCommand(), approvalsCommand())
	root.AddCommand(execCommand(), sandboxCommand(), policyCommand(), snapshotCommand(), patchCommand(), doctorCommand())
	root.AddCommand(agentCommand(args), taskCommand(args), keysCommand(), secretsCommand())
	root.SetArgs(args)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	status := exitUsage
	if !errors.As(err, &status) {
		warn("%v\nSee '%s --help'.", err, cmd.CommandPath())
	}
	return int(status)
}

func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "paddock:", approval.Inert(fmt.Sprintf(format, args...)))
}

// readText reads a file, or standard input for "-".
func readText(ctx context.Context, path string, limit int) ([]byte, error) {
	r, name := io.Reader(os.Stdin), "standard input"
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		r, name = f, path
	}
	data, err := unlessCanceled(ctx, func() ([]byte, error) { return textfile.Read(r, limit) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// unlessCanceled abandons a read that a signal should end.
func unlessCanceled[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var v, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		v, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return v, err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}
