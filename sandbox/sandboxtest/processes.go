package sandboxtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Processes", map[string]func(suite, *testing.T){
		"ListAndKill": suite.listAndKill, "Reattach": suite.reattach, "OldOutputIsDropped": suite.oldOutputIsDropped,
		"AttachedOutputIsWhole": suite.attachedOutputIsWhole, "Signals": suite.signals, "Terminal": suite.terminal,
		"Ports": suite.ports, "Pause": suite.pause, "PauseStopsTimeouts": suite.pauseStopsTimeouts,
	}})
}

func (s suite) listAndKill(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	sleep := sandbox.Command{Args: []string{"sleep", "70003"}}
	all := []*sandbox.Process{start(t, sb, sandbox.Shell(escapes))}
	for range 4 {
		all = append(all, start(t, sb, sleep))
	}
	_, err := sb.Start(t.Context(), sleep)
	hitLimit(t, err, sandbox.LimitBackground)
	equal(t, "the list", slices.Equal(sb.Processes(), all), true)
	equal(t, "arguments", strings.Join(all[1].Args(), " "), "sleep 70003")

	awaitFile(t, sb, "ready")
	must(t, all[0].Kill(t.Context()))
	equal(t, "its processes", countProcesses(t, sb, "70001"), "0")
	equal(t, "the list after a kill", slices.Equal(sb.Processes(), all[1:]), true)
	res, err := all[0].Wait(t.Context())
	must(t, err)
	equal(t, "its signal", res.Signal, sandbox.SIGKILL)

	parent := start(t, sb, sandbox.Shell("setsid sleep 70004 >/dev/null 2>&1 &"))
	_, err = parent.Wait(t.Context())
	must(t, errors.Join(err, parent.Kill(t.Context())))
	equal(t, "what outlived a process", countProcesses(t, sb, "70004"), "0")

	one := s.open(t, sandbox.Config{Limits: sandbox.Limits{Background: 1}})
	start(t, one, sleep)
	_, err = one.Start(t.Context(), sleep)
	hitLimit(t, err, sandbox.LimitBackground)
}

// until attaches to a process until its output holds a text, and returns all of that.
func until(t *testing.T, p *sandbox.Process, text string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var seen bytes.Buffer
	w := writerFunc(func(b []byte) (int, error) {
		if seen.Write(b); strings.Contains(seen.String(), text) {
			cancel()
		}
		return len(b), nil
	})
	if _, err := p.Attach(ctx, w, w); !strings.Contains(seen.String(), text) {
		t.Fatalf("waited in vain for %q (%v), and got %q", text, err, seen.String())
	}
	return seen.String()
}

func say(t *testing.T, p *sandbox.Process, text string) {
	t.Helper()
	_, err := io.WriteString(p.Stdin(), text)
	must(t, err)
}

func (s suite) reattach(t *testing.T) {
	sb := s.borrow(t)
	id := start(t, sb, sandbox.Shell(`while read -r word; do echo "<$word>"; done; echo bye >&2; exit 4`)).ID()
	p, _ := sb.Process(id)
	say(t, p, "one\n")
	until(t, p, "<one>")
	say(t, p, "two\n")
	equal(t, "output on attaching again", until(t, p, "<two>\n"), "<one>\n<two>\n")
	must(t, p.Stdin().Close())
	<-p.Done()

	p, found := sb.Process(id)
	if !found {
		t.Fatal("a process that has just ended cannot be found")
	}
	var stdout, stderr bytes.Buffer
	res, err := p.Attach(t.Context(), &stdout, &stderr)
	must(t, err)
	equal(t, "output after the end", stdout.String()+"|"+stderr.String(), "<one>\n<two>\n|bye\n")
	equal(t, "status", res.ExitCode, 4)
	_, err = io.WriteString(p.Stdin(), "late")
	failsWith(t, "input after the end", err, io.ErrClosedPipe)
}

func numbers(n int) string {
	var all strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintln(&all, i)
	}
	return all.String()
}

func (s suite) oldOutputIsDropped(t *testing.T) {
	res, err := start(t, s.borrow(t), sandbox.Shell("seq 600000")).Wait(t.Context())
	must(t, err)
	if kept := len(res.Stdout); kept < 1<<20 || kept > 1<<20+128<<10 || numbers(600000)[res.Dropped:] != string(res.Stdout) {
		t.Errorf("%d bytes were kept and %d dropped, and they must be the end of the output", kept, res.Dropped)
	}
}

func (s suite) attachedOutputIsWhole(t *testing.T) {
	p := start(t, s.borrow(t), sandbox.Shell("echo; read -r; seq 600000"))
	var got bytes.Buffer
	_, err := p.Attach(t.Context(), writerFunc(func(b []byte) (int, error) {
		if got.Len() == 0 {
			say(t, p, "\n")
			time.Sleep(300 * time.Millisecond) // the process could have written it all by now
		}
		return got.Write(b)
	}), nil)
	must(t, err)
	equal(t, "the output is whole", got.String() == "\n"+numbers(600000), true)
}

func (s suite) signals(t *testing.T) {
	p := start(t, s.borrow(t), sandbox.Shell(`trap 'echo usr1' USR1; trap 'exit 9' INT; echo ready; while :; do sleep 0.01; done`))
	until(t, p, "ready")
	must(t, p.Signal(t.Context(), sandbox.SIGUSR1))
	until(t, p, "usr1")
	failsSaying(t, "a bad signal", p.Signal(t.Context(), 99), "99")
	must(t, p.Signal(t.Context(), sandbox.SIGINT))
	res, err := p.Wait(t.Context())
	must(t, err)
	equal(t, "status", res.ExitCode, 9)
	must(t, p.Signal(t.Context(), sandbox.SIGINT))
}

func (s suite) terminal(t *testing.T) {
	sb := s.borrow(t)
	if s.lacks(t, Terminal, func() error {
		_, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"true"}, Terminal: &sandbox.Terminal{Cols: 80, Rows: 24}})
		return err
	}) {
		return
	}
	p := start(t, sb, sandbox.Command{Args: []string{"bash", "--norc", "-i"}, Terminal: &sandbox.Terminal{Cols: 101, Rows: 33}})
	// At a prompt, readline reads the size and writes it back, which could undo a resize.
	say(t, p, "stty size </dev/tty >&2; read\n")
	until(t, p, "33 101\r\n")
	must(t, p.Resize(t.Context(), sandbox.Terminal{Cols: 50, Rows: 7}))
	say(t, p, "\nstty size\n")
	until(t, p, "7 50\r\n")
	say(t, p, "sh -c 'echo asleep$((1+1)); exec sleep 1000'\n")
	until(t, p, "asleep2")
	say(t, p, "\x03") // Ctrl-C reaches the job, and not the shell
	say(t, p, "exit $?\n")
	res, err := p.Wait(t.Context())
	must(t, err)
	equal(t, "status", res.ExitCode, 130)

	res, err = sb.Run(t.Context(), sandbox.Command{Args: []string{"wc", "-c"}, Stdin: strings.NewReader("abc"), Terminal: &sandbox.Terminal{Cols: 80, Rows: 24}})
	must(t, err)
	equal(t, "the end of input on a terminal", string(res.Stdout), "abc3\r\n")
	res, err = sb.Run(t.Context(), sandbox.Command{Args: []string{"seq", "20000"}, Terminal: &sandbox.Terminal{Cols: 80, Rows: 24}})
	must(t, err)
	equal(t, "output is whole", strings.ReplaceAll(string(res.Stdout), "\r", "") == numbers(20000), true)
}

func (s suite) ports(t *testing.T) {
	sb := s.borrow(t)
	s.need(t, sb, "python3")
	web := 80
	if s.Unprivileged {
		web = 8080
	}
	_, err := sb.Dial(t.Context(), 8000)
	if s.lacks(t, Ports, func() error { return err }) {
		return
	}
	failsSaying(t, "a closed port", err, "8000")

	must(t, sb.WriteFile(t.Context(), "page", []byte("hello")))
	until(t, start(t, sb, sandbox.Command{Args: []string{"python3", "-c", `
import hashlib, http.server, socket, sys, threading
web = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=web.serve_forever).start()
plain = socket.create_server(("0.0.0.0", 8000))
print("ready", flush=True)
conn, _ = plain.accept()
conn.sendall(hashlib.sha256(conn.makefile("rb").read()).hexdigest().encode())
conn.close()`, fmt.Sprint(web)}}), "ready")

	conn, err := sb.Dial(t.Context(), 8000)
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.Copy(conn, noise(3, 3<<20))
	must(t, errors.Join(err, conn.(interface{ CloseWrite() error }).CloseWrite()))
	answer, err := io.ReadAll(conn)
	must(t, err)
	equal(t, "the answer after a half-close", string(answer), digest(noise(3, 3<<20)))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	address, err := sb.Forward(ctx, web, "")
	must(t, err)
	equal(t, "it listens on loopback", address.(*net.TCPAddr).IP.IsLoopback(), true)
	reply, err := http.Get("http://" + address.String() + "/page")
	must(t, err)
	page, err := io.ReadAll(reply.Body)
	must(t, errors.Join(err, reply.Body.Close()))
	equal(t, "the page", string(page), "hello")
	cancel()
	testkit.Eventually(t, "the address is free", func() bool {
		again, err := net.Listen("tcp", address.String())
		return err == nil && again.Close() == nil
	})
}

func (s suite) pause(t *testing.T) {
	if s.PauseBySnapshot {
		s.pauseBySnapshot(t)
		return
	}
	sb := s.open(t, sandbox.Config{})
	sh(t, sb, `setsid sh -c 'n=0; while :; do n=$((n+1)); echo $n >> count; sleep 0.002; done' >/dev/null 2>&1 &`)
	count := func() string {
		data, err := sb.ReadFile(t.Context(), "count")
		must(t, err)
		return string(data)
	}
	awaitFile(t, sb, "count")
	must(t, sb.Pause(t.Context()))
	must(t, sb.Pause(t.Context()))
	frozen := count()
	time.Sleep(200 * time.Millisecond)
	equal(t, "the count while paused", count(), frozen)
	_, err := sb.Run(t.Context(), sandbox.Shell("true"))
	failsWith(t, "a command while paused", err, sandbox.ErrPaused)

	must(t, sb.Resume(t.Context()))
	testkit.Eventually(t, "the count goes on", func() bool { return len(count()) > len(frozen) })
	must(t, sb.Pause(t.Context())) // and it is closed like this
	final := count()
	equal(t, "the same process counted on", final, numbers(strings.Count(final, "\n")))
}

func (s suite) pauseStopsTimeouts(t *testing.T) {
	if s.PauseBySnapshot {
		t.Skip("no process outlasts a pause")
	}
	sb := s.open(t, sandbox.Config{})
	for timeout := 500 * time.Millisecond; ; timeout *= 2 { // until the machine is quick enough
		p := start(t, sb, sandbox.Command{Args: []string{"cat"}, Timeout: timeout})
		began := time.Now()
		must(t, sb.Pause(t.Context()))
		quick := time.Since(began) < timeout/4
		time.Sleep(timeout + 100*time.Millisecond)
		select {
		case <-p.Done():
			equal(t, "the command timed out while paused", quick, false)
		default:
		}
		must(t, sb.Resume(t.Context()))
		_, err := p.Wait(t.Context())
		if hitLimit(t, err, sandbox.LimitTimeout); quick {
			return
		}
	}
}

func (s suite) pauseBySnapshot(t *testing.T) {
	sb, ctx := s.open(t, sandbox.Config{Snapshots: sandbox.SnapshotConfig{When: sandbox.SnapshotNever}}), t.Context()
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{})
	runCell(t, in, "n = 1")
	p := start(t, sb, sandbox.Shell("echo work > file; touch /tmp/scratch; echo ready; sleep 70007"))
	until(t, p, "ready")
	must(t, errors.Join(sb.Pause(ctx), sb.Pause(ctx)))
	equal(t, "paused, and restarts", fmt.Sprint(sb.Paused(), sb.Restarts()), "true 1")
	_, err := p.Wait(ctx)
	failsWith(t, "a process", err, sandbox.ErrPaused)
	_, err = sb.Run(ctx, sandbox.Shell("true"))
	failsWith(t, "a command while paused", err, sandbox.ErrPaused)
	_, err = sb.ReadFile(ctx, "file")
	failsWith(t, "a file while paused", err, sandbox.ErrPaused)
	changes, err := sb.Changes(ctx, "")
	must(t, err)
	equal(t, "changes while paused", len(changes), 1)

	must(t, errors.Join(sb.Resume(ctx), sb.Resume(ctx)))
	equal(t, "the files", sh(t, sb, "cat file; ! test -e /tmp/scratch"), "work")
	equal(t, "the processes", countProcesses(t, sb, "70007"), "0")
	res := runCell(t, in, "n")
	equal(t, "the interpreter starts afresh, and says so", res.Restarted && res.Error != nil, true)
	must(t, sb.Pause(ctx)) // and it is closed like this
}
