package mcpclient

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/value"
	"github.com/paddock-sandbox/paddock/script/js"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func stdio(t *testing.T, flags ...string) ServerConfig {
	return ServerConfig{Command: testkit.Build(t, "internal/mcpclient/testserver"), Args: flags}
}

// serve starts the test server on loopback, and returns it with a way to kill it.
func serve(t *testing.T, flags ...string) (ServerConfig, func()) {
	t.Helper()
	cmd := exec.Command(stdio(t).Command, append(flags, "-http")...)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	kill := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	line, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	return ServerConfig{URL: strings.TrimSpace(line)}, kill
}

// eachTransport runs test on a server called srv, for each way of reaching one.
func eachTransport(t *testing.T, test func(*testing.T, *Client)) {
	for _, flags := range []string{"stdio", "stdio -modern", "http", "http -json", "http -modern"} {
		t.Run(flags, func(t *testing.T) {
			t.Setenv("EFFECTS", filepath.Join(t.TempDir(), "effects"))
			words := strings.Fields(flags)
			config := stdio(t, words[1:]...)
			if words[0] == "http" {
				config, _ = serve(t, words[1:]...)
			}
			test(t, connect(t, config))
		})
	}
}

func effects() string {
	data, _ := os.ReadFile(os.Getenv("EFFECTS")) // no file, no effects
	return strings.Join(strings.Fields(string(data)), " ")
}

func open(t *testing.T, config Config, options Options) *Client {
	c := Connect(t.Context(), config, options)
	t.Cleanup(c.Close)
	return c
}

func connect(t *testing.T, config ServerConfig) *Client {
	t.Helper()
	c := open(t, Config{"srv": config}, Options{})
	check(t, c.Failures()["srv"])
	return c
}

func find(t *testing.T, c *Client, name string) Tool {
	t.Helper()
	for _, tool := range c.Tools() {
		if tool.Name == name {
			return tool
		}
	}
	t.Fatalf("there is no tool %s; failures: %v", name, c.Failures())
	return Tool{}
}

// parse reads JSON, and nothing as undefined.
func parse(t *testing.T, text string) (raw value.Raw) {
	t.Helper()
	if text != "" {
		var err error
		raw, _, err = value.FromJSON([]byte(text), 1<<30)
		check(t, err)
	}
	return raw
}

func call(t *testing.T, c *Client, name, args string) (string, error) {
	t.Helper()
	raw, err := find(t, c, name).Call(t.Context(), parse(t, args))
	return string(value.JSON(raw)), err
}

func wantResult(t *testing.T, c *Client, name, args, want string) {
	t.Helper()
	if got, err := call(t, c, name, args); err != nil || got != want {
		t.Errorf("%s(%s) = %s, %v; want %s", name, args, got, err, want)
	}
}

type processInfo struct {
	PID   int    `json:"pid"`
	Dir   string `json:"dir"`
	Value string `json:"value"`
}

func describe(t *testing.T, c *Client, name, args string) (info processInfo) {
	t.Helper()
	raw, err := find(t, c, name).Call(t.Context(), parse(t, args))
	check(t, err)
	check(t, value.Decode(raw, &info))
	return info
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError also checks that no secret is told: the tests' all contain "hush".
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
	if strings.Contains(err.Error(), "hush") {
		t.Errorf("error %q tells a secret", err)
	}
}

func wantTransportError(t *testing.T, err error, unknown bool) {
	t.Helper()
	wantError(t, err, `server "srv"`, map[bool]string{true: "outcome is unknown", false: "was not made"}[unknown])
	visible, ok := errors.AsType[*js.Error](err)
	if !ok || visible.Cause != nil || strings.Contains(err.Error(), "127.0.0.1") || errors.Is(err, ErrOutcomeUnknown) != unknown {
		t.Errorf("got %#v", err)
	}
}
