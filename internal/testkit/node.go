package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// NodeDir returns the folder with the tests' npm packages and scripts.
func NodeDir() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "node")
}

// NodeTool returns the path of a program from the tests' npm packages, such as
// "tsc". It calls [Need] if that program or node is missing.
func NodeTool(t testing.TB, name string) string {
	t.Helper()
	_, err := exec.LookPath("node")
	Need(t, err == nil, "Node 22 on PATH")
	if runtime.GOOS == "windows" {
		name += ".cmd"
	}
	path := filepath.Join(NodeDir(), "node_modules", ".bin", name)
	_, err = os.Stat(path)
	Need(t, err == nil, name+" (npm --prefix internal/testkit/node ci)")
	return path
}
