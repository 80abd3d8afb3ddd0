package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// shell runs the real paddock binary in a folder and a home of its own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T) shell { return shell{t: t, dir: t.TempDir()} }

func (s shell) write(name, content string) string {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return name
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testkit.Build(s.t, "cmd/paddock"), args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "PADDOCK_HOME="+filepath.Join(s.dir, "home"))
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

type ending struct {
	stdout, stderr string
	status         int
}

func (s shell) run(stdin string, args ...string) ending {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	progress := strings.Join(slowStep.FindAllString(stderr.String(), -1), "")
	for _, secret := range s.secrets() {
		if strings.Contains(progress, secret) {
			s.t.Errorf("the progress shows the secret %s:\n%s", secret, progress)
		}
	}
	return ending{stdout.String(), slowStep.ReplaceAllString(stderr.String(), ""), cmd.ProcessState.ExitCode()}
}

// secrets returns the values of the shell's variables that are named as keys are.
func (s shell) secrets() (values []string) {
	for _, variable := range s.env {
		if name, value, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "KEY") && len(value) > 6 {
			values = append(values, value)
		}
	}
	return values
}

// slowStep matches the lines of progress, which only a busy machine shows.
var slowStep = regexp.MustCompile(`(?m)^paddock: ((unpacking|checking) the snapshot|restoring the workspace|saving the|fetching |setup: ).*\n`)

func inUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestRun(t *testing.T) {
	s := newShell(t)
	for _, c := range []struct {
		stdin string
		args  []string
		want  ending // stderr need only be contained
	}{
		{"", []string{"-e", "console.log('hi'); return {a: [1]}"}, ending{"{\n  \"a\": [\n    1\n  ]\n}\n", "hi\n", 0}},
		{"", []string{"-e", ""}, ending{}},
		{"return 2n ** 64n", []string{"-"}, ending{"18446744073709551616\n", "", 0}},
		{"return 1", nil, ending{"1\n", "", 0}},
		{"", []string{s.write("a.ts", "\ufeffconst n: number = input.n\r\nreturn n"), "--input", s.write("in.json", "\ufeff{\"n\": 9007199254740993}\r\n")}, ending{"9007199254740993\n", "", 0}},
		{"", []string{s.write("wide.js", inUTF16("return input + 'é'")), "--input", s.write("wide.json", inUTF16(`"😀"`))}, ending{"\"😀é\"\n", "", 0}},
		{`{"b":1,"a":2}`, []string{"-e", "return Object.keys(input).join()", "--input", "-"}, ending{"\"b,a\"\n", "", 0}},
		{"", []string{"-e", `console.log('\x1b[2J\u202e'); return '\x9b'`}, ending{`"\u009b"` + "\n", `\u001b[2J\u202e`, 0}},
		{"", []string{"-e", "\nnope"}, ending{"", "exception: ReferenceError: nope is not defined", 1}},
		{"", []string{"-e", "for (;;);", "--timeout", "100ms"}, ending{"", "timeout: ", 1}},
		{"", []string{"-e", "new ArrayBuffer(2e6)", "--memory", "1MiB"}, ending{"", "memory: ", 1}},
		{strings.Repeat(" ", 300_000), []string{"-"}, ending{"", "limit: standard input: larger than the limit of 262144 bytes", 1}},
		{"", nil, ending{"", "no program", 2}},
		{"", []string{"none.js"}, ending{"", "none.js", 2}},
		{"", []string{"a.ts", "-e", "1"}, ending{"", "not both", 2}},
		{"", []string{"-e", "1", "--frob"}, ending{"", "--frob", 2}},
		{"", []string{"-e", "1", "--memory", "lots"}, ending{"", "--memory lots", 2}},
		{"", []string{"-e", "1", "--timeout", "0s"}, ending{"", "--timeout", 2}},
		{"", []string{"-e", "1", "--input", s.write("bad.json", "{\n  \"a\": 1,\n}")}, ending{"", "line 3", 2}},
	} {
		got := s.run(c.stdin, append([]string{"run"}, c.args...)...)
		if got.stdout != c.want.stdout || got.status != c.want.status || !strings.Contains(got.stderr, c.want.stderr) {
			t.Errorf("%q: got %+v, want %+v", c.args, got, c.want)
		}
	}
	if got := s.run("", "frobnicate"); got.status != 2 {
		t.Errorf("an unknown command gave %+v", got)
	}
}

type printed struct {
	Status string
	Value  json.RawMessage
	Error  struct{ Code, Message, Stack string }
	Logs   []struct{ Level, Text string }
	Calls  []struct{ Function, Status string }
	Stats  map[string]float64

	Continuation  string
	Interruptions []struct {
		ID, Function       string
		Arguments, Payload json.RawMessage
	}
}

func (e ending) json(t *testing.T, status int) (p printed) {
	t.Helper()
	if err := json.Unmarshal([]byte(e.stdout), &p); err != nil || e.status != status || p.Logs == nil || p.Calls == nil || p.Stats == nil {
		t.Fatalf("got %+v, %v; want an object and the status %d", e, err, status)
	}
	return p
}

func TestRunPrintsOneObject(t *testing.T) {
	s := newShell(t)
	p := s.run("", "run", "--json", "-e", "console.error('e'); return [10n ** 20n, new Set([1]), '<']").json(t, 0)
	if p.Status != "completed" || string(p.Value) != `[100000000000000000000,{"$type":"Set","values":[1]},"<"]` || p.Logs[0].Level != "error" {
		t.Errorf("got %+v", p)
	}
	p = s.run("", "run", "--json", "-e", "console.log('before')\nthrow new Error('x')").json(t, 1)
	if p.Status != "failed" || p.Error.Code != "exception" || p.Error.Message != "x" || !strings.Contains(p.Error.Stack, ":2:") || p.Value != nil || len(p.Logs) != 1 {
		t.Errorf("got %+v", p)
	}
}
