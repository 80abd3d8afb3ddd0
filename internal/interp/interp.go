// Package interp runs cells of Python, JavaScript and SQL in a process, the
// kernel, that keeps their variables. It needs only a way to start that process,
// so it works on any back end, and it trusts nothing that the kernel sends.
package interp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// Start starts a program from PATH in a process group of its own, with pipes as
// its standard streams. The context bounds only the start.
type Start func(ctx context.Context, argv []string, stdout, stderr io.Writer) (Process, error)

// A Process is a running kernel. Its methods are called concurrently.
type Process interface {
	// Write writes to standard input. It fails once the process has ended.
	io.Writer
	// Interrupt sends SIGINT to the process group.
	Interrupt() error
	// Kill ends the process group.
	Kill() error
	// Wait is called once. It returns when the process has ended and its output is
	// delivered, even if a child holds the pipes. The error says why it ended.
	Wait() error
}

var (
	// ErrUnavailable means that the kernel did not start, mostly for want of its program.
	ErrUnavailable = errors.New("the interpreter did not start")
	// ErrInterrupted means that [Interpreter.Interrupt] or the context stopped the cell.
	ErrInterrupted = errors.New("the cell was interrupted")
	// ErrLost means that the kernel ended. The next cell starts a new one.
	ErrLost = errors.New("the interpreter's variables are lost")
	// ErrClosed means that the interpreter has been closed.
	ErrClosed = errors.New("the interpreter is closed")
)

// Limits that no option changes.
const (
	MaxCodeBytes = 4 << 20

	maxMessageBytes = 16 << 20 // one output, encoded
	maxOutputsBytes = 32 << 20 // all outputs of a cell, encoded
	maxOutputs      = 100
	maxColumns      = 500
	maxErrorBytes   = 64 << 10
	startTimeout    = time.Minute
)

// Config describes an interpreter. Only Language and Start are required.
type Config struct {
	Language Language
	Start    Start
	// StreamBytes is how much a result keeps of stdout, and of stderr. Zero means 1 MiB.
	StreamBytes int
	// TextBytes limits an output's text, its JSON and its HTML. Zero means 256 KiB.
	TextBytes int
	// Rows limits the rows of a table. Zero means 1,000.
	Rows int
	// Charts gives a figure its data as JSON.
	Charts bool
	// Grace is how long an interrupted cell may go on before its kernel is killed.
	// Zero means 5 seconds.
	Grace time.Duration
	// After is time.AfterFunc on a clock that stands still while the kernel is frozen.
	// Nil means the real one.
	After func(d time.Duration, f func()) (cancel func())
}

// A Request is one cell.
type Request struct {
	Code string
	// Env holds environment variables for this cell only.
	Env map[string]string
	// Stdout and Stderr, if set, get all output as it comes, never concurrently. A
	// writer that blocks holds the cell up, and one that fails is not used again.
	Stdout, Stderr io.Writer
}

// An Interpreter runs one cell at a time. It is safe for concurrent use.
type Interpreter struct {
	config Config
	spec   spec
	life   context.Context // ends on Close
	end    context.CancelFunc

	turn   chan struct{} // held by the running cell; guards the next two fields
	kernel *kernel
	count  int

	mu        sync.Mutex
	interrupt context.CancelCauseFunc // of the running cell, or of the last
}

// New returns an interpreter whose kernel starts with its first cell.
func New(config Config) (*Interpreter, error) {
	spec, ok := specs[config.Language]
	if !ok {
		return nil, fmt.Errorf("unknown language %q: use python, javascript or sql", config.Language)
	}
	if min(config.StreamBytes, config.TextBytes, config.Rows) < 0 || config.Grace < 0 {
		return nil, errors.New("an interpreter's limits cannot be negative")
	}
	config.StreamBytes = cmp.Or(config.StreamBytes, 1<<20)
	config.TextBytes = cmp.Or(config.TextBytes, 256<<10)
	config.Rows = cmp.Or(config.Rows, 1000)
	config.Grace = cmp.Or(config.Grace, 5*time.Second)
	if config.After == nil {
		config.After = func(d time.Duration, f func()) func() {
			timer := time.AfterFunc(d, f)
			return func() { timer.Stop() }
		}
	}
	in := &Interpreter{config: config, spec: spec, turn: make(chan struct{}, 1)}
	in.life, in.end = context.WithCancel(context.Background())
	return in, nil
}

// Launch starts the kernel ahead of the first cell, and must not overlap another call.
func (in *Interpreter) Launch(ctx context.Context) (err error) {
	in.kernel, err = startKernel(ctx, in.life, in.config, in.spec)
	return err
}

// Run waits its turn and runs a cell. An exception in the cell is no error: it is
// in the result. If the cell is stopped or the kernel ends, Run returns what there
// is of the result, and an error that matches [ErrInterrupted] (with the context's
// cause), [ErrLost] or both. The result is nil if the cell never started.
func (in *Interpreter) Run(ctx context.Context, req Request) (*Result, error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return nil, interruption(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	in.mu.Lock()
	in.interrupt = cancel
	in.mu.Unlock()

	switch {
	case in.life.Err() != nil:
		return nil, ErrClosed
	case ctx.Err() != nil:
		return nil, interruption(ctx)
	}
	restarted := false
	if in.kernel == nil || in.kernel.ended() {
		k, err := startKernel(ctx, in.life, in.config, in.spec)
		if err != nil {
			return nil, err
		}
		restarted, in.kernel = in.kernel != nil, k
	}
	in.count++
	res, err := in.kernel.run(ctx, in.count, req)
	res.Restarted = restarted
	return res, err
}

// Interrupt stops the running cell, if there is one, without waiting for it.
func (in *Interpreter) Interrupt() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.interrupt != nil {
		in.interrupt(ErrInterrupted)
	}
}

// Close kills the kernel, with any running cell, and waits for its end.
func (in *Interpreter) Close() {
	in.end()
	in.turn <- struct{}{}
	defer func() { <-in.turn }()
	if in.kernel != nil {
		in.kernel.kill(ErrClosed)
	}
}

func (req Request) check() error {
	size := len(req.Code)
	for name, value := range req.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") || !utf8.ValidString(name+value) {
			return fmt.Errorf("the environment variable %q has an invalid name or value", name)
		}
		size += len(name) + len(value)
	}
	if size > MaxCodeBytes {
		return fmt.Errorf("the cell has %d bytes, and the limit is %d", size, MaxCodeBytes)
	}
	if !utf8.ValidString(req.Code) {
		return errors.New("the cell is not UTF-8 text")
	}
	return nil
}

// interruption returns the error for a cell whose context has ended.
func interruption(ctx context.Context) error {
	cause := context.Cause(ctx)
	switch {
	case errors.Is(cause, ErrInterrupted):
		return cause
	case errors.Is(cause, ctx.Err()):
		return fmt.Errorf("%w: %w", ErrInterrupted, cause)
	}
	return fmt.Errorf("%w: %w: %w", ErrInterrupted, ctx.Err(), cause)
}
