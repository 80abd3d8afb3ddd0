package client

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/api"
)

func TestTheKeyGoesInClearOnlyToLoopback(t *testing.T) {
	for address, safe := range map[string]bool{
		"http://127.0.0.1:8930": true, "http://[::1]": true, "http://LocalHost/paddock/": true, "https://paddock.example": true,
		"http://paddock.example": false, "http://192.0.2.1": false, "http://localhost.example": false, "http://127.0.0.1.example": false, "http://0.0.0.0": false,
	} {
		_, err := New(address, "key", false)
		if _, allowed := New(address, "key", true); safe != (err == nil) || !safe && !errors.Is(err, ErrCleartext) || allowed != nil {
			t.Errorf("%s: %v, and with consent %v", address, err, allowed)
		}
	}
	if onlyLoopback("tcp", "192.0.2.1:80", nil) == nil || onlyLoopback("tcp", "[::1]:80", nil) != nil {
		t.Error("the address that localhost resolves to is not checked")
	}
	for _, address := range []string{"localhost:8930", "ftp://localhost", "http://", "https://user:hunter2@paddock.example", "https://paddock.example/?hunter2"} {
		if _, err := New(address, "key", true); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func serving(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := New(server.URL, "key", false)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheKeyFollowsNoRedirect(t *testing.T) {
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
			return
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	for _, functions := range []*Functions{nil, {}} {
		if _, err := c.Run(t.Context(), api.NewRun{}, functions); err == nil || !strings.Contains(err.Error(), "follows no redirect") {
			t.Errorf("got %v", err)
		}
	}
}

func TestANameStaysOneSegmentAndARateIsWaitedOut(t *testing.T) {
	var requests atomic.Int32
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/v1/sandboxes/%2E%2E%2Fkeys%3Fa" {
			t.Errorf("got %s", r.RequestURI)
		} else if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, `{"code": "rate_limited"}`)
		}
	})
	if err := c.Sandbox("../keys?a").Delete(t.Context()); err != nil || requests.Load() != 2 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestAStreamThatIsCutShortIsAnError(t *testing.T) {
	c := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"type":"start","process":{"id":1}}`+"\n"+`{"type":"new"}`+"\n"+`{"type":"stdout","text":"a"}`+"\n")
	})
	p, err := c.Sandbox("s").Start(t.Context(), api.Command{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if _, err := p.Wait(&out, io.Discard); !errors.Is(err, io.ErrUnexpectedEOF) || out.String() != "a" {
		t.Errorf("got %q, %v", &out, err)
	}
}
