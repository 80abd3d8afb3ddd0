package tasks_test

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
	"github.com/paddock-sandbox/paddock/snapshot"
)

func TestFromPromptToDeletion(t *testing.T) {
	t.Parallel()
	r := turns(t, sh("tr a-z A-Z < in.txt | tee out.txt"), modeltest.Say("It is in out.txt."), sh("rm in.txt"), modeltest.Say("Tidied."))
	n := task()
	n.Instructions, n.Capabilities = "Be brief.", []string{"shell"}
	n.Sandbox = api.NewSandbox{Manifest: api.JSON(`{"entries":{"in.txt":{"type":"file","content":"hello"}}}`), Policy: api.JSON(`{"allow":["example.com"]}`)}
	s := open(t, r.agent, create, n)
	id := s.until("start").Task.ID
	contains(t, s.until("result").Output.Text, "HELLO")
	done := *s.until("end").Task
	want(t, "the events", s.kinds(), "start reply call result reply end")
	want(t, "the end", []any{done.ID, done.Status, done.Answer, done.Usage.Turns, done.Changes},
		[]any{id, "completed", "It is in out.txt.", 2, []api.Change{{Path: "out.txt", Kind: "added", Type: "file", Size: 5}}})
	want(t, "the task, read again", r.call("completed", show, nil), done)
	want(t, "its sandbox", r.sandbox(done).State, `"stopped"`)
	want(t, "the download", r.file(done, "out.txt"), "HELLO")
	contains(t, string(r.agent.Do(t, "GET /v1/sandboxes/"+done.Sandbox+"/policy", nil).Body), "example.com")
	contains(t, r.model.Requests()[0].Instructions, "Be brief.")
	want(t, "the tools", r.model.Requests()[0].Tools, []string{"exec_command", "write_stdin"})

	for range 2 { // The second is a retry.
		done = r.call("completed", resume, api.TaskResume{Prompt: "Tidy up."})
		want(t, "the follow-up", []any{done.Answer, len(done.Changes), done.Changes[0].Kind}, []any{"Tidied.", 1, "deleted"})
	}
	want(t, "the first request, again", r.call("completed", create, n).Answer, "Tidied.")
	want(t, "the model's turns", r.asked(), []int{0, 1, 2, 3})
	starts := items[api.AuditRecord](r, "/v1/audit?action=task.start&subject="+id)
	want(t, "the starts in the log", []any{len(starts), starts[0].Key}, []any{2, servertest.Call[api.Identity](t, r.agent, "GET /v1/me", nil).Key.ID})

	// The snapshots of steps are no route's business, and take no quota.
	store, err := snapshot.Open(snapshot.Config{Dir: filepath.Join(r.Home, "server", "tenants", "default")})
	check(t, err)
	steps, err := store.List(t.Context(), "task:"+id)
	if err != nil || len(steps) < 3 {
		t.Fatalf("the task has %d snapshots: %v", len(steps), err)
	}
	for _, step := range steps {
		r.agent.Refused(t, api.NotFound, "", "DELETE /v1/snapshots/"+step.ID, nil)
	}
	for _, listed := range items[api.Snapshot](r, "/v1/snapshots") {
		want(t, "a listed snapshot's sandbox", listed.Sandbox, done.Sandbox)
	}
	r.SetQuotas(t, r.Client, api.Quotas{Snapshots: 1})
	pinned := servertest.Call[api.Snapshot](t, r.agent, "POST /v1/sandboxes/"+done.Sandbox+"/snapshots", nil)

	servertest.Call[any](t, r.agent, "DELETE /v1/tasks/"+id, nil)
	r.agent.Refused(t, api.NotFound, "no task", resume, nil)
	left, err := store.List(t.Context(), "")
	check(t, err)
	journals, err := agent.List(t.Context(), store)
	check(t, err)
	want(t, "what is left", []any{len(left), left[0].ID, len(journals), len(items[any](r, "/v1/sandboxes"))}, []any{1, pinned.ID, 0, 0})
}

func TestARetryStartsNoSecondTask(t *testing.T) {
	t.Parallel()
	r := turns(t, sh("echo x >> f"), modeltest.Say("done"))
	n := task()
	n.Name = ""
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if a := r.agent.Do(t, create, n, "Idempotency-Key", "k"); a.Status != 200 && !strings.Contains(string(a.Body), "is running") {
				t.Errorf("%d %s", a.Status, a.Body)
			}
		})
	}
	all.Wait()
	first := r.call("completed", create, n, "Idempotency-Key", "k")
	want(t, "the work", []any{r.asked(), r.file(first, "f"), len(items[any](r, "/v1/sandboxes"))}, []any{[]int{0, 1}, "x\n", 1})
	r.agent.Refused(t, api.Conflict, "idempotency key", create, task(), "Idempotency-Key", "k")

	second := r.call("completed", create, task())
	r.agent.Refused(t, api.Conflict, "named job", create, task("exec_command"))
	page := servertest.Call[api.List[api.Task]](t, r.agent, "GET /v1/tasks?limit=1", nil)
	rest := servertest.Call[api.List[api.Task]](t, r.agent, "GET /v1/tasks?limit=1&cursor="+page.Next, nil)
	want(t, "the pages", []string{page.Items[0].ID, page.Items[0].Status, rest.Items[0].ID, rest.Next}, []string{second.ID, "completed", first.ID, ""})

	r.SetQuotas(t, r.Client, api.Quotas{Tasks: 2})
	r.agent.Refused(t, api.Quota, "2 tasks", create, n)
	r.SetQuotas(t, r.Client, api.Quotas{Sandboxes: 2})
	r.agent.Refused(t, api.Quota, "2 sandboxes", create, n)
	want(t, "the tasks", len(items[any](r, "/v1/tasks")), 2)
}

func TestAWrongRequestLeavesNothing(t *testing.T) {
	t.Parallel()
	r := turns(t)
	for _, c := range []struct {
		code   api.Code
		text   string
		change func(*api.NewTask)
	}{
		{api.Invalid, "cannot name a task", func(n *api.NewTask) { n.Name = "../x" }},
		{api.Invalid, "cannot name a task", func(n *api.NewTask) { n.Name = strings.Repeat("a", 32) }},
		{api.Invalid, "blank", func(n *api.NewTask) { n.Prompt = " \n" }},
		{api.Invalid, "1048576 bytes", func(n *api.NewTask) { n.Prompt = strings.Repeat("x", 1<<20+1) }},
		{api.Invalid, "capabilities", func(n *api.NewTask) { n.Capabilities = []string{"skills"} }},
		{api.Invalid, "fits no tool", func(n *api.NewTask) { n.Ask = []string{"exec_comand"} }},
		{api.Invalid, "no MCP servers", func(n *api.NewTask) { n.Tools = "mcp" }},
		{api.Invalid, "contextTokens", func(n *api.NewTask) { n.Limits.ContextTokens = 5 }},
		{api.Invalid, "provider", func(n *api.NewTask) { n.Model.Provider = "other" }},
		{api.Invalid, "the policy", func(n *api.NewTask) { n.Sandbox.Policy = api.JSON(`{"alow":[]}`) }},
		{api.Invalid, "offers no image", func(n *api.NewTask) { n.Sandbox.Image = "/etc/image.tar" }},
		{api.Invalid, "cpus may be at most", func(n *api.NewTask) { n.Sandbox.Limits.CPUs = 64 }},
		{api.Forbidden, "a path on the host", func(n *api.NewTask) {
			n.Sandbox.Manifest = api.JSON(text(object{"entries": object{"f": object{"type": "local_file", "src": fileOf(t, []byte("the server's"))}}}))
		}},
		{api.Failed, "setup", func(n *api.NewTask) { n.Sandbox.Manifest = api.JSON(`{"setup":{"commands":["exit 3"]}}`) }},
	} {
		n := task()
		c.change(&n)
		r.agent.Refused(t, c.code, c.text, create+"?stream=true", n)
	}
	r.agent.Refused(t, api.NotFound, "no task", "GET /v1/tasks/a%00b", nil)
	want(t, "what is left", []int{len(items[any](r, "/v1/tasks")), len(items[any](r, "/v1/sandboxes")), len(r.asked())}, []int{0, 0, 0})
}

func TestALimitIsRaisedAndADeletedSandboxRebuilt(t *testing.T) {
	t.Parallel()
	r := turns(t, sh("echo one >> f"), sh("echo $WORD >> f"), modeltest.Say("done"))
	n := task()
	n.Limits.Turns, n.Sandbox = 1, api.NewSandbox{Env: map[string]string{"WORD": "two"}, Policy: api.JSON(`"allow-all"`)}
	stopped := r.call("unfinished", create, n)
	want(t, "the error", stopped.Error, api.Error{Code: "limit", Message: "the task has reached a limit: it has taken 1 of 1 turns"})
	r.agent.Refused(t, api.Invalid, "has not finished", resume, api.TaskResume{Prompt: "Do another."})
	box := "/v1/sandboxes/" + stopped.Sandbox
	narrow := servertest.Call[api.Policy](t, r.Client, "PUT "+box+"/policy", api.NewPolicy{Policy: api.JSON(`{"allow":["example.com"]}`)})
	servertest.Call[any](t, r.Client, "DELETE "+box, nil)

	done := r.call("completed", resume, api.TaskResume{Limits: api.TaskLimits{Turns: 3}})
	want(t, "the work", []any{r.file(done, "f"), r.asked(), done.Error}, []any{"one\ntwo\n", []int{0, 1, 2}, nil})
	want(t, "the new sandbox's policy", servertest.Call[api.Policy](t, r.agent, "GET /v1/sandboxes/"+done.Sandbox+"/policy", nil), narrow)
}

func TestARunIsAloneAndCanBeEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t, servertest.Options{}, func(req modeltest.Request) modeltest.Reply {
		if req.Turn() == 0 {
			return sh("echo x >> f")
		}
		return modeltest.Reply{Hang: make(chan struct{})}
	})
	n := task()
	n.Sandbox = api.NewSandbox{Name: "box", OnExpiry: api.ExpiryDelete}
	s := open(t, r.agent, create, n)
	r.awaitRequests(2)
	servertest.Call[any](t, r.agent, "POST /v1/sandboxes/box/renew", api.Renewal{TimeoutSeconds: 1})
	r.agent.Refused(t, api.Conflict, "is running", resume, nil) // which outlasts the sandbox's timeout
	running := r.call("running", show, nil)
	want(t, "its sandbox, and the listing", []any{r.sandbox(running).State, items[api.Task](r, "/v1/tasks")[0].Status}, []string{"running", "running"})
	check(t, s.Close())
	want(t, "after its caller left", r.call("unfinished", show+"?wait=60", nil).Error.Code, "canceled")

	s = open(t, r.agent, resume, nil)
	r.awaitRequests(3)
	servertest.Call[any](t, r.Client, "POST /v1/sandboxes/"+running.Sandbox+"/stop", nil)
	contains(t, s.until("end").Task.Error, "was stopped by another request")

	s = open(t, r.agent, resume, nil)
	r.awaitRequests(4)
	want(t, "the file", r.file(running, "f"), "x\n")
	servertest.Call[any](t, r.Client, "DELETE /v1/tasks/job", nil)
	contains(t, s.until("end").Task.Error, "the task was deleted")
	want(t, "what is left", len(items[any](r, "/v1/tasks"))+len(items[any](r, "/v1/sandboxes")), 0)
}

func TestAScriptHasTheServersLimits(t *testing.T) {
	t.Parallel()
	r := turns(t, modeltest.Use("execute", object{"code": `for (let i = 0; i < 40; i++) await sandbox.read_file("x".repeat(1e6)).catch(() => {})`}), modeltest.Say("done"))
	n := task()
	n.Capabilities = []string{"filesystem", "code"}
	contains(t, open(t, r.agent, create, n).until("result").Output.Text, "limit of 33554432 bytes")
}
