// Package servertest starts real servers for tests. TestMain must call testkit.Main.
package servertest

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// Server is a process of paddock serve. As a [Client] it has the first key.
type Server struct {
	Client
	// Home is its PADDOCK_HOME.
	Home string

	options Options
	cmd     *exec.Cmd
	exited  chan struct{}
	output  output
}

// Options are added to those that every server has.
type Options struct {
	Args, Env    []string
	MayLogErrors bool
	// Home is that of an earlier server. The default is a new folder.
	Home string
}

// Start runs a server until the end of the test, which fails if the server logged an error.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	s := start(t, o)
	t.Cleanup(func() {
		s.remove(o.Home == "")
		if log := s.Log(); !o.MayLogErrors && strings.Contains(log, `"level":"ERROR"`) {
			t.Errorf("the server logged an error:\n%s", log)
		} else if t.Failed() {
			t.Logf("the server's log:\n%s", log)
		}
	})
	return s
}

var shared struct {
	sync.Mutex
	server *Server
}

// Shared returns the test binary's one server with the default options. Give each test a [Server.Tenant].
func Shared(t testing.TB) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		s := start(t, Options{})
		testkit.AtExit(func() { s.remove(true) })
		shared.server = s
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the shared server's log:\n%s", shared.server.Log())
		}
	})
	return shared.server
}

func start(t testing.TB, o Options) *Server {
	t.Helper()
	s := &Server{Home: o.Home, options: o}
	if s.Home == "" {
		var err error
		s.Home, err = os.MkdirTemp("", "paddock-serve-")
		check(t, err)
	}
	s.run(t, "127.0.0.1:0")
	return s
}

// Binary returns the paddock program, and the variable that names its guest.
func Binary(t testing.TB) (path, guestEnv string) {
	t.Helper()
	return testkit.Build(t, "cmd/paddock"), "PADDOCK_GUEST=" + localtest.Config(t).GuestPath
}

var (
	listening = regexp.MustCompile(`^Paddock is serving at (\S+)`)
	firstKey  = regexp.MustCompile(`e2b_[0-9a-f]{40}`)
)

func (s *Server) run(t testing.TB, address string) {
	t.Helper()
	binary, guest := Binary(t)
	cmd := exec.Command(binary, append([]string{"serve", "--listen", address, "--grace", "1s"}, s.options.Args...)...)
	cmd.Env = append([]string{"PADDOCK_HOME=" + s.Home, guest, "PATH=" + os.Getenv("PATH"), "PADDOCK_CGROUP=" + os.Getenv("PADDOCK_CGROUP")}, s.options.Env...)
	cmd.Stderr = &s.output
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	exited := make(chan struct{})
	s.cmd, s.exited, s.URL = cmd, exited, ""
	for lines := bufio.NewScanner(stdout); s.URL == "" && lines.Scan(); {
		if key := firstKey.FindString(lines.Text()); key != "" {
			s.Key = key
		} else if found := listening.FindStringSubmatch(lines.Text()); found != nil {
			s.URL = found[1]
		}
	}
	go func() {
		_ = cmd.Wait() // Stop reports how it ended.
		close(exited)
	}()
	if s.URL == "" {
		<-exited
		t.Fatalf("the server did not start:\n%s", s.Log())
	}
	for _, variable := range s.options.Env {
		if key, ok := strings.CutPrefix(variable, "PADDOCK_API_KEY="); ok {
			s.Key = key
		}
	}
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill() // It may have ended.
	<-s.exited
}

// Stop sends SIGTERM, and returns the exit status.
func (s *Server) Stop() int {
	process := s.cmd.Process
	_ = process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(2*time.Minute, func() { _ = process.Kill() }).Stop()
	<-s.exited
	return s.cmd.ProcessState.ExitCode()
}

// Restart starts a server that has ended again, at the same address.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.run(t, strings.TrimPrefix(s.URL, "http://"))
}

// PID is that of the process.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Log returns all that the server has written to its standard error.
func (s *Server) Log() string { return s.output.String() }

func (s *Server) remove(home bool) {
	s.Stop()
	if !home {
		return
	}
	dir := filepath.Join(s.Home, "server")
	if backend, err := local.New(local.Config{Dir: dir}); err == nil {
		localtest.Empty(backend)
	}
	_ = os.RemoveAll(s.Home) // It is in the temporary folder.
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
