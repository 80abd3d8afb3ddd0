// Package sandboxtest is the behaviour that every back end must have, as tests.
//
//	func TestBackend(t *testing.T) { sandboxtest.Run(t, sandboxtest.Config{Backend: backend}) }
//
// What a back end lacks must be said in the [Config], and the tests then check that it
// is refused. The tests of a limit that [sandbox.Sandbox.Unenforced] lists check that asking
// for it is an error, and skip. One that needs a program which the image lacks is skipped,
// or fails where the variable CI is "true". Names go to the back end's default store.
package sandboxtest

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// Config says what to test.
type Config struct {
	Backend sandbox.Backend
	// Image is that of every sandbox. It should have bash, GNU's coreutils, python3 and node.
	Image string
	// GVisor says that commands run on gVisor, where the FIFOs that they make are seen
	// by commands alone, and their processor time includes the waits that a limit causes.
	GVisor bool
	// Unprivileged says that commands run as a user who is not root.
	Unprivileged bool
	// NoSystemLayer says that snapshots hold only the workspace.
	NoSystemLayer bool
	// PauseBySnapshot says that instances are no [sandbox.Pauser].
	PauseBySnapshot bool
	// Lacks lists what it refuses, with an error that matches [errors.ErrUnsupported].
	Lacks []Feature
	// Skip gives the reason for each test that it cannot pass, by names such as "Files/OddFiles".
	Skip map[string]string
}

// Feature is something that a back end may lack.
type Feature string

// The features.
const (
	Ports    Feature = "ports"
	Watch    Feature = "watch"
	Terminal Feature = "terminal"
	Home     Feature = "home"
)

// group is a set of tests by name.
type group struct {
	name  string
	tests map[string]func(suite, *testing.T)
}

var groups []group

// Run runs the tests, in parallel.
func Run(t *testing.T, c Config) {
	s := suite{c, new(spares)}
	t.Cleanup(func() {
		for _, sb := range s.spares.idle {
			must(t, sb.Close())
		}
	})
	unknown := maps.Clone(c.Skip)
	for _, g := range groups {
		for name := range g.tests {
			delete(unknown, g.name+"/"+name)
		}
		t.Run(g.name, func(t *testing.T) {
			for name, test := range g.tests {
				t.Run(name, func(t *testing.T) {
					if reason, ok := c.Skip[g.name+"/"+name]; ok {
						t.Skip(reason)
					}
					t.Parallel()
					test(s, t)
				})
			}
		})
	}
	for name := range unknown {
		t.Errorf("there is no test %s to skip", name)
	}
}

type suite struct {
	Config
	spares *spares
}

// spares are sandboxes that tests have given back, since a new one may take seconds.
type spares struct {
	sync.Mutex
	idle []*sandbox.Sandbox
}

// borrow is open for a test that needs only an empty workspace, and that leaves behind
// nothing that matters but files there and listed processes.
func (s suite) borrow(t *testing.T) (sb *sandbox.Sandbox) {
	t.Helper()
	s.spares.Lock()
	if n := len(s.spares.idle); n > 0 {
		sb, s.spares.idle = s.spares.idle[n-1], s.spares.idle[:n-1]
	}
	s.spares.Unlock()
	if sb == nil {
		var err error
		sb, err = sandbox.Open(t.Context(), s.Backend, sandbox.Config{Image: s.Image})
		must(t, err)
	}
	t.Cleanup(func() {
		for _, p := range sb.Processes() {
			_ = p.Kill(context.Background()) // a failure ends the sandbox
		}
		res, err := sb.Run(context.Background(), sandbox.Shell("find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +"))
		if t.Failed() || err != nil || res.ExitCode != 0 {
			_ = sb.Close()
			return
		}
		s.spares.Lock()
		defer s.spares.Unlock()
		s.spares.idle = append(s.spares.idle, sb)
	})
	return sb
}

// lacks reports whether the back end lacks a feature, and then checks that try is refused.
func (s suite) lacks(t *testing.T, feature Feature, try func() error) bool {
	t.Helper()
	if !slices.Contains(s.Lacks, feature) {
		return false
	}
	failsWith(t, "asking for "+string(feature), try(), errors.ErrUnsupported)
	return true
}

// outside is a folder that commands can write to, which is not in the workspace.
func (s suite) outside() string {
	if s.Unprivileged {
		return "/tmp"
	}
	return "/opt"
}

// open returns a sandbox that lasts until the end of the test.
func (s suite) open(t *testing.T, c sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	c.Image = s.Image
	sb, err := sandbox.Open(t.Context(), s.Backend, c)
	must(t, err)
	t.Cleanup(func() {
		if err := sb.Close(); err != nil {
			t.Errorf("close the sandbox: %v", err)
		}
	})
	return sb
}

// name returns a new name, whose sandbox is removed at the end of the test.
func (s suite) name(t *testing.T) string {
	name := "test-" + rand.Text()
	t.Cleanup(func() { _ = sandbox.Remove(context.Background(), s.Backend, name, sandbox.RemoveOptions{}) })
	return name
}

// need makes sure that the sandbox has a program.
func (s suite) need(t *testing.T, sb *sandbox.Sandbox, program string) {
	t.Helper()
	res, err := sb.Run(t.Context(), sandbox.Command{Args: []string{"/bin/sh", "-c", `command -v "$0"`, program}})
	must(t, err)
	testkit.Need(t, res.ExitCode == 0, program+" in the sandbox")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sh runs a script that must succeed, and returns its output without the last newline.
func sh(t *testing.T, sb *sandbox.Sandbox, script string) string {
	t.Helper()
	res, err := sb.Run(t.Context(), sandbox.Shell(script))
	must(t, err)
	if res.ExitCode != 0 {
		t.Fatalf("%s: status %d\n%s%s", script, res.ExitCode, res.Stdout, res.Stderr)
	}
	return strings.TrimSuffix(string(res.Stdout), "\n")
}

func start(t *testing.T, sb *sandbox.Sandbox, cmd sandbox.Command) *sandbox.Process {
	t.Helper()
	p, err := sb.Start(t.Context(), cmd)
	must(t, err)
	return p
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func failsWith(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got the error %v, want %v", what, err, want)
	}
}

func failsSaying(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the error %v, want one with %q", what, err, want)
	}
}

// hitLimit checks that an error is of a limit, and names it.
func hitLimit(t *testing.T, err error, want sandbox.Limit) {
	t.Helper()
	var limit *sandbox.LimitError
	if !errors.As(err, &limit) || limit.Limit != want || !strings.Contains(err.Error(), string(want)+" limit: ") {
		t.Errorf("got the error %v, want the %s limit with its value", err, want)
	}
}

// awaitFile waits until a file exists.
func awaitFile(t *testing.T, sb *sandbox.Sandbox, path string) {
	t.Helper()
	testkit.Eventually(t, path+" exists", func() bool {
		_, err := sb.Stat(t.Context(), path)
		return err == nil
	})
}

// countProcesses counts those whose command line has a word, which must start with a digit.
func countProcesses(t *testing.T, sb *sandbox.Sandbox, word string) string {
	t.Helper()
	return sh(t, sb, `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -c '[`+word[:1]+`]`+word[1:]+`' || true`)
}
