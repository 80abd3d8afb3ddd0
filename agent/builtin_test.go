package agent_test

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// toolArgs are a model's arguments.
type toolArgs = map[string]any

// toolUser calls tools as a model would.
type toolUser struct {
	*testing.T
	kit *agent.Kit
	sb  *sandbox.Sandbox
}

func newToolUser(t *testing.T, c sandbox.Config, more ...agent.Capability) toolUser {
	t.Helper()
	kit, err := agent.Compose(append(more, agent.Shell(), agent.Filesystem(), agent.Interpreter())...)
	if err != nil {
		t.Fatal(err)
	}
	return toolUser{t, kit, localtest.Open(t, c)}
}

func (u toolUser) sh(script string) string {
	u.Helper()
	return localtest.Sh(u.T, u.sb, script)
}

func (u toolUser) call(tool string, args toolArgs) agent.Output {
	u.Helper()
	text, _ := json.Marshal(args)
	out, err := u.kit.Call(u.Context(), u.sb, tool, text)
	if err != nil {
		u.Fatalf("%s %.200s: %v", tool, text, err)
	}
	return out
}

func (u toolUser) expect(isError bool, tool string, args toolArgs, parts []string) agent.Output {
	u.Helper()
	out := u.call(tool, args)
	if out.IsError != isError {
		u.Fatalf("%s %.200v: IsError is %v:\n%.2000s", tool, args, out.IsError, out.Text)
	}
	for _, part := range parts {
		if !strings.Contains(out.Text, part) {
			u.Errorf("%s %.200v: want %q in:\n%.2000s", tool, args, part, out.Text)
		}
	}
	return out
}

// ok makes a call that must succeed, with all the parts in its text.
func (u toolUser) ok(tool string, args toolArgs, parts ...string) agent.Output {
	u.Helper()
	return u.expect(false, tool, args, parts)
}

// fails makes a call that must go back to the model as an error.
func (u toolUser) fails(tool string, args toolArgs, parts ...string) agent.Output {
	u.Helper()
	return u.expect(true, tool, args, parts)
}

// gives makes a call that must succeed with exactly this text.
func (u toolUser) gives(tool string, args toolArgs, want string) agent.Output {
	u.Helper()
	out := u.ok(tool, args)
	if out.Text != want {
		u.Errorf("%s %.200v:\ngot  %.2000q\nwant %.2000q", tool, args, out.Text, want)
	}
	return out
}

// valueIs compares what a program would get with JSON.
func (u toolUser) valueIs(out agent.Output, want string) {
	u.Helper()
	if got, _ := json.Marshal(out.Value); string(got) != want {
		u.Errorf("the value is\n%.2000s, want\n%s", got, want)
	}
}

var runningAs = regexp.MustCompile(`(?m)^Process running with session ID (\d+)$`)

func sessionIn(out agent.Output) (id int) {
	if m := runningAs.FindStringSubmatch(out.Text); m != nil {
		id, _ = strconv.Atoi(m[1])
	}
	return id
}

func outputIn(out agent.Output) string {
	_, text, _ := strings.Cut(out.Text, "\nOutput:\n")
	return text
}

// exec runs a command that must end with status 0, and returns its output.
func (u toolUser) exec(args toolArgs) string {
	u.Helper()
	args["yield_time_ms"] = 30000
	return outputIn(u.ok("exec_command", args, "Process exited with code 0\n"))
}

func TestEachBuiltinWorks(t *testing.T) {
	u := newToolUser(t, sandbox.Config{})
	u.gives("apply_patch", toolArgs{"patch": "*** Begin Patch\n*** Add File: a.txt\n+one\n+two\n*** End Patch"}, "Success. Updated the following files:\nA a.txt\n")
	u.gives("read_file", toolArgs{"path": "a.txt"}, "     1\tone\n     2\ttwo\n")
	u.gives("list_dir", toolArgs{}, "a.txt (8 bytes)\n")
	u.gives("grep_files", toolArgs{"pattern": `t\w+`}, "a.txt:2:two\n")
	u.gives("run_code", toolArgs{"code": "len(open('a.txt').read())"}, "8")
	if got := u.exec(toolArgs{"cmd": "wc -l < a.txt"}); got != "2\n" {
		t.Errorf("got %q", got)
	}
}
