package workspace_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func newSandbox(t *testing.T) (servertest.Client, string) {
	c := servertest.Shared(t).Tenant(t)
	return c, c.Sandbox(t, api.NewSandbox{})
}

type stream struct {
	t *testing.T
	io.Closer
	lines *json.Decoder
}

func open(t *testing.T, c servertest.Client, route string, body any) stream {
	t.Helper()
	res := c.Open(t, route, body) //nolint:bodyclose // The test's end does.
	if res.StatusCode != 200 || res.Header.Get("Content-Type") != "application/x-ndjson" {
		t.Fatalf("%s: %s %v", route, res.Status, res.Header)
	}
	return stream{t, res.Body, json.NewDecoder(res.Body)}
}

func (s stream) next() (e api.Event) {
	s.t.Helper()
	if err := s.lines.Decode(&e); err != nil {
		s.t.Fatal(err)
	} else if e.Type == "ping" {
		return s.next()
	}
	return e
}

// rest returns the output by stream, and the last event.
func (s stream) rest() (map[string]string, api.Event) {
	s.t.Helper()
	for output := map[string]string{}; ; {
		e := s.next()
		if e.Type != "stdout" && e.Type != "stderr" {
			return output, e
		}
		output[e.Type] += string(e.Data())
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestCommandsGiveTheirBytesAndTheirEnd(t *testing.T) {
	c, sb := newSandbox(t)
	data := append(noise(300_000), "\xf0\x9f"...)
	tee := api.Command{Shell: "tee /dev/stderr; exit 7", Stdin: &api.Bytes{Base64: data}}
	if res := servertest.Call[api.CommandResult](t, c, "POST "+sb+"/commands", tee); res.ExitCode != 7 || !bytes.Equal(res.Stdout.Base64, data) || !bytes.Equal(res.Stderr.Base64, data) {
		t.Errorf("got %+v", res.Exit)
	}
	if out, last := open(t, c, "POST "+sb+"/commands?stream=true", tee).rest(); last.Exit.ExitCode != 7 || out["stdout"] != string(data) || out["stderr"] != string(data) {
		t.Errorf("got %+v", last)
	}
	res := servertest.Call[api.CommandResult](t, c, "POST "+sb+"/commands", api.Command{Args: []string{"sh", "-c", `echo "$A $PWD $1"`, "", "$(x) é"}, Dir: "/tmp", Env: map[string]string{"A": "b"}})
	if res.Stdout.Text != "b /tmp $(x) é\n" {
		t.Errorf("got %+v", res)
	}
	if res = servertest.Call[api.CommandResult](t, c, "POST "+sb+"/commands", api.Command{Args: []string{"cat", "/dev/zero"}}); res.Limit != "output" {
		t.Errorf("got %+v", res.Exit)
	}
	slow := api.Command{Args: []string{"sleep", "1000"}, TimeoutMS: 50}
	res = servertest.Call[api.CommandResult](t, c, "POST "+sb+"/commands", slow)
	if _, last := open(t, c, "POST "+sb+"/commands?stream=true", slow).rest(); res.Limit != "timeout" || last.Exit.Limit != "timeout" || !strings.Contains(res.Message, "50ms") {
		t.Errorf("got %+v and %+v", res.Exit, last.Exit)
	}
	for _, route := range []string{"/commands", "/commands?stream=true", "/commands?interactive=true", "/processes"} {
		route = "POST " + sb + route
		c.Refused(t, api.NoProgram, `"absent"`, route, api.Command{Args: []string{"absent"}})
		c.Refused(t, api.NotExecutable, "/etc/passwd", route, api.Command{Args: []string{"/etc/passwd"}})
		c.Refused(t, api.Failed, "/workspace/absent", route, api.Command{Shell: "true", Dir: "absent"})
		c.Refused(t, api.Failed, "NUL", route, api.Command{Shell: "\x00"})
		c.Refused(t, api.Invalid, "either shell or args", route, api.Command{})
		c.Refused(t, api.Invalid, "either text or base64", route, api.Command{Shell: "true", Stdin: &api.Bytes{Text: "a", Base64: []byte{1}}})
	}
}

func TestASplitCharacterStaysText(t *testing.T) {
	c, sb := newSandbox(t)
	s := open(t, c, "POST "+sb+"/commands?interactive=true", api.Command{Shell: `printf 'a\xf0\x9f'; read; printf '\x98\x80'`})
	id := s.next().Process.ID
	if e := s.next(); e.Text != "a" {
		t.Fatalf("got %+v", e)
	}
	servertest.Call[any](t, c, fmt.Sprint("POST ", sb, "/processes/", id, "/input"), api.Input{Close: true})
	if e := s.next(); e.Text != "😀" {
		t.Errorf("got %+v", e)
	}
}

func TestAClientThatLeavesEndsItsCommand(t *testing.T) {
	c, sb := newSandbox(t)
	for _, mode := range []string{"stream", "interactive"} {
		s := open(t, c, "POST "+sb+"/commands?"+mode+"=true", api.Command{Shell: "exec 9>lock; flock 9; sleep 1000 & echo held; wait"})
		for s.next().Type != "stdout" {
		}
		c.Sh(t, sb, "! flock -n lock true")
		s.Close()
		c.Sh(t, sb, "flock -w 60 lock true")
	}
}

func TestStreamsTakeFlatMemory(t *testing.T) {
	server := servertest.Start(t, servertest.Options{})
	sb := server.Sandbox(t, api.NewSandbox{})
	const size = 160 << 20
	peak := func() int {
		kib, _ := strconv.Atoi(strings.Fields(proctest.Field(server.PID(), "status", "VmHWM"))[0])
		return kib << 10
	}
	before := peak()
	out := server.Open(t, "POST "+sb+"/commands?stream=true", api.Command{Shell: "yes " + strings.Repeat("y", 200)})
	if _, err := io.CopyN(io.Discard, out.Body, size); err != nil {
		t.Fatal(err)
	}
	out.Body.Close()
	server.Sh(t, sb, fmt.Sprint("truncate -s ", size, " big; mkdir d; ln big d/big"))
	servertest.Call[any](t, server.Client, "PUT "+sb+"/files?path=copy", server.Open(t, "GET "+sb+"/files?path=big", nil).Body)            //nolint:bodyclose // The test's end does.
	servertest.Call[any](t, server.Client, "PUT "+sb+"/files/archive?path=e", server.Open(t, "GET "+sb+"/files/archive?path=d", nil).Body) //nolint:bodyclose // The test's end does.
	server.Sh(t, sb, "cmp big copy && cmp big e/big")
	if grown := peak() - before; before == 0 || grown > size/2 {
		t.Errorf("the server grew from %d bytes by %d", before, grown)
	}
}

func TestProcesses(t *testing.T) {
	c, sb := newSandbox(t)
	start := func(cmd api.Command) string {
		return fmt.Sprint(sb, "/processes/", servertest.Call[api.Process](t, c, "POST "+sb+"/processes", cmd).ID)
	}
	cat := start(api.Command{Args: []string{"cat"}})
	servertest.Call[any](t, c, "POST "+cat+"/input", api.Input{Bytes: api.Bytes{Text: "kept "}})
	s := open(t, c, "GET "+cat+"/output", nil)
	if s.next().Text != "kept " {
		t.Error("the output from before is missing")
	}
	s.Close() // A follower that leaves ends nothing.
	servertest.Call[any](t, c, "POST "+cat+"/input", api.Input{Bytes: api.Bytes{Base64: []byte{0xff}}, Close: true})
	if out, last := open(t, c, "GET "+cat+"/output", nil).rest(); out["stdout"] != "kept \xff" || last.Exit.ExitCode != 0 {
		t.Errorf("got %q, %+v", out, last)
	}
	c.Refused(t, api.Conflict, "no more input", "POST "+cat+"/input", api.Input{Bytes: api.Bytes{Text: "late"}})

	tty := start(api.Command{Shell: "read; stty size; exec sleep 1000", Terminal: &api.Terminal{Cols: 80, Rows: 24}})
	servertest.Call[any](t, c, "POST "+tty+"/resize", api.Terminal{Cols: 99, Rows: 33})
	servertest.Call[any](t, c, "POST "+tty+"/input", api.Input{Bytes: api.Bytes{Text: "\n"}})
	s = open(t, c, "GET "+tty+"/output", nil)
	for seen := ""; !strings.Contains(seen, "33 99"); seen += s.next().Text {
	}
	sleeper := start(api.Command{Args: []string{"sleep", "1000"}})
	if list := servertest.Call[api.List[api.Process]](t, c, "GET "+sb+"/processes", nil).Items; len(list) != 2 || !list[1].Running || list[1].Args[0] != "sleep" {
		t.Errorf("got %+v", list)
	}
	servertest.Call[any](t, c, "POST "+tty+"/signal", api.Signal{Signal: 15})
	if _, last := s.rest(); last.Exit.Signal != 15 || last.Exit.ExitCode != 143 {
		t.Errorf("got %+v", last.Exit)
	}
	servertest.Call[any](t, c, "DELETE "+sleeper, nil)
	if p := servertest.Call[api.Process](t, c, "GET "+sleeper, nil); p.Running || p.Exit.Signal != 9 {
		t.Errorf("got %+v", p)
	}
	c.Refused(t, api.NotFound, "no process", "GET "+sb+"/processes/x", nil)

	for range 5 {
		sleeper = start(api.Command{Args: []string{"sleep", "1000"}})
	}
	c.Refused(t, api.Limit, "background", "POST "+sb+"/processes", api.Command{Shell: "true"})
	s = open(t, c, "GET "+sleeper+"/output", nil)
	servertest.Call[any](t, c, "DELETE "+sb, nil)
	if _, last := s.rest(); last.Error == nil || last.Error.Code != api.Conflict.Name {
		t.Errorf("a stream of a deleted sandbox ended with %+v", last)
	}
}
