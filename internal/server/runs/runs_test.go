package runs_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestValuesStayExact(t *testing.T) {
	m := newTeam(t)
	run := m.run(api.NewRun{Source: `console.log("<hi>"); return [input.z + 1n, 2n ** 70n, Object.keys(input)]`, Input: api.JSON(`{"z": 9007199254740993, "a": null}`)})
	wantValue(t, run, `[9007199254740994,1180591620717411303424,["z","a"]]`)
	if len(run.Logs) != 1 || run.Logs[0].Text != "<hi>" {
		t.Errorf("got %v", run.Logs)
	}
	m.agent.Refused(t, api.NotFound, "never paused", "GET /v1/runs/"+run.RunID, nil)

	run = m.pause("demo", `await `+refund+`; return 2n ** 70n + 1n`)
	m.answer(run, 0, yes)
	wantValue(t, m.get(run, ""), "1180591620717411303425")
}

func TestFailuresAndBadRequests(t *testing.T) {
	m := newTeam(t)
	for code, n := range map[string]api.NewRun{
		"syntax":    {Source: `return (`},
		"exception": {Source: `return shop.listOrders()`},
		"timeout":   {Source: `for (;;);`, Limits: api.RunLimits{TimeoutMS: 1000}},
		"memory":    {Source: `return new Uint8Array(32 << 20).fill(1).length`, Limits: api.RunLimits{MemoryBytes: 8 << 20}},
		"limit":     {Source: strings.Repeat(" ", 300<<10)},
	} {
		want(t, m.run(n), `"status":"failed"`, `"code":"`+code+`"`)
	}
	for cause, body := range map[string]string{
		"timeoutMs":   `{"source": "", "limits": {"timeoutMs": 300001}}`,
		"memoryBytes": `{"source": "", "limits": {"memoryBytes": 536870913}}`,
		"calls":       `{"source": "", "limits": {"calls": 10001}}`,
		"tools":       `{"source": "", "tools": "host"}`,
		"a rule":      `{"source": "", "ask": [""]}`,
		"input":       `{"source": "", "input": ` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`,
	} {
		m.agent.Refused(t, api.Invalid, cause, "POST /v1/runs", body)
	}
	m.approver.Refused(t, api.Forbidden, "approver", "POST /v1/runs", api.NewRun{})
	m.agent.Refused(t, api.NotFound, "no run", "GET /v1/runs/%00%ff", nil)
	m.approver.Refused(t, api.NotFound, "no such approval", "POST /v1/approvals/%00%ff", yes)
}

func TestDemoAndTimeline(t *testing.T) {
	m := newTeam(t)
	run := m.run(api.NewRun{Tools: "demo", Source: `const [o] = await shop.listOrders({status: "damaged"})
		await new Promise(r => setTimeout(r, 20))
		await shop.getCustomer("nobody").catch(() => {})
		return [(await shop.getCustomer(o.customerId)).name, (await shop.listOrders()).length]`})
	wantValue(t, run, `["Jonas Lind",6]`)
	if c := run.Calls; c[0].StartMS <= 0 || c[1].StartMS < c[0].StartMS+15 || c[1].Error == nil || !strings.Contains(c[1].Error.Message, "no customer") {
		t.Errorf("got %s", text(c))
	}
	sets := servertest.Call[api.List[api.Toolset]](t, m.agent, "GET /v1/toolsets", nil).Items
	if len(sets) != 1 {
		t.Fatalf("got %s", text(sets))
	}
	want(t, sets[0].Declarations, "refund(", "orderId")
}

// A value of a few hundred bytes whose parts repeat prints as megabytes.
const swollen = `let v = ["x".repeat(40)]; for (let i = 0; i < 15; i++) v = [v, v];`

func TestWhatIsShownIsBounded(t *testing.T) {
	m := newTeam(t)
	a := m.agent.Do(t, "POST /v1/runs", api.NewRun{Tools: "demo", Source: swollen + `for (let i = 0; i < 30; i++) await shop.getCustomer(1, v).catch(() => {})`})
	if body := string(a.Body); len(body) > 16<<20 || !strings.Contains(body, `"omitted":true`) {
		t.Errorf("got %d bytes: %.300s", len(body), body)
	}
	run := m.run(api.NewRun{Tools: "demo", Source: `await Promise.all(Array.from({length: 10}, () => shop.sendEmail({to: "", subject: "", body: "x".repeat(9e5)})))`})
	want(t, run.Error, `"limit"`, "may wait at once")
	m.wantInbox(0)
}

func TestQuotas(t *testing.T) {
	m := newTeam(t)
	servertest.Shared(t).SetQuotas(t, m.admin, api.Quotas{Runs: 1, PausedRuns: 1})
	paused := m.pause("demo", `await `+refund+`; return 1`)
	m.agent.Refused(t, api.Quota, "1 paused runs", "POST /v1/runs", api.NewRun{Tools: "demo", Source: `await ` + refund})
	m.wantInbox(1)

	c := dial(t, m.agent)
	c.run(`return hold()`, "hold")
	call := c.next("call")
	m.agent.Refused(t, api.Quota, "1 scripts in progress", "POST /v1/runs", api.NewRun{})
	other := dial(t, m.agent)
	other.run(`return 1`)
	other.refused(api.Quota, "in progress")
	wantValue(t, newTeam(t).run(api.NewRun{Source: `return 2`}), "2")

	// The verdict is kept, and the run goes on when there is room.
	want(t, m.answer(paused, 0, yes), `"status":"interrupted"`, `"answer":{"approved":true}`)
	c.reply(call, "return", "3")
	wantValue(t, c.result(), "3")
	wantValue(t, m.ended(paused), "1")
}

func TestStorage(t *testing.T) {
	s := servertest.Start(t, servertest.Options{})
	m := teamOf(t, s.Client)
	st, err := state.Open(t.Context(), s.Home+"/server", "")
	check(t, err)
	defer func() { _ = st.Close() }()
	count := func(query string) (n int) {
		check(t, st.Get(t.Context(), []any{&n}, "SELECT count(*) FROM "+query))
		return n
	}
	wantValue(t, m.run(api.NewRun{Tools: "demo", Source: `return (await shop.listOrders()).length`}), "6")
	if n := count("paddock_runs") + count("paddock_continuations"); n != 0 {
		t.Errorf("a run that never paused left %d rows", n)
	}

	s.SetQuotas(t, m.admin, api.Quotas{PausedRuns: 1})
	run := m.pause("demo", `console.log("hush"); await shop.sendEmail({to: "hush", subject: "", body: ""})`)
	m.agent.Refused(t, api.Quota, "paused", "POST /v1/runs", api.NewRun{Tools: "demo", Source: `await ` + refund})
	if n := count("paddock_continuations"); n != 1 {
		t.Errorf("there are %d journals for one paused run", n)
	}
	for _, table := range []string{"paddock_runs", "paddock_approvals"} {
		if count(table) != 1 || count(table+" WHERE instr(body, CAST('hush' AS BLOB))") != 0 {
			t.Errorf("%s does not have one sealed row", table)
		}
	}

	// Only the present pause of a run that waits keeps its journal.
	s.SetQuotas(t, m.admin, api.Quotas{PausedRuns: 2})
	const flood = `await Promise.all(Array.from({length: 10}, () => shop.sendEmail({to: "", subject: "", body: "x".repeat(9e5)})))`
	want(t, m.run(api.NewRun{Tools: "demo", Source: flood}).Error, "may wait at once")
	want(t, m.answer(m.pause("demo", `await `+refund+`;`+flood), 0, yes).Error, "may wait at once")
	twice := m.answer(m.pause("demo", `await `+refund+`; await `+refund), 0, yes)
	const lasting = "paddock_continuations WHERE number = 0 AND expires > unixepoch()"
	if n := count(lasting); n != 2 {
		t.Errorf("%d journals last for two paused runs", n)
	}
	m.call(m.agent, "DELETE /v1/runs/"+twice.RunID, nil)
	if n := count(lasting); n != 1 {
		t.Errorf("%d journals last for one paused run", n)
	}

	for _, age := range []string{"UPDATE paddock_runs SET expires = 1", "UPDATE paddock_approvals SET alive = 1"} {
		_, err = st.Exec(t.Context(), age)
		check(t, err)
	}
	m.wantInbox(0)
	m.agent.Refused(t, api.NotFound, "expired", "GET /v1/runs/"+run.RunID, nil)
	m.approver.Refused(t, api.NotFound, "expired", "POST "+approvalOf(run, 0), yes)
	s.Stop()
	s.Restart(t)
	testkit.Eventually(t, "the expired are swept", func() bool { return count("paddock_runs")+count("paddock_approvals") == 0 })
}
