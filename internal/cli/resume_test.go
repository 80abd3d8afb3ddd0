package cli_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// withStore gives the shell an mcp.json with a real server called store.
func withStore(t *testing.T) shell {
	s := newShell(t)
	s.configure("mcp.json", map[string]any{"command": testkit.Build(t, "internal/mcpclient/testserver"), "env": map[string]string{"EFFECTS": "effects"}})
	return s
}

func (s shell) configure(file string, store map[string]any) string {
	data, _ := json.Marshal(map[string]any{"mcpServers": map[string]any{"store": store}})
	return s.write(file, string(data))
}

func (s shell) effects() string {
	data, _ := os.ReadFile(filepath.Join(s.dir, "effects"))
	return strings.Join(slices.Sorted(strings.FieldsSeq(string(data))), " ")
}

func (s shell) wantEffects(want string) {
	s.t.Helper()
	if got := s.effects(); got != want {
		s.t.Errorf("the effects are %q, want %q", got, want)
	}
}

// pause expects the command to pause, and saves what it printed.
func (s shell) pause(file string, args ...string) printed {
	s.t.Helper()
	e := s.run("", append(args, "--json")...)
	s.write(file, e.stdout)
	p := e.json(s.t, 3)
	if p.Status != "interrupted" || p.Continuation == "" || len(p.Interruptions) == 0 {
		s.t.Fatalf("got %+v", e)
	}
	return p
}

func (s shell) refused(why string, args ...string) {
	s.t.Helper()
	if p := s.run("", append(args, "--json")...).json(s.t, 1); p.Error.Code != "continuation" || !strings.Contains(p.Error.Message, why) {
		s.t.Errorf("%q: got %+v, want %q", args, p.Error, why)
	}
}

const threeRefunds = `return await Promise.all(['a', 'b', 'c'].map(id => store.refund({id}).then(r => r.refunded, e => e.name + ': ' + e.message)))`

func TestApproveDenyAndResolve(t *testing.T) {
	s := withStore(t)
	one := s.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "store.refund*", "-e", threeRefunds)
	first := one.Interruptions[0]
	if got := fmt.Sprintf("%d %s %s %s", len(one.Interruptions), first.Function, first.Arguments, first.Payload); got != `3 store.refund [{"id":"a"}] {"kind":"approval","rule":"store.refund*"}` {
		t.Errorf("got %s", got)
	}
	for _, args := range [][]string{
		{}, {"--approve", "nope"}, {"--approve", first.ID, "--deny", first.ID}, {"--approve", "all", "--deny", "all"},
		{"--resolve", first.ID}, {"--resolve", first.ID + `="yes"`}, {"--resolve", "all=true"},
	} {
		if e := s.run("", append([]string{"resume", "1.json"}, args...)...); e.status != 2 {
			t.Errorf("%q: got %+v", args, e)
		}
	}
	s.wantEffects("")

	two := s.pause("2.json", "resume", "1.json", "--mcp", "mcp.json", "--resolve", first.ID+`={"approved":false,"reason":"too late"}`)
	if len(two.Interruptions) != 2 || two.Interruptions[0].ID != one.Interruptions[1].ID {
		t.Errorf("got %+v", two.Interruptions)
	}
	s.refused("already been resumed, and the run then paused again", "resume", "1.json", "--approve", "all")
	if again := s.pause("again.json", "resume", "1.json", "--recall"); again.Continuation != two.Continuation {
		t.Error("--recall gave another continuation")
	}
	done := s.run("", "resume", "2.json", "--json", "--approve", "all", "--deny", two.Interruptions[1].ID).json(t, 0)
	if want := `["DeniedError: the call to store.refund was denied: too late","b","DeniedError: the call to store.refund was denied"]`; string(done.Value) != want {
		t.Errorf("got %s", done.Value)
	}
	s.wantEffects("b")
	if info, err := os.Stat(filepath.Join(s.dir, "home", "keys")); err != nil || os.PathSeparator == '/' && info.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", info, err)
	}
}

func TestRulesAreSealed(t *testing.T) {
	s := withStore(t)
	s.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "store.refund", "-e",
		`await store.refund({id: 'a'}); await store.get_sum({a: 1, b: 2}); await store.refund({id: 'b'}); return await store['get-sum']({a: 2, b: 3})`)
	// The rule names the tool, and the program uses its alias.
	steps := []string{"store.get_sum", "store.refund", "store.get-sum"}
	args := []string{"--ask", "store.get-sum"}
	for i, want := range steps {
		p := s.pause(fmt.Sprint(i+2, ".json"), append([]string{"resume", fmt.Sprint(i+1, ".json"), "--approve", "all"}, args...)...)
		if args = nil; p.Interruptions[0].Function != want {
			t.Fatalf("pause %d is for %s", i+2, p.Interruptions[0].Function)
		}
	}
	if e := s.run("", "resume", "4.json", "--approve", "all"); e.status != 0 || !strings.Contains(e.stdout, "5") {
		t.Errorf("got %+v", e)
	}
	s.wantEffects("a b")
}

func TestResumeRefusesWhatHasChanged(t *testing.T) {
	s := withStore(t)
	p := s.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "*", "-e", `return await store.refund({id: 'a'})`)
	server := testkit.Build(t, "internal/mcpclient/testserver")
	s.refused(`"store" is not as it was`, "resume", "1.json", "--approve", "all", "--mcp", s.configure("other.json", map[string]any{"command": server, "args": []string{"-x"}}))
	s.refused("changed or cut", "resume", s.write("cut.json", `{"continuation":"`+p.Continuation[:len(p.Continuation)-4]+`"}`), "--approve", "all")
	newShell(t).refused("key that is not configured", "resume", filepath.Join(s.dir, "1.json"), "--approve", "all")
	for _, content := range []string{"", "nonsense", `{"status":"completed"}`} {
		if e := s.run("", "resume", s.write("bad.json", content), "--approve", "all"); e.status != 2 {
			t.Errorf("%q: got %+v", content, e)
		}
	}
	s.wantEffects("")

	// Only the continuation counts, however the file was saved or edited.
	saved, _ := os.ReadFile(filepath.Join(s.dir, "1.json"))
	s.write("edited.json", inUTF16(strings.ReplaceAll(string(saved), `"id":"a"`, `"id":"forged"`)))
	s.run("", "resume", "edited.json", "--approve", "all", "--json").json(t, 0)
	s.wantEffects("a")
}

func TestPauseWithoutJSONOrTerminalLosesNothing(t *testing.T) {
	s := withStore(t)
	e := s.run("", "run", "--mcp", "mcp.json", "--ask", "store.refund", "--ask", "stor.*", "-e", `return await store.refund({id: 'a'})`)
	if e.status != 3 || !strings.Contains(e.stderr, `store.refund({"id":"a"})`) || !strings.Contains(e.stderr, `--ask "stor.*" matches no function`) {
		t.Errorf("got %+v", e)
	}
	if e = s.run(e.stdout, "resume", "-", "--approve", "all"); e.status != 0 {
		t.Errorf("got %+v", e)
	}
	s.wantEffects("a")
}

func TestStreamableHTTPServer(t *testing.T) {
	s := newShell(t)
	server := exec.Command(testkit.Build(t, "internal/mcpclient/testserver"), "-http")
	server.Env = []string{"EFFECTS=" + filepath.Join(s.dir, "effects")}
	stdout, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	url, _ := bufio.NewReader(stdout).ReadString('\n')
	s.configure("mcp.json", map[string]any{"url": strings.TrimSpace(url)})
	s.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "store.refund", "-e", `const e = await store.echo({n: 2n ** 70n}); await store.refund({id: 'a'}); return e.n + 1n`)
	if p := s.run("", "resume", "1.json", "--json", "--approve", "all").json(t, 0); string(p.Value) != "1180591620717411303425" {
		t.Errorf("got %s", p.Value)
	}
	s.wantEffects("a")
}

func TestSimultaneousResumes(t *testing.T) {
	s := withStore(t)
	s.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "*", "-e", `return await store.refund({id: 'a', delayMs: 100})`)
	var wg sync.WaitGroup
	statuses := make([]int, 12)
	for i := range statuses {
		wg.Go(func() { statuses[i] = s.run("", "resume", "1.json", "--approve", "all").status })
	}
	wg.Wait()
	if slices.Sort(statuses); statuses[0] != 0 || statuses[1] != 1 || statuses[11] != 1 {
		t.Errorf("the statuses are %v", statuses)
	}
	s.wantEffects("a")
}

func TestKilledResumeIsTakenUpAgain(t *testing.T) {
	s := withStore(t)
	s.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "store.echo", "-e",
		`await store.echo(); await store.refund({id: 'a'}); return await store.refund({id: 'b', delayMs: 60000}).catch(e => e.message)`)
	first := s.command("resume", "1.json", "--approve", "all")
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the second refund runs", func() bool { return s.effects() == "a b" })
	_, _ = first.Process.Kill(), first.Wait()
	p := s.run("", "resume", "1.json", "--approve", "all", "--json").json(t, 0)
	if !strings.HasPrefix(string(p.Value), `"outcome unknown: store.refund`) || p.Calls[2].Status != "unknown" {
		t.Errorf("got %s and %v", p.Value, p.Calls)
	}
	s.wantEffects("a b")
}

func TestResumeWaitsForAServerThatIsDown(t *testing.T) {
	s, server := newShell(t), testkit.Build(t, "internal/mcpclient/testserver")
	link := filepath.Join(s.dir, filepath.Base(server))
	setUp := func() {
		if err := os.Link(server, link); err != nil {
			t.Fatal(err)
		}
	}
	config, _ := json.Marshal(map[string]any{"mcpServers": map[string]any{
		"store": map[string]any{"command": server, "env": map[string]string{"EFFECTS": "effects"}}, "mail": map[string]any{"command": link},
	}})
	setUp()
	s.pause("1.json", "run", "--mcp", s.write("mcp.json", string(config)), "--ask", "store.*", "-e", `await store.refund({id: 'a'}); return mail.echo()`)
	if err := os.Remove(link); err != nil {
		t.Fatal(err)
	}
	s.refused("mail is not available", "resume", "1.json", "--approve", "all")
	s.wantEffects("")
	setUp()
	s.run("", "resume", "1.json", "--approve", "all", "--json").json(t, 0)
	s.wantEffects("a")
}
