package codemode_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func newRunner(t *testing.T) *script.Runner {
	t.Helper()
	runner, err := script.NewRunner(script.Config{Continuations: script.ContinuationConfig{Keys: [][]byte{make([]byte, 32)}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = runner.Close() })
	return runner
}

// run leaves a failure in the result.
func run(t *testing.T, runner *script.Runner, api *codemode.API, source string) *script.Result {
	res, _ := runner.Run(t.Context(), script.Request{Source: source, Functions: api.Functions()})
	return res
}

func wantValue(t *testing.T, res *script.Result, want string) {
	t.Helper()
	if res.Status != script.StatusCompleted || res.Value.String() != want {
		t.Errorf("got  %s (%s, %v)\nwant %s", res.Value, res.Status, res.Error, want)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

// echo returns a tool that gives its argument back.
func echo(name, schema string) codemode.Tool {
	return codemode.Tool{
		Name: name, InputSchema: []byte(schema), OutputSchema: []byte(schema),
		Call: func(_ context.Context, args script.Value) (script.Value, error) { return args, nil },
	}
}

// typeCheck has tsc check a program against the API's declarations. A line that
// must not pass follows a @ts-expect-error.
func typeCheck(t *testing.T, api *codemode.API, program string) {
	t.Helper()
	tsc, dir := testkit.NodeTool(t, "tsc"), t.TempDir()
	for name, text := range map[string]string{
		"api.d.ts":      api.Declarations(),
		"program.ts":    "export {};\n" + program,
		"tsconfig.json": `{"compilerOptions": {"strict": true, "noEmit": true, "target": "es2022", "module": "es2022", "lib": ["es2022"], "types": []}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), tsc)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("tsc: %v\n%.4000s", err, out)
	}
}
