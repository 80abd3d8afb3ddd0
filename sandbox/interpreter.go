package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/interp"
)

// maxInterpreters is how many may be open in a sandbox.
const maxInterpreters = 16

// Language is that of an [Interpreter].
type Language string

// The languages. Python and SQL need python3 in the sandbox, and JavaScript needs node.
const (
	Python     Language = "python"
	JavaScript Language = "javascript"
	// SQL is DuckDB's if its Python module or its program is installed, and else SQLite's.
	SQL Language = "sql"
)

var (
	// ErrInterrupted is matched by the error of a cell that was stopped: by
	// [Interpreter.Interrupt], by its context or by a limit.
	ErrInterrupted = interp.ErrInterrupted
	// ErrVariablesLost is matched by the error of a cell whose process died, or was killed
	// for ignoring an interrupt. The next cell starts a new one.
	ErrVariablesLost = interp.ErrLost
	// ErrInterpreterClosed is matched by the error of a cell that met [Interpreter.Close].
	ErrInterpreterClosed = interp.ErrClosed
)

// InterpreterConfig describes an interpreter. The zero value is Python in the workspace.
type InterpreterConfig struct {
	Language Language
	// Dir, Env and User are as those of a [Command].
	Dir  string
	Env  map[string]string
	User string
	// Rows is how many rows of a table a result holds. The default is 1,000.
	Rows int
	// Charts gives the output for a matplotlib figure its data as JSON, in the form of E2B's charts.
	Charts bool
}

// Cell is a piece of code for an interpreter.
type Cell struct {
	// Code is up to 4 MiB of UTF-8.
	Code string
	// Env is added to the environment for this cell only.
	Env map[string]string
	// Stdout and Stderr get all output as it comes, never at the same time, and the
	// cell waits for them. The result has the output too.
	Stdout, Stderr io.Writer
	// Timeout interrupts the cell. It starts with the cell's turn, and the default is Limits.Timeout.
	Timeout time.Duration
}

// Interpreter runs cells that share their variables, one at a time. It is safe for
// concurrent use. Between cells, it does not keep the sandbox from being idle.
type Interpreter struct {
	s       *Sandbox
	kernel  *interp.Interpreter
	turn    chan struct{}
	closing sync.Once
}

// Interpreter starts an interpreter. The context bounds only that. A sandbox may have
// 16, which are not among its background processes. A missing program is a [*ProgramError].
func (s *Sandbox) Interpreter(ctx context.Context, c InterpreterConfig) (*Interpreter, error) {
	kernel, err := interp.New(interp.Config{
		Language: interp.Language(cmp.Or(c.Language, Python)),
		Start:    s.kernelStarter(Command{Dir: c.Dir, Env: maps.Clone(c.Env), User: c.User}),
		Rows:     c.Rows,
		Charts:   c.Charts,
		After:    s.clock.after,
	})
	if err != nil {
		return nil, err
	}
	in := &Interpreter{s: s, kernel: kernel, turn: make(chan struct{}, 1)}
	s.mu.Lock()
	s.interpreters++
	full := s.interpreters > maxInterpreters
	s.mu.Unlock()
	err = s.call(func() error {
		if full {
			return fmt.Errorf("a sandbox may have %d interpreters: close one first", maxInterpreters)
		}
		if _, err := s.awake(ctx); err != nil {
			return err
		}
		return kernel.Launch(ctx)
	})
	if err != nil {
		_ = in.Close()
		return nil, err
	}
	return in, nil
}

// awake waits out a snapshot, and refuses a pause.
func (s *Sandbox) awake(ctx context.Context) (on *machine, err error) {
	err = s.change(ctx, func(m *machine) error {
		if on = m; s.Paused() {
			return ErrPaused
		}
		return nil
	})
	return on, err
}

// Run waits for its turn, and runs a cell.
//
// An exception in the cell is no error: see the result. If the context, the timeout
// or Interrupt stops the cell, Run returns both an error and the result so far, and
// the variables are kept, unless the error matches [ErrVariablesLost]. There is no
// result if the cell never began, or if its context ended during a pause.
func (in *Interpreter) Run(ctx context.Context, cell Cell) (res *CellResult, err error) {
	if cell.Timeout < 0 {
		return nil, fmt.Errorf("the timeout %v is negative", cell.Timeout)
	}
	if err := checkEnv(cell.Env); err != nil {
		return nil, err
	}
	var m *machine
	err = in.s.call(func() error {
		if _, err := in.s.awake(ctx); err != nil { // a frozen cell may have the turn
			return err
		}
		select {
		case in.turn <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if m, err = in.s.awake(ctx); err != nil {
			<-in.turn
			return err
		}
		if res, err = in.run(ctx, cell); err != nil && m.pauser == nil && m.over() {
			return fmt.Errorf("%w: %w", ErrVariablesLost, in.s.explainOn(m, err))
		}
		return err
	})
	if res != nil {
		err = in.s.afterStep(ctx, m, err)
	}
	return res, in.s.tell(err)
}

// run gives up the turn when the cell has ended, which may be after it returns.
func (in *Interpreter) run(caller context.Context, cell Cell) (*CellResult, error) {
	ctx, stop := context.WithCancelCause(caller)
	defer stop(nil)
	timeout := cmp.Or(cell.Timeout, in.s.limits.Timeout)
	defer in.s.clock.after(timeout, func() { stop(Limits{Timeout: timeout}.exceeded(LimitTimeout)) })()
	streams := &cellStreams{s: in.s, stop: stop}
	defer streams.detach()
	req := interp.Request{Code: cell.Code, Env: maps.Clone(cell.Env), Stdout: streams.to(cell.Stdout), Stderr: streams.to(cell.Stderr)}

	var res *interp.Result
	done := make(chan error, 1)
	go func() {
		defer func() { <-in.turn }()
		var err error
		res, err = in.kernel.Run(ctx, req)
		done <- err
	}()
	var poll <-chan time.Time
	for canceled := caller.Done(); ; {
		select {
		case err := <-done:
			if err == nil {
				err = streams.failure() // the cell may have ended before the interrupt
			}
			return cellResult(res), err
		case <-canceled:
			canceled, poll = nil, time.Tick(50*time.Millisecond)
		case <-poll:
			if in.s.Paused() { // the interrupt takes effect on resuming
				return nil, fmt.Errorf("%w: %w", ErrInterrupted, context.Cause(caller))
			}
		}
	}
}

// Interrupt stops the running cell, if there is one, and does not wait for it. Like
// Ctrl-C, it also reaches the processes that cells have started.
func (in *Interpreter) Interrupt() { in.kernel.Interrupt() }

// Close ends the interpreter, its running cell, and the processes that its cells
// started. Closing the sandbox does so too. Close may be called again.
func (in *Interpreter) Close() error {
	in.closing.Do(func() {
		in.kernel.Close()
		in.s.mu.Lock()
		defer in.s.mu.Unlock()
		in.s.interpreters--
	})
	return nil
}
