package sandbox

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/interp"
)

// kernelStarter starts an interpreter's processes as cmd describes. Their streams
// also carry results, so the limit on output is left to each cell.
func (s *Sandbox) kernelStarter(cmd Command) interp.Start {
	return func(ctx context.Context, argv []string, stdout, stderr io.Writer) (interp.Process, error) {
		cmd.Args = argv
		e, err := s.launch(ctx, cmd, true)
		if err != nil {
			return nil, err
		}
		return kernelProcess{e, stdout, stderr, argv[0] == "sh"}, nil
	}
}

type kernelProcess struct {
	e              *execution
	stdout, stderr io.Writer
	viaShell       bool
}

func (p kernelProcess) Write(b []byte) (int, error) { return p.e.job.Write(b) }

func (p kernelProcess) Interrupt() error { return p.e.job.Signal(p.e.stopped, SIGINT) }

func (p kernelProcess) Kill() error {
	p.e.stop(errKilled)
	return nil
}

func (p kernelProcess) Wait() error {
	const notFound = 127
	res, err := p.e.wait(p.stdout, p.stderr)
	p.e.kill() // what its cells started would be out of anyone's reach
	switch {
	case err != nil:
		return err
	case res.Signal != 0:
		return fmt.Errorf("signal %d", res.Signal)
	case res.ExitCode == notFound && p.viaShell:
		return &ProgramError{fmt.Errorf("its program: %w", fs.ErrNotExist)}
	}
	return fmt.Errorf("status %d", res.ExitCode)
}

// cellStreams passes on a cell's output, and stops the cell if that fails or there is too much.
type cellStreams struct {
	s    *Sandbox
	stop context.CancelCauseFunc

	mu       sync.Mutex
	written  int64
	detached bool
	err      error
}

func (c *cellStreams) to(w io.Writer) io.Writer {
	return writerFunc(func(b []byte) (int, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.detached || c.err != nil {
			return len(b), nil
		}
		part := b
		if room := c.s.limits.Output - c.written; c.s.outputAsked && int64(len(b)) > room {
			part, c.err = b[:room], c.s.limits.exceeded(LimitOutput)
		}
		if c.written += int64(len(part)); w != nil && len(part) > 0 {
			if _, err := w.Write(part); err != nil {
				c.err = fmt.Errorf("write the cell's output: %w", err)
			}
		}
		if c.err != nil {
			c.stop(c.err)
		}
		return len(b), nil
	})
}

func (c *cellStreams) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *cellStreams) detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.detached = true
}
