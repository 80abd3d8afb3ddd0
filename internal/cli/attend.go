package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/sandbox"
)

var forwarded = map[os.Signal]sandbox.Signal{
	os.Interrupt: sandbox.SIGINT, syscall.SIGTERM: sandbox.SIGTERM, syscall.SIGHUP: sandbox.SIGHUP, syscall.SIGQUIT: sandbox.SIGQUIT,
}

// process is a command that has started, here or on a server.
type process interface {
	Done() <-chan struct{}
	Resize(context.Context, sandbox.Terminal) error
	Signal(context.Context, sandbox.Signal) error
	Kill(context.Context) error
	Wait(context.Context) (*sandbox.Result, error)
}

// attend runs a command on this process's standard streams. Their bytes are copied:
// the sandbox never gets the streams themselves, and so never the caller's terminal.
// The first signal is passed on, and the second kills the command.
func attend(ctx context.Context, command sandbox.Command, tty bool, start func(sandbox.Command) (process, error)) (*sandbox.Result, error) {
	signals := make(chan os.Signal, 4)
	for s := range forwarded {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	// With this, a write to a broken pipe is an error rather than the end of the process.
	signal.Notify(signals, syscall.SIGPIPE)
	defer signal.Stop(signals)

	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	resized := make(chan os.Signal, 1)
	if tty {
		notifyResize(resized)
		defer signal.Stop(resized)
		size := terminalSize()
		command.Terminal = &size
		if name := os.Getenv("TERM"); name == "dumb" && command.Env["TERM"] == "" {
			command.Env["TERM"] = name
		}
		if old, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
			defer func() { _ = term.Restore(int(os.Stdin.Fd()), old) }()
		}
	}
	p, err := start(command)
	if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	go func() {
		// If one of these fails, the command or the sandbox has ended, which Wait reports.
		for told := false; ; {
			select {
			case <-p.Done():
				return
			case <-resized:
				_ = p.Resize(ctx, terminalSize())
			case s := <-signals:
				if number, ok := forwarded[s]; ok && told {
					signal.Reset() // so that a third ends this process, should its output be stuck
					_ = p.Kill(ctx)
				} else if ok {
					told = true
					_ = p.Signal(ctx, number)
				}
			}
		}
	}()
	return p.Wait(ctx)
}

func terminalSize() sandbox.Terminal {
	if cols, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil && cols > 0 && rows > 0 {
		return sandbox.Terminal{Cols: cols, Rows: rows}
	}
	return sandbox.Terminal{Cols: 80, Rows: 24}
}
