package e2b

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/sandbox"
)

var (
	//go:embed supervisor.bash
	supervisorScript string
	//go:embed sweep.bash
	sweepScript string
)

// maxInput is what one request carries.
const maxInput = 1 << 20

// job is a command under supervisor.bash.
type job struct {
	i      *instance
	stream *stream
	// running ends with the command.
	running context.Context
	stop    context.CancelFunc

	tree     string
	terminal bool
	// supervisor is the process that the daemon knows, and pid is the command's.
	supervisor e2bwire.Selector
	pid        int

	stdout, stderr noted

	input           sync.Mutex
	midLine, closed bool
}

func (i *instance) Exec(ctx context.Context, cmd sandbox.Command, input bool) (sandbox.Job, error) {
	user, err := i.userName(ctx, cmd.User)
	if err != nil {
		return nil, err
	}
	mark := newMark()
	j := &job{i: i, tree: strconv.FormatInt(1<<40+rand.Int64N(1<<50), 10), terminal: cmd.Terminal != nil, stdout: noted{mark: mark}, stderr: noted{mark: mark}}
	args := []string{string(mark), j.tree, "", cmd.Dir, strconv.Itoa(len(cmd.Env))}
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		args = append(args, name+"="+cmd.Env[name])
	}
	if j.terminal {
		args[2] = "pty"
	}
	start := bash(supervisorScript, append(args, cmd.Args...))
	if start.Stdin = &input; j.terminal {
		start.PTY, j.stderr.ended = terminalOf(*cmd.Terminal), true
	}
	// The start is not given up with ctx, since a command that nobody knows of could not be killed.
	started := make(chan error, 1)
	go func() {
		var err error
		if j.stream, err = i.open(context.Background(), e2bwire.ProcessService+"Start", user, start); err == nil {
			j.running, j.stop = context.WithCancel(j.stream.ctx)
			if err = j.begin(cmd); err != nil {
				j.stream.close(nil)
			}
		}
		started <- err
		if _, said := errors.AsType[*scriptError](err); err != nil && !said {
			_ = j.Kill(i.life) // It may have started although the answer was lost.
		}
	}()
	select {
	case err = <-started:
	case <-ctx.Done():
		go func() {
			if <-started == nil {
				j.abandon()
			}
		}()
		return nil, context.Cause(ctx)
	}
	if err == nil && j.terminal && !input {
		if err = j.Close(); err != nil {
			j.abandon()
		}
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

// abandon ends a command that nobody waits for, and failing that the sandbox.
func (j *job) abandon() {
	j.stream.close(nil)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := j.Kill(ctx); err != nil {
		j.i.end(fmt.Errorf("a command could not be ended: %w", err))
	}
}

// userName returns the name that the daemon wants.
func (i *instance) userName(ctx context.Context, user string) (string, error) {
	if user == "" || user == "0" {
		return root, nil
	} else if _, err := strconv.ParseUint(user, 10, 32); err == nil {
		name, err := i.run(ctx, `id -nu -- "$1" || :`, user)
		if err == nil && len(name) == 0 {
			err = unsupported("E2B runs commands only as users with a name, and %s has none", user)
		}
		return strings.TrimSpace(string(name)), err
	} else if strings.Contains(user, ":") || !utf8.ValidString(user) {
		return "", unsupported("E2B takes a user's name or number, and not %q", user)
	}
	return user, nil
}

func terminalOf(size sandbox.Terminal) *e2bwire.PTY {
	var pty e2bwire.PTY
	pty.Size.Cols, pty.Size.Rows = size.Cols, size.Rows
	return &pty
}

// receive adds the next message's output to the streams.
func (j *job) receive() (e2bwire.ProcessEvent, error) {
	var m e2bwire.ProcessMessage
	err := j.stream.next(&m)
	if data := m.Event.Data; data != nil && !j.stdout.ended {
		j.stdout.rest = append(append(j.stdout.rest, data.Stdout...), data.PTY...)
	}
	if data := m.Event.Data; data != nil && !j.stderr.ended {
		j.stderr.rest = append(j.stderr.rest, data.Stderr...)
	}
	return m.Event, err
}

// begin waits for the supervisor's first note. The command's errors can overtake that, but
// only by what pipes and buffers hold.
func (j *job) begin(cmd sandbox.Command) error {
	const maxEarly = 16 << 20
	for len(j.stderr.rest) < maxEarly {
		event, err := j.receive()
		if err != nil {
			return err
		} else if event.Start != nil {
			j.supervisor.PID = event.Start.PID
		} else if event.End != nil {
			return fmt.Errorf("the sandbox's /bin/bash did not start the command: %s", printable(event.End.Status+" "+string(j.stderr.rest)))
		}
		_, note, err := j.stdout.take()
		switch {
		case err != nil:
			return err
		case note == "":
			continue
		case note[0] == 'D':
			return fmt.Errorf("the folder %s: %w", cmd.Dir, failure(1, note[1:]))
		case note[0] == 'X':
			return &sandbox.ProgramError{Err: fmt.Errorf("%s: %w", cmd.Args[0], failure(1, note[1:]))}
		}
		if j.pid, _ = strconv.Atoi(note[1:]); j.pid < 2 || j.supervisor.PID < 2 {
			break
		}
		return nil
	}
	return errors.New("the sandbox did not say which process the command is")
}

func (j *job) Wait(ctx context.Context, stdout, stderr io.Writer) (status *sandbox.Status, err error) {
	defer j.stop()
	defer context.AfterFunc(ctx, func() { j.stream.close(context.Cause(ctx)) })()
	defer func() {
		if err != nil {
			j.stream.close(nil)
		}
	}()
	var event e2bwire.ProcessEvent
	for quiet := 0; ; {
		// A note is written in one piece, so a part that nothing follows for a while is output.
		release := quiet >= 2 || event.End != nil
		for _, to := range []struct {
			*noted
			io.Writer
		}{{&j.stdout, stdout}, {&j.stderr, stderr}} {
			if said, err := pass(to.noted, to.Writer, release); err != nil {
				return nil, err
			} else if said != nil {
				status = said
			}
		}
		if event.End != nil && status == nil { // The supervisor was killed.
			status = statusOf(128 + int(sandbox.SIGKILL))
		}
		if event.End != nil || j.stdout.ended && j.stderr.ended {
			j.stream.finish()
			return status, nil
		}
		if event, err = j.receive(); err != nil {
			return nil, err
		} else if quiet++; event.Keepalive == nil {
			quiet = 0
		}
	}
}

// pass writes what a stream has, and returns the command's status if that is among it.
func pass(from *noted, to io.Writer, release bool) (*sandbox.Status, error) {
	if from.ended {
		return nil, nil
	}
	data, note, err := from.take()
	if release && note == "" {
		data = append(data, from.release()...)
	}
	if err == nil && len(data) > 0 {
		_, err = to.Write(data)
	}
	if err != nil || note == "" {
		return nil, err
	}
	code, err := strconv.ParseUint(strings.TrimPrefix(note, "E"), 10, 8)
	if err != nil {
		return nil, fmt.Errorf("the sandbox gave %q for a command's status", note)
	}
	from.ended = true
	return statusOf(int(code)), nil
}

// statusOf reads a shell's status, which cannot tell a signal from an exit with its code.
func statusOf(code int) *sandbox.Status {
	status := &sandbox.Status{ExitCode: code}
	if code > 128 && code <= 128+64 {
		status.Signal = sandbox.Signal(code - 128)
	}
	return status
}

func (j *job) Write(b []byte) (n int, err error) {
	j.input.Lock()
	defer j.input.Unlock()
	if j.closed || j.running.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	for part := range slices.Chunk(b, maxInput) {
		in := e2bwire.Input{Stdin: part}
		if j.terminal {
			in = e2bwire.Input{PTY: part}
		}
		if err := j.feed("SendInput", in); err != nil {
			return n, err
		}
		n, j.midLine = n+len(part), part[len(part)-1] != '\n'
	}
	return n, nil
}

func (j *job) Close() (err error) {
	j.input.Lock()
	defer j.input.Unlock()
	const ctrlD = 4
	switch {
	case !j.terminal:
		j.closed, err = true, j.feed("CloseStdin", e2bwire.Input{})
	case j.midLine: // The first only ends the line.
		j.midLine, err = false, j.feed("SendInput", e2bwire.Input{PTY: []byte{ctrlD, ctrlD}})
	default:
		err = j.feed("SendInput", e2bwire.Input{PTY: []byte{ctrlD}})
	}
	if errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return err
}

// feed fails the command if input may have been lost on the way, or it would wait for that.
func (j *job) feed(method string, in e2bwire.Input) error {
	err := j.i.tell(j.running, method, e2bwire.Control{Process: j.supervisor, Input: in})
	r, refused := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		return nil
	case j.running.Err() != nil, refused && slices.Contains([]string{e2bwire.NotFound, e2bwire.Internal, e2bwire.FailedPrecondition}, r.code):
		return io.ErrClosedPipe
	}
	err = fmt.Errorf("send the command's input: %w", err)
	j.stream.close(err)
	return err
}

// signalScript signals the command's group. On a terminal that is the supervisor's, unless
// the command has made its own. A pid that has been used again is not in the tree.
const signalScript = `
read -r -d '' limits <"/proc/$3/limits"
[[ $limits == *" $2 "* ]] || exit 0
kill -$1 -- -$3 || { [[ $4 ]] && kill -$1 -- -$4; } || kill -$1 $3 || :`

func (j *job) Signal(ctx context.Context, signal sandbox.Signal) error {
	if j.running.Err() != nil {
		return nil
	}
	var shared string
	if j.terminal {
		shared = fmt.Sprint(j.supervisor.PID)
	}
	_, err := j.i.run(ctx, signalScript, strconv.Itoa(int(signal)), j.tree, strconv.Itoa(j.pid), shared)
	return err
}

func (j *job) Resize(ctx context.Context, size sandbox.Terminal) error {
	if !j.terminal {
		return errors.New("the command has no terminal")
	}
	err := j.i.tell(ctx, "Update", e2bwire.Control{Process: j.supervisor, PTY: terminalOf(size)})
	if r, ok := errors.AsType[*refusal](err); ok && r.code == e2bwire.NotFound {
		return nil
	}
	return err
}

func (j *job) Kill(ctx context.Context) error {
	_, err := j.i.run(ctx, sweepScript, j.tree)
	return err
}
