package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/client"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// controlTime is how long a server may take to pass on a signal.
const controlTime = 15 * time.Second

func (o *execOptions) fitsServer() error {
	if slices.ContainsFunc(o.ports, func(port string) bool { return strings.Contains(port, ":") }) {
		return errors.New("on a server, --port takes only the sandbox's PORT, and prints its URL")
	}
	c := o.command
	return needText("a command", slices.Concat(c.Args, []string{c.Dir, c.User}, slices.Collect(maps.Keys(c.Env)), slices.Collect(maps.Values(c.Env)))...)
}

// exec returns an error only if Paddock itself has failed.
func (r remote) exec(ctx context.Context, o *execOptions, w wanted) (exitStatus, error) {
	info, err := r.open(ctx, w)
	if err != nil {
		return 0, err
	}
	release := r.hold(ctx, info)
	defer func() {
		if err := release(); err != nil {
			warn("the sandbox is left to expire: %v", err)
		}
	}()
	reportNotices(info, o.quiet)
	sb := r.Sandbox(info.ID)
	if err := o.copyInto(ctx, remoteFiles{sb}); err != nil {
		return 0, err
	}
	for _, text := range o.ports {
		_, number, _ := parsePort(text)
		port, err := sb.Port(ctx, number)
		if err != nil {
			return 0, fmt.Errorf("--port %s: %w", text, err)
		}
		warn("port %d is at %s", number, port.URL)
	}
	p := &remoteProcess{done: make(chan struct{})}
	_, err = attend(ctx, o.command, o.tty, func(c sandbox.Command) (process, error) { return p, p.start(ctx, sb, c) })
	return remoteStatus(p.exit, err)
}

func remoteStatus(exit *api.Exit, err error) (exitStatus, error) {
	status := exitOwnError
	switch {
	case errors.As(err, new(*fs.PathError)) && errors.Is(err, syscall.EPIPE): // of our output, not of the connection
		return exitBrokenPipe, nil
	case client.Is(err, api.NoProgram):
		status = exitNoProgram
	case client.Is(err, api.NotExecutable):
		status = exitCannotRun
	case err != nil:
	case exit.Limit == "":
		return exitStatus(exit.ExitCode), nil
	case exit.Limit == string(sandbox.LimitTimeout):
		status, err = exitTimeout, errors.New(exit.Message)
	default:
		status, err = cmp.Or(exitStatus(exit.ExitCode), exitOwnError), errors.New(exit.Message)
	}
	warn("%v", err)
	return status, nil
}

// remoteProcess is a [process] on a server.
type remoteProcess struct {
	p       *client.Process
	command sandbox.Command
	// The command ends with its stream, and that with life.
	life context.Context
	end  context.CancelCauseFunc
	done chan struct{}
	exit *api.Exit
}

func (p *remoteProcess) start(ctx context.Context, sb client.Sandbox, c sandbox.Command) (err error) {
	p.command = c
	p.life, p.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { p.end(context.Cause(ctx)) })()
	p.p, err = sb.Start(p.life, api.Command{
		Args: c.Args, Dir: c.Dir, Env: c.Env, User: c.User, Terminal: (*api.Terminal)(c.Terminal), TimeoutMS: ceilMilliseconds(c.Timeout),
	})
	if err != nil {
		p.end(err)
		return err
	}
	go func() {
		if err := p.p.Feed(p.life, c.Stdin); err != nil { // it would take the part for the whole
			p.end(err)
		}
	}()
	return nil
}

func ceilMilliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func (p *remoteProcess) Done() <-chan struct{} { return p.done }

// control gives up on the command if the server does not answer.
func (p *remoteProcess) control(call func(context.Context) error) error {
	defer time.AfterFunc(controlTime, func() { p.end(errors.New("the server does not answer")) }).Stop()
	return call(p.life)
}

func (p *remoteProcess) Resize(_ context.Context, size sandbox.Terminal) error {
	return p.p.Resize(p.life, api.Terminal(size))
}

func (p *remoteProcess) Signal(_ context.Context, signal sandbox.Signal) error {
	return p.control(func(ctx context.Context) error { return p.p.Signal(ctx, int(signal)) })
}

func (p *remoteProcess) Kill(context.Context) error { return p.control(p.p.Kill) }

// Wait leaves the outcome in exit.
func (p *remoteProcess) Wait(context.Context) (_ *sandbox.Result, err error) {
	defer close(p.done)
	defer p.end(nil)
	if p.exit, err = p.p.Wait(p.command.Stdout, p.command.Stderr); err != nil {
		return nil, cmp.Or(context.Cause(p.life), err)
	}
	return nil, nil
}
