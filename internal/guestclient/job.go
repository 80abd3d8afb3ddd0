package guestclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/sandbox"
)

type job struct {
	c  *Client
	id uint32
	r  *request
	// The counters as they were at the start.
	oomKills, forkRefusals uint64
	inputClosed            atomic.Bool
}

// Exec implements [sandbox.Instance].
func (c *Client) Exec(ctx context.Context, cmd sandbox.Command, input bool) (_ sandbox.Job, err error) {
	j := &job{c: c, id: c.lastID.Add(1)}
	e := channel.Exec{ID: j.id, Args: cmd.Args, Dir: channel.Text(cmd.Dir), User: cmd.User, Input: input}
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		e.Env = append(e.Env, name+"="+cmd.Env[name])
	}
	if cmd.Terminal != nil {
		e.Cols, e.Rows = uint16(cmd.Terminal.Cols), uint16(cmd.Terminal.Rows)
	}
	j.oomKills, j.forkRefusals = c.counters()
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	// Once it is asked for, the command starts. So the stream must outlast the
	// context, to learn when there is something to kill.
	started, answered := make(chan error), make(chan struct{})
	go func() {
		var err error
		j.r, err = c.begin(context.Background(), channel.OpExec, e)
		close(answered)
		select {
		case started <- err:
		case <-ctx.Done():
			if err == nil {
				j.r.close()
				_ = j.Kill(context.Background())
			}
		}
	}()
	select {
	case err = <-started:
	case <-ctx.Done():
		go func() { // a guest that cannot start commands is of no use
			select {
			case <-answered:
			case <-time.After(time.Minute):
				_ = c.Close()
			}
		}()
		return nil, context.Cause(ctx)
	}
	var failure *channel.Error
	switch {
	case err == nil:
		return j, nil
	case !errors.As(err, &failure):
	case failure.Program:
		err = &sandbox.ProgramError{Err: failure}
	case failure.NoProcess():
		err = &sandbox.LimitError{Limit: sandbox.LimitProcesses}
	case failure.NoMemory():
		err = &sandbox.LimitError{Limit: sandbox.LimitMemory}
	}
	return nil, err
}

var errNoInput = fmt.Errorf("the command has ended, or its input is closed: %w", io.ErrClosedPipe)

func (j *job) Write(b []byte) (int, error) {
	if j.inputClosed.Load() {
		return 0, errNoInput
	}
	n, err := j.r.Writer().Write(b)
	if err != nil {
		err = errNoInput
	}
	return n, err
}

func (j *job) Close() error {
	if !j.inputClosed.Swap(true) {
		_ = j.r.Writer().Close() // it fails if the command has ended, which closed its input too
	}
	return nil
}

func (j *job) Wait(ctx context.Context, stdout, stderr io.Writer) (*sandbox.Status, error) {
	defer j.r.close()
	defer context.AfterFunc(ctx, j.r.Abort)()
	for {
		kind, size, err := j.r.Next()
		var writeErr error
		switch {
		case err != nil:
		case kind == channel.Data:
			err, writeErr = j.r.CopyTo(stdout, size)
		case kind == channel.Stderr:
			err, writeErr = j.r.CopyTo(stderr, size)
		default:
			var exit channel.Exit
			if err = j.r.Conclude(kind, size, &exit); err == nil {
				return j.statusOf(exit)
			}
		}
		if err = errors.Join(err, writeErr); err != nil {
			return nil, causeOr(ctx, err)
		}
	}
}

// statusOf blames a failure on a limit that was reached while the command ran.
func (j *job) statusOf(exit channel.Exit) (*sandbox.Status, error) {
	if exit.Code < 0 || exit.Code > 255 || exit.Signal < 0 || exit.Signal > 64 {
		return nil, fmt.Errorf("%w: exit code %d with signal %d", channel.ErrProtocol, exit.Code, exit.Signal)
	}
	status := &sandbox.Status{ExitCode: exit.Code, Signal: sandbox.Signal(exit.Signal)}
	if exit.Code == 0 {
		return status, nil
	}
	switch oomKills, forkRefusals := j.c.counters(); {
	case oomKills > j.oomKills || exit.OutOfMemory:
		return status, &sandbox.LimitError{Limit: sandbox.LimitMemory}
	case forkRefusals > j.forkRefusals || exit.Crowded:
		return status, &sandbox.LimitError{Limit: sandbox.LimitProcesses}
	case exit.DiskFull:
		return status, &sandbox.LimitError{Limit: sandbox.LimitDisk}
	}
	return status, nil
}

func (j *job) Signal(ctx context.Context, signal sandbox.Signal) error {
	return j.c.call(ctx, channel.OpSignal, channel.Control{ID: j.id, Signal: int(signal)}, nil)
}

func (j *job) Resize(ctx context.Context, size sandbox.Terminal) error {
	return j.c.call(ctx, channel.OpResize, channel.Control{ID: j.id, Cols: uint16(size.Cols), Rows: uint16(size.Rows)}, nil)
}

func (j *job) Kill(ctx context.Context) error {
	return j.c.call(ctx, channel.OpKill, channel.Control{ID: j.id}, nil)
}
