package cli_test

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestAgentOnAServer(t *testing.T) {
	var hung atomic.Bool
	replies := echoing(sh(`echo "$MODE" | cat - in.txt >out.txt`), sh("echo denied >>out.txt"), sh("cat out.txt"))
	s := newAgentShell(t, modeltest.Anthropic, func(req modeltest.Request) modeltest.Reply {
		reply := replies(req)
		if req.Turn() == 1 && !hung.Swap(true) {
			reply.Hang = make(chan struct{})
		}
		return reply
	}, "--base-url", "https://model.test", "--model-secret", "MODEL_KEY")
	plain, _ := url.Parse(s.model.BaseURL(modeltest.Anthropic))
	front := httputil.NewSingleHostReverseProxy(plain)
	front.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := servertest.Start(t, servertest.Options{Args: []string{
		"--resolve", "model.test=" + testserver.HTTPS(t, front.ServeHTTP).String(), "--upstream-ca", filepath.Join(s.dir, s.write("ca.pem", string(testserver.Authority().PEM()))),
	}})
	s.shell = s.as(server.Client)
	s.write("in.txt", "text\n")
	first := []string{"--copy", "in.txt", "-e", "MODE=fast", "--ask", "exec_command", "Do it."}

	s.agent(ending{"", "secret", 2}, first...) // this machine's key does not stand in
	s.agent(ending{"", "no prompt to start one", 2})
	s.agent(ending{"", "--skills does not apply on a server", 2}, "--skills", "x", "Do it.")
	s.want(0, "", modeltest.Key, "secrets", "set", "MODEL_KEY", "--domain", "model.test")
	parked := s.agent(ending{"cat - in.txt", "> exec_command", 3}, first...)
	s.agent(ending{"", "another --ask", 2}, "--ask", "apply_patch")
	admin := s.shell
	s.shell = s.as(server.As(t, api.Agent))
	s.follow(parked.stdout, "paddock agent").wantParts(t, ending{"", "approve", 1})
	s.shell = admin

	cmd := s.command(s.line(append(first, "--approve", "all")...)...)
	begin(t, cmd)
	testkit.Eventually(t, "the second request", hung.Load)
	_, _ = cmd.Process.Kill(), cmd.Wait()
	s.agent(ending{"echo denied", "no call waits", 3}, append(first, "--approve", "all")...)
	parked = s.agent(ending{"cat out.txt", "was denied", 3}, "--deny", "all")
	id := strings.Fields(parked.stdout[strings.LastIndex(parked.stdout, "--approve"):])[1]
	s.agent(ending{"", "has not finished", 2}, "--approve", id, "Another.") // the verdict is in the inbox by then
	s.agent(ending{"", "approved already", 1}, "--deny", id)
	s.follow(strings.ReplaceAll(parked.stdout, "paddock agent", "paddock agent --max-turns 3"), "paddock agent").wantParts(t, ending{"", "a higher --max-turns", 1})
	done := s.agent(ending{"fast\ntext\n\nChanged files:\nA out.txt\n", "", 0}, "--max-turns", "9")
	s.follow(strings.Replace(done.stdout, ":PATH", ":out.txt", 1), "paddock sandbox cp").wantParts(t, ending{})
	s.follow(done.stdout, "paddock snapshot export").wantParts(t, ending{})
	s.follow("cat out.txt; tar -xOf "+s.name+".tar --wildcards '*out.txt'", "cat").wantParts(t, ending{"fast\ntext\nfast\ntext\n", "", 0})

	if task := s.agent(ending{}, "--json", "And now?").task(t); task.Status != "completed" || !strings.HasPrefix(task.Answer, "You said: And now?") {
		t.Errorf("got %+v", task)
	}
	s.want(0, s.name+"  completed", "", "task", "ls")
	s.want(0, "Prompt: And now?", "", "task", "show", s.name)
	s.want(0, "", "", "task", "rm", s.name)
	s.prints("[]", "task", "ls", "--json")
}
