// Package sdktest tests sdk/typescript as a user gets it: packed, installed, and against a real server.
package sdktest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const root = "../../.."

// project is a folder in which programs run.
type project struct {
	dir string
	env []string
}

// install returns a project that holds the SDK's tests, and the SDK from its tarball.
func install(t *testing.T) project {
	t.Helper()
	source, err := filepath.Abs(root + "/sdk/typescript")
	check(t, err)
	modules := filepath.Join(source, "node_modules")
	_, err = exec.LookPath("npm")
	testkit.Need(t, err == nil, "Node 22 and npm on PATH")
	_, err = os.Stat(filepath.Join(modules, "ai"))
	testkit.Need(t, err == nil, "the SDK's tools (npm --prefix sdk/typescript ci)")

	env := []string{"npm_config_offline=true", "npm_config_update_notifier=false", "npm_config_cache=" + t.TempDir()}
	build, app := project{t.TempDir(), env}, project{t.TempDir(), env}
	check(t, os.CopyFS(filepath.Join(build.dir, "src"), os.DirFS(filepath.Join(source, "src"))))
	for _, name := range []string{"package.json", "tsconfig.json"} {
		build.write(t, name, read(t, filepath.Join(source, name)))
	}
	check(t, os.Symlink(modules, filepath.Join(build.dir, "node_modules")))
	build.run(t, "npm", "pack", "--pack-destination", app.dir)
	tarballs, err := filepath.Glob(filepath.Join(app.dir, "*.tgz"))
	check(t, err)

	app.write(t, "package.json", `{"private": true, "type": "module"}`)
	app.run(t, "npm", append([]string{"install", "--no-audit", "--no-fund"}, tarballs...)...)
	app.run(t, "node", "-e", `import("@paddock-sandbox/sdk")`) // It needs no other package.

	check(t, os.CopyFS(app.dir, os.DirFS(filepath.Join(source, "test"))))
	for _, name := range []string{"@types", "ai", "openapi-typescript", "typescript", "zod"} {
		check(t, os.Symlink(filepath.Join(modules, name), filepath.Join(app.dir, "node_modules", name)))
	}
	return app
}

// run returns the output of a program that must succeed, and end by itself.
func (p project) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.dir, append(os.Environ(), p.env...), time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func (p project) write(t *testing.T, name, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
