package interp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	stdout = iota
	stderr
)

// A kernel is one process of an interpreter.
type kernel struct {
	config Config
	proc   Process
	ready  chan struct{}
	gone   context.Context // ends when the process has ended or must end, and says why
	doom   context.CancelCauseFunc
	waited chan struct{}

	mu    sync.Mutex
	began bool
	idle  [2]capture // output between cells, which goes to the next
	cell  *cell
}

// A message is what a kernel sends. A cell's "done" comes on both streams.
type message struct {
	Type   string // "ready", "started", "output" or "done"
	Cell   int
	Output *wireOutput
	Error  *CellError
}

// startKernel returns a kernel that is ready for cells, and is killed when life ends.
func startKernel(ctx, life context.Context, config Config, spec spec) (*kernel, error) {
	k := &kernel{config: config, ready: make(chan struct{}), waited: make(chan struct{})}
	k.gone, k.doom = context.WithCancelCause(context.Background())
	token := newToken()
	var streams [2]io.Writer
	for i := range streams {
		k.idle[i].limit = config.StreamBytes
		streams[i] = &splitter{
			mark:    []byte("\xff" + token),
			plain:   func(p []byte) { k.plain(i, p) },
			message: func(p []byte) { k.receive(i, p) },
			damaged: k.doom,
		}
	}
	unavailable := func(cause error) error {
		return fmt.Errorf("%w: %w (it needs %s on the sandbox's PATH)", ErrUnavailable, cause, spec.needs)
	}
	var err error
	if k.proc, err = config.Start(ctx, spec.argv, streams[stdout], streams[stderr]); err != nil {
		k.doom(err)
		if ctx.Err() != nil {
			return nil, interruption(ctx)
		}
		if !strings.Contains(err.Error(), spec.argv[0]) { // its folder, its user or a limit is at fault
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		return nil, unavailable(err)
	}
	go k.watch(life)
	go k.send(map[string]any{
		"token": token, "modules": spec.modules(),
		"text": config.TextBytes, "rows": config.Rows, "columns": maxColumns, "charts": config.Charts,
	})

	defer config.After(startTimeout, func() { k.doom(fmt.Errorf("it was not ready after %v", startTimeout)) })()
	select {
	case <-k.ready:
		return k, nil
	case <-ctx.Done():
		k.kill(ErrInterrupted)
		return nil, interruption(ctx)
	case <-k.waited:
	}
	if life.Err() != nil {
		return nil, ErrClosed
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if said := bytes.TrimSpace(k.idle[stderr].data); len(said) > 0 {
		return nil, unavailable(fmt.Errorf("%w, and said %q", context.Cause(k.gone), said[max(0, len(said)-500):]))
	}
	return nil, unavailable(context.Cause(k.gone))
}

// watch waits for the process, and kills its group as soon as either is over.
func (k *kernel) watch(life context.Context) {
	defer close(k.waited)
	defer context.AfterFunc(life, func() { k.doom(ErrClosed) })()
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		if err := k.proc.Wait(); err != nil {
			k.doom(fmt.Errorf("its process ended: %w", err))
		}
		k.doom(errors.New("its process exited"))
	}()
	<-k.gone.Done()
	_ = k.proc.Kill() // fails if nothing is left of it
	select {
	case <-exited:
	case <-time.After(k.config.Grace): // a frozen or unreachable sandbox must not hold the caller
	}
}

func (k *kernel) ended() bool { return k.gone.Err() != nil }

// kill ends the kernel for the given reason, unless it has one, and waits.
func (k *kernel) kill(why error) {
	k.doom(why)
	<-k.waited
}

// send writes a line to the kernel. It blocks for as long as the kernel does not
// read, and a failure shows as the end of the process.
func (k *kernel) send(request map[string]any) {
	_ = json.NewEncoder(k.proc).Encode(request)
}

func (k *kernel) plain(stream int, p []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.cell != nil && !k.cell.ended[stream] {
		k.cell.streams[stream].write(p)
	} else {
		k.idle[stream].write(p)
	}
}

func (k *kernel) receive(stream int, data []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if data == nil {
		if k.cell != nil {
			k.cell.result.DroppedOutputs++
		}
		return
	}
	var m message
	err := json.Unmarshal(data, &m)
	switch {
	case err != nil:
	case m.Type == "ready" && !k.began:
		k.began = true
		close(k.ready)
	case k.cell != nil && m.Cell == k.cell.result.Count && !k.cell.ended[stream]:
		err = k.cell.receive(stream, m, len(data))
	}
	if err != nil {
		k.doom(errBadFrame) // the decoder's own message could quote any amount of the kernel's text
	}
}

// run runs a cell. The result is never nil.
func (k *kernel) run(ctx context.Context, count int, req Request) (*Result, error) {
	c := newCell(k.config, count, req)
	k.mu.Lock()
	for i := range k.idle {
		c.streams[i].write(k.idle[i].data)
		c.streams[i].dropped += k.idle[i].dropped
		k.idle[i] = capture{limit: k.config.StreamBytes}
	}
	k.cell = c
	k.mu.Unlock()

	go k.send(map[string]any{"cell": count, "code": strings.TrimPrefix(req.Code, "\ufeff"), "env": req.Env})
	var err error
	select {
	case <-c.done:
	case <-k.gone.Done():
	case <-ctx.Done():
		if !closed(c.done) {
			err = interruption(ctx)
			k.interrupt(c)
		}
	}
	if k.ended() {
		<-k.waited
		lost := fmt.Errorf("%w: %w", ErrLost, context.Cause(k.gone))
		if err != nil {
			lost = fmt.Errorf("%w; %w", err, lost)
		}
		err = lost
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.cell = nil
	return c.finish(), err
}

// interrupt returns when the cell has ended or the kernel is doomed.
func (k *kernel) interrupt(c *cell) {
	grace := k.config.Grace
	defer k.config.After(grace, func() {
		k.doom(fmt.Errorf("it was killed, because the cell was still running after %v", grace))
	})()

	// No signal may be under way when the next cell starts, so this is waited for.
	signalled := make(chan struct{})
	go func() {
		defer close(signalled)
		// A kernel ignores signals until the cell has started. The second is for a cell
		// that missed the first, as Python does within system(3).
		due := c.started
		for range 2 {
			select {
			case <-due:
			case <-c.done:
				return
			case <-k.gone.Done():
				return
			}
			if k.config.Language == JavaScript { // a busy Node sees no signals, but its other thread reads
				k.send(map[string]any{"interrupt": c.result.Count})
			}
			_ = k.proc.Interrupt() // the deadline covers a failure
			again := make(chan struct{})
			defer k.config.After(grace/2, func() { close(again) })()
			due = again
		}
	}()
	for _, event := range []chan struct{}{c.done, signalled} {
		select {
		case <-event:
		case <-k.gone.Done():
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
