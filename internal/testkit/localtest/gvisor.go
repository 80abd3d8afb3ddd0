package localtest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// Runsc returns the program that PADDOCK_TEST_RUNSC names, and without that, the
// one that the script get-runsc builds.
func Runsc(t testing.TB) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	path := cmp.Or(os.Getenv("PADDOCK_TEST_RUNSC"), filepath.Join(cache, "paddock-ci", "runsc-20250205", "runsc"))
	_, err := os.Stat(path)
	testkit.Need(t, err == nil, "gVisor (internal/testkit/localtest/get-runsc)")
	return path
}

// GVisor returns a back end with gVisor until the end of the test. It has the
// folder of [Backend], and so its names.
func GVisor(t testing.TB) *local.Backend {
	t.Helper()
	Backend(t) // which empties the folder in the end
	config := Config(t)
	config.Runsc = Runsc(t)
	backend, err := local.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := backend.Close(); err != nil {
			t.Error(err)
		}
	})
	return backend
}
