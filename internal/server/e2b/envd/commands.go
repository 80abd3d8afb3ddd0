package envd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/answer"
	"github.com/paddock-sandbox/paddock/sandbox"
)

const maxTag = 256

// errLongCwd is for a folder as it was written, since that is kept.
var errLongCwd = api.Invalid.Errorf("the working folder may have %d bytes", fstree.MaxPath)

// start runs a command until it ends or its time is up, even if the client leaves.
func (c *Call) start(in e2bwire.Start, t timing) error {
	user, err := c.caller()
	if err != nil {
		return err
	} else if in.Process.Cmd == "" || len(in.Tag) > maxTag {
		return api.Invalid.Errorf("a command needs a program, and its tag may have %d bytes", maxTag)
	} else if len(in.Process.Cwd) > fstree.MaxPath {
		return errLongCwd
	}
	p := newProcess(in)
	cmd := p.command()
	cmd.User, cmd.Dir, cmd.Env, cmd.Timeout = user.name, user.resolve(in.Process.Cwd), c.env(user), t.timeout
	if maps.Copy(cmd.Env, in.Process.Envs); p.terminal {
		cmd.Terminal = (*sandbox.Terminal)(&in.PTY.Size)
	}
	frames, leave := p.follow()
	defer leave()
	p.Process, err = c.Sandbox.Start(c.ctx(), cmd)
	if _, program := errors.AsType[*sandbox.ProgramError](err); !program && errors.Is(err, fs.ErrNotExist) {
		return api.Invalid.Errorf("the working folder %s does not exist", cmd.Dir)
	} else if err != nil {
		return err
	}
	c.State.processes.watch(p)
	select {
	case <-p.known:
	case <-p.Done():
	case <-c.ctx().Done():
	}
	if !closed(p.known) { // Nobody could name it.
		p.noteKilled()
		if err := p.Kill(context.WithoutCancel(c.ctx())); err != nil {
			return err
		} else if _, err := p.Wait(c.ctx()); err != nil {
			return err
		}
		return errNoPID
	}
	t.timeout = 0 // The command's own ends the stream, and stands still in a pause.
	return c.report(p, frames, t)
}

// connect follows a process from now on. Its timeout ends only the stream.
func (c *Call) connect(in e2bwire.Control, t timing) error {
	p, err := c.State.processes.find(in.Process)
	if err != nil {
		return err
	}
	frames, leave := p.follow()
	defer leave()
	return c.report(p, frames, t)
}

func (c *Call) report(p *process, frames <-chan []byte, t timing) error {
	send := func(e e2bwire.ProcessEvent) error { return answer.Send(c.W, frameOf(e2bwire.ProcessMessage{Event: e})) }
	if err := send(e2bwire.ProcessEvent{Start: &e2bwire.Selector{PID: p.info.PID}}); err != nil {
		return err
	} else if err := c.relay(frames, t, e2bwire.ProcessMessage{Event: e2bwire.ProcessEvent{Keepalive: &e2bwire.Empty{}}}); err != nil {
		return err
	} else if p.endingFailed != nil {
		return p.endingFailed
	}
	return send(e2bwire.ProcessEvent{End: p.ending})
}

var signalNames = map[sandbox.Signal]string{
	sandbox.SIGHUP: "hangup", sandbox.SIGINT: "interrupt", sandbox.SIGKILL: "killed", sandbox.SIGTERM: "terminated",
}

// endOf reports a limit, other than the timeout, as the way in which the command failed.
func endOf(res *sandbox.Result, err error) (*e2bwire.End, error) {
	limit, limited := errors.AsType[*sandbox.LimitError](err)
	if err != nil && (!limited || limit.Limit == sandbox.LimitTimeout || errors.Is(err, sandbox.ErrClosed)) {
		return nil, err
	}
	end := &e2bwire.End{ExitCode: res.ExitCode, Exited: true, Status: fmt.Sprint("exit status ", res.ExitCode)}
	if name, known := signalNames[res.Signal]; known {
		end = &e2bwire.End{ExitCode: -1, Status: "signal: " + name}
	} else if res.Signal != 0 {
		end = &e2bwire.End{ExitCode: -1, Status: fmt.Sprint("signal: ", res.Signal)}
	}
	if limited {
		end.Error = end.Status + ": " + limit.Error()
	} else if end.ExitCode != 0 {
		end.Error = end.Status
	}
	return end, nil
}

func (c *Call) listProcesses(e2bwire.Empty) (out e2bwire.ProcessList, _ error) {
	for _, p := range c.State.processes.list() {
		out.Processes = append(out.Processes, p.info)
	}
	return out, nil
}

func (c *Call) sendInput(in e2bwire.Control) (none e2bwire.Empty, err error) {
	p, err := c.State.processes.find(in.Process)
	if err != nil {
		return none, err
	}
	return none, c.write(p, in.Input)
}

func (c *Call) write(p *process, in e2bwire.Input) error {
	return p.write(c.ctx(), append(in.Stdin, in.PTY...))
}

func (c *Call) streamInput() error {
	_ = http.NewResponseController(c.W).EnableFullDuplex() // Or an error would wait for the end of the input.
	var p *process
	for {
		var in e2bwire.StreamedInput
		err := answer.ReadFrame(c.R, &in)
		switch {
		case errors.Is(err, io.EOF):
			return answer.Send(c.W, append(frameOf(e2bwire.Empty{}), e2bwire.EndFrame(nil)...))
		case err != nil:
		case in.Start != nil:
			p, err = c.State.processes.find(in.Start.Process)
		case p == nil:
			err = api.Invalid.Errorf("the first message must name a process")
		case in.Data != nil:
			err = c.write(p, in.Data.Input)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Call) closeStdin(in e2bwire.Control) (none e2bwire.Empty, err error) {
	p, err := c.State.processes.find(in.Process)
	if err != nil {
		return none, err
	}
	return none, p.input(c.ctx(), io.WriteCloser.Close)
}

// signal kills a command's descendants with it.
func (c *Call) signal(in e2bwire.Control) (none e2bwire.Empty, err error) {
	p, err := c.State.processes.find(in.Process)
	switch {
	case err != nil:
		return none, err
	case in.Signal == e2bwire.SignalTerm:
		return none, p.Signal(c.ctx(), sandbox.SIGTERM)
	case in.Signal != e2bwire.SignalKill:
		return none, api.Invalid.Errorf("the signal must be %s or %s", e2bwire.SignalTerm, e2bwire.SignalKill)
	}
	p.noteKilled()
	return none, p.Kill(c.ctx())
}

func (c *Call) resize(in e2bwire.Control) (none e2bwire.Empty, err error) {
	p, err := c.State.processes.find(in.Process)
	if err != nil || in.PTY == nil {
		return none, err
	}
	return none, p.Resize(c.ctx(), sandbox.Terminal(in.PTY.Size))
}
