package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/sandbox"
)

var streamParam = route.Param{Name: "stream", Type: "boolean", Doc: "Answer with lines of events, as they come."}

func (rs routes) commands() {
	handle(rs, route.Op{
		ID: "runCommand", Pattern: "POST /commands", Tag: "Commands", Streams: api.Event{},
		Summary: "Run a command to its end. It is killed if the client leaves, or, unless it is streamed, at 16 MiB of output",
		Query: []route.Param{streamParam, {Name: "interactive", Type: "boolean",
			Doc: "Stream, and count it among the processes, so that it takes input and signals. The first event is start, with its id."}},
	}, runCommand)
}

func runCommand(r *route.Request, sb live, in *api.Command) (*api.CommandResult, error) {
	cmd, err := commandOf(in)
	if err != nil {
		return nil, err
	}
	if !r.Bool("stream") && !r.Bool("interactive") {
		res, err := sb.Run(r.Context(), cmd)
		exit, err := exitOf(res, err)
		if err != nil {
			return nil, err
		}
		return &api.CommandResult{Exit: *exit, Stdout: api.BytesOf(res.Stdout), Stderr: api.BytesOf(res.Stderr)}, nil
	}
	out := newEvents(r)
	defer out.close()
	cmd.Stdout, cmd.Stderr = out.stdout, out.stderr
	if r.Bool("interactive") {
		return nil, out.exit(interact(r.Context(), sb, cmd, out))
	}
	return nil, out.exit(sb.Run(r.Context(), cmd))
}

// interact is Run for a command that other requests can reach.
func interact(ctx context.Context, sb live, cmd sandbox.Command, out *events) (*sandbox.Result, error) {
	cmd.Timeout = cmp.Or(cmd.Timeout, sb.Limits().Timeout)
	out.mu.Lock() // Its output must not come first.
	p, err := sb.Start(ctx, cmd)
	if err == nil {
		_ = out.send(api.Event{Type: "start", Process: &api.Process{ID: p.ID(), Args: p.Args(), Running: true}}) // A failure ends ctx.
	}
	out.mu.Unlock()
	if err != nil {
		return nil, err
	}
	res, err := p.Wait(ctx)
	if res == nil {
		_ = p.Kill(ctx) // The kill goes on without ctx.
	}
	return res, err
}

func (e *events) exit(res *sandbox.Result, err error) error {
	exit, err := exitOf(res, err)
	if err == nil {
		e.end(api.Event{Type: "exit", Exit: exit})
	}
	return err
}

func commandOf(in *api.Command) (cmd sandbox.Command, err error) {
	if (in.Shell == "") == (len(in.Args) == 0) {
		return cmd, api.Invalid.Errorf("a command needs either shell or args")
	}
	if cmd.Args = in.Args; in.Shell != "" {
		cmd = sandbox.Shell(in.Shell)
	}
	cmd.Dir, cmd.Env, cmd.User, cmd.Terminal = in.Dir, in.Env, in.User, (*sandbox.Terminal)(in.Terminal)
	cmd.Timeout = time.Duration(in.TimeoutMS) * time.Millisecond
	if in.Stdin != nil {
		data, err := dataOf(*in.Stdin)
		cmd.Stdin = bytes.NewReader(data)
		return cmd, err
	}
	return cmd, nil
}

func dataOf(b api.Bytes) ([]byte, error) {
	if b.Text != "" && len(b.Base64) > 0 {
		return nil, api.Invalid.Errorf("give either text or base64")
	}
	return b.Data(), nil
}

// exitOf returns an error if the command did not start, or if something other than
// a limit ended it.
func exitOf(res *sandbox.Result, err error) (*api.Exit, error) {
	if res == nil {
		return nil, startError(err)
	}
	exit := &api.Exit{ExitCode: res.ExitCode, Signal: int(res.Signal), DurationMS: float64(res.Duration.Microseconds()) / 1000, Dropped: res.Dropped}
	if limit, ok := errors.AsType[*sandbox.LimitError](err); ok {
		exit.Limit, exit.Message = string(limit.Limit), limit.Error()
	} else if err != nil {
		return exit, err
	}
	return exit, nil
}

// startError keeps a missing program or folder from looking like a missing sandbox.
func startError(err error) error {
	program, ok := errors.AsType[*sandbox.ProgramError](err)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case ok && missing:
		return api.NoProgram.Errorf("%v", err)
	case ok:
		return api.NotExecutable.Errorf("%v", program)
	case missing:
		return api.Failed.Errorf("%v", err)
	}
	return err
}
