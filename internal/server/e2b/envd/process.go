package envd

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// unreadRate is the bytes a second at which output that nobody follows is dropped, so
// that it cannot keep the host busy.
const unreadRate = 32 << 20

// process is a command, with those who follow its output.
type process struct {
	*sandbox.Process
	info         e2bwire.ProcessInfo
	terminal     bool
	takesInput   bool
	inputTurn    chan struct{}
	writeTurn    chan struct{}
	known        chan struct{} // closed once info has the pid
	learnt       sync.Once
	killed       context.Context
	noteKilled   context.CancelFunc
	mu           sync.Mutex
	followers    map[*follower]struct{} // nil once it has ended
	ending       *e2bwire.End
	endingFailed error
}

// follower gets frames until the process ends, or until it closes left.
type follower struct {
	frames chan []byte
	left   chan struct{}
}

func newProcess(in e2bwire.Start) *process {
	p := &process{
		info:     e2bwire.ProcessInfo{Selector: e2bwire.Selector{Tag: in.Tag}, Config: in.Process},
		terminal: in.PTY != nil, takesInput: in.PTY != nil || in.Stdin == nil || *in.Stdin,
		inputTurn: make(chan struct{}, 1), writeTurn: make(chan struct{}, 1),
		known: make(chan struct{}), followers: map[*follower]struct{}{},
	}
	p.killed, p.noteKilled = context.WithCancel(context.Background())
	return p
}

// command runs the program through a shell that first writes its pid, as the sandbox
// sees it, on each stream. So the pid is known before any output, on any back end.
func (p *process) command() sandbox.Command {
	script := `echo $$; echo $$ >&2; exec "$@"`
	stdout := func(b []byte) e2bwire.Output { return e2bwire.Output{Stdout: b} }
	if p.terminal {
		script, stdout = `echo $$; exec "$@"`, func(b []byte) e2bwire.Output { return e2bwire.Output{PTY: b} }
	} else if !p.takesInput {
		script += " </dev/null"
	}
	return sandbox.Command{
		Args:   slices.Concat([]string{"/bin/sh", "-c", script, "sh", p.info.Config.Cmd}, p.info.Config.Args),
		Stdout: &output{p: p, wrap: stdout},
		Stderr: &output{p: p, wrap: func(b []byte) e2bwire.Output { return e2bwire.Output{Stderr: b} }},
	}
}

// output is one stream of a process.
type output struct {
	p     *process
	wrap  func([]byte) e2bwire.Output
	line  []byte
	begun bool
}

var errNoPID = api.Failed.Errorf("the sandbox's /bin/sh did not start the command")

func (o *output) Write(b []byte) (int, error) {
	const longestLine = 16
	rest := b
	if !o.begun {
		var part []byte
		part, rest, o.begun = bytes.Cut(b, []byte("\n"))
		if o.line = append(o.line, part...); !o.begun && len(o.line) <= longestLine {
			return len(b), nil
		}
		pid, err := strconv.ParseUint(string(bytes.TrimSpace(o.line)), 10, 32)
		if err != nil || !o.begun {
			return 0, errNoPID
		}
		o.p.learnt.Do(func() {
			o.p.info.PID = uint32(pid)
			close(o.p.known)
		})
	}
	if len(rest) > 0 {
		o.p.publish(o.wrap(rest), len(rest))
	}
	return len(b), nil
}

// publish waits for each follower, unless the process has been killed.
func (p *process) publish(out e2bwire.Output, size int) {
	p.mu.Lock()
	followers := slices.Collect(maps.Keys(p.followers))
	p.mu.Unlock()
	if len(followers) == 0 {
		time.Sleep(time.Duration(size) * time.Second / unreadRate)
		return
	}
	frame := frameOf(e2bwire.ProcessMessage{Event: e2bwire.ProcessEvent{Data: &out}})
	for _, f := range followers {
		select {
		case f.frames <- frame:
		case <-f.left:
		case <-p.killed.Done():
		}
	}
}

// follow returns the output from now on. The caller must call leave.
func (p *process) follow() (frames <-chan []byte, leave func()) {
	f := &follower{make(chan []byte), make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.followers == nil {
		close(f.frames)
	} else {
		p.followers[f] = struct{}{}
	}
	return f.frames, func() {
		close(f.left)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.followers, f)
	}
}

// finish tells the followers that the process has ended.
func (p *process) finish(res *sandbox.Result, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ending, p.endingFailed = endOf(res, err)
	for f := range p.followers {
		close(f.frames)
	}
	p.followers = nil
	p.noteKilled()
}

// write sends data in pieces, so that a caller who leaves a process that does not read
// leaves only one of them in memory.
func (p *process) write(ctx context.Context, data []byte) error {
	const pieceSize = 64 << 10
	select {
	case p.writeTurn <- struct{}{}:
		defer func() { <-p.writeTurn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		piece := bytes.Clone(data[:min(len(data), pieceSize)])
		err := p.input(ctx, func(w io.WriteCloser) error {
			_, err := w.Write(piece)
			return err
		})
		if data = data[len(piece):]; err != nil || len(data) == 0 {
			return err
		}
	}
}

// input does work on the process's input, in turn. That may wait for as long as the
// process does not read, which the caller need not.
func (p *process) input(ctx context.Context, work func(io.WriteCloser) error) error {
	if !p.takesInput {
		return api.Failed.Errorf("process %d was started without stdin", p.info.PID)
	}
	done := make(chan error, 1)
	select {
	case p.inputTurn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	go func() {
		defer func() { <-p.inputTurn }()
		done <- work(p.Stdin())
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// processTable has the running processes, oldest first.
type processTable struct {
	mu  sync.Mutex
	all []*process
}

// watch lists a process until it has ended.
func (t *processTable) watch(p *process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = append(t.all, p)
	go func() {
		res, err := p.Wait(context.Background())
		t.mu.Lock()
		t.all = slices.DeleteFunc(t.all, func(other *process) bool { return other == p })
		t.mu.Unlock()
		p.finish(res, err)
	}()
}

func (t *processTable) list() []*process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.all), func(p *process) bool { return !closed(p.known) || closed(p.Done()) })
}

func (t *processTable) find(s e2bwire.Selector) (*process, error) {
	for _, p := range t.list() {
		if s.Tag != "" && s.Tag == p.info.Tag || s.Tag == "" && s.PID == p.info.PID {
			return p, nil
		}
	}
	if s.Tag != "" {
		return nil, api.NotFound.Errorf("no running process has the tag %.80q", s.Tag)
	}
	return nil, api.NotFound.Errorf("no running process has the pid %d", s.PID)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
