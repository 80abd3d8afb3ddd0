package runs_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

type caller struct {
	t    *testing.T
	ctx  context.Context
	conn *websocket.Conn
}

func dial(t *testing.T, c servertest.Client) caller {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, c.URL+"/v1/runs/connect", &websocket.DialOptions{Subprotocols: []string{"bearer." + c.Key, "paddock.v1"}}) //nolint:bodyclose // Dial does.
	check(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	if conn.Subprotocol() != "paddock.v1" {
		t.Fatalf("the subprotocol is %q", conn.Subprotocol())
	}
	return caller{t, ctx, conn}
}

func (c caller) send(m any) {
	c.t.Helper()
	check(c.t, c.conn.Write(c.ctx, websocket.MessageText, []byte(text(m))))
}

func functions(names ...string) (all []api.HostFunction) {
	for _, name := range names {
		all = append(all, api.HostFunction{Name: name})
	}
	return all
}

func (c caller) run(source string, names ...string) {
	c.send(api.Message{Type: "run", Run: &api.NewRun{Source: source}, Functions: functions(names...)})
}

func (c caller) resume(run *api.Run, r *api.Resume, names ...string) {
	c.send(api.Message{Type: "resume", RunID: run.RunID, Resume: r, Functions: functions(names...)})
}

func (c caller) reply(call api.Message, kind, value string) {
	c.send(api.Message{Type: kind, ID: call.ID, Value: api.JSON(value)})
}

func (c caller) next(kind string) (m api.Message) {
	c.t.Helper()
	if check(c.t, wsjson.Read(c.ctx, c.conn, &m)); m.Type != kind {
		c.t.Fatalf("want %s, got %s", kind, text(m))
	}
	return m
}

func (c caller) result() *api.Run {
	c.t.Helper()
	return c.next("result").Result
}

func (c caller) refused(code api.Code, cause string) {
	c.t.Helper()
	want(c.t, c.next("error").Error, `"code":"`+code.Name+`"`, cause)
}

func (c caller) wantClosed(status websocket.StatusCode) {
	c.t.Helper()
	if _, data, err := c.conn.Read(c.ctx); websocket.CloseStatus(err) != status {
		c.t.Errorf("want %v, got %s, %v", status, data, err)
	}
}

func TestCallersFunctions(t *testing.T) {
	c := dial(t, newTeam(t).agent)
	c.send(api.Message{Type: "run", Functions: []api.HostFunction{{Name: "db.get"}, {Name: "now", Sync: true}}, Run: &api.NewRun{Source: `
		const told = e => e.name + ": " + e.message, loop = []; loop.push(loop)
		return [now() + 1n, await db.get(2n ** 64n, new Date(0), {a: undefined}), await db.get().catch(told), await db.get().catch(told), await db.get(loop).catch(e => e.name)]`}})
	c.reply(c.next("call"), "return", "9007199254740993")
	call := c.next("call")
	want(t, call, `"function":"db.get"`, `"arguments":[18446744073709551616,"1970-01-01T00:00:00.000Z",{}]`, `"idempotencyKey"`, `"runId"`)
	c.reply(call, "return", "null")
	c.send(api.Message{Type: "throw", ID: c.next("call").ID, Thrown: &api.Thrown{Name: "RangeError", Message: "no"}})
	c.reply(c.next("call"), "throw", "")
	wantValue(t, c.result(), `[9007199254740994,null,"RangeError: no","HostError: db.get failed on the host, which gives no details","TypeError"]`)

	// A call that the run leaves behind is canceled, and its late answer reaches no other.
	c.run(`return Promise.race([slow(), quick()])`, "slow", "quick")
	slow, quick := c.next("call"), c.next("call")
	if slow.Function != "slow" {
		slow, quick = quick, slow
	}
	c.reply(quick, "return", "1")
	if canceled := c.next("cancel"); canceled.ID != slow.ID {
		t.Errorf("call %d was canceled, not %d", canceled.ID, slow.ID)
	}
	wantValue(t, c.result(), "1")
	c.run(`return slow()`, "slow")
	call = c.next("call")
	c.reply(slow, "return", `"late"`)
	c.reply(call, "return", "2")
	wantValue(t, c.result(), "2")
}

func TestBadFrames(t *testing.T) {
	m := newTeam(t)
	m.agent.Refused(t, api.Invalid, "WebSocket", "GET /v1/runs/connect", nil)
	m.approver.Refused(t, api.Forbidden, "approver", "GET /v1/runs/connect", nil)
	c := dial(t, m.agent)
	for frame, cause := range map[string]string{
		`{`: "not JSON", `{"type": "approve"}`: "type", `{"type": "run"}`: "run with a run", `{"type": "result"}`: "a caller sends", "\"\xff\"": "UTF-8",
		`{"type": "run", "run": {"source": "", "limits": {"calls": 10001}}}`:                                 "calls",
		`{"type": "run", "run": {"source": "", "tools": "demo"}, "functions": [{"name": "shop.refund"}]}`:    "shadow",
		`{"type": "run", "run": {"source": "", "tools": "demo"}, "functions": [{"name": "shop.refund2.x"}]}`: "shadow",
		`{"type": "run", "run": {"source": ""}, "functions": [{"name": "f"}, {"name": "f"}]}`:                "twice",
		`{"type": "run", "run": {"source": ""}, "functions": [{"name": "console.log"}]}`:                     "belongs to JavaScript",
	} {
		c.send(frame)
		c.refused(api.Invalid, cause)
	}
	c.run(`await f()`, "f")
	c.next("call")
	c.run(`return 1`)
	c.next("cancel")
	c.refused(api.Conflict, "one run at a time")
	c.run(`return 2`)
	wantValue(t, c.result(), "2")
	go c.conn.Write(c.ctx, websocket.MessageText, []byte(strings.Repeat(" ", 8<<20+2))) //nolint:errcheck // It may be cut short.
	c.wantClosed(websocket.StatusMessageTooBig)
}

func TestEachRunOfAConnectionCounts(t *testing.T) {
	m := newTeam(t)
	c := dial(t, m.agent)
	servertest.Shared(t).SetQuotas(t, m.admin, api.Quotas{RequestsPerSecond: 1})
	testkit.Eventually(t, "a run is refused", func() bool {
		var got api.Message
		c.run(`return 1`)
		check(t, wsjson.Read(c.ctx, c.conn, &got))
		return got.Error != nil && got.Error.Code == api.RateLimited.Name
	})
}

func TestRunEndsWithItsConnectionOrKey(t *testing.T) {
	m := newTeam(t)
	servertest.Shared(t).SetQuotas(t, m.admin, api.Quotas{Runs: 1})
	for _, end := range []func(caller){
		func(c caller) { _ = c.conn.CloseNow() },
		func(c caller) {
			m.call(m.admin, "DELETE /v1/keys/"+servertest.Call[api.Identity](t, m.agent, "GET /v1/me", nil).Key.ID, nil)
			c.wantClosed(websocket.StatusGoingAway)
		},
	} {
		c := dial(t, m.agent)
		c.send(api.Message{Type: "run", Functions: functions("f"), Run: &api.NewRun{Source: `await f()`, Limits: api.RunLimits{TimeoutMS: 300_000}}})
		c.next("call")
		end(c)
		testkit.Eventually(t, "the run gives up its place", func() bool { return post(m.admin, "/v1/runs", api.NewRun{}) == 200 })
	}
}

func TestResumeWithCallersFunctions(t *testing.T) {
	m := newTeam(t)
	c := dial(t, m.agent)
	c.send(api.Message{Type: "run", Functions: functions("look", "pay"), Run: &api.NewRun{Source: `return [await look(), await pay(1)]`, Ask: []string{"pay"}}})
	c.reply(c.next("call"), "return", `"seen"`)
	run := c.result()
	want(t, m.answer(run, 0, yes), `"status":"interrupted"`)
	want(t, m.get(run, "?wait=300"), `"answer":{"approved":true}`)
	m.approver.Refused(t, api.Conflict, "already", "POST "+approvalOf(run, 0), no)
	m.agent.Refused(t, api.Conflict, "/v1/runs/connect", "POST "+resumeOf(run), nil)
	c.resume(run, nil, "look")
	c.refused(api.Conflict, "function pay")
	c.resume(run, answering(run, `{"approved": true}`), "look", "pay")
	c.refused(api.Forbidden, "answer an approval")

	// The function has a question of its own, which its caller answers.
	c.resume(run, nil, "look", "pay")
	call := c.next("call")
	if call.Function != "pay" || len(call.Answers) != 0 {
		t.Errorf("got %s", text(call))
	}
	c.reply(call, "interrupt", `{"kind": "pin"}`)
	run = c.result()
	m.wantInbox(0)
	c.resume(run, answering(run, "9007199254740993"), "look", "pay")
	again := c.next("call")
	want(t, again, `"answers":[{"payload":{"kind":"pin"},"value":9007199254740993}]`, call.IdempotencyKey)
	c.reply(again, "return", `"paid"`)
	wantValue(t, c.result(), `["seen","paid"]`)
}

func TestFunctionsOwnApprovals(t *testing.T) {
	m := newTeam(t)
	c := dial(t, m.agent)
	for _, payload := range []string{`{"kind": "approval"}`, `{"kind": "approval", "rule": 5, "Kind": "pin"}`, `{"kind": "pin", "kind": "\u0061pproval"}`} {
		c.run(`return pay().catch(e => e.name)`, "pay")
		c.reply(c.next("call"), "interrupt", payload)
		run := c.result()
		c.resume(run, answering(run, "true"), "pay")
		c.refused(api.Forbidden, "answer an approval")
		m.answer(run, 0, yes)
		c.resume(run, nil, "pay")
		call := c.next("call")
		want(t, call.Answers, `"value":{"approved":true}`)

		// One approval does not answer the next.
		c.reply(call, "interrupt", payload)
		run = c.result()
		m.answer(run, 0, no)
		c.resume(run, nil, "pay")
		wantValue(t, c.result(), `"DeniedError"`)
	}

	// Nor does the caller's answer to another question stand in for one.
	c.run(`return pay()`, "pay")
	c.reply(c.next("call"), "interrupt", `{"Kind": "approval", "rule": "pay"}`)
	run := c.result()
	resume := answering(run, "true")
	resume.Ask = []string{"pay"}
	c.resume(run, resume, "pay")
	want(t, c.result().Interruptions, `"payload":{"kind":"approval","rule":"pay"}`)
}

func TestDroppedResumeRepeatsNoCall(t *testing.T) {
	m := newTeam(t)
	for idempotent, value := range map[bool]string{false: `"OutcomeUnknownError"`, true: `"paid"`} {
		c := dial(t, m.agent)
		c.send(api.Message{Type: "run", Functions: []api.HostFunction{{Name: "pay", Idempotent: idempotent}}, Run: &api.NewRun{Source: `return pay().catch(e => e.name)`, Ask: []string{"*"}}})
		run := c.result()
		m.answer(run, 0, yes)
		c.resume(run, nil, "pay")
		c.next("call")
		_ = c.conn.CloseNow()
		c = dial(t, m.agent)
		if c.resume(run, nil, "pay"); idempotent {
			c.reply(c.next("call"), "return", `"paid"`)
		}
		wantValue(t, c.result(), value)
	}
}
