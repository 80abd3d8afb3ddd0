package pool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/protocol"
)

const (
	handshakeTimeout = 10 * time.Second
	// stderrKept is how much of a worker's standard error explains its death.
	stderrKept = 2 << 10
)

// Worker is one process. Between Acquire and Release it belongs to one
// goroutine, though any may call Kill.
type Worker struct {
	// Conn is usable once Ready has succeeded.
	Conn *protocol.Conn
	// Spin says that a core is free for each end of Conn during this turn.
	Spin bool
	// Reused says that the worker was idle, and may have died unnoticed.
	Reused bool

	capacity int64
	started  chan struct{}
	exited   chan struct{}
	startErr error // set before started is closed
	exitErr  error // set before exited is closed
	stderr   head

	mu       sync.Mutex
	killed   bool
	process  *os.Process
	from, to *os.File

	// Guarded by the pool.
	scope                   string
	used, computing, doomed bool
	idleSince               time.Time
}

// refusal is a worker's own account of why it cannot serve.
type refusal string

func (r refusal) Error() string { return string(r) }

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(b []byte) (int, error) {
	*h = append(*h, b[:min(len(b), stderrKept-len(*h))]...)
	return len(b), nil
}

func newWorker(capacity int64) *Worker {
	w := &Worker{capacity: capacity, started: make(chan struct{}), exited: make(chan struct{})}
	w.Conn = protocol.NewConn((*pipeEnds)(w), (*pipeEnds)(w))
	return w
}

// pipeEnds lets Conn exist before the pipes do.
type pipeEnds Worker

func (p *pipeEnds) Write(b []byte) (int, error) { return p.to.Write(b) }

// supervise runs the process to its end.
func (w *Worker) supervise(program Program) {
	// Linux signals the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(w.exited)

	cmd, cleanUp, err := w.start(program)
	if err == nil {
		err = w.handshake()
	}
	cleanUp()
	if err == nil {
		close(w.started)
		w.exitErr = cmd.Wait()
		return
	}
	if cmd != nil {
		// A process that closed its pipe is exiting: let it give its own status.
		grace := time.AfterFunc(100*time.Millisecond, w.Kill)
		w.exitErr = cmd.Wait()
		grace.Stop()
		if errors.Is(err, errNoHello) {
			err = fmt.Errorf("%w (%s)", err, w.obituary())
		}
	}
	w.Kill()
	w.startErr = program.explain(err)
	close(w.started)
}

func (w *Worker) start(program Program) (cmd *exec.Cmd, cleanUp func(), err error) {
	cleanUp = func() {}
	childIn, to, err := os.Pipe()
	if err != nil {
		return nil, cleanUp, err
	}
	defer closeAll(childIn)
	from, childOut, err := os.Pipe()
	if err != nil {
		closeAll(to)
		return nil, cleanUp, err
	}
	defer closeAll(childOut)

	cmd = &exec.Cmd{Path: program.Path, Env: []string{}, Dir: string(os.PathSeparator), Stderr: &w.stderr, WaitDelay: time.Second}
	if program.Self { // the application's init functions must find nothing to read or change
		if dir, err := os.MkdirTemp("", "paddock-worker-"); err == nil {
			cmd.Dir, cleanUp = dir, func() { _ = os.RemoveAll(dir) }
		}
	}
	in, out := inherit(cmd, childIn, childOut)
	cmd.Args = []string{"paddock-worker", protocol.RoleFlag, strconv.Itoa(in), strconv.Itoa(out), strconv.FormatInt(w.capacity, 10)}
	if err := cmd.Start(); err != nil {
		closeAll(from, to)
		return nil, cleanUp, err
	}
	w.mu.Lock()
	w.process, w.from, w.to = cmd.Process, from, to
	killed := w.killed
	w.mu.Unlock()
	if killed {
		w.Kill()
	}
	return cmd, cleanUp, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe holds nothing that could be lost
	}
}

var errNoHello = errors.New("it ended before the handshake")

func (w *Worker) handshake() error {
	limit := time.AfterFunc(handshakeTimeout, w.Kill)
	var hello protocol.Report
	err := w.Conn.ReadReport(&hello, &protocol.Limits{})
	switch {
	case !limit.Stop():
		return fmt.Errorf("it did not answer within %v", handshakeTimeout)
	case errors.Is(err, protocol.ErrViolation):
		return err
	case err != nil:
		return errNoHello
	case hello.Kind != protocol.Hello:
		return protocol.Violation("no handshake")
	case hello.Version != protocol.Version:
		return fmt.Errorf("it speaks protocol version %d, and this program version %d", hello.Version, protocol.Version)
	case hello.Text != "":
		return refusal(hello.Text)
	}
	return nil
}

// Ready waits until the worker can take a run.
func (w *Worker) Ready(ctx context.Context) error {
	select {
	case <-w.started:
		return w.startErr
	default:
	}
	select {
	case <-w.started:
		return w.startErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Kill ends the process, and makes every use of Conn fail at once.
func (w *Worker) Kill() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.killed = true
	if w.process != nil {
		_ = w.process.Kill() // it may have exited already
		closeAll(w.from, w.to)
	}
}

// Exited is closed when the process has ended.
func (w *Worker) Exited() <-chan struct{} { return w.exited }

// Death says how a worker ended.
type Death struct {
	// OutOfMemory and OutOfStack say that the process reached its own limits.
	OutOfMemory, OutOfStack bool
	// Unread says that it never read what was last sent to it.
	Unread bool
	Detail string
}

// Autopsy ends a worker whose connection failed, and says what happened.
func (w *Worker) Autopsy() Death {
	select {
	case <-w.exited:
	case <-time.After(50 * time.Millisecond): // it may have closed its pipe and lived on
	}
	d := Death{Unread: hasUnread(w.to)}
	w.Kill()
	<-w.exited
	d.Detail = w.obituary()
	said := func(s string) bool { return strings.Contains(string(w.stderr), s) }
	d.OutOfStack = said("goroutine stack exceeds")
	d.OutOfMemory = said("out of memory") || said("cannot allocate memory") || said("TODO OOM")
	return d
}

func (w *Worker) obituary() string {
	text := "exit status 0"
	if w.exitErr != nil {
		text = w.exitErr.Error()
	}
	if first, _, _ := strings.Cut(strings.TrimSpace(string(w.stderr)), "\n"); first != "" {
		text += ", after printing " + strconv.Quote(protocol.Shorten(first, 300))
	}
	return text
}
