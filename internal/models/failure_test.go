package models_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/models"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func verdict(err *agent.ModelError) string {
	switch {
	case err.TooLong && err.Temporary:
		return "both"
	case err.TooLong:
		return "too long"
	case err.Temporary:
		return "temporary"
	}
	return "permanent"
}

func TestFaultsAreToldApartAndNotRetried(t *testing.T) {
	calls := []modeltest.Call{{Name: "look", Arguments: "{}"}}
	eachProtocol(t, func(t *testing.T, protocol string) {
		for _, c := range []struct {
			reply         modeltest.Reply
			text, verdict string
		}{
			{modeltest.Reply{Status: 400, Text: "Bad temperature."}, "Bad temperature.", "permanent"},
			{modeltest.Reply{Status: 403}, "403", "permanent"},
			{modeltest.Reply{Status: 404}, "404", "permanent"},
			{modeltest.Reply{Status: 408}, "408", "temporary"},
			{modeltest.Reply{Status: 409}, "409", "temporary"},
			{modeltest.Reply{Status: 413}, "413", "too long"},
			{modeltest.Reply{Status: 429}, "429", "temporary"},
			{modeltest.Reply{Status: 429, Code: "insufficient_quota"}, "insufficient_quota", "permanent"},
			{modeltest.Reply{Status: 402, Code: "billing_error"}, "billing_error", "permanent"},
			{modeltest.Reply{Status: 500}, "500", "temporary"},
			{modeltest.Reply{Status: 529}, "529", "temporary"},
			{modeltest.Reply{TooLong: true}, "400", "too long"},
			{modeltest.Reply{Text: "Half", Calls: calls, Cut: true}, "broke off", "temporary"},
			{modeltest.Reply{Text: "Half", Calls: calls, Overloaded: true}, "Overloaded", "temporary"},
			{modeltest.Reply{Text: "I will not.", Calls: calls, Refused: true}, "the model refused", "permanent"},
		} {
			s := modeltest.New(t, modeltest.Turns(c.reply))
			equal(t, c.text, verdict(failure(t, connect(t, protocol, s), c.text)), c.verdict)
			equal(t, c.text+": requests", len(s.Requests()), 1)
		}
	})
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if header != nil {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestOtherServersErrors(t *testing.T) {
	for _, c := range []struct {
		status              int
		body, text, verdict string
	}{
		{400, `{"error":{"code":400,"message":"request (9000 tokens) exceeds the available context size","type":"exceed_context_size_error"}}`, "9000 tokens", "too long"},
		{400, `{"object":"error","message":"This model's maximum context length is 4096 tokens.","type":"BadRequestError","code":400}`, "4096", "too long"},
		{400, `{"error":{"message":"The prompt (length 9000) is longer than the maximum model length of 4096."}}`, "4096", "too long"},
		{400, `{"error":"prompt too long; exceeded max context length by 17 tokens"}`, "): prompt too long", "too long"},
		{500, `{"error":{"message":"the input length exceeds the context length","type":"api_error"}}`, "input length", "too long"},
		{429, `{"error":{"message":"The prompt is too long for what is left of this minute."}}`, "minute", "temporary"},
		{503, `{"error":{"code":503,"message":"Loading model","type":"unavailable_error"}}`, "Loading model", "temporary"},
		{404, `{"detail":"Not Found"}`, "(404): Not Found", "permanent"},
		{502, "<h1>Bad\r\n\x1b[2Jgateway</h1>", "<h1>Bad [2Jgateway</h1>", "temporary"},
		{200, `<html>Welcome`, "check the base URL", "permanent"},
	} {
		equal(t, c.body, verdict(failure(t, serve(t, modeltest.Chat, answer(c.status, c.body)), c.text)), c.verdict)
	}
	equal(t, "told not to retry", verdict(failure(t, serve(t, modeltest.Anthropic, answer(429, "", "X-Should-Retry", "false")), "429")), "permanent")
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"Retry-After=7": 7 * time.Second, "Retry-After=0.5": time.Second / 2, "Retry-After-Ms=250": time.Second / 4,
		"Retry-After=-1": 0, "Retry-After=NaN": 0, "Retry-After=soon": 0, "Retry-After=Mon, 02 Jan 2006 15:04:05 GMT": 0,
		"Retry-After=1e400": 24 * time.Hour, "Retry-After=Fri, 31 Dec 9999 00:00:00 GMT": 24 * time.Hour,
	} {
		equal(t, header, failure(t, serve(t, modeltest.Responses, answer(429, "", strings.Split(header, "=")...)), "429").RetryAfter, want)
	}
}

func TestCancellingEndsARequest(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s := modeltest.New(t, func(modeltest.Request) modeltest.Reply {
			cancel()
			return modeltest.Reply{Hang: make(chan struct{})}
		})
		if _, err := connect(t, protocol, s).Respond(ctx, hello()); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestACertificateThatFailsIsPermanent(t *testing.T) {
	s := httptest.NewUnstartedServer(nil)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	equal(t, "the verdict", verdict(failure(t, newModel(t, models.Config{Provider: modeltest.Chat, BaseURL: s.URL}), "certificate")), "permanent")
}

func TestTheKeyIsInNoError(t *testing.T) {
	const key = modeltest.Key
	eachProtocol(t, func(t *testing.T, protocol string) {
		s := modeltest.NewKeyless(t, nil)
		for name, model := range map[string]agent.Model{
			"echoed":      connect(t, protocol, s),
			"shortened":   serve(t, protocol, answer(401, key[:len(key)-4]+"...")),
			"escaped":     serve(t, protocol, answer(401, strings.ReplaceAll(key, "-", "%2D"))),
			"in a page":   serve(t, protocol, answer(200, key)),
			"in a stream": serve(t, protocol, events(`{"type":"error","error":{"type":"`+key+`","message":"`+key+`"}}`)),
			"in a link":   serve(t, protocol, answer(307, "", "Location", "/?key="+key)),
		} {
			for err := error(failure(t, model, "[key]")); err != nil; err = errors.Unwrap(err) {
				if strings.Contains(err.Error(), key[14:22]) {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	})
}

func TestNoRedirectIsFollowed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		var requests atomic.Int32
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}))
		defer s.Close()
		for _, client := range []*http.Client{nil, s.Client()} {
			model := newModel(t, models.Config{Provider: protocol, BaseURL: s.URL, APIKey: modeltest.Key, HTTPClient: client})
			equal(t, "the verdict", verdict(failure(t, model, "/elsewhere")), "permanent")
		}
		equal(t, "requests", requests.Load(), 2)
		equal(t, "the caller's client is as it was", s.Client().CheckRedirect == nil, true)
	})
}
