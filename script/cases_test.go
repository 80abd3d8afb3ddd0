package script_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/script"
)

var modules = fstest.MapFS{
	"lib/math.ts":  {Data: []byte("import { base } from './base.js'\nexport type N = number\nexport const add = (a: N, b: N): N => a + b + base\nexport default 'math'\nexport function fail(): never {\n  throw new Error('in module')\n}")},
	"lib/base.js":  {Data: []byte("export const base = 100; export let count = 0; export const bump = () => ++count")},
	"cycle/a.js":   {Data: []byte("import { b } from './b.js'; export const a = () => 'a' + b(); export const name = 'A'")},
	"cycle/b.js":   {Data: []byte("import { name } from './a.js'; export const b = () => 'b' + name")},
	"awaits.js":    {Data: []byte("export const n = await tools.inc(1)")},
	"throws.js":    {Data: []byte("throw new Error('at load')")},
	"broken.ts":    {Data: []byte("export const = 1")},
	"@scope/pkg":   {Data: []byte("export const pkg: number = 7")},
	"evaluates.js": {Data: []byte("export default eval('1')")},
}

func loadModule(_ context.Context, name string) (string, error) {
	data, err := fs.ReadFile(modules, name)
	return string(data), err
}

// TestCases runs testdata/cases/*.txt. A case is "=== name", a program, and
// lines that start with "-> ": the value as JSON; or an error's code, its
// line:column or "-", and a part of its message; or "log" and an entry.
func TestCases(t *testing.T) {
	runner := newRunner(t, script.Config{})
	files, err := filepath.Glob("testdata/cases/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no cases", err)
	}
	for _, file := range files {
		for _, c := range readCases(t, file) {
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+c.name, func(t *testing.T) {
				req := script.Request{Source: c.source, Functions: tools()}
				if strings.HasSuffix(file, "modules.txt") {
					req.Loader = loadModule
				}
				res, _ := runner.Run(t.Context(), req)
				checkCase(t, res, c.wants)
			})
		}
	}
}

type testCase struct {
	name, source string
	wants        []string
}

func readCases(t *testing.T, file string) (cases []testCase) {
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range strings.Split("\n"+strings.ReplaceAll(string(data), "\r\n", "\n"), "\n=== ")[1:] {
		name, rest, _ := strings.Cut(text, "\n")
		parts := strings.Split(strings.TrimSpace(rest), "\n-> ")
		cases = append(cases, testCase{name, parts[0], parts[1:]})
	}
	return cases
}

func checkCase(t *testing.T, res *script.Result, wants []string) {
	if len(wants) == 0 {
		t.Fatal("the case expects nothing")
	}
	logs := res.Logs
	for _, want := range wants {
		switch words := strings.SplitN(want, " ", 3); words[0] {
		case "log":
			if len(logs) == 0 || "log "+logs[0].Text != want {
				t.Fatalf("got the logs %q, error %v; want %s", logs, res.Error, want)
			}
			logs = logs[1:]
		case "syntax", "exception", "unawaited", "stalled", "limit", "memory", "serialization":
			if res.Error == nil {
				t.Fatalf("got the value %s, want %s", res.Value, want)
			}
			e := wantCode(t, res.Error, script.Code(words[0]), words[2])
			if place := fmt.Sprintf("%d:%d", e.Line, e.Column); words[1] != "-" && words[1] != place {
				t.Fatalf("got the place %s, want %s", place, words[1])
			}
		default:
			wantValue(t, res, want)
		}
	}
}
