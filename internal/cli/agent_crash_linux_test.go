package cli_test

import (
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestAgentGoesOnAfterAnyStop(t *testing.T) {
	// The first time that a place is reached, the test is told and the answer never comes.
	var mu sync.Mutex
	var visits []string
	reached := make(chan string, 10)
	hangsAt := func(place string) bool {
		mu.Lock()
		defer mu.Unlock()
		first := !strings.Contains(strings.Join(visits, " "), place)
		if visits = append(visits, place); first && strings.HasSuffix(place, "!") {
			reached <- place
			return true
		}
		return false
	}
	api := testserver.HTTPS(t, func(_ http.ResponseWriter, r *http.Request) {
		if hangsAt(r.URL.Path) {
			<-r.Context().Done()
		}
	})
	step := func(path string) modeltest.Reply {
		return sh("echo '" + path + "' >>log; curl -sS 'https://api.test" + path + "'")
	}
	replies := echoing(step("/a"), step("/b!"), step("/c"), step("/d!"), sh("paste -s log"))
	s := newAgentShell(t, modeltest.Anthropic, func(req modeltest.Request) modeltest.Reply {
		reply := replies(req)
		if hangsAt([]string{"0", "1!", "2", "3!", "4", "5"}[req.Turn()]) {
			reply.Hang = make(chan struct{})
		}
		return reply
	}, "--policy", "p.yaml", "--resolve", "api.test="+api.String(), "--upstream-ca", "ca.pem", "--instructions", "It's $NOT `shell`.")
	s.write("ca.pem", string(testserver.Authority().PEM()))
	s.write("p.yaml", "allow: {api.test: [{transform: [{headers: {X-Test: yes}}]}]}")

	stopAt := func(place string, signal syscall.Signal) (output string, status int) {
		t.Helper()
		var out strings.Builder
		cmd, ended := s.command(s.line("Visit them all.")...), make(chan struct{})
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &out, &out, &syscall.SysProcAttr{Setpgid: true}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		go func() {
			defer close(ended)
			_ = cmd.Wait()
		}()
		select {
		case got := <-reached:
			target := cmd.Process.Pid
			if signal == syscall.SIGINT { // a terminal sends it to the whole group
				target = -target
			}
			_ = syscall.Kill(target, signal)
			if <-ended; got != place {
				t.Fatalf("it came to %s, want %s:\n%s", got, place, &out)
			}
		case <-ended:
			t.Fatalf("it ended before %s:\n%s", place, &out)
		}
		return out.String(), cmd.ProcessState.ExitCode()
	}
	stopAt("1!", syscall.SIGKILL)
	stopAt("/b!", syscall.SIGKILL)
	stopAt("3!", syscall.SIGKILL)
	s.says(0, "", "sandbox", "rm", s.name)
	output, status := stopAt("/d!", syscall.SIGINT)
	if status != 1 || !strings.Contains(output, "the task was stopped") {
		t.Errorf("Ctrl-C gave the status %d and:\n%s", status, output)
	}
	s.follow(output, "paddock agent").wantParts(t, ending{"/a\t/b!\t/c\t/d!\n", "back at the last finished step", 0})

	mu.Lock()
	defer mu.Unlock()
	if got, want := strings.Join(visits, " "), "0 /a 1! 1! /b! /b! 2 /c 3! 3! /d! /d! 4 5"; got != want {
		t.Errorf("the requests were %s, want %s", got, want)
	}
	if requests := s.model.Requests(); requests[len(requests)-1].Instructions != requests[0].Instructions {
		t.Errorf("the suggested command changed the instructions:\n%s", output)
	}
}
