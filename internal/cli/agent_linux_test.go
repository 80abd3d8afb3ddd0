package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

// agentShell is a shell with a store, a scripted model, and the flags of one task.
type agentShell struct {
	snapshotShell
	model *modeltest.Server
	name  string
	flags []string
}

func newAgentShell(t *testing.T, provider string, script func(modeltest.Request) modeltest.Reply, flags ...string) *agentShell {
	s := &agentShell{snapshotShell: newSnapshotShell(t), model: modeltest.New(t, script), name: strings.ReplaceAll(t.Name(), "/", "-")}
	variable := map[bool]string{true: "ANTHROPIC_API_KEY", false: "OPENAI_API_KEY"}[provider == modeltest.Anthropic]
	s.env = append(s.env, "PADDOCK_URL=", "PADDOCK_PROXY=", "OPENAI_API_KEY=", "ANTHROPIC_API_KEY=", variable+"="+modeltest.Key)
	s.flags = append([]string{"agent", "--name", s.name, "--provider", provider, "--model", "m", "--base-url", s.model.BaseURL(provider)}, flags...)
	t.Cleanup(func() { s.run("", "sandbox", "rm", s.name) })
	return s
}

func (s *agentShell) line(more ...string) []string { return slices.Concat(s.flags, more) }

// agent runs the task, and checks its status and a part of each output.
func (s *agentShell) agent(want ending, more ...string) ending {
	s.t.Helper()
	e := s.run("", s.line(more...)...)
	if e.wantParts(s.t, want); s.t.Failed() {
		s.t.FailNow()
	}
	return e
}

// follow runs the last command of a kind that an output suggests, as a user would paste it.
func (s *agentShell) follow(output, command string) ending {
	s.t.Helper()
	i := strings.LastIndex(output, command)
	if i < 0 {
		s.t.Fatalf("there is no %q in:\n%s", command, output)
	}
	line, _, _ := strings.Cut(output[i:], "\n")
	var stdout, stderr strings.Builder
	paddock, cmd := s.command(), exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env = s.dir, append(paddock.Env, "PATH="+filepath.Dir(paddock.Path)+":"+os.Getenv("PATH"))
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return ending{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func sh(command string) modeltest.Reply {
	return modeltest.Use("exec_command", map[string]any{"cmd": command, "yield_time_ms": 30000, "login": false})
}

// echoing gives its replies, and then answers with the last result.
func echoing(replies ...modeltest.Reply) func(modeltest.Request) modeltest.Reply {
	return func(req modeltest.Request) modeltest.Reply {
		if req.Turn() < len(replies) {
			return replies[req.Turn()]
		} else if results := req.Last().Results; len(results) > 0 {
			return modeltest.Say(results[0].Text)
		}
		return modeltest.Say("You said: " + req.Last().Text)
	}
}

type printedTask struct {
	Name, Status, Prompt, Answer, Snapshot, Error string
	Turns                                         int
	Changes                                       []struct{ Path, Kind string }
	Interruptions                                 []struct{ ID, Function string }
}

func (e ending) task(t *testing.T) (task printedTask) {
	t.Helper()
	if err := json.Unmarshal([]byte(e.stdout), &task); err != nil {
		t.Fatalf("%v in %+v", err, e)
	}
	return task
}

func TestAgentWithEachProvider(t *testing.T) {
	for _, provider := range modeltest.Protocols() {
		t.Run(provider, func(t *testing.T) {
			step := sh(`tr a-z A-Z <in.txt >out.txt; printf '%s\n\033[2Jpaddock: made\n' "$MODE"`)
			step.Text = "Let me see.\npaddock: \x1b]0;forged\a"
			s := newAgentShell(t, provider, modeltest.Turns(step, modeltest.Say("Done \x1b[31mnow.")), "--copy", "in.txt", "-e", "MODE=fast", "--instructions", "Be brief.", "--store", "other store")
			s.write("in.txt", "text\n")
			e := s.agent(ending{"Done \\u001b[31mnow.\n\nChanged files:\nA out.txt\n", "| Let me see.\n| paddock: \\u001b]0;forged\\u0007\n> exec_command {", 0}, "Shout.")
			if strings.Contains(e.stdout+e.stderr, "\x1b") || !strings.Contains(e.stderr, "\n    fast\n    \\u001b[2Jpaddock: made\n") {
				t.Errorf("got %+v", e)
			}
			if first := s.model.Requests()[0]; first.Protocol != provider || first.Last().Text != "Shout." || !strings.HasSuffix(first.Instructions, "Be brief.") || slices.Contains(first.Tools, "execute") {
				t.Errorf("the first request is %s", first.Body)
			}
			s.follow(strings.Replace(e.stdout, ":PATH", ":out.txt", 1), "paddock sandbox cp").wantParts(t, ending{})
			s.follow(e.stdout, "paddock snapshot export").wantParts(t, ending{})
			s.follow("cat out.txt; tar -xOf "+s.name+".tar --wildcards '*out.txt'", "cat").wantParts(t, ending{"TEXT\nTEXT\n", "", 0})
			if again := s.agent(ending{}, "Shout."); again.stdout != e.stdout || len(s.model.Requests()) != 2 {
				t.Errorf("a completed task gave %+v, after %d requests", again, len(s.model.Requests()))
			}
		})
	}
}

func TestAgentLimitsSkillsAndTheTaskCommands(t *testing.T) {
	s := newAgentShell(t, modeltest.Chat, echoing(modeltest.Use("execute", map[string]any{"code": `return (await sandbox.exec_command({cmd: 'echo 42 | tee n'})).output`})),
		"--code-mode", "--skills", "skills", "--max-reply-tokens", "777")
	if err := os.MkdirAll(filepath.Join(s.dir, "skills/count"), 0o700); err != nil {
		t.Fatal(err)
	}
	s.write("skills/count/SKILL.md", "---\nname: count\ndescription: Counts to forty-two.\n---\nUse echo.\n")
	stopped := s.agent(ending{"", "a higher --max-turns", 1}, "--json", "--max-turns", "1", "Count.").task(t)
	if first := s.model.Requests()[0]; stopped.Status != "unfinished" || !strings.Contains(stopped.Error, "1 of 1 turns") || first.MaxTokens != 777 || !strings.Contains(string(first.Body), "Counts to forty-two.") {
		t.Errorf("got %+v after %s", stopped, first.Body)
	}
	s.agent(ending{"", "it has not finished its prompt", 2}, "Another.")
	s.agent(ending{"", "of 5 tokens", 1}, "--max-tokens", "5")
	done := s.agent(ending{}, "--json")
	if task := done.task(t); task.Status != "completed" || !strings.Contains(task.Answer, "42") || len(task.Changes) != 1 || task.Changes[0].Path != "n" || task.Turns != 2 {
		t.Errorf("got %+v", task)
	}
	s.prints(strings.TrimSpace(done.stdout), "task", "show", s.name, "--json")
	s.run("", "task", "show", s.name, "--steps").wantParts(t, ending{"Prompt: Count.\nStatus: completed", "# Count.\n> execute {", 0})
	if e := s.agent(ending{"", "image cannot be changed", 1}, "--image", "./absent.tar", "And now?"); e.stdout != "" {
		t.Errorf("a prompt that could not begin got the answer %q", e.stdout)
	}
	s.run("And now?\n", s.line("-")...).wantParts(t, ending{"No files have changed.", "| You said: And now?", 0})
	s.run("", "task", "ls").wantParts(t, ending{s.name + "  completed", "", 0})
	s.says(1, "task absent: there is no such task", "task", "rm", "absent", s.name)
	s.prints("[]", "task", "ls", "--json")
	s.says(1, "there is no such task", "task", "show", s.name)
}

func TestAgentRefusesBadInputBeforeAnyWork(t *testing.T) {
	s := newAgentShell(t, modeltest.Responses, modeltest.Turns())
	s.configure("down.json", map[string]any{"command": testkit.Build(t, "internal/mcpclient/testserver"), "args": []string{"-crash", "no luck"}})
	for args, why := range map[string]string{
		"": "no prompt to start one", "do this": "as one argument", "--name= x": "--name is required", "--name ../x x": "name",
		"--model= x": "--model is required", "--provider moon x": "one of: openai", "--base-url= x": "--base-url is empty", "--base-url ftp://127.0.0.1 x": "URL",
		"--max-turns 0 x": "above 0", "--context-tokens 5 x": "2,000", "--ask exec_comand x": "fits no tool", "--skills absent x": "--skills",
		"--copy absent x": "--copy absent", "--policy absent x": "--policy", "--mcp absent x": "--mcp", "-e A x": "NAME=VALUE", "-": "the task is empty",
		"--approve a x": "no interruption", "--approve all --deny all x": "answered twice", "--answer a=no x": "ID=JSON",
		"--model-secret KEY x": "is for a server",
	} {
		s.agent(ending{"", why, 2}, strings.Fields(args)...)
	}
	s.agent(ending{"", "the MCP server store is not available", 1}, "--mcp", "down.json", "x")
	// Should the check fail, the request goes to this test's server as its proxy, and no further.
	s.env = append(s.env, "OPENAI_API_KEY=", "HTTPS_PROXY="+s.model.BaseURL(modeltest.Anthropic), "NO_PROXY=", "no_proxy=")
	s.says(2, "needs a key in OPENAI_API_KEY", "agent", "--name", s.name, "--provider", "openai", "--model", "m", "x")
	s.says(1, "", "sandbox", "inspect", s.name)
	s.prints("[]", "task", "ls", "--json")

	keyless := modeltest.NewKeyless(t, modeltest.Turns(modeltest.Say("No key.")))
	s.agent(ending{"No key.", "", 0}, "--provider", "openai-chat", "--base-url", keyless.BaseURL(modeltest.Chat), "x")
}
