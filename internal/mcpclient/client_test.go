package mcpclient

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestToolsAndRefresh(t *testing.T) {
	eachTransport(t, func(t *testing.T, c *Client) {
		sum := find(t, c, "get-sum")
		if sum.Server != "srv" || sum.Function != "srv.get-sum" || !slices.Equal(sum.Aliases, []string{"srv.get_sum"}) || sum.Spec.Description != "Adds a and b." {
			t.Errorf("got %+v", sum)
		}
		if !sum.Idempotent || !find(t, c, "list_orders").Idempotent || find(t, c, "refund").Idempotent {
			t.Error("Idempotent does not follow the hints")
		}
		wantResult(t, c, "learn", `{"name":"zzz"}`, `"learnt"`)
		c.Refresh(t.Context())
		wantResult(t, c, "zzz", "", "{}")

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		c.Refresh(ctx)
		wantResult(t, c, "zzz", "", "{}")
	})
}

func TestFailuresCostOnlyTheirServer(t *testing.T) {
	down, kill := serve(t)
	kill()
	down.URL += "?key=hush"
	late := stdio(t)
	late.Env = map[string]string{"K": "hush${MCP_LATE}"}
	c := open(t, Config{
		"a-b": stdio(t), "a_b": stdio(t), "down": down, "late": late,
		"crash":   stdio(t, "-crash", "no \x1bdatabase"),
		"huge":    stdio(t, "-page", "1000", "-extra", strconv.Itoa(MaxTools)),
		"missing": {Command: filepath.Join(t.TempDir(), "absent")},
		"nowhere": {Command: late.Command, Cwd: "absent"},
		"no url":  {URL: "hush"},
	}, Options{})
	want := map[string][]string{
		"a_b": {`taken by the server "a-b"`}, "down": {"refused"}, "late": {"env.K", "MCP_LATE"},
		"crash": {"no database"}, "huge": {"more than 2000 tools"},
		"missing": {"absent"}, "nowhere": {"not a folder"}, "no url": {`"url" must be`},
	}
	for name, parts := range want {
		wantError(t, c.Failures()[name], parts...)
	}
	if len(c.Failures()) != len(want) || find(t, c, "echo").Function != "a_b.echo" {
		t.Errorf("failures: %v", c.Failures())
	}
	wantResult(t, c, "echo", "", "{}")

	before := len(c.Tools())
	t.Setenv("MCP_LATE", "1")
	c.Refresh(t.Context())
	if err := c.Failures()["late"]; err != nil || len(c.Tools()) != 2*before {
		t.Errorf("after Refresh: %d tools, %v", len(c.Tools()), err)
	}
}

func TestServersThatHang(t *testing.T) {
	over := make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-over }))
	defer silent.Close()
	defer close(over)
	c := open(t, Config{"stdio": stdio(t, "-hang", "-stubborn"), "http": {URL: silent.URL}}, Options{Timeout: 200 * time.Millisecond})
	for _, name := range []string{"stdio", "http"} {
		err := c.Failures()[name]
		if wantError(t, err, "no answer within 200ms"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v is no timeout", err)
		}
	}
}
