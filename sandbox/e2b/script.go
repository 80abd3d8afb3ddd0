package e2b

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// prologue is the reverse of [bash]: it turns the variables into the script's arguments.
const prologue = `
words=() n=0
while name=PADDOCK_$((n++)); piece=${!name}; [[ $piece ]]; do
	unset $name
	printf -v text %b "${piece:1}"
	if [[ $piece == +* ]]; then words[-1]+=$text; else words+=("$text"); fi
done
set -- "${words[@]}"
`

// toolPrologue is for the back end's own scripts, whose errors are read.
const toolPrologue = `
export LC_ALL=C PATH=/usr/bin:/bin:$PATH
umask 022
fail() { printf '%s\n' "$1" >&2; exit 1; }
`

// bash returns the request for a script. The API takes only UTF-8, so the arguments are
// escaped. They go in variables, where other users cannot read them, and in pieces that
// stay within Linux's limit.
func bash(script string, args []string) e2bwire.Start {
	const pieceSize = 64 << 10
	envs := map[string]string{}
	add := func(piece []byte) { envs["PADDOCK_"+strconv.Itoa(len(envs))] = string(piece) }
	for _, arg := range args {
		piece := []byte{':'}
		for arg != "" {
			if len(piece) >= pieceSize {
				add(piece)
				piece = []byte{'+'}
			}
			r, size := utf8.DecodeRuneInString(arg)
			if r == '\\' || r == utf8.RuneError && size == 1 {
				piece = fmt.Appendf(piece, `\x%02x`, arg[0])
			} else {
				piece = append(piece, arg[:size]...)
			}
			arg = arg[size:]
		}
		add(piece)
	}
	return e2bwire.Start{Stdin: new(false), Process: e2bwire.ProcessConfig{
		Cmd: "/bin/bash", Args: []string{"--norc", "-p", "-c", prologue + script, "paddock"}, Envs: envs, Cwd: "/",
	}}
}

// scriptError is the failure of a script, with its last words.
type scriptError struct {
	status int
	text   string
}

func (e *scriptError) Error() string {
	if e.text == "" {
		return fmt.Sprintf("a script in the sandbox ended with status %d", e.status)
	}
	return e.text
}

// Unwrap goes by the C library's words for an error.
func (e *scriptError) Unwrap() error {
	switch e.text {
	case "no such file or directory":
		return fs.ErrNotExist
	case "permission denied", "operation not permitted":
		return fs.ErrPermission
	case "file exists":
		return fs.ErrExist
	case "no space left on device", "disk quota exceeded":
		return &sandbox.LimitError{Limit: sandbox.LimitDisk}
	}
	return nil
}

// failure keeps the reason from a message such as "mv: cannot move 'a': Reason".
func failure(status int, message string) *scriptError {
	message = strings.TrimSpace(message)
	if at := strings.LastIndex(message, ": "); at >= 0 {
		message = strings.ToLower(message[at+2:])
	}
	return &scriptError{status, printable(message)}
}

// output reads the standard output of a script. If that fails, so does the last read.
type output struct {
	stream         *stream
	stdout, stderr []byte
	err            error
}

// script starts one of the back end's own, as root.
func (i *instance) script(ctx context.Context, script string, args ...string) (*output, error) {
	s, err := i.open(ctx, e2bwire.ProcessService+"Start", root, bash(toolPrologue+script, args))
	if err != nil {
		return nil, err
	}
	return &output{stream: s}, nil
}

// await waits for output or the end.
func (o *output) await() {
	const kept = 4 << 10
	for len(o.stdout) == 0 && o.err == nil {
		var m e2bwire.ProcessMessage
		o.err = o.stream.next(&m)
		if data := m.Event.Data; data != nil {
			o.stdout, o.stderr = data.Stdout, append(o.stderr, data.Stderr...)
			o.stderr = o.stderr[max(0, len(o.stderr)-kept):]
		} else if end := m.Event.End; end != nil {
			if o.err = io.EOF; end.ExitCode != 0 || !end.Exited {
				o.err = failure(end.ExitCode, string(o.stderr))
			}
			o.stream.finish()
		}
	}
}

func (o *output) Read(b []byte) (int, error) {
	if o.await(); len(o.stdout) == 0 {
		return 0, o.err
	}
	n := copy(b, o.stdout)
	o.stdout = o.stdout[n:]
	return n, nil
}

func (o *output) Close() error {
	o.stream.close(fs.ErrClosed)
	return nil
}

// maxOutput bounds what run collects.
const maxOutput = 64 << 20

// run returns the output of a script.
func (i *instance) run(ctx context.Context, script string, args ...string) ([]byte, error) {
	o, err := i.script(ctx, script, args...)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(o, maxOutput+1))
	if !errors.Is(o.err, io.EOF) {
		_ = o.Close()
	}
	if len(data) > maxOutput {
		return nil, fmt.Errorf("the sandbox's answer is longer than the limit of %d bytes", maxOutput)
	}
	return data, err
}
