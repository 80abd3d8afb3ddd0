package models_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/agent"
	"github.com/paddock-sandbox/paddock/internal/models"
	"github.com/paddock-sandbox/paddock/internal/testkit/modeltest"
)

func TestAReplyIsStreamedAndComesBackWithItsResults(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		first := modeltest.Reply{
			Reasoning: "Two <looks> & no more.\n", Text: "Je vais voir… 🐎", InputTokens: 1000, OutputTokens: 70,
			Calls: []modeltest.Call{{ID: "a", Name: "look", Arguments: `{"z":9007199254740993}`}, {ID: "b", Name: "look", Arguments: `{"a":"é"}`}},
		}
		s := modeltest.New(t, modeltest.Turns(first, modeltest.Say("Seen.")))
		model, req := connect(t, protocol, s), hello()
		var deltas []string
		req.Instructions, req.MaxOutputTokens, req.OnText = "Be brief.", 500, func(delta string) { deltas = append(deltas, delta) }
		res := respond(t, model, req)
		equal(t, "deltas", deltas, []string{"Je vai", "s voir", "… 🐎"})
		equal(t, "the response", res, agent.Response{
			Usage: agent.Usage{InputTokens: 1000, OutputTokens: 70},
			Message: agent.Message{
				Role: agent.RoleAssistant, Text: first.Text, Native: res.Message.Native,
				Calls: []agent.ToolCall{agent.ToolCall(first.Calls[0]), agent.ToolCall(first.Calls[1])},
			},
		})

		res.Message.Calls[1].ID, first.Calls[1].ID = "replaced", "replaced"
		req = answered(t, req, res.Message,
			agent.Output{Text: "half a chart", IsError: true, Images: []agent.Image{{MIMEType: "image/png", Data: picture(t)}}},
			agent.Output{Text: "no such file", IsError: true})
		before, _ := json.Marshal(req.Messages)
		equal(t, "the answer", respond(t, model, req).Message.Text, "Seen.")
		after, _ := json.Marshal(req.Messages)
		equal(t, "the request afterwards", string(after), string(before))

		got := latest(s)
		equal(t, "settings", fmt.Sprintln(got.Model, got.Instructions, got.MaxTokens, got.Tools), "small Be brief. 500 [look]\n")
		equal(t, "the reply", got.Messages[1], modeltest.Message{Role: "assistant", Reasoning: first.Reasoning, Text: first.Text, Calls: first.Calls})
		want := modeltest.Message{
			Role: "user", Text: "Go on.", Images: []modeltest.Image{{MIMEType: "image/png", Data: picture(t)}},
			Results: []modeltest.Result{{CallID: "a", Text: "Error: half a chart"}, {CallID: "replaced", Text: "Error: no such file"}},
		}
		wire := []string{`"properties":{"z":{},"a":{}}`}
		switch protocol {
		case modeltest.Responses:
			wire = append(wire, `"phase":"commentary"`, `"include":["reasoning.encrypted_content"]`)
		case modeltest.Chat:
			want.Text = "[The images that the call a returned:]\nGo on."
			wire = append(wire, `"max_tokens":500`)
		case modeltest.Anthropic:
			want.Results[1] = modeltest.Result{CallID: "replaced", Text: "no such file", IsError: true}
			equal(t, "cache marks", strings.Count(string(got.Body), `"cache_control":{"type":"ephemeral"}`), 2)
		}
		equal(t, "the results", got.Last(), want)
		for _, text := range wire {
			if !strings.Contains(string(got.Body), text) {
				t.Errorf("no %s in %s", text, got.Body)
			}
		}
	})
}

func TestWhateverAModelWritesCanBeSentBack(t *testing.T) {
	call := func(name, arguments string) modeltest.Reply {
		return modeltest.Reply{Calls: []modeltest.Call{{ID: "a", Name: name, Arguments: arguments}}}
	}
	nothing, deep := modeltest.Reply{Text: "[Nothing.]"}, `{"a":`+strings.Repeat("[", 9998)+strings.Repeat("]", 9998)+"}"
	eachProtocol(t, func(t *testing.T, protocol string) {
		for name, c := range map[string]struct{ wrote, back modeltest.Reply }{
			"nothing":        {modeltest.Reply{}, nothing},
			"blank text":     {modeltest.Say(" \n"), nothing},
			"only reasoning": {modeltest.Reply{Reasoning: "Hm", Truncated: true}, nothing},
			"broken JSON":    {call("look", `{"a": "b`), call("look", `{"malformed_arguments":"{\"a\": \"b"}`)},
			"a list":         {call("look", `[1]`), call("look", `{"malformed_arguments":"[1]"}`)},
			"null":           {call("look", `null`), call("look", `{"malformed_arguments":"null"}`)},
			"blank":          {call("look", ` `), call("look", `{}`)},
			"a bad name":     {call("functions.look", `{}`), call("functions_look", `{}`)},
			"no name":        {call("", `{}`), call("_", `{}`)},
			"a long name":    {call(strings.Repeat("x", 99), `{}`), call(strings.Repeat("x", 64), `{}`)},
			"deep JSON":      {call("look", deep), call("look", fmt.Sprintf(`{"malformed_arguments":%q}`, deep))},
		} {
			s := modeltest.New(t, modeltest.Turns(c.wrote, modeltest.Say("Done.")))
			model := connect(t, protocol, s)
			res := respond(t, model, hello())
			equal(t, name+": text", res.Message.Text, c.wrote.Text)
			equal(t, name+": truncated", res.Truncated, c.wrote.Truncated)
			equal(t, name+": calls", fmt.Sprint(res.Message.Calls), fmt.Sprint(c.wrote.Calls))
			respond(t, model, answered(t, hello(), res.Message))
			equal(t, name+": sent back", latest(s).Messages[1], modeltest.Message{Role: "assistant", Text: c.back.Text, Calls: c.back.Calls})
		}
	})
}

func TestReasoningGoesOnlyToTheModelThatMadeIt(t *testing.T) {
	s := modeltest.New(t, modeltest.Turns(modeltest.Reply{Reasoning: "Mine.", Text: "One."}, modeltest.Say("Two.")))
	eachProtocol(t, func(t *testing.T, from string) {
		req := answered(t, hello(), respond(t, connect(t, from, s), hello()).Message)
		for _, to := range modeltest.Protocols() {
			for _, name := range []string{"small", "large"} {
				respond(t, newModel(t, models.Config{Provider: to, Model: name, BaseURL: s.BaseURL(to), APIKey: modeltest.Key}), req)
				equal(t, to+" "+name+" gets it", latest(s).Messages[1].Reasoning != "", to == from && name == "small")
			}
		}
	})
}

func TestTheStoredFormOfReasoning(t *testing.T) {
	const own = `"protocol":"openai-chat","model":"small","parts":[{"reasoning":{"reasoning_content":"Mine."}}`
	s := modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Say("Two.") })
	for native, want := range map[string]string{
		`{"format":1,` + own + `,{"text":4}]}`:               "Mine.",
		`{"format":2,` + own + `,{"text":4}]}`:               "",
		`{"format":1,` + own + `,{"text":3}]}`:               "",
		`{"format":1,` + own + `,{"text":5}]}`:               "",
		`{"format":1,` + own + `,{"text":-1}]}`:              "",
		`{"format":1,` + own + `,{"text":4},{"call":true}]}`: "",
		`["another's"]`: "",
	} {
		respond(t, connect(t, modeltest.Chat, s), answered(t, hello(), agent.Message{Role: agent.RoleAssistant, Text: "One.", Native: json.RawMessage(native)}))
		equal(t, native, latest(s).Messages[1], modeltest.Message{Role: "assistant", Text: "One.", Reasoning: want})
	}
}

// A server refuses reasoning once the key, the instructions or an earlier image has changed.
func TestReasoningThatHasGoneStaleIsLeftOutFromThenOn(t *testing.T) {
	for protocol, complaint := range map[string]modeltest.Reply{
		modeltest.Responses: {Status: 400, Code: "invalid_encrypted_content", Text: "It could not be verified."},
		modeltest.Anthropic: {Status: 400, Text: "messages.1.content.0: Invalid `signature` in `thinking` block."},
	} {
		s := modeltest.New(t, func(req modeltest.Request) modeltest.Reply {
			if req.Turn() > 0 && req.Messages[1].Reasoning != "" {
				return complaint
			}
			return modeltest.Reply{Reasoning: fmt.Sprint("thought ", req.Turn()), Text: "Yes."}
		})
		model, req := connect(t, protocol, s), hello()
		for range 3 {
			req = answered(t, req, respond(t, model, req).Message)
		}
		equal(t, protocol+": requests", len(s.Requests()), 4)
		equal(t, protocol+": later reasoning", latest(s).Messages[3].Reasoning, "thought 1")
	}
}

func TestDefaultsAndExtraFields(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		s := modeltest.NewKeyless(t, modeltest.Turns(modeltest.Say("Hi.")))
		extra := map[string]any{"reasoning": map[string]any{"effort": "high"}, "stream_options": nil, "include": nil, "cache_control": nil}
		model := newModel(t, models.Config{Provider: protocol, BaseURL: s.BaseURL(protocol) + "/", Extra: extra})
		clear(extra)
		req := hello()
		req.Tools[0].InputSchema = nil
		respond(t, model, req)
		var body map[string]json.RawMessage
		if err := json.Unmarshal(latest(s).Body, &body); err != nil {
			t.Fatal(err)
		}
		equal(t, "added", string(body["reasoning"]), `{"effort":"high"}`)
		equal(t, "removed", string(body["stream_options"])+string(body["include"])+string(body["cache_control"]), "")
		equal(t, "the limit", latest(s).MaxTokens, map[string]int{modeltest.Anthropic: 32000}[protocol])
	})
}
