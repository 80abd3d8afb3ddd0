package runs_test

import (
	"context"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// model is an MCP client whose user approves all that is asked.
type model struct {
	t *testing.T
	*mcp.ClientSession
	asked atomic.Int32
}

func connect(t *testing.T, c servertest.Client) *model {
	t.Helper()
	m := &model{t: t}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			m.asked.Add(1)
			return &mcp.ElicitResult{Action: "accept", Content: object{"approve": true}}, nil
		},
	})
	var err error
	m.ClientSession, err = client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: c.URL + "/v1/mcp", HTTPClient: &http.Client{Transport: c}}, nil)
	check(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func (m *model) call(tool, name, argument string) string {
	m.t.Helper()
	result, err := m.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: object{name: argument}})
	check(m.t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

func (m *model) execute(code string) string { return m.call("execute", "code", code) }

func (m *model) park(code string) *api.Run {
	m.t.Helper()
	reply := m.execute(code)
	want(m.t, reply, "is parked", "inbox")
	return &api.Run{RunID: regexp.MustCompile(`[0-9a-f]{32}`).FindString(reply)}
}

func TestMCP(t *testing.T) {
	t.Parallel()
	shop, theirs := newStore(t), newStore(t)
	s := servertest.Start(t, shop.options("--mcp", "other="+string(theirs)))
	m := teamOf(t, s.Client)
	other := servertest.Client{URL: s.URL, Key: servertest.Call[api.Key](t, s.Client, "POST /v1/keys", api.NewKey{Tenant: "other", Role: api.Admin}).Key}
	agent, stranger := connect(t, m.agent), connect(t, other)
	want(t, agent.call("search", "query", "refund"), "refund(")
	want(t, agent.execute(`return (await store.echo({n: 9007199254740993n})).n`), "9007199254740993")
	want(t, servertest.Call[api.List[api.Toolset]](t, m.agent, "GET /v1/toolsets", nil), `"name":"mcp"`, "list_orders")

	// An agent's client is never asked, however willing.
	run := agent.park(`console.log("early"); await store.refund({id: "a"}); return 2n ** 64n`)
	want(t, agent.call("pick_up", "id", run.RunID), "is parked")
	want(t, stranger.call("pick_up", "id", run.RunID), "no run is kept")
	if shop.wantEffects(t, ""); agent.asked.Load() != 0 {
		t.Error("an agent's client was asked to approve")
	}
	m.answer(m.get(run, ""), 0, yes)
	want(t, agent.call("pick_up", "id", run.RunID), "18446744073709551616", "early")
	run = agent.park(`await store.refund({id: "b"})`)
	m.answer(m.get(run, ""), 0, no)
	want(t, agent.call("pick_up", "id", run.RunID), "DeniedError", "too dear", "store.refund")

	// An admin's is.
	admin := connect(t, m.admin)
	want(t, admin.execute(`await store.refund({id: "c"}); await store.refund({id: "d"}); return "both"`), "both")
	if shop.wantEffects(t, "a c d"); admin.asked.Load() != 2 {
		t.Errorf("the admin was asked %d times", admin.asked.Load())
	}
	m.wantInbox(0)

	// Tenants have their own servers, or none.
	const pid = `return (await store.process()).pid`
	if ours := agent.execute(pid); ours != admin.execute(pid) || ours == stranger.execute(pid) {
		t.Errorf("the servers' processes are %s and %s", ours, stranger.execute(pid))
	}
	none := connect(t, s.Tenant(t))
	want(t, none.execute(pid), "ReferenceError")
	want(t, none.execute(`return 6 * 7`), "42")

	// The caller's functions go beside the servers', and not in their place.
	c := dial(t, m.agent)
	c.send(api.Message{Type: "run", Functions: functions("store.pay"), Run: &api.NewRun{Tools: "mcp"}})
	c.refused(api.Invalid, "shadow")
	c.send(api.Message{Type: "run", Functions: functions("own"), Run: &api.NewRun{Tools: "mcp", Ask: []string{"store.echo"}, Source: `return own(await store.echo({a: 1}))`}})
	run = c.result()
	m.answer(run, 0, yes)
	c.resume(run, nil, "own")
	call := c.next("call")
	c.reply(call, "return", string(call.Arguments))
	wantValue(t, c.result(), `[{"a":1}]`)
}

func TestMCPSessionsBelongToTheirKey(t *testing.T) {
	m := newTeam(t)
	post := func(c servertest.Client, body, session string) servertest.Answer {
		return c.Do(t, "POST /v1/mcp", body, "Content-Type", "application/json", "Accept", "application/json, text/event-stream", "Mcp-Session-Id", session)
	}
	open := func() string {
		const hello = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}`
		return post(m.admin, hello, "").Header.Get("Mcp-Session-Id")
	}
	const ping = `{"jsonrpc": "2.0", "id": 2, "method": "ping"}`
	session := open()
	for c, status := range map[servertest.Client]int{m.admin: 200, m.agent: 404, m.approver: 403, newTeam(t).admin: 404, {URL: m.admin.URL}: 401} {
		if a := post(c, ping, session); a.Status != status {
			t.Errorf("want %d, got %d %s", status, a.Status, a.Body)
		}
	}
	var newest string
	for range 100 {
		newest = open()
	}
	testkit.Eventually(t, "the oldest session makes room", func() bool { return post(m.admin, ping, session).Status == 404 })
	if a := post(m.admin, ping, newest); a.Status != 200 {
		t.Errorf("got %d %s", a.Status, a.Body)
	}
}
