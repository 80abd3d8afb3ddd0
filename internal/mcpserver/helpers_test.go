package mcpserver

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/mcpclient"
	"github.com/paddock-sandbox/paddock/internal/mcpclient/toolbox"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/script"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type object = map[string]any

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

// site is a folder with an mcp.json and a home, in which the real paddock runs.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T, servers object) site {
	s := site{t, t.TempDir()}
	s.configure(servers)
	return s
}

func (s site) configure(servers object) {
	data, _ := json.Marshal(object{"mcpServers": servers})
	check(s.t, os.WriteFile(filepath.Join(s.dir, "mcp.json"), data, 0o600))
}

// store is the test server, which notes its refunds in the site's folder.
func store(t *testing.T, flags ...string) object {
	return object{"command": testkit.Build(t, "internal/mcpclient/testserver"), "args": flags, "env": object{"EFFECTS": "effects"}}
}

func (s site) effects() string {
	data, _ := os.ReadFile(filepath.Join(s.dir, "effects")) // no file, no effects
	return strings.Join(strings.Fields(string(data)), " ")
}

func (s site) wantEffects(effects string) {
	s.t.Helper()
	if got := s.effects(); got != effects {
		s.t.Errorf("the effects are %q, want %q", got, effects)
	}
}

func (s site) command(program string, args ...string) *exec.Cmd {
	if program == "paddock" {
		program = testkit.Build(s.t, "cmd/paddock")
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "PADDOCK_API_KEY=", "PADDOCK_HOME="+filepath.Join(s.dir, "home"))
	return cmd
}

// cli runs a command to its end, and returns its standard output and error.
func (s site) cli(status int, args ...string) (string, string) {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.command("paddock", args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("%q: %v, want the status %d\n%s%s", args, err, status, &stdout, &stderr)
	}
	return stdout.String(), stderr.String()
}

var anyURL = regexp.MustCompile(`http://\S+`)

// start returns the first URL that cmd prints to standard error.
func (s site) start(cmd *exec.Cmd) string {
	s.t.Helper()
	stderr, err := cmd.StderrPipe()
	check(s.t, err)
	check(s.t, cmd.Start())
	s.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if url := anyURL.FindString(lines.Text()); url != "" {
			go io.Copy(io.Discard, stderr) //nolint:errcheck // it only keeps the pipe from filling
			return url
		}
	}
	s.t.Fatalf("%q printed no URL", cmd.Args)
	return ""
}

func (s site) listen(key string, flags ...string) string {
	cmd := s.command("paddock", append([]string{"mcp", "--mcp", "mcp.json", "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Env = append(cmd.Env, "PADDOCK_API_KEY="+key)
	return s.start(cmd)
}

// model is a client of the server.
type model struct {
	t *testing.T
	*mcp.ClientSession
}

func connect(t *testing.T, transport mcp.Transport, options *mcp.ClientOptions) model {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).Connect(t.Context(), transport, nil)
	check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return model{t, session}
}

func (s site) serve(options *mcp.ClientOptions, flags ...string) model {
	s.t.Helper()
	return connect(s.t, &mcp.CommandTransport{Command: s.command("paddock", append([]string{"mcp", "--mcp", "mcp.json"}, flags...)...)}, options)
}

// inProcess serves without the command, which has no flag for the servers' timeout.
func inProcess(t *testing.T, config toolbox.Config, servers mcpclient.Config, options *mcp.ClientOptions) model {
	t.Setenv("PADDOCK_HOME", t.TempDir())
	runner, err := script.NewRunner(script.Config{})
	check(t, err)
	t.Cleanup(func() { runner.Close() })
	config.Runner, config.Warn, config.Servers.Config = runner, t.Logf, servers
	box := toolbox.Open(config)
	t.Cleanup(box.Close)
	near, far := mcp.NewInMemoryTransports()
	_, err = New(t.Context(), AtHome(runner, box, t.Logf), box, t.Logf).mcp.Connect(t.Context(), far, nil)
	check(t, err)
	return connect(t, near, options)
}

// call returns the text of a result, after "error: " if it is one.
func (m model) call(tool string, args object) string {
	m.t.Helper()
	result, err := m.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	check(m.t, err)
	return m.text(result)
}

// text also checks what no result may hold: a continuation, or a secret, which in
// these tests contains "hush".
func (m model) text(result *mcp.CallToolResult) string {
	m.t.Helper()
	text := result.Content[0].(*mcp.TextContent).Text
	if strings.Contains(text, "pdk1.") || strings.Contains(text, "hush") {
		m.t.Errorf("the model was told too much:\n%s", text)
	}
	if result.IsError {
		return "error: " + text
	}
	return text
}

func (m model) execute(code string) string {
	m.t.Helper()
	return m.call("execute", object{"code": code})
}
func (m model) search(query string) string {
	m.t.Helper()
	return m.call("search", object{"query": query})
}
func (m model) pickUp(id string) string { m.t.Helper(); return m.call("pick_up", object{"id": id}) }

func parkedID(t *testing.T, reply string) string {
	t.Helper()
	match := regexp.MustCompile(`^Run (\w+) is parked`).FindStringSubmatch(reply)
	if match == nil {
		t.Fatalf("the run is not parked:\n%s", reply)
	}
	return match[1]
}

func asking(handle func(*mcp.ElicitParams) (*mcp.ElicitResult, error)) *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return handle(req.Params)
	}}
}

func fetch(t *testing.T, req *http.Request) int {
	t.Helper()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}
