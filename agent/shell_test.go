package agent_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox"
)

// until polls a session, beginning with out, until its replies have had want.
func (u toolUser) until(out agent.Output, want string) (id int, all string) {
	u.Helper()
	id, all = sessionIn(out), out.Text
	testkit.Eventually(u, "a session says "+want, func() bool {
		if !strings.Contains(all, want) {
			// Ctrl-Q changes nothing, and waits less than a poll does.
			all += u.ok("write_stdin", toolArgs{"session_id": id, "chars": "\x11"}).Text
		}
		return strings.Contains(all, want)
	})
	return id, all
}

// session starts a command that goes on, and waits until it has made the file "ready".
func (u toolUser) session(cmd string, tty bool) int {
	u.Helper()
	id := sessionIn(u.ok("exec_command", toolArgs{"cmd": cmd, "tty": tty, "yield_time_ms": 1}, "Process running"))
	u.sh("until rm ready 2>/dev/null; do sleep 0.01; done")
	return id
}

func TestExecCommand(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	out := u.ok("exec_command", toolArgs{"cmd": "echo one; echo two >&2; echo three; exit 3", "yield_time_ms": 30000, "workdir": nil})
	if !regexp.MustCompile(`^Chunk ID: \w+\nWall time: [\d.]+ seconds\nProcess exited with code 3\nOutput:\none\ntwo\nthree\n$`).MatchString(out.Text) {
		t.Errorf("got %q", out.Text)
	}
	u.valueIs(out, `{"exit_code":3,"output":"one\ntwo\nthree\n"}`)
	u.sh("mkdir 'a b'")
	for want, args := range map[string]toolArgs{
		"/workspace/a b\n":     {"cmd": "pwd", "workdir": "a b"},
		"0 bash\n":             {"cmd": `cat; [[ 1 ]] && echo $# $0`},
		"it's \"$HOME\" `x`\n": {"cmd": "cat <<'EOF'\nit's \"$HOME\" `x`\nEOF"},
		"42\n":                 {"cmd": "print(6 * 7)", "shell": "python3"},
		"terminal\ncat\n":      {"cmd": "[ -t 0 ] && echo terminal; echo $PAGER", "tty": true},
		"a\uFFFDb\uFFFD":       {"cmd": `printf 'a\377b\342\202'`},
		"3\n":                  {"cmd": "\n\necho $LINENO"},
		"sh\n":                 {"cmd": "echo $0", "shell": "/bin/sh"},
	} {
		if got := u.exec(args); got != want {
			t.Errorf("%v: got %q, want %q", args, got, want)
		}
	}
	u.ok("exec_command", toolArgs{"cmd": "true", "shell": "nosuch; touch made", "yield_time_ms": 30000}, "code 127", "nosuch; touch made")
	u.fails("exec_command", toolArgs{"cmd": "true", "workdir": "nowhere"}, "nowhere", "no such file")
	u.ok("exec_command", toolArgs{"cmd": "-x", "yield_time_ms": 30000}, "code 127", "-x: command not found")
	u.fails("exec_command", toolArgs{"cmd": " "}, "empty")
	u.fails("exec_command", toolArgs{"cmd": "a\x00"}, "NUL")
	u.fails("exec_command", toolArgs{"cmd": strings.Repeat("#", 128<<10)}, "limit is 131071")
	u.exec(toolArgs{"cmd": strings.Repeat("#", 128<<10-1)})
	u.fails("exec_command", toolArgs{"command": "ls"}, "cmd")
	u.fails("write_stdin", toolArgs{"session_id": 1}, "session 1 has ended", "No session")
}

func TestLoginKeepsTheSandboxsPath(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{Env: map[string]string{"PATH": "/opt/venv/bin:/usr/bin:/bin"}})
	for _, c := range []struct {
		profile string
		login   any
		want    string
	}{
		{"PATH=/usr/bin:/sbin; f() { echo; }", nil, "\n/opt/venv/bin:/usr/bin:/bin:/usr/bin:/sbin\n"},
		{"PATH=/mine:$PATH", true, "/mine:/opt/venv/bin:/usr/bin:/bin\n"},
		{"PATH=/mine:$PATH", false, "/opt/venv/bin:/usr/bin:/bin\n"},
	} {
		u.sh("echo '" + c.profile + "' > /etc/profile")
		if got := u.exec(toolArgs{"cmd": "f 2>/dev/null; printenv PATH", "login": c.login}); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestShellSessions(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	id, _ := u.until(u.ok("exec_command", toolArgs{"cmd": "python3 -q", "tty": true, "yield_time_ms": 1}), ">>>")
	u.until(u.ok("write_stdin", toolArgs{"session_id": id, "chars": "6 * 7\n"}), "42\n")
	u.ok("write_stdin", toolArgs{"session_id": id, "chars": "exit(5)\n", "yield_time_ms": 30000}, "exited with code 5")
	u.fails("write_stdin", toolArgs{"session_id": id}, "has ended")

	for _, tty := range []bool{false, true} {
		id := u.session(`python3 -c "import time; open('ready', 'w'); time.sleep(1000)"; echo after`, tty)
		if !tty {
			u.fails("write_stdin", toolArgs{"session_id": id, "chars": "y\n"}, "tty set to true")
		}
		u.ok("write_stdin", toolArgs{"session_id": id, "chars": "\x03", "yield_time_ms": 30000}, "exited with code 130", "KeyboardInterrupt")
	}

	// It reads nothing, and ignores Ctrl-C.
	id = u.session("stty raw -echo; trap '' INT; setsid sleep 1000 & touch ready; wait", true)
	u.ok("write_stdin", toolArgs{"session_id": id, "chars": strings.Repeat("x", 1<<20)}, "running")
	u.fails("write_stdin", toolArgs{"session_id": id, "chars": strings.Repeat("x", 1<<20+1)}, "limit is 1048576")
	u.ok("write_stdin", toolArgs{"session_id": id, "chars": "\x03"}, "running")
	u.ok("write_stdin", toolArgs{"session_id": id, "kill": true}, "exited with code 137")
	u.sh("! pgrep sleep")
}

func TestOutputIsToldOnceAndInWholeCharacters(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	out := u.ok("exec_command", toolArgs{"cmd": `printf 'a\342\202'; until [ -e go ]; do sleep 0.01; done; printf '\254b'`, "yield_time_ms": 1})
	u.valueIs(out, fmt.Sprintf(`{"exit_code":null,"session_id":%d,"output":%q}`, sessionIn(out), outputIn(out)))
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := u.kit.Call(canceled, u.sb, "write_stdin", fmt.Appendf(nil, `{"session_id":%d}`, sessionIn(out))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	u.sh("touch go")
	if got := outputIn(out) + outputIn(u.ok("write_stdin", toolArgs{"session_id": sessionIn(out), "yield_time_ms": 60000}, "code 0")); got != "a€b" {
		t.Errorf("got %q", got)
	}
}

func TestAllSessionsTaken(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{Limits: sandbox.Limits{Background: 1}})
	id := u.session("touch ready; sleep 1000", false)
	if got := u.exec(toolArgs{"cmd": "echo short"}); got != "short\n" {
		t.Errorf("got %q", got)
	}
	u.fails("exec_command", toolArgs{"cmd": "sleep 2000", "yield_time_ms": 1}, "allows 1 at once", fmt.Sprintf(`%d: "touch ready; sleep 1000"`, id), "kill")
	u.sh("! pgrep -f 'sleep 200[0]'")

	other := toolUser{t, u.kit, localtest.Open(t, sandbox.Config{})}
	other.fails("write_stdin", toolArgs{"session_id": id, "kill": true}, "has ended", "No session")

	u.ok("write_stdin", toolArgs{"session_id": id, "kill": true}, "exited")
	u.session("touch ready; sleep 1000", false)
}

func TestManyCommandsAtOnce(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{Limits: sandbox.Limits{Background: 20}})
	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			out, err := u.kit.Call(t.Context(), u.sb, "exec_command", fmt.Appendf(nil, `{"cmd":"echo %d","yield_time_ms":30000}`, i))
			if err != nil || outputIn(out) != fmt.Sprintln(i) {
				t.Errorf("%d: got %q, %v", i, out.Text, err)
			}
		})
	}
	calls.Wait()
}

func TestACanceledCommandIsEnded(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = u.sb.Run(ctx, sandbox.Shell("until [ -e ready ]; do sleep 0.01; done"))
	}()
	if _, err := u.kit.Call(ctx, u.sb, "exec_command", []byte(`{"cmd":"touch ready; sleep 1000","yield_time_ms":30000}`)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	testkit.Eventually(t, "it has ended", func() bool { return len(u.sb.Processes()) == 0 })
}

var savedIn = regexp.MustCompile(`is in (/workspace/\.paddock/\S+) …`)

func (u toolUser) savedFile(text string) string {
	u.Helper()
	m := savedIn.FindStringSubmatch(text)
	if m == nil {
		u.Fatalf("no file is named in %.500q", text)
	}
	return m[1]
}

func TestLongOutputIsKeptInAFile(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{Limits: sandbox.Limits{Disk: 64 << 20}}) // so a file may have 4 MiB
	u.sh("git init -q")
	out := u.ok("exec_command", toolArgs{"cmd": "seq 500000", "yield_time_ms": 30000}, "Original token count: 847224\nOutput:\n1\n2\n", "of 3388895 bytes cut: all of it", "\n500000\n")
	if len(out.Text) > 41000 {
		t.Errorf("the reply has %d bytes", len(out.Text))
	}
	first := u.savedFile(out.Text)
	u.sh("seq 500000 | cmp - " + first + ` && [ -z "$(git status --porcelain)" ] && touch .paddock/output/mine`)
	if got := u.exec(toolArgs{"cmd": "printf 12345678", "max_output_tokens": 2}); got != "12345678" {
		t.Errorf("got %q", got)
	}
	if got := u.exec(toolArgs{"cmd": "printf €€€", "max_output_tokens": 2}); !strings.HasPrefix(got, "€\n[…") || !strings.HasSuffix(got, "…]\n€") {
		t.Errorf("got %q", got)
	}

	for range 2 {
		flood := u.exec(toolArgs{"cmd": "echo first; yes | head -c 6M; echo last", "max_output_tokens": 1 << 30})
		if !strings.Contains(flood, "bytes of the middle is in") || !strings.HasSuffix(flood, "y\nlast\n") {
			t.Errorf("got %d bytes, which end in %q", len(flood), flood[len(flood)-20:])
		}
		if got := u.sh("f=" + u.savedFile(flood) + "; head -1 $f; grep -c 'not kept' $f; tail -1 $f"); got != "first\n1\nlast\n" {
			t.Errorf("got %q", got)
		}
	}
	u.sh("[ ! -e " + first + " ] && [ $(cat .paddock/output/* | wc -c) -le $((9 << 20)) ]")
	u.sh("cd .paddock/output; for i in $(seq 10000000 10000060); do : > $i.txt; done")
	u.exec(toolArgs{"cmd": "seq 100", "max_output_tokens": 1})
	if got := u.sh("cd .paddock/output; ls mine; ls *.txt | wc -l"); got != "mine\n50\n" {
		t.Errorf("got %q", got)
	}

	u.sh("rm -r .paddock; touch .paddock")
	u.ok("exec_command", toolArgs{"cmd": "seq 100", "max_output_tokens": 4, "yield_time_ms": 30000}, "could not be saved", "100\n")
}

func TestALimitIsTheModelsToKnow(t *testing.T) {
	t.Parallel()
	u := newToolUser(t, sandbox.Config{Limits: sandbox.Limits{Output: 1000}})
	u.fails("exec_command", toolArgs{"cmd": "yes", "yield_time_ms": 30000}, "y\ny\n", "too much output")
}
