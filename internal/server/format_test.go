package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/e2bwire"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
	"github.com/paddock-sandbox/paddock/sandbox/local"
)

// The server's folder in testdata/format1 must open for ever, so it is never made again. Its
// sandboxes have only their snapshots, and its paused run was given 200 years. format1.sql
// has the same rows in PostgreSQL's tables.
func TestAServerOfFormat1(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { openFormat1(t) })
	t.Run("PostgreSQL", func(t *testing.T) {
		url := storetest.StartPostgres(t)
		dump, err := os.ReadFile("testdata/format1.sql")
		if err != nil {
			t.Fatal(err)
		}
		conn, err := pgx.Connect(t.Context(), url)
		if err == nil {
			_, err = conn.Exec(t.Context(), string(dump))
			err = errors.Join(err, conn.Close(t.Context()))
		}
		if err != nil {
			t.Fatal(err)
		}
		openFormat1(t, "PADDOCK_DATABASE="+url)
	})
}

func openFormat1(t *testing.T, env ...string) {
	home := t.TempDir()
	dir := filepath.Join(home, "server")
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if backend, err := local.New(local.Config{Dir: dir}); err == nil {
			localtest.Empty(backend)
		}
	})
	var token atomic.Value
	upstream := testserver.HTTPS(t, func(_ http.ResponseWriter, r *http.Request) { token.Store(r.Header.Get("X-Token")) })
	s := servertest.Start(t, servertest.Options{Home: home, Env: env, Args: []string{
		"--resolve", "api.example=" + upstream.String(), "--upstream-ca", fileOf(t, testserver.Authority().PEM()),
	}})
	operator := servertest.Client{URL: s.URL, Key: "e2b_f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1"}
	agent := servertest.Client{URL: s.URL, Key: "e2b_0d04d7c3fa9afeecb09ee5e2777d191a13952a97"}

	// First, since old records are swept a minute after the start.
	log := servertest.Call[api.List[api.AuditRecord]](t, operator, "GET /v1/audit?after=0", nil).Items
	if len(log) != 8 {
		t.Fatalf("the audit log is %v", log)
	}
	want(t, "a record", fmt.Sprintf("%s %s %s %s", log[3].Action, log[3].Key, log[3].Subject, log[3].Detail), `secret.set first TOKEN {"domains":["api.example"]}`)

	me := servertest.Call[api.Identity](t, agent, "GET /v1/me", nil)
	want(t, "the key and a quota", fmt.Sprintln(me.Key.Name, me.Key.Role, me.Quotas.Sandboxes), "worker agent 7\n")

	answered := servertest.Call[api.Answered](t, operator, "POST /v1/approvals/c2de3eae4d2a2850ef61b5ce39323b49", api.Verdict{Approved: true})
	want(t, "the paused run's value", string(answered.Run.Value), "42")

	const made = "/sandboxes/f24fadc228be922d300b" // through E2B's API
	detail := servertest.Call[e2bwire.Detail](t, agent, "GET "+made, nil)
	want(t, "what E2B's API keeps", fmt.Sprintln(detail.TemplateID, detail.Network.AllowOut, detail.AccessToken),
		"code-interpreter-v1 [api.example] f24fadc228be922d300b-f87584a40532b51a5696ff2de7698e5a\n")

	const box = "/v1/sandboxes/kept"
	want(t, "the sandbox's metadata", describe(t, agent, box).Metadata["team"], "a")
	want(t, "its file and variable", agent.Sh(t, box, "cat notes; echo $GREETING; curl -sS https://api.example/"), "work\nhello\n")
	want(t, "the secret that its policy sends", token.Load(), any("a value of format 1"))
}
