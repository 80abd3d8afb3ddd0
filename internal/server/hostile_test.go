//go:build unix

package server_test

import (
	"archive/tar"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/api"
	"github.com/paddock-sandbox/paddock/internal/egress/testserver"
	"github.com/paddock-sandbox/paddock/internal/server/servertest"
	"github.com/paddock-sandbox/paddock/internal/testkit"
)

// inBackground sends a request whose answer does not matter, until the test ends.
func inBackground(t *testing.T, c servertest.Client, route string, body io.Reader) {
	method, path, _ := strings.Cut(route, " ")
	req, _ := http.NewRequestWithContext(t.Context(), method, c.URL+path, body)
	go func() {
		if res, err := c.RoundTrip(req); err == nil {
			_ = res.Body.Close()
		}
	}()
}

func TestAnUnfinishedWriteHoldsNoOperatorUp(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	stall := func() string {
		box := c.Sandbox(t, api.NewSandbox{})
		body, feed := io.Pipe()
		t.Cleanup(func() { _ = feed.Close() })
		inBackground(t, c, "PUT "+box+"/files?path=slow", body)
		if _, err := feed.Write(make([]byte, 1<<20)); err != nil {
			t.Fatal(err)
		}
		go func() {
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = feed.Write(make([]byte, 8<<10))
			}
		}()
		watchdog := time.AfterFunc(2*time.Minute, func() {
			t.Error("the test is still waiting for the write")
			_ = feed.Close()
		})
		t.Cleanup(func() { watchdog.Stop() })
		testkit.Eventually(t, "the write", func() bool { return c.Sh(t, box, "ls -A") != "" })
		inBackground(t, c, "POST "+box+"/fork", nil)
		inBackground(t, c, "POST "+box+"/pause", nil)
		return box
	}
	deleted, expired := stall(), stall()
	servertest.Call[any](t, c, "PUT "+deleted+"/policy", api.NewPolicy{Policy: api.JSON(`"deny-all"`)})
	servertest.Call[any](t, c, "DELETE "+deleted, nil)
	post(t, c, expired+"/renew", api.Renewal{TimeoutSeconds: 1})
	testkit.Eventually(t, "the expiry", func() bool { return describe(t, c, expired).Expires.IsZero() })
}

func TestPauseDuringASnapshotKeepsTheProcesses(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	box := c.Sandbox(t, api.NewSandbox{})
	c.Sh(t, box, "head -c 60M /dev/urandom > large; "+startSleeper)
	var all sync.WaitGroup
	all.Go(func() { servertest.Call[any](t, c, "POST "+box+"/snapshots", nil) })
	c.Do(t, "GET "+box+"/files/info?path=large", nil) // which gives the snapshot a start
	post(t, c, box+"/pause", nil)
	all.Wait()
	brief := c.Sandbox(t, api.NewSandbox{TimeoutSeconds: 1, OnExpiry: api.ExpiryDelete})
	testkit.Eventually(t, "a later sweep", func() bool { return c.Do(t, "GET "+brief, nil).Status == http.StatusNotFound })
	want(t, "the process", c.Sh(t, box, hasSleeper), "1\n")
}

func TestADeletedSecretLeavesASetup(t *testing.T) {
	t.Parallel()
	var uses atomic.Int32
	upstream := testserver.HTTPS(t, func(http.ResponseWriter, *http.Request) { uses.Add(1) })
	s := servertest.Start(t, servertest.Options{Args: []string{"--resolve", "api.example=" + upstream.String(), "--upstream-ca", fileOf(t, testserver.Authority().PEM())}})
	servertest.Call[any](t, s.Client, "PUT /v1/secrets/TOKEN", api.NewSecret{Value: "a value to lose", Domains: []string{"api.example"}})
	var all sync.WaitGroup
	all.Go(func() {
		s.Refused(t, api.Failed, "TOKEN", "POST /v1/sandboxes", api.NewSandbox{
			Manifest: api.JSON(`{"setup":{"commands":["for i in $(seq 600); do curl -s https://api.example/; sleep 0.1; done"],"policy":` + string(injecting("api.example", "TOKEN")) + `}}`),
		})
	})
	testkit.Eventually(t, "the setup", func() bool { return uses.Load() > 0 })
	servertest.Call[any](t, s.Client, "DELETE /v1/secrets/TOKEN", nil)
	before := uses.Load()
	all.Wait()
	if after := uses.Load(); after > before+1 { // One may have been on its way.
		t.Errorf("the secret was sent %d more times", after-before)
	}
	want(t, "the setup is in the audit log", strings.Contains(string(s.Do(t, "GET /v1/audit?action=sandbox.manifest", nil).Body), "seq 600"), true)
}

func TestAnImportGetsTheOperatorsImage(t *testing.T) {
	t.Parallel()
	image := fileOf(t, []byte("no image"))
	s := servertest.Start(t, servertest.Options{Args: []string{"--image", image}})
	var tarball bytes.Buffer
	w := tar.NewWriter(&tarball)
	_, _ = w.WriteHeader(&tar.Header{Name: "f", Mode: 0o644}), w.Close()
	id := servertest.Call[api.Snapshot](t, s.Client, "POST /v1/snapshots", tarball.Bytes()).ID
	if a := s.Do(t, "POST /v1/sandboxes", api.NewSandbox{From: id}); a.Status != http.StatusUnprocessableEntity || bytes.Contains(a.Body, []byte(image)) {
		t.Errorf("%d %s", a.Status, a.Body)
	}
}

func TestTheWrongDatabaseOrKeysLoseNothing(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	owner, box := s.Client, s.Sandbox(t, api.NewSandbox{})
	s.Sh(t, box, "echo kept > f")
	s.Stop()
	without := func(name string, work func()) {
		folder, aside := filepath.Join(s.Home, "server"), t.TempDir()
		move := func(from, to string) {
			paths, _ := filepath.Glob(filepath.Join(from, name+"*")) // SQLite may leave its log beside a database
			for _, path := range paths {
				if err := os.Rename(path, filepath.Join(to, filepath.Base(path))); err != nil {
					t.Fatal(err)
				}
			}
		}
		move(folder, aside)
		work()
		move(folder, t.TempDir())
		move(aside, folder)
	}
	without("paddock.db", func() {
		s.Restart(t)
		s.Stop()
	})
	without("keys", func() { refusesToStart(t, "not sealed with the keys", []string{"PADDOCK_HOME=" + s.Home}) })
	s.Restart(t)
	want(t, "the file", owner.Sh(t, box, "cat f"), "kept\n")
}

func TestPortURLsCanBeRevoked(t *testing.T) {
	t.Parallel()
	c := servertest.Shared(t).Tenant(t)
	box := c.Sandbox(t, api.NewSandbox{})
	issue := func() func() int {
		port, _ := url.Parse(servertest.Call[api.Port](t, c, "POST "+box+"/ports/80", nil).URL)
		return func() int {
			req, _ := http.NewRequest(http.MethodGet, c.URL, nil)
			req.Host = port.Host
			res, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			defer res.Body.Close()
			return res.StatusCode
		}
	}
	old := issue()
	want(t, "a port where nothing listens", old(), http.StatusUnprocessableEntity)
	servertest.Call[any](t, c, "DELETE "+box+"/tokens", nil)
	want(t, "the old URL, and a new one", [2]int{old(), issue()()}, [2]int{http.StatusNotFound, http.StatusUnprocessableEntity})
}
