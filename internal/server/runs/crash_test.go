package runs_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/blobtest"
)

func onBoth(t *testing.T, test func(t *testing.T, postgres string)) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) string{"SQLite": func(testing.TB) string { return "" }, "PostgreSQL": storetest.StartPostgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, database(t))
		})
	}
}

func (s store) on(postgres string) servertest.Options {
	o := s.options()
	o.Env = []string{"PADDOCK_DATABASE=" + postgres}
	return o
}

func TestKill(t *testing.T) {
	onBoth(t, func(t *testing.T, postgres string) {
		shop := newStore(t)
		s := servertest.Start(t, shop.on(postgres))
		m := teamOf(t, s.Client)
		waiting := m.pause("mcp", `console.log("kept"); await store.refund({id: "waiting"}); return 1`)
		answered := m.pause("mcp", `await store.refund({id: "answered"}); return 2`)
		unwritten := m.pause("mcp", `await store.refund({id: "unwritten"}); console.log("last"); return 3`)
		cut := m.pause("mcp", `return store.refund({id: "cut", delayMs: 25000}).catch(e => e.name)`)

		// One run's resume ends, and the server dies before it writes that down.
		st, err := state.Open(t.Context(), filepath.Join(s.Home, "server"), postgres)
		check(t, err)
		defer func() { _ = st.Close() }()
		exec := func(query string, args ...any) {
			_, err := st.Exec(t.Context(), query, args...)
			check(t, err)
		}
		exec(`CREATE TABLE runs_then AS SELECT * FROM paddock_runs WHERE id = '` + unwritten.RunID + `'`)
		exec(`CREATE TABLE approvals_then AS SELECT * FROM paddock_approvals WHERE subject = '` + unwritten.RunID + `'`)
		wantValue(t, m.answer(unwritten, 0, yes), "3")

		// Another is in the middle of its call.
		go post(m.approver, approvalOf(cut, 0), yes)
		testkit.Eventually(t, "the call begins", func() bool { return shop.effects() == "unwritten cut" })
		s.Kill()
		exec(`DELETE FROM paddock_runs WHERE id = $1`, unwritten.RunID)
		exec(`INSERT INTO paddock_runs SELECT * FROM runs_then`)
		exec(`INSERT INTO paddock_approvals (id, tenant, subject, alive, automatic, body) SELECT id, tenant, subject, alive, automatic, body FROM approvals_then`)

		// A third has its verdict, and no resume yet.
		in, err := inbox.Open(t.Context(), st, nil)
		check(t, err)
		for _, run := range []*api.Run{answered, unwritten} {
			_, err = in.Decide(t.Context(), st.Conn, route.Caller{Key: api.Key{ID: "gone", Tenant: "default", Role: api.Approver}}, run.Interruptions[0].Approval, yes)
			check(t, err)
		}
		exec(`UPDATE paddock_unrecorded SET due = 0`) // Some minutes pass.

		s.Restart(t)
		wantValue(t, m.ended(answered), "2")
		testkit.Eventually(t, "the verdict reaches the log", func() bool {
			log := servertest.Call[api.List[api.AuditRecord]](t, m.approver, "GET /v1/audit?action=approval.answer&subject="+answered.RunID, nil)
			return len(log.Items) == 1 && strings.Contains(text(log), `"key":"gone"`)
		})
		wantValue(t, m.ended(unwritten), "3")
		want(t, m.get(unwritten, "").Logs, "last")
		wantValue(t, m.ended(cut), `"OutcomeUnknownError"`)
		want(t, servertest.Call[api.List[api.AuditRecord]](t, m.approver, "GET /v1/audit?subject="+cut.RunID, nil), "approval.answer")
		m.wantInbox(1)
		end := m.answer(waiting, 0, yes)
		wantValue(t, end, "1")
		want(t, end.Logs, "kept")
		shop.wantEffects(t, "unwritten cut answered waiting")
		testkit.Eventually(t, "the log is owed nothing, and every journal is retired", func() bool {
			var owed, kept int
			check(t, st.Get(t.Context(), []any{&owed}, `SELECT count(*) FROM paddock_unrecorded`))
			check(t, st.Get(t.Context(), []any{&kept}, `SELECT count(*) FROM paddock_continuations WHERE expires > $1`, time.Now().Unix()))
			return owed+kept == 0
		})
	})
}

// On PostgreSQL the requests are spread over two replicas.
func TestOneOfManyAnswersTakesEffect(t *testing.T) {
	onBoth(t, func(t *testing.T, postgres string) {
		shop := newStore(t)
		o := shop.on(postgres)
		if postgres != "" {
			bucket, keys := blobtest.S3(t), filepath.Join(t.TempDir(), "keys")
			_, err := home.Keys(keys)
			check(t, err)
			o.Env = append(o.Env, bucket.Env...)
			o.Args = append(o.Args, "--replica", "127.0.0.1:0", "--lease", "1m", "--keys", keys, "--store", bucket.URL("snapshots"))
		}
		first := servertest.Start(t, o)
		m, urls := teamOf(t, first.Client), []string{first.URL, first.URL}
		if postgres != "" {
			urls[1] = servertest.Start(t, o).URL
		}
		at := func(i int) servertest.Client { return servertest.Client{URL: urls[i%2], Key: m.admin.Key} }

		run := m.pause("mcp", `return store.refund({id: "a"}).then(() => "refunded", e => e.message)`)
		got := race(8, func(i int) int {
			v := api.Verdict{Approved: i%4 < 2, Reason: text(i)}
			if i < 4 {
				return post(at(i), approvalOf(run, 0), v)
			}
			return post(at(i), resumeOf(run), answering(run, text(v)))
		})
		// A resume whose verdict won is told if the other server got to go on with it.
		if got[200] > 1 || got[200]+got[404]+got[409] != 8 {
			t.Errorf("the statuses are %v", got)
		}
		effects := ""
		if end := m.ended(run); string(end.Value) == `"refunded"` {
			effects = "a "
		} else {
			want(t, end, "was denied")
		}

		run = m.pause("mcp", `await Promise.all([1, 2, 3, 4].map(() => store.refund({id: "b", delayMs: 50}))); return 1`)
		if got := race(8, func(i int) int {
			if i < 4 {
				return post(at(i), approvalOf(run, i), yes)
			}
			return post(at(i), resumeOf(run), "{}")
		}); got[200] < 4 || got[200]+got[409] != 8 {
			t.Errorf("the statuses are %v", got)
		}
		wantValue(t, m.ended(run), "1")
		shop.wantEffects(t, effects+"b b b b")

		// A run that one server deletes makes no further call on the other.
		c := dial(t, at(0))
		c.send(api.Message{Type: "run", Functions: functions("f", "g"), Run: &api.NewRun{Source: `await f(); await g()`, Ask: []string{"f"}}})
		run = c.result()
		c.resume(run, answering(run, "true"), "f", "g")
		call := c.next("call")
		m.call(at(1), "DELETE /v1/runs/"+run.RunID, nil)
		if postgres == "" {
			c.next("cancel")
		} else {
			c.reply(call, "return", "1")
		}
		c.refused(api.NotFound, "deleted")
	})
}

func TestRunWaitsOutASetback(t *testing.T) {
	t.Parallel()
	shop := newStore(t)
	s := servertest.Start(t, shop.options())
	m := teamOf(t, s.Client)
	run := m.pause("mcp", `await store.refund({id: "a"}); return 1`)
	restart := func(flags ...string) {
		s.Stop()
		shop.configure(t, flags...)
		s.Restart(t)
	}
	restart("-extra", "1")
	now := m.answer(run, 0, yes)
	want(t, now, `"status":"interrupted"`, "is not as it was", `"answer":{"approved":true}`)
	if strings.Contains(text(now), filepath.Dir(string(shop))) {
		t.Errorf("a path is shown: %s", text(now))
	}
	m.agent.Refused(t, api.Conflict, "is not as it was", "POST "+resumeOf(run), nil)
	restart()
	wantValue(t, m.ended(run), "1")
	shop.wantEffects(t, "a")
}
