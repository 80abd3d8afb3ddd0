package models_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

const (
	chatEnd      = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	anthropicEnd = `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}` + "\n" + `{"type":"message_stop"}`
)

func TestOtherFormsOfStream(t *testing.T) {
	two := []agent.ToolCall{{ID: "a", Name: "look", Arguments: `{"a":1}`}, {ID: "b", Name: "look", Arguments: `{}`}}
	for _, c := range []struct {
		name, protocol, stream string
		// back is what the next request must have, in this order.
		back []string
	}{
		{"whole calls with one index", modeltest.Chat, `
			{"choices":[{"delta":{"reasoning":"Hm."}}]}
			{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"look","arguments":"{\"a\":1}"}}]}}]}
			{"choices":[{"delta":{"tool_calls":[{"id":"b","function":{"name":"look","arguments":"{}"}}]}}]}
			` + chatEnd, []string{`"reasoning":"Hm."`}},
		{"interleaved calls that repeat their names", modeltest.Chat, `
			{"choices":[]}
			{"choices":[{"delta":{"tool_calls":[{"index":1,"id":"a","function":{"name":"look","arguments":"{\"a\""}},{"index":900000000,"id":"b","function":{"name":"look"}}]}}]}
			{"choices":[{"delta":{"tool_calls":[{"index":900000000,"function":{"arguments":"{}"}},{"index":1,"id":"a","function":{"name":"look","arguments":":1}"}}]}}]}
			` + chatEnd, nil},
		{"items only at the end", modeltest.Responses, `
			{"type":"response.unheard_of"}
			{"type":"response.completed","response":{"output":[{"type":"reasoning","id":"rs_1","status":"completed","encrypted_content":"E","summary":[{"type":"summary_text","text":"Hm."}]},{"type":"function_call","call_id":"a","name":"look","arguments":"{\"a\":1}"},{"type":"function_call","call_id":"b","name":"look","arguments":"{}"}]}}`,
			[]string{`"id":"rs_1"`, `"text":"Hm."`, `"encrypted_content":"E"`, `"call_id":"a"`}},
		{"thinking between calls", modeltest.Anthropic, `
			{"type":"content_block_start","index":0,"content_block":{"type":"redacted_thinking","data":"R"}}
			{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"look","input":{"a":1}}}
			{"type":"content_block_start","index":2,"content_block":{"type":"thinking","thinking":""}}
			{"type":"content_block_delta","index":2,"delta":{"type":"signature_delta","signature":"S"}}
			{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"b","name":"look","input":{}}}
			` + anthropicEnd, []string{`{"data":"R","type":"redacted_thinking"}`, `"id":"a"`, `{"signature":"S","thinking":"","type":"thinking"}`, `"id":"b"`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			bodies := make(chan []byte, 2)
			model := serve(t, c.protocol, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				bodies <- body
				events(c.stream)(w, r)
			})
			res := respond(t, model, hello())
			equal(t, "calls", res.Message.Calls, two)
			respond(t, model, answered(t, hello(), res.Message))
			<-bodies
			body := string(<-bodies)
			for rest, i := body, 0; i < len(c.back); i++ {
				var found bool
				if _, rest, found = strings.Cut(rest, c.back[i]); !found {
					t.Fatalf("%s is missing or out of place in %s", c.back[i], body)
				}
			}
		})
	}
}

func TestStreamsThatFail(t *testing.T) {
	for _, c := range []struct{ protocol, stream, text, verdict string }{
		{modeltest.Chat, `{"choices":[{"delta":{"content":"Half"}}]}` + "\n[DONE]", "broke off", "temporary"},
		{modeltest.Chat, `{"choices":[{"finish_reason":"abort"}]}`, "broke off", "temporary"},
		{modeltest.Chat, `{"choices":[{"finish_reason":"content_filter"}]}`, "content filter", "permanent"},
		{modeltest.Chat, `{"error":{"code":500,"message":"Context size has been exceeded.","type":"server_error"}}`, "Context size", "too long"},
		{modeltest.Chat, `{"error":{"code":400,"message":"No such grammar."}}`, "grammar", "permanent"},
		{modeltest.Chat, `{"choices":`, "JSON", "permanent"},
		{modeltest.Responses, `{"type":"error","code":"rate_limit_exceeded","message":"Slower."}`, "Slower.", "temporary"},
		{modeltest.Responses, `{"type":"error","error":{"type":"invalid_request_error","code":"context_length_exceeded","message":"No."}}`, "No.", "too long"},
		{modeltest.Responses, `{"type":"response.failed","response":{"error":{"code":"insufficient_quota","message":"Pay."}}}`, "Pay.", "permanent"},
		{modeltest.Responses, `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`, "content filter", "permanent"},
		{modeltest.Responses, strings.Repeat(`{"type":"response.output_item.done"}`+"\n", 1025), "1024 parts", "permanent"},
		{modeltest.Anthropic, `{"type":"message_stop"}`, "broke off", "temporary"},
		{modeltest.Anthropic, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`, "broke off", "temporary"},
		{modeltest.Anthropic, `{"type":"content_block_delta","index":-1}`, "block -1", "permanent"},
		{modeltest.Anthropic, `{"type":"error","error":{"type":"invalid_request_error","message":"No."}}`, "No.", "permanent"},
		{modeltest.Anthropic, strings.Repeat(`{"type":"content_block_start"}`+"\n", 1025), "1024 parts", "permanent"},
	} {
		equal(t, fmt.Sprintf("%.200s", c.stream), verdict(failure(t, serve(t, c.protocol, events(c.stream)), c.text)), c.verdict)
	}
}

func TestAConnectionThatDropsIsTemporary(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		for _, sent := range []string{"", `data: {"type":"respo`} {
			model := serve(t, protocol, func(w http.ResponseWriter, r *http.Request) {
				if events("")(w, r); sent != "" {
					_, _ = io.WriteString(w, sent)
					_ = http.NewResponseController(w).Flush()
				}
				panic(http.ErrAbortHandler)
			})
			equal(t, "after "+sent, verdict(failure(t, model, "reach the model")), "temporary")
		}
	})
}

func TestTheSizeOfAReplyIsBounded(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		comments := []byte(strings.Repeat(":"+strings.Repeat("x", 1022)+"\n", 1024))
		endless := func(status int) agent.Model {
			return serve(t, protocol, func(w http.ResponseWriter, r *http.Request) {
				events("")(w, r)
				w.WriteHeader(status)
				for err := error(nil); err == nil; {
					_, err = w.Write(comments)
				}
			})
		}
		equal(t, "an endless stream", verdict(failure(t, endless(http.StatusOK), "over 64 MiB")), "permanent")
		if err := failure(t, endless(http.StatusBadGateway), "502"); len(err.Error()) > 1100 {
			t.Errorf("an error of %d bytes", len(err.Error()))
		}
	})
	commas := strings.Repeat(",0", 20_000)
	equal(t, "many values", verdict(failure(t, serve(t, modeltest.Responses, events(`{"a":"\\","response":{"output":[0`+commas+`]}}`)), "20000 values")), "permanent")
	respond(t, serve(t, modeltest.Chat, events(`{"a":"\"`+commas+`"}`+strings.Repeat("\n"+`{"a":[0`+commas[:30_000]+`]}`, 2)+"\n"+chatEnd)), hello())
	huge := respond(t, serve(t, modeltest.Chat, events(`{"usage":{"prompt_tokens":9000000000000000000,"completion_tokens":1}}`+"\n"+chatEnd)), hello())
	equal(t, "a huge count", huge.Usage, agent.Usage{InputTokens: 1 << 28, OutputTokens: 1})
	chunk, _ := json.Marshal(map[string]any{"choices": []any{map[string]any{"delta": map[string]any{"content": strings.Repeat("x", 4<<20+1)}}}})
	equal(t, "a long text", verdict(failure(t, serve(t, modeltest.Chat, events(string(chunk)+"\n"+chatEnd)), "over 4 MiB")), "permanent")
}
