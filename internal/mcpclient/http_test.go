package mcpclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"testing"
)

// front puts a proxy before the test server. It passes on the requests that
// intercept does not handle.
func front(t *testing.T, intercept func(w http.ResponseWriter, r *http.Request, msg message) bool) ServerConfig {
	config, _ := serve(t)
	target, err := url.Parse(config.URL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var msg message
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &msg) // GET and DELETE have none
		if r.Body = io.NopCloser(bytes.NewReader(body)); !intercept(w, r, msg) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return ServerConfig{URL: server.URL + "/?key=hush", Headers: map[string]string{"Authorization": "hush"}}
}

type message struct {
	ID     int
	Method string
}

func TestHTTPServerRestarts(t *testing.T) {
	t.Setenv("EFFECTS", filepath.Join(t.TempDir(), "effects"))
	config, kill := serve(t)
	address, err := url.Parse(config.URL)
	check(t, err)
	config.URL += "?key=hush"
	c := connect(t, config)

	// The first call after a restart names a session that is gone.
	kill()
	_, kill = serve(t, "-port", address.Port())
	wantResult(t, c, "refund", `{"id":"A"}`, `{"refunded":"A"}`)

	_, err = call(t, c, "refund", `{"id":"B","exit":true}`)
	wantTransportError(t, err, true)
	kill()
	// A call may still go out on an idle connection whose end has not been noticed.
	for range 5 {
		if _, err = call(t, c, "refund", `{"id":"C"}`); !errors.Is(err, ErrOutcomeUnknown) {
			break
		}
	}
	wantTransportError(t, err, false)
	if _, ok := errors.AsType[*net.OpError](err); !ok {
		t.Errorf("%v hides its cause from the host", err)
	}

	serve(t, "-port", address.Port())
	wantResult(t, c, "refund", `{"id":"D"}`, `{"refunded":"D"}`)
	if effects() != "A B D" {
		t.Errorf("effects: %s", effects())
	}
}

func TestCallIsPostedOnce(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"dropped":      func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"bad gateway":  func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"bad request":  func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadRequest) },
		"empty stream": func(w http.ResponseWriter) { w.Header().Set("Content-Type", "text/event-stream") },
		"see other": func(w http.ResponseWriter) {
			w.Header().Set("Location", "/other")
			w.WriteHeader(http.StatusSeeOther)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var posts atomic.Int32
			config := front(t, func(w http.ResponseWriter, _ *http.Request, msg message) bool {
				first := msg.Method == "tools/call" && posts.Add(1) == 1
				if first {
					fail(w)
				}
				return first
			})
			config.Headers["Idempotency-Key"] = "1" // which invites net/http to retry
			c := connect(t, config)
			_, err := call(t, c, "echo", "")
			if wantTransportError(t, err, true); posts.Load() != 1 {
				t.Errorf("posted %d times", posts.Load())
			}
			wantResult(t, c, "echo", "", "{}")
		})
	}
}

func TestResultOnAResumedStream(t *testing.T) {
	var id atomic.Int64
	c := connect(t, front(t, func(w http.ResponseWriter, r *http.Request, msg message) bool {
		events := "id: 1\nretry: 1\ndata:\n\n"
		switch {
		case msg.Method == "tools/call":
			id.Store(int64(msg.ID))
		case r.Header.Get("Last-Event-ID") == "1":
			events = fmt.Sprintf(": hi\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":%d,\r\n", id.Load()) +
				`data: "result":{"content":[{"type":"new","n":9007199254740993}]}}`
		default:
			return false
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, events)
		return true
	}))
	wantResult(t, c, "echo", "", `[{"type":"new","n":9007199254740993}]`)
}

func TestHeadersStayAtTheOrigin(t *testing.T) {
	var deleted atomic.Bool
	config := front(t, func(w http.ResponseWriter, r *http.Request, msg message) bool {
		if r.Header.Get("Authorization") != "hush" || msg.Method != "initialize" && r.Header.Get("Mcp-Protocol-Version") != handshakeVersion {
			t.Errorf("%s %s has the headers %v", r.Method, msg.Method, r.Header)
		}
		if r.URL.Path == "/" {
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			return true
		}
		deleted.Store(r.Method == http.MethodDelete)
		return false
	})
	c := connect(t, config)
	wantResult(t, c, "echo", "", "{}")
	if c.Close(); !deleted.Load() {
		t.Error("Close did not end the session")
	}

	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another origin was asked") }))
	defer other.Close()
	away := httptest.NewServer(http.RedirectHandler(other.URL+"/hush", http.StatusTemporaryRedirect))
	defer away.Close()
	config.URL = away.URL
	wantError(t, open(t, Config{"srv": config}, Options{}).Failures()["srv"], "redirects to another origin")
}
