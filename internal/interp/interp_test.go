//go:build linux

package interp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMissingProgram(t *testing.T) {
	t.Parallel()
	for language, needs := range map[Language]string{Python: "python3", SQL: "python3", JavaScript: "node: not found"} {
		r := newRig(t, Config{Language: language}, programs{"sh": "/bin/sh"})
		if res, err := r.Run(t.Context(), Request{Code: "1"}); res != nil || !errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: got %v", language, err)
		} else {
			contains(t, err.Error(), needs)
		}
	}
}

func TestBadRequests(t *testing.T) {
	r := start(t, Python)
	for want, req := range map[string]Request{
		"limit":   {Code: strings.Repeat("#", MaxCodeBytes+1)},
		"UTF-8":   {Code: "'\xff'"},
		"invalid": {Env: map[string]string{"A=B": ""}},
	} {
		_, err := r.Run(t.Context(), req)
		contains(t, fmt.Sprint(err), want)
	}
	_, err := New(Config{Language: "ruby"})
	contains(t, fmt.Sprint(err), "ruby")
	r.gives(strings.Repeat("#", MaxCodeBytes-2)+"\n1", "1")
}

func TestCellEnvironment(t *testing.T) {
	t.Parallel()
	for language, code := range map[Language]string{
		Python:     "import os; os.system('echo $A$HOME');",
		JavaScript: "require('child_process').execSync('echo $A$HOME', {stdio: 'inherit'}); undefined",
	} {
		r := newRig(t, Config{Language: language}, system(t))
		res, err := r.Run(t.Context(), Request{Code: code, Env: map[string]string{"A": "a", "HOME": "b"}})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, res.Stdout+r.ok(code).Stdout, "ab\n"+r.home+"\n")
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Language: Python, StreamBytes: 10, TextBytes: 8}, system(t))
	var all strings.Builder
	res, err := r.Run(t.Context(), Request{Code: "print('x' * 99)\nfor i in range(150): display(i)\n'é' * 10", Stdout: &all})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, []any{res.Stdout, res.DroppedStdout, all.Len()}, []any{"xxxxxxxxxx", int64(90), 100})
	equal(t, []int{len(res.Outputs), res.DroppedOutputs}, []int{maxOutputs + 1, 50})
	equal(t, *res.Value(), Output{Main: true, Text: "'ééé", Truncated: true})
}

func TestBackgroundOutputGoesToTheNextCell(t *testing.T) {
	r := start(t, Python)
	r.ok("import subprocess; child = subprocess.Popen('while [ ! -e go ]; do sleep .01; done; head -c 200000 /dev/zero; : >done', shell=True)")
	r.write("go", "")
	testkit.Eventually(t, "the child has written more than a pipe holds", func() bool { return syscall.Access(r.dir+"/done", 0) == nil })
	equal(t, len(r.ok("").Stdout), 200000)
}

func TestLostKernel(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Language: Python, Grace: 300 * time.Millisecond}, system(t))
	fresh := func() {
		t.Helper()
		if res := r.try("x"); res.Error == nil || !res.Restarted || r.ok("x = 1; import os").Restarted {
			t.Fatalf("the next cell gave %+v", res)
		}
	}
	r.ok("x = 1")
	res, err := r.interrupted("import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf')\nwhile True: pass")
	if !errors.Is(err, ErrInterrupted) || !errors.Is(err, ErrLost) || res.Stdout != "deaf\n" {
		t.Fatalf("got %v, with %+v", err, res)
	}
	fresh()

	res, err = r.Run(t.Context(), Request{Code: "import subprocess; subprocess.Popen(['sleep', '1000']); print('last words'); os.kill(os.getpid(), 9)"})
	if !errors.Is(err, ErrLost) || errors.Is(err, ErrInterrupted) || res.Stdout != "last words\n" {
		t.Fatalf("got %v, with %+v", err, res)
	}
	contains(t, err.Error(), "killed")
	fresh()

	_ = r.kernel.proc.Kill() // between cells
	<-r.kernel.waited
	fresh()

	_, err = r.Run(t.Context(), Request{Code: "print('go')\nwhile True: pass", Stdout: writerFunc(func([]byte) { go r.Close() })})
	if _, again := r.Run(t.Context(), Request{}); !errors.Is(err, ErrClosed) || !errors.Is(again, ErrClosed) {
		t.Errorf("got %v, then %v", err, again)
	}
}

// An interrupt may come before, as or after a cell runs, and must touch no other.
func TestInterruptAtAnyMoment(t *testing.T) {
	t.Parallel()
	for language, cells := range map[Language][3]string{
		Python:     {"kept = 7", "sum(range(30000))", "kept"},
		JavaScript: {"let kept = 7", "await new Promise(r => setTimeout(r, 1))", "await new Promise(r => setTimeout(r, 1)); kept"},
		SQL:        {"CREATE TABLE t AS SELECT 7 AS kept", "SELECT * FROM t; SELECT * FROM t", "SELECT * FROM t"},
	} {
		r := newRig(t, Config{Language: language}, system(t))
		r.ok(cells[0])
		r.Interrupt()
		_ = r.kernel.proc.Interrupt()
		random := rand.New(rand.NewPCG(1, 2))
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(1500))*time.Microsecond)
			_, err := r.Run(ctx, Request{Code: cells[1]})
			cancel()
			if errors.Is(err, ErrLost) {
				t.Fatalf("%s: %v", language, err)
			}
			contains(t, r.ok(cells[2]).Value().Text, "7")
		}
	}
}

func TestCellsTakeTurns(t *testing.T) {
	r := start(t, Python)
	r.ok("import time; n = 0")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			res, err := r.Run(t.Context(), Request{Code: "seen = n; time.sleep(.01); n = seen + 1; print(n + 1)"})
			if err != nil || res.Stdout != fmt.Sprintln(res.Count) {
				t.Errorf("got %+v, %v", res, err)
			}
		})
	}
	group.Wait()

	// A cell that gives up waiting leaves the running one alone.
	_, err := r.Run(t.Context(), Request{Code: "print('go'); time.sleep(.1)", Stdout: writerFunc(func([]byte) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if res, err := r.Run(ctx, Request{}); res != nil || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})})
	if err != nil {
		t.Error(err)
	}
}

// A cell can reach its kernel, and so send anything.
func TestForgedMessages(t *testing.T) {
	r := start(t, Python)
	const kernel = "k = display.__self__._kernel\n"
	for _, code := range []string{
		"k.show({'table': {'columns': ['a'], 'rows': [[1, 2]]}})",
		"k.show({'table': {'columns': ['a'], 'rows': [[[1]]]}})",
		"k.show({'table': {'columns': [], 'rows': [[]] * 10**5}})",
		"k.show({'table': {'columns': [''] * 10**5, 'rows': []}})",
		"k.show({'text': 5})",
		"k._send({'type': 'ready'})",
		"import os; os.write(1, k._mark + b'zzzzz')",
	} {
		if _, err := r.Run(t.Context(), Request{Code: kernel + code, Stdout: io.Discard}); !errors.Is(err, ErrLost) {
			t.Errorf("%s\ngot %v", code, err)
		}
	}
	res := r.ok(kernel + "k.show({'text': 'x' * (17 << 20)})\nfor _ in range(5): k.show({'main': True, 'text': 'x' * (10 << 20), 'png': 'PHN2Zz4='})")
	equal(t, []int{len(res.Outputs), res.DroppedOutputs, len(res.Outputs[0].Text), len(res.Outputs[0].PNG)}, []int{3, 3, 256 << 10, 0})
}
