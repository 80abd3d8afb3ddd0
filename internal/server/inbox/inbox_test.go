package inbox_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/egress"
	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/server/inbox"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/server/state"
	"github.com/paddock-sandbox/paddock/internal/storetest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/localtest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func list(t *testing.T, c servertest.Client) []api.Approval {
	t.Helper()
	return servertest.Call[api.List[api.Approval]](t, c, "GET /v1/approvals", nil).Items
}

func next(t *testing.T, c servertest.Client) (a api.Approval, path string) {
	t.Helper()
	testkit.Eventually(t, "a request is held", func() bool { return len(list(t, c)) == 1 })
	a = list(t, c)[0]
	return a, "/v1/approvals/" + a.ID
}

// The test holds the requests, and a server that shares its database takes the answers.
func TestAnotherProcessAnswers(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) string{"SQLite": func(testing.TB) string { return "" }, "PostgreSQL": storetest.StartPostgres} {
		t.Run(name, func(t *testing.T) {
			postgres := database(t)
			s := servertest.Start(t, servertest.Options{Env: []string{"PADDOCK_DATABASE=" + postgres}})
			st, err := state.Open(t.Context(), filepath.Join(s.Home, "server"), postgres)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = st.Close() }()
			in, err := inbox.Open(t.Context(), st, nil)
			if err != nil {
				t.Fatal(err)
			}
			outcome := make(chan error, 1)
			ask := func(ctx context.Context) {
				outcome <- in.Ask(ctx, "default", "box", egress.Approval{Function: "egress.request", Arguments: api.JSON(`[]`), Payload: api.JSON(`{}`)})
			}

			go ask(t.Context())
			_, path := next(t, s.Client)
			stranger := s.Tenant(t)
			stranger.Refused(t, api.NotFound, "no such", "POST "+path, api.Verdict{Approved: true})
			if got := list(t, stranger); len(got) != 0 {
				t.Errorf("another tenant sees %v", got)
			}
			s.As(t, api.Agent).Refused(t, api.Forbidden, "agent", "POST "+path, api.Verdict{Approved: true})
			servertest.Call[api.Answered](t, s.Client, "POST "+path, api.Verdict{Reason: "not today"})
			if err := <-outcome; err == nil || err.Error() != "not today" {
				t.Errorf("got %v", err)
			}

			go ask(t.Context())
			_, path = next(t, s.Client)
			servertest.Call[api.Answered](t, s.Client, "POST "+path, api.Verdict{Approved: true})
			if err := <-outcome; err != nil {
				t.Error(err)
			}

			ctx, withdraw := context.WithCancel(t.Context())
			go ask(ctx)
			_, path = next(t, s.Client)
			if withdraw(); !errors.Is(<-outcome, context.Canceled) {
				t.Error("a withdrawn request was not refused")
			}
			s.Refused(t, api.NotFound, "withdrawn", "POST "+path, api.Verdict{Approved: true})
		})
	}
}

// Both cases wait out a holder's time of silence, so they run side by side.
func TestFirewall(t *testing.T) {
	t.Parallel()
	localtest.Backend(t)
	for _, crash := range []bool{false, true} {
		t.Run(map[bool]string{false: "a slow person", true: "a crash"}[crash], func(t *testing.T) {
			t.Parallel()
			var sent atomic.Value
			shop := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				sent.Store(string(body))
			}))
			defer shop.Close()
			s := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "shop.test=" + shop.Listener.Addr().String()}})
			box := s.Sandbox(t, api.NewSandbox{Policy: api.JSON(`{"allow": {"shop.test": [{"ask": true}]}}`)})
			servertest.Call[api.Process](t, s.Client, "POST "+box+"/processes", api.Command{Shell: "curl -s -d amount=5 http://shop.test/pay"})
			a, path := next(t, s.Client)
			if a.Kind != "egress" || !strings.HasSuffix(box, "/"+a.Sandbox) || !strings.Contains(string(a.Arguments), `"body":"amount=5"`) || !a.Expires.After(a.Created) {
				t.Errorf("got %+v", a)
			}
			if crash {
				s.Kill()
				s.Restart(t)
				if got := s.Do(t, "POST "+path, api.Verdict{Approved: true}); got.Status != 409 && got.Status != 404 {
					t.Errorf("got %d %s", got.Status, got.Body)
				}
				if held := list(t, s.Client); len(held) != 0 || sent.Load() != nil {
					t.Errorf("%v is held, and %v was sent", held, sent.Load())
				}
				return
			}
			time.Sleep(time.Until(a.Created.Add(11 * time.Second)))
			if sent.Load() != nil {
				t.Error("the request did not wait")
			}
			servertest.Call[api.Answered](t, s.Client, "POST "+path, api.Verdict{Approved: true})
			testkit.Eventually(t, "the request arrives", func() bool { return sent.Load() == "amount=5" })
		})
	}
}
