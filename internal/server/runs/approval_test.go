package runs_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestInboxAnswersOneByOne(t *testing.T) {
	m := newTeam(t)
	source := `console.log("before")
		const [a, b] = await Promise.allSettled([` + refund + `, shop.sendEmail({to: "a@example.com", subject: "s", body: "b"})])
		console.log("after"); return [a.value.amount, b.reason.name, b.reason.message]`
	run := m.pause("demo", source)
	m.wantInbox(2)
	first := m.inbox()[0]
	want(t, first, `"kind":"script"`, run.RunID, `"function":"shop.refund"`, `"arguments":[{"orderId":"ord_1002","amount":5}]`)
	if shown := servertest.Call[api.Approval](t, m.approver, "GET "+approvalOf(run, 0), nil); first.Source != "" || shown.Source != source {
		t.Errorf("the sources are %q and %q", first.Source, shown.Source)
	}
	page := servertest.Call[api.List[api.Approval]](t, m.approver, "GET /v1/approvals?limit=1", nil)
	rest := servertest.Call[api.List[api.Approval]](t, m.approver, "GET /v1/approvals?limit=1&cursor="+page.Next, nil)
	if len(page.Items) != 1 || len(rest.Items) != 1 || rest.Items[0].ID != run.Interruptions[1].Approval || rest.Next != "" {
		t.Errorf("the pages are %s and %s", text(page), text(rest))
	}

	if now := m.answer(run, 0, yes); len(now.Interruptions) != 1 || now.Interruptions[0].Approval != run.Interruptions[1].Approval {
		t.Fatalf("got %s", text(now))
	}
	m.approver.Refused(t, api.NotFound, "answered", "POST "+approvalOf(run, 0), no)
	want(t, m.get(run, "?wait=1"), `"status":"interrupted"`)
	go post(m.approver, approvalOf(run, 1), no)
	end := m.get(run, "?wait=60")
	wantValue(t, end, `[5,"DeniedError","the call to shop.sendEmail was denied: too dear"]`)
	want(t, end.Logs, `[{"level":"log","text":"before"},{"level":"log","text":"after"}]`)
	m.wantInbox(0)
	wantValue(t, m.call(m.agent, "POST "+resumeOf(run), nil), string(end.Value))
	m.admin.Refused(t, api.Conflict, "has completed", "POST "+resumeOf(run), answering(run, "true"))
}

func TestAnswersAreAudited(t *testing.T) {
	m := newTeam(t)
	inInbox, inResume := m.pause("demo", `await `+refund), m.pause("demo", `await `+refund)
	m.answer(inInbox, 0, no)
	m.call(m.admin, "POST "+resumeOf(inResume), answering(inResume, "true"))
	for run, by := range map[*api.Run]servertest.Client{inInbox: m.approver, inResume: m.admin} {
		var records []api.AuditRecord
		testkit.Eventually(t, "the answer is in the log", func() bool {
			records = servertest.Call[api.List[api.AuditRecord]](t, m.approver, "GET /v1/audit?subject="+run.RunID, nil).Items
			return len(records) == 1
		})
		key := servertest.Call[api.Identity](t, by, "GET /v1/me", nil).Key.ID
		want(t, records, `"approval.answer"`, `"key":"`+key, "shop.refund", `"approved":`+text(run == inResume))
	}
}

func TestAgentCannotApprove(t *testing.T) {
	m := newTeam(t)
	run := m.pause("demo", `return (await `+refund+`).amount`)
	m.agent.Refused(t, api.Forbidden, "agent", "GET /v1/approvals", nil)
	m.agent.Refused(t, api.Forbidden, "agent", "POST "+approvalOf(run, 0), yes)
	c := dial(t, m.agent)
	for _, answer := range []string{"true", `{"approved": true}`, "false", `"yes"`} {
		m.agent.Refused(t, api.Forbidden, "answer an approval", "POST "+resumeOf(run), answering(run, answer))
		c.resume(run, answering(run, answer))
		c.refused(api.Forbidden, "answer an approval")
	}
	for _, id := range []string{run.Interruptions[0].Approval, run.Interruptions[0].ID + ".2"} {
		m.agent.Refused(t, api.Conflict, "no open interruption", "POST "+resumeOf(run), object{"answers": object{id: true}})
	}
	want(t, m.call(m.agent, "POST "+resumeOf(run), nil), `"status":"interrupted"`)
	m.admin.Refused(t, api.Invalid, "true, false or", "POST "+resumeOf(run), answering(run, `"yes"`))
	m.admin.Refused(t, api.Conflict, "no open interruption", "POST "+resumeOf(run), object{"answers": object{run.Interruptions[0].ID: true, "z": true}})
	m.wantInbox(1)
	wantValue(t, m.call(m.admin, "POST "+resumeOf(run), answering(run, "true")), "5")
	m.wantInbox(0)
}

func TestRulesOnlyGrow(t *testing.T) {
	m := newTeam(t)
	run := m.pause("demo", `await `+refund+`; await shop.getCustomer("cus_1"); await shop.listOrders(); return 1`, "shop.get*")
	m.call(m.agent, "POST "+resumeOf(run), api.Resume{Ask: []string{"*.listOrders"}})
	m.call(m.agent, "POST "+resumeOf(run), `{"ask": []}`)
	for _, function := range []string{"shop.refund", "shop.getCustomer", "shop.listOrders"} {
		want(t, run.Interruptions, function)
		run = m.answer(run, 0, yes)
	}
	wantValue(t, run, "1")
}

func TestLimitEndsAResume(t *testing.T) {
	m := newTeam(t)
	run := m.run(api.NewRun{Tools: "demo", Limits: api.RunLimits{MemoryBytes: 8 << 20},
		Source: `await Promise.all([` + refund + `.then(() => new Uint8Array(32 << 20).fill(1)), ` + refund + `])`})
	want(t, m.answer(run, 0, yes), `"status":"failed"`, `"code":"memory"`)
	m.wantInbox(0)
}

func TestDeleteWithdraws(t *testing.T) {
	m := newTeam(t)
	run := m.pause("demo", `await `+refund)
	m.call(m.agent, "DELETE /v1/runs/"+run.RunID, nil)
	m.wantInbox(0)
	m.approver.Refused(t, api.NotFound, "withdrawn", "POST "+approvalOf(run, 0), yes)
	m.agent.Refused(t, api.NotFound, "deleted", "POST "+resumeOf(run), nil)
}

func TestTenantsShareNoRun(t *testing.T) {
	m, other := newTeam(t), newTeam(t)
	run := m.pause("demo", `await `+refund+`; return 1`)
	other.wantInbox(0)
	nothing := strings.NewReplacer(run.RunID, strings.Repeat("0", 32), run.Interruptions[0].Approval, strings.Repeat("0", 32))
	for route, body := range map[string]any{
		"GET /v1/runs/" + run.RunID: nil, "GET /v1/runs/" + run.RunID + "?wait=1": nil, "DELETE /v1/runs/" + run.RunID: nil,
		"POST " + resumeOf(run): answering(run, "true"), "GET " + approvalOf(run, 0): nil, "POST " + approvalOf(run, 0): yes,
	} {
		if got, none := other.admin.Do(t, route, body), other.admin.Do(t, nothing.Replace(route), body); got.Status != 404 || string(got.Body) != string(none.Body) {
			t.Errorf("%s: %d %s", route, got.Status, got.Body)
		}
	}
	c := dial(t, other.admin)
	c.resume(run, answering(run, "true"))
	c.refused(api.NotFound, "no run")
	wantValue(t, m.answer(run, 0, yes), "1")
}
