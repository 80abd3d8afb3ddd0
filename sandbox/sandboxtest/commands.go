package sandboxtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Commands", map[string]func(suite, *testing.T){
		"StatusAndStreams": suite.statusAndStreams, "ArgumentsStayText": suite.argumentsStayText,
		"FolderAndEnvironment": suite.folderAndEnvironment, "BytesPassExactly": suite.bytesPassExactly,
		"OutputStreams": suite.outputStreams, "BadCommands": suite.badCommands, "FailingStreams": suite.failingStreams,
		"TimeoutEndsTheTree": suite.timeoutEndsTheTree, "TimeoutCatchesARunner": suite.timeoutCatchesARunner,
		"CancelEndsTheTree": suite.cancelEndsTheTree, "ChildDoesNotHoldTheCall": suite.childDoesNotHoldTheCall,
		"SlowReaderLosesNothing": suite.slowReaderLosesNothing, "ManyAtOnce": suite.manyAtOnce,
	}})
}

func (s suite) statusAndStreams(t *testing.T) {
	sb := s.borrow(t)
	res, err := sb.Run(t.Context(), sandbox.Shell("cat; printf out; printf err >/dev/stderr; exit 7"))
	must(t, err)
	equal(t, "output", string(res.Stdout)+"|"+string(res.Stderr), "out|err")
	equal(t, "status", res.Status, sandbox.Status{ExitCode: 7})

	res, err = sb.Run(t.Context(), sandbox.Shell("kill -TERM $$"))
	must(t, err)
	equal(t, "status after a signal", res.Status, sandbox.Status{ExitCode: 143, Signal: sandbox.SIGTERM})

	sh(t, sb, "echo kept > /tmp/state")
	equal(t, "a file of an earlier command", sh(t, sb, "cat /tmp/state"), "kept")
}

func (s suite) argumentsStayText(t *testing.T) {
	args := []string{"", "a b", "$(touch x)", "'\"\\", "\n", "\xff\xfe", "-n", "*", strings.Repeat("x", 100_000)}
	res, err := s.borrow(t).Run(t.Context(), sandbox.Command{
		Args: append([]string{"sh", "-c", `printf '%s|' "$@" "$ODD"`, "sh"}, args...), Env: map[string]string{"ODD": "a=\xff\n$b"},
	})
	must(t, err)
	if want := strings.Join(args, "|") + "|a=\xff\n$b|"; string(res.Stdout) != want {
		t.Errorf("got %.100q, want %.100q", res.Stdout, want)
	}
}

func (s suite) folderAndEnvironment(t *testing.T) {
	sb := s.open(t, sandbox.Config{Env: map[string]string{"A": "sandbox", "B": "sandbox"}})
	equal(t, "the first folder", sh(t, sb, "pwd; mkdir sub; printf '#!/bin/sh\npwd; echo $A $B' > sub/tool; chmod +x sub/tool"), sandbox.Workspace)
	for _, cmd := range []sandbox.Command{
		{Args: []string{"./tool"}, Dir: "sub", Env: map[string]string{"B": "command"}},
		{Args: []string{"tool"}, Dir: "/workspace/sub", Env: map[string]string{"B": "command", "PATH": "/workspace/sub"}},
	} {
		res, err := sb.Run(t.Context(), cmd)
		must(t, err)
		equal(t, "folder and variables", string(res.Stdout), "/workspace/sub\nsandbox command\n")
	}
	equal(t, "the next command", sh(t, sb, "pwd; echo $B"), "/workspace\nsandbox")
	equal(t, "the user is root", sh(t, sb, "id -u") == "0", !s.Unprivileged)
}

func noise(seed byte, size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{seed}), size)
}

func digest(r io.Reader) string {
	sum := sha256.New()
	_, _ = io.Copy(sum, r)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// More passes than the default limit on collected output, both ways at once.
func (s suite) bytesPassExactly(t *testing.T) {
	const size = 24 << 20
	stdout, stderr := sha256.New(), sha256.New()
	_, err := s.borrow(t).Run(t.Context(), sandbox.Command{
		Args: []string{"tee", "/dev/stderr"}, Stdin: noise(1, size), Stdout: stdout, Stderr: stderr,
	})
	must(t, err)
	want := digest(noise(1, size))
	equal(t, "standard output", fmt.Sprintf("%x", stdout.Sum(nil)), want)
	equal(t, "standard error", fmt.Sprintf("%x", stderr.Sum(nil)), want)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// The command gets its answer only if its question arrives while it runs.
func (s suite) outputStreams(t *testing.T) {
	in, answer := io.Pipe()
	defer func() { _ = answer.Close() }()
	var got bytes.Buffer
	cmd := sandbox.Shell(`printf '?'; read -r word; printf %s "$word"`)
	cmd.Stdin, cmd.Stdout = in, writerFunc(func(b []byte) (int, error) {
		if got.Len() == 0 {
			go func() { _, _ = io.WriteString(answer, "yes\n") }()
		}
		return got.Write(b)
	})
	_, err := s.borrow(t).Run(t.Context(), cmd)
	must(t, err)
	equal(t, "the conversation", got.String(), "?yes")
}

func (s suite) badCommands(t *testing.T) {
	sb := s.borrow(t)
	must(t, sb.WriteFile(t.Context(), "plain", []byte("text")))
	var program *sandbox.ProgramError
	for name, want := range map[string]error{"no-such-program": fs.ErrNotExist, "./missing": fs.ErrNotExist, "./plain": fs.ErrPermission} {
		_, err := sb.Run(t.Context(), sandbox.Command{Args: []string{name}})
		failsWith(t, name, err, want)
		failsSaying(t, name, err, name)
		equal(t, name+" gives a ProgramError", errors.As(err, &program), true)
	}
	for want, cmd := range map[string]sandbox.Command{
		"no program":      {},
		"/workspace/gone": {Args: []string{"true"}, Dir: "gone"},
		"NUL":             {Args: []string{"echo", "a\x00b"}},
		"128 KiB":         {Args: []string{"echo", strings.Repeat("x", 128<<10)}},
		`"A=B"`:           {Args: []string{"true"}, Env: map[string]string{"A=B": ""}},
		"0 columns":       {Args: []string{"true"}, Terminal: &sandbox.Terminal{}},
		"nobody-here":     {Args: []string{"true"}, User: "nobody-here"},
	} {
		_, err := sb.Run(t.Context(), cmd)
		failsSaying(t, "a bad command", err, want)
		equal(t, want+" gives a ProgramError", errors.As(err, &program), false)
	}
	sh(t, sb, "true")
}

func (s suite) failingStreams(t *testing.T) {
	sb, broken := s.borrow(t), errors.New("broken")
	cmd := sandbox.Shell("cat > /dev/null && touch complete")
	cmd.Stdin = io.MultiReader(strings.NewReader("part"), iotest.ErrReader(broken))
	_, err := sb.Run(t.Context(), cmd)
	failsWith(t, "input that fails", err, broken)
	_, err = sb.Stat(t.Context(), "complete")
	failsWith(t, "the command must not take part of its input for all", err, fs.ErrNotExist)

	_, err = sb.Run(t.Context(), sandbox.Command{Args: []string{"yes"}, Stdout: writerFunc(func([]byte) (int, error) { return 0, broken })})
	failsWith(t, "output that fails", err, broken)

	_, err = sb.Run(t.Context(), sandbox.Command{Args: []string{"true"}, Stdin: noise(2, 1<<40)})
	must(t, err) // input that nobody reads is no error
}

// escapes leaves a process behind in each way that there is to leave a parent.
const escapes = `trap '' TERM HUP; sleep 70001 & (setsid sleep 70001 &); (ulimit -m unlimited; env -i setsid sleep 70001 >/dev/null 2>&1 &)
while [ "$(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -c '^70001')" -lt 3 ]; do :; done
echo ready; touch ready; sleep 70001`

func (s suite) timeoutEndsTheTree(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	sh(t, sb, "setsid sleep 70002 >/dev/null 2>&1 &")
	cmd := sandbox.Shell(escapes)
	for cmd.Timeout = 300 * time.Millisecond; ; cmd.Timeout *= 2 { // until the machine is quick enough
		res, err := sb.Run(t.Context(), cmd)
		hitLimit(t, err, sandbox.LimitTimeout)
		failsWith(t, "a timeout", err, context.DeadlineExceeded)
		if t.Failed() || res != nil && string(res.Stdout) == "ready\n" {
			break
		}
	}
	equal(t, "processes of the command", countProcesses(t, sb, "70001"), "0")
	equal(t, "processes of another command", countProcesses(t, sb, "70002"), "1")
}

// This process has a new pid and session faster than they can be listed.
func (s suite) timeoutCatchesARunner(t *testing.T) {
	sb := s.borrow(t)
	s.need(t, sb, "python3")
	bystander := start(t, sb, sandbox.Command{Args: []string{"cat"}})
	runner := start(t, sb, sandbox.Command{Args: []string{"python3", "-S", "-c", `
import os, time
steps = os.open("steps", os.O_WRONLY | os.O_CREAT)
if os.fork(): time.sleep(1000)
while not os.fork():
    os.setsid()
    os.write(steps, b".")
os._exit(0)`}})
	sh(t, sb, `until [ "$(wc -c < steps)" -gt 50 ]; do sleep 0.01; done 2>/dev/null`)
	must(t, runner.Kill(t.Context()))
	equal(t, "steps after the kill", sh(t, sb, `a=$(wc -c < steps); sleep 0.2; echo $(($(wc -c < steps) - a))`), "0")

	_, err := io.WriteString(bystander.Stdin(), "awake")
	must(t, errors.Join(err, bystander.Stdin().Close()))
	res, err := bystander.Wait(t.Context())
	must(t, err)
	equal(t, "the other command", string(res.Stdout), "awake")
}

func (s suite) cancelEndsTheTree(t *testing.T) {
	sb := s.borrow(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := sandbox.Shell(escapes)
	cmd.Stdout = writerFunc(func(b []byte) (int, error) { cancel(); return len(b), nil })
	res, err := sb.Run(ctx, cmd)
	failsWith(t, "a cancelled command", err, context.Canceled)
	equal(t, "its signal", res.Signal, sandbox.SIGKILL)
	equal(t, "its processes", countProcesses(t, sb, "70001"), "0")

	_, err = sb.Run(ctx, sandbox.Shell("touch late"))
	failsWith(t, "a command that was cancelled before", err, context.Canceled)
	sh(t, sb, "! test -e late")
}

func (s suite) childDoesNotHoldTheCall(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	// The child outlives the call, and survives writing more than a pipe holds.
	equal(t, "output", sh(t, sb, "(until [ -e go ]; do sleep 0.01; done; head -c 300000 /dev/zero && touch survived) & echo done"), "done")
	sh(t, sb, "touch go")
	awaitFile(t, sb, "survived")
	res, err := sb.Run(t.Context(), sandbox.Shell("(while echo more; do sleep 0.001; done) & exit 3"))
	must(t, err)
	equal(t, "the status beside a child that keeps writing", res.ExitCode, 3)
}

// The command has long ended, and a child holds the pipe, when the reader gets to its last bytes.
func (s suite) slowReaderLosesNothing(t *testing.T) {
	const size = 700_000
	total := 0
	cmd := sandbox.Shell(fmt.Sprintf("sleep 1000 & head -c %d /dev/zero", size))
	cmd.Stdout = writerFunc(func(b []byte) (int, error) {
		total += len(b)
		time.Sleep(time.Duration(len(b)) * time.Second / size)
		return len(b), nil
	})
	_, err := s.open(t, sandbox.Config{}).Run(t.Context(), cmd)
	must(t, err)
	equal(t, "bytes", total, size)
}

func (s suite) manyAtOnce(t *testing.T) {
	sb := s.borrow(t)
	var all sync.WaitGroup
	for i := range 60 {
		all.Go(func() {
			want := fmt.Sprint("command ", i)
			res, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"cat"}, Stdin: strings.NewReader(want)})
			if err != nil || string(res.Stdout) != want {
				t.Errorf("%s: got %v, %v", want, res, err)
			}
		})
	}
	all.Wait()
}
