package cli_test

import (
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/proctest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func (s *agentShell) addStore(file string, args ...string) {
	s.configure(file, map[string]any{"command": testkit.Build(s.t, "internal/mcpclient/testserver"), "args": args, "env": map[string]string{"EFFECTS": "effects"}})
}

func descendants(pid int) (all []int) {
	for _, child := range proctest.Children(pid) {
		all = append(append(all, child), descendants(child)...)
	}
	return all
}

func TestAParkedTaskHasNoProcessAndGoesOn(t *testing.T) {
	var family atomic.Pointer[[]int]
	replies := echoing(sh("sleep 1000 >/dev/null 2>&1 &"), modeltest.Use("execute", map[string]any{"code": threeRefunds}))
	s := newAgentShell(t, modeltest.Responses, func(req modeltest.Request) modeltest.Reply {
		if req.Turn() == 1 {
			for _, pid := range proctest.Children(os.Getpid()) {
				if proctest.Field(pid, "status", "Name") == "paddock" {
					family.Store(new(descendants(pid)))
				}
			}
		}
		return replies(req)
	}, "--ask", "store.refund*")
	s.addStore("mcp.json")
	s.addStore("other.json", "-page", "9")

	parked := s.agent(ending{`store.refund({"id":"c"})`, "", 3}, "--mcp", "mcp.json", "Refund them.")
	if len(*family.Load()) < 3 {
		t.Fatalf("it had only the processes %v, want at least a server, a guest and a sleep", *family.Load())
	}
	for _, pid := range *family.Load() {
		if state := proctest.Field(pid, "status", "State"); state != "" && state != "Z" {
			t.Errorf("%s is still alive", proctest.Field(pid, "status", "Name"))
		}
	}
	s.agent(ending{"", "store", 2}, "--mcp", "other.json", "--approve", "all")
	s.agent(ending{"", "store", 2}, "--code-mode", "--approve", "all")
	s.wantEffects("")

	ids := regexp.MustCompile(`--approve (\S+)`).FindAllStringSubmatch(parked.stdout, -1)
	answers := []string{"--mcp", "mcp.json", "--deny", ids[0][1], "--answer", ids[1][1] + `={"approved": false, "reason": "too old"}`}
	s.agent(ending{`store.refund({"id":"c"})`, "", 3}, answers...)
	rest := s.agent(ending{`store.refund({"id":"c"})`, "", 3}, answers...) // used answers are passed over
	s.wantEffects("")
	s.follow(rest.stdout, "paddock agent").wantParts(t, ending{"was denied: too old", "", 0})
	s.wantEffects("c")
}

func TestApproveAllCoversOnlyWhatWasShown(t *testing.T) {
	s := newAgentShell(t, modeltest.Chat, echoing(sh("echo 1 >>log"), sh("echo 2 >>log"), sh("echo 3 >>log"), sh("echo 4 >>log"), sh("paste -s log")), "--ask", "exec_command")
	s.agent(ending{"echo 1", "no call waits", 3}, "--approve", "all", "Count.")

	// This run parks on the second call, and cannot print it.
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	cmd := s.command(s.line("--approve", "all", "Count.")...)
	if cmd.Stdout = full; cmd.Run() == nil || cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("got %v", cmd.ProcessState)
	}
	s.agent(ending{"echo 2", "has not been shown to you yet", 3}, "--approve", "all", "Count.")
	s.agent(ending{"echo 3", `answering true to exec_command({"cmd":"echo 2`, 3}, "--approve", "all", "Count.")
	s.run("", "task", "show", s.name).wantParts(t, ending{"echo 3", "", 0})
	if task := s.agent(ending{"", "was denied", 3}, "--deny", "all", "--json").task(t); task.Status != "interrupted" || len(task.Interruptions) != 1 {
		t.Errorf("got %+v", task)
	}
	if e := s.atTerminal([]string{"y\n", "y\n"}, s.line()...); e.status != 0 || !strings.Contains(e.stdout, "1\t2\t4\n") {
		t.Errorf("got %+v", e)
	}
}
