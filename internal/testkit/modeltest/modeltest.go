// Package modeltest is a scripted model server on loopback. It streams OpenAI Responses,
// OpenAI chat completions and Anthropic Messages, and fails the test on a request that
// the real service would refuse.
//
// A reply depends only on its request, so a client may be killed and run again.
package modeltest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Key is the API key that [New]'s server wants. Another gets a 401 that echoes it.
const Key = "sk-modeltest-7Hq2vXn9Lw4Rz8Kd"

// The protocols, named as their providers are.
const (
	Responses = "openai"
	Chat      = "openai-chat"
	Anthropic = "anthropic"
)

// Protocols lists them all.
func Protocols() []string { return []string{Responses, Chat, Anthropic} }

// A protocol is one wire format.
type protocol interface {
	// key returns the credential of a request.
	key(http.Header) string
	// decode fills in req from its Body.
	decode(req *Request) error
	// stream writes a reply, which is not a refusal of the request.
	stream(out *events, req Request, reply Reply)
	// failure is the body of an error.
	failure(status int, code, message string) object
	tooLong() (code, message string)
}

// Server is a running model server.
type Server struct {
	t      testing.TB
	url    string
	key    string
	script func(Request) Reply
	done   chan struct{}

	mu       sync.Mutex
	requests []Request
}

// New starts a server that lasts as long as the test. The script is called once for each
// valid request, on that request's goroutine.
func New(t testing.TB, script func(Request) Reply) *Server { return start(t, Key, script) }

// NewKeyless is like [New], but its server refuses any key.
func NewKeyless(t testing.TB, script func(Request) Reply) *Server { return start(t, "", script) }

func start(t testing.TB, key string, script func(Request) Reply) *Server {
	s := &Server{t: t, key: key, script: script, done: make(chan struct{})}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/responses", s.handler(Responses, responses{}))
	mux.Handle("POST /v1/chat/completions", s.handler(Chat, chat{}))
	mux.Handle("POST /v1/messages", s.handler(Anthropic, anthropic{}))
	server := httptest.NewServer(mux)
	s.url = server.URL
	t.Cleanup(func() {
		close(s.done)
		server.Close()
	})
	return s
}

// BaseURL is what a client of the protocol is configured with.
func (s *Server) BaseURL(protocol string) string {
	if protocol == Anthropic {
		return s.url
	}
	return s.url + "/v1"
}

// Requests returns the valid requests so far. Each is recorded before the script sees it.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) handler(name string, p protocol) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fail := func(status int, code, message string) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(p.failure(status, code, message))
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client was killed
		} else if key := p.key(r.Header); key != s.key {
			fail(http.StatusUnauthorized, "invalid_api_key", "Incorrect API key: "+key)
			return
		}
		req := Request{Protocol: name, Header: r.Header, Body: body}
		if err = p.decode(&req); err == nil {
			err = req.check()
		}
		if err == nil && s.key != "" && bytes.Contains(body, []byte(s.key)) {
			err = errors.New("the key is in the conversation")
		}
		if err != nil {
			s.t.Errorf("modeltest: invalid %s request: %v\n%.4000s", name, err, body)
			fail(http.StatusBadRequest, "", err.Error())
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, req)
		s.mu.Unlock()

		reply := s.script(req).filled(req)
		if reply.Hang != nil {
			select {
			case <-reply.Hang:
			case <-r.Context().Done():
				return
			case <-s.done:
				return
			}
		}
		switch {
		case reply.TooLong:
			code, message := p.tooLong()
			fail(http.StatusBadRequest, code, message)
		case reply.Status != 0:
			if reply.RetryAfter != "" {
				w.Header().Set("Retry-After", reply.RetryAfter)
			}
			fail(reply.Status, reply.Code, reply.Text)
		default:
			w.Header().Set("Content-Type", "text/event-stream")
			p.stream(&events{w: w}, req, reply)
		}
	}
}

type object = map[string]any

// events writes server-sent events.
type events struct {
	w    http.ResponseWriter
	sent int
}

// typed sends an event that has its name both as a field and in its data.
func (e *events) typed(name string, data object) {
	data["type"] = name
	_, _ = fmt.Fprintf(e.w, "event: %s\n", name)
	e.data(data)
}

func (e *events) data(data object) {
	text, _ := json.Marshal(data)
	e.raw(string(text))
}

func (e *events) raw(text string) {
	_, _ = fmt.Fprintf(e.w, "data: %s\n\n", text)
	_ = http.NewResponseController(e.w).Flush()
	e.sent++
}

// pieces splits text into up to three deltas.
func pieces(text string) (deltas []string) {
	runes := []rune(text)
	for piece := range slices.Chunk(runes, len(runes)/3+1) {
		deltas = append(deltas, string(piece))
	}
	return deltas
}
