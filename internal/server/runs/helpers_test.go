package runs_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type object = map[string]any

const refund = `shop.refund({orderId: "ord_1002", amount: 5})`

var (
	yes = api.Verdict{Approved: true}
	no  = api.Verdict{Reason: "too dear"}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	data, _ := json.Marshal(v)
	return string(data)
}

// want looks in text, or in the JSON of anything else.
func want(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text(got), part) {
			t.Errorf("%s is missing from:\n%.2000s", part, text(got))
		}
	}
}

func wantValue(t *testing.T, run *api.Run, value string) {
	t.Helper()
	if run == nil || run.Status != "completed" || string(run.Value) != value {
		t.Fatalf("want the value %s, got %.2000s", value, text(run))
	}
}

// team is a tenant with a key of each role.
type team struct {
	t                      *testing.T
	admin, agent, approver servertest.Client
}

func teamOf(t *testing.T, admin servertest.Client) team {
	return team{t, admin, admin.As(t, api.Agent), admin.As(t, api.Approver)}
}

func newTeam(t *testing.T) team { return teamOf(t, servertest.Shared(t).Tenant(t)) }

func (m team) call(c servertest.Client, route string, body any) *api.Run {
	m.t.Helper()
	run := servertest.Call[*api.Run](m.t, c, route, body)
	if strings.Contains(text(run), "pdk1.") {
		m.t.Errorf("a continuation has left the server: %s", text(run))
	}
	return run
}

func (m team) run(n api.NewRun) *api.Run {
	m.t.Helper()
	return m.call(m.agent, "POST /v1/runs", n)
}

func (m team) pause(tools, source string, ask ...string) *api.Run {
	m.t.Helper()
	run := m.run(api.NewRun{Source: source, Tools: tools, Ask: ask})
	if run.Status != "interrupted" {
		m.t.Fatalf("the run has not paused: %s", text(run))
	}
	return run
}

func (m team) get(run *api.Run, query string) *api.Run {
	m.t.Helper()
	return m.call(m.agent, "GET /v1/runs/"+run.RunID+query, nil)
}

func (m team) ended(run *api.Run) *api.Run {
	m.t.Helper()
	testkit.Eventually(m.t, "the run ends", func() bool {
		run = m.get(run, "?wait=5")
		return run.Status != "interrupted"
	})
	return run
}

func (m team) inbox() []api.Approval {
	m.t.Helper()
	return servertest.Call[api.List[api.Approval]](m.t, m.approver, "GET /v1/approvals", nil).Items
}

func (m team) wantInbox(n int) {
	m.t.Helper()
	if got := m.inbox(); len(got) != n {
		m.t.Fatalf("want %d approvals, got %s", n, text(got))
	}
}

func approvalOf(run *api.Run, i int) string { return "/v1/approvals/" + run.Interruptions[i].Approval }

func resumeOf(run *api.Run) string { return "/v1/runs/" + run.RunID + "/resume" }

func answering(run *api.Run, answer string) *api.Resume {
	return &api.Resume{Answers: map[string]api.JSON{run.Interruptions[0].ID: api.JSON(answer)}}
}

func (m team) answer(run *api.Run, i int, v api.Verdict) *api.Run {
	m.t.Helper()
	return servertest.Call[api.Answered](m.t, m.approver, "POST "+approvalOf(run, i), v).Run
}

// post is for any goroutine. Its status is 0 if the server has gone.
func post(c servertest.Client, path string, body any) (status int) {
	req, _ := http.NewRequest(http.MethodPost, c.URL+path, strings.NewReader(text(body)))
	req.Header.Set("Authorization", "Bearer "+c.Key)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer res.Body.Close()
	_, _ = io.Copy(io.Discard, res.Body)
	return res.StatusCode
}

// race returns how many of n concurrent requests got each status.
func race(n int, request func(i int) int) map[int]int {
	var all sync.WaitGroup
	statuses, counts := make([]int, n), map[int]int{}
	for i := range n {
		all.Go(func() { statuses[i] = request(i) })
	}
	all.Wait()
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

// store is a file that names a real MCP server, which notes each refund beside it.
type store string

func newStore(t *testing.T) store {
	s := store(filepath.Join(t.TempDir(), "mcp.json"))
	s.configure(t)
	return s
}

func (s store) configure(t *testing.T, flags ...string) {
	server := object{"command": testkit.Build(t, "internal/mcpclient/testserver"), "args": flags, "env": object{"EFFECTS": "effects"}}
	check(t, os.WriteFile(string(s), []byte(text(object{"mcpServers": object{"store": server}})), 0o600))
}

// options give it to the tenant default, whose refunds wait for approval.
func (s store) options(args ...string) servertest.Options {
	return servertest.Options{Args: append([]string{"--mcp", "default=" + string(s), "--ask", "store.refund"}, args...)}
}

func (s store) effects() string {
	data, _ := os.ReadFile(filepath.Join(filepath.Dir(string(s)), "effects")) // No file, no effects.
	return strings.Join(strings.Fields(string(data)), " ")
}

func (s store) wantEffects(t *testing.T, effects string) {
	t.Helper()
	if got := s.effects(); got != effects {
		t.Errorf("the effects are %q, want %q", got, effects)
	}
}
