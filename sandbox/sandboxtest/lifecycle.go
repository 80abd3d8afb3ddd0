package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Lifecycle", map[string]func(suite, *testing.T){
		"CloseEndsCalls": suite.closeEndsCalls, "NamedKeepsFiles": suite.namedKeepsFiles, "NameWaitsItsTurn": suite.nameWaitsItsTurn,
		"BadNames": suite.badNames,
	}}, group{"Isolation", map[string]func(suite, *testing.T){
		"FromTheHost": suite.fromTheHost, "FromEachOther": suite.fromEachOther, "SurvivesItsWorkload": suite.survivesItsWorkload,
	}})
}

func (s suite) closeEndsCalls(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	p := start(t, sb, sandbox.Shell("sleep 1000"))
	cmd := sandbox.Shell("echo; sleep 1000")
	cmd.Stdout = writerFunc(func(b []byte) (int, error) { return len(b), sb.Close() })
	_, err := sb.Run(t.Context(), cmd)
	failsWith(t, "a command", err, sandbox.ErrClosed)
	_, err = p.Wait(t.Context())
	failsWith(t, "a background process", err, sandbox.ErrClosed)
	failsWith(t, "a later call", sb.MakeDir(t.Context(), "x"), sandbox.ErrClosed)
	<-sb.Done()
}

func (s suite) info(t *testing.T, name string) (info sandbox.Info, listed bool) {
	t.Helper()
	infos, err := sandbox.List(t.Context(), s.Backend)
	must(t, err)
	if i := slices.IndexFunc(infos, func(info sandbox.Info) bool { return info.Name == name }); i >= 0 {
		return infos[i], true
	}
	return info, false
}

func (s suite) namedKeepsFiles(t *testing.T) {
	named := sandbox.Config{Name: s.name(t)}
	sb := s.open(t, named)
	info, _ := s.info(t, named.Name)
	equal(t, "it is in use", info.InUse, true)
	sh(t, sb, "echo work > file; sleep 70005 >/dev/null 2>&1 &")
	if !s.NoSystemLayer {
		sh(t, sb, "echo tool > /usr/local/bin/tool; rm /usr/bin/tac; chmod 0 file")
	}
	failsSaying(t, "removing it meanwhile", sandbox.Remove(t.Context(), s.Backend, named.Name, sandbox.RemoveOptions{}), "in use")
	must(t, sb.Close())
	info, listed := s.info(t, named.Name)
	equal(t, "it is listed and free", listed && !info.InUse && info.Err == nil && !info.Created.IsZero(), true)

	named.Existing = true
	sb = s.open(t, named)
	equal(t, "its files", sh(t, sb, "cat file"), "work")
	if !s.NoSystemLayer {
		equal(t, "its system", sh(t, sb, "cat /usr/local/bin/tool; ! test -e /usr/bin/tac"), "tool")
	}
	equal(t, "its processes", countProcesses(t, sb, "70005"), "0")
	must(t, errors.Join(sb.Close(), sandbox.Remove(t.Context(), s.Backend, named.Name, sandbox.RemoveOptions{})))

	_, err := sandbox.Open(t.Context(), s.Backend, named)
	failsWith(t, "opening it after its removal", err, sandbox.ErrNotFound)
	failsWith(t, "removing it again", sandbox.Remove(t.Context(), s.Backend, named.Name, sandbox.RemoveOptions{}), sandbox.ErrNotFound)
	_, listed = s.info(t, named.Name)
	equal(t, "it is listed after its removal", listed, false)
	equal(t, "a new sandbox of that name", sh(t, s.open(t, sandbox.Config{Name: named.Name}), "ls -A; ls /usr/bin/tac"), "/usr/bin/tac")
}

func (s suite) nameWaitsItsTurn(t *testing.T) {
	name := s.name(t)
	first := s.open(t, sandbox.Config{Name: name})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := sandbox.Open(ctx, s.Backend, sandbox.Config{Name: name, Progress: func(sandbox.Progress) { cancel() }})
	failsWith(t, "giving up the wait", err, context.Canceled)

	second := s.open(t, sandbox.Config{Name: name, Progress: func(p sandbox.Progress) {
		if strings.Contains(p.Step, "waiting") {
			go func() { _, _ = first.WriteFile(t.Context(), "last", []byte("word")), first.Close() }()
		}
	}})
	equal(t, "what the first wrote meanwhile", sh(t, second, "cat last"), "word")
}

func (s suite) badNames(t *testing.T) {
	for _, name := range []string{"..", "../x", "a/b", ".hidden", "-f", "a b", "a\n", "é", strings.Repeat("a", 65)} {
		_, err := sandbox.Open(t.Context(), s.Backend, sandbox.Config{Name: name})
		failsSaying(t, fmt.Sprintf("opening %q", name), err, "cannot name a sandbox")
		failsSaying(t, fmt.Sprintf("removing %q", name), sandbox.Remove(t.Context(), s.Backend, name, sandbox.RemoveOptions{}), "cannot name a sandbox")
	}
}

// reaches runs bash's own TCP client, and reports whether it connects.
func reaches(t *testing.T, sb *sandbox.Sandbox, port int) bool {
	t.Helper()
	return sh(t, sb, fmt.Sprintf("if (: </dev/tcp/127.0.0.1/%d) 2>/dev/null; then echo yes; fi", port)) == "yes"
}

func (s suite) fromTheHost(t *testing.T) {
	sb := s.borrow(t)
	s.need(t, sb, "bash")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	equal(t, "the host's loopback is reached", reaches(t, sb, listener.Addr().(*net.TCPAddr).Port), false)

	self, err := os.Executable()
	must(t, err)
	here, err := os.Getwd()
	must(t, err)
	for _, path := range []string{self, t.TempDir()} {
		res, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"test", "-e", filepath.ToSlash(path)}})
		must(t, err)
		equal(t, "the status of a test for "+path, res.ExitCode, 1)
	}
	seen := sh(t, sb, `cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null; true`)
	for _, trace := range []string{filepath.Base(self), "PWD=" + here + "\x00"} {
		if strings.Contains(seen, trace) {
			t.Errorf("the sandbox sees %q", trace)
		}
	}
}

func (s suite) fromEachOther(t *testing.T) {
	a, b := s.open(t, sandbox.Config{}), s.open(t, sandbox.Config{})
	s.need(t, a, "python3")
	places := "/workspace/x /tmp/x /dev/shm/x $HOME/y"
	if !s.Unprivileged {
		places += " /etc/x /usr/bin/x-x /run/x"
	}
	sh(t, a, "touch "+places)
	until(t, start(t, a, sandbox.Command{Args: []string{"python3", "-c", `
import socket, time
tcp = socket.create_server(("0.0.0.0", 7000))
abstract = socket.socket(socket.AF_UNIX); abstract.bind("\0shared"); abstract.listen()
print("ready", flush=True); time.sleep(70006)`}}), "ready")
	const connect = `python3 -c 'import socket; print(socket.socket(socket.AF_UNIX).connect_ex("\0shared") == 0)'`
	see := func(sb *sandbox.Sandbox) string {
		return fmt.Sprint(sh(t, sb, "ls "+places+" 2>/dev/null | wc -l"), " ", countProcesses(t, sb, "70006"), " ", reaches(t, sb, 7000), " ", sh(t, sb, connect))
	}
	equal(t, "what the first sees", see(a), fmt.Sprint(len(strings.Fields(places)), " 1 true True"))
	equal(t, "what the second sees", see(b), "0 0 false False")
}

func (s suite) survivesItsWorkload(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	_, err := sb.Run(t.Context(), sandbox.Shell(`for signal in $(seq 64); do kill -$signal 1; ((PPID)) && kill -$signal $PPID; done 2>/dev/null; kill -KILL -1`))
	must(t, err)
	_, err = sb.Run(t.Context(), sandbox.Shell(`rm -rf /workspace/* /tmp/* /etc /var /root /run/* /dev/* 2>/dev/null; kill -STOP -1; kill -KILL 0`))
	must(t, err)
	equal(t, "a later command", sh(t, sb, "echo alive"), "alive")
}
