package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"weak"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
	"github.com/paddock-sandbox/paddock/snapshot"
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

func briefly(args toolArgs) string { return fmt.Sprintf("%.200s", fmt.Sprint(args)) }

func (u toolUser) expect(isError bool, tool string, args toolArgs, parts []string) agent.Output {
	u.Helper()
	out := u.call(tool, args)
	if out.IsError != isError {
		u.Fatalf("%s %s: IsError is %v:\n%.2000s", tool, briefly(args), out.IsError, out.Text)
	}
	for _, part := range parts {
		if !strings.Contains(out.Text, part) {
			u.Errorf("%s %s: want %q in:\n%.2000s", tool, briefly(args), part, out.Text)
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
		u.Errorf("%s %s:\ngot  %.2000q\nwant %.2000q", tool, briefly(args), out.Text, want)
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

func TestBuiltinsInAProgram(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{}, agent.CodeMode(agent.CodeModeConfig{GuestPath: localtest.Config(t).GuestPath}))
	u.ok("execute", toolArgs{"code": `
		const {files} = await sandbox.apply_patch({patch: "*** Begin Patch\n*** Add File: a\n+one\n*** End Patch"})
		const {exit_code, output} = await sandbox.exec_command({cmd: "cat a; exit 2", yield_time_ms: 30000})
		const {text} = await sandbox.read_file({path: "a"})
		const {entries} = await sandbox.list_dir()
		const {matches} = await sandbox.grep_files({pattern: "n"})
		const {value} = await sandbox.run_code({code: "{'n': [42]}"})
		const {tables} = await sandbox.run_code({language: "sql", code: "SELECT 7"})
		await sandbox.exec_command({cmd: "printf 'caf\\351' > $(printf 'z\\377')", yield_time_ms: 30000})
		const odd = [(await sandbox.grep_files({pattern: "caf"})).matches[0].text, (await sandbox.list_dir()).entries[1].path]
		const thrown = await sandbox.read_file({path: "b"}).catch(e => e.name)
		return [files[0].op, exit_code + 1, output.trim(), text.length, entries[0].size, matches[0].line, value.n[0], tables[0].rows[0][0] + 1, thrown, odd].join()`,
	}, "add,3,one,4,4,1,42,8,ToolError,caf\uFFFD,z\uFFFD")
}

func TestWhatBuiltinsDeclare(t *testing.T) {
	var parallel []string
	for _, tool := range slices.Concat(agent.Shell().Tools, agent.Filesystem().Tools, agent.Interpreter().Tools) {
		if !tool.Idempotent || strings.Contains(string(tool.InputSchema), "anyOf") {
			t.Errorf("%s: idempotent is %v, and the schema %s", tool.Name, tool.Idempotent, tool.InputSchema)
		} else if tool.Parallel {
			parallel = append(parallel, tool.Name)
		}
	}
	if got := strings.Join(parallel, " "); got != "read_file list_dir grep_files view_image" {
		t.Errorf("got %s", got)
	}
}

// disposable is a back end with only commands and files, whose last machine can be taken away.
type disposable struct {
	sandbox.Backend
	last sandbox.Instance
}

func (d *disposable) Start(ctx context.Context, spec sandbox.Spec) (_ sandbox.Instance, err error) {
	d.last, err = d.Backend.Start(ctx, spec)
	return struct{ sandbox.Instance }{d.last}, err
}

func TestBuiltinsAfterALossAndAClose(t *testing.T) {
	t.Parallel()
	kit, _ := agent.Compose(agent.Shell(), agent.Filesystem(), agent.Interpreter())
	store, err := snapshot.Open(snapshot.Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	backend := &disposable{Backend: localtest.Backend(t)}
	sb, err := sandbox.Open(t.Context(), backend, sandbox.Config{Snapshots: sandbox.SnapshotConfig{Store: store}})
	if err != nil {
		t.Fatal(err)
	}
	u := toolUser{t, kit, sb}
	id := u.session("touch ready; sleep 1000", false)
	u.ok("run_code", toolArgs{"code": "x = 1"})

	_ = backend.last.Close()
	testkit.Eventually(t, "the loss is noticed", func() bool { return sb.Restarts() == 1 })
	if _, err := kit.Call(t.Context(), sb, "list_dir", nil); !errors.As(err, new(*sandbox.LostError)) {
		t.Errorf("got %v", err)
	}
	if again := u.session("touch ready; sleep 1000", false); again == id {
		t.Errorf("the id %d was given twice", id)
	}
	u.fails("write_stdin", toolArgs{"session_id": id, "kill": true}, "has ended")
	u.fails("run_code", toolArgs{"code": "x"}, "no variables of earlier calls")

	if err := sb.Close(); err != nil {
		t.Fatal(err)
	}
	for tool, args := range map[string]string{
		"exec_command": `{"cmd":"ls"}`, "write_stdin": `{"session_id":1}`, "read_file": `{"path":"a"}`, "list_dir": `{}`,
		"grep_files": `{"pattern":"a"}`, "apply_patch": `{"patch":"a"}`, "view_image": `{"path":"a"}`, "run_code": `{"code":"1"}`,
	} {
		if _, err := kit.Call(t.Context(), sb, tool, []byte(args)); !errors.Is(err, sandbox.ErrClosed) {
			t.Errorf("%s: got %v", tool, err)
		}
	}
	gone := weak.Make(sb)
	u.sb, backend.last = nil, nil
	testkit.Eventually(t, "the tools have let go of the sandbox", func() bool {
		runtime.GC()
		return gone.Value() == nil
	})
	runtime.KeepAlive(kit)
}
