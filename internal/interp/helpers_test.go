//go:build linux

package interp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

type process struct {
	io.Writer
	cmd *exec.Cmd
}

func (p process) Interrupt() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT) }
func (p process) Kill() error      { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
func (p process) Wait() error      { return p.cmd.Wait() }

// A rig is an interpreter over os/exec, with folders and a PATH of its own.
type rig struct {
	*Interpreter
	t         *testing.T
	dir, home string
}

// programs maps names on the kernel's PATH to the files behind them.
type programs map[string]string

// system returns the system's own programs. PADDOCK_TEST_KERNELS names a folder with
// another python3 and node, to try other versions.
func system(t *testing.T) programs {
	found := programs{}
	for _, name := range []string{"sh", "sleep", "cat", "head", "python3", "node"} {
		path, err := exec.LookPath(filepath.Join(os.Getenv("PADDOCK_TEST_KERNELS"), name))
		if name == "python3" && (err != nil || os.Getenv("PADDOCK_TEST_KERNELS") == "") {
			path, err = exec.LookPath("/usr/bin/python3")
		}
		if err != nil {
			path, err = exec.LookPath(name)
		}
		testkit.Need(t, err == nil, name)
		found[name] = path
	}
	return found
}

// duckdb returns the duckdb program, and the python3 beside it, which has DuckDB's module and polars.
func duckdb(t *testing.T) (program, python string) {
	program, err := exec.LookPath("duckdb")
	testkit.Need(t, err == nil, "duckdb on PATH, from a conda environment with duckdb-cli, python-duckdb and polars")
	program, _ = filepath.EvalSymlinks(program)
	return program, filepath.Join(filepath.Dir(program), "python3")
}

func newRig(t *testing.T, config Config, path programs) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir(), home: t.TempDir()}
	bin := t.TempDir()
	for name, target := range path {
		if err := os.Symlink(target, filepath.Join(bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	config.Start = func(_ context.Context, argv []string, stdout, stderr io.Writer) (Process, error) {
		cmd := exec.Command(filepath.Join(bin, argv[0]), argv[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, stdout, stderr
		cmd.Env = []string{"PATH=" + bin, "HOME=" + r.home, "TMPDIR=" + r.home}
		cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 100*time.Millisecond
		stdin, err := cmd.StdinPipe()
		if err != nil {
			return nil, err
		}
		return process{stdin, cmd}, cmd.Start()
	}
	if config.Grace == 0 {
		config.Grace = 20 * time.Second
	}
	var err error
	if r.Interpreter, err = New(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func start(t *testing.T, language Language) *rig {
	t.Parallel()
	return newRig(t, Config{Language: language}, system(t))
}

func (r *rig) write(name, content string) {
	r.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(r.dir, name)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)); err != nil {
		r.t.Fatal(err)
	}
}

// try runs a cell that may raise an exception.
func (r *rig) try(code string) *Result {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	res, err := r.Run(ctx, Request{Code: code})
	if err != nil {
		r.t.Fatalf("%s\n%v\n%+v", code, err, res)
	}
	return res
}

func (r *rig) ok(code string) *Result {
	r.t.Helper()
	res := r.try(code)
	if res.Error != nil {
		r.t.Fatalf("%s\n%v\n%s\n%s", code, res.Error, res.Error.Traceback, res.Stderr)
	}
	return res
}

func (r *rig) fails(code, name string, line int) CellError {
	r.t.Helper()
	e := r.try(code).Error
	if e == nil || e.Name != name || e.Line != line {
		r.t.Fatalf("%s\ngot %#v, want %s on line %d", code, e, name, line)
	}
	if strings.Contains(e.Traceback, "paddock") {
		r.t.Errorf("the traceback shows the kernel:\n%s", e.Traceback)
	}
	return *e
}

// gives checks the text of a cell's value; "" means that it has none.
func (r *rig) gives(code, want string) {
	r.t.Helper()
	got := ""
	if value := r.ok(code).Value(); value != nil {
		got = value.Text
	}
	if got != want {
		r.t.Errorf("%s\ngot  %s\nwant %s", code, got, want)
	}
}

func (r *rig) table(code string) *Table {
	r.t.Helper()
	value := r.ok(code).Value()
	if value == nil || value.Table == nil {
		r.t.Fatalf("%s\ngave no table: %+v", code, value)
	}
	return value.Table
}

// interrupted runs a cell and interrupts it once it has printed.
func (r *rig) interrupted(code string) (*Result, error) {
	var once sync.Once
	return r.Run(r.t.Context(), Request{Code: code, Stdout: writerFunc(func([]byte) {
		once.Do(func() { time.AfterFunc(50*time.Millisecond, r.Interrupt) })
	})})
}

func (r *rig) stops(code string) *Result {
	r.t.Helper()
	res, err := r.interrupted(code)
	if !errors.Is(err, ErrInterrupted) || errors.Is(err, ErrLost) {
		r.t.Fatalf("%s\ngot %v, with %+v", code, err, res)
	}
	return res
}

func (r *rig) leftNoFiles(except ...string) {
	r.t.Helper()
	entries, _ := os.ReadDir(r.dir)
	if len(entries) != len(except) {
		r.t.Errorf("the working folder holds %v, want %v", entries, except)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(bytes.Clone(p)); return len(p), nil }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
