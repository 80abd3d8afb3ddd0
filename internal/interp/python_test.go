//go:build linux

package interp

import (
	"bytes"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestPythonValues(t *testing.T) {
	r := start(t, Python)
	for _, c := range [][2]string{
		{"x = 41", ""},
		{"x + 1", "42"},
		{"_ + 1", "43"},
		{"x;", ""},
		{"'é' ; # quiet", ""},
		{"'a;' # not quiet;", "'a;'"},
		{"", ""},
		{"\ufeffy = 1\r\ny", "1"},
		{"__name__", "'__main__'"},
		{"import asyncio\nawait asyncio.sleep(0, 'woke')", "'woke'"},
		{"task = asyncio.ensure_future(asyncio.sleep(0.01, 7))\nawait asyncio.sleep(0)", ""},
		{"await task", "7"},
		{"asyncio.run(asyncio.sleep(0, 'ran'))", "'ran'"},
		{"async def g():\n yield 1\nasync for v in g(): pass\nv", "1"},
		{"def f(a: int): pass\nf.__annotations__", "{'a': <class 'int'>}"},
		{"from __future__ import annotations", ""},
		{"def f(a: Later): pass\nf.__annotations__", "{'a': 'Later'}"},
		{"import inspect\ninspect.getsource(f)", `'def f(a: Later): pass\n'`},
	} {
		r.gives(c[0], c[1])
	}
	for code, want := range map[string]string{
		"{'a': [1, 2.5, None, True], 'b': (2**70, 'é')}": `{"a":[1,2.5,null,true],"b":[1180591620717411303424,"é"]}`,
		"{1: 2}": "", "float('nan')": "", "object()": "", "a = []; a.append(a); a": "",
	} {
		equal(t, string(r.ok(code).Value().JSON), want)
	}
	res := r.ok("class H:\n def _repr_html_(self): return '<b>'\ndisplay(1, H()); 3")
	if len(res.Outputs) != 3 || res.Outputs[0].Main || res.Outputs[1].HTML != "<b>" || res.Value().Text != "3" {
		t.Errorf("got %+v", res.Outputs)
	}
	r.leftNoFiles()
}

func TestPythonErrors(t *testing.T) {
	r := start(t, Python)
	r.ok("def divide(n):\n    return n / 0")
	e := r.fails("kept = 1\n\ndivide(2)", "ZeroDivisionError", 3)
	equal(t, e.Message, "division by zero")
	contains(t, e.Traceback, `"<cell 2>", line 3`, "divide(2)", `"<cell 1>", line 2`, "return n / 0")

	contains(t, r.fails("a = 1\nb = = 2", "SyntaxError", 2).Traceback, "b = = 2")
	contains(t, r.fails("try: 1/0\nexcept Exception as e: raise KeyError('k') from e", "KeyError", 2).Traceback, "ZeroDivisionError")
	if e := r.fails("import asyncio\nawait asyncio.sleep(0)\nnope", "NameError", 3); strings.Contains(e.Traceback, "base_events") {
		t.Error(e.Traceback)
	}
	equal(t, r.fails("import sys; sys.exit(3)", "SystemExit", 1).Message, "3")
	r.fails("exit()", "SystemExit", 1)
	r.fails("await asyncio.sleep(0); sys.exit()", "SystemExit", 1)
	r.fails("input()", "EOFError", 1)
	r.fails("def f(): f()\nf()", "RecursionError", 1)
	r.fails("class E(Exception):\n def __str__(self): raise self\nraise E", "E", 3)
	r.fails("class R:\n def __repr__(self): 1/0\nR()", "ZeroDivisionError", 2)
	contains(t, r.fails("raise ValueError('x' * 10**7)", "ValueError", 1).Message, "[cut]")
	r.gives("await asyncio.sleep(0, kept)", "1")
}

func TestPythonOutput(t *testing.T) {
	r := start(t, Python)
	res := r.ok(`
import ctypes, os, subprocess, sys
print("print")
os.write(1, b"\xff\x00raw\n")
subprocess.run("cat; echo child; echo bad >&2", shell=True)
print("no newline", end="", file=sys.stderr)
ctypes.CDLL(None).printf(b"from C");`)
	equal(t, res.Stdout, "print\n\xff\x00raw\nchild\nfrom C")
	equal(t, res.Stderr, "bad\nno newline")

	// C code that keeps the interpreter's lock while it overfills the pipe.
	equal(t, len(r.ok(`ctypes.PyDLL(None).write(1, b"x" * 500000, 500000);`).Stdout), 500000)
	r.ok("sys.stdout.close(); os.close(2)")
	res = r.ok("print('out'); os.write(2, b'err');")
	equal(t, res.Stdout+res.Stderr, "out\nerr")
	equal(t, r.ok("pid = os.fork()\nif pid: os.waitpid(pid, 0)\nprint(bool(pid))").Stdout, "False\nTrue\n")

	// A child writes without pause while large values are sent.
	r.ok("noise = subprocess.Popen(['cat', '/dev/urandom'])")
	for range 5 {
		equal(t, len(r.ok("'v' * 200000").Value().Text), 200002)
	}
}

func TestPythonImports(t *testing.T) {
	r := start(t, Python)
	for _, name := range []string{"json", "ast", "asyncio", "select"} {
		r.write(name+".py", "raise SystemExit('the kernel imported a file of the workspace')")
	}
	r.gives("async def f(): return 1\nawait f()", "1")
	r.fails("import mine", "ModuleNotFoundError", 1)
	r.write("mine.py", "answer = 42")
	r.gives("import mine; mine.answer", "42")

	site := strings.Trim(r.ok("import site; site.getusersitepackages()").Value().Text, "'")
	r.write(r.home+"/editable/linked.py", "name = 'linked'")
	r.gives("import os; os.makedirs('"+site+"'); open('"+site+"/fresh.py', 'w').close()\nimport fresh; fresh.__name__", "'fresh'")
	r.write(site+"/linked.pth", r.home+"/editable\n")
	r.gives("import linked; linked.name", "'linked'")
}

func TestPythonPickling(t *testing.T) {
	r := start(t, Python)
	r.ok("import dataclasses\n@dataclasses.dataclass\nclass P: x: int\ndef square(p): return P(p.x ** 2)")
	r.gives("import pickle; pickle.loads(pickle.dumps(square))(P(3))", "P(x=9)")
	r.gives("import multiprocessing\nwith multiprocessing.Pool(2) as pool: v = pool.map(square, [P(2), P(4)])\nv", "[P(x=4), P(x=16)]")
	r.gives("from concurrent.futures import *\nwith ProcessPoolExecutor(1) as e: v = e.submit(square, P(5)).result()\nv", "P(x=25)")
}

func TestPythonInterrupt(t *testing.T) {
	r := start(t, Python)
	r.ok("import asyncio, os, signal, subprocess, time; kept = 1; signal.signal(signal.SIGINT, signal.SIG_IGN)")
	for _, code := range []string{
		"while True: pass",
		"while True: print('x' * 10000)",
		"while True: display('x' * 100000)",
		"time.sleep(1000)",
		"subprocess.run(['sleep', '1000'])",
		"await asyncio.sleep(0)\nwhile True: pass",
		"asyncio.run(asyncio.sleep(1000))",
		"try: await asyncio.Event().wait()\nfinally: kept += 1",
	} {
		res := r.stops("print('go')\n" + code)
		if res.Error == nil || res.Error.Name != "KeyboardInterrupt" || res.Error.Line < 2 {
			t.Errorf("%s\ngot %#v", code, res.Error)
		}
	}
	r.gives("await asyncio.sleep(0, kept)", "2")
}

func (r *rig) needModules(names string) {
	r.t.Helper()
	if r.try("import importlib.util\nassert all(map(importlib.util.find_spec, '"+names+"'.split()))").Error != nil {
		if os.Getenv("PADDOCK_TEST_KERNELS") != "" {
			r.t.Skip("this Python lacks " + names)
		}
		testkit.Need(r.t, false, "the Python modules "+names)
	}
}

func TestPandas(t *testing.T) {
	r := start(t, Python)
	r.needModules("pandas")
	equal(t, r.table(`
import pandas as pd
df = pd.DataFrame({"n": [2**60 + 1, 2], "x": [1.0, None], "s": ["a", None], "b": [True, False],
    "t": pd.to_datetime(["2024-01-02", None]), "m": pd.array([None, 3], dtype="Int64"), "l": [[1], float("inf")]})
df`), &Table{
		Columns:   []Column{{"n", "integer"}, {"x", "number"}, {"s", "string"}, {"b", "boolean"}, {"t", "string"}, {"m", "integer"}, {"l", "string"}},
		Rows:      [][]any{{int64(1<<60 + 1), 1.0, "a", true, "2024-01-02 00:00:00", nil, "[1]"}, {int64(2), nil, nil, false, nil, int64(3), "Infinity"}},
		TotalRows: 2, TotalColumns: 7,
	})
	grouped := r.table(`df.groupby("b").n.count()`)
	equal(t, grouped.Columns, []Column{{"b", "boolean"}, {"n", "integer"}})
	equal(t, r.table(`df.groupby("b").agg({"x": ["min", "max"]})`).Columns[2].Name, "x max")
	equal(t, string(r.ok("df.n.min()").Value().JSON), "2")
	equal(t, r.table("pd.DataFrame()").TotalRows, 0)

	long := r.table("pd.Series(range(5000))")
	equal(t, [2]int{len(long.Rows), long.TotalRows}, [2]int{1000, 5000})
	wide := r.table("pd.DataFrame([range(600)])")
	equal(t, [2]int{len(wide.Columns), wide.TotalColumns}, [2]int{500, 600})
	heavy := r.ok("pd.Series(['x' * 20000] * 1000)").Value()
	if !heavy.Truncated || len(heavy.Table.Rows) >= 1000 || heavy.Table.TotalRows != 1000 {
		t.Errorf("truncated: %v, with %d rows", heavy.Truncated, len(heavy.Table.Rows))
	}
}

func TestPolars(t *testing.T) {
	t.Parallel()
	_, python := duckdb(t)
	r := newRig(t, Config{Language: Python, Rows: 1}, programs{"python3": python})
	equal(t, r.table("import polars as pl; df = pl.DataFrame({'a': [1, 2], 'b': ['x', None]}); df"),
		&Table{[]Column{{"a", "integer"}, {"b", "string"}}, [][]any{{int64(1), "x"}}, 2, 2})
	equal(t, r.table("df['a']").Columns, []Column{{"a", "integer"}})
}

func TestImages(t *testing.T) {
	r := start(t, Python)
	r.gives("import sys; [m for m in sys.modules if m.split('.')[0] in ('matplotlib', 'numpy', 'pandas')]", "[]")
	r.needModules("matplotlib PIL")
	for _, c := range [][2]string{ // p is a picture, t is text
		{"import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show(); display('then'); plt.bar([1], [2]);", "ptp"},
		{"1", "t"},
		{"fig, ax = plt.subplots(); ax.plot([1]); fig", "p"},
		{"fig.show()", "p"},
		{"import matplotlib; matplotlib.use('Agg'); plt.plot([1]); plt.show(); 1", "pt"},
		{"plt.plot([1]); plt.close()", ""},
		{"plt.plot([1]); 1/0", "p"},
		{"from PIL import Image; Image.new('RGB', (3, 2))", "p"},
	} {
		res, got := r.try(c[0]), ""
		for _, out := range res.Outputs {
			if _, err := png.Decode(bytes.NewReader(out.PNG)); err == nil {
				got += "p"
			} else {
				got += "t"
			}
		}
		if got != c[1] || strings.Contains(res.Stderr, "Warning") {
			t.Errorf("%s\ngot %q, want %q: %v %s", c[0], got, c[1], res.Error, res.Stderr)
		}
	}
	if huge := r.ok("class I:\n def _repr_png_(self): return b'\\x89PNG' + bytes(9 << 20)\nI()").Value(); huge.PNG != nil || !huge.Truncated {
		t.Error("an image beyond the limit was not reported")
	}
	r.leftNoFiles()
}
