package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Run runs a command to its end. Without Stdin, its input is empty.
//
// A command that fails by itself is no error: see the result's status. If the
// context, the timeout or another limit ends it, Run returns both an error and the
// result so far, and none of its descendants is left. Otherwise its children may
// live on, and what they write after it has ended is dropped.
func (s *Sandbox) Run(ctx context.Context, cmd Command) (*Result, error) {
	done, err := s.use()
	if err != nil {
		return nil, err
	}
	defer done()
	cmd.Timeout = cmp.Or(cmd.Timeout, s.limits.Timeout)
	e, err := s.launch(ctx, cmd, cmd.Stdin != nil)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { e.stop(context.Cause(ctx)) })()
	var stdout, stderr bytes.Buffer
	res, err := e.wait(e.sink(cmd.Stdout, &stdout, true), e.sink(cmd.Stderr, &stderr, true))
	if res != nil {
		res.Stdout, res.Stderr = stdout.Bytes(), stderr.Bytes()
	}
	return res, s.tell(s.afterStep(ctx, e.m, err))
}

// patience is how long a sandbox may take to end a command before it is closed for that.
const patience = time.Minute

// errFinished ends the context of an execution that nothing has stopped.
var errFinished = errors.New("finished")

// execution is a command under way.
type execution struct {
	s       *Sandbox
	m       *machine
	job     Job
	started time.Time
	// stop kills the command's tree for a reason. The first reason counts.
	stopped   context.Context
	stop      context.CancelCauseFunc
	stopTimer func()
	written   int64
}

// launch starts a command. The caller must wait for it.
func (s *Sandbox) launch(ctx context.Context, cmd Command, input bool) (*execution, error) {
	cmd, err := s.prepare(cmd)
	if err != nil {
		return nil, err
	}
	e := &execution{s: s, started: time.Now(), stopTimer: func() {}}
	e.stopped, e.stop = context.WithCancelCause(context.Background())
	if s.machine().pauser == nil { // the time that a new machine takes is not the command's
		if err := s.onMachine(ctx, func(*machine) error { return nil }); err != nil {
			return nil, err
		}
	}
	if cmd.Timeout > 0 {
		e.stopTimer = s.clock.after(cmd.Timeout, func() { e.stop(Limits{Timeout: cmd.Timeout}.exceeded(LimitTimeout)) })
	}
	defer context.AfterFunc(ctx, func() { e.stop(context.Cause(ctx)) })()
	err = s.change(e.stopped, func(m *machine) (err error) {
		if s.Paused() {
			return ErrPaused
		}
		if err = context.Cause(ctx); err == nil {
			e.m = m
			e.job, err = m.Exec(e.stopped, cmd, input)
		}
		return err
	})
	if err != nil {
		e.stopTimer()
		return nil, err
	}
	if cmd.Stdin != nil {
		go e.feed(cmd.Stdin)
	}
	return e, nil
}

// feed stops the command if its input fails, since it would take the part for the whole.
func (e *execution) feed(input io.Reader) {
	buf := make([]byte, 60<<10)
	for {
		n, err := input.Read(buf)
		if _, err := e.job.Write(buf[:n]); err != nil {
			return // it has ended
		}
		if errors.Is(err, io.EOF) {
			_ = e.job.Close()
			return
		} else if err != nil {
			e.stop(fmt.Errorf("read the command's input: %w", err))
			return
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// sink passes output to the caller's writer, or else to keep, under the limit. It
// never fails: it stops the command instead, whose status is still wanted.
func (e *execution) sink(w, keep io.Writer, collected bool) io.Writer {
	limited := e.s.outputAsked || w == nil && collected
	if w == nil {
		w = keep
	}
	return writerFunc(func(b []byte) (int, error) {
		part := b
		if limited {
			part = b[:min(int64(len(b)), e.s.limits.Output-e.written)]
			if e.written += int64(len(part)); len(part) < len(b) {
				e.stop(e.s.limits.exceeded(LimitOutput))
			}
		}
		if len(part) > 0 {
			if _, err := w.Write(part); err != nil {
				e.stop(fmt.Errorf("write the command's output: %w", err))
				w = io.Discard
			}
		}
		return len(b), nil
	})
}

func (e *execution) wait(stdout, stderr io.Writer) (*Result, error) {
	defer e.stopTimer()
	waiting, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	killed := make(chan struct{})
	spare := context.AfterFunc(e.stopped, func() {
		defer close(killed)
		e.kill()
		timer := time.AfterFunc(patience, giveUp) // a guest could claim the kill and send no status
		context.AfterFunc(waiting, func() { timer.Stop() })
	})
	status, err := e.job.Wait(waiting, stdout, stderr)
	res := &Result{Status: Status{ExitCode: 128 + int(SIGKILL), Signal: SIGKILL}, Duration: time.Since(e.started)}
	if status != nil {
		res.Status = *status
	}
	if err != nil {
		e.stop(err) // its descendants must not run on unwatched, or go on holding a limit
	}
	if spare() {
		e.stop(errFinished)
	} else {
		<-killed
		err = context.Cause(e.stopped)
	}
	if errors.Is(err, errKilled) {
		return res, nil
	}
	return res, e.s.explainOn(e.m, err)
}

// kill ends the command's tree, and failing that its machine.
func (e *execution) kill() {
	if e.m.ended() != nil {
		return
	}
	ctx, cancel := context.WithCancel(e.s.life)
	defer cancel()
	defer e.s.clock.after(patience, cancel)()
	if err := e.s.explainOn(e.m, e.job.Kill(ctx)); err != nil {
		e.s.abandon(e.m, fmt.Errorf("a command could not be ended: %w", err))
	}
}
