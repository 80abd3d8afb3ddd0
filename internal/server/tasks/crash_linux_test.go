package tasks_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestAKilledServerRepeatsNoStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, servertest.Options{}, stalling(1,
		sh("date +%N >> first"), sh("echo x >> second; until [ -e go ]; do sleep 0.02; done"), modeltest.Say("done")))
	started := *open(t, r.agent, create, task()).until("start").Task
	r.awaitRequests(2)
	first := r.file(started, "first")
	r.Kill() // between steps
	r.Restart(t)
	r.call("unfinished", show, nil)

	open(t, r.agent, create, task())
	testkit.Eventually(t, "the second command", func() bool { return r.file(started, "second") == "x\n" })
	r.agent.Sh(t, "/v1/sandboxes/"+started.Sandbox, "touch unsaved")
	r.Kill() // within one
	r.Restart(t)

	s := open(t, r.agent, resume, nil)
	s.until("call")
	r.agent.Sh(t, "/v1/sandboxes/"+started.Sandbox, "[ ! -e unsaved ] && touch go")
	done := *s.until("end").Task
	want(t, "the events", s.kinds(), "start restore call result reply end")
	want(t, "the work", []any{done.Answer, done.Sandbox, r.file(done, "first"), r.file(done, "second"), r.asked()},
		[]any{"done", started.Sandbox, first, "x\n", []int{0, 1, 1, 2}})
}

func TestALostSandboxIsRevived(t *testing.T) {
	t.Parallel()
	lost := make(chan struct{})
	second := sh("echo two >> f")
	second.Hang = lost
	r := turns(t, sh("echo one >> f"), second, modeltest.Say("done"))
	s := open(t, r.agent, create, task())
	started := *s.until("start").Task
	r.awaitRequests(2)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", r.PID()))
	testkit.Need(t, len(lists) > 0, "a kernel that lists the children of a process")
	for _, list := range lists {
		children, _ := os.ReadFile(list) // The thread may have ended.
		for child := range strings.FieldsSeq(string(children)) {
			pid, err := strconv.Atoi(child)
			check(t, err)
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended with another.
		}
	}
	testkit.Eventually(t, "the loss", func() bool { return r.sandbox(started).State == api.Stopped })
	close(lost)
	done := *s.until("end").Task
	want(t, "the events", s.kinds(), "start reply call result reply restore call result reply end")
	want(t, "the work", []any{r.file(done, "f"), r.asked()}, []any{"one\ntwo\n", []int{0, 1, 2}})
}

func TestAStoppingServerSaysSo(t *testing.T) {
	t.Parallel()
	r := newRig(t, servertest.Options{}, stalling(0, modeltest.Say("done")))
	s := open(t, r.agent, create, task())
	r.awaitRequests(1)
	want(t, "the exit status", r.Stop(), 0)
	want(t, "the last line", s.until("error").Error.Code, "unavailable")
	r.Restart(t)
	r.call("completed", resume, nil)
}

func TestReplicasShareATask(t *testing.T) {
	t.Parallel()
	key := make([]byte, 32)
	rand.Read(key)
	bucket := blobtest.S3(t)
	a := newRig(t, servertest.Options{
		Args: []string{
			"--replica", "127.0.0.1:0", "--lease", "6s", "--store", bucket.URL("snapshots"),
			"--keys", fileOf(t, []byte("paddock-key-1:"+base64.StdEncoding.EncodeToString(key))),
		},
		Env:          append(bucket.Env, "PADDOCK_DATABASE="+storetest.StartPostgres(t), "PADDOCK_API_KEY=e2b_00112233"),
		MayLogErrors: true,
	}, stalling(1, sh("echo one >> f"), sh("echo two >> f"), modeltest.Say("done")))
	other := servertest.Start(t, a.options)
	b := &rig{Server: other, t: t, model: a.model, agent: other.Client, approver: other.Client}

	parked := a.call("interrupted", create, task("exec_command"))
	b.answer(parked, 0, yes)
	a.agent.Sh(t, "/v1/sandboxes/"+parked.Sandbox, ":") // The run must go to where the sandbox is awake.
	open(t, b.agent, resume, nil)
	b.awaitRequests(2)
	b.call("running", show, nil)
	b.agent.Refused(t, api.Conflict, "is running", resume, nil)

	a.Kill()
	parked = b.call("interrupted", resume, nil) // which waits out the lease
	b.answer(parked, 0, yes)
	done := b.call("completed", resume, nil)
	want(t, "the work", []any{b.file(done, "f"), b.asked()}, []any{"one\ntwo\n", []int{0, 1, 1, 2}})
	want(t, "the listing", items[api.Task](b, "/v1/tasks")[0].Status, "completed")
	servertest.Call[any](t, b.Client, "DELETE /v1/tasks/job", nil)
}

func TestAKilledServerKeepsAFollowUp(t *testing.T) {
	t.Parallel()
	r := turns(t, modeltest.Say("first"), modeltest.Say("second"))
	r.call("completed", create, task())
	open(t, r.agent, resume, api.TaskResume{Prompt: "More."}).until("start")
	r.Kill() // as a rule, before the journal has the prompt
	r.Restart(t)
	done := r.call("completed", resume, nil)
	want(t, "the task", []string{done.Prompt, done.Answer}, []string{"More.", "second"})
}
