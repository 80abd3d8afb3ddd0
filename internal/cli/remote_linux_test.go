package cli_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// as returns the shell, pointed at a server.
func (s shell) as(c servertest.Client) shell {
	s.env = append(slices.Clone(s.env), "PADDOCK_URL="+c.URL, "PADDOCK_API_KEY="+c.Key)
	return s
}

func newRemoteShell(t *testing.T) (shell, servertest.Client) {
	c := servertest.Shared(t).Tenant(t)
	return newShell(t).as(c), c
}

// want checks the status, and that the two outputs together hold a text.
func (s shell) want(status int, text, stdin string, args ...string) string {
	s.t.Helper()
	e := s.run(stdin, args...)
	if e.status != status || !strings.Contains(e.stdout+e.stderr, text) {
		s.t.Errorf("%q: got %#v, want the status %d and %q", args, e, status, text)
	}
	return strings.TrimSpace(e.stdout)
}

// twins run each command here and on a server, each in a folder of its own.
type twins [2]shell

func newTwins(t *testing.T, files string) twins {
	remote, _ := newRemoteShell(t)
	both := twins{newSandboxShell(t), remote}
	both.sh(files)
	return both
}

func (both twins) sh(script string) {
	both[0].t.Helper()
	var outputs [2]string
	for i, s := range both {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = s.dir
		out, err := cmd.CombinedOutput()
		if outputs[i] = string(out); err != nil {
			s.t.Fatalf("%s: %v: %s", script, err, out)
		}
	}
	if outputs[0] != outputs[1] {
		both[0].t.Errorf("%s\nhere:        %s\non a server: %s", script, outputs[0], outputs[1])
	}
}

var varying = regexp.MustCompile(`[0-9a-f]{32}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|,"startMs":[\d.]+|"(\w+Ms|peakMemoryBytes)":[\d.]+`)

// agree returns what each printed.
func (both twins) agree(status int, stdin string, args ...string) (stdout [2]string) {
	both[0].t.Helper()
	var got [2]ending
	for i, s := range both {
		e := s.run(stdin, args...)
		stdout[i] = strings.TrimSpace(e.stdout)
		got[i] = ending{varying.ReplaceAllString(e.stdout, ""), varying.ReplaceAllString(e.stderr, ""), e.status}
	}
	if got[0] != got[1] || got[0].status != status {
		both[0].t.Errorf("%q, which should exit %d\nhere:        %.1500v\non a server: %.1500v", args, status, got[0], got[1])
	}
	return stdout
}

func TestExecIsTheSameOnAServer(t *testing.T) {
	both := newTwins(t, `mkdir -p d/empty; echo a > d/f; chmod 750 d/f; ln -s f d/link; touch -d 2020-01-01 d/f
		mkdir -p tools/bin; printf '\377' > tools/bin/x; chmod 755 tools/bin/x; echo 'allow: [example.com]' > policy.yaml
		printf '%s\n' 'entries: {t: {type: local_dir, src: tools}, t/more: {type: file, content: m}, one: {type: local_file, src: d/f}}' \
			'environment: {A: "${env:FOR_TEST}", B: "$${env:b}"}' 'setup: [cp t/bin/x made; echo $A > a]' > m.yaml`)
	for i := range both {
		both[i].env = append(both[i].env, "FOR_TEST=given")
	}
	noise := make([]byte, 3<<20)
	rand.Read(noise)
	run := func(status int, stdin string, args ...string) {
		t.Helper()
		both.agree(status, stdin, append([]string{"exec", "-q"}, args...)...)
	}
	run(0, string(noise), "tee", "/dev/stderr")
	run(7, string(noise), "-e", "A=é", "-w", "/tmp", "sh", "-c", "echo $A $PWD $PADDOCK_API_KEY; exit 7")
	run(143, "", "sh", "-c", "kill $$")
	run(124, "", "--timeout", "50ms", "sleep", "1000")
	run(127, "", "absent")
	run(126, "", "/etc/passwd")
	run(125, "", "-w", "absent", "true")
	run(125, "", "--copy", "absent", "true")
	run(0, "", "--copy", "d", "--copy", "d/f", "sh", "-c", `find . -mindepth 1 -printf '%p %y %m %l\n' | sort; stat -c %Y f d/f`)
	run(0, "", "--manifest", "m.yaml", "sh", "-c", `find . -mindepth 1 -printf '%p %y %m\n' | sort; cat made a one t/more; echo $A $B`)
	if left := both[1].want(0, "", "", "sandbox", "ls", "--json"); left != "[]" {
		t.Errorf("these sandboxes are left: %s", left)
	}

	s := both[1]
	s.want(0, "", "", "exec", "--name", "m", "--manifest", "m.yaml", "true")
	s.want(0, "", "", "exec", "--name", "m", "--manifest", "m.yaml", "--policy", "policy.yaml", "true")
	s.want(0, "example.com", "", "sandbox", "inspect", "m")
	s.want(125, "another --manifest", "", "exec", "--name", "m", "--manifest", s.write("other.yaml", "setup: [date]"), "true")
	s.want(125, "another --cpus", "", "exec", "--name", "m", "--cpus", "0.5", "true")
	s.want(125, `"d/link" is a symbolic link`, "", "exec", "--manifest", s.write("link.yaml", "entries: {d: {type: local_dir, src: d}}"), "true")
	s.want(0, "port 80 is at http://80-", "", "exec", "--name", "m", "-p", "80", "true")
}

func TestFilesAndSnapshotsAreTheSameOnAServer(t *testing.T) {
	both := newTwins(t, `mkdir -p d/sub; echo a > d/f; chmod 750 d/f; : > d/none; ln -s f d/link; touch -d 2020-01-01 d/f`)
	name := "w" + strings.ToLower(rand.Text())
	t.Cleanup(func() { both.agree(0, "", "sandbox", "rm", name, name+"fork") })
	both.agree(0, "", "exec", "-q", "--name", name, "sh", "-c", `echo 1 > a; touch "$(printf 'odd\377')"`)
	both.agree(0, "", "sandbox", "cp", "d", name+":")
	both.agree(0, "", "sandbox", "cp", "d/f", name+":new/g")
	for _, from := range []string{"d", "d/none", "new/g"} {
		both.agree(0, "", "sandbox", "cp", name+":"+from, "back/")
	}
	both.sh(`cd back; find . -mindepth 1 -printf '%p %y %m %l\n' | sort; stat -c '%Y %s' g d/f; cat g`)
	ids := both.agree(0, "", "snapshot", "create", name)
	const patch = "*** Begin Patch\n*** Update File: a\n@@\n-1\n+2\n*** Delete File: new/g\n*** End Patch\n"
	both.agree(0, patch, "patch", name, "--check")
	both.agree(0, patch, "patch", name)
	both.agree(1, patch, "patch", name)
	both.agree(0, "", "snapshot", "changes", name)
	both.agree(0, "", "snapshot", "diff", name, "--exclude", "d")
	if got := both.agree(0, "", "exec", "-q", "--from", name, "--name", name+"fork", "cat", "a"); got[1] != "2" {
		t.Errorf("a fork has %q", got[1])
	}
	both.agree(0, "", "patch", name, "--undo")
	both.agree(0, "", "patch", name, "--log")
	for i, s := range both {
		s.want(0, "M a\nD new/g\n", "", "snapshot", "changes", ids[i][:8], name+"fork")
		s.want(0, "had are snapshot ", "", "snapshot", "rollback", name+"fork", ids[i])
		s.want(0, "1\na\n", "", "exec", "--name", name+"fork", "cat", "a", "new/g")
		s.want(0, ids[i]+"  "+name[:24], "", "snapshot", "ls", name)
		s.want(0, "", "", "snapshot", "export", ids[i], "out.tar")
		for source, file := range map[string]string{"out.tar": "d/f", "d": "f"} {
			id := s.want(0, "", "", "snapshot", "import", source)
			s.want(0, "a\n", "", "exec", "--from", id, "cat", file)
			s.want(0, "", "", "snapshot", "rm", id[:10])
			s.want(1, id, "", "snapshot", "export", id, "none.tar")
		}
		s.want(0, name+"fork", "", "sandbox", "ls")
		s.want(1, "absent", "", "sandbox", "cp", name+":absent", "x")
	}
	both.sh("tar -tf out.tar; test ! -e none.tar")
}

func TestRemoteExecTakesSignalsAndEndsWithItsClient(t *testing.T) {
	s, c := newRemoteShell(t)
	cmd := s.command("exec", "--name", "w", "sh", "-c", "trap 'echo caught' TERM; echo ready; while :; do sleep 0.01; done")
	out, _ := begin(t, cmd)
	for _, word := range []string{"ready", "caught"} {
		readUntil(t, out, word)
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	wantStatus(t, cmd, 137)

	cmd = s.command("exec", "--name", "w", "yes")
	out, pipe := begin(t, cmd)
	readUntil(t, out, "y\ny\n")
	pipe.Close()
	wantStatus(t, cmd, 141)

	cmd = s.command("exec", "--name", "w", "sh", "-c", "echo ready; sleep 1000")
	out, _ = begin(t, cmd)
	readUntil(t, out, "ready")
	_ = cmd.Process.Kill()
	testkit.Eventually(t, "the commands have ended", func() bool {
		return len(servertest.Call[api.List[api.Process]](t, c, "GET /v1/sandboxes/w/processes", nil).Items) == 0
	})
}

func TestRemoteExecOnATerminal(t *testing.T) {
	s, _ := newRemoteShell(t)
	screen, tty := testkit.Terminal(t)
	defer tty.Close()
	_ = screen.SetReadDeadline(time.Now().Add(time.Minute))
	resize := func(rows uint16) {
		_ = unix.IoctlSetWinsize(int(tty.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: 90})
	}
	resize(20)
	cmd := s.command("exec", "sh", "-c", "trap 'stty size' WINCH; trap 'exit 5' INT; stty size; while :; do sleep 0.01; done")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	readUntil(t, screen, "20 90")
	resize(30)
	readUntil(t, screen, "30 90")
	_, _ = screen.WriteString("\x03")
	wantStatus(t, cmd, 5)
}

func TestRunIsTheSameOnAServer(t *testing.T) {
	remote, _ := newRemoteShell(t)
	both := twins{withStore(t), withStore(t)}
	both[1].env = remote.env
	both.agree(0, `{"b": 9007199254740993, "a": "<é"}`, "run", "--input", "-", "-e", `console.log('\x1b'); return [input, new Set([1]), {$type: 'x'}]`)
	both.agree(0, "", "run", "-e", "")
	both.agree(1, "", "run", "-e", "console.log('before')\nthrow new Error('x')")
	both.agree(1, "", "run", "-e", "new ArrayBuffer(2e6)", "--memory", "1MiB")
	const calls = `console.log(await store.list_orders()); return [await store.get_sum({a: 1, b: 2}), await store.fail({}).catch(e => e.name + e.message)]`
	both.agree(0, "", "run", "--json", "--mcp", "mcp.json", "-e", calls)
	both.agree(1, "", "run", "--mcp", "mcp.json", "-e", "await store.echo({a: 1}); await store.echo(1)")
}

func TestARemoteRunPausesAndResumes(t *testing.T) {
	admin := servertest.Shared(t).Tenant(t)
	here := withStore(t)
	s, agent, approver := here.as(admin), here.as(admin.As(t, api.Agent)), newShell(t).as(admin.As(t, api.Approver))
	one := agent.pause("1.json", "run", "--mcp", "mcp.json", "--ask", "store.refund*", "-e", "console.log('once');"+threeRefunds)
	agent.want(1, "cannot answer an approval", "", "resume", "1.json", "--approve", "all")
	s.want(2, "give --approve", "", "resume", "1.json")
	here.want(2, "waits on a server", "", "resume", "1.json", "--approve", "all")
	s.refused("not as it was", "resume", "1.json", "--approve", "all", "--mcp", s.configure("other.json", map[string]any{"command": "other"}))
	elsewhere := newShell(t).as(admin)
	elsewhere.want(2, "give --mcp", "", "resume", filepath.Join(s.dir, "1.json"), "--approve", "all")
	s.wantEffects("")

	two := s.pause("2.json", "resume", "1.json", "--resolve", one.Interruptions[0].ID+`={"approved":false,"reason":"too late"}`)
	s.refused("the run then paused again", "resume", "1.json", "--approve", "all")
	if again := s.pause("again.json", "resume", "1.json", "--recall"); len(one.Logs) != 1 || len(two.Logs) != 0 || len(again.Interruptions) != 2 {
		t.Errorf("got %+v, %+v and %+v", one, two, again)
	}
	var waiting []struct {
		RunID         string
		Interruptions []struct{ ID string }
	}
	if err := json.Unmarshal([]byte(approver.want(0, "", "", "approvals", "--json")), &waiting); err != nil || len(waiting) != 1 || len(waiting[0].Interruptions) != 2 {
		t.Fatalf("got %+v, %v", waiting, err)
	}
	approver.want(0, `store.refund({"id":"c"})`, "", "approvals")
	approver.want(0, "the answer is stored", "", "resume", waiting[0].RunID, "--approve", "all", "--deny", waiting[0].Interruptions[1].ID)
	done := agent.run("", "resume", "2.json", "--json").json(t, 0)
	if want := `["DeniedError: the call to store.refund was denied: too late","b","DeniedError: the call to store.refund was denied"]`; string(done.Value) != want {
		t.Errorf("got %s", done.Value)
	}
	s.wantEffects("b")

	// A rule covers every name of its tool.
	s.pause("3.json", "run", "--mcp", "mcp.json", "--ask", "store.get-sum", "-e", "return await store.get_sum({a: 1, b: 2})")
	e := s.atTerminal([]string{"y\n", "n\n", "y\n"}, "run", "--mcp", "mcp.json", "--ask", "store.refund", "-e", threeRefunds)
	if s.wantEffects("a b c"); e.status != 0 {
		t.Errorf("got %+v", e)
	}
	// A run with the server's own functions goes on at once.
	demo := servertest.Call[api.Run](t, admin, "POST /v1/runs", api.NewRun{Tools: "demo", Source: "await shop.sendEmail({to: 'a@example.com', subject: 's', body: 'b'}); return 42"})
	approver.want(0, "42\n", "", "resume", demo.RunID, "--approve", "all")
}

func TestKeysAndSecrets(t *testing.T) {
	s, c := newRemoteShell(t)
	key := s.want(0, "e2b_", "", "keys", "create", "--name", "for CI")
	agent := s.as(servertest.Client{URL: c.URL, Key: key})
	id := servertest.Call[api.Identity](t, servertest.Client{URL: c.URL, Key: key}, "GET /v1/me", nil).Key.ID
	if list := s.want(0, id, "", "keys", "ls"); strings.Contains(list, key) || strings.Count(list, "\n") != 2 {
		t.Errorf("got %s", list)
	}
	agent.want(1, "role agent", "", "keys", "create")
	s.want(1, "not the key itself", "", "keys", "rm", key)
	s.want(0, "", "", "keys", "rm", id)
	agent.want(1, "unauthorized", "", "run", "-e", "1")

	s.env = append(s.env, "FROM_ENV=hunter2")
	s.want(0, "", "hunter2\n", "secrets", "set", "PIPED", "--domain", "a.example.com", "--domain", "b.example.com")
	s.want(0, "", "", "secrets", "set", "FROM_ENV", "--domain", "a.example.com", "--from-env", "--ask")
	s.want(2, "no value", "", "secrets", "set", "EMPTY", "--domain", "a.example.com")
	s.want(2, "--domain", "x", "secrets", "set", "LOOSE")
	s.want(2, "only the secret's name", "", "secrets", "set", "A=b", "--domain", "a.example.com")
	s.want(0, "", "", "secrets", "rm", "FROM_ENV")
	if list := s.want(0, "a.example.com,b.example.com", "", "secrets", "ls"); strings.Contains(list, "FROM_ENV") || strings.Contains(list, "hunter2") {
		t.Errorf("got %s", list)
	}
}

// The server in this test is closed: all of these must fail before a request.
func TestWhatCannotApplyOnAServerIsRefused(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	s := newShell(t).as(servertest.Client{URL: closed.URL, Key: "key"})
	for args, text := range map[string]string{
		"exec --secret A true": "secrets set", "exec --grant 10.0.0.0/8 true": "--grant does not apply", "exec --gvisor true": "--gvisor does not apply",
		"exec -p 1:2 true": "only the sandbox's PORT", "exec echo \xff": "UTF-8", "run -e 1 --policy p": "no fetch", "run -e 1 --compute 1s": "--compute",
		"snapshot ls --store x": "--store", "snapshot gc": "this machine only", "snapshot verify": "this machine only", "sandbox prune": "this machine only",
		"run -e 1 --server=": "--server is empty", "run -e 1 --server localhost": "give a URL", "doctor --server x": "unknown flag",
	} {
		s.want(2, text, "", strings.Fields(args)...)
	}
	s.want(125, "no answer from the server", "", "exec", "true")
	s.as(servertest.Client{URL: closed.URL}).want(2, "PADDOCK_API_KEY", "", "sandbox", "ls")
	newShell(t).want(2, "give --server", "", "keys", "ls")
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("they left %v", left)
	}
}
