package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

const (
	startSleeper = "sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid"
	hasSleeper   = "grep -c sleep /proc/$(cat /tmp/pid 2>/dev/null)/comm 2>/dev/null || true"
)

// onEachDatabase gives a test a server of its own, on SQLite and on PostgreSQL.
func onEachDatabase(t *testing.T, test func(*testing.T, *servertest.Server)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, servertest.Start(t, servertest.Options{})) })
	t.Run("postgres", func(t *testing.T) {
		test(t, servertest.Start(t, servertest.Options{Env: []string{"PADDOCK_DATABASE=" + storetest.StartPostgres(t)}}))
	})
}

func TestRestingSandboxWakesOnARequest(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	c.Sandbox(t, api.NewSandbox{Name: "box", Env: map[string]string{"A": "1"}})
	const box = "/v1/sandboxes/box"
	c.Refused(t, api.Conflict, "named box", "POST /v1/sandboxes", api.NewSandbox{Name: "box"})
	c.Sh(t, box, "echo kept > f; "+startSleeper)

	paused := post(t, c, box+"/pause", nil)
	if paused.State != api.Paused || !paused.Expires.IsZero() || describe(t, c, box).State != api.Paused {
		t.Fatalf("after a pause: %+v", paused)
	}
	want(t, "the process after a pause", c.Sh(t, box, hasSleeper), "1\n")
	if woken := describe(t, c, box); woken.State != api.Running || woken.Expires.IsZero() || woken.Generation != 1 {
		t.Errorf("after waking: %+v", woken)
	}

	want(t, "the state", post(t, c, box+"/stop", nil).State, api.Stopped)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { want(t, "what a stop keeps", c.Sh(t, box, "cat f; echo $A"), "kept\n1\n") })
	}
	all.Wait()
	want(t, "the generation", describe(t, c, box).Generation, 2)

	servertest.Call[any](t, c, "DELETE "+box, nil)
	c.Refused(t, api.NotFound, "no sandbox", "POST "+box+"/resume", nil)
	want(t, "the snapshots left", len(servertest.Call[api.List[api.Snapshot]](t, c, "GET /v1/snapshots", nil).Items), 0)
	want(t, "a new sandbox of that name", c.Sh(t, c.Sandbox(t, api.NewSandbox{Name: "box"}), "ls"), "")
}

func TestForkAndRollback(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	parent := c.Sandbox(t, api.NewSandbox{Env: map[string]string{"A": "1"}, Policy: api.JSON(`{"allow":["example.com"]}`)})
	c.Sh(t, parent, "echo one > f")
	one := servertest.Call[api.Snapshot](t, c, "POST "+parent+"/snapshots", nil).ID
	c.Sh(t, parent, "echo two > f")
	fork := "/v1/sandboxes/" + post(t, c, parent+"/fork", nil).ID

	c.Refused(t, api.NotFound, "", "POST "+parent+"/rollback", api.Rollback{Snapshot: strings.Repeat("0", 32)})
	back := post(t, c, parent+"/rollback", api.Rollback{Snapshot: one})
	want(t, "the file after a rollback", c.Sh(t, parent, "cat f"), "one\n")
	post(t, c, parent+"/stop", nil)
	post(t, c, parent+"/rollback", api.Rollback{Snapshot: back.Previous})
	want(t, "the file after undoing that", c.Sh(t, parent, "cat f"), "two\n")

	servertest.Call[any](t, c, "DELETE "+parent, nil)
	post(t, c, fork+"/stop", nil)
	want(t, "the fork", c.Sh(t, fork, "cat f; echo $A"), "two\n1\n")
	want(t, "the fork's policy", string(policyOf(t, c, fork).Policy), `{"allow":["example.com"]}`)
	want(t, "the policy from a snapshot", string(policyOf(t, c, c.Sandbox(t, api.NewSandbox{From: one})).Policy), `"deny-all"`)
}

func policyOf(t *testing.T, c servertest.Client, path string) api.Policy {
	t.Helper()
	return servertest.Call[api.Policy](t, c, "GET "+path+"/policy", nil)
}

func TestListingPages(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	var made, listed string
	for range 3 {
		made = c.Sandbox(t, api.NewSandbox{}) + made
	}
	for cursor, pages := "", 0; pages == 0 || cursor != ""; pages++ {
		page := servertest.Call[api.List[api.Sandbox]](t, c, "GET /v1/sandboxes?limit=2&cursor="+cursor, nil)
		for _, sb := range page.Items {
			listed += "/v1/sandboxes/" + sb.ID
		}
		cursor = page.Next
	}
	want(t, "the listing", listed, made)
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--keep-paused", "1s"}})
	c := s.Client
	rests := c.Sandbox(t, api.NewSandbox{})
	c.Sh(t, rests, "echo kept > f")
	post(t, c, rests+"/renew", api.Renewal{TimeoutSeconds: 1})
	goes := c.Sandbox(t, api.NewSandbox{TimeoutSeconds: 1, OnExpiry: api.ExpiryDelete})
	testkit.Eventually(t, "the deletion", func() bool { return c.Do(t, "GET "+goes, nil).Status == http.StatusNotFound })
	testkit.Eventually(t, "the pause and the stop", func() bool { return describe(t, c, rests).State == api.Stopped })
	post(t, c, rests+"/renew", api.Renewal{TimeoutSeconds: 600})
	want(t, "the file", c.Sh(t, rests, "cat f"), "kept\n")

	// Renewals land all around the deadline. Each is either refused, or holds.
	var renewed sync.Map
	var all sync.WaitGroup
	for i := range 8 {
		sb := post(t, c, "/v1/sandboxes", api.NewSandbox{TimeoutSeconds: 1, OnExpiry: api.ExpiryDelete})
		all.Go(func() {
			time.Sleep(time.Until(sb.Expires.Add(time.Duration(i-2) * 50 * time.Millisecond)))
			renewed.Store(sb.ID, c.Do(t, "POST /v1/sandboxes/"+sb.ID+"/renew", api.Renewal{TimeoutSeconds: 600}).Status)
		})
	}
	all.Wait()
	last := c.Sandbox(t, api.NewSandbox{TimeoutSeconds: 1, OnExpiry: api.ExpiryDelete})
	testkit.Eventually(t, "a later sweep", func() bool { return c.Do(t, "GET "+last, nil).Status == http.StatusNotFound })
	for id, status := range renewed.Range {
		if now := c.Do(t, fmt.Sprint("POST /v1/sandboxes/", id, "/commands"), api.Command{Shell: ":"}).Status; now != status || now != 200 && now != 404 {
			t.Errorf("a renewal got %d, and a command after it %d", status, now)
		}
	}
}

func TestAllIsThereAfterAKill(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, s *servertest.Server) {
		c := s.Tenant(t)
		spec := api.NewSandbox{Metadata: map[string]string{"task": "7"}, Env: map[string]string{"A": "1"}}
		ids := make([]string, 4)
		var all sync.WaitGroup
		for i := range ids {
			all.Go(func() {
				ids[i] = servertest.Call[api.Sandbox](t, c, "POST /v1/sandboxes", spec, "Idempotency-Key", "k").ID
			})
		}
		all.Wait()
		want(t, "the ids for one key", strings.Join(ids, ""), strings.Repeat(ids[0], 4))
		c.Refused(t, api.Conflict, "different request", "POST /v1/sandboxes", nil, "Idempotency-Key", "k")
		box := "/v1/sandboxes/" + ids[0]
		paused := c.Sandbox(t, api.NewSandbox{})
		c.Sh(t, paused, "echo paused > f")
		post(t, c, paused+"/pause", nil)
		servertest.Call[api.Policy](t, c, "PUT "+box+"/policy", api.NewPolicy{Policy: api.JSON(`{"allow":["example.org"]}`)})
		run := servertest.Call[api.Run](t, c, "POST /v1/runs", api.NewRun{Tools: "demo", Source: `await shop.sendEmail({to: 'a@example.com', subject: 's', body: 'b'}); return 'sent'`})
		before := describe(t, c, box)
		c.Sh(t, box, "echo running > f")
		brief := c.Sandbox(t, api.NewSandbox{TimeoutSeconds: 1, OnExpiry: api.ExpiryDelete})

		s.Kill()
		s.Restart(t)
		if after := describe(t, c, box); after.State != api.Stopped || !after.Expires.Equal(before.Expires) || after.Metadata["task"] != "7" {
			t.Errorf("after the restart: %+v", after)
		}
		want(t, "the id for the key", servertest.Call[api.Sandbox](t, c, "POST /v1/sandboxes", spec, "Idempotency-Key", "k").ID, ids[0])
		want(t, "the files", c.Sh(t, box, "cat f; echo $A")+c.Sh(t, paused, "cat f"), "running\n1\npaused\n")
		want(t, "the policy", string(policyOf(t, c, box).Policy), `{"allow":["example.org"]}`)
		want(t, "the names that resolve", c.Sh(t, box, "getent hosts example.org example.com | wc -l"), "1\n")
		answered := servertest.Call[api.Answered](t, c, "POST /v1/approvals/"+run.Interruptions[0].Approval, api.Verdict{Approved: true})
		want(t, "the run's value", string(answered.Run.Value), `"sent"`)
		testkit.Eventually(t, "the expiry", func() bool { return c.Do(t, "GET "+brief, nil).Status == http.StatusNotFound })
	})
}

func TestGracefulShutdown(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--grace", "3s"}})
	want(t, "readiness", servertest.Client{URL: s.URL}.Do(t, "GET /readyz", nil).Status, http.StatusOK)
	box := s.Sandbox(t, api.NewSandbox{})
	short := s.Open(t, "POST "+box+"/commands?stream=true", api.Command{Shell: "echo up; sleep 0.3; echo late > f"})
	defer short.Body.Close()
	endless := s.Open(t, "POST "+box+"/commands?stream=true", api.Command{Shell: "echo up; sleep 600"})
	defer endless.Body.Close()
	want(t, "the exit status", s.Stop(), 0)
	for stream, text := range map[io.Reader]string{short.Body: `"exitCode":0`, endless.Body: "shutting down"} {
		if rest, _ := io.ReadAll(stream); !strings.Contains(string(rest), text) {
			t.Errorf("a stream ended with %s, want %s", rest, text)
		}
	}
	s.Restart(t)
	want(t, "the snapshots", len(servertest.Call[api.List[api.Snapshot]](t, s.Client, "GET /v1/snapshots", nil).Items), 1)
	want(t, "the file", s.Sh(t, box, "cat f"), "late\n")
}
