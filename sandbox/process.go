package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// endedKept is how many processes can still be found by their id after they end.
const endedKept = 16

// errKilled stops an execution at its owner's wish, which is no error.
var errKilled = errors.New("killed")

// Process is a command that runs in the background. It is safe for concurrent use.
type Process struct {
	s         *Sandbox
	id        int
	args      []string
	execution *execution
	backlog   backlog

	done   chan struct{}
	result *Result
	err    error
}

// Start starts a command and returns at once. The context bounds only that.
//
// Without Stdin its input is [Process.Stdin]. Of the output that has no writer the
// last 1 MiB is kept, for [Process.Attach] and the result. A process that nobody
// waits for does not keep the sandbox from being idle.
func (s *Sandbox) Start(ctx context.Context, cmd Command) (*Process, error) {
	s.mu.Lock()
	full := s.starting+len(s.running()) >= s.limits.Background
	if !full {
		s.starting++
	}
	s.mu.Unlock()
	if full {
		return nil, s.explain(s.limits.exceeded(LimitBackground))
	}
	p, err := s.spawn(ctx, cmd)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starting--; err != nil {
		return nil, err
	}
	s.lastID++
	p.id = s.lastID
	excess := len(s.processes) - len(s.running()) - endedKept
	s.processes = append(slices.DeleteFunc(s.processes, func(old *Process) bool {
		if excess <= 0 || !old.ended() {
			return false
		}
		excess--
		return true
	}), p)
	return p, nil
}

// spawn is Start for a process that is neither listed nor counted.
func (s *Sandbox) spawn(ctx context.Context, cmd Command) (*Process, error) {
	e, err := s.launch(ctx, cmd, true)
	if err != nil {
		return nil, err
	}
	p := &Process{s: s, args: slices.Clone(cmd.Args), execution: e, done: make(chan struct{})}
	p.backlog.init()
	context.AfterFunc(e.stopped, p.backlog.stopWaiting)
	go func() {
		defer close(p.done)
		defer p.backlog.end()
		p.result, p.err = e.wait(e.sink(cmd.Stdout, p.backlog.writer(false), false), e.sink(cmd.Stderr, p.backlog.writer(true), false))
		p.err = s.afterStep(s.life, e.m, p.err)
	}()
	return p, nil
}

func (s *Sandbox) running() []*Process {
	return slices.DeleteFunc(slices.Clone(s.processes), (*Process).ended)
}

// Processes lists the background processes that are running, oldest first.
func (s *Sandbox) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running()
}

// Process finds a background process that runs, or is among the last 16 that ended.
func (s *Sandbox) Process(id int) (*Process, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.processes, func(p *Process) bool { return p.id == id }); i >= 0 {
		return s.processes[i], true
	}
	return nil, false
}

// ID counts from 1 in each sandbox. It is not the process's pid.
func (p *Process) ID() int { return p.id }

// Args are those of its command.
func (p *Process) Args() []string { return slices.Clone(p.args) }

// Done is closed when it has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Stdin is its input. A write waits while the process does not read, and fails
// once it has ended. On a terminal, Close types Ctrl-D.
func (p *Process) Stdin() io.WriteCloser { return processInput{p} }

type processInput struct{ p *Process }

func (in processInput) Write(b []byte) (n int, err error) {
	err = in.p.s.callOn(in.p.execution.m, func() (err error) {
		n, err = in.p.execution.job.Write(b)
		return err
	})
	return n, err
}

func (in processInput) Close() error {
	return in.p.s.callOn(in.p.execution.m, in.p.execution.job.Close)
}

// Wait waits for it to end, and returns what [Sandbox.Run] would. If the context
// ends first, the process runs on.
func (p *Process) Wait(ctx context.Context) (*Result, error) {
	if done, err := p.s.use(); err == nil { // otherwise the process is about to end
		defer done()
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		if !p.ended() {
			return nil, context.Cause(ctx)
		}
	}
	res := *p.result
	res.Stdout, res.Stderr, res.Dropped = p.backlog.contents()
	return &res, p.err
}

// Attach is Wait that first writes the output that was kept, and then the rest as it
// comes. From then on none is dropped: the process waits for the writers. Several
// callers may be attached at once, and a nil writer skips that stream.
func (p *Process) Attach(ctx context.Context, stdout, stderr io.Writer) (*Result, error) {
	if done, err := p.s.use(); err == nil {
		defer done()
	}
	if err := p.backlog.follow(ctx, stdout, stderr); err != nil {
		return nil, err
	}
	return p.Wait(ctx)
}

// Signal sends a signal to its process group. Once it has ended, that does nothing.
func (p *Process) Signal(ctx context.Context, signal Signal) error {
	if signal < 1 || signal > 64 {
		return fmt.Errorf("there is no signal %d", signal)
	}
	return p.control(func(job Job) error { return job.Signal(ctx, signal) })
}

// control does nothing if the process has gone with its machine.
func (p *Process) control(work func(Job) error) error {
	return p.s.callOn(p.execution.m, func() error {
		if p.execution.m.ended() != nil {
			return nil
		}
		return work(p.execution.job)
	})
}

// Resize changes the size of its terminal.
func (p *Process) Resize(ctx context.Context, size Terminal) error {
	if err := size.check(); err != nil {
		return err
	}
	return p.s.callOn(p.execution.m, func() error { return p.execution.job.Resize(ctx, size) })
}

// Kill ends the process and all its descendants, also those that have outlived it,
// and returns when they are gone.
func (p *Process) Kill(ctx context.Context) error {
	return p.s.call(func() error {
		p.execution.stop(errKilled)
		select {
		case <-p.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if errors.Is(context.Cause(p.execution.stopped), errFinished) {
			return p.control(func(job Job) error { return job.Kill(ctx) })
		}
		return nil
	})
}
