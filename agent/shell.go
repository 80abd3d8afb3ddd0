package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
)

const (
	// The times to yield, in milliseconds. A poll is a write_stdin that sends nothing.
	leastYield, usualYield, mostYield = 250, 10_000, 30_000
	leastPoll, mostPoll               = 5_000, 300_000

	maxCommandLine = 128<<10 - 1 // Linux's limit on an argument
	maxKeys        = 1 << 20
)

// Shell returns the tools exec_command and write_stdin. Sessions belong to the value that
// started them, and end with the sandbox.
func Shell() Capability {
	s := new(shellTools)
	exec := builtin[execValue]("exec_command", "Runs a shell command. Returns its output, and its exit code or, if it is still running, a session ID for write_stdin.", s.exec)
	// A plain type suits every provider's subset of JSON Schema.
	exec.InputSchema = bytes.Replace(exec.InputSchema, []byte(`"anyOf":[{"type":"boolean"},{"type":"null"}]`), []byte(`"type":"boolean"`), 1)
	return Capability{
		Name: "shell",
		Instructions: "Run commands with exec_command. Each starts a new shell in /workspace, so files last and `cd` and variables do not. " +
			"One that outlasts its yield time goes on as a session: poll it, type into it or end it with write_stdin. " +
			"Run a server as such a session, without `&`. Long output is cut in the middle, and the note there names a file that has all of it.",
		Tools: []Tool{
			exec,
			builtin[execValue]("write_stdin", "Sends characters to a session of exec_command, or with none waits for it. Returns its new output.", s.write),
		},
	}
}

type shellTools struct {
	bySandbox[shellSessions, *shellSessions]
}

type execInput struct {
	Cmd     string `json:"cmd" jsonschema:"The command line, or a script."`
	Workdir string `json:"workdir,omitempty" jsonschema:"Where it starts. The default is /workspace."`
	Shell   string `json:"shell,omitempty" jsonschema:"The shell's program. The default is bash, or else sh."`
	Login   *bool  `json:"login" jsonschema:"Whether the shell reads its profile. The default is true."`
	TTY     bool   `json:"tty,omitempty" jsonschema:"Runs it on a terminal, which it needs to take input from write_stdin."`
	Yield   int    `json:"yield_time_ms,omitempty" jsonschema:"How long to wait for it to end. The default is 10000, and the most 30000."`
	Tokens  int    `json:"max_output_tokens,omitempty" jsonschema:"How much output to return. The default is 10000, and the most 60000."`
}

type writeInput struct {
	Session int    `json:"session_id" jsonschema:"As exec_command gave it."`
	Chars   string `json:"chars,omitempty" jsonschema:"What to type, with a newline for Enter. U+0003 is Ctrl-C, which also works without a terminal."`
	Yield   int    `json:"yield_time_ms,omitempty" jsonschema:"How long to wait for it to end. The default is 250, and the most 30000. Without chars it is from 5000 to 300000."`
	Tokens  int    `json:"max_output_tokens,omitempty" jsonschema:"How much output to return. The default is 10000, and the most 60000."`
	Kill    bool   `json:"kill,omitempty" jsonschema:"Ends the session and all its processes at once."`
}

type execValue struct {
	ExitCode *int   `json:"exit_code" jsonschema:"Null while it is running."`
	Session  int    `json:"session_id,omitempty" jsonschema:"Set while it is running."`
	Output   string `json:"output" jsonschema:"Standard output and error together."`
	Cut      bool   `json:"truncated,omitempty" jsonschema:"The middle of the output is left out."`
	File     string `json:"output_file,omitempty" jsonschema:"The file that has output which was cut."`
}

// launchScript starts the shell $1 on the command $2. One pipe keeps the two outputs in
// order. Programs such as rg would wait on an open input, so only a terminal has one.
// A profile may add to PATH, but Debian's replaces it, so then the sandbox's goes first.
const launchScript = `exec 2>&1
[ -t 0 ] || exec </dev/null
export PAGER="${PAGER-cat}" GIT_PAGER="${GIT_PAGER-cat}"
shell=${1:-$(command -v bash || echo /bin/sh)}
case $3:${shell##*/} in
login:bash | login:sh | login:dash | login:ash | login:ksh | login:zsh)
	exec "$shell" -l -c 'case :$PATH: in *:"$2":*) ;; *) PATH=$2:$PATH ;; esac; paddock_command=$1; set --; eval " $paddock_command"' "${shell##*/}" "$2" "$PATH"
esac
exec "$shell" -c "$2"`

func (in execInput) command(output *unread) sandbox.Command {
	cmd := sandbox.Command{Args: []string{"/bin/sh", "-c", launchScript, "sh", in.Shell, in.Cmd, ""}, Dir: in.Workdir, Stdout: output, Stderr: output}
	if in.Login == nil || *in.Login {
		cmd.Args[len(cmd.Args)-1] = "login"
	}
	if in.TTY {
		cmd.Terminal, cmd.Env = &sandbox.Terminal{Cols: 160, Rows: 50}, map[string]string{"TERM": "dumb"}
	}
	return cmd
}

func (t *shellTools) exec(ctx context.Context, sb *sandbox.Sandbox, in execInput) (Output, error) {
	switch {
	case strings.TrimSpace(in.Cmd) == "":
		return Output{}, errors.New("cmd is empty")
	case strings.ContainsRune(in.Cmd, 0):
		return Output{}, errors.New("cmd holds a NUL")
	case len(in.Cmd) > maxCommandLine:
		return Output{}, fmt.Errorf("cmd has %d bytes, and the limit is %d: put the text in a file", len(in.Cmd), maxCommandLine)
	}
	all := t.of(sb)
	s := &shellSession{line: in.Cmd, tty: in.TTY, restarts: sb.Restarts(), output: newUnread(sb, &all.budget)}
	began, yield := time.Now(), time.Duration(bounded(in.Yield, usualYield, leastYield, mostYield))*time.Millisecond
	cmd := in.command(s.output)
	var err error
	s.process, err = sb.Start(ctx, cmd)
	if reached(err, sandbox.LimitBackground) { // it can still run, though not outlive this call
		defer s.output.close()
		cmd.Timeout = min(yield, sb.Limits().Timeout)
		res, err := sb.Run(ctx, cmd)
		if reached(err, sandbox.LimitTimeout) {
			err = fmt.Errorf("it was ended after %v, since it cannot become a session: the sandbox allows %d at once. %s",
				cmd.Timeout, sb.Limits().Background, all.describe(sb))
		}
		if res == nil {
			return Output{}, err
		}
		return s.reply(ctx, sb, began, in.Tokens, res, err)
	} else if err != nil {
		return Output{}, err
	}
	defer s.attend()()
	all.add(sb, s)
	out, err := all.await(ctx, sb, s, began, yield, in.Tokens)
	if err != nil && ctx.Err() != nil { // nobody has learnt its id
		all.remove(s)
		_ = s.process.Kill(ctx) // it begins the kill whatever the context
	}
	return out, err
}

func reached(err error, limit sandbox.Limit) bool {
	exceeded, ok := errors.AsType[*sandbox.LimitError](err)
	return ok && exceeded.Limit == limit
}

func (t *shellTools) write(ctx context.Context, sb *sandbox.Sandbox, in writeInput) (Output, error) {
	if err := sb.Err(); err != nil {
		return Output{}, err
	}
	all, began := t.of(sb), time.Now()
	s := all.find(sb, in.Session)
	if s == nil {
		return Output{}, fmt.Errorf("session %d has ended, or there never was one. %s", in.Session, all.describe(sb))
	}
	defer s.attend()()
	yield := bounded(in.Yield, leastYield, leastYield, mostYield)
	var err error
	switch {
	case in.Kill:
		err = s.process.Kill(ctx)
	case in.Chars == "":
		yield = bounded(in.Yield, leastPoll, leastPoll, mostPoll)
	default:
		err = s.send(ctx, in.Chars)
	}
	if err != nil {
		return Output{}, err
	}
	return all.await(ctx, sb, s, began, time.Duration(yield)*time.Millisecond, in.Tokens)
}

// reply reports a session's new output, and how it ended, if res says that it has.
func (s *shellSession) reply(ctx context.Context, sb *sandbox.Sandbox, began time.Time, tokens int, res *sandbox.Result, ended error) (Output, error) {
	took := time.Since(began)
	c, err := s.output.take(ctx, sb, bounded(tokens, usualTokens, 1, mostTokens), res != nil)
	if s.tty {
		c.text = strings.ReplaceAll(c.text, "\r\n", "\n")
	}
	value := execValue{Output: c.text, Cut: c.size > 0, File: c.file}
	text := fmt.Sprintf("Chunk ID: %s\nWall time: %.4f seconds\n", c.id, took.Seconds())
	if res != nil {
		value.ExitCode = &res.ExitCode
		text += fmt.Sprintf("Process exited with code %d\n", res.ExitCode)
	} else {
		value.Session = s.id
		text += fmt.Sprintf("Process running with session ID %d\n", s.id)
	}
	if value.Cut {
		text += fmt.Sprintf("Original token count: %d\n", (c.size+bytesPerToken-1)/bytesPerToken)
	}
	return Output{Text: text + "Output:\n" + c.text, Value: value}, cmp.Or(err, ended)
}
