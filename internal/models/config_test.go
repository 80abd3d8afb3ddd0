package models_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/models"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

// recorder is a transport that keeps a request and sends nothing.
type recorder struct {
	url, header, body string
}

var errNotSent = errors.New("not sent")

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(req.Body)
	r.url, r.header, r.body = req.URL.String(), fmt.Sprint(req.Header), string(body)
	return nil, &agent.ModelError{Err: errNotSent}
}

func TestNothingComesFromTheEnvironment(t *testing.T) {
	for _, name := range strings.Fields(`OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID
		ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_PROFILE ANTHROPIC_WORKSPACE_ID`) {
		t.Setenv(name, "the-hosts")
	}
	for _, prefix := range []string{"OPENAI", "ANTHROPIC"} {
		t.Setenv(prefix+"_BASE_URL", "http://the-hosts.invalid")
		t.Setenv(prefix+"_CUSTOM_HEADERS", "X-Secret: the-hosts")
	}
	for protocol, path := range map[string]string{modeltest.Responses: "/responses", modeltest.Chat: "/chat/completions", modeltest.Anthropic: "/v1/messages"} {
		provider, _ := models.Lookup(protocol)
		for _, c := range []struct{ baseURL, key, want string }{
			{"", modeltest.Key, provider.DefaultURL + path},
			{"http://own.invalid/under", "", "http://own.invalid/under" + path},
		} {
			sent, req := &recorder{}, hello()
			req.MaxOutputTokens = 100
			model := newModel(t, models.Config{Provider: protocol, BaseURL: c.baseURL, APIKey: c.key, HTTPClient: &http.Client{Transport: sent}})
			_, err := model.Respond(t.Context(), req)
			if failed, ok := errors.AsType[*agent.ModelError](err); !ok || failed.Temporary || !errors.Is(err, errNotSent) {
				t.Errorf("the transport's own error became %#v", err)
			}
			equal(t, "the URL", sent.url, c.want)
			equal(t, "a key in "+sent.header, strings.Contains(sent.header, "Authorization") || strings.Contains(sent.header, "X-Api-Key"), c.key != "")
			equal(t, "the host's settings in "+sent.header, strings.Contains(sent.header+sent.body, "the-hosts"), false)
			equal(t, "OpenAI's name for the limit", strings.Contains(sent.body, "max_completion_tokens"), protocol == modeltest.Chat && c.baseURL == "")
		}
	}
}

func TestBadSettings(t *testing.T) {
	const url = "http://own.invalid"
	eachProtocol(t, func(t *testing.T, protocol string) {
		for _, c := range []struct {
			cfg  models.Config
			want string
		}{
			{models.Config{BaseURL: url}, "no name"},
			{models.Config{Model: "m"}, "needs an API key"},
			{models.Config{Model: strings.Repeat("m", 9000), BaseURL: url}, "8192 bytes"},
			{models.Config{Model: "m", BaseURL: url, APIKey: "secret\n"}, "line break"},
			{models.Config{Model: "m", BaseURL: "localhost:8080"}, "http://"},
			{models.Config{Model: "m", BaseURL: "http://secret:%"}, "http://"},
			{models.Config{Model: "m", BaseURL: "http://me:secret@own.invalid"}, "no user"},
			{models.Config{Model: "m", BaseURL: url + "?key=secret"}, "query"},
			{models.Config{Model: "m", BaseURL: url, Extra: map[string]any{"store": true}}, `"store" cannot`},
			{models.Config{Model: "m", BaseURL: url, Extra: map[string]any{"tools.0": 1}}, `"tools.0" cannot`},
			{models.Config{Model: "m", BaseURL: url, Extra: map[string]any{"a": func() {}}}, "extra field a"},
			{models.Config{Model: "m", BaseURL: url, Extra: map[string]any{"a": strings.Repeat("x", 64<<10)}}, "65536 bytes"},
		} {
			c.cfg.Provider = protocol
			if model, err := models.New(c.cfg); model != nil || err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		}
	})
	_, err := models.New(models.Config{Provider: "other"})
	equal(t, "an unknown provider", fmt.Sprint(err), `unknown provider "other": use one of openai, openai-chat, anthropic`)
}
