package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/route"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// byName takes a key for the name of its tenant.
type byName struct{ route.Gate }

func (byName) Admit(ctx context.Context, key string) (context.Context, route.Caller, func(), error) {
	return ctx, route.Caller{Key: api.Key{Tenant: key, Role: api.Approver}}, func() {}, nil
}

// site is one server's log, and a tenant of the test's own.
type site struct {
	*Log
	t   *testing.T
	url string
	by  route.Caller
}

// opener starts another server on the same database. A zero limit is the usual one, but
// that nothing happens by the clock.
type opener func(*testing.T, limits) site

func TestLog(t *testing.T) {
	for name, database := range map[string]func(testing.TB) string{"SQLite": func(testing.TB) string { return "" }, "PostgreSQL": storetest.StartPostgres} {
		t.Run(name, func(t *testing.T) {
			dir, postgres := t.TempDir(), database(t)
			start := func(t *testing.T, l limits) site {
				st := must(state.Open(t.Context(), dir, postgres))
				log := must(open(t.Context(), st, limits{cmp.Or(l.buffer, usual.buffer), cmp.Or(l.linger, time.Hour), cmp.Or(l.poll, time.Hour), cmp.Or(l.rows, usual.rows), usual.age}))
				mux := http.NewServeMux()
				log.Routes(route.New(mux, byName{}))
				server := httptest.NewServer(mux)
				t.Cleanup(func() {
					server.Close()
					check(t, errors.Join(log.Close(), st.Close()))
				})
				return site{log, t, server.URL, route.Caller{Key: api.Key{ID: "k1", Tenant: t.Name()}}}
			}
			for name, test := range map[string]func(*testing.T, opener){
				"Pages": testPages, "OddInput": testOddInput, "Follow": testFollow, "Writers": testWriters,
				"BackPressure": testBackPressure, "Failure": testFailure, "Retention": testRetention, "Close": testClose,
			} {
				t.Run(name, func(t *testing.T) { test(t, start) })
			}
		})
	}
}

func (s site) get(query string) *http.Response {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	req := must(http.NewRequestWithContext(ctx, "GET", s.url+"/v1/audit?"+query, nil))
	req.Header.Set("Authorization", "Bearer "+s.by.Tenant)
	return must(http.DefaultClient.Do(req))
}

func (s site) page(query string, status int) (page api.List[api.AuditRecord]) {
	s.t.Helper()
	resp := s.get(query)
	defer resp.Body.Close()
	if check(s.t, json.NewDecoder(resp.Body).Decode(&page)); resp.StatusCode != status {
		s.t.Errorf("%s: status %d, want %d", query, resp.StatusCode, status)
	}
	return page
}

// want checks the cursors of a page, and after > its next.
func (s site) want(query, want string) {
	s.t.Helper()
	page, got := s.page(query, 200), ""
	for _, r := range page.Items {
		got += r.Cursor + " "
	}
	if got += ">" + page.Next; got != want {
		s.t.Errorf("%s: got %q, want %q", query, got, want)
	}
}

// follower returns a function that checks that the next records have these cursors.
func (s site) follower(query string) func(from, to int) {
	resp := s.get("follow=true&" + query) //nolint:bodyclose // The test's context ends it.
	lines := json.NewDecoder(resp.Body)
	return func(from, to int) {
		s.t.Helper()
		for from <= to {
			var e api.AuditEvent
			if err := lines.Decode(&e); err == nil && e.Type == "ping" {
				continue
			} else if err != nil || e.Type != "record" || e.Record.Cursor != strconv.Itoa(from) {
				s.t.Fatalf("got %+v %+v, error %v; want record %d", e, e.Record, err, from)
			}
			from++
		}
	}
}

func (s site) flood(n int) {
	for range n {
		check(s.t, s.Egress(s.by.Tenant, "sb", egress.Record{Host: "api.test"}))
	}
}

func testPages(t *testing.T, start opener) {
	s := start(t, limits{})
	other := s
	other.by.Tenant += "-other"
	check(t, s.Record(s.by, "sandbox.create", "sb", map[string]int{"n": 1}))
	check(t, s.Record(other.by, "key.create", "sb", nil))
	s.flood(3)
	check(t, s.Record(s.by, "key.create", "k2", nil))
	for query, want := range map[string]string{
		"": "5 4 3 2 1 >", "limit=2": "5 4 >4", "limit=3&before=4": "3 2 1 >", "after=0&limit=2": "1 2 >2", "after=2&before=5": "3 4 >",
		"after=5": ">", "subject=sb": "4 3 2 1 >", "action=key.create": "5 >", "subject=sb&action=egress&limit=1": "4 >4", "subject=%27+OR+1=1--": ">",
	} {
		s.want(query, want)
	}
	other.want("", "1 >")
	all := s.page("after=0", 200).Items
	if r := all[0]; r.Key != "k1" || r.Action != "sandbox.create" || r.Subject != "sb" || string(r.Detail) != `{"n":1}` || time.Since(r.Time).Abs() > time.Hour ||
		!strings.Contains(string(all[1].Detail), `"host":"api.test"`) || all[4].Detail != nil {
		t.Errorf("records: %s", must(json.Marshal(all)))
	}
	for _, query := range []string{"after=x", "before=-1", "limit=0", "limit=1001", "subject=%00", "action=%ff", "follow=true&before=3"} {
		s.page(query, 400)
	}
}

func testOddInput(t *testing.T, start opener) {
	s := start(t, limits{})
	check(t, s.Record(s.by, "odd", "a\x00\xff"+strings.Repeat("é", maxName), json.RawMessage("\"\xff\\u0000\"")))
	check(t, s.Record(s.by, "long", "", strings.Repeat(`"`, maxDetail)))
	if s.Record(s.by, "bad", "", make(chan int)) == nil {
		t.Error("a detail that is not JSON was taken")
	}
	if all := s.page("", 200).Items; len(all) != 2 || len(all[0].Detail) > maxDetail || !strings.Contains(string(all[0].Detail), `"truncated":true`) {
		t.Errorf("records: %.300s", must(json.Marshal(all)))
	}
	for range maxPage/maxDetail + 10 {
		check(t, s.Record(s.by, "large", "", strings.Repeat("x", maxDetail-2)))
	}
	if page := s.page("limit=1000", 200); len(page.Items) > maxPage/maxDetail || page.Next == "" {
		t.Errorf("a page of %d large records, and then %q", len(page.Items), page.Next)
	}
}

func testFollow(t *testing.T, start opener) {
	s := start(t, limits{linger: time.Millisecond})
	s.flood(maxLimit + 5)
	last, all, keys := s.follower("limit=2"), s.follower("after=1"), s.follower("action=key.create")
	last(maxLimit+4, maxLimit+5)
	all(2, maxLimit+5)
	check(t, s.Record(route.Caller{Key: api.Key{Tenant: "stranger"}}, "key.create", "", nil))
	s.flood(1)
	check(t, s.Record(s.by, "key.create", "", nil))
	last(maxLimit+6, maxLimit+7)
	keys(maxLimit+7, maxLimit+7)
}

func testWriters(t *testing.T, start opener) {
	const servers, each = 3, 40
	next := start(t, limits{poll: time.Millisecond}).follower("after=0")
	var writers sync.WaitGroup
	defer writers.Wait()
	for range servers {
		s := start(t, limits{})
		writers.Go(func() {
			for range each {
				s.flood(2)
				check(t, s.Sync(t.Context()))
			}
		})
	}
	next(1, 2*servers*each)
}

func testBackPressure(t *testing.T, start opener) {
	s, done := start(t, limits{buffer: 3 * recordCost}), make(chan struct{})
	check(t, s.st.Exclusive(t.Context(), func(state.Conn) error { // which keeps the writer out
		s.flood(3)
		go func() {
			defer close(done)
			s.flood(10)
		}()
		testkit.Eventually(t, "the flood waits, and hurries the writer", func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return len(s.queue) == 0
		})
		check(t, s.Record(s.by, "key.create", "", nil))
		return nil
	}))
	<-done
	s.want("action=key.create", "4 >")
	s.want("limit=1", "14 >14")
}

func testFailure(t *testing.T, start opener) {
	s := start(t, limits{buffer: 3 * recordCost})
	gateway := must(egress.NewGateway(egress.Config{Audit: func(r egress.Record) error { return s.Egress(s.by.Tenant, "sb", r) }}))
	must(s.st.Exec(t.Context(), `ALTER TABLE paddock_audit RENAME TO paddock_away`))
	s.flood(3)
	if err := s.Egress(s.by.Tenant, "sb", egress.Record{}); !strings.Contains(fmt.Sprint(err), "cannot be written") || s.Record(s.by, "key.create", "", nil) == nil {
		t.Errorf("while writes fail: %v", err)
	}
	s.page("", 503)
	_, _ = gateway.RoundTrip(must(http.NewRequest("GET", "https://denied.test/", nil))) //nolint:bodyclose // It is refused.
	if err := gateway.SetPolicy(egress.DenyAll()); !errors.Is(err, egress.ErrClosed) {
		t.Errorf("the gateway is open: %v", err)
	}
	must(s.st.Exec(t.Context(), `ALTER TABLE paddock_away RENAME TO paddock_audit`))
	testkit.Eventually(t, "writes work again", func() bool { return s.Sync(t.Context()) == nil })
	s.flood(1)
	s.want("", "5 4 3 2 1 >")
}

func testRetention(t *testing.T, start opener) {
	s := start(t, limits{rows: 3})
	other := s
	other.by.Tenant += "-other"
	other.flood(2)
	for _, action := range []string{"approval.answer", "key.create", "secret.set"} {
		check(t, s.Record(s.by, action, "sb", nil))
	}
	s.flood(rowsPerDelete + 97)
	testkit.Eventually(t, "the flood is trimmed", func() bool { return len(s.page("", 200).Items) <= 6 })
	s.want("", "2100 2099 2098 3 2 1 >")
	other.want("", "2 1 >")

	must(s.st.Exec(t.Context(), `UPDATE paddock_audit SET recorded = recorded - $1 WHERE tenant = $2 AND seq IN (1, 2098)`, (usual.age + time.Hour).Milliseconds(), s.by.Tenant))
	check(t, s.sweep(t.Context(), time.Now()))
	s.want("", "2100 2099 3 2 >")
	check(t, s.sweep(t.Context(), time.Now().Add(usual.age+time.Hour)))
	s.flood(1)
	s.want("", "2101 >") // so that an old cursor still sees it
}

func testClose(t *testing.T, start opener) {
	s := start(t, limits{})
	s.flood(2)
	if check(t, s.Close()); !errors.Is(s.Record(s.by, "late", "", nil), errClosed) {
		t.Error("a closed log takes records")
	}
	start(t, limits{}).want("", "2 1 >")
}
