// Package sandboxtest is the behaviour that every back end must have, as tests.
//
//	func TestBackend(t *testing.T) { sandboxtest.Run(t, sandboxtest.Config{Backend: backend}) }
//
// A test is skipped if the back end says that it lacks the feature, with
// [errors.ErrUnsupported] or [sandbox.Sandbox.Unenforced]. One that needs a program
// which the image lacks is skipped too, or fails where the variable CI is "true".
package sandboxtest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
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
}

// group is a set of tests by name.
type group struct {
	name  string
	tests map[string]func(suite, *testing.T)
}

var groups []group

// Run runs the tests, in parallel.
func Run(t *testing.T, c Config) {
	for _, g := range groups {
		t.Run(g.name, func(t *testing.T) {
			for name, test := range g.tests {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(suite{c}, t)
				})
			}
		})
	}
}

type suite struct{ Config }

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

// must ends the test at an error, or skips it for a feature that the back end lacks.
func must(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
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
