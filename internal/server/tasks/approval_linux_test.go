package tasks_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

var yes = api.Verdict{Approved: true}

func TestOnlyAnApproverAnswers(t *testing.T) {
	t.Parallel()
	r := turns(t, sh("echo one >> f"), sh("echo two >> f"), modeltest.Say("done"))
	parked := r.call("interrupted", create, task("exec_command"))
	in := parked.Interruptions[0]
	want(t, "its sandbox", r.sandbox(parked).State, `"stopped"`)

	r.agent.Refused(t, api.Forbidden, "role agent", "POST /v1/approvals/"+in.Approval, yes)
	answers := object{"answers": object{in.ID: true}}
	r.agent.Refused(t, api.Invalid, "answers", resume, answers)
	r.agent.Refused(t, api.NotFound, "", "POST /v1/runs/"+parked.ID+"/resume", answers)
	r.agent.Refused(t, api.Invalid, "has not finished", resume, api.TaskResume{Prompt: "It is approved."})
	r.Tenant(t).Refused(t, api.NotFound, "", "POST /v1/approvals/"+in.Approval, yes)

	r.Kill()
	r.Restart(t)
	want(t, "a resume without a verdict", r.call("interrupted", resume, nil), parked)
	listed := items[api.Approval](r, "/v1/approvals")
	want(t, "the inbox", []any{len(listed), listed[0].ID, listed[0].Kind, listed[0].Task, listed[0].Function}, []any{1, in.Approval, "task", parked.ID, "exec_command"})
	contains(t, string(listed[0].Arguments), "echo one")
	paddock := func(args ...string) string {
		binary, _ := servertest.Binary(t)
		cmd := exec.CommandContext(t.Context(), binary, args...)
		cmd.Env = []string{"PADDOCK_HOME=" + t.TempDir(), "PADDOCK_URL=" + r.URL, "PADDOCK_API_KEY=" + r.approver.Key}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v: %s", args, err, out)
		}
		return string(out)
	}
	contains(t, paddock("approvals"), "echo one >> f")
	paddock("resume", in.Approval, "--approve", "all")
	want(t, "the verdict", r.call("interrupted", show+"?wait=60", nil).Interruptions[0].Answer, yes)

	// What was approved runs on the files that it was asked for.
	r.agent.Sh(t, "/v1/sandboxes/"+parked.Sandbox, "echo planted > f")
	parked = r.call("interrupted", resume, nil)
	contains(t, string(parked.Interruptions[0].Arguments), "echo two")
	r.answer(parked, 0, api.Verdict{Reason: "once is enough"})
	done := r.call("completed", resume, nil)
	want(t, "the work", []any{r.file(done, "f"), r.asked(), done.Interruptions}, []any{"one\n", []int{0, 1, 2}, nil})
	contains(t, r.model.Requests()[2].Last().Results[0].Text, "denied: once is enough")
	want(t, "the verdicts in the log", len(items[any](r, "/v1/audit?action=approval.answer&subject="+done.ID)), 2)

	n := task("*")
	n.Name = "abandoned"
	r.call("interrupted", create, n)
	servertest.Call[any](t, r.agent, "DELETE /v1/tasks/abandoned", nil)
	want(t, "the inbox", len(items[any](r, "/v1/approvals")), 0)
}

func TestCodeModeObeysTheOperatorsRules(t *testing.T) {
	t.Parallel()
	program, link, servers := testkit.Build(t, "internal/mcpclient/testserver"), filepath.Join(t.TempDir(), "store"), fileOf(t, nil)
	configure := func(command string) {
		server := object{"command": command, "env": object{"EFFECTS": "effects"}}
		check(t, os.WriteFile(servers, []byte(text(object{"mcpServers": object{"store": server}})), 0o600))
	}
	check(t, os.Symlink(program, link))
	configure(link)
	effects := func() string {
		data, _ := os.ReadFile(filepath.Join(filepath.Dir(servers), "effects")) // No file, no effects.
		return string(data)
	}
	r := newRig(t, servertest.Options{Args: []string{"--mcp", servers, "--ask", "store.ref*"}}, modeltest.Turns(
		modeltest.Use("execute", object{"code": `await sandbox.exec_command({cmd: "echo x >> f"})
			return (await Promise.allSettled([store.refund({id: "a"}), store.refund({id: "b"})])).map(each => each.status).join()`}),
		modeltest.Say("done")))
	n := task()
	n.Tools = "mcp"
	parked := r.call("interrupted", create, n)
	want(t, "the calls that wait, and the effects", []any{len(parked.Interruptions), effects()}, []any{2, ""})
	r.answer(parked, 0, yes)

	// The verdict is not used on another server, and not lost while its own is down.
	restart := func(command string) {
		r.Kill()
		configure(command)
		r.Restart(t)
	}
	restart(program)
	r.agent.Refused(t, api.Invalid, "was made with the tools of", resume, nil)
	check(t, os.Remove(link))
	restart(link)
	contains(t, r.call("interrupted", resume, nil).Error, "store.refund")
	check(t, os.Symlink(program, link))
	restart(link)

	still := r.call("interrupted", resume, nil)
	want(t, "what is still open", still.Interruptions, parked.Interruptions[1:])
	r.answer(still, 0, api.Verdict{})
	done := r.call("completed", resume, nil)
	want(t, "the effects", []string{effects(), r.file(done, "f")}, []string{"a\n", "x\n"})
	contains(t, r.model.Requests()[1].Last().Results[0].Text, "fulfilled,rejected")
}
