package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// chat has the rules of OpenAI's server, and those of llama.cpp and vLLM, which parse
// the arguments of earlier calls.
type chat struct{ openAI }

type chatMessage struct {
	Role      string
	Reasoning string `json:"reasoning_content"`
	CallID    string `json:"tool_call_id"`
	Content   parts[struct {
		Type, Text string
		Image      struct{ URL string } `json:"image_url"`
	}]
	Calls []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (chat) decode(req *Request) error {
	var body struct {
		Model               string
		Stream              bool
		MaxTokens           int `json:"max_tokens"`
		MaxCompletionTokens int `json:"max_completion_tokens"`
		Messages            []chatMessage
		Tools               []struct {
			Function struct {
				Name       string
				Parameters json.RawMessage
			}
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	} else if !body.Stream {
		return errors.New("stream must be true")
	} else if body.Tools != nil && len(body.Tools) == 0 {
		return errors.New("an empty list of tools")
	} else if body.MaxTokens != 0 && body.MaxCompletionTokens != 0 {
		return errors.New("both max_tokens and max_completion_tokens")
	}
	req.Model, req.MaxTokens = body.Model, cmp.Or(body.MaxTokens, body.MaxCompletionTokens)
	for _, tool := range body.Tools {
		if err := req.addTool(tool.Function.Name, tool.Function.Parameters); err != nil {
			return err
		}
	}
	previous := ""
	for i, m := range body.Messages {
		if m.Role == "system" && i == 0 && len(m.Content) == 1 {
			req.Instructions = m.Content[0].Text
		} else if m.Role == "tool" && previous == user || m.Role != "tool" && m.Role == previous {
			return fmt.Errorf("message %d: %s after %s", i, m.Role, previous)
		} else if err := m.addTo(req); err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
		previous = m.Role
	}
	return nil
}

func (in chatMessage) addTo(req *Request) error {
	role, text := in.Role, ""
	if role == "tool" {
		role = user
	}
	m := req.turnOf(role)
	for _, part := range in.Content {
		if part.Type == "text" {
			text += part.Text
		} else if part.Type != "image_url" || in.Role != user {
			return fmt.Errorf("the role %s has a part of type %q", in.Role, part.Type)
		} else if err := m.addImageURL(part.Image.URL); err != nil {
			return err
		}
	}
	if in.Role == "tool" && in.Content != nil {
		m.Results = append(m.Results, Result{CallID: in.CallID, Text: text})
		return nil
	} else if text == "" && len(in.Calls) == 0 {
		return errors.New("no content and no calls")
	}
	m.Text, m.Reasoning = text, in.Reasoning
	for _, call := range in.Calls {
		if call.Type != "function" || !isObject([]byte(call.Function.Arguments)) {
			return fmt.Errorf("the call %s is not of a function with an object", call.ID)
		}
		m.Calls = append(m.Calls, Call{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
	}
	return nil
}

func (c chat) stream(out *events, req Request, reply Reply) {
	chunk := func(choices ...object) object {
		return object{"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": req.Model, "choices": append([]object{}, choices...)}
	}
	send := func(delta object) { out.data(chunk(object{"index": 0, "delta": delta, "finish_reason": nil})) }
	send(object{"role": assistant, "content": nil})
	for _, delta := range pieces(reply.Reasoning) {
		send(object{"reasoning_content": delta})
	}
	field, finish := "content", "stop"
	if reply.Refused {
		field = "refusal"
	}
	for _, delta := range pieces(reply.Text) {
		send(object{field: delta})
	}
	for i, call := range reply.Calls {
		finish = "tool_calls"
		send(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}})
		for _, delta := range pieces(call.Arguments) {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": delta}}}})
		}
	}
	switch {
	case reply.Cut:
		return
	case reply.Overloaded:
		out.data(c.failure(http.StatusInternalServerError, "", "Overloaded"))
		return
	case reply.Truncated:
		finish = "length"
	}
	out.data(chunk(object{"index": 0, "delta": object{}, "finish_reason": finish}))
	var asked struct {
		Options map[string]bool `json:"stream_options"`
	}
	if json.Unmarshal(req.Body, &asked) == nil && asked.Options["include_usage"] {
		last := chunk()
		last["usage"] = object{
			"prompt_tokens": reply.InputTokens, "prompt_tokens_details": object{"cached_tokens": reply.InputTokens / 2},
			"completion_tokens": reply.OutputTokens, "total_tokens": reply.InputTokens + reply.OutputTokens,
		}
		out.data(last)
	}
	out.raw("[DONE]")
}
