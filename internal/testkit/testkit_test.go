package testkit

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestSharedBuildsAreNeverStale(t *testing.T) {
	NeedLinux(t)
	const pkg = "internal/testkit/testdata/empty"
	shared := t.TempDir()
	t.Setenv("PADDOCK_TEST_BUILDS", shared)
	for _, level := range []string{"0", "1", "0"} { // any input of the build would do
		delete(built.paths, pkg) // as in another test binary
		info, err := buildinfo.ReadFile(Build(t, pkg, "CGO_ENABLED="+level))
		if err != nil || !slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: level}) {
			t.Fatalf("asked for CGO_ENABLED=%s, and got %v (%v)", level, info, err)
		}
	}

	// A new link would not have this mark at its end.
	kept, _ := filepath.Glob(filepath.Join(shared, "*"))
	if len(kept) != 1 {
		t.Fatalf("the folder holds %v", kept)
	}
	program, err := os.ReadFile(kept[0])
	if err == nil {
		program = append(program, "mark"...)
		err = os.WriteFile(kept[0], program, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	delete(built.paths, pkg)
	if got, err := os.ReadFile(Build(t, pkg)); err != nil || !slices.Equal(got, program) {
		t.Errorf("a current program was linked again (%v)", err)
	}
}
