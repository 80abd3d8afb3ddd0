package modeltest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

const statusOverloaded = 529

type anthropic struct{}

func (anthropic) key(h http.Header) string { return h.Get("X-Api-Key") }

func (anthropic) failure(status int, code, message string) object {
	kinds := map[int]string{
		http.StatusBadRequest: "invalid_request_error", http.StatusUnauthorized: "authentication_error",
		http.StatusTooManyRequests: "rate_limit_error", statusOverloaded: "overloaded_error",
	}
	if status == http.StatusUnauthorized {
		code = ""
	}
	return object{"type": "error", "error": object{"type": cmp.Or(code, kinds[status], "api_error"), "message": message}}
}

func (anthropic) tooLong() (code, message string) {
	return "", "prompt is too long: 200001 tokens > 200000 maximum"
}

type anthropicBlock struct {
	Type, Text, ID, Name string
	Thinking, Signature  string
	Input                json.RawMessage
	CallID               string `json:"tool_use_id"`
	IsError              bool   `json:"is_error"`
	Content              parts[anthropicBlock]
	Source               struct {
		Data      string
		MediaType string `json:"media_type"`
	}
}

func (anthropic) decode(req *Request) error {
	var body struct {
		Model     string
		Stream    bool
		MaxTokens int `json:"max_tokens"`
		System    parts[anthropicBlock]
		Messages  []struct {
			Role    string
			Content parts[anthropicBlock]
		}
		Tools []struct {
			Name   string
			Schema json.RawMessage `json:"input_schema"`
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	} else if !body.Stream || body.MaxTokens < 1 || req.Header.Get("Anthropic-Version") == "" {
		return errors.New("stream, max_tokens and the version header are required")
	} else if bytes.Count(req.Body, []byte(`"cache_control":`)) > 4 {
		return errors.New("over 4 cache breakpoints")
	}
	req.Model, req.MaxTokens = body.Model, body.MaxTokens
	for _, tool := range body.Tools {
		if err := req.addTool(tool.Name, tool.Schema); err != nil {
			return err
		}
	}
	var err error
	if req.Instructions, err = anthropicText(&Message{}, body.System...); err != nil {
		return fmt.Errorf("system: %w", err)
	}
	for i, in := range body.Messages {
		if len(in.Content) == 0 || in.Content[len(in.Content)-1].Type == "thinking" {
			return fmt.Errorf("message %d is empty, or ends with thinking", i)
		}
		m := Message{Role: in.Role}
		for _, block := range in.Content {
			if err := block.addTo(req, &m); err != nil {
				return fmt.Errorf("message %d: %w", i, err)
			}
		}
		req.Messages = append(req.Messages, m)
	}
	return nil
}

func (b anthropicBlock) addTo(req *Request, m *Message) error {
	switch b.Type {
	case "thinking":
		if b.Signature != req.sign(b.Thinking) || m.Reasoning == "" && (m.Text != "" || len(m.Calls) > 0) {
			return errors.New("thinking that is changed, moved, or another model's")
		}
		m.Reasoning += b.Thinking
	case "tool_use":
		if !isObject(b.Input) {
			return fmt.Errorf("the input of %s is not an object", b.ID)
		}
		m.Calls = append(m.Calls, Call{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
	case "tool_result":
		if m.Text != "" || b.IsError && len(b.Content) == 0 {
			return errors.New("a result after text, or an error without content")
		}
		images := len(m.Images)
		text, err := anthropicText(m, b.Content...)
		if b.IsError && len(m.Images) > images {
			return errors.New("an error with more than text")
		}
		m.Results = append(m.Results, Result{CallID: b.CallID, Text: text, IsError: b.IsError})
		return err
	default:
		text, err := anthropicText(m, b)
		m.Text += text
		return err
	}
	return nil
}

// anthropicText returns the text of blocks, and adds their images to m.
func anthropicText(m *Message, blocks ...anthropicBlock) (text string, err error) {
	for _, b := range blocks {
		switch {
		case b.Type == "image" && m.Role == user:
			err = errors.Join(err, m.addImage(b.Source.MediaType, b.Source.Data))
		case b.Type != "text":
			return "", fmt.Errorf("a block of type %q", b.Type)
		case strings.TrimSpace(b.Text) == "":
			return "", errors.New("a blank text block")
		}
		text += b.Text
	}
	return text, err
}

func (a anthropic) stream(out *events, req Request, reply Reply) {
	read, written := reply.InputTokens/2, reply.InputTokens/4
	out.typed("message_start", object{"message": object{
		"id": "msg_1", "type": "message", "role": assistant, "model": req.Model, "content": []any{},
		"usage": object{
			"input_tokens": reply.InputTokens - read - written, "output_tokens": 1,
			"cache_read_input_tokens": read, "cache_creation_input_tokens": written,
		},
	}})
	out.typed("ping", object{})
	index, stop := 0, "end_turn"
	block := func(start object, kind, field, text string, more ...object) {
		out.typed("content_block_start", object{"index": index, "content_block": start})
		var deltas []object
		for _, piece := range pieces(text) {
			deltas = append(deltas, object{"type": kind, field: piece})
		}
		for _, delta := range append(deltas, more...) {
			out.typed("content_block_delta", object{"index": index, "delta": delta})
		}
		out.typed("content_block_stop", object{"index": index})
		index++
	}
	if reply.Reasoning != "" {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", reply.Reasoning,
			object{"type": "signature_delta", "signature": req.sign(reply.Reasoning)})
	}
	if reply.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	for _, call := range reply.Calls {
		stop = "tool_use"
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", call.Arguments)
	}
	switch {
	case reply.Cut:
		return
	case reply.Overloaded:
		out.typed("error", a.failure(statusOverloaded, "", "Overloaded"))
		return
	case reply.Truncated:
		stop = "max_tokens"
	case reply.Refused:
		stop = "refusal"
	}
	out.typed("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": reply.OutputTokens}})
	out.typed("message_stop", object{})
}
