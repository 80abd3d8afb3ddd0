// Package testkit holds what the tests of several packages need.
package testkit

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"
)

// Module is the path of this module.
const Module = "github.com/paddock-sandbox/paddock"

// Need skips the test for want of something, or fails it where CI=true.
func Need(t testing.TB, present bool, what string) {
	t.Helper()
	if present {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// NeedLinux is Need for tests that read /proc or rely on the system call filter.
func NeedLinux(t testing.TB) {
	t.Helper()
	Need(t, runtime.GOOS == "linux", "Linux")
}

// Thorough reports whether the user has asked for the tests that take minutes.
func Thorough() bool { return os.Getenv("PADDOCK_TEST_SLOW") == "1" }

// Slow skips a test unless the run is [Thorough].
func Slow(t testing.TB) {
	t.Helper()
	if !Thorough() {
		t.Skip("it is slow: set PADDOCK_TEST_SLOW=1")
	}
}

var built struct {
	sync.Mutex
	dir    string
	paths  map[string]string
	atExit []func()
}

// Build compiles a main package once for each test binary, without cgo unless env
// says otherwise, into a folder of its own. TestMain must call [Main].
//
// If PADDOCK_TEST_BUILDS names a folder, test binaries pass on their programs through
// it. The go command still checks each one, and links it again unless it is current.
func Build(t testing.TB, pkg string, env ...string) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	if path, ok := built.paths[pkg]; ok {
		return path
	}
	dir, err := os.MkdirTemp(built.dir, "")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	var kept string
	if shared := os.Getenv("PADDOCK_TEST_BUILDS"); shared != "" {
		kept = filepath.Join(shared, url.PathEscape(pkg))
		// Another process copies: a file that this one had open to write could be busy at exec.
		if exec.Command("cp", kept, path).Run() != nil {
			_ = os.Remove(path)
		}
	}
	cmd := exec.Command("go", "build", "-o", path, Module+"/"+pkg)
	cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	if kept != "" {
		_ = os.Link(path, kept) // the first to finish is kept
	}
	built.paths[pkg] = path
	return path
}

// Main runs the tests and removes what Build made.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "paddock-test-")
	if err != nil {
		panic(err)
	}
	built.dir, built.paths = dir, map[string]string{}
	status := m.Run()
	for _, f := range built.atExit {
		f()
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// SharedDir names a folder that all tests of the binary share, and that [Main] removes.
func SharedDir(name string) string { return filepath.Join(built.dir, name) }

// AtExit has [Main] call f after the last test.
func AtExit(f func()) {
	built.Lock()
	defer built.Unlock()
	built.atExit = append(built.atExit, f)
}

// Eventually waits for a condition, and fails the test if it never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
