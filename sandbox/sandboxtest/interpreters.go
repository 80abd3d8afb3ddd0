package sandboxtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/sandbox"
)

func init() {
	groups = append(groups, group{"Interpreters", map[string]func(suite, *testing.T){
		"Python":     suite.python,
		"Charts":     suite.charts,
		"JavaScript": suite.javascript,
		"SQL":        suite.sql,
		"Missing":    suite.missingInterpreter,
		"Count":      suite.interpreterCount,
		"Output":     suite.cellOutput,
		"Memory":     suite.cellMemory,
		"Pause":      suite.cellPause,
		"Idle":       suite.cellIdle,
	}})
}

func (s suite) interpreter(t *testing.T, sb *sandbox.Sandbox, c sandbox.InterpreterConfig) *sandbox.Interpreter {
	t.Helper()
	program := "python3"
	if c.Language == sandbox.JavaScript {
		program = "node"
	}
	s.need(t, sb, program)
	in, err := sb.Interpreter(t.Context(), c)
	must(t, err)
	return in
}

func runCell(t *testing.T, in *sandbox.Interpreter, code string) *sandbox.CellResult {
	t.Helper()
	res, err := in.Run(t.Context(), sandbox.Cell{Code: code})
	must(t, err)
	return res
}

// cellValue runs a cell that must have a value.
func cellValue(t *testing.T, in *sandbox.Interpreter, code string) *sandbox.CellOutput {
	t.Helper()
	res := runCell(t, in, code)
	if res.Value() == nil {
		t.Fatalf("%s: no value, and the error %v\n%s", code, res.Error, res.Stderr)
	}
	return res.Value()
}

func cellFails(t *testing.T, in *sandbox.Interpreter, code, name string, line int) {
	t.Helper()
	if e := runCell(t, in, code).Error; e == nil || e.Name != name || e.Line != line {
		t.Errorf("%s: got %#v, want %s on line %d", code, e, name, line)
	}
}

// onOutput returns a writer that calls f for each write.
func onOutput(f func()) io.Writer {
	return writerFunc(func(b []byte) (int, error) { f(); return len(b), nil })
}

// stopsEndless stops an endless cell by its timeout and, if it prints first, by Interrupt.
func stopsEndless(t *testing.T, in *sandbox.Interpreter, prints, endless string) {
	t.Helper()
	_, err := in.Run(t.Context(), sandbox.Cell{Code: endless, Timeout: 200 * time.Millisecond})
	hitLimit(t, err, sandbox.LimitTimeout)
	failsWith(t, "a timeout", err, context.DeadlineExceeded)
	if prints != "" {
		_, err = in.Run(t.Context(), sandbox.Cell{Code: prints + "\n" + endless, Stdout: onOutput(in.Interrupt)})
	}
	failsWith(t, "an interrupt", err, sandbox.ErrInterrupted)
}

func (s suite) python(t *testing.T) {
	sb := s.open(t, sandbox.Config{Env: map[string]string{"A": "a"}})
	must(t, sb.WriteFile(t.Context(), "sub/mine.py", []byte("n = 41")))
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{Dir: "sub", Env: map[string]string{"B": "b"}})
	res, err := in.Run(t.Context(), sandbox.Cell{Code: "import mine, os\nn = mine.n\nos.system('echo $A$B$C; echo e >&2');", Env: map[string]string{"C": "c"}})
	must(t, err)
	equal(t, "the output", string(res.Stdout)+string(res.Stderr), "abc\ne\n")
	cellFails(t, in, "n += 1\n1 / 0", "ZeroDivisionError", 2)
	stopsEndless(t, in, "print(1)", "while True: pass")
	equal(t, "the value", string(cellValue(t, in, "{'n': n}").JSON), `{"n":42}`)
	cellFails(t, s.interpreter(t, sb, sandbox.InterpreterConfig{}), "n", "NameError", 1)
	equal(t, "background processes", len(sb.Processes()), 0)

	runCell(t, in, "import subprocess; subprocess.Popen(['sleep', '70707'], start_new_session=True)")
	equal(t, "children", countProcesses(t, sb, "70707"), "1")
	must(t, in.Close())
	equal(t, "children after Close", countProcesses(t, sb, "70707"), "0")
	_, err = in.Run(t.Context(), sandbox.Cell{})
	failsWith(t, "a cell after Close", err, sandbox.ErrInterpreterClosed)
}

func (s suite) charts(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{Rows: 2})
	missing := runCell(t, in, "import pandas, matplotlib.pyplot").Error
	testkit.Need(t, missing == nil, fmt.Sprint("pandas and matplotlib in the sandbox: ", missing))
	res := runCell(t, in, "df = pandas.DataFrame({'n': [1, 2, 3]}); df.plot(); df")
	if len(res.Outputs) != 2 {
		t.Fatalf("got %d outputs, and the error %v", len(res.Outputs), res.Error)
	}
	equal(t, "the table", fmt.Sprint(*res.Value().Table), "{[{n integer}] [[1] [2]] 3 1}")
	_, err := png.Decode(bytes.NewReader(res.Outputs[1].PNG))
	must(t, err)
	equal(t, "the workspace", sh(t, sb, "ls -A"), "")
}

func (s suite) javascript(t *testing.T) {
	in := s.interpreter(t, s.open(t, sandbox.Config{}), sandbox.InterpreterConfig{Language: sandbox.JavaScript})
	res := runCell(t, in, "import {platform} from 'node:os'\nconst n = await 42; console.table([{os: platform()}])")
	if len(res.Outputs) != 1 {
		t.Fatalf("got %d outputs, and the error %v", len(res.Outputs), res.Error)
	}
	equal(t, "the table", fmt.Sprint(res.Outputs[0].Table.Rows), "[[linux]]")
	cellFails(t, in, "\nnull.x", "TypeError", 2)
	stopsEndless(t, in, "console.log(1)", "await 0; for (;;);")
	equal(t, "the value", string(cellValue(t, in, "({n})").JSON), `{"n":42}`)
}

func (s suite) sql(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{Language: sandbox.SQL})
	must(t, sb.WriteFile(t.Context(), "d.csv", []byte("\ufeffitem;price\r\ntea;1,5\r\njam;2,25\r\n")))
	cellFails(t, in, "CREATE TABLE t AS SELECT * FROM 'd.csv';\nSELECT nope", "SQLError", 2)
	stopsEndless(t, in, "", "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c")
	equal(t, "the table", fmt.Sprint(*cellValue(t, in, "SELECT sum(price) AS total FROM t").Table), "{[{total number}] [[3.75]] 1 1}")
}

func (s suite) missingInterpreter(t *testing.T) {
	sb := s.borrow(t)
	sh(t, sb, "mkdir bare && ln -s /bin/sh bare/sh")
	for language, program := range map[sandbox.Language]string{sandbox.Python: "python3", sandbox.JavaScript: "node"} {
		_, err := sb.Interpreter(t.Context(), sandbox.InterpreterConfig{Language: language, Env: map[string]string{"PATH": "/workspace/bare"}})
		failsSaying(t, "a missing program", err, program)
		equal(t, "a ProgramError", errors.As(err, new(*sandbox.ProgramError)) && errors.Is(err, fs.ErrNotExist), true)
	}
	_, err := sb.Interpreter(t.Context(), sandbox.InterpreterConfig{Language: "ruby"})
	failsSaying(t, "an unknown language", err, "ruby")
}

func (s suite) interpreterCount(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	var last *sandbox.Interpreter
	for range 16 {
		last = s.interpreter(t, sb, sandbox.InterpreterConfig{})
	}
	_, err := sb.Interpreter(t.Context(), sandbox.InterpreterConfig{})
	failsSaying(t, "one too many", err, "16 interpreters")
	must(t, errors.Join(last.Close(), last.Close()))
	last = s.interpreter(t, sb, sandbox.InterpreterConfig{})
	_, err = sb.Interpreter(t.Context(), sandbox.InterpreterConfig{})
	failsSaying(t, "one too many again", err, "16 interpreters")

	_, err = last.Run(t.Context(), sandbox.Cell{Code: "print(1)\nwhile True: pass", Stdout: onOutput(func() { go func() { _ = sb.Close() }() })})
	failsWith(t, "a cell in a sandbox that closes", err, sandbox.ErrClosed)
}

func (s suite) cellOutput(t *testing.T) {
	in := s.interpreter(t, s.open(t, sandbox.Config{Limits: sandbox.Limits{Output: 1000}}), sandbox.InterpreterConfig{})
	for range 3 { // the limit is on each cell, and not on its value
		equal(t, "the value's length", len(cellValue(t, in, "print('x' * 900); v = 'v' * 5000; v").Text), 5002)
	}
	var out strings.Builder
	_, err := in.Run(t.Context(), sandbox.Cell{Code: "while True: print('y')", Stdout: &out})
	hitLimit(t, err, sandbox.LimitOutput)
	equal(t, "the bytes written", out.Len(), 1000)
	_, err = in.Run(t.Context(), sandbox.Cell{Code: "print(1)\nwhile True: pass", Stdout: writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })})
	failsWith(t, "a writer that fails", err, io.ErrClosedPipe)
	equal(t, "the variable", cellValue(t, in, "len(v)").Text, "5000")
}

func (s suite) cellMemory(t *testing.T) {
	sb, _ := s.limited(t, sandbox.LimitMemory, sandbox.Limits{Memory: 128 << 20})
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{})
	_, err := in.Run(t.Context(), sandbox.Cell{Code: "n = 1; b'x' * (300 << 20)"})
	hitLimit(t, err, sandbox.LimitMemory)
	failsWith(t, "a memory hog", err, sandbox.ErrVariablesLost)
	res := runCell(t, in, "n")
	equal(t, "a fresh start", res.Restarted && res.Error != nil, true)
}

func (s suite) cellPause(t *testing.T) {
	sb := s.open(t, sandbox.Config{})
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	running, ended := make(chan struct{}, 2), make(chan error, 1)
	go func() {
		_, err := in.Run(ctx, sandbox.Cell{Code: "n = 42; print(1)\nwhile True: pass", Stdout: onOutput(func() { running <- struct{}{} })})
		ended <- err
	}()
	select {
	case <-running:
	case err := <-ended:
		t.Fatal(err)
	}
	must(t, sb.Pause(t.Context()))
	if s.PauseBySnapshot {
		err := <-ended
		failsWith(t, "a cell that a pause ends", err, sandbox.ErrPaused)
		failsWith(t, "a cell that a pause ends", err, sandbox.ErrVariablesLost)
		return
	}
	cancel()
	failsWith(t, "a cell cancelled in a pause", <-ended, context.Canceled)
	_, err := sb.Interpreter(t.Context(), sandbox.InterpreterConfig{})
	failsWith(t, "an interpreter in a pause", err, sandbox.ErrPaused)
	_, err = in.Run(t.Context(), sandbox.Cell{})
	failsWith(t, "a cell in a pause", err, sandbox.ErrPaused)
	must(t, sb.Resume(t.Context()))
	equal(t, "the variable", cellValue(t, in, "n").Text, "42")
}

func (s suite) cellIdle(t *testing.T) {
	sb := s.open(t, sandbox.Config{Limits: sandbox.Limits{Idle: 2 * time.Second}})
	in := s.interpreter(t, sb, sandbox.InterpreterConfig{})
	equal(t, "a cell that outlasts the idle limit", cellValue(t, in, "import time; time.sleep(2.5); 1").Text, "1")
	testkit.Eventually(t, "the sandbox is idle", func() bool { return sb.Err() != nil })
	hitLimit(t, sb.Err(), sandbox.LimitIdle)
}
