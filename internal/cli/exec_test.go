package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

// newSandboxShell is newShell with the home and the guest that all tests of sandboxes share.
func newSandboxShell(t *testing.T) shell {
	localtest.Backend(t)
	s, config := newShell(t), localtest.Config(t)
	s.env = []string{"PADDOCK_HOME=" + config.Dir, "PADDOCK_GUEST=" + config.GuestPath}
	return s
}

func TestExec(t *testing.T) {
	s := newSandboxShell(t)
	s.write("data.csv", "a,b\n")
	for _, c := range []struct {
		stdin string
		args  []string
		want  ending
	}{
		{"\x00\xff\r\n\x1b[0m", []string{"--", "tee", "/dev/stderr"}, ending{"\x00\xff\r\n\x1b[0m", "\x00\xff\r\n\x1b[0m", 0}},
		{"", []string{"sh", "-c", "pwd; echo $PADDOCK_HOME; exit 7"}, ending{"/workspace\n\n", "", 7}},
		{"", []string{"-e", "A=b=c", "-w", "/tmp", "--", "sh", "-c", "echo $A $PWD"}, ending{"b=c /tmp\n", "", 0}},
		{"", []string{"--copy", "data.csv", "cat", "data.csv"}, ending{"a,b\n", "", 0}},
		{"", []string{"--copy", ".", "ls"}, ending{"data.csv\n", "", 0}},
		{"", []string{"sh", "-c", "kill $$"}, ending{"", "", 143}},
		{"", []string{"--timeout", "50ms", "sleep", "1000"}, ending{"", "paddock: the command timed out (timeout limit: 50ms)\n", 124}},
		{"", []string{"--output", "4", "yes"}, ending{"y\ny\n", "paddock: there was too much output (output limit: 4 B)\n", 137}},
		{"", []string{"absent"}, ending{"", "paddock: \"absent\" is not a program on the sandbox's PATH\n", 127}},
		{"", []string{"/etc/passwd"}, ending{"", "paddock: execute /etc/passwd: permission denied\n", 126}},
		{"", []string{"-w", "absent", "true"}, ending{"", "paddock: enter /workspace/absent: no such file or directory\n", 125}},
	} {
		if got := s.run(c.stdin, append([]string{"exec", "-q"}, c.args...)...); got != c.want {
			t.Errorf("%q: got %#v, want %#v", c.args, got, c.want)
		}
	}
	for args, status := range map[string]int{
		"": 2, "--memory lots true": 2, "--timeout 0 true": 2, "--cpus -1 true": 2, "--backend moon true": 2, "-e HOME true": 2, "-p x true": 2,
		"--name= true": 2, "--name ../x true": 125, "--memory 1KiB true": 125, "--image ./absent.tar true": 125, "--copy absent true": 125,
	} {
		if got := s.run("", append([]string{"exec"}, strings.Fields(args)...)...); got.status != status || !strings.HasPrefix(got.stderr, "paddock: ") {
			t.Errorf("%q: got %#v, want status %d", args, got, status)
		}
	}
}

// The doctor, the warning and the error for a limit that is asked for must agree.
func TestLimitsAreEnforcedOrReported(t *testing.T) {
	for _, cgroup := range []string{"", "/paddock-test-absent"} {
		s := newSandboxShell(t)
		s.env = append(s.env, "PADDOCK_CGROUP="+cgroup)
		var findings []struct{ Check, State, Detail string }
		if got := s.run("", "doctor", "--json"); got.status != 0 || json.Unmarshal([]byte(got.stdout), &findings) != nil {
			t.Fatalf("doctor: %#v", got)
		}
		memory := findings[slices.IndexFunc(findings, func(f struct{ Check, State, Detail string }) bool { return f.Check == "memory limit" })]
		plain, hog := s.run("", "exec", "true"), s.run("", "exec", "--memory", "32MiB", "sh", "-c", "head -c 200M /dev/zero | tail")
		if memory.State == "ok" && cgroup == "" {
			if strings.Contains(plain.stderr, "memory") || hog.status != 137 || !strings.Contains(hog.stderr, "memory limit: 32 MiB") {
				t.Errorf("with a memory limit: %#v, %#v", plain, hog)
			}
		} else if memory.State != "limited" || plain.status != 0 || !strings.Contains(plain.stderr, "no limit on memory") ||
			hog.status != 125 || !strings.Contains(hog.stderr, strings.TrimPrefix(memory.Detail, "not enforced: ")) {
			t.Errorf("without a memory limit: %+v, %#v, %#v", memory, plain, hog)
		}
	}
}

func TestNamedSandboxes(t *testing.T) {
	s := newSandboxShell(t)
	ok := func(args ...string) string {
		t.Helper()
		got := s.run("", args...)
		if got.status != 0 {
			t.Fatalf("%q: %#v", args, got)
		}
		return got.stdout
	}
	// Calls on one name take turns, so none of them loses another's count.
	var all []*exec.Cmd
	for range 4 {
		cmd := s.command("exec", "--name", "turns", "sh", "-c", "n=$(cat count 2>/dev/null); sleep 0.05; echo $((n+1)) > count")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		all = append(all, cmd)
	}
	for _, cmd := range all {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	}
	s.write("in.txt", "sent\n")
	ok("sandbox", "cp", "in.txt", "turns:")
	ok("sandbox", "cp", "in.txt", "turns:deep/renamed")
	ok("sandbox", "cp", "turns:count", ".")
	ok("sandbox", "cp", "turns:deep", "out")
	ok("sandbox", "cp", "turns:deep", "out")
	ok("sandbox", "cp", "turns:/workspace/.", "all/")
	for name, want := range map[string]string{"count": "4\n", "out/renamed": "sent\n", "out/deep/renamed": "sent\n", "all/in.txt": "sent\n"} {
		if got, err := os.ReadFile(filepath.Join(s.dir, name)); string(got) != want {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, want)
		}
	}
	ok("exec", "--name", "turns", "--policy", s.write("policy.yaml", "allow: {a.test: [{transform: [{headers: {Authorization: hunter2}}]}]}"), "true")
	if one := ok("sandbox", "inspect", "turns"); !strings.Contains(one, "a.test") || !strings.Contains(one, "lastSnapshot") || strings.Contains(one, "hunter2") {
		t.Errorf("got %s", one)
	}
	if list, one := ok("sandbox", "ls"), ok("sandbox", "inspect", "turns"); !regexp.MustCompile(`(?m)^turns +stopped `).MatchString(list) || !strings.Contains(one, `"inUse": false`) {
		t.Errorf("got %s and %s", list, one)
	}
	ok("sandbox", "rm", "turns")
	for args, status := range map[string]int{"rm turns": 1, "inspect turns": 1, "cp turns:count x": 1, "cp a b": 2, "cp a:x b:y": 2, "": 2} {
		if got := s.run("", append([]string{"sandbox"}, strings.Fields(args)...)...); got.status != status {
			t.Errorf("%s: got %#v, want status %d", args, got, status)
		}
	}
}
