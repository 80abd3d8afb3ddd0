package mcpserver

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

// newSandboxSite has the store, and the home that all tests of sandboxes share.
func newSandboxSite(t *testing.T) site {
	localtest.Backend(t)
	s, config := newSite(t, object{"store": store(t)}), localtest.Config(t)
	check(t, os.Symlink(config.Dir, filepath.Join(s.dir, "home")))
	t.Setenv("PADDOCK_GUEST", config.GuestPath)
	return s
}

func (s site) serveSandbox(options *mcp.ClientOptions, flags ...string) model {
	return connect(s.t, &mcp.CommandTransport{Command: s.command("paddock", append([]string{"mcp", "--sandbox"}, flags...)...)}, options)
}

func (m model) sh(command string) string {
	m.t.Helper()
	return m.call("exec_command", object{"cmd": command, "yield_time_ms": 30000, "login": false})
}

func TestSandboxTools(t *testing.T) {
	s := newSandboxSite(t)
	var picture bytes.Buffer
	check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 3, 2))))
	check(t, os.WriteFile(filepath.Join(s.dir, "a.png"), picture.Bytes(), 0o600))
	m := s.serveSandbox(nil, "--name", "tools", "--copy", "a.png", "-e", "MODE=fast")
	list, err := m.ListTools(t.Context(), nil)
	check(t, err)
	for _, name := range []string{"exec_command", "write_stdin", "apply_patch", "view_image", "run_code", "execute"} {
		if !slices.ContainsFunc(list.Tools, func(tool *mcp.Tool) bool { return tool.Name == name }) {
			t.Errorf("there is no tool %s", name)
		}
	}
	want(t, m.call("exec_command", object{"cmd": 7}), "error: exec_command:", "cmd")
	want(t, m.search("run a command"), "exec_command(")
	s.cli(1, "sandbox", "inspect", "tools") // it has not been used yet

	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() { m.sh("echo $MODE >>/tmp/log") })
	}
	calls.Wait()
	want(t, m.execute(`return (await sandbox.exec_command({cmd: 'paste -s /tmp/log | tee kept'})).output`), "fast\tfast\tfast")
	for tool, args := range map[string]object{"view_image": {"path": "a.png"}, "execute": {"code": `return await sandbox.view_image({path: 'a.png'})`}} {
		result, err := m.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		check(t, err)
		if got, ok := result.Content[len(result.Content)-1].(*mcp.ImageContent); !ok || got.MIMEType != "image/png" || !bytes.Equal(got.Data, picture.Bytes()) {
			t.Errorf("%s gave no image: %s", tool, m.text(result))
		}
	}

	check(t, m.Close())
	if out, _ := s.cli(0, "sandbox", "inspect", "tools"); !strings.Contains(out, `"inUse": false`) || !strings.Contains(out, "lastSnapshot") {
		t.Errorf("the sandbox was not closed with the server: %s", out)
	}
	m = s.serveSandbox(nil, "--name", "tools")
	want(t, m.sh("cat kept"), "fast\tfast\tfast")
}

func TestASandboxThatEndedOrFailedIsOpenedAgain(t *testing.T) {
	s := newSandboxSite(t)
	m := s.serveSandbox(nil, "--name", "again", "--idle", "1s")
	m.sh("echo kept >file")
	testkit.Eventually(t, "the sandbox is closed", func() bool {
		out, _ := s.cli(0, "sandbox", "inspect", "again")
		return strings.Contains(out, `"inUse": false`)
	})
	want(t, m.sh("cat file"), "kept\n", "has been started again")

	check(t, os.WriteFile(filepath.Join(s.dir, "m.yaml"), []byte("entries: {a: {type: local_file, src: hush}}"), 0o600))
	m = s.serveSandbox(nil, "--manifest", "m.yaml")
	want(t, m.sh("cat a"), "error: The sandbox could not be started")
	want(t, m.execute(`await sandbox.exec_command({cmd: 'cat a'})`), "could not be started")
	check(t, os.WriteFile(filepath.Join(s.dir, "hush"), []byte("found"), 0o600))
	want(t, m.sh("cat a"), "found")
}

const touchInAProgram = `await store.refund({id: 'a'}); return (await globalThis.sandbox['exec_' + 'command']({cmd: 'echo program >>log'})).exit_code`

func (m model) log() string { return m.call("read_file", object{"path": "log"}) }

func TestARuleHoldsDirectlyAndInAProgram(t *testing.T) {
	for _, rule := range []string{"exec_command", "sandbox.exec*"} {
		s, replies, questions := newSandboxSite(t), make(chan *mcp.ElicitResult, 1), make(chan string, 4)
		m := s.serveSandbox(asking(func(p *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			questions <- p.Message
			return <-replies, nil
		}), "--mcp", "mcp.json", "--ask", rule)
		want(t, m.search(""), "store", "sandbox")
		replies <- &mcp.ElicitResult{Action: "accept", Content: object{"approve": false}}
		want(t, m.sh("echo direct >>log"), "error: The call to exec_command was denied")
		replies <- &mcp.ElicitResult{Action: "decline"}
		want(t, m.execute(touchInAProgram), "DeniedError")
		want(t, m.log(), "error: ", "no such file")

		yes := &mcp.ElicitResult{Action: "accept", Content: object{"approve": true}}
		replies <- yes
		m.sh("echo direct >>log")
		replies <- yes
		m.execute(touchInAProgram)
		want(t, m.log(), "direct", "program")
		want(t, <-questions+<-questions, `exec_command({"cmd":"echo direct >>log"`, `sandbox.exec_command({"cmd":"echo program >>log"})`)
		s.wantEffects("a a")
	}
}

var resumeID = regexp.MustCompile(`paddock resume (\w+)`)

func TestWithoutElicitationACallWaitsForATerminal(t *testing.T) {
	s := newSandboxSite(t)
	m := s.serveSandbox(nil, "--mcp", "mcp.json", "--ask", "exec_command", "--ask", "store.refund")
	answer := func(reply, how string) string {
		t.Helper()
		id := parkedID(t, reply)
		want(t, m.pickUp(id), "is parked")
		s.cli(0, "resume", resumeID.FindStringSubmatch(reply)[1], how, "all")
		return m.pickUp(id)
	}
	want(t, answer(m.sh("echo denied >>log"), "--deny"), "error: The call to exec_command was denied")
	direct := m.sh("echo direct >>log; echo made")
	listed, _ := s.cli(0, "approvals")
	want(t, listed, "echo direct")
	want(t, answer(direct, "--approve"), "made")
	want(t, m.pickUp(parkedID(t, direct)), "made")
	if got := answer(answer(m.execute(touchInAProgram), "--approve"), "--approve"); got != "0" {
		t.Errorf("got %s", got)
	}
	if log := m.log(); strings.Count(log, "direct") != 1 || strings.Count(log, "program") != 1 || strings.Contains(log, "denied") {
		t.Errorf("the log is:\n%s", log)
	}

	// Only a run that needs no sandbox outlives the server.
	lost, kept := m.sh("echo lost"), m.execute(`return await store.refund({id: 'b'})`)
	check(t, m.Close())
	if listed, _ := s.cli(0, "approvals"); strings.Contains(listed, "echo lost") {
		t.Errorf("a call of a server that has ended is listed:\n%s", listed)
	}
	m = s.serveSandbox(nil, "--mcp", "mcp.json")
	want(t, m.pickUp(parkedID(t, lost)), "error: there is no run")
	want(t, answer(kept, "--approve"), "refunded")
	s.wantEffects("a b")
}

func TestSandboxFlags(t *testing.T) {
	s := newSandboxSite(t)
	s.configure(object{"sandbox": store(t)})
	for args, why := range map[string]string{
		"--name x": "--name needs --sandbox", "--sandbox-memory 1GiB": "--sandbox-memory needs --sandbox", "--sandbox --name=": "--name is empty",
		"--sandbox --idle 0": "above 0", "--sandbox --ask exec_comand": "fits no tool", "--sandbox --mcp mcp.json": "rename it",
		"--sandbox --policy absent": "--policy", "--sandbox --root": "does not apply", "--sandbox --memory 5GiB": "at most 4GiB",
	} {
		_, stderr := s.cli(2, append([]string{"mcp"}, strings.Fields(args)...)...)
		want(t, stderr, why)
	}
}
