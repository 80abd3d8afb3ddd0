package models_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/codemode"
	"github.com/paddock-sandbox/paddock/internal/models"
	"github.com/paddock-sandbox/paddock/internal/testkit"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range modeltest.Protocols() {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func newModel(t *testing.T, cfg models.Config) agent.Model {
	t.Helper()
	cfg.Model = cmp.Or(cfg.Model, "small")
	model, err := models.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func connect(t *testing.T, protocol string, s *modeltest.Server) agent.Model {
	t.Helper()
	return newModel(t, models.Config{Provider: protocol, BaseURL: s.BaseURL(protocol), APIKey: modeltest.Key})
}

// serve returns a model whose server is handler.
func serve(t *testing.T, protocol string, handler http.HandlerFunc) agent.Model {
	t.Helper()
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return newModel(t, models.Config{Provider: protocol, BaseURL: s.URL, APIKey: modeltest.Key})
}

// events streams each line of text as an event that is named after its type.
func events(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		for line := range strings.Lines(strings.TrimSpace(text)) {
			var event struct{ Type string }
			_ = json.Unmarshal([]byte(line), &event)
			_, _ = io.WriteString(w, "event: "+event.Type+"\ndata: "+strings.TrimSpace(line)+"\n\n")
		}
	}
}

func hello() agent.Request {
	return agent.Request{
		Messages: []agent.Message{{Role: agent.RoleUser, Text: "Hello."}},
		Tools:    []codemode.Definition{{Name: "look", Description: "Looks.", InputSchema: json.RawMessage(`{"type":"object","properties":{"z":{},"a":{}}}`)}},
	}
}

// answered adds a reply to req, as it would come back from storage, and the user's next message.
func answered(t *testing.T, req agent.Request, reply agent.Message, outputs ...agent.Output) agent.Request {
	t.Helper()
	var stored agent.Message
	if text, err := json.Marshal(reply); err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatalf("%+v cannot be stored: %v", reply, err)
	}
	next := agent.Message{Role: agent.RoleUser, Text: "Go on."}
	for i, call := range reply.Calls {
		next.Results = append(next.Results, agent.ToolResult{CallID: call.ID})
		if i < len(outputs) {
			next.Results[i].Output = outputs[i]
		}
	}
	req.Messages = append(req.Messages[:len(req.Messages):len(req.Messages)], stored, next)
	return req
}

func respond(t *testing.T, model agent.Model, req agent.Request) agent.Response {
	t.Helper()
	res, err := model.Respond(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

// failure returns the error of a request, which must have the text.
func failure(t *testing.T, model agent.Model, text string) *agent.ModelError {
	t.Helper()
	res, err := model.Respond(t.Context(), hello())
	failed, ok := errors.AsType[*agent.ModelError](err)
	if !ok || !strings.Contains(err.Error(), text) || !reflect.DeepEqual(res, agent.Response{}) {
		t.Fatalf("got %.200v and %v, want only an error with %q", res, err, text)
	}
	return failed
}

func latest(s *modeltest.Server) modeltest.Request {
	requests := s.Requests()
	return requests[len(requests)-1]
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func picture(t *testing.T) []byte {
	var out bytes.Buffer
	if err := png.Encode(&out, image.NewGray(image.Rect(0, 0, 3, 2))); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}
