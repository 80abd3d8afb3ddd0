package modeltest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// openAI is what Responses and chat completions share.
type openAI struct{}

func (openAI) key(h http.Header) string { return strings.TrimPrefix(h.Get("Authorization"), "Bearer ") }

func (openAI) failure(status int, code, message string) object {
	kind := "invalid_request_error"
	if status >= 500 {
		kind = "server_error"
	}
	body := object{"type": kind, "message": message, "code": nil, "param": nil}
	if code != "" {
		body["code"] = code
	}
	return object{"error": body}
}

func (openAI) tooLong() (code, message string) {
	return "context_length_exceeded", "The input is more than this model takes."
}

type responses struct{ openAI }

type responsesPart struct {
	Type, Text string
	ImageURL   string `json:"image_url"`
}

type responsesItem struct {
	Type, ID, Role, Name string
	Arguments            *string
	CallID               string `json:"call_id"`
	Encrypted            string `json:"encrypted_content"`
	Summary              []any
	Content, Output      parts[responsesPart]
}

func (responses) decode(req *Request) error {
	var body struct {
		Model, Instructions string
		Stream              bool
		Store               *bool
		MaxTokens           int `json:"max_output_tokens"`
		Input               []responsesItem
		Tools               []struct {
			Type, Name string
			Parameters json.RawMessage
			Strict     *bool
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	} else if !body.Stream || body.Store == nil || *body.Store {
		return errors.New("stream must be true, and store false")
	} else if body.MaxTokens != 0 && body.MaxTokens < 16 {
		return errors.New("max_output_tokens is under 16")
	}
	req.Model, req.Instructions, req.MaxTokens = body.Model, body.Instructions, body.MaxTokens
	for _, tool := range body.Tools {
		if tool.Type != "function" || tool.Strict == nil || *tool.Strict {
			return fmt.Errorf("%s must be a function that is not strict, or all its parameters are required", tool.Name)
		} else if err := req.addTool(tool.Name, tool.Parameters); err != nil {
			return err
		}
	}
	for i, item := range body.Input {
		if item.Type == "reasoning" && !slices.ContainsFunc(body.Input[i+1:min(i+2, len(body.Input))], responsesItem.isOutput) {
			return fmt.Errorf("the reasoning %s lacks the item that followed it", item.ID)
		} else if err := item.addTo(req); err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
	}
	return nil
}

func (item responsesItem) isOutput() bool {
	return item.Role == assistant || item.Type == "function_call" || item.Type == "reasoning"
}

func (item responsesItem) addTo(req *Request) (err error) {
	switch item.Type {
	case "message":
		m := req.turnOf(item.Role)
		text, err := responsesText(m, item.Content)
		if m.Text += text; err == nil && text == "" {
			return errors.New("an empty message")
		}
		return err
	case "reasoning":
		signature, encoded, _ := strings.Cut(item.Encrypted, ".")
		text, _ := base64.StdEncoding.DecodeString(encoded)
		if signature != req.sign(string(text)) || item.ID != "rs_"+signature[:16] || item.Summary == nil {
			return errors.New("reasoning that is changed, or is another model's")
		}
		req.turnOf(assistant).Reasoning += string(text)
	case "function_call":
		if item.Arguments == nil {
			return errors.New("a call without arguments")
		}
		m := req.turnOf(assistant)
		m.Calls = append(m.Calls, Call{ID: item.CallID, Name: item.Name, Arguments: *item.Arguments})
	case "function_call_output":
		if item.Output == nil {
			return errors.New("a result without output")
		}
		m, result := req.turnOf(user), Result{CallID: item.CallID}
		result.Text, err = responsesText(m, item.Output)
		m.Results = append(m.Results, result)
	default:
		return fmt.Errorf("an item of type %q", item.Type)
	}
	return err
}

// responsesText returns the text of content, and adds its images to m.
func responsesText(m *Message, content []responsesPart) (text string, err error) {
	for _, part := range content {
		switch m.Role + " " + part.Type {
		case "user text", "user input_text", "assistant text", "assistant output_text":
			text += part.Text
		case "user input_image":
			err = errors.Join(err, m.addImageURL(part.ImageURL))
		default:
			return "", fmt.Errorf("the %s has a part of type %q", m.Role, part.Type)
		}
	}
	return text, err
}

func (responses) stream(out *events, req Request, reply Reply) {
	send := func(name string, data object) {
		data["sequence_number"] = out.sent
		out.typed("response."+name, data)
	}
	output := []object{}
	response := object{"id": "resp_1", "object": "response", "model": req.Model, "status": "in_progress", "output": output}
	send("created", object{"response": response})
	// item streams an item, which has the fields of final only once it is done.
	item := func(item, final object, deltaEvent, text string) {
		send("output_item.added", object{"output_index": len(output), "item": item})
		for _, delta := range pieces(text) {
			send(deltaEvent, object{"output_index": len(output), "item_id": item["id"], "content_index": 0, "delta": delta})
		}
		maps.Copy(item, final)
		send("output_item.done", object{"output_index": len(output), "item": item})
		output = append(output, item)
	}
	if signature := req.sign(reply.Reasoning); reply.Reasoning != "" {
		final := object{"encrypted_content": signature + "." + base64.StdEncoding.EncodeToString([]byte(reply.Reasoning))}
		item(object{"type": "reasoning", "id": "rs_" + signature[:16], "summary": []any{}}, final, "", "")
	}
	if reply.Text != "" {
		part, event := object{"type": "output_text", "text": reply.Text, "annotations": []any{}}, "output_text.delta"
		if reply.Refused {
			part, event = object{"type": "refusal", "refusal": reply.Text}, "refusal.delta"
		}
		phase := "final_answer"
		if len(reply.Calls) > 0 {
			phase = "commentary"
		}
		item(object{"type": "message", "id": "msg_1", "role": assistant, "phase": phase, "status": "in_progress", "content": []any{}},
			object{"status": "completed", "content": []any{part}}, event, reply.Text)
	}
	for i, call := range reply.Calls {
		item(object{"type": "function_call", "id": fmt.Sprint("fc_", i), "call_id": call.ID, "name": call.Name, "arguments": "", "status": "in_progress"},
			object{"status": "completed", "arguments": call.Arguments}, "function_call_arguments.delta", call.Arguments)
	}
	status := "completed"
	switch {
	case reply.Cut:
		return
	case reply.Overloaded:
		status, response["error"] = "failed", object{"code": "server_error", "message": "Overloaded"}
	case reply.Truncated:
		status, response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	response["status"], response["output"] = status, output
	response["usage"] = object{
		"input_tokens": reply.InputTokens, "input_tokens_details": object{"cached_tokens": reply.InputTokens / 2},
		"output_tokens": reply.OutputTokens, "total_tokens": reply.InputTokens + reply.OutputTokens,
	}
	send(status, object{"response": response})
}
