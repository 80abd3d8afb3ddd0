package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const repository = `git init -q app && cd app
echo 'add() { echo $(($1 - $2)); }' >add.sh
echo '. ./add.sh; test "$(add 2 3)" = 5 && echo PASSED' >test.sh
git add . && git -c user.name=test -c user.email=test@example.com commit -qm start`

const fix = `*** Begin Patch
*** Update File: add.sh
@@
-add() { echo $(($1 - $2)); }
+add() { echo $(($1 + $2)); }
*** End Patch`

func TestCoder(t *testing.T) {
	localtest.Backend(t)
	dir := t.TempDir()
	run := func(stdin, program string, args ...string) (stdout, stderr string, err error) {
		var log strings.Builder
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(stdin), &log
		cmd.Env = append(os.Environ(), "PADDOCK_HOME="+localtest.Config(t).Dir, "OPENAI_API_KEY="+modeltest.Key)
		out, err := cmd.Output()
		return string(out), log.String(), err
	}
	coder := func(name string, model *modeltest.Server) (stdout, stderr string, err error) {
		return run("", testkit.Build(t, "examples/coder"), "-name", name, "-provider", "openai", "-model", "m", "-base-url", model.BaseURL("openai"),
			"-repo", "./app", "-test", "sh test.sh", "Make the tests pass.")
	}
	if _, log, err := run("", "sh", "-ec", repository); err != nil {
		t.Fatal(err, log)
	}

	if _, log, err := coder("idle", modeltest.New(t, modeltest.Turns(modeltest.Say("They pass.")))); err == nil || !strings.Contains(log, "the tests fail") {
		t.Errorf("a model that did nothing was believed: %v: %s", err, log)
	}

	test := modeltest.Use("exec_command", map[string]any{"cmd": "sh test.sh", "yield_time_ms": 30000})
	model := modeltest.New(t, modeltest.Turns(modeltest.Use("apply_patch", map[string]any{"patch": fix}), test, modeltest.Say("Fixed.")))
	diff, log, err := coder("fix", model)
	if err != nil || !strings.Contains(log, "the tests pass") || !strings.Contains(model.Requests()[2].Last().Results[0].Text, "PASSED") {
		t.Fatalf("%v: %s", err, log)
	}
	if out, log, err := run(diff, "sh", "-ec", "cd app; git apply; git status --short; sh test.sh"); err != nil || out != " M add.sh\nPASSED\n" {
		t.Errorf("%v: %s%s\nafter the diff:\n%s", err, out, log, diff)
	}
}
